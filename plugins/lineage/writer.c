/* The lock, the note and the order of writes behind `lineage record`: see writer.h. */
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <provgate/json.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOTE_FILE ".lineage-pending"

/* *@out stays NULL if there is no such file. */
static bool view_if_there(pvg_view **out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;

	return pvg_view_open(out, path, UINT64_MAX, &error) || error->code == PVG_ENOTFOUND ||
	       pvg_forward(err, &error);
}

static size_t log_length(const writer *self)
{
	return self->log ? self->log->length : 0;
}

/* The replay hash of the first @length bytes of the log, and then of @line if it is given. */
static bool hash_log(pvg_digest *out, struct log_summary *summary, const writer *self,
		     size_t length, const GString *line, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = seal_hash_new(&self->seal, self->context);

	if (length && (!log_read(summary, &(pvg_view){ self->log->bytes, length }, hash, err) ||
		       !pvg_view_check(self->log, err)))
		return pvg_locate(err, self->log_path, 0);
	if (line && !log_read(summary, &(pvg_view){ line->str, line->len }, hash, err)) {
		if (err)
			(*err)->line = 0;
		return pvg_prefix(err, "the new record would not be valid: ");
	}
	*out = pvg_sha256_finish(hash);
	return true;
}

static bool is_sealed(const writer *self, const pvg_digest *digest)
{
	return text_equals(&self->seal.texts[REPLAY_HASH], PVG_DIGEST_HEX(digest), 64);
}

static bool matches_seal(const writer *self, size_t length)
{
	struct log_summary summary = { 0 };
	pvg_digest digest;
	const bool valid = hash_log(&digest, &summary, self, length, NULL, NULL);

	g_free(summary.seeds);
	return valid && is_sealed(self, &digest);
}

static int open_log(const writer *self)
{
	return open(self->log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
}

static bool fail_on_log(const writer *self, pvg_error **err)
{
	if (errno == ELOOP)
		pvg_error_set(err, PVG_EINVALID,
			      "is a symbolic link, which is never written through");
	else
		pvg_error_set(err, PVG_EIO, "cannot be written: %m");
	return pvg_locate(err, self->log_path, 0);
}

static bool cut_log(writer *self, size_t length, pvg_error **err)
{
	PVG_AUTO_FD fd = open_log(self);

	if (fd < 0 || ftruncate(fd, (off_t)length) != 0 || fdatasync(fd) != 0)
		return fail_on_log(self, err);
	pvg_view_free(pvg_steal(&self->log));
	return view_if_there(&self->log, self->log_path, err);
}

/* Only bytes inside the noted range are ever cut, and only if the seal vouches for the rest. */
static bool mend(writer *self, pvg_error **err)
{
	PVG_AUTO(pvg_view) text = NULL;
	PVG_AUTO(json_object) note = NULL;
	const size_t length = log_length(self);
	uint64_t from, to;

	if (!view_if_there(&text, self->note_path, err))
		return false;
	if (!text)
		return true;
	if (pvg_json_parse(&note, text->bytes, text->length, 0, NULL) &&
	    pvg_json_u64(&from, note, "from") && pvg_json_u64(&to, note, "to") && from < length &&
	    length <= to && !matches_seal(self, length) && matches_seal(self, from) &&
	    !cut_log(self, from, err))
		return false;
	return pvg_remove_tree(self->note_path, err);
}

static bool parse_seal(writer *self, pvg_error **err)
{
	const pvg_view text = { self->seal_text.bytes, self->seal_text.length };

	return seal_read(&self->seal, &text, err) || pvg_locate(err, self->seal_path, 0);
}

static bool load(writer *self, pvg_error **err)
{
	PVG_AUTO(pvg_view) seal = NULL;

	if (!view_if_there(&seal, self->seal_path, err) ||
	    !view_if_there(&self->log, self->log_path, err))
		return false;
	if (seal) {
		self->has_seal = true;
		self->seal_text =
			(struct text){ g_memdup2(seal->bytes, seal->length), seal->length };
	}
	return (!seal || parse_seal(self, err)) && mend(self, err);
}

static void unload(writer *self)
{
	pvg_view_free(pvg_steal(&self->log));
	g_free(pvg_steal(&self->seal_text.bytes));
	seal_clear(&self->seal);
}

bool writer_open(writer **out, pvg_context *context, const char *directory, pvg_error **err)
{
	PVG_AUTO(writer) self = g_new0(writer, 1);

	self->context = context;
	self->lock = -1;
	self->seal_path = g_build_filename(directory, SEAL_FILE, NULL);
	self->log_path = g_build_filename(directory, LOG_FILE, NULL);
	self->note_path = g_build_filename(directory, NOTE_FILE, NULL);
	if (!pvg_lock(&self->lock, directory, false, err))
		return false;

	g_autofree char *real = realpath(directory, NULL);
	if (!real)
		return pvg_fail(err, PVG_EIO, "cannot resolve %s: %m", directory);
	self->root = g_path_get_dirname(real);
	self->name = g_path_get_basename(real);
	if (!load(self, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

void writer_free(writer *self)
{
	if (!self)
		return;
	pvg_close(&self->lock);
	unload(self);
	g_free(self->summary.seeds);
	g_free(self->root);
	g_free(self->name);
	g_free(self->seal_path);
	g_free(self->log_path);
	g_free(self->note_path);
	g_free(self);
}

bool writer_adopt(writer *self, json_object *seal, pvg_error **err)
{
	self->seal_text.bytes = pvg_json_print(&self->seal_text.length, seal, PVG_JSON_PRETTY);
	/* The directory itself may be new. */
	return parse_seal(self, err) && pvg_sync_path(self->root, err);
}

bool writer_check(writer *self, bool any_hash, pvg_error **err)
{
	if (!hash_log(&self->digest, &self->summary, self, log_length(self), NULL, err))
		return false;
	if (any_hash || is_sealed(self, &self->digest) || (!self->has_seal && !log_length(self)))
		return true;
	pvg_error_set(err, PVG_EINVALID, "%s, and sealing it now would hide that",
		      self->has_seal ? "does not match the replay_hash in " SEAL_FILE
				     : "has no " SEAL_FILE);
	pvg_error_hint(err, "restore the files; or, if you trust the log as it is, add --reseal");
	return pvg_locate(err, self->log_path, 0);
}

/* Only the hash is replaced, so members that are unknown here survive. */
static bool write_seal(const writer *self, const pvg_digest *digest, pvg_error **err)
{
	const struct text *old = &self->seal_text;
	g_autoptr(GString) text = g_string_new_len(old->bytes, (gssize)self->seal.hash_from);

	g_string_append_printf(text, "\"%s\"", PVG_DIGEST_HEX(digest));
	g_string_append_len(text, old->bytes + self->seal.hash_to,
			    (gssize)(old->length - self->seal.hash_to));
	return pvg_write_file(self->seal_path, text->str, text->len, err);
}

static bool write_line(const writer *self, int fd, const GString *line, pvg_error **err)
{
	const size_t from = log_length(self);
	const bool unended = from && self->log->bytes[from - 1] != '\n';
	g_autofree char *note =
		g_strdup_printf("{\"from\":%zu,\"to\":%zu}\n", from, from + unended + line->len);

	/* The seal must describe the log before the append, or that could not be taken back. */
	if ((!is_sealed(self, &self->digest) && !write_seal(self, &self->digest, err)) ||
	    !pvg_write_file(self->note_path, note, strlen(note), err))
		return false;
	if (!pvg_write_all(fd, "\n", unended, err) || !pvg_write_all(fd, line->str, line->len, err))
		return pvg_locate(err, self->log_path, 0);
	return fdatasync(fd) == 0 || fail_on_log(self, err);
}

bool writer_append(pvg_digest *sealed, writer *self, const GString *line, bool request,
		   pvg_error **err)
{
	struct log_summary summary = { 0 };
	/* An outcome is not hashed, so it is only checked, without the log. */
	const bool valid =
		hash_log(sealed, &summary, self, request ? log_length(self) : 0, line, err);

	g_free(summary.seeds);
	if (!valid)
		return false;
	if (!request)
		*sealed = self->digest;

	PVG_AUTO_FD fd = open_log(self);
	if (fd < 0)
		return fail_on_log(self, err);
	if (write_line(self, fd, line, err) &&
	    (pvg_digest_equal(sealed, &self->digest) || write_seal(self, sealed, err)))
		return pvg_remove_tree(self->note_path, err);
	/* The seal may be the old one or the new: mend by what is on the disk. */
	unload(self);
	load(self, NULL);
	return false;
}
