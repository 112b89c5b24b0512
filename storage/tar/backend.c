/* storage-tar.so: a .tar.gz or .tar as a read-only key space. Opening reads and checks the whole
 * archive, and spools its files one after another into a temporary file that has no name. */
#include "reader.h"
#include "source.h"

#include <fcntl.h>
#include <provgate/io.h>
#include <provgate/plugin.h>
#include <provgate/storage.h>
#include <string.h>
#include <unistd.h>

/* A whole model may be larger than an upload. Real files compress far less than this. */
#define MAX_RATIO 100
/* Large files start on a page, so that they can be mapped, and share blocks with a copy. */
#define PAGE 4096
#define ALIGN_FROM (16 * PAGE)

typedef struct spool {
	tar_source *source;
	int fd;
	uint64_t end;
	tar_catalog *catalog;
	GPtrArray *sorted; /* the members that have a key, ascending by it */
} spool;

static void spool_free(void *data)
{
	spool *self = data;
	if (!self)
		return;
	tar_source_free(self->source);
	pvg_close(&self->fd);
	g_ptr_array_unref(self->sorted);
	tar_catalog_free(self->catalog);
	g_free(self);
}
PVG_DEFINE_AUTO(spool, spool_free)

static bool fail_spool(pvg_error **err)
{
	pvg_error_prefix(err, "cannot unpack the archive in %s: ", g_get_tmp_dir());
	return pvg_hint(err, "set TMPDIR to a directory with room for the unpacked files");
}

static bool begin_file(void *data, struct tar_member *member, pvg_error **err)
{
	spool *self = data;
	member->offset = self->end;
	if (member->size >= ALIGN_FROM) {
		member->offset = (self->end + PAGE - 1) / PAGE * PAGE;
		if (lseek(self->fd, member->offset, SEEK_SET) < 0)
			return pvg_fail(err, PVG_EIO, "%m") || fail_spool(err);
	}
	self->end = member->offset + member->size;
	return true;
}

static bool write_content(void *data, const void *bytes, size_t length, pvg_error **err)
{
	const spool *self = data;
	return pvg_write_all(self->fd, bytes, length, err) || fail_spool(err);
}

static bool open_spool(spool *self, pvg_error **err)
{
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "provgate-XXXXXX", NULL);
	self->fd = mkostemp(path, O_CLOEXEC);
	if (self->fd < 0 || unlink(path) != 0)
		return pvg_fail(err, PVG_EIO, "%m") || fail_spool(err);
	return true;
}

static const struct tar_member *member_at(const spool *self, size_t index)
{
	return self->sorted->pdata[index];
}

static int by_key(gconstpointer a, gconstpointer b)
{
	return strcmp((*(struct tar_member *const *)a)->key, (*(struct tar_member *const *)b)->key);
}

static bool tar_open(void **out, pvg_context *context, const char *location, pvg_error **err)
{
	PVG_AUTO(spool) self = g_new(spool, 1);
	*self = (spool){ .fd = -1, .sorted = g_ptr_array_new() };
	if (!tar_source_open(&self->source, context, location, err))
		return false;
	const struct pvg_stream in = tar_source_stream(self->source);
	/* If the source lists the archive's digest, that is evidence for each file in it. */
	const struct tar_receiver receiver = { begin_file,
					       { write_content, self },
					       tar_source_has_digest(self->source) ? context
										   : NULL };
	const struct tar_rules rules = {
		.max_files = TAR_MAX_FILES,
		.max_bytes = MAX(TAR_MAX_BYTES, MAX_RATIO * tar_source_size(self->source)),
		.max_archive_bytes = UINT64_MAX,
		.may_be_plain = g_str_has_suffix(location, ".tar"),
	};
	if (!open_spool(self, err) || !tar_read(&self->catalog, &in, &rules, &receiver, err) ||
	    !tar_source_check_digest(self->source, err))
		return pvg_locate(err, location, 0);
	for (guint i = 0; i < self->catalog->members->len; i++) {
		struct tar_member *member = self->catalog->members->pdata[i];
		if (member->key)
			g_ptr_array_add(self->sorted, member);
	}
	g_ptr_array_sort(self->sorted, by_key);
	*out = pvg_steal(&self);
	return true;
}

/* The index of the first key that is not less than @key. */
static size_t lower_bound(const spool *self, const char *key)
{
	size_t low = 0, high = self->sorted->len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (strcmp(member_at(self, middle)->key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct tar_member *find(const spool *self, const char *key, pvg_error **err)
{
	size_t index = lower_bound(self, key);
	if (index < self->sorted->len && !strcmp(member_at(self, index)->key, key))
		return member_at(self, index);
	pvg_error_set(err, PVG_ENOTFOUND, "the archive has no %s", key);
	return NULL;
}

static const struct tar_member *find_file(const spool *self, const char *key, pvg_error **err)
{
	const struct tar_member *member = find(self, key, err);
	if (!member || !member->directory)
		return member;
	pvg_error_set(err, PVG_EINVALID, "%s is a directory", key);
	return NULL;
}

static struct pvg_entry describe(const struct tar_member *member)
{
	return (struct pvg_entry){ .size = member->size,
				   .directory = member->directory,
				   .digest = member->digest };
}

static bool tar_stat(struct pvg_entry *out, void *self, const char *key, pvg_error **err)
{
	const struct tar_member *member = find(self, key, err);
	if (member)
		*out = describe(member);
	return member;
}

/* What lies below `a` need not follow it at once: `a.txt` sorts between `a` and `a/b`. */
static void skip_below(bool *skipped, const spool *self, const char *directory)
{
	g_autofree char *prefix = g_strconcat(directory, "/", NULL);
	for (size_t i = lower_bound(self, prefix);
	     i < self->sorted->len && g_str_has_prefix(member_at(self, i)->key, prefix); i++)
		skipped[i] = true;
}

static bool tar_list(void *data, const char *prefix, const char *after, pvg_visit visit,
		     void *visit_data, pvg_error **err)
{
	const spool *self = data;
	/* The gate lists a target again at its end, to see that the verdict is about what
	 * is there. */
	if (!tar_source_check_unchanged(self->source, err))
		return false;
	g_autofree bool *skipped = g_new0(bool, self->sorted->len);
	for (size_t i = lower_bound(self, prefix); i < self->sorted->len; i++) {
		const struct tar_member *member = member_at(self, i);
		if (!g_str_has_prefix(member->key, prefix))
			break;
		if (skipped[i] || strcmp(member->key, after) <= 0)
			continue;
		struct pvg_entry entry = describe(member);
		entry.key = member->key;
		enum pvg_walk walk = visit(visit_data, &entry);
		if (walk == PVG_WALK_STOP)
			break;
		if (walk == PVG_WALK_SKIP && member->directory)
			skip_below(skipped, self, member->key);
	}
	return true;
}

static bool tar_read_range(void *data, const char *key, void *buffer, size_t length,
			   uint64_t offset, pvg_error **err)
{
	const spool *self = data;
	const struct tar_member *member = find_file(self, key, err);
	if (!member)
		return false;
	if (offset > member->size || length > member->size - offset)
		return pvg_fail(err, PVG_EINVALID, "%s is shorter than expected", key);
	return pvg_read_at(self->fd, buffer, length, member->offset + offset, err);
}

static bool tar_open_local(int *fd, uint64_t *offset, struct pvg_entry *entry, void *data,
			   const char *key, pvg_error **err)
{
	const spool *self = data;
	const struct tar_member *member = find_file(self, key, err);
	if (!member)
		return false;
	*offset = member->offset;
	*entry = (struct pvg_entry){ .size = member->size };
	*fd = fcntl(self->fd, F_DUPFD_CLOEXEC, 0);
	return *fd >= 0 || pvg_fail(err, PVG_EIO, "cannot open %s: %m", key);
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = tar_open,
	.close = spool_free,
	.stat = tar_stat,
	.list = tar_list,
	.read = tar_read_range,
	.open_local = tar_open_local,
};

PVG_PLUGIN(.description = ".tar.gz and .tar archives, read-only", .backend = &backend);
