/* The verifier `signature.digests`, and the findings about files that are not as signed. */
#include "verify.h"

#include <provgate/formats/base-model.h>

#include <inttypes.h>
#include <string.h>

#define RESTORE "restore the signed file, or have the model signed again"

void report_unreadable(pvg_check *check, const source *from)
{
	const pvg_error *error = from->error;
	struct pvg_finding finding = {
		.path = from->name, .line = error->line, .hint = error->hint, .code = "malformed"
	};
	if (!finding.hint)
		finding.hint = "fetch the signature again, or have the model's author run "
			       "`provgate sign --replace`";
	pvg_check_report(check, &finding, "%s", error->message);
}

static void report_skipped(pvg_check *check, const source *from)
{
	struct pvg_finding finding = { .path = from->name,
				       .line = from->skipped->line,
				       .hint = "remove that line, or fetch the file again",
				       .warning = true,
				       .code = "malformed" };
	pvg_check_report(check, &finding, "this line does not count: %s", from->skipped->message);
}

static char *digest_text(const oms_statement *statement, const uint8_t *digest)
{
	g_autofree char *hex = hex_encode(digest, statement->digest_length);
	return g_strconcat(statement->algorithm, ":", hex, NULL);
}

/* For a file that is signed in shards or by another hash, which a claim cannot express. */
static void report_parts(const match *files, const struct listed_file *listed, pvg_check *check)
{
	const oms_statement *statement = files->statement;
	const pvg_file *file = listed->file;
	struct pvg_finding finding = { .path = listed->path, .hint = RESTORE, .code = "changed" };
	uint64_t size = oms_part_at(statement, listed->end - 1)->end;
	if (!match_is_present(listed)) {
		finding.code = "missing";
		pvg_check_report(check, &finding, "is signed but %s",
				 file && file->problem ? file->problem : "missing");
		return;
	}
	if (statement->sharded && size != file->size) {
		pvg_check_report(check, &finding,
				 "has %" PRIu64 " bytes, but %" PRIu64 " are signed", file->size,
				 size);
		return;
	}
	size_t index = match_first_difference(files, listed);
	const struct oms_part *part = oms_part_at(statement, index);
	g_autofree char *expected = digest_text(statement, part->digest);
	g_autofree char *actual = digest_text(statement, files->part_digests[index]);
	finding.expected = expected;
	finding.actual = actual;
	pvg_check_report(check, &finding,
			 "differs from what was signed, between bytes %" PRIu64 " and %" PRIu64,
			 part->start, MIN(part->end, file->size));
}

static void report_changed(const match *files, const struct listed_file *listed, pvg_check *check,
			   const char *name)
{
	const struct oms_part *part = oms_part_at(files->statement, listed->first);
	if (g_str_equal(listed->path, OMS_SINGLE_FILE)) {
		struct pvg_finding finding = { .path = name,
					       .hint = "verify that file, not its directory",
					       .code = "wrong_subject" };
		pvg_check_report(check, &finding, "is the signature of a single file");
	} else if (listed->whole) {
		pvg_check_claim(check, listed->path, &listed->digest,
				files->statement->sharded ? part->end : PVG_ANY_SIZE);
	} else {
		report_parts(files, listed, check);
	}
}

/* The files and the list both ascend by path. */
static bool lists_every_file(const match *files, pvg_check *check, const char *name, bool report)
{
	size_t count;
	const pvg_file *const *present = pvg_target_files(&count, files->target);
	struct listed_file listed = { 0 };
	bool more = match_next(files, &listed), complete = true;
	for (size_t i = 0; i < count; i++) {
		const pvg_file *file = present[i];
		while (more && strcmp(listed.path, file->path) < 0)
			more = match_next(files, &listed);
		/* An ignored file, and an empty one, which has no shard, just stay uncovered. */
		if (g_str_equal(listed.path, file->path) ||
		    oms_ignores(files->statement, file->path) ||
		    (files->statement->sharded && file->size == 0))
			continue;
		complete = false;
		struct pvg_finding finding = {
			.path = file->path,
			.hint = "remove it, leave it out with --exclude, or have the model signed "
				"again",
			.code = "unsigned_file",
		};
		if (report)
			pvg_check_report(check, &finding,
					 "is not signed: %s does not list this extra file", name);
	}
	return complete;
}

bool model_fits(const match *files, pvg_check *check, const char *name, bool report)
{
	bool fits = true;
	for (struct listed_file listed = { 0 }; match_next(files, &listed);) {
		if (!listed.file && pvg_check_excludes(check, listed.path))
			continue;
		bool unchanged = match_is_unchanged(files, &listed);
		fits &= unchanged;
		/* The sound files of a refused target must not be called uncovered as well. */
		if (report && unchanged)
			pvg_check_cover(check, listed.path, PVG_COVERED);
		else if (report)
			report_changed(files, &listed, check, name);
	}
	return lists_every_file(files, check, name, report) && fits;
}

void report_mismatch(pvg_check *check, const candidate *self)
{
	struct pvg_finding finding = { .path = self->source->name,
				       .line = self->signature->line,
				       .warning = self->source->kind > SOURCE_GIVEN,
				       .code = "wrong_subject" };
	if (self->error) {
		finding.path = self->error->path ? self->error->path : finding.path;
		finding.hint = self->error->hint;
		finding.code = self->error->name ? self->error->name : finding.code;
		pvg_check_report(check, &finding, "%s", self->error->message);
	} else if (self->match.foreign) {
		finding.hint = "verify the directory that it signs";
		pvg_check_report(check, &finding, "is not the signature of this file alone");
	} else if (self->signature->model) {
		finding.hint = "check the excludes";
		if (model_fits(&self->match, check, self->source->name, true))
			pvg_check_report(check, &finding, "lists none of the files that are left");
	} else {
		finding.hint =
			"restore the signed files, or give the signature that belongs to these";
		pvg_check_report(
			check, &finding,
			"is about other bytes: no subject has the digest of a file here, or "
			"the target's fingerprint");
	}
}

static bool claim_digests(pvg_check *check, pvg_error **err)
{
	evidence *all;
	if (!evidence_load(&all, check, err))
		return false;
	if (all->sources->len == 0)
		pvg_check_absent(check);
	evidence_want_files(all, check);
	return true;
}

bool note_unchecked_base_models(pvg_check *check, const evidence *all, pvg_error **err)
{
	for (size_t i = 0; i < all->candidates->len; i++) {
		const candidate *one = all->candidates->pdata[i];
		const oms_statement *model = one->signature->model;
		if (!model || !model->base_model || one->source->kind > SOURCE_GIVEN ||
		    one->covered->len == 0)
			continue;
		if (!pvg_base_model_note(check, one->source->name, model->base_model, err))
			return false;
		if (!all->deciding)
			pvg_base_model_publish(check, model->base_model);
	}
	return true;
}

/* Returns whether @from says anything about these files. One line that fits is enough. */
static bool check_source(pvg_check *check, const evidence *all, const source *from)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, all->target);
	const candidate *unfit = NULL;
	bool covers = false;
	for (size_t i = 0; i < all->candidates->len; i++) {
		const candidate *one = all->candidates->pdata[i];
		/* The signature of one file states its digest only to whoever checks the signer. */
		if (one->source != from || !one->signature->bundle.payload ||
		    candidate_is_neighbour(one))
			continue;
		for (size_t j = 0; j < one->covered->len; j++)
			pvg_check_cover(check, files[g_array_index(one->covered, guint, j)]->path,
					PVG_COVERED);
		covers |= one->covered->len > 0;
		unfit = unfit ? unfit : one;
	}
	if (covers || !evidence_must_hold(all, from))
		return covers;
	if (from->error)
		report_unreadable(check, from);
	else if (unfit)
		report_mismatch(check, unfit);
	return from->error || unfit;
}

static bool check_digests(pvg_check *check, pvg_error **err)
{
	evidence *all;
	if (!evidence_compare(&all, check, err))
		return false;
	bool present = false;
	for (size_t i = 0; i < all->sources->len; i++) {
		const source *from = all->sources->pdata[i];
		present |= check_source(check, all, from);
		if (from->skipped && evidence_must_hold(all, from)) {
			report_skipped(check, from);
			present = true;
		}
	}
	if (!present)
		pvg_check_absent(check);
	/* Where a signer is expected, signature.signer knows whose records to believe. */
	return all->deciding || note_unchecked_base_models(check, all, err);
}

const struct pvg_verifier digests_verifier = {
	.size = sizeof digests_verifier,
	.id = "signature.digests",
	.description = "the files are exactly those that model.sig lists",
	.files = PVG_WORDS(SIGNATURE_FILE),
	.evidence_flag = "signature",
	.claim = claim_digests,
	.check = check_digests,
};
