/* The calls and expectations that the conformance cases are written in. */
#include "conformance.h"

#include <inttypes.h>
#include <provgate/context.h>
#include <string.h>

/* Odd, so that ranges do not line up with a backend's blocks or parts. */
#define RANGE ((3 << 20) + 7)

GBytes *sandbox_bytes(uint32_t seed, size_t length)
{
	size_t count = length / sizeof(uint64_t) + 1;
	uint64_t *words = g_new(uint64_t, count);
	for (size_t i = 0; i < count; i++)
		words[i] = (i + 1 + ((uint64_t)seed << 40)) * UINT64_C(0x9e3779b97f4a7c15) + seed;
	return g_bytes_new_take(words, length);
}

char *sandbox_key(const struct sandbox *sandbox, const char *key)
{
	return g_strconcat(sandbox->prefix, key, NULL);
}

bool sandbox_put(const struct sandbox *sandbox, const char *key, GBytes *bytes, pvg_error **err)
{
	g_autofree char *whole = sandbox_key(sandbox, key);
	struct pvg_content content = { .size = g_bytes_get_size(bytes),
				       .bytes = g_bytes_get_data(bytes, NULL) };
	return pvg_storage_put(sandbox->storage, whole, &content, err);
}

static bool put_name(const struct sandbox *sandbox, void *data, size_t index, pvg_error **err)
{
	const char *name = ((const char *const *)data)[index];
	g_autofree char *key = sandbox_key(sandbox, name);
	struct pvg_content content = { .size = strlen(name), .bytes = name, .deferred = true };
	return pvg_storage_put(sandbox->storage, key, &content, err);
}

bool sandbox_put_names(const struct sandbox *sandbox, const char *const *keys, pvg_error **err)
{
	return sandbox_parallel(g_strv_length((char **)keys), put_name, sandbox, (void *)keys,
				err) &&
	       pvg_storage_flush(sandbox->storage, err);
}

bool sandbox_stat(struct pvg_entry *out, const struct sandbox *sandbox, const char *key,
		  pvg_error **err)
{
	g_autofree char *whole = sandbox_key(sandbox, key);
	return pvg_storage_stat(out, sandbox->storage, whole, err);
}

bool sandbox_read(const struct sandbox *sandbox, const char *key, void *buffer, size_t length,
		  uint64_t offset, pvg_error **err)
{
	g_autofree char *whole = sandbox_key(sandbox, key);
	return pvg_storage_read(sandbox->storage, whole, buffer, length, offset, err);
}

bool sandbox_remove(const struct sandbox *sandbox, const char *key, pvg_error **err)
{
	g_autofree char *whole = sandbox_key(sandbox, key);
	return pvg_storage_remove(sandbox->storage, whole, err);
}

struct listing {
	GPtrArray *keys;
	const char *prefix;
	size_t limit;
	bool strayed;
};

static enum pvg_walk collect(void *data, const struct pvg_entry *entry)
{
	struct listing *listing = data;
	if (entry->directory)
		return PVG_WALK_ON;
	listing->strayed |= !g_str_has_prefix(entry->key, listing->prefix);
	if (!listing->strayed)
		g_ptr_array_add(listing->keys, g_strdup(entry->key + strlen(listing->prefix)));
	return listing->strayed || listing->keys->len >= listing->limit ? PVG_WALK_STOP
									: PVG_WALK_ON;
}

bool sandbox_list(GPtrArray *keys, const struct sandbox *sandbox, const char *prefix,
		  const char *after, size_t limit, pvg_error **err)
{
	g_autofree char *whole_prefix = sandbox_key(sandbox, prefix);
	g_autofree char *whole_after = *after ? sandbox_key(sandbox, after) : g_strdup("");
	struct listing listing = { keys, sandbox->prefix, limit, false };
	return pvg_storage_list(sandbox->storage, whole_prefix, whole_after, collect, &listing,
				err) &&
	       (!listing.strayed || broken(err, "a listing gave a key outside its prefix"));
}

struct crowd {
	bool (*work)(const struct sandbox *sandbox, void *data, size_t index, pvg_error **err);
	const struct sandbox *sandbox;
	void *data;
};

static bool run_one(void *data, size_t index, pvg_error **err)
{
	const struct crowd *crowd = data;
	return crowd->work(crowd->sandbox, crowd->data, index, err);
}

bool sandbox_parallel(size_t count,
		      bool (*work)(const struct sandbox *sandbox, void *data, size_t index,
				   pvg_error **err),
		      const struct sandbox *sandbox, void *data, pvg_error **err)
{
	return pvg_parallel_try(RACERS, count, run_one, &(struct crowd){ work, sandbox, data },
				err);
}

bool expect_failure(bool done, pvg_error **error, enum pvg_code code, const char *what,
		    pvg_error **err)
{
	PVG_AUTO(pvg_error) got = pvg_steal(error);
	if (done)
		return broken(err, "%s succeeded", what);
	if (got->code == code)
		return true;
	if (pvg_error_status(got) != PVG_REFUSED)
		return pvg_forward(err, &got);
	return broken(err, "%s failed with the wrong kind of error: %s", what, got->message);
}

struct expected {
	const char *key;
	const char *bytes;
	size_t length;
};

static bool expect_range(const struct sandbox *sandbox, void *data, size_t index, pvg_error **err)
{
	const struct expected *expected = data;
	size_t offset = index * RANGE, length = MIN(RANGE, expected->length - offset);
	g_autofree char *buffer = g_malloc(length);
	return sandbox_read(sandbox, expected->key, buffer, length, offset, err) &&
	       (memcmp(buffer, expected->bytes + offset, length) == 0 ||
		broken(err, "\"%s\" holds other bytes than were put, from offset %zu or later",
		       expected->key, offset));
}

bool expect_content(const struct sandbox *sandbox, const char *key, GBytes *bytes, pvg_error **err)
{
	struct expected expected = { key, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes) };
	struct pvg_entry entry;
	if (!sandbox_stat(&entry, sandbox, key, err))
		return false;
	if (entry.size != expected.length)
		return broken(err, "\"%s\" has %" PRIu64 " bytes, but %zu were put", key,
			      entry.size, expected.length);
	return sandbox_parallel((expected.length + RANGE - 1) / RANGE, expect_range, sandbox,
				&expected, err);
}

bool expect_listing(const struct sandbox *sandbox, const char *prefix, const char *after,
		    const char *const *keys, pvg_error **err)
{
	g_autoptr(GPtrArray) listed = g_ptr_array_new_with_free_func(g_free);
	if (!sandbox_list(listed, sandbox, prefix, after, SIZE_MAX, err))
		return false;
	for (size_t i = 0; keys[i] || i < listed->len; i++) {
		const char *got = i < listed->len ? listed->pdata[i] : NULL;
		if (g_strcmp0(got, keys[i]) != 0)
			return broken(err,
				      "the listing of \"%s\" after \"%s\" has %s where %s belongs",
				      prefix, after, got ? got : "its end",
				      keys[i] ? keys[i] : "its end");
	}
	return true;
}
