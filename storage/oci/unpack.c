/* Unpacking tar layers into the spool. One reader of libarchive inflates a blob as it arrives, and
 * a second reads the tar from that, so that the bytes between them can be counted and hashed. */
#include "backend.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <provgate/context.h>
#include <provgate/io.h>
#include <string.h>
#include <unistd.h>

/* A blob is fetched a window at a time, in ranges side by side. */
#define RANGE (UINT64_C(4) << 20)
#define RANGES 16
#define BLOCK (1 << 20)
/* Layers may inflate to this many times their size, plus the allowance. Weights barely compress. */
#define MAX_RATIO 100
#define ALLOWANCE (UINT64_C(256) << 20)
#define MAX_PATH 4096
#define MODELS "models"
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

typedef struct archive archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(archive, archive_read_free)

struct unpacking {
	registry *registry;
	GTree *files;	 /* of the layers so far: path -> remote_file */
	uint64_t budget; /* inflated bytes that may still come */
	size_t members;	 /* of the model, so far */
	char *window;	 /* RANGES * RANGE bytes */
	char *inflated;	 /* BLOCK bytes */
	char *content;	 /* BLOCK bytes */

	/* Of the present layer. */
	const struct oci_layer *layer;
	remote_file *blob;
	uint64_t position;
	pvg_hash *blob_hash, *tar_hash;
	archive *inflater;
	pvg_error *error; /* from below libarchive, which passes on only a status */
	GPtrArray *added; /* of remote_file */
};

static bool fetch_range(void *data, size_t index, pvg_error **err)
{
	const struct unpacking *self = data;
	const uint64_t offset = self->position + index * RANGE;
	return remote_file_read(&self->registry->remote, self->blob, self->window + index * RANGE,
				MIN(RANGE, self->blob->size - offset), offset, err);
}

static la_ssize_t supply_blob(archive *reader, void *data, const void **bytes)
{
	struct unpacking *self = data;
	const uint64_t length = MIN(RANGES * RANGE, self->blob->size - self->position);
	if (self->error || !pvg_parallel_try(RANGES, (length + RANGE - 1) / RANGE, fetch_range,
					     self, &self->error))
		return ARCHIVE_FATAL;
	pvg_hash_update(self->blob_hash, self->window, length);
	self->position += length;
	*bytes = self->window;
	return length;
}

static la_ssize_t supply_tar(archive *reader, void *data, const void **bytes)
{
	struct unpacking *self = data;
	const la_ssize_t length = archive_read_data(self->inflater, self->inflated, BLOCK);
	if (length < 0)
		return ARCHIVE_FATAL;
	if ((uint64_t)length > self->budget) {
		pvg_error_set(&self->error, PVG_EINVALID,
			      "the layers inflate to over %d times their size, which is the limit",
			      MAX_RATIO);
		return ARCHIVE_FATAL;
	}
	self->budget -= length;
	if (self->layer->tar_digest)
		pvg_hash_update(self->tar_hash, self->inflated, length);
	*bytes = self->inflated;
	return length;
}

static bool fail_tar(archive *reader, pvg_error **err)
{
	const char *cause = archive_error_string(reader);
	return pvg_fail(err, PVG_EINVALID, "it is not an intact tar archive (%s)",
			cause ? cause : "it ends too soon");
}

/* Removes what earlier layers put below @directory, which is empty or ends with `/`. */
static void remove_below(GTree *files, const char *directory)
{
	for (GTreeNode *node; (node = g_tree_lower_bound(files, directory));) {
		if (!g_str_has_prefix(g_tree_node_key(node), directory))
			return;
		g_tree_remove(files, g_tree_node_key(node));
	}
}

static void remove_path(GTree *files, const char *path)
{
	g_autofree char *directory = g_strconcat(path, "/", NULL);
	g_tree_remove(files, path);
	remove_below(files, directory);
}

/* The part of @path below @directory; NULL if it is neither that nor below it. */
static const char *below(const char *path, const char *directory)
{
	const size_t length = strlen(directory);
	if (!length)
		return path;
	if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + (path[length] == '/');
}

/* Applies the member of an image to the layers below. Gives its path in the model, or NULL if it is
 * none of the model's files. */
static const char *apply_to_image(GTree *files, const char *name, bool directory)
{
	const char *path = below(name, MODELS);
	if (g_str_equal(name, WHITEOUT MODELS) || g_str_equal(name, OPAQUE))
		remove_below(files, "");
	if (!path)
		return NULL;

	const char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	g_autofree char *parent = g_strndup(path, last - path);
	if (g_str_equal(last, OPAQUE)) {
		remove_below(files, parent);
	} else if (g_str_has_prefix(last, WHITEOUT)) {
		g_autofree char *hidden = g_strconcat(parent, last + strlen(WHITEOUT), NULL);
		remove_path(files, hidden);
	} else if (directory) {
		g_tree_remove(files, path);
	} else {
		remove_path(files, path);
		return path;
	}
	return NULL;
}

/* *@out stays NULL for a member that is none of the model's files. */
static bool place_member(char **out, const struct unpacking *self, const char *given,
			 bool directory, pvg_error **err)
{
	const struct oci_layer *layer = self->layer;
	/* Some tools that build images write the model's names from the root. */
	const bool rooted = layer->form == OCI_IMAGE && below(given, "/" MODELS);
	g_autofree char *name = strlen(given) <= MAX_PATH ? oci_clean_path(given + rooted) : NULL;
	if (!name && !(directory && g_str_equal(given, "/")))
		return pvg_fail(err, PVG_EINVALID,
				"the path `%.200s` is absolute, too long, or has a `..` part",
				given);
	if (name && layer->form == OCI_IMAGE)
		*out = g_strdup(apply_to_image(self->files, name, directory));
	else if (directory)
		return true;
	else if (layer->form == OCI_TAR)
		*out = g_build_path("/", layer->path, name, NULL);
	else if (below(name, layer->path))
		*out = pvg_steal(&name);
	else
		return pvg_fail(err, PVG_EINVALID, "`%.200s` lies outside its directory `%.200s`",
				given, layer->path);
	return true;
}

static bool fail_spool(pvg_error **err)
{
	pvg_error_prefix(err, "cannot unpack it in %s: ", g_get_tmp_dir());
	return pvg_hint(err, "set TMPDIR to a directory with room for the model");
}

static bool spool_member(remote_file *file, struct unpacking *self, archive *tar, pvg_error **err)
{
	struct remote *remote = &self->registry->remote;
	if (file->size > self->budget + BLOCK)
		return pvg_fail(
			err, PVG_EINVALID,
			"`%.200s` is over %d times the size of the layers, which is the limit",
			file->path, MAX_RATIO);
	if (!remote_reserve(&file->offset, remote, file->size, err))
		return false;
	if (lseek(remote->spool, file->offset, SEEK_SET) < 0)
		return pvg_fail(err, PVG_EIO, "%m") || fail_spool(err);

	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(remote->context);
	for (uint64_t left = file->size; left;) {
		const la_ssize_t length = archive_read_data(tar, self->content, MIN(left, BLOCK));
		if (length <= 0)
			return fail_tar(tar, err);
		if (!pvg_write_all(remote->spool, self->content, length, err))
			return fail_spool(err);
		pvg_hash_update(hash, self->content, length);
		left -= length;
	}
	const pvg_digest digest = pvg_sha256_finish(hash);
	file->digest = g_strdup(PVG_DIGEST_TEXT(&digest));
	file->spooled = true;
	return true;
}

static const char *problem_of(struct archive_entry *entry)
{
	if (archive_entry_hardlink(entry))
		return "is a hard link";
	if (archive_entry_filetype(entry) == AE_IFLNK)
		return "is a symbolic link";
	if (archive_entry_filetype(entry) != AE_IFREG)
		return "is a device, FIFO or socket";
	return archive_entry_sparse_count(entry) ? "is a sparse file" : NULL;
}

static bool read_member(struct unpacking *self, archive *tar, struct archive_entry *entry,
			pvg_error **err)
{
	const char *name = archive_entry_pathname(entry);
	g_autofree char *path = NULL;
	if (!name || archive_entry_size(entry) < 0)
		return fail_tar(tar, err);
	if (!place_member(&path, self, name, archive_entry_filetype(entry) == AE_IFDIR, err))
		return false;
	if (!path)
		return true;
	if (!*path)
		return pvg_fail(err, PVG_EINVALID, "`%.200s` is not a directory", name);
	if (++self->members > REMOTE_MAX_FILES)
		return pvg_fail(err, PVG_EINVALID, "it has more files than the limit of %d",
				REMOTE_MAX_FILES);

	/* A later layer may remove a link, or the caller exclude it, so the gate refuses those. */
	const char *problem = problem_of(entry);
	remote_file *file = remote_file_new(path, problem ? 0 : archive_entry_size(entry), NULL);
	file->problem = problem;
	g_ptr_array_add(self->added, file);
	return problem || spool_member(file, self, tar, err);
}

/* In the C locale a pax name comes as its raw bytes, with a warning if they are not ASCII. */
static bool next_member(struct archive_entry **entry, archive *tar, pvg_error **err)
{
	locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
	const int status = archive_read_next_header(tar, entry);
	uselocale(before);
	freelocale(plain);
	const char *warning = status == ARCHIVE_WARN ? archive_error_string(tar) : NULL;
	if (status == ARCHIVE_EOF)
		*entry = NULL;
	else if (status != ARCHIVE_OK && !(warning && strstr(warning, "can't be converted")))
		return fail_tar(tar, err);
	return true;
}

static bool read_tar(struct unpacking *self, pvg_error **err)
{
	g_autoptr(archive) inflater = self->inflater = archive_read_new();
	g_autoptr(archive) tar = archive_read_new();
	struct archive_entry *entry = NULL;
	/* Any other status means that libarchive would run a program for it. */
	if (archive_read_support_filter_gzip(inflater) != ARCHIVE_OK ||
	    archive_read_support_filter_zstd(inflater) != ARCHIVE_OK)
		return pvg_fail(err, PVG_EIO, "this libarchive was built without gzip or zstd");
	archive_read_support_format_raw(inflater);
	archive_read_support_format_tar(tar);
	if (archive_read_open(inflater, self, NULL, supply_blob, NULL) != ARCHIVE_OK ||
	    archive_read_next_header(inflater, &entry) != ARCHIVE_OK)
		return fail_tar(inflater, err);
	if (archive_read_open(tar, self, NULL, supply_tar, NULL) != ARCHIVE_OK)
		return fail_tar(tar, err);
	do {
		if (!next_member(&entry, tar, err) ||
		    (entry && !read_member(self, tar, entry, err)))
			return false;
	} while (entry);

	const void *padding;
	for (la_ssize_t length; (length = supply_tar(tar, self, &padding));)
		if (length < 0)
			return fail_tar(inflater, err);
	return true;
}

/* A wrong digest explains any fault in the tar, so it is the one to report. */
static bool read_layer(struct unpacking *self, pvg_error **err)
{
	PVG_AUTO(pvg_error) fault = NULL;
	if (!read_tar(self, &fault) && !self->error && fault->code == PVG_EIO)
		return pvg_forward(err, &fault);
	const void *rest;
	while (supply_blob(NULL, self, &rest) > 0)
		continue;
	if (self->error)
		return pvg_forward(err, &self->error);
	const pvg_digest blob = pvg_sha256_finish(self->blob_hash);
	const pvg_digest tar = pvg_sha256_finish(self->tar_hash);
	const char *stated = self->layer->tar_digest;
	if (!oci_check_digest("blob", &blob, &self->layer->blob.digest, err))
		return false;
	if (fault)
		return pvg_forward(err, &fault);
	if (stated && !g_str_equal(stated, PVG_DIGEST_TEXT(&tar)))
		return pvg_fail(err, PVG_EINVALID,
				"its tar does not have the digest that it states");
	return true;
}

static bool unpack_layer(struct unpacking *self, const struct oci_layer *layer, pvg_error **err)
{
	pvg_context *context = self->registry->remote.context;
	PVG_AUTO(remote_file) blob = registry_blob_file(self->registry, &layer->blob, "");
	PVG_AUTO(pvg_hash) blob_hash = pvg_sha256_new(context);
	PVG_AUTO(pvg_hash) tar_hash = pvg_sha256_new(context);
	g_autoptr(GPtrArray) added =
		g_ptr_array_new_with_free_func((GDestroyNotify)remote_file_free);
	self->layer = layer;
	self->blob = blob;
	self->position = 0;
	self->blob_hash = blob_hash;
	self->tar_hash = tar_hash;
	self->added = added;
	if (!read_layer(self, err))
		return pvg_prefix(err, "the layer %.19s: ", blob->digest);

	/* Only now, since a layer's whiteouts do not apply to its own files. */
	for (guint i = 0; i < added->len; i++) {
		remote_file *file = added->pdata[i];
		if (g_tree_lookup(self->files, file->path))
			return pvg_fail(err, PVG_EINVALID, "the path `%.200s` is listed twice",
					file->path);
		g_tree_insert(self->files, file->path, file);
		added->pdata[i] = NULL;
	}
	return true;
}

static int compare_paths(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

bool oci_unpack(registry *self, const GArray *layers, pvg_error **err)
{
	g_autoptr(GTree) files =
		g_tree_new_full(compare_paths, NULL, NULL, (GDestroyNotify)remote_file_free);
	/* Only the pages that are filled take memory. */
	g_autofree char *memory = g_malloc(RANGES * RANGE + 2 * BLOCK);
	struct unpacking unpacking = { .registry = self,
				       .files = files,
				       .budget = ALLOWANCE,
				       .inflated = memory,
				       .content = memory + BLOCK,
				       .window = memory + 2 * BLOCK };
	for (guint i = 0; i < layers->len; i++) {
		const struct oci_layer *layer = &g_array_index(layers, struct oci_layer, i);
		if (layer->form == OCI_RAW)
			continue;
		unpacking.budget += MAX_RATIO * layer->blob.size;
		if (!unpack_layer(&unpacking, layer, err))
			return false;
	}
	for (GTreeNode *node; (node = g_tree_node_first(files));) {
		remote_file *file = g_tree_node_value(node);
		g_tree_steal(files, file->path);
		g_ptr_array_add(self->remote.files, file);
	}
	return true;
}
