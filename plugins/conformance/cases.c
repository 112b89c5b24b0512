/* The cases of the conformance suite, each a promise that the store or the audit trail rests on. */
#include "conformance.h"

#include <fcntl.h>
#include <provgate/io.h>
#include <provgate/shape.h>
#include <string.h>

#define NO_KEYS ((const char *const[]){ NULL })
#define RACES 8
/* One more than a page of S3's listing. */
#define MANY_KEYS 1001

static bool expect_absent(const struct sandbox *sandbox, const char *key, pvg_error **err)
{
	pvg_error *error = NULL;
	struct pvg_entry entry;
	char byte;
	return expect_failure(sandbox_stat(&entry, sandbox, key, &error), &error, PVG_ENOTFOUND,
			      "a stat of a missing key", err) &&
	       expect_failure(sandbox_read(sandbox, key, &byte, 1, 0, &error), &error,
			      PVG_ENOTFOUND, "a read of a missing key", err);
}

static bool missing(const struct sandbox *sandbox, pvg_error **err)
{
	return expect_absent(sandbox, "key", err) && expect_absent(sandbox, "some/key", err) &&
	       expect_listing(sandbox, "", "", NO_KEYS, err) && sandbox_remove(sandbox, "key", err);
}

static bool round_trip(const struct sandbox *sandbox, pvg_error **err)
{
	static const size_t sizes[] = { 0, 1, 4097, (1 << 20) + 1 };
	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		g_autofree char *key = g_strdup_printf("size/%zu", sizes[i]);
		g_autoptr(GBytes) bytes = sandbox_bytes(i, sizes[i]);
		if (!sandbox_put(sandbox, key, bytes, err) ||
		    !expect_content(sandbox, key, bytes, err))
			return false;
	}
	return true;
}

static bool write_once(const struct sandbox *sandbox, pvg_error **err)
{
	g_autoptr(GBytes) first = sandbox_bytes(1, 100);
	g_autoptr(GBytes) second = sandbox_bytes(2, 200);
	pvg_error *error = NULL;
	return sandbox_put(sandbox, "key", first, err) &&
	       expect_failure(sandbox_put(sandbox, "key", second, &error), &error, PVG_EEXISTS,
			      "a second put of a key", err) &&
	       expect_failure(sandbox_put(sandbox, "key", first, &error), &error, PVG_EEXISTS,
			      "a second put of the same bytes", err) &&
	       expect_content(sandbox, "key", first, err);
}

static bool ranges(const struct sandbox *sandbox, pvg_error **err)
{
	static const size_t inside[][2] = { { 0, 1 }, { 2, 4 }, { 99, 1 }, { 1, 99 } };
	static const size_t outside[][2] = { { 0, 101 }, { 99, 2 }, { 100, 1 }, { 5000, 1 } };
	g_autoptr(GBytes) bytes = sandbox_bytes(1, 100);
	const char *whole = g_bytes_get_data(bytes, NULL);
	char buffer[101];
	pvg_error *error = NULL;
	if (!sandbox_put(sandbox, "key", bytes, err))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(inside); i++) {
		size_t offset = inside[i][0], length = inside[i][1];
		if (!sandbox_read(sandbox, "key", buffer, length, offset, err))
			return false;
		if (memcmp(buffer, whole + offset, length) != 0)
			return broken(err, "the %zu bytes at offset %zu are wrong", length, offset);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(outside); i++)
		if (!expect_failure(sandbox_read(sandbox, "key", buffer, outside[i][1],
						 outside[i][0], &error),
				    &error, PVG_EINVALID, "a read past the end", err))
			return false;
	return true;
}

static bool removal(const struct sandbox *sandbox, pvg_error **err)
{
	g_autoptr(GBytes) first = sandbox_bytes(1, 100);
	g_autoptr(GBytes) second = sandbox_bytes(2, 200);
	struct pvg_entry before, after;
	return sandbox_put(sandbox, "key", first, err) &&
	       sandbox_put(sandbox, "key2", first, err) &&
	       sandbox_stat(&before, sandbox, "key", err) && sandbox_remove(sandbox, "key", err) &&
	       expect_absent(sandbox, "key", err) &&
	       expect_listing(sandbox, "", "", PVG_WORDS("key2"), err) &&
	       sandbox_put(sandbox, "key", second, err) &&
	       expect_content(sandbox, "key", second, err) &&
	       sandbox_stat(&after, sandbox, "key", err) &&
	       (before.version != after.version ||
		broken(err, "other bytes have the same version"));
}

static bool listing(const struct sandbox *sandbox, pvg_error **err)
{
	/* `/` lies between `.` and `0`, which a walk of directories gets wrong. */
	const char *const *keys = PVG_WORDS("B", "a-b", "a.b", "a/b", "a/c/d", "a0", "ab/c", "é");
	if (!sandbox_put_names(sandbox, keys, err) || !expect_listing(sandbox, "", "", keys, err) ||
	    !expect_listing(sandbox, "a/", "", PVG_WORDS("a/b", "a/c/d"), err) ||
	    !expect_listing(sandbox, "a", "a/b", PVG_WORDS("a/c/d", "a0", "ab/c"), err) ||
	    !expect_listing(sandbox, "a/c", "", PVG_WORDS("a/c/d"), err) ||
	    !expect_listing(sandbox, "", "a/bb", keys + 4, err) ||
	    !expect_listing(sandbox, "z", "", NO_KEYS, err))
		return false;
	for (size_t i = 0; keys[i]; i++)
		if (!expect_listing(sandbox, "", keys[i], keys + i + 1, err))
			return false;

	g_autoptr(GPtrArray) listed = g_ptr_array_new_with_free_func(g_free);
	return sandbox_list(listed, sandbox, "", "", 4, err) &&
	       (listed->len == 4 || broken(err, "a listing went on after it was told to stop"));
}

static bool long_listing(const struct sandbox *sandbox, pvg_error **err)
{
	g_auto(GStrv) names = g_new0(char *, MANY_KEYS + 1);
	for (size_t i = 0; i < MANY_KEYS; i++)
		names[i] = g_strdup_printf("%012zu", i);
	const char *const *keys = (const char *const *)names;
	return sandbox_put_names(sandbox, keys, err) &&
	       expect_listing(sandbox, "", "", keys, err) &&
	       expect_listing(sandbox, "", keys[MANY_KEYS - 3], keys + MANY_KEYS - 2, err);
}

static bool odd_names(const struct sandbox *sandbox, pvg_error **err)
{
	const char *const *keys = PVG_WORDS("%2F", "<a>&amp;\"'", "Tribeč 模型+a%20b.json", "a b",
					    "a+b", "q?x=1&y#z", "sha256:ab", "~!$()*,;=@[]");
	if (!sandbox_put_names(sandbox, keys, err) || !expect_listing(sandbox, "", "", keys, err) ||
	    !expect_listing(sandbox, "a+", "", PVG_WORDS("a+b"), err) ||
	    !expect_listing(sandbox, "", "a b", keys + 4, err))
		return false;
	for (; *keys; keys++) {
		g_autoptr(GBytes) name = g_bytes_new_static(*keys, strlen(*keys));
		if (!expect_content(sandbox, *keys, name, err))
			return false;
	}
	return true;
}

struct race {
	const char *key;
	size_t count;
	struct sandbox
		racers[RACERS]; /* each with the backend opened anew, as on another machine */
	GBytes *bytes[RACERS];
	bool won[RACERS];
};

static bool racer(const struct sandbox *sandbox, void *data, size_t index, pvg_error **err)
{
	struct race *race = data;
	pvg_error *error = NULL;
	race->won[index] = sandbox_put(&race->racers[index], race->key, race->bytes[index], &error);
	return race->won[index] || expect_failure(false, &error, PVG_EEXISTS, "a racing put", err);
}

static bool run_race(const struct sandbox *sandbox, struct race *race, size_t round,
		     pvg_error **err)
{
	g_autofree char *key = g_strdup_printf("%zu/key", round);
	race->key = key;
	if (!sandbox_parallel(race->count, racer, sandbox, race, err))
		return false;
	size_t winners = 0, winner = 0;
	for (size_t i = 0; i < race->count; i++) {
		winners += race->won[i];
		winner = race->won[i] ? i : winner;
	}
	if (winners != 1)
		return broken(err, "%zu of %zu racing writers succeeded", winners, race->count);
	return expect_content(sandbox, key, race->bytes[winner], err);
}

static bool run_races(const struct sandbox *sandbox, size_t rounds, size_t racers, size_t size,
		      pvg_error **err)
{
	struct race race = { .count = racers };
	bool held = true;
	for (size_t i = 0; held && i < racers; i++) {
		race.bytes[i] = sandbox_bytes(i, size);
		race.racers[i] = *sandbox;
		race.racers[i].storage = NULL;
		held = pvg_storage_open(&race.racers[i].storage, sandbox->context, sandbox->url,
					err);
	}
	for (size_t round = 0; held && round < rounds; round++)
		held = run_race(sandbox, &race, round, err);
	for (size_t i = 0; i < racers; i++) {
		pvg_storage_free(race.racers[i].storage);
		g_bytes_unref(race.bytes[i]);
	}
	return held;
}

static bool small_race(const struct sandbox *sandbox, pvg_error **err)
{
	return run_races(sandbox, RACES, RACERS, 500, err);
}

static bool large_race(const struct sandbox *sandbox, pvg_error **err)
{
	return run_races(sandbox, 1, 2, sandbox->large, err);
}

static bool put_file(const struct sandbox *sandbox, const char *name, size_t size, pvg_error **err)
{
	g_autoptr(GBytes) bytes = sandbox_bytes(1, size);
	g_autofree char *path = g_build_filename(sandbox->scratch, name, NULL);
	g_autofree char *key = sandbox_key(sandbox, name);
	const void *data = g_bytes_get_data(bytes, NULL);
	pvg_digest digest = pvg_sha256(sandbox->context, data, size);
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);

	struct pvg_content content = { .size = size, .path = path, .digest = &digest };
	pvg_error *error = NULL;
	return pvg_write_all(fd, data, size, err) &&
	       pvg_storage_put(sandbox->storage, key, &content, err) &&
	       expect_failure(pvg_storage_put(sandbox->storage, key, &content, &error), &error,
			      PVG_EEXISTS, "a second put of a file", err) &&
	       pvg_remove_tree(path, err) && expect_content(sandbox, name, bytes, err);
}

static bool files(const struct sandbox *sandbox, pvg_error **err)
{
	return put_file(sandbox, "empty", 0, err) && put_file(sandbox, "small", 1000, err) &&
	       put_file(sandbox, "large", sandbox->large, err);
}

const struct conformance_case conformance_cases[] = {
	{ "a missing key is not found, and removing it is no error", missing },
	{ "what is put is read back at once, an empty object too", round_trip },
	{ "a key is written once", write_once },
	{ "a ranged read is exact, and fails past the end", ranges },
	{ "a removed key is gone and can be written again", removal },
	{ "a listing is in byte order, by prefix and after a key", listing },
	{ "a listing of 1,001 keys is whole", long_listing },
	{ "odd names stay intact", odd_names },
	{ "local files, small and large, are put once and read in parallel", files },
	{ "of racing writers exactly one succeeds", small_race },
	{ "of racing writers of a large object exactly one succeeds", large_race },
	{ NULL, NULL },
};
