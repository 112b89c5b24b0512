/* Observers and private copies: whatever a verifier has seen or read
 * of a file are the bytes that get its digest. */
#include "unit.h"

#include "../../core/target/target.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE ((3 << 20) + 17)

static uint8_t content[SIZE];

struct sight {
	atomic_size_t right, wrong, restarts;
};

static void see(void *data, const void *bytes, size_t length, uint64_t offset)
{
	struct sight *sight = data;

	if (memcmp(bytes, content + offset, length) == 0)
		sight->right += length;
	else
		sight->wrong += length;
}

static void restart(void *data)
{
	struct sight *sight = data;

	sight->right = sight->wrong = 0;
	sight->restarts++;
}

static pvg_context *context_with_model(void)
{
	pvg_context *context = NULL;

	for (size_t i = 0; i < SIZE; i++)
		content[i] = (uint8_t)(i * 2654435761U >> 13);
	assert_true(pvg_make_directory("model", NULL));
	assert_true(pvg_write_file("model/weights.dat", content, SIZE, NULL));
	assert_true(pvg_context_new(&context, NULL, NULL));
	return context;
}

static const pvg_file *open_weights(pvg_target **target, pvg_context *context, bool snapshot)
{
	const struct pvg_target_options options = { .size = sizeof options, .snapshot = snapshot };

	assert_true(pvg_target_open(target, context, "model", &options, NULL));
	return pvg_target_find(*target, "weights.dat");
}

static void assert_seen_whole(const pvg_file *file, size_t restarts)
{
	struct sight sight = { 0 };

	pvg_file_observe(file, &(struct pvg_observer){ see, restart, &sight });
	assert_true(pvg_files_hash(&file, 1, NULL));
	assert_int_equal(sight.right, SIZE);
	assert_int_equal(sight.wrong, 0);
	assert_int_equal(sight.restarts, restarts);
}

static void test_observer__sees_a_file_that_is_new_copied_or_hashed_before(void **state)
{
	PVG_AUTO(pvg_context) context = context_with_model();

	for (int snapshot = 0; snapshot < 2; snapshot++) {
		PVG_AUTO(pvg_target) target = NULL;
		const pvg_file *file = open_weights(&target, context, snapshot);

		assert_seen_whole(file, 0);
		assert_seen_whole(file, 0);
	}
}

static void test_observer__starts_again_after_a_damaged_object(void **state)
{
	PVG_AUTO(pvg_context) context = context_with_model();
	const pvg_digest digest = pvg_sha256(context, content, SIZE);
	g_autofree char *object =
		g_strdup_printf("%s/store/objects/%.2s/%s", pvg_context_home(context, NULL),
				PVG_DIGEST_HEX(&digest), PVG_DIGEST_HEX(&digest) + 2);
	pvg_digest stored;

	assert_true(pvg_store_add_bytes(&stored, pvg_context_store(context, NULL), content, SIZE,
					NULL));
	for (size_t damaged = 0; damaged < 2; damaged++) {
		PVG_AUTO(pvg_target) target = NULL;
		const pvg_file *file = open_weights(&target, context, true);

		content[SIZE / 2] ^= damaged;
		assert_true(pvg_write_file(object, content, SIZE, NULL));
		content[SIZE / 2] ^= damaged;
		PVG_LISTED(file)->blob->likely = digest; /* as a verifier's claim would */
		PVG_LISTED(file)->blob->has_likely = true;
		assert_seen_whole(file, damaged);
		assert_true(pvg_digest_equal(pvg_file_digest(file), &digest));
	}
}

struct first_piece {
	size_t length, total;
};

static void see_first_piece(void *data, const void *bytes, size_t length, uint64_t offset)
{
	struct first_piece *first = data;

	if (offset == 0)
		first->length = length;
	if (memcmp(bytes, content + offset, length) == 0)
		first->total += length;
}

/* Lanes of unequal length take short steps, which must not cut a file's start into pieces. */
static void test_observer__sees_the_start_of_each_small_file_in_one_piece(void **state)
{
	enum { FILES = 200, PIECE = 16384 };
	PVG_AUTO(pvg_context) context = context_with_model();

	assert_int_equal(unlink("model/weights.dat"), 0);
	for (size_t i = 0; i < FILES; i++) {
		g_autofree char *path = g_strdup_printf("model/%zu", i);
		const size_t size = i < 100 ? i * 4 + 1 : PIECE + (i - 150) * 191;

		assert_true(g_file_set_contents_full(path, (const char *)content, (gssize)size,
						     G_FILE_SET_CONTENTS_NONE, 0644, NULL));
	}
	for (int snapshot = 0; snapshot < 2; snapshot++) {
		PVG_AUTO(pvg_target) target = NULL;
		struct first_piece firsts[FILES] = { 0 };
		size_t count = 0;

		open_weights(&target, context, snapshot);
		const pvg_file *const *files = pvg_target_files(&count, target);
		assert_int_equal(count, FILES);
		for (size_t i = 0; i < FILES; i++)
			pvg_file_observe(files[i], &(struct pvg_observer){ see_first_piece, NULL,
									   &firsts[i] });
		assert_true(pvg_files_hash(files, count, NULL));
		for (size_t i = 0; i < FILES; i++) {
			assert_int_equal(firsts[i].length, MIN(files[i]->size, PIECE));
			assert_int_equal(firsts[i].total, files[i]->size);
		}
	}
}

/* A second write to a page that is mapped and dirty changes none of the file's times. */
static void test_snapshot__a_header_that_changes_after_it_was_read_is_refused(void **state)
{
	PVG_AUTO(pvg_context) context = context_with_model();
	PVG_AUTO_FD fd = open("model/weights.dat", O_RDWR);
	volatile uint8_t *mapped = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	for (int viewed = 0; viewed < 2; viewed++) {
		PVG_AUTO(pvg_target) target = NULL;
		PVG_AUTO(pvg_view) view = NULL;
		PVG_AUTO(pvg_error) error = NULL;
		uint8_t header[100];

		mapped[50] ^= 1;
		const pvg_file *file = open_weights(&target, context, true);
		assert_true(pvg_file_read(file, header, sizeof header, 0, NULL));
		assert_null(PVG_LISTED(file)->blob->copy);
		mapped[50] ^= 1;
		assert_false(viewed ? pvg_file_view(&view, file, SIZE, &error)
				    : pvg_files_hash(&file, 1, &error));
		assert_error(error, PVG_EINVALID, "changed while");
	}
	munmap((void *)mapped, SIZE);
}

struct viewing {
	const pvg_file *file;
	gulong delay; /* in microseconds */
	bool right;
};

static void *view_later(void *data)
{
	struct viewing *viewing = data;
	PVG_AUTO(pvg_view) view = NULL;

	g_usleep(viewing->delay);
	viewing->right = pvg_file_view(&view, viewing->file, SIZE, NULL) &&
			 memcmp(view->bytes, content, SIZE) == 0;
	return NULL;
}

static void test_snapshot__a_thread_may_read_a_file_while_it_is_hashed(void **state)
{
	PVG_AUTO(pvg_context) context = context_with_model();
	const pvg_digest digest = pvg_sha256(context, content, SIZE);

	for (gulong round = 0; round < 30; round++) {
		PVG_AUTO(pvg_target) target = NULL;
		struct viewing viewing = { open_weights(&target, context, true), round * 100 };
		pthread_t thread;

		assert_int_equal(pthread_create(&thread, NULL, view_later, &viewing), 0);
		g_usleep(round < 5 ? 500 : 0);
		const bool hashed = pvg_files_hash(&viewing.file, 1, NULL);
		assert_int_equal(pthread_join(thread, NULL), 0);
		assert_true(hashed && viewing.right);
		assert_true(pvg_digest_equal(pvg_file_digest(viewing.file), &digest));
		assert_int_equal(PVG_LISTED(viewing.file)->blob->pool->copies, 1);
	}
}

UNIT_MAIN(cmocka_unit_test(test_observer__sees_a_file_that_is_new_copied_or_hashed_before),
	  cmocka_unit_test(test_observer__starts_again_after_a_damaged_object),
	  cmocka_unit_test(test_observer__sees_the_start_of_each_small_file_in_one_piece),
	  cmocka_unit_test(test_snapshot__a_header_that_changes_after_it_was_read_is_refused),
	  cmocka_unit_test(test_snapshot__a_thread_may_read_a_file_while_it_is_hashed))
