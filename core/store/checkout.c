/* Checkouts: read-only directories in the home, with the files that a verified target serves. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "checkout.h"

/* Each holds two descriptors, and more would only wait for the file system's locks. */
#define MAX_THREADS 8
#define USUAL_BLOCK 4096
/* What must stay free for the event, its report and the home's notes. */
#define ROOM_FOR_RECORDS (128 << 10)

static void add_file(const struct pvg_layout *layout, const char *path, const struct pvg_blob *blob)
{
	const struct pvg_served file = { path, blob->digest, blob->size, blob, NULL };
	g_array_append_val(layout->files, file);
}

/* Gives the start of the checkout's name. Damaged bytes that were let through by an override get a
 * checkout of their own, so that mending the sound one does not change them, nor they it. */
static char *list_files(const struct pvg_layout *layout, const pvg_target *target)
{
	const char *fingerprint = PVG_DIGEST_HEX(pvg_target_fingerprint(target));
	if (!target->stored) {
		for (guint i = 0; i < target->files->len; i++) {
			const struct pvg_listed *listed = target->files->pdata[i];
			add_file(layout, listed->file.path, listed->blob);
		}
		return g_strdup(fingerprint);
	}
	PVG_AUTO(pvg_hash) actual = pvg_sha256_new(target->context);
	bool damaged = false;
	for (guint i = 0; i < target->stored->pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(target->stored->pins, struct pvg_pin, i);
		if (pin->served && pin->derived) {
			const struct pvg_served file = { pin->place, pin->digest,
							 strlen(pin->derived), NULL, pin->derived };
			g_array_append_val(layout->files, file);
		} else if (pin->served) {
			add_file(layout, pin->place, pin->blob);
			damaged |= !pvg_pin_holds(pin);
			pvg_hash_update(actual, &pin->blob->digest, sizeof(pvg_digest));
		}
	}
	const pvg_digest damage = pvg_sha256_finish(actual);
	return damaged ? g_strconcat(fingerprint, "-", PVG_DIGEST_HEX(&damage), NULL)
		       : g_strdup(fingerprint);
}

static void list_directories(const struct pvg_layout *layout)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	for (guint i = 0; i < layout->files->len; i++) {
		const char *path = g_array_index(layout->files, struct pvg_served, i).path;
		for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
			g_autofree char *directory = g_strndup(path, (size_t)(slash - path));
			if (g_hash_table_contains(seen, directory))
				continue;
			g_hash_table_add(seen, directory);
			g_ptr_array_add(layout->directories, pvg_steal(&directory));
		}
	}
}

/* A rollback must work on a full disk. The next mending gives the checkout its copies. */
static bool lacks_room(const struct pvg_layout *layout)
{
	uint64_t needed = ROOM_FOR_RECORDS;
	for (guint i = 0; i < layout->files->len; i++) {
		const uint64_t size = g_array_index(layout->files, struct pvg_served, i).size;
		if (size < PVG_COPY_BELOW)
			needed += size + USUAL_BLOCK;
	}
	return pvg_free_space(layout->parent) < needed;
}

char *pvg_served_source(const struct pvg_layout *layout, const struct pvg_served *file)
{
	/* A private copy went in under the digest that it has. Others are where they were read. */
	g_autofree char *key = file->blob->copy ? pvg_object_key("objects", &file->digest)
						: g_strdup(file->blob->key);
	return g_strconcat(layout->store->local_root, "/", key, NULL);
}

/* Gives @path the blocks of @from, in a file of its own, where the file system can. */
static bool reflink(const char *path, int from)
{
	PVG_AUTO_FD to = pvg_create_file(path, O_WRONLY, 0444);
	if (to < 0)
		return false;
	if (ioctl(to, FICLONE, from) == 0)
		return true;
	unlink(path);
	return false;
}

bool pvg_served_create(const struct pvg_layout *layout, const struct pvg_served *file,
		       const char *path, pvg_error **err)
{
	g_autofree char *source = file->derived ? NULL : pvg_served_source(layout, file);
	PVG_AUTO_FD from = source ? open(source, O_RDONLY | O_CLOEXEC) : -1;
	if (source && from < 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", source);
	if (source && (file->size >= PVG_COPY_BELOW || layout->no_room)) {
		/* A link fails on another file system, or to a file of another user. */
		if (reflink(path, from) || link(source, path) == 0)
			return true;
	}
	PVG_AUTO_FD to = pvg_create_file(path, O_WRONLY, 0444);
	if (to < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	const bool written = source ? pvg_copy_range(to, from, 0, file->size, err)
				    : pvg_write_all(to, file->derived, file->size, err);
	return written || pvg_locate(err, path, 0);
}

bool pvg_checkout_protect(const char *parent, const char *path, pvg_error **err)
{
	struct stat above, status;
	if (stat(parent, &above) == 0 && stat(path, &status) == 0) {
		if (!(status.st_mode & 0222) ||
		    chmod(path, status.st_mode & above.st_mode & 02555) == 0)
			return true;
	}
	return pvg_fail(err, PVG_EIO, "cannot make %s read-only: %m", path);
}

struct building {
	const struct pvg_layout *layout;
	const char *root;
	size_t threads;
};

/* Each thread takes a stretch of the files: creating them in one directory would take turns. */
static bool create_stretch(void *data, size_t stretch, pvg_error **err)
{
	const struct building *building = data;
	const GArray *files = building->layout->files;
	const size_t end = files->len * (stretch + 1) / building->threads;
	for (size_t i = files->len * stretch / building->threads; i < end; i++) {
		const struct pvg_served *file = &g_array_index(files, struct pvg_served, i);
		g_autofree char *path = g_strconcat(building->root, "/", file->path, NULL);
		if (!pvg_served_create(building->layout, file, path, err))
			return false;
	}
	return true;
}

static bool build(const struct pvg_layout *layout, const char *root, pvg_error **err)
{
	const GPtrArray *directories = layout->directories;
	if (!pvg_make_directory(root, err))
		return false;
	for (guint i = 0; i < directories->len; i++) {
		g_autofree char *path = g_build_filename(root, directories->pdata[i], NULL);
		if (!pvg_make_directory(path, err))
			return false;
	}
	const uint32_t jobs = MIN(pvg_context_jobs(layout->store->context), MAX_THREADS);
	const uint32_t threads = layout->files->len > PVG_FEW_FILES ? jobs : 1;
	if (!pvg_parallel_try(threads, threads, create_stretch,
			      &(struct building){ layout, root, threads }, err))
		return false;
	for (guint i = 0; i < directories->len; i++) {
		g_autofree char *path = g_build_filename(root, directories->pdata[i], NULL);
		if (!pvg_checkout_protect(layout->parent, path, err))
			return false;
	}
	return true;
}

static bool lay_out(const struct pvg_layout *layout, pvg_error **err)
{
	/* One that is there stays, since a server may be reading it. */
	if (g_file_test(layout->root, G_FILE_TEST_IS_DIR))
		return pvg_checkout_mend(layout, err);
	PVG_AUTO(pvg_scratch) scratch = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_scratch_new(&scratch, layout->parent, PVG_CHECKOUT_SCRATCH, err) ||
	    !build(layout, scratch->draft, err))
		return false;
	/* Only a directory that may be written can be moved to another parent. */
	if (pvg_scratch_publish(scratch, layout->root, &error))
		return pvg_checkout_protect(layout->parent, layout->root, err);
	if (error->code == PVG_EEXISTS)
		return pvg_checkout_mend(layout, err);
	return pvg_forward(err, &error);
}

bool pvg_store_check_out(char **out, pvg_store *store, const pvg_target *target, const char *owner,
			 pvg_error **err)
{
	const char *home = pvg_context_home(store->context, err);
	if (!home || !pvg_mirror_keep(store, target, err))
		return false;
	g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct pvg_served));
	g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *parent = g_build_filename(home, PVG_HOME_CHECKOUTS, NULL);
	struct pvg_layout layout = { store, files, directories, parent };
	g_autofree char *content = list_files(&layout, target);
	g_autofree char *name = owner ? g_strconcat(content, ".", owner, NULL) : g_strdup(content);
	g_autofree char *root = g_build_filename(parent, name, NULL);
	list_directories(&layout);
	layout.root = root;
	layout.no_room = target->stored && lacks_room(&layout);
	if (!lay_out(&layout, err))
		return false;
	*out = pvg_steal(&name);
	return true;
}
