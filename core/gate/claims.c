/* Comparing claimed digests with the real ones, and explaining a difference. */
#include <inttypes.h>
#include <string.h>

#include "gate.h"

#define MAX_TEXT_FILE (UINT64_C(64) << 20)

void pvg_check_claim(pvg_check *check, const char *path, const pvg_digest *digest, uint64_t size)
{
	pvg_target *target = check->scope->target;
	const pvg_file *file = pvg_target_find(target, path);
	if (!file && pvg_check_excludes(check, path))
		return;
	const struct pvg_claim claim = {
		file, file ? file->path : g_string_chunk_insert(target->texts, path), *digest, size
	};
	if (file && PVG_LISTED(file)->blob)
		pvg_blob_expect(PVG_LISTED(file)->blob, digest);
	g_array_append_val(check->claims, claim);
}

void pvg_check_want(pvg_check *check, const pvg_file *file, const pvg_digest *likely)
{
	if (PVG_LISTED(file)->blob)
		pvg_blob_expect(PVG_LISTED(file)->blob, likely);
	g_ptr_array_add(check->wanted, (void *)file);
}

void pvg_check_add_to_batch(const pvg_check *check, GPtrArray *batch)
{
	for (guint i = 0; i < check->claims->len; i++) {
		const pvg_file *file = g_array_index(check->claims, struct pvg_claim, i).file;
		if (file && !file->problem)
			g_ptr_array_add(batch, PVG_LISTED(file)->blob);
	}
	for (guint i = 0; i < check->wanted->len; i++)
		g_ptr_array_add(batch, PVG_LISTED(check->wanted->pdata[i])->blob);
}

/* Whether the file would have the digest with LF in place of each CRLF. */
static bool differs_by_line_endings(struct pvg_blob *blob, const pvg_digest *expected)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!blob->size || !pvg_blob_view(&view, blob, MAX_TEXT_FILE, NULL) ||
	    memchr(view->bytes, '\0', view->length))
		return false;
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(blob->pool->context);
	const char *at = view->bytes, *end = at + view->length;
	for (const char *crlf; (crlf = memmem(at, (size_t)(end - at), "\r\n", 2)); at = crlf + 1)
		pvg_hash_update(hash, at, (size_t)(crlf - at));
	pvg_hash_update(hash, at, (size_t)(end - at));
	const pvg_digest converted = pvg_sha256_finish(hash);
	return pvg_digest_equal(&converted, expected);
}

struct pvg_recorded *pvg_outcome_mismatch(struct pvg_outcome *outcome, const char *place,
					  const char *path, const struct pvg_blob *blob,
					  const pvg_digest *expected, const char *cause,
					  const char *hint)
{
	const struct pvg_finding finding = { .path = path,
					     .expected = PVG_DIGEST_TEXT(expected),
					     .actual = PVG_DIGEST_TEXT(&blob->digest),
					     .hint = hint,
					     .code = "digest_mismatch",
					     .figures = "" };
	g_autofree char *where =
		blob->differs_to
			? g_strdup_printf(", first between offsets %" PRIu64 " and %" PRIu64,
					  blob->differs_from, blob->differs_to)
			: g_strdup("");
	struct pvg_recorded *recorded =
		pvg_outcome_report(outcome, place, &finding, "%s%s", cause, where);
	if (recorded)
		recorded->of_digest = true;
	return recorded;
}

static void report_difference(const pvg_check *check, const struct pvg_claim *claim)
{
	struct pvg_blob *blob = PVG_LISTED(claim->file)->blob;
	const bool resized = claim->size != PVG_ANY_SIZE && claim->size != blob->size;
	g_autofree char *sizes = g_strdup_printf(
		"has %" PRIu64 " bytes where %" PRIu64 " are recorded", blob->size, claim->size);
	const char *cause = resized ? sizes : "its bytes are not the recorded ones";
	const char *hint = "restore the file; if the change is meant, write the evidence again: "
			   "`provgate pin` for a lock, `provgate sign` for a signature";
	if (!pvg_digest_equal(&blob->digest, &claim->digest) &&
	    (claim->size == PVG_ANY_SIZE || blob->size > claim->size) &&
	    differs_by_line_endings(blob, &claim->digest)) {
		cause = "has CRLF line endings; with LF it would match the recorded digest";
		hint = "add the line `* -text` to .gitattributes, and check the file out again";
	}
	pvg_outcome_mismatch(check->outcome, check->scope->place, claim->path, blob, &claim->digest,
			     cause, hint);
}

static bool is_hashed(const pvg_check *check, const pvg_file *file)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_file_check(file, &error) &&
	    pvg_blob_check_hashed(PVG_LISTED(file)->blob, file->path, &error))
		return true;
	pvg_finding_set_final(pvg_check_record_error(check, error));
	return false;
}

static bool holds(const pvg_check *check, const struct pvg_claim *claim)
{
	if (!claim->file) {
		const char *hint = check->scope->run->target->stored
					   ? "if it was left out when the release was stored, "
					     "--exclude it here too"
					   : "restore the file";
		const struct pvg_finding finding = { .path = claim->path,
						     .expected = PVG_DIGEST_TEXT(&claim->digest),
						     .hint = hint,
						     .code = "missing_file" };
		pvg_finding_set_final(pvg_check_record(
			check, &finding, "is missing, though its digest is recorded"));
		return false;
	}
	if (!is_hashed(check, claim->file))
		return false;
	if (pvg_digest_equal(pvg_file_digest(claim->file), &claim->digest) &&
	    (claim->size == PVG_ANY_SIZE || claim->size == claim->file->size))
		return true;
	report_difference(check, claim);
	return false;
}

void pvg_check_compare_claims(pvg_check *check)
{
	const bool enforced = check->outcome->public.level >= PVG_ENFORCE;
	for (guint i = 0; i < check->claims->len; i++) {
		const struct pvg_claim *claim = &g_array_index(check->claims, struct pvg_claim, i);
		const bool held = holds(check, claim);
		if (claim->file && (held || enforced))
			pvg_check_cover_file(check, claim->file, held ? PVG_COVERED : PVG_DISPUTED);
		check->scope->run->disputed |= !held && enforced;
	}
	for (guint i = 0; i < check->wanted->len; i++)
		check->stopped |= !is_hashed(check, check->wanted->pdata[i]);
	g_array_set_size(check->claims, 0);
	g_ptr_array_set_size(check->wanted, 0);
}
