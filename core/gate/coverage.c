/* Which files a digest or a required signer covers, and the checks that follow from that. */
#include <stdlib.h>
#include <string.h>

#include "gate.h"

static enum pvg_coverage better(enum pvg_coverage a, enum pvg_coverage b)
{
	return a == PVG_COVERED || b == PVG_COVERED ? PVG_COVERED : MAX(a, b);
}

void pvg_check_cover_file(pvg_check *check, const pvg_file *file, enum pvg_coverage coverage)
{
	struct pvg_scope *tree = check->scope->tree;
	const size_t index = PVG_LISTED(file)->index;
	tree->coverage[index] = (uint8_t)better(tree->coverage[index], coverage);
	if (check->scope != tree)
		return;
	if (!check->coverage)
		check->coverage = g_new0(uint8_t, tree->target->listing->len);
	check->coverage[index] = (uint8_t)better(check->coverage[index], coverage);
}

void pvg_check_cover(pvg_check *check, const char *path, enum pvg_coverage coverage)
{
	const pvg_file *file = pvg_target_find(check->scope->target, path);
	if (file)
		pvg_check_cover_file(check, file, coverage);
}

/* A verifier that may fail without consequence cannot shut the others out, nor can one that sees
 * only a subdirectory. */
void pvg_check_cover_exclusively(pvg_check *check)
{
	struct pvg_scope *tree = check->scope->tree;
	if (check->outcome->public.level >= PVG_ENFORCE && check->scope == tree &&
	    !g_ptr_array_find(tree->exclusive, check, NULL))
		g_ptr_array_add(tree->exclusive, check);
}

void pvg_check_cover_release(pvg_check *check)
{
	const GPtrArray *files = check->scope->target->files;
	pvg_check_cover_exclusively(check);
	check->covers_release = true;
	for (guint i = 0; i < files->len; i++)
		pvg_check_cover_file(check, files->pdata[i], PVG_COVERED);
}

enum pvg_coverage pvg_tree_coverage(const struct pvg_scope *tree, const pvg_file *file)
{
	const size_t index = PVG_LISTED(file)->index;
	for (guint i = 0; i < tree->exclusive->len; i++) {
		const pvg_check *check = tree->exclusive->pdata[i];
		const enum pvg_coverage own =
			check->coverage ? check->coverage[index] : PVG_UNCOVERED;
		if (own != PVG_COVERED)
			return own == PVG_DISPUTED ? own : PVG_UNCOVERED;
	}
	if (tree->run->all_covered)
		return PVG_COVERED;
	/* The fingerprint that was to cover it has failed. */
	if (tree->coverage[index] == PVG_UNCOVERED && tree->run->options.expect)
		return PVG_DISPUTED;
	return tree->coverage[index];
}

enum pvg_coverage pvg_check_coverage(const pvg_check *check, const pvg_file *file)
{
	return pvg_tree_coverage(check->scope->tree, file);
}

bool pvg_run_has_signer(const struct pvg_run *run)
{
	for (guint i = 0; i < run->trees->len; i++)
		if (((const struct pvg_scope *)run->trees->pdata[i])->exclusive->len)
			return true;
	return false;
}

bool pvg_run_is_signed_whole(const struct pvg_run *run)
{
	for (guint i = 0; i < run->trees->len; i++) {
		const GPtrArray *checks =
			((const struct pvg_scope *)run->trees->pdata[i])->exclusive;
		for (guint j = 0; j < checks->len; j++)
			if (!((const pvg_check *)checks->pdata[j])->covers_release)
				return false;
	}
	return pvg_run_has_signer(run);
}

bool pvg_tree_is_signed(const struct pvg_scope *tree, const pvg_file *file)
{
	if (tree->exclusive->len)
		return pvg_tree_coverage(tree, file) == PVG_COVERED;
	return !pvg_run_has_signer(tree->run) || pvg_run_is_signed_whole(tree->run);
}

/* A directory may hold files that its signature ignores, so long as it is not served. A container
 * exists to be served. */
static bool must_all_be_signed(const struct pvg_run *run)
{
	return run->options.activating || run->target->type;
}

void pvg_check_note_parsed(pvg_check *check)
{
	const struct pvg_run *run = check->scope->run;
	if (must_all_be_signed(run) ||
	    !pvg_json_count(pvg_json_get(run->policy->document, "assert")))
		return;
	const GPtrArray *files = check->scope->target->files;
	if (!check->parsed)
		check->parsed = g_ptr_array_new();
	for (guint i = 0; i < files->len; i++) {
		struct pvg_listed *entry = files->pdata[i];
		/* One that reads the others' facts may rest on any file. */
		if (atomic_exchange(&entry->was_read, false) || check->verifier->reads_facts)
			g_ptr_array_add(check->parsed, entry);
	}
}

const pvg_file *pvg_scope_unsigned_source(const struct pvg_scope *scope, const char *fact)
{
	const GPtrArray *checks = scope->tree->checks;
	for (guint i = 0; scope->tree->exclusive->len && i < checks->len; i++) {
		const pvg_check *check = checks->pdata[i];
		/* The verifiers of one plugin share what they have parsed. */
		if (check->scope != scope || !check->parsed ||
		    strncmp(check->verifier->id, fact, strcspn(fact, ".") + 1) != 0)
			continue;
		for (guint j = 0; j < check->parsed->len; j++)
			if (pvg_tree_coverage(scope->tree, check->parsed->pdata[j]) ==
			    PVG_UNCOVERED)
				return check->parsed->pdata[j];
	}
	return NULL;
}

char *pvg_run_signing_hint(const struct pvg_run *run)
{
	if (!run->target->stored)
		return g_strdup("have it signed too");
	return g_strconcat("have the signers run `provgate sign ",
			   PVG_DIGEST_TEXT(pvg_target_fingerprint(run->target)), " --key KEY`",
			   NULL);
}

/* Whether some evidence failed before it could cover anything. */
static bool has_failed_evidence(const struct pvg_scope *tree)
{
	for (guint i = 0; i < tree->checks->len; i++) {
		const pvg_check *check = tree->checks->pdata[i];
		const bool unread = check->stopped || (check->verifier->claim && !check->coverage);
		if (check->scope == tree && check->verifier->files &&
		    check->outcome->found >= PVG_CHECK_FAIL && unread)
			return true;
	}
	return false;
}

/* Of any home. It only chooses advice, so a directory that imitates one gains nothing. */
static bool is_checkout(const pvg_target *target)
{
	g_autofree char *real = target->location ? realpath(target->name, NULL) : NULL;
	if (!real)
		return false;
	g_autofree char *parent = g_path_get_dirname(real);
	g_autofree char *name = g_path_get_basename(real);
	pvg_digest release;
	return g_str_has_suffix(parent, "/" PVG_HOME_CHECKOUTS) &&
	       pvg_digest_parse_hex(&release, name, strcspn(name, ".-"));
}

/* Pinning would record whatever is there now, so it is no advice where evidence exists. */
static const char *advice_other_than_pinning(const struct pvg_scope *tree)
{
	if (has_failed_evidence(tree))
		return "mend the evidence that the other checks report";
	if (is_checkout(tree->target))
		return "a slot's evidence is in the store: run `provgate slot check SLOT`, or give "
		       "the slot's fingerprint as the target";
	return NULL;
}

const char *pvg_check_coverage_hint(const pvg_check *check)
{
	const char *advice = advice_other_than_pinning(check->scope->tree);
	if (advice)
		return advice;
	if (check->scope->tree->exclusive->len)
		return "a signer is required: restore the signed file, have this one signed too, "
		       "or "
		       "remove or --exclude it";
	return "run `provgate pin` on a copy that you trust, or remove or --exclude the file";
}

static void check_signed(const struct pvg_scope *tree)
{
	struct pvg_run *run = tree->run;
	struct pvg_outcome *outcome = pvg_run_own_outcome(run, PVG_CHECK_SIGNED, PVG_REQUIRED);
	g_autofree char *signing = pvg_run_signing_hint(run);
	g_autofree char *hint = g_strconcat(
		signing, run->target->type ? NULL : ", or remove or --exclude it", NULL);
	for (guint i = 0; i < tree->target->files->len; i++) {
		const pvg_file *file = tree->target->files->pdata[i];
		const struct pvg_finding finding = { .path = file->path,
						     .hint = hint,
						     .code = "unsigned_file" };
		/* The signer has already refused a file that is disputed. */
		if (!pvg_tree_is_signed(tree, file) &&
		    pvg_tree_coverage(tree, file) != PVG_DISPUTED)
			pvg_outcome_report(
				outcome, tree->place, &finding,
				"would be served, but the required signer does not cover it");
	}
}

static bool has_evidence(const struct pvg_scope *tree)
{
	const GPtrArray *files = tree->target->files;
	bool self_checked = false, other = false;
	for (guint i = 0; i < files->len; i++) {
		const enum pvg_coverage coverage = pvg_tree_coverage(tree, files->pdata[i]);
		if (coverage == PVG_COVERED)
			return true;
		self_checked |= coverage == PVG_SELF_CHECKED;
		other |= coverage != PVG_SELF_CHECKED;
	}
	return self_checked && !other;
}

static void check_evidence(const struct pvg_scope *tree)
{
	if (has_evidence(tree))
		return;
	const bool empty = !tree->target->files->len;
	struct pvg_finding finding = { .code = empty ? "no_files" : "no_digest" };
	finding.hint = empty ? "check the target's name, and any --exclude"
			     : advice_other_than_pinning(tree);
	/* `pin` writes a lock only into a directory. */
	if (!finding.hint && !g_file_test(tree->target->name, G_FILE_TEST_IS_DIR))
		finding.hint = "run `provgate pin --output FILE` on a copy that you trust and give "
			       "--lock FILE, or give --expect";
	if (!finding.hint)
		finding.hint =
			"run `provgate pin` on a copy that you trust, or give --expect or --lock";
	pvg_outcome_report(pvg_run_own_outcome(tree->run, PVG_CHECK_EVIDENCE, PVG_REQUIRED), "",
			   &finding, "%s, so nothing is verified",
			   empty ? "the target has no files" : "no digest of any file was checked");
}

/* What a lock or a listing does not prove is of no interest once a signer has taken its place. */
static void mark_superseded(const struct pvg_scope *tree)
{
	for (guint i = 0; tree->exclusive->len && i < tree->checks->len; i++) {
		pvg_check *check = tree->checks->pdata[i];
		if (check->coverage && !g_ptr_array_find(tree->exclusive, check, NULL))
			check->outcome->superseded = true;
	}
}

void pvg_run_check_coverage(struct pvg_run *run)
{
	const bool is_container = run->target->type != NULL;
	for (guint i = 0; i < run->trees->len; i++)
		mark_superseded(run->trees->pdata[i]);
	/* What a container serves is in its parts. */
	if (must_all_be_signed(run) && pvg_run_has_signer(run))
		for (guint i = is_container ? 1 : 0; i < run->trees->len; i++)
			check_signed(run->trees->pdata[i]);
	if (!is_container && !run->disputed)
		check_evidence(run->trees->pdata[0]);
}
