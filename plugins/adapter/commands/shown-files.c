/* Remembers the digests that a listing shows, in this process and in the cache directory, so that
 * listing again reads no weights. */
#include <provgate/context.h>
#include <provgate/json.h>
#include <pthread.h>
#include <sys/stat.h>

#include "commands.h"

#define BATCH 32
/* File times advance in ticks of at most this many microseconds. */
#define CLOCK_TICK 10000

/* Held while hashing too: listings that arrive meanwhile want the same digests. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_object *memo; /* a file's version -> its digest, for the files of the last listing */

__attribute__((destructor)) static void forget(void)
{
	json_object_put(memo);
}

struct version {
	char text[40];
	int64_t changed; /* in microseconds */
};

static bool take_version(struct version *version, struct shown_file *file)
{
	struct stat status;

	if (stat(file->path, &status) || !S_ISREG(status.st_mode))
		return false;
	file->size = (uint64_t)status.st_size;
	version->changed = status.st_ctim.tv_sec * G_USEC_PER_SEC + status.st_ctim.tv_nsec / 1000;
	g_snprintf(version->text, sizeof version->text, "%jx %jx", (uintmax_t)status.st_dev,
		   (uintmax_t)pvg_file_version(&status));
	return true;
}

/* A write within the tick of the last one would leave the version as it is. */
static void outwait_tick(const struct version *version)
{
	int64_t age = g_get_real_time() - version->changed;

	if (age >= 0 && age < CLOCK_TICK)
		g_usleep((gulong)(CLOCK_TICK - age));
}

static void hash_batch(struct shown_file **files, size_t count, json_object *known,
		       pvg_context *context)
{
	pvg_target *targets[BATCH] = { NULL };
	const pvg_file *opened[BATCH] = { NULL }, *batch[BATCH] = { NULL };
	struct version before[BATCH], after;
	size_t batched = 0, listed;

	for (size_t i = 0; i < count; i++) {
		if (!take_version(&before[i], files[i]))
			continue;
		outwait_tick(&before[i]);
		if (!pvg_target_open(&targets[i], context, files[i]->path, NULL, NULL))
			continue;
		const pvg_file *const *list = pvg_target_files(&listed, targets[i]);
		if (listed == 1)
			batch[batched++] = opened[i] = list[0];
	}
	bool whole = pvg_files_hash(batch, batched, NULL);
	for (size_t i = 0; i < count; i++) {
		/* One file that cannot be read must not cost the others their digests. */
		files[i]->known = opened[i] && (whole || pvg_files_hash(&opened[i], 1, NULL)) &&
				  pvg_file_digest(opened[i]);
		if (files[i]->known)
			files[i]->digest = *pvg_file_digest(opened[i]);
		if (files[i]->known && take_version(&after, files[i]) &&
		    g_str_equal(before[i].text, after.text))
			pvg_json_set_digest(known, after.text, &files[i]->digest);
		pvg_target_free(targets[i]);
	}
}

/* The cache is a convenience: failing to read or write it is no error. */
static void save(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	size_t length;
	g_autofree char *text = pvg_json_print(&length, memo, 0);

	if (pvg_make_directory(directory, NULL))
		g_file_set_contents_full(path, text, (gssize)length, G_FILE_SET_CONTENTS_CONSISTENT,
					 0600, NULL);
}

void shown_files_hash(struct shown_file *files, size_t count, const adapter_dir *dir)
{
	const char *cache = pvg_context_cache(dir->context);
	pvg_digest key = pvg_sha256(dir->context, dir->path, strlen(dir->path));
	g_autofree char *name = g_strdup_printf("listing-%s.json", PVG_DIGEST_HEX(&key));
	g_autofree struct shown_file **missing = g_new(struct shown_file *, count);
	json_object *known = json_object_new_object();
	size_t misses = 0;
	struct version version;

	pthread_mutex_lock(&lock);
	if (!memo && cache && !directory_json(&memo, cache, name, NULL))
		memo = NULL;
	for (size_t i = 0; i < count; i++) {
		if (!take_version(&version, &files[i]))
			continue;
		files[i].known = pvg_json_digest(&files[i].digest, memo, version.text);
		if (files[i].known)
			pvg_json_set_digest(known, version.text, &files[i].digest);
		else
			missing[misses++] = &files[i];
	}
	for (size_t i = 0; i < misses; i += BATCH)
		hash_batch(missing + i, MIN(BATCH, misses - i), known, dir->context);
	json_object_put(memo);
	memo = known;
	if (misses && cache)
		save(cache, name);
	pthread_mutex_unlock(&lock);
}
