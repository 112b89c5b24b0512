/* The digest engine against libgcrypt, from near and far, with hints of every kind of wrongness. */
#include "unit.h"

#include "../../core/digest/hints.h"

#include <gcrypt.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)
#define POOL_SIZE (41 * MIB)

/* Every sample is a range of one pool, which is both in memory and in a file. */
static uint8_t *pool;
static int pool_fd;

struct sample {
	uint64_t start, size;
	uint64_t fails_from; /* if not 0, the source has nothing from here on */
	atomic_size_t bytes_read;
	bool looks_whole; /* whatever is lost, as when the disk fails */
};

static bool open_sample(int *fd, uint64_t *offset, void *data, pvg_error **err)
{
	const struct sample *sample = data;

	if (sample->fails_from)
		return pvg_fail(err, PVG_EIO, "the source failed");
	if (!sample->looks_whole &&
	    (uint64_t)lseek(pool_fd, 0, SEEK_END) < sample->start + sample->size)
		return pvg_fail(err, PVG_EINVALID, "changed size");
	*fd = dup(pool_fd);
	*offset = sample->start;
	return true;
}

static bool read_sample(void *data, void *buffer, size_t length, uint64_t offset, pvg_error **err)
{
	struct sample *sample = data;

	if (!length || offset + length > (sample->fails_from ? sample->fails_from : sample->size))
		return pvg_fail(err, PVG_EIO, "the source failed");
	memcpy(buffer, pool + sample->start + offset, length);
	sample->bytes_read += length;
	return true;
}

static const struct pvg_source near = { .open = open_sample }, far = { .read = read_sample };
static const struct pvg_source *const sources[] = { &near, &far };

static _Atomic uint64_t bytes_hashed, shrink_to;

static void on_progress(void *data, uint64_t done, uint64_t total)
{
	bytes_hashed = total;
	if (shrink_to && done < total && ftruncate(pool_fd, (off_t)shrink_to) != 0)
		abort();
}

static pvg_context *context_with(const char *hasher, uint32_t jobs, bool cache)
{
	struct pvg_context_options options = { .size = sizeof options,
					       .hasher = hasher,
					       .jobs = jobs,
					       .no_cache = !cache,
					       .progress = on_progress };
	pvg_context *context = NULL;

	if (!pool) {
		gcry_check_version(NULL);
		g_random_set_seed(2);
		pool = g_malloc(POOL_SIZE);
		for (uint64_t i = 0; i < POOL_SIZE / 8; i++)
			((uint64_t *)pool)[i] = i * UINT64_C(0x9e3779b97f4a7c15);
		pool_fd = memfd_create("pool", 0);
	}
	assert_int_equal(pwrite(pool_fd, pool, POOL_SIZE, 0), POOL_SIZE);
	assert_true(pvg_context_new(&context, &options, NULL));
	return context;
}

static struct pvg_job job_for(struct sample *sample, const struct pvg_source *source)
{
	return (struct pvg_job){ .source = source, .data = sample, .size = sample->size };
}

static pvg_hints *true_hints(pvg_context *context, const struct sample *sample, uint64_t stride)
{
	size_t count = sample->size / stride;
	pvg_hints *hints = g_malloc0(sizeof *hints + (count + 1) * sizeof hints->states[0]);
	struct pvg_sha256_state state = pvg_sha256_initial;

	*hints = (pvg_hints){ stride, count };
	for (size_t i = 0; i < count; i++) {
		pvg_sha256_blocks(pvg_context_engine(context), &state,
				  pool + sample->start + i * stride, stride / PVG_SHA256_BLOCK);
		hints->states[i] = state;
	}
	return hints;
}

/* Asserts the digest, and that the hints given back are true. Frees them. */
static void assert_results(pvg_context *context, struct pvg_job *job)
{
	const struct sample *sample = job->data;
	PVG_AUTO(pvg_hints) made = pvg_steal(&job->hints);
	pvg_digest expected;

	assert_null(job->error);
	gcry_md_hash_buffer(GCRY_MD_SHA256, &expected, pool + sample->start, sample->size);
	assert_memory_equal(&job->digest, &expected, sizeof expected);
	assert_int_equal(made != NULL, sample->size >= PVG_HINTS_MIN_SIZE &&
					       pvg_context_engine(context)->kernels);
	if (made) {
		PVG_AUTO(pvg_hints) truth = true_hints(context, sample, made->stride);

		assert_memory_equal(made, truth,
				    sizeof *truth + truth->count * sizeof truth->states[0]);
	}
}

/* How often each block of a sample was shown, with the right bytes. */
struct tally {
	const struct sample *sample;
	atomic_uchar *blocks;
	atomic_size_t bytes;
};

static void tally_piece(void *data, const void *bytes, size_t length, uint64_t offset)
{
	struct tally *tally = data;

	tally->bytes += length;
	if (offset % 64 || length > 16384 ||
	    memcmp(bytes, pool + tally->sample->start + offset, length) != 0)
		return;
	for (uint64_t at = offset; at < offset + length; at += 64)
		tally->blocks[at / 64]++;
}

/* Runs @job, and asserts that an observer saw each of its bytes once. */
static void run_observed(pvg_context *context, struct pvg_job *job)
{
	const size_t count = (job->size + 63) / 64;
	g_autofree atomic_uchar *blocks = g_new0(atomic_uchar, count);
	struct tally tally = { job->data, blocks };
	size_t once = 0;

	job->observers = &(struct pvg_observer){ .see = tally_piece, .data = &tally };
	job->observer_count = 1;
	pvg_engine_run(context, job, 1);
	job->observers = NULL;
	for (size_t i = 0; i < count; i++)
		once += blocks[i] == 1;
	assert_int_equal(once, count);
	assert_int_equal(tally.bytes, job->size);
}

/* Hashes the sample from near and from far, which must agree. */
static struct pvg_job hash_with(pvg_context *context, struct sample *sample, const pvg_hints *hints)
{
	struct pvg_job jobs[2];

	sample->bytes_read = 0;
	for (size_t i = 0; i < 2; i++) {
		jobs[i] = job_for(sample, sources[i]);
		jobs[i].offered = hints;
		run_observed(context, &jobs[i]);
		assert_results(context, &jobs[i]);
	}
	assert_int_equal(sample->bytes_read, sample->size);
	assert_int_equal(jobs[0].differs_to, jobs[1].differs_to);
	return jobs[0];
}

static void test_engine__a_mixed_batch_is_right_with_every_hasher_and_thread_count(void **state)
{
	static const struct {
		const char *hasher;
		uint32_t jobs;
	} setups[] = { { NULL, 1 },	  { NULL, 2 },	   { NULL, 64 },
		       { "portable", 2 }, { "gcrypt", 3 }, { "openssl", 2 } };
	static const uint64_t large[] = {
		65535,	  65536,	65537,	      MIB - 1, MIB,
		MIB + 55, 2 * MIB + 56, 3 * MIB + 63, 8 * MIB, 8 * MIB + 1
	};
	static struct sample samples[400];
	static struct pvg_job jobs[G_N_ELEMENTS(samples)];

	for (size_t s = 0; s < G_N_ELEMENTS(setups); s++) {
		PVG_AUTO(pvg_context) context =
			context_with(setups[s].hasher, setups[s].jobs, false);

		for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
			size_t n = i / 2;

			samples[i].start = g_random_int_range(0, 30 * MIB);
			samples[i].size = n < 130 ? n
					  : n < 130 + G_N_ELEMENTS(large)
						  ? large[n - 130]
						  : (uint64_t)g_random_int_range(0, 200000);
			jobs[i] = job_for(&samples[i], sources[i % 2]);
		}
		pvg_engine_run(context, jobs, G_N_ELEMENTS(jobs));
		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
			assert_results(context, &jobs[i]);
	}
}

static void test_engine__true_hints_of_any_stride_hash_each_byte_once(void **state)
{
	static const uint64_t strides[] = {
		64,	 4096,	   65600,    MIB,      3 * MIB,
		9 * MIB, 17 * MIB, 18 * MIB, 19 * MIB, UINT64_C(1) << 62
	};
	PVG_AUTO(pvg_context) context = context_with(NULL, 3, false);

	for (size_t i = 0; i < G_N_ELEMENTS(strides); i++) {
		struct sample sample = { 512, 18 * MIB + (i % 2 ? 0 : 7 * i) };
		PVG_AUTO(pvg_hints) hints = true_hints(context, &sample, strides[i]);

		assert_int_equal(hash_with(context, &sample, hints).differs_to, 0);
		assert_int_equal(bytes_hashed, sample.size);
	}
}

static void test_engine__one_wrong_hint_costs_one_segment_and_is_named(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, false);
	struct sample sample = { 0, 20 * MIB + 100 };

	for (size_t wrong = 0; wrong < 20; wrong += wrong == 15 ? 4 : 15) {
		PVG_AUTO(pvg_hints) hints = true_hints(context, &sample, MIB);

		hints->states[wrong].words[7] ^= 1;
		struct pvg_job job = hash_with(context, &sample, hints);
		assert_int_equal(job.differs_from, wrong * MIB);
		assert_int_equal(job.differs_to, (wrong + 1) * MIB);
		assert_in_range(bytes_hashed, sample.size, sample.size + MIB);
	}
}

static void test_engine__short_long_spliced_and_random_hints_change_no_digest(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 3, false);

	for (int round = 0; round < 30; round++) {
		uint64_t stride = 64 * (uint64_t)g_random_int_range(1, 8000);
		struct sample sample = { 64, g_random_int_range(MIB, 2 * MIB) };
		struct sample longer = { 64, 3 * MIB }, other = { 128, 3 * MIB };
		PVG_AUTO(pvg_hints) hints = true_hints(context, &longer, stride);
		PVG_AUTO(pvg_hints) foreign = true_hints(context, &other, stride);
		size_t cut = g_random_int_range(0, (int)(sample.size / stride));

		if (round % 5 == 1)
			hints->count = cut;
		for (size_t i = cut; i < hints->count; i++)
			if (round % 5 == 2 || (round % 5 == 3 && g_random_boolean()))
				hints->states[i] = foreign->states[i];
		if (round % 5 == 4)
			hints->stride += 64;
		hash_with(context, &sample, hints);
	}
}

/* The attack on hints: change the bytes, and keep the hints that lead to the old digest. */
static void test_engine__a_changed_byte_is_found_under_the_old_hints(void **state)
{
	static const uint64_t offsets[] = { 0, MIB - 1, 2 * MIB, 4 * MIB + 63, 4 * MIB + 69 };
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, false);
	struct sample sample = { 0, 4 * MIB + 70 };

	PVG_AUTO(pvg_hints) hints = true_hints(context, &sample, MIB / 8);
	pvg_digest old = hash_with(context, &sample, hints).digest;
	for (size_t i = 0; i < 2 * G_N_ELEMENTS(offsets); i++) {
		struct pvg_job job = job_for(&sample, sources[i % 2]);
		uint64_t offset = offsets[i / 2];

		job.offered = hints;
		job.likely = &old;
		pool[offset] ^= 1;
		assert_int_equal(pwrite(pool_fd, pool, sample.size, 0), sample.size);
		pvg_engine_run(context, &job, 1);
		assert_results(context, &job);
		assert_in_range(offset, job.differs_from, job.differs_to - 1);
		assert_in_range(job.differs_to - job.differs_from, 1, hints->stride);
		pool[offset] ^= 1;
	}
}

/* Whether the cache gave the job any hints: they are another file's, so they cost extra work. */
static bool misled_by_cache(pvg_context *context, const pvg_digest *likely, const char *place)
{
	static uint64_t start;
	struct sample sample = { ++start, 2 * MIB };
	struct pvg_job job = job_for(&sample, &near);

	job.likely = likely;
	job.place = place;
	pvg_engine_run(context, &job, 1);
	assert_results(context, &job);
	return bytes_hashed > sample.size;
}

static void test_engine__the_cache_finds_hints_by_digest_and_by_place(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, true);
	PVG_AUTO(pvg_context) uncached = context_with(NULL, 2, false);
	struct sample sample = { 0, 2 * MIB };

	pvg_digest digest = hash_with(uncached, &sample, NULL).digest;
	assert_false(misled_by_cache(context, &digest, "here"));
	hash_with(context, &sample, NULL);
	assert_true(misled_by_cache(context, &digest, NULL));
	assert_true(misled_by_cache(context, NULL, "here"));
	assert_false(misled_by_cache(context, NULL, "there"));
	assert_false(misled_by_cache(uncached, &digest, "here"));
}

static void test_engine__a_failing_source_fails_only_its_own_job(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, false);
	struct sample good = { 0, 3 * MIB }, bad = { 0, 40 * MIB, .fails_from = 20 * MIB };
	PVG_AUTO(pvg_hints) hints = pvg_hints_new(bad.size);
	struct pvg_job jobs[8];

	for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
		jobs[i] = job_for(i & 1 ? &good : &bad, sources[i / 4]);
		jobs[i].offered = i & 2 ? hints : NULL;
	}
	pvg_engine_run(context, jobs, G_N_ELEMENTS(jobs));
	for (size_t i = 0; i < G_N_ELEMENTS(jobs); i += 2) {
		assert_error(jobs[i].error, PVG_EIO, "the source failed");
		assert_null(jobs[i].hints);
		pvg_error_free(jobs[i].error);
		assert_results(context, &jobs[i + 1]);
	}
}

static void test_engine__storage_that_is_gone_is_not_asked_for_every_file(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, false);
	struct sample gone = { 0, 100, .fails_from = 1 };
	struct pvg_job jobs[100];
	size_t tried = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
		jobs[i] = job_for(&gone, &far);
	pvg_engine_run(context, jobs, G_N_ELEMENTS(jobs));
	for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
		assert_error(jobs[i].error, PVG_EIO, "failed");
		tried += g_str_equal(jobs[i].error->message, "the source failed");
		pvg_error_free(jobs[i].error);
	}
	assert_in_range(tried, 1, 2 * PVG_REMOTE_READS);
}

static void test_engine__a_large_far_batch_is_read_once_whatever_its_chunks(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, false);
	struct sample samples[13];
	struct pvg_job jobs[G_N_ELEMENTS(samples)];
	PVG_AUTO(pvg_hints) hints = true_hints(context, &(struct sample){ 0, 40 * MIB }, MIB + 64);

	/* The first file is the one that is timed: without hints, then with them. */
	for (size_t round = 0; round < 2; round++) {
		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
			samples[i] = (struct sample){ 0, 40 * MIB + i };
			jobs[i] = job_for(&samples[i], &far);
			jobs[i].offered = (i + round) & 1 ? hints : NULL;
		}
		pvg_engine_run(context, jobs, G_N_ELEMENTS(jobs));
		assert_results(context, &jobs[0]);
		assert_results(context, &jobs[1]);
		for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
			assert_null(jobs[i].error);
			assert_int_equal(samples[i].bytes_read, samples[i].size);
			pvg_hints_free(jobs[i].hints);
		}
	}
}

static void test_engine__a_file_that_shrinks_while_it_is_hashed_is_refused(void **state)
{
	/* Without kernels; alone; with a reader on the spare core; and in segments. */
	for (int round = 0; round < 4; round++) {
		PVG_AUTO(pvg_context) context =
			context_with(round ? NULL : "gcrypt", 1 + round / 2, false);
		struct sample sample = { 0, 40 * MIB };
		PVG_AUTO(pvg_hints) hints = pvg_hints_new(sample.size);
		struct pvg_job job = job_for(&sample, &near);

		job.offered = round == 3 ? hints : NULL;
		shrink_to = MIB;
		pvg_engine_run(context, &job, 1);
		shrink_to = 0;
		assert_error(job.error, PVG_EINVALID, "");
		pvg_error_free(job.error);
	}
}

static void test_engine__pages_that_a_whole_file_loses_are_the_disks_fault(void **state)
{
	PVG_AUTO(pvg_context) context = context_with(NULL, 2, false);
	struct sample sample = { 0, 40 * MIB, .looks_whole = true };
	struct pvg_job job = job_for(&sample, &near);

	shrink_to = MIB;
	pvg_engine_run(context, &job, 1);
	shrink_to = 0;
	assert_error(job.error, PVG_EIO, "disk failed");
	pvg_error_free(job.error);
}

static void test_hints__only_a_stride_of_whole_blocks_and_whole_states_are_read(void **state)
{
#define STATE "\"AAAAAQAAAAIAAAADAAAABAAAAAUAAAAGAAAABwAAAAg=\""
	static const char *const texts[] = {
		"{\"stride\":128,\"states\":" STATE "}",
		"{\"stride\":100,\"states\":" STATE "}",
		"{\"stride\":0,\"states\":" STATE "}",
		"{\"stride\":-64,\"states\":" STATE "}",
		"{\"stride\":64.0,\"states\":" STATE "}",
		"{\"stride\":64,\"states\":\"AAAA\"}",
		"{\"stride\":64,\"states\":\"\"}",
		"{\"stride\":64}",
		"[]",
		"null",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		PVG_AUTO(json_object) value = NULL;

		assert_true(pvg_json_parse(&value, texts[i], strlen(texts[i]), 0, NULL));
		PVG_AUTO(pvg_hints) hints = pvg_hints_from_json(value);
		assert_int_equal(hints != NULL, i == 0);
		if (hints) {
			PVG_AUTO(json_object) again = pvg_hints_to_json(hints);

			assert_int_equal(hints->states[0].words[7], 8);
			assert_true(json_object_equal(value, again));
		}
	}
}

UNIT_MAIN(cmocka_unit_test(test_engine__a_file_that_shrinks_while_it_is_hashed_is_refused),
	  cmocka_unit_test(test_engine__pages_that_a_whole_file_loses_are_the_disks_fault),
	  cmocka_unit_test(test_engine__a_mixed_batch_is_right_with_every_hasher_and_thread_count),
	  cmocka_unit_test(test_engine__true_hints_of_any_stride_hash_each_byte_once),
	  cmocka_unit_test(test_engine__one_wrong_hint_costs_one_segment_and_is_named),
	  cmocka_unit_test(test_engine__short_long_spliced_and_random_hints_change_no_digest),
	  cmocka_unit_test(test_engine__a_changed_byte_is_found_under_the_old_hints),
	  cmocka_unit_test(test_engine__the_cache_finds_hints_by_digest_and_by_place),
	  cmocka_unit_test(test_engine__a_failing_source_fails_only_its_own_job),
	  cmocka_unit_test(test_engine__storage_that_is_gone_is_not_asked_for_every_file),
	  cmocka_unit_test(test_engine__a_large_far_batch_is_read_once_whatever_its_chunks),
	  cmocka_unit_test(test_hints__only_a_stride_of_whole_blocks_and_whole_states_are_read))
