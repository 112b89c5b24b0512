/* Hashers and views: every kernel and every way to hash bytes at hand, against libgcrypt. */
#include "unit.h"

#include <fcntl.h>
#include <gcrypt.h>
#include <provgate/hasher.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define POOL_SIZE (256 << 10)

static uint8_t pool[POOL_SIZE];
static const char *const hashers[] = { NULL, "gcrypt", "openssl" };

static pvg_context *context_with(const char *hasher)
{
	struct pvg_context_options options = { .size = sizeof options, .hasher = hasher };
	pvg_context *context = NULL;

	gcry_check_version(NULL);
	g_random_set_seed(1);
	for (size_t i = 0; i < POOL_SIZE; i++)
		pool[i] = (uint8_t)g_random_int();
	assert_true(pvg_context_new(&context, &options, NULL));
	return context;
}

/* Every length around the first blocks and their padding, then random ones; never aligned. */
static struct pvg_span message(int index)
{
	int length = index < 260 ? index : g_random_int_range(0, 20000);

	return (struct pvg_span){ pool + g_random_int_range(0, POOL_SIZE - length), length };
}

static void assert_digest(const void *digest, int algorithm, struct pvg_span span)
{
	uint8_t expected[PVG_HASH_MAX];

	gcry_md_hash_buffer(algorithm, expected, span.bytes, span.length);
	assert_memory_equal(digest, expected, gcry_md_get_algo_dlen(algorithm));
}

/* Pads by itself, so that the kernel is the only code under test. */
static void check_kernel(const struct pvg_kernel *kernel, size_t length)
{
	struct pvg_sha256_state lanes[PVG_MAX_LANES], *states[PVG_MAX_LANES];
	uint8_t *padded[PVG_MAX_LANES];
	size_t blocks = (length + 8) / PVG_SHA256_BLOCK + 1;
	uint64_t bits = GUINT64_TO_BE(length * 8);

	for (size_t i = 0; i < kernel->lanes; i++) {
		lanes[i] = (struct pvg_sha256_state){ { 0x6a09e667, 0xbb67ae85, 0x3c6ef372,
							0xa54ff53a, 0x510e527f, 0x9b05688c,
							0x1f83d9ab, 0x5be0cd19 } };
		states[i] = &lanes[i];
		padded[i] = (uint8_t *)g_malloc0(i + blocks * PVG_SHA256_BLOCK) + i;
		memcpy(padded[i], pool + 1000 * i, length);
		padded[i][length] = 0x80;
		memcpy(padded[i] + blocks * PVG_SHA256_BLOCK - sizeof bits, &bits, sizeof bits);
	}
	kernel->compress(states, (const uint8_t *const *)padded, blocks);
	for (size_t i = 0; i < kernel->lanes; i++) {
		for (size_t word = 0; word < 8; word++)
			lanes[i].words[word] = GUINT32_TO_BE(lanes[i].words[word]);
		assert_digest(&lanes[i], GCRY_MD_SHA256, (struct pvg_span){ padded[i], length });
		g_free(padded[i] - i);
	}
}

static void test_kernels__each_that_this_cpu_runs_agrees_with_libgcrypt(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL);
	size_t checked = 0;

	for (const char *const *name = pvg_plugin_names(context, PVG_HASHER_PLUGIN); *name;
	     name++) {
		const struct pvg_hasher *hasher =
			pvg_plugin_load(context, PVG_HASHER_PLUGIN, *name, NULL)->hasher;
		const struct pvg_kernel *const *kernel = hasher->kernels ? hasher->kernels() : NULL;

		for (; kernel && *kernel; kernel++, checked++) {
			print_message("%s\n", (*kernel)->name);
			for (int i = 0; i < 320; i++)
				check_kernel(*kernel, message(i).length);
		}
	}
	assert_true(checked >= 2);
}

static void test_hash__any_split_of_a_message_gives_its_digest(void **state)
{
	static const struct {
		const char *name;
		int id;
	} algorithms[] = { { "sha256", GCRY_MD_SHA256 },
			   { "sha512", GCRY_MD_SHA512 },
			   { "blake2b", GCRY_MD_BLAKE2B_512 } };

	for (size_t h = 0; h < G_N_ELEMENTS(hashers); h++) {
		PVG_AUTO(pvg_context) context = context_with(hashers[h]);

		for (int i = 0; i < 3 * 320; i++) {
			struct pvg_span span = message(i / 3);
			PVG_AUTO(pvg_hash) hash = NULL;
			uint8_t digest[PVG_HASH_MAX];

			assert_true(pvg_hash_new(&hash, context, algorithms[i % 3].name, NULL));
			for (size_t at = 0, step; at < span.length; at += step) {
				step = g_random_int_range(0, 200);
				step = MIN(step, span.length - at);
				pvg_hash_update(hash, (const char *)span.bytes + at, step);
			}
			assert_int_equal(pvg_hash_finish(digest, hash),
					 gcry_md_get_algo_dlen(algorithms[i % 3].id));
			assert_digest(digest, algorithms[i % 3].id, span);
		}
	}
}

static void test_many__any_number_of_messages_get_their_digests(void **state)
{
	struct pvg_span spans[400] = { { NULL, 0 } };
	pvg_digest digests[G_N_ELEMENTS(spans)];

	for (size_t h = 0; h < G_N_ELEMENTS(hashers); h++) {
		PVG_AUTO(pvg_context) context = context_with(hashers[h]);

		for (size_t i = 1; i < G_N_ELEMENTS(spans); i++)
			spans[i] = message((int)(i * 37 % G_N_ELEMENTS(spans)));
		for (size_t count = G_N_ELEMENTS(spans) + 1; count-- > 0; count = MIN(count, 34)) {
			memset(digests, 0, sizeof digests);
			pvg_sha256_many(digests, context, spans, count);
			for (size_t i = 0; i < count; i++)
				assert_digest(&digests[i], GCRY_MD_SHA256, spans[i]);
		}
	}
}

static void test_digest__only_the_exact_text_parses(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL);
	pvg_digest digest = pvg_sha256(context, "abc", 3), parsed;
	char text[] = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

	assert_string_equal(PVG_DIGEST_TEXT(&digest), text);
	assert_true(pvg_digest_parse(&parsed, text, 71) && pvg_digest_equal(&parsed, &digest));
	assert_false(pvg_digest_parse(&parsed, text, 70));
	assert_false(pvg_digest_parse(&parsed, text + 7, 64));
	for (int byte = 0; byte < 256; byte++) {
		text[70] = (char)byte;
		assert_int_equal(pvg_digest_parse(&parsed, text, 71),
				 byte && strchr("0123456789abcdef", byte));
	}
}

static int pool_file(void)
{
	int fd = memfd_create("pool", 0);

	memset(pool, 'x', POOL_SIZE);
	assert_true(pvg_write_all(fd, pool, POOL_SIZE, NULL));
	return fd;
}

static void test_view__a_range_past_the_end_is_refused(void **state)
{
	PVG_AUTO_FD fd = pool_file();

	for (uint64_t length = 10; length <= POOL_SIZE; length *= 100) {
		PVG_AUTO(pvg_view) view = NULL;
		PVG_AUTO(pvg_error) error = NULL;

		assert_false(pvg_view_new(&view, fd, POOL_SIZE - length + 1, length, &error));
		assert_int_equal(error->code, PVG_EINVALID);
		assert_true(pvg_view_new(&view, fd, POOL_SIZE - length, length, NULL));
		assert_memory_equal(view->bytes, pool, length);
	}
}

/* cmocka puts its own SIGBUS handler back after each test, so these run in a new process. */
static int in_child(int (*body)(void))
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(body());
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static int read_a_shrunk_view(void)
{
	PVG_AUTO_FD fd = pool_file();
	PVG_AUTO(pvg_view) view = NULL;

	return !(pvg_view_new(&view, fd, 5, POOL_SIZE - 5, NULL) && ftruncate(fd, 100) == 0 &&
		 pvg_view_check(view, NULL) && view->bytes[0] == 'x' &&
		 view->bytes[view->length - 1] == 0 && view->bytes[POOL_SIZE / 2] == 0 &&
		 !pvg_view_check(view, NULL));
}

static void test_view__a_shrunk_file_reads_as_zeros_and_fails_its_check(void **state)
{
	assert_int_equal(in_child(read_a_shrunk_view), 0);
}

static void exit_with_42(int number)
{
	_exit(42);
}

static void (*earlier_handler)(int);

static int fault_outside_any_view(void)
{
	PVG_AUTO_FD fd = pool_file();
	PVG_AUTO(pvg_view) view = NULL;
	volatile char *own = mmap(NULL, POOL_SIZE, PROT_READ, MAP_SHARED, fd, 0);

	signal(SIGBUS, earlier_handler);
	return pvg_view_new(&view, fd, 0, POOL_SIZE, NULL) && ftruncate(fd, 0) == 0 ? own[0] : 1;
}

static void test_view__a_fault_elsewhere_goes_to_the_earlier_handler(void **state)
{
	earlier_handler = exit_with_42;
	assert_int_equal(in_child(fault_outside_any_view), 42);
	earlier_handler = SIG_DFL;
	assert_int_equal(in_child(fault_outside_any_view), -SIGBUS);
}

UNIT_MAIN(cmocka_unit_test(test_kernels__each_that_this_cpu_runs_agrees_with_libgcrypt),
	  cmocka_unit_test(test_hash__any_split_of_a_message_gives_its_digest),
	  cmocka_unit_test(test_many__any_number_of_messages_get_their_digests),
	  cmocka_unit_test(test_digest__only_the_exact_text_parses),
	  cmocka_unit_test(test_view__a_shrunk_file_reads_as_zeros_and_fails_its_check),
	  cmocka_unit_test(test_view__a_fault_elsewhere_goes_to_the_earlier_handler),
	  cmocka_unit_test(test_view__a_range_past_the_end_is_refused))
