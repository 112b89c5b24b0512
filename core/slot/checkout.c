/* Checkouts: read-only directories of hard links to the objects that were verified. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "slot.h"

#define HEX_LENGTH 64

struct served {
	const char *path;
	const struct pvg_blob *blob; /* or else: */
	const char *derived;
};

char *pvg_checkout_path(const char *home, const char *checkout)
{
	return g_build_filename(home, PVG_HOME_CHECKOUTS, checkout, NULL);
}

char *pvg_checkout_subject(const char *checkout)
{
	return *checkout ? g_strdup_printf("sha256:%.*s", HEX_LENGTH, checkout) : NULL;
}

bool pvg_is_checkout_name(const char *name)
{
	return strspn(name, "0123456789abcdef") == HEX_LENGTH;
}

/* Damaged bytes that were let through by an override get a checkout of their own, so that no other
 * slot comes to serve them. */
static char *gather(GArray *files, const pvg_target *target)
{
	PVG_AUTO(pvg_hash) damage = pvg_sha256_new(target->context);
	bool damaged = false;
	for (guint i = 0; !target->stored && i < target->files->len; i++) {
		const struct pvg_listed *listed = target->files->pdata[i];
		const struct served file = { listed->file.path, listed->blob, NULL };
		g_array_append_val(files, file);
	}
	for (guint i = 0; target->stored && i < target->stored->pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(target->stored->pins, struct pvg_pin, i);
		const struct served file = { pin->place, pin->blob, pin->derived };
		if (!pin->served)
			continue;
		g_array_append_val(files, file);
		damaged |= pin->blob && !pvg_pin_holds(pin);
		if (pin->blob)
			pvg_hash_update(damage, &pin->blob->digest, sizeof(pvg_digest));
	}
	const pvg_digest actual = pvg_sha256_finish(damage);
	return g_strconcat(PVG_DIGEST_HEX(pvg_target_fingerprint(target)), damaged ? "-" : NULL,
			   PVG_DIGEST_HEX(&actual), NULL);
}

struct layout {
	const pvg_store *store;
	const GArray *files;
	pvg_storage *checkout;
};

static bool place_file(void *data, size_t index, pvg_error **err)
{
	const struct layout *layout = data;
	const struct served *file = &g_array_index(layout->files, struct served, index);
	if (file->derived) {
		const struct pvg_content text = { .size = strlen(file->derived),
						  .bytes = file->derived,
						  .deferred = true };
		return pvg_storage_put(layout->checkout, file->path, &text, err);
	}
	/* A private copy went in under the digest that it has. Any other blob is where it was read.
	 */
	const struct pvg_blob *blob = file->blob;
	g_autofree char *key =
		blob->copy ? pvg_object_key("objects", &blob->digest) : g_strdup(blob->key);
	g_autofree char *object = g_build_filename(layout->store->local_root, key, NULL);
	const struct pvg_content content = { .size = blob->size, .path = object, .deferred = true };
	return pvg_storage_put(layout->checkout, file->path, &content, err);
}

struct survey {
	const char *root;
	mode_t seal; /* if not 0, the mode to give each directory */
	GString *summary;
	int error;
};

static enum pvg_walk survey_entry(void *data, const struct pvg_entry *entry)
{
	struct survey *survey = data;
	const uint64_t state[] = { entry->version, entry->link };
	g_string_append_len(survey->summary, entry->key, (gssize)strlen(entry->key) + 1);
	g_string_append_len(survey->summary, (const char *)state, sizeof state);
	g_autofree char *path =
		entry->directory ? g_build_filename(survey->root, entry->key, NULL) : NULL;
	if (survey->seal && path && chmod(path, survey->seal) != 0)
		survey->error = errno;
	return PVG_WALK_ON;
}

/* Two checkouts have the same summary if they link the very same files. */
static bool summarise(GString *summary, pvg_context *context, const char *root, mode_t seal,
		      pvg_error **err)
{
	PVG_AUTO(pvg_storage) storage = NULL;
	struct survey survey = { root, seal, summary, 0 };
	if (!pvg_storage_open_at(&storage, context, "fs", root, err) ||
	    !pvg_storage_list(storage, "", "", survey_entry, &survey, err))
		return false;
	if (seal && chmod(root, seal) != 0)
		survey.error = errno;
	return !survey.error || pvg_fail(err, PVG_EIO, "cannot make %s read-only: %s", root,
					 g_strerror(survey.error));
}

static bool is_same(const GString *summary, pvg_context *context, const char *path)
{
	g_autoptr(GString) present = g_string_new(NULL);
	return summarise(present, context, path, 0, NULL) && g_string_equal(summary, present);
}

struct flush {
	const char *root;
	pvg_error *error;
};

static enum pvg_walk flush_entry(void *data, const struct pvg_entry *entry)
{
	struct flush *flush = data;
	g_autofree char *path = g_build_filename(flush->root, entry->key, NULL);
	return pvg_sync_path(path, &flush->error) ? PVG_WALK_ON : PVG_WALK_STOP;
}

static bool make_durable(const struct layout *layout, const char *root, pvg_error **err)
{
	if (layout->files->len > PVG_FEW_FILES)
		return pvg_storage_flush(layout->checkout, err);
	struct flush flush = { root, NULL };
	const bool listed = pvg_storage_list(layout->checkout, "", "", flush_entry, &flush, err);
	return flush.error ? pvg_forward(err, &flush.error) : listed && pvg_sync_path(root, err);
}

/* A checkout that is there and the same stays, since a server may have it open. */
static bool publish(const struct layout *layout, const char *fresh, const char *parent,
		    const char *path, pvg_error **err)
{
	pvg_context *context = layout->store->context;
	g_autoptr(GString) made = g_string_new(NULL);
	struct stat status;
	if (stat(parent, &status) != 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", parent);
	if (!summarise(made, context, fresh, status.st_mode & 0555, err))
		return false;
	if (g_file_test(path, G_FILE_TEST_IS_DIR) && is_same(made, context, path))
		return true;
	if (!make_durable(layout, fresh, err))
		return false;
	if (rename(fresh, path) == 0)
		return pvg_sync_path(parent, err);
	if (errno != EEXIST && errno != ENOTEMPTY)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	if (!is_same(made, context, path) &&
	    renameat2(AT_FDCWD, fresh, AT_FDCWD, path, RENAME_EXCHANGE) != 0)
		return pvg_fail(err, PVG_EIO, "cannot replace %s: %m", path);
	return pvg_sync_path(parent, err);
}

bool pvg_checkout_make(char **out, const pvg_slot *slot, const pvg_target *target, pvg_error **err)
{
	g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct served));
	g_autofree char *name = gather(files, target);
	g_autofree char *path = pvg_checkout_path(slot->home, name),
			*parent = g_path_get_dirname(path);
	PVG_AUTO(pvg_scratch) scratch = NULL;
	PVG_AUTO(pvg_storage) checkout = NULL;
	if (!pvg_store_mirror(slot->store, target, err) ||
	    !pvg_scratch_new(&scratch, parent, PVG_CHECKOUT_SCRATCH, err) ||
	    !pvg_storage_open_at(&checkout, slot->context, "fs", scratch->path, err))
		return false;
	struct layout layout = { slot->store, files, checkout };
	const uint32_t threads = files->len > PVG_FEW_FILES ? pvg_context_jobs(slot->context) : 1;
	if (!pvg_parallel_try(threads, files->len, place_file, &layout, err) ||
	    !publish(&layout, scratch->path, parent, path, err))
		return false;
	*out = pvg_steal(&name);
	return true;
}
