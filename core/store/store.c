/* Opening the store, and its small keys. */
#include <inttypes.h>
#include <string.h>

#include "../base/home.h"
#include "../host/host.h"
#include "store.h"

#define FORMAT "1"
#define SEQUENCE_DIGITS 12

char *pvg_object_key(const char *kind, const pvg_digest *digest)
{
	const char *hex = PVG_DIGEST_HEX(digest);
	return g_strconcat(kind, (const char[]){ '/', hex[0], hex[1], '/', '\0' }, hex + 2, NULL);
}

bool pvg_object_parse_key(pvg_digest *out, const char *key)
{
	const char *name = key + strlen("objects/");
	char hex[64];
	if (!g_str_has_prefix(key, "objects/") || strlen(name) != sizeof hex + 1 || name[2] != '/')
		return false;
	memcpy(hex, name, 2);
	memcpy(hex + 2, name + 3, sizeof hex - 2);
	return pvg_digest_parse_hex(out, hex, sizeof hex);
}

char *pvg_sequence_key(const char *prefix, uint64_t sequence)
{
	return g_strdup_printf("%s%0*" PRIu64, prefix, SEQUENCE_DIGITS, sequence);
}

uint64_t pvg_sequence_of(const char *key, const char *prefix)
{
	const char *digits = key + strlen(prefix);
	if (!g_str_has_prefix(key, prefix) || strspn(digits, "0123456789") != SEQUENCE_DIGITS ||
	    digits[SEQUENCE_DIGITS])
		return 0;
	return g_ascii_strtoull(digits, NULL, 10);
}

struct numbered {
	const char *prefix;
	uint64_t *last;
};

static enum pvg_walk note_last(void *data, const struct pvg_entry *entry)
{
	const struct numbered *keys = data;
	*keys->last = MAX(*keys->last, pvg_sequence_of(entry->key, keys->prefix));
	return PVG_WALK_ON;
}

bool pvg_store_last_sequence(uint64_t *last, const pvg_store *store, const char *prefix,
			     pvg_error **err)
{
	g_autofree char *after = pvg_sequence_key(prefix, *last);
	return pvg_storage_list(store->storage, prefix, after, note_last,
				&(struct numbered){ prefix, last }, err);
}

static guint hash_digest(const void *digest)
{
	guint start = 0;
	memcpy(&start, digest, sizeof start);
	return start;
}

static gboolean same_digest(const void *a, const void *b)
{
	return pvg_digest_equal(a, b);
}

GHashTable *pvg_digest_table_new(void)
{
	return g_hash_table_new_full(hash_digest, same_digest, g_free, NULL);
}

bool pvg_digest_table_add(GHashTable *table, const pvg_digest *digest)
{
	return g_hash_table_add(table, g_memdup2(digest, sizeof *digest));
}

const char *pvg_store_url(const pvg_store *store)
{
	return store->url;
}

pvg_storage *pvg_store_storage(const pvg_store *store)
{
	return store->storage;
}

pvg_storage *pvg_store_mirror(const pvg_store *store)
{
	return store->mirror;
}

bool pvg_store_sweep(size_t *count, pvg_store *store, pvg_error **err)
{
	const char *home = pvg_context_home(store->context, NULL);
	if (home) {
		g_autofree char *copies = g_build_filename(home, PVG_HOME_SCRATCH, NULL);
		g_autofree char *checkouts = g_build_filename(home, PVG_HOME_CHECKOUTS, NULL);
		*count += pvg_scratch_sweep(copies, PVG_COPIES_SCRATCH) +
			  pvg_scratch_sweep(checkouts, PVG_CHECKOUT_SCRATCH);
		g_autofree char *downloads = g_build_filename(home, PVG_HOME_DOWNLOADS, NULL);
		pvg_remove_tree(downloads, NULL);
	}
	if (store->mirror && !pvg_storage_sweep(count, store->mirror, err))
		return false;
	return pvg_storage_sweep(count, store->storage, err);
}

uint32_t pvg_store_threads(const pvg_store *store, size_t count)
{
	if (!pvg_storage_is_local(store->storage))
		return PVG_REMOTE_READERS;
	return count > PVG_FEW_FILES ? MIN(pvg_context_jobs(store->context), PVG_REMOTE_READERS)
				     : 1;
}

bool pvg_store_read_key(char **out, size_t *length, const pvg_store *store, const char *key,
			pvg_error **err)
{
	struct pvg_entry entry;
	if (!pvg_storage_stat(&entry, store->storage, key, err))
		return false;
	if (entry.size > PVG_MAX_KEY_SIZE)
		return pvg_fail(err, PVG_EINVALID, "%s/%s has %" PRIu64 " bytes; the limit is %d",
				store->url, key, entry.size, PVG_MAX_KEY_SIZE);
	if (entry.directory || entry.problem)
		return pvg_fail(err, PVG_EINVALID, "%s/%s is not what provgate wrote there",
				store->url, key);
	g_autofree char *text = g_malloc0(entry.size + 1);
	if (!pvg_storage_read(store->storage, key, text, entry.size, 0, err))
		return false;
	if (length)
		*length = entry.size;
	*out = pvg_steal(&text);
	return true;
}

bool pvg_store_put_same(pvg_storage *storage, const char *key, const struct pvg_content *content,
			pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_storage_put(storage, key, content, &error))
		return true;
	return error->code == PVG_EEXISTS || pvg_forward(err, &error);
}

static bool put_text(const pvg_store *store, const char *key, const char *text, pvg_error **err)
{
	const struct pvg_content content = { .size = strlen(text), .bytes = text };
	return pvg_storage_put(store->storage, key, &content, err);
}

bool pvg_store_put_key(pvg_store *store, const char *key, const char *text, pvg_error **err)
{
	return pvg_store_format(store, err) && put_text(store, key, text, err);
}

/* Some servers ignore the condition on a write, and racing events would then overwrite each other.
 * So the format is written a second time, which does no harm if it goes through. The home notes a
 * refusal, and asks no more. */
static bool prove_write_once(pvg_store *store, pvg_error **err)
{
	if (store->write_once || pvg_storage_is_local(store->storage))
		return true;
	const pvg_digest url = pvg_sha256(store->context, store->url, strlen(store->url));
	g_autofree char *note = g_strconcat("write-once/", PVG_DIGEST_HEX(&url), NULL);
	struct pvg_entry entry;
	if (!store->mirror || !pvg_storage_stat(&entry, store->mirror, note, NULL)) {
		PVG_AUTO(pvg_error) error = NULL;
		if (put_text(store, PVG_FORMAT_KEY, FORMAT, &error)) {
			pvg_error_set(
				err, PVG_EUSAGE,
				"the store %s lets a key be written twice (it ignores "
				"If-None-Match), so racing writers could overwrite audit events",
				store->url);
			pvg_error_hint(err, "keep the store on a server that honours conditional "
					    "writes; `provgate storage check URL` tries one");
			return pvg_named(err, "store_not_write_once");
		}
		if (error->code != PVG_EEXISTS)
			return pvg_forward(err, &error);
		/* Without the note, the next command only proves it again. */
		G_GNUC_UNUSED const bool noted =
			store->mirror &&
			pvg_storage_put(store->mirror, note,
					&(struct pvg_content){ .bytes = "", .deferred = true },
					NULL);
	}
	store->write_once = true;
	return true;
}

static bool check_format(pvg_store *store, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	g_autofree char *format = NULL;
	if (!pvg_store_read_key(&format, NULL, store, PVG_FORMAT_KEY, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	if (strcmp(g_strstrip(format), FORMAT) != 0) {
		pvg_error_set(
			err, PVG_EUSAGE,
			"the store %s has format `%.20s`, and this provgate reads format " FORMAT,
			store->url, format);
		return pvg_hint(err, "use the provgate that wrote it, or a newer one");
	}
	store->formatted = true;
	return true;
}

bool pvg_store_format(pvg_store *store, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (store->unreached && !store->formatted && !check_format(store, err))
		return false;
	if (!store->formatted && !put_text(store, PVG_FORMAT_KEY, FORMAT, &error) &&
	    error->code != PVG_EEXISTS)
		return pvg_forward(err, &error);
	store->formatted = true;
	return prove_write_once(store, err);
}

static bool connect_store(pvg_store *store, pvg_error **err)
{
	pvg_context *context = store->context;
	const char *url = pvg_config_get(context, "store", "url");
	const char *home = pvg_context_home(context, url ? NULL : err);
	if (!url && !home)
		return false;
	g_autofree char *own = home ? g_build_filename(home, "store", NULL) : NULL;
	store->url = !url			  ? g_strdup(own)
		     : pvg_url_scheme_length(url) ? g_strdup(url)
						  : pvg_config_path(context, "store", "url");
	if (g_str_has_suffix(store->url, "/") && strlen(store->url) > 1)
		store->url[strlen(store->url) - 1] = '\0';

	const bool is_own = g_strcmp0(store->url, own) == 0;
	if (!pvg_url_scheme_length(store->url) && !is_own)
		pvg_home_declare(store->url);
	if (home)
		store->local_root =
			is_own ? pvg_steal(&own) : g_build_filename(home, "mirror", NULL);
	if (home && !is_own &&
	    !pvg_storage_open_directory(&store->mirror, context, store->local_root, err))
		return false;
	if (!pvg_storage_open(&store->storage, context, store->url, err))
		return false;
	/* In an outage the mirror can still be read, and whatever needs the store fails
	 * by itself. */
	PVG_AUTO(pvg_error) error = NULL;
	const int64_t started = g_get_monotonic_time();
	if (check_format(store, &error))
		return true;
	if (error->code != PVG_EIO || !store->mirror)
		return pvg_forward(err, &error);
	store->unreached = true;
	pvg_storage_note_outage(store->storage, &error, g_get_monotonic_time() - started);
	return true;
}

static void free_store(pvg_store *store)
{
	pvg_storage_free(store->storage);
	pvg_storage_free(store->mirror);
	g_free(store->local_root);
	g_free(store->url);
	g_free(store);
}

pvg_store *pvg_context_store(pvg_context *context, pvg_error **err)
{
	pthread_mutex_lock(&context->lock);
	if (!context->store) {
		pvg_store *opened = g_new0(pvg_store, 1);
		opened->context = context;
		context->free_store = free_store;
		if (connect_store(opened, err))
			context->store = opened;
		else
			free_store(opened);
	}
	pvg_store *store = context->store;
	pthread_mutex_unlock(&context->lock);
	return store;
}
