/* Holds a target's files to the list in its signature. */
#include "match.h"

#include <inttypes.h>
#include <provgate/context.h>
#include <string.h>

#define KEPT "signature.match"
#define CHUNK (4 << 20)
#define RESTORE "restore the signed file, or have the model signed again"

struct match_result {
	const pvg_file *file; /* NULL if the part is not to be hashed here */
	uint8_t digest[PVG_HASH_MAX];
	pvg_error *error;
};

static void match_free(void *data)
{
	match *self = data;
	for (size_t i = 0; self->results && i < self->signature->parts->len; i++)
		pvg_error_free(self->results[i].error);
	g_free(self->results);
	oms_signature_free(self->signature);
	g_free(self);
}

/* Whether the signature is of one file, called @path or by the name for any single file. */
static bool signs_only(const oms_signature *signature, const char *path)
{
	const char *first = oms_part_at(signature, 0)->path;
	const char *last = oms_part_at(signature, signature->parts->len - 1)->path;
	return g_str_equal(first, last) &&
	       (g_str_equal(first, OMS_SINGLE_FILE) || g_str_equal(first, path));
}

bool match_load(match **out, pvg_check *check, pvg_error **err)
{
	pvg_target *target = pvg_check_target(check);
	const pvg_file *file = pvg_target_find(target, PVG_SIGNATURE_FILE);
	*out = pvg_check_kept(check, KEPT);
	/* A target that is the signature itself is just a file. */
	if (*out || !file || !file->left_out)
		return true;

	oms_signature *signature = NULL;
	if (!oms_signature_read(&signature, pvg_check_context(check), file, err))
		return false;
	match *self = *out = g_new0(match, 1);
	self->signature = signature;
	pvg_check_keep(check, KEPT, self, match_free);

	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, target);
	bool fits = count == 1 && signs_only(signature, files[0]->path);
	if (pvg_target_is_file(target)) {
		self->single = fits ? files[0] : NULL;
		self->foreign = !fits;
	}
	return true;
}

static const char *path_of(const match *self, size_t index)
{
	return self->single ? self->single->path : oms_part_at(self->signature, index)->path;
}

struct rehash {
	const match *self;
	pvg_context *context;
};

static void hash_part(void *data, size_t index)
{
	const struct rehash *job = data;
	const oms_signature *signature = job->self->signature;
	const struct oms_part *part = oms_part_at(signature, index);
	struct match_result *result = &job->self->results[index];
	PVG_AUTO(pvg_hash) hash = NULL;
	if (!result->file ||
	    !pvg_hash_new(&hash, job->context, signature->algorithm, &result->error))
		return;

	uint64_t end = MIN(part->end, result->file->size);
	g_autofree char *buffer = g_malloc(MIN(CHUNK, end - MIN(part->start, end)));
	for (uint64_t at = part->start; at < end; at += CHUNK) {
		size_t length = MIN(CHUNK, end - at);
		if (!pvg_file_read(result->file, buffer, length, at, &result->error))
			return;
		pvg_hash_update(hash, buffer, length);
	}
	pvg_hash_finish(result->digest, hash);
}

/* The digest engine gives the SHA-256 of whole files. Shards and other hashes are done here. */
static bool hash_other_parts(match *self, pvg_check *check, pvg_error **err)
{
	const oms_signature *signature = self->signature;
	pvg_context *context = pvg_check_context(check);
	PVG_AUTO(pvg_hash) trial = NULL;
	if (!pvg_hash_new(&trial, context, signature->algorithm, NULL)) {
		pvg_error_set(err, PVG_EINVALID, "the hash %s is unsupported",
			      signature->algorithm);
		pvg_error_hint(err, "have the model signed again with SHA-256");
		return pvg_locate(err, PVG_SIGNATURE_FILE, 0);
	}

	size_t count = signature->parts->len;
	self->results = g_new0(struct match_result, count);
	for (size_t i = 0; i < count; i++) {
		pvg_digest digest;
		if (!oms_file_digest(&digest, signature, i))
			self->results[i].file =
				pvg_target_find(pvg_check_target(check), path_of(self, i));
	}
	pvg_parallel(pvg_context_jobs(context), count, hash_part,
		     &(struct rehash){ self, context });
	return true;
}

static char *digest_text(const oms_signature *signature, const uint8_t *digest)
{
	GString *text = g_string_new(signature->algorithm);
	g_string_append_c(text, ':');
	for (size_t i = 0; i < signature->digest_length; i++)
		g_string_append_printf(text, "%02x", digest[i]);
	return g_string_free(text, false);
}

/* Judges a file by the parts from @first to @last, which were hashed here. */
static bool judge_parts(const match *self, pvg_check *check, size_t first, size_t last,
			pvg_error **err)
{
	const oms_signature *signature = self->signature;
	const pvg_file *file = self->results[first].file;
	struct pvg_finding finding = { .path = path_of(self, first), .hint = RESTORE };
	uint64_t size = oms_part_at(signature, last)->end;
	/* A directory or a FIFO has no bytes, so it would match an empty file. */
	if (!file || file->directory || file->problem) {
		pvg_check_report(check, &finding, "is signed but %s",
				 file && file->problem ? file->problem : "missing");
		return true;
	}
	if (signature->sharded && size != file->size) {
		pvg_check_report(check, &finding,
				 "has %" PRIu64 " bytes, but %" PRIu64 " are signed", file->size,
				 size);
		return true;
	}

	for (size_t i = first; i <= last; i++) {
		const struct oms_part *part = oms_part_at(signature, i);
		const struct match_result *result = &self->results[i];
		if (result->error) {
			/* The other verifier reads this result too, so it gets a copy. */
			pvg_error_set(err, result->error->code, "%s", result->error->message);
			return pvg_locate(err, file->path, 0);
		}
		if (memcmp(part->digest, result->digest, signature->digest_length) == 0)
			continue;
		g_autofree char *expected = digest_text(signature, part->digest);
		g_autofree char *actual = digest_text(signature, result->digest);
		finding.expected = expected;
		finding.actual = actual;
		pvg_check_report(check, &finding,
				 "differs from what was signed, between bytes %" PRIu64
				 " and %" PRIu64,
				 part->start, MIN(part->end, file->size));
		return true;
	}
	pvg_check_cover(check, file->path, PVG_COVERED);
	return true;
}

static bool claim_file(match *self, pvg_check *check, size_t first, size_t last, pvg_error **err)
{
	const oms_signature *signature = self->signature;
	const char *path = path_of(self, first);
	pvg_digest digest;
	if (g_str_equal(path, OMS_SINGLE_FILE)) {
		struct pvg_finding finding = { .path = PVG_SIGNATURE_FILE,
					       .hint = "verify that file, not its directory" };
		pvg_check_report(check, &finding, "is the signature of a single file");
		return true;
	}
	if (!oms_file_digest(&digest, signature, first))
		return (self->results || hash_other_parts(self, check, err)) &&
		       judge_parts(self, check, first, last, err);

	const pvg_file *file = pvg_target_find(pvg_check_target(check), path);
	if (file)
		oms_offer_hints(signature, &digest, file);
	pvg_check_claim(check, path, &digest,
			signature->sharded ? oms_part_at(signature, first)->end : PVG_ANY_SIZE);
	return true;
}

/* The files and the parts both ascend by path. */
static void report_unsigned(const match *self, pvg_check *check)
{
	size_t count, parts = self->signature->parts->len;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0, part = 0; i < count; i++) {
		const pvg_file *file = files[i];
		while (part + 1 < parts && strcmp(path_of(self, part), file->path) < 0)
			part++;
		/* An ignored file, and an empty one, which has no shard, just stay uncovered. */
		if (g_str_equal(path_of(self, part), file->path) ||
		    oms_ignores(self->signature, file->path) ||
		    (self->signature->sharded && file->size == 0))
			continue;
		struct pvg_finding finding = { .path = file->path,
					       .hint = "remove it, leave it out with --exclude, or "
						       "have the model signed again" };
		pvg_check_report(check, &finding,
				 "is not signed: " PVG_SIGNATURE_FILE
				 " does not list this extra file");
	}
}

bool match_claim(match *self, pvg_check *check, pvg_error **err)
{
	size_t count = self->signature->parts->len;
	for (size_t first = 0, last = 0; first < count; first = ++last) {
		while (last + 1 < count && oms_part_at(self->signature, last + 1)->start > 0)
			last++;
		if (!claim_file(self, check, first, last, err))
			return false;
	}
	report_unsigned(self, check);
	return true;
}
