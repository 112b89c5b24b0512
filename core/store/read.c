/* Finding objects, and reading them with their digests checked. */
#include <string.h>

#include "store.h"

#define MIN_PREFIX 4

struct matches {
	pvg_digest first;
	size_t count;
};

static enum pvg_walk note_match(void *data, const struct pvg_entry *entry)
{
	struct matches *matches = data;
	pvg_digest digest;
	if (pvg_object_parse_key(&digest, entry->key) && matches->count++ == 0)
		matches->first = digest;
	return matches->count > 1 ? PVG_WALK_STOP : PVG_WALK_ON;
}

static bool fail_missing(const pvg_store *store, const char *text, pvg_error **err)
{
	pvg_error_set(err, PVG_ENOTFOUND, "the store %s has no object %s", store->url, text);
	return pvg_named(err, "object_not_found");
}

bool pvg_store_resolve(pvg_digest *out, pvg_store *store, const char *text, pvg_error **err)
{
	const char *hex = g_str_has_prefix(text, "sha256:") ? text + strlen("sha256:") : "";
	const size_t length = strspn(hex, "0123456789abcdef");
	if (hex[length] || length < MIN_PREFIX || length > 64) {
		pvg_error_set(err, PVG_EUSAGE,
			      "`%s` is not a fingerprint: expected `sha256:` and %d to 64 "
			      "lower-case hex digits",
			      text, MIN_PREFIX);
		return pvg_hint(err,
				"`provgate store list` shows the fingerprints of what is "
				"stored, with labels and slots; `provgate store add` stores more");
	}

	g_autofree char *prefix = g_strdup_printf("objects/%.2s/%s", hex, hex + 2);
	struct matches matches = { 0 };
	if (!pvg_storage_list(store->storage, prefix, "", note_match, &matches, err))
		return false;
	if (matches.count > 1)
		return pvg_fail(err, PVG_EUSAGE, "several objects start with %s; give more digits",
				text);
	*out = matches.first;
	return matches.count || fail_missing(store, text, err);
}

void pvg_store_prepare_blob(const pvg_store *store, struct pvg_blob *blob, const pvg_digest *digest)
{
	pvg_blob_expect(blob, digest);
	if (blob->size < PVG_HINTS_MIN_SIZE)
		return;
	/* Hints that cannot be read only cost time. */
	g_autofree char *key = pvg_object_key("hints", digest);
	g_autofree char *text = NULL;
	PVG_AUTO(json_object) hints = NULL;
	size_t length = 0;
	if (pvg_store_read_key(&text, &length, store, key, NULL) &&
	    pvg_json_parse(&hints, text, length, 0, NULL))
		blob->offered = pvg_hints_from_json(hints);
}

static char *local_object_path(pvg_context *context, const pvg_digest *digest)
{
	const pvg_store *store = pvg_context_store(context, NULL);
	g_autofree char *key = pvg_object_key("objects", digest);
	return store && store->local_root ? g_build_filename(store->local_root, key, NULL) : NULL;
}

static void offer_stored_hints(struct pvg_blob *blob)
{
	const pvg_store *store = pvg_context_store(blob->pool->context, NULL);
	if (store)
		pvg_store_prepare_blob(store, blob, &blob->likely);
}

const struct pvg_known_objects pvg_stored_objects = { local_object_path, offer_stored_hints };

bool pvg_store_view(pvg_view **out, pvg_store *store, const pvg_digest *digest, uint64_t limit,
		    pvg_error **err)
{
	const char *name = PVG_DIGEST_TEXT(digest);
	g_autofree char *key = pvg_object_key("objects", digest);
	PVG_AUTO(pvg_pool) pool = pvg_pool_new(store->context, false);
	PVG_AUTO(pvg_view) view = NULL;
	struct pvg_blob *blob = NULL;
	PVG_AUTO(pvg_error) outage = NULL;
	/* The digest is checked, so while the store is down the mirror's copy is as good. */
	if (!pvg_blob_find(&blob, pool, store->storage, key, &outage) &&
	    !(store->mirror && pvg_blob_find(&blob, pool, store->mirror, key, NULL) && blob))
		return pvg_forward(err, &outage);
	if (!blob)
		return fail_missing(store, name, err);
	if (!pvg_blob_view(&view, blob, limit, err))
		return pvg_locate(err, name, 0);

	const pvg_digest actual = pvg_sha256(store->context, view->bytes, view->length);
	if (!pvg_digest_equal(&actual, digest)) {
		pvg_error_set(err, PVG_EINVALID,
			      "the stored object %s is damaged: its bytes are %s", name,
			      PVG_DIGEST_TEXT(&actual));
		return pvg_hint(err, PVG_REPAIR_HINT);
	}
	*out = pvg_steal(&view);
	return true;
}

bool pvg_store_json(json_object **out, pvg_store *store, const pvg_digest *digest, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	return pvg_store_view(&view, store, digest, PVG_MAX_DOCUMENT, err) &&
	       (pvg_json_parse(out, view->bytes, view->length, 0, err) ||
		pvg_locate(err, PVG_DIGEST_TEXT(digest), 0));
}

bool pvg_store_tree(pvg_tree **out, pvg_store *store, const pvg_digest *digest, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	return pvg_store_view(&view, store, digest, PVG_MAX_DOCUMENT, err) &&
	       (pvg_tree_parse(out, store->context, view, err) ||
		pvg_locate(err, PVG_DIGEST_TEXT(digest), 0));
}
