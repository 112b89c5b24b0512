/* archive.extract: writes an archive's files into a directory. */
#include "operations.h"
#include "reader.h"

#include <errno.h>
#include <fcntl.h>
#include <provgate/context.h>
#include <provgate/io.h>
#include <provgate/json.h>
#include <unistd.h>

#define MAX_ARCHIVE_BYTES (UINT64_C(2) << 30)
/* The disk works on each such piece while the next is inflated, so that little is left for the
 * caller's fsync. */
#define WRITEBACK_BYTES (8 << 20)
/* Creating a small file costs more than inflating it, so such files are held back in a batch, of
 * which each thread then creates one slice. */
#define SMALL_BYTES (64 << 10)
#define BATCH_BYTES (4 << 20)
#define BATCH_FILES 4096
#define LEAST_SLICE 256

struct extraction {
	const char *directory;
	/* Whether there is a top directory is known only at the end, so files wait in here. */
	pvg_scratch *stage;

	const struct tar_member *member; /* the present file, if it is large */
	int fd;
	uint64_t written, flushed;

	GPtrArray *batch; /* members, each at its offset in @content */
	GByteArray *content;
	uint32_t threads, slices;
};

static bool create_file(int *fd, const struct extraction *self, const struct tar_member *member,
			pvg_error **err)
{
	g_autofree char *path = g_build_filename(self->stage->path, member->path, NULL);
	*fd = pvg_create_file(path, O_WRONLY, 0644);
	if (*fd < 0 && errno == ENOENT) {
		g_autofree char *parent = g_path_get_dirname(path);
		if (!pvg_make_directory(parent, err))
			return false;
		*fd = pvg_create_file(path, O_WRONLY, 0644);
	}
	return *fd >= 0 || pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
}

static bool write_slice(void *data, size_t slice, pvg_error **err)
{
	const struct extraction *self = data;
	const size_t count = self->batch->len, end = count * (slice + 1) / self->slices;
	for (size_t i = count * slice / self->slices; i < end; i++) {
		const struct tar_member *member = self->batch->pdata[i];
		PVG_AUTO_FD fd = -1;
		if (!create_file(&fd, self, member, err))
			return false;
		if (member->size &&
		    !pvg_write_all(fd, self->content->data + member->offset, member->size, err))
			return pvg_prefix(err, "unpacking %s: ", member->path);
	}
	return true;
}

static bool write_batch(struct extraction *self, pvg_error **err)
{
	self->slices = CLAMP(self->batch->len / LEAST_SLICE, 1, self->threads);
	if (!pvg_parallel_try(self->slices, self->slices, write_slice, self, err))
		return false;
	g_ptr_array_set_size(self->batch, 0);
	g_byte_array_set_size(self->content, 0);
	return true;
}

static bool begin_file(void *data, struct tar_member *member, pvg_error **err)
{
	struct extraction *self = data;
	pvg_close(&self->fd);
	self->member = member->size > SMALL_BYTES ? member : NULL;
	self->written = self->flushed = 0;
	if (self->member)
		return create_file(&self->fd, self, member, err);
	if ((self->batch->len == BATCH_FILES || self->content->len + member->size > BATCH_BYTES) &&
	    !write_batch(self, err))
		return false;
	member->offset = self->content->len;
	g_ptr_array_add(self->batch, member);
	return true;
}

static bool write_content(void *data, const void *bytes, size_t length, pvg_error **err)
{
	struct extraction *self = data;
	if (!self->member) {
		g_byte_array_append(self->content, bytes, length);
		return true;
	}
	if (!pvg_write_all(self->fd, bytes, length, err))
		return pvg_prefix(err, "unpacking %s: ", self->member->path);
	self->written += length;
	if (self->written - self->flushed >= WRITEBACK_BYTES) {
		uint64_t whole = self->written / WRITEBACK_BYTES * WRITEBACK_BYTES;
		/* Only a hint: that fsync reports any failure. */
		sync_file_range(self->fd, self->flushed, whole - self->flushed,
				SYNC_FILE_RANGE_WRITE);
		self->flushed = whole;
	}
	return true;
}

static bool make_directories(const struct extraction *self, const tar_catalog *catalog,
			     pvg_error **err)
{
	for (guint i = 0; i < catalog->members->len; i++) {
		const struct tar_member *member = catalog->members->pdata[i];
		g_autofree char *path = g_build_filename(self->stage->path, member->path, NULL);
		if (member->directory && !pvg_make_directory(path, err))
			return false;
	}
	return true;
}

/* A directory that holds no file may not have been made. */
static bool is_absent(const struct tar_member *member, const char *path)
{
	return member->directory && access(path, F_OK) != 0 && errno == ENOENT;
}

static bool move_into_place(const struct extraction *self, const tar_catalog *catalog,
			    pvg_error **err)
{
	for (guint i = 0; i < catalog->members->len; i++) {
		const struct tar_member *member = catalog->members->pdata[i];
		if (!member->key || strchr(member->key, '/'))
			continue;
		g_autofree char *from = g_build_filename(self->stage->path, member->path, NULL);
		g_autofree char *to = g_build_filename(self->directory, member->key, NULL);
		if (!is_absent(member, from) && rename(from, to) != 0)
			return pvg_fail(err, PVG_EIO, "cannot create %s: %m", to);
	}
	return true;
}

static json_object *describe(const tar_catalog *catalog)
{
	uint64_t files = 0, bytes = 0;
	for (guint i = 0; i < catalog->members->len; i++) {
		const struct tar_member *member = catalog->members->pdata[i];
		if (member->key && !member->directory) {
			files++;
			bytes += member->size;
		}
	}
	json_object *output = json_object_new_object();
	pvg_json_set_string(output, "top", catalog->top);
	pvg_json_set_u64(output, "files", files);
	pvg_json_set_u64(output, "size_bytes", bytes);
	return output;
}

static bool unpack(struct pvg_call *call, const char *directory, const struct tar_rules *rules,
		   pvg_error **err)
{
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	g_autoptr(GByteArray) content = g_byte_array_new();
	struct extraction self = { .directory = directory,
				   .fd = -1,
				   .batch = batch,
				   .content = content,
				   .threads = pvg_context_jobs(call->context) };
	if (!pvg_scratch_new(&self.stage, directory, ".unpack-", err))
		return false;
	const struct tar_receiver receiver = { begin_file, { write_content, &self } };
	PVG_AUTO(tar_catalog) catalog = NULL;
	bool placed = tar_read(&catalog, call->in, rules, &receiver, err) &&
		      write_batch(&self, err) &&
		      (!rules->strict || make_directories(&self, catalog, err)) &&
		      move_into_place(&self, catalog, err);
	pvg_close(&self.fd);
	pvg_scratch_free(self.stage);
	if (!placed)
		return false;
	call->output = describe(catalog);
	return true;
}

static bool is_empty_directory(const char *path)
{
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	return directory && !g_dir_read_name(directory);
}

static void empty_directory(const char *path)
{
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	for (const char *name = NULL; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *child = g_build_filename(path, name, NULL);
		pvg_remove_tree(child, NULL);
	}
}

static uint64_t count_or(json_object *input, const char *name, uint64_t fallback)
{
	uint64_t value = 0;
	return pvg_json_u64(&value, input, name) ? value : fallback;
}

bool archive_extract(struct pvg_call *call, pvg_error **err)
{
	const char *directory = pvg_json_string(call->input, "directory");
	const struct tar_rules rules = {
		.max_files = count_or(call->input, "max_files", TAR_MAX_FILES),
		.max_bytes = count_or(call->input, "max_bytes", TAR_MAX_BYTES),
		.max_archive_bytes = count_or(call->input, "max_archive_bytes", MAX_ARCHIVE_BYTES),
		.top = pvg_json_string(call->input, "top"),
		.file_limits = pvg_json_get(call->input, "file_limits"),
		.strict = pvg_json_true(call->input, "strict"),
	};
	if (!call->in)
		return pvg_fail(err, PVG_EUSAGE, "no archive was given");
	if ((rules.strict || rules.file_limits) && !rules.top)
		return pvg_fail(err, PVG_EUSAGE, "`strict` and `file_limits` need `top`");
	if (!directory || !is_empty_directory(directory))
		return pvg_fail(err, PVG_EUSAGE,
				"an archive is unpacked only into an empty directory");
	if (unpack(call, directory, &rules, err))
		return true;
	empty_directory(directory);
	return false;
}
