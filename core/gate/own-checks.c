/* The checks that the core makes itself, under every policy. */
#include <stdlib.h>

#include "../slot/slot.h"
#include "../store/store.h"
#include "gate.h"

const char *pvg_own_check_description(const char *id)
{
	static const char *const descriptions[][2] = {
		{ PVG_CHECK_FILES, "the files can be read, and stay as they are" },
		{ PVG_CHECK_OBJECTS, "every pinned object has its digest" },
		{ PVG_CHECK_EXPECT, "the fingerprint is the expected one" },
		{ PVG_CHECK_EVIDENCE, "some digest was checked" },
		{ PVG_CHECK_SIGNED, "the required signer covers all that is served" },
		{ PVG_CHECK_WITH, "each --with target is checked against" },
		{ PVG_CHECK_ASSERT, "the policy's assertions hold" },
		{ PVG_CHECK_SLOT, "the slot allows this change" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(descriptions); i++)
		if (g_str_equal(id, descriptions[i][0]))
			return descriptions[i][1];
	return NULL;
}

static void report_final(struct pvg_run *run, const char *id, const pvg_error *error)
{
	pvg_finding_is_final(pvg_outcome_error(pvg_run_own_outcome(run, id), "", error));
}

void pvg_run_check_listing(struct pvg_run *run)
{
	const pvg_target *target = run->target;
	if (!target->live)
		return;
	for (guint i = 0; i < target->listing->len; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		const pvg_file *file = target->listing->pdata[i];
		if (pvg_file_is_fault(file) && !pvg_file_check(file, &error))
			report_final(run, PVG_CHECK_FILES, error);
	}
}

static void check_pin(struct pvg_run *run, const struct pvg_pin *pin)
{
	struct pvg_outcome *outcome = pvg_run_own_outcome(run, PVG_CHECK_OBJECTS);
	const char *path = *pin->place ? pin->place : PVG_DIGEST_TEXT(&pin->digest);
	const bool served = pin->served && run->target->stored->checkout;
	const char *hint = served ? "run `provgate slot sync`, or activate the original again"
				  : PVG_REPAIR_HINT;
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_pin_holds(pin) || (pin->derived && !served))
		return;
	if (!pin->blob) {
		const struct pvg_finding finding = { .path = path,
						     .expected = PVG_DIGEST_TEXT(&pin->digest),
						     .hint = hint };
		pvg_finding_is_final(pvg_outcome_report(outcome, "", &finding,
							"is missing from the %s",
							served ? "served directory" : "store"));
	} else if (!pvg_blob_check_hashed(pin->blob, path, &error)) {
		report_final(run, PVG_CHECK_OBJECTS, error);
	} else {
		json_object *finding =
			pvg_outcome_mismatch(outcome, "", path, pin->blob, &pin->digest,
					     served ? "the served bytes are not the pinned ones"
						    : "the stored bytes are not the pinned ones",
					     hint);
		if (pin->essential)
			pvg_finding_is_final(finding);
	}
	run->disputed = true;
}

void pvg_run_check_objects(struct pvg_run *run)
{
	const struct pvg_stored_target *stored = run->target->stored;
	if (!stored)
		return;
	const struct pvg_pin *pins = (const struct pvg_pin *)stored->pins->data;
	for (guint i = 0; i < stored->pins->len; i++) {
		/* A container may pin its own document again, at the place where it is served. */
		if (i == 0 || !pvg_digest_equal(&pins[i].digest, &pins[0].digest) ||
		    pins[i].blob != pins[0].blob)
			check_pin(run, &pins[i]);
	}
	for (guint i = 0; i < stored->faults->len; i++)
		report_final(run, PVG_CHECK_OBJECTS, stored->faults->pdata[i]);
	run->vouched |= stored->named_by_caller || run->target->type;
}

void pvg_run_check_expected(struct pvg_run *run)
{
	pvg_target *target = run->target;
	const pvg_digest *expected = run->options.expect;
	const pvg_tree *tree = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (target->live && (expected || target->snapshot) && !pvg_target_fault(target) &&
	    !pvg_target_tree(&tree, target, &error))
		report_final(run, PVG_CHECK_FILES, error);
	const pvg_digest *actual = pvg_target_fingerprint(target);
	if (!expected || !actual)
		return;

	struct pvg_outcome *outcome = pvg_run_own_outcome(run, PVG_CHECK_EXPECT);
	const struct pvg_finding finding = {
		.expected = PVG_DIGEST_TEXT(expected),
		.actual = PVG_DIGEST_TEXT(actual),
		.hint = "a file was changed, added or removed since that fingerprint was taken",
	};
	if (pvg_digest_equal(expected, actual)) {
		run->vouched = true;
	} else {
		pvg_outcome_report(outcome, "", &finding, "the target has another fingerprint");
		run->disputed = true;
	}
}

static bool has_evidence(const struct pvg_pass *pass)
{
	const GPtrArray *files = pass->target->files;
	bool self_checked = false, other = false;
	for (guint i = 0; i < files->len; i++) {
		const enum pvg_coverage coverage = pvg_pass_coverage(pass, files->pdata[i]);
		if (coverage == PVG_COVERED)
			return true;
		self_checked |= coverage == PVG_SELF_CHECKED;
		other |= coverage != PVG_SELF_CHECKED;
	}
	return self_checked && !other;
}

/* Whether some evidence failed before it could cover anything. */
static bool has_failed_evidence(const struct pvg_pass *pass)
{
	for (guint i = 0; i < pass->checks->len; i++) {
		const pvg_check *check = pass->checks->pdata[i];
		const bool unread = check->stopped || (check->verifier->claim && !check->coverage);
		if (check->verifier->files && check->outcome->status >= PVG_CHECK_FAIL && unread)
			return true;
	}
	return false;
}

/* Of any home. It only chooses advice, so a directory that imitates one gains nothing. */
static bool is_checkout(const pvg_target *target)
{
	g_autofree char *real = target->live ? realpath(target->name, NULL) : NULL;
	g_autofree char *parent = real ? g_path_get_dirname(real) : NULL;
	g_autofree char *slots = real ? g_build_filename(parent, "..", PVG_HOME_SLOTS, NULL) : NULL;
	return real && g_str_has_suffix(parent, "/" PVG_HOME_CHECKOUTS) &&
	       g_file_test(slots, G_FILE_TEST_IS_DIR);
}

/* Pinning would record whatever is there now, so it is no advice where evidence exists. */
const char *pvg_pass_advice(const struct pvg_pass *pass)
{
	if (has_failed_evidence(pass))
		return "mend the evidence that the other checks report";
	if (is_checkout(pass->target))
		return "a slot's evidence is in the store: run `provgate slot check SLOT`, or give "
		       "the slot's fingerprint as the target";
	return NULL;
}

static void check_signed(const struct pvg_pass *pass)
{
	struct pvg_outcome *outcome = pvg_run_own_outcome(pass->run, PVG_CHECK_SIGNED);
	const bool is_signed = pvg_pass_is_exclusive(pass);
	const char *hint = is_signed ? "have it signed too, or remove or --exclude it"
				     : "move it into the directory that is signed";
	for (guint i = 0; i < pass->target->files->len; i++) {
		const pvg_file *file = pass->target->files->pdata[i];
		const struct pvg_finding finding = { .path = file->path, .hint = hint };
		if (!is_signed || pvg_pass_coverage(pass, file) == PVG_UNCOVERED)
			pvg_outcome_report(
				outcome, pvg_pass_place(pass), &finding,
				"would be served, but the required signer does not cover it");
	}
}

void pvg_run_check_coverage(struct pvg_run *run)
{
	bool exclusive = false;
	for (guint i = 0; run->options.activating && i < run->passes->len; i++)
		exclusive |= pvg_pass_is_exclusive(run->passes->pdata[i]);
	/* A container's own pass holds its pins; what it serves is in its parts. */
	for (guint i = run->target->type ? 1 : 0; exclusive && i < run->passes->len; i++)
		check_signed(run->passes->pdata[i]);
	if (run->target->type || run->disputed || has_evidence(run->passes->pdata[0]))
		return;
	const bool empty = !run->target->files->len;
	const char *hint = empty ? "check the target's name, and any --exclude"
				 : pvg_pass_advice(run->passes->pdata[0]);
	if (!hint)
		hint = "run `provgate pin` on a copy that you trust, or give --expect or --lock";
	pvg_outcome_report(pvg_run_own_outcome(run, PVG_CHECK_EVIDENCE), "",
			   &(const struct pvg_finding){ .hint = hint },
			   "%s, so nothing is verified",
			   empty ? "the target has no files" : "no digest of any file was checked");
}

static bool takes_with(const struct pvg_run *run, const char *name)
{
	for (guint i = 0; i < run->outcomes->len; i++) {
		const struct pvg_outcome *outcome = run->outcomes->pdata[i];
		if (outcome->status != PVG_CHECK_ABSENT && outcome->verifier &&
		    outcome->verifier->with && g_strv_contains(outcome->verifier->with, name))
			return true;
	}
	return false;
}

/* A policy's `with` is for whatever targets can use it. The caller's is meant for this one. */
void pvg_run_check_with_used(struct pvg_run *run)
{
	if (!run->options.with)
		return;
	json_object_object_foreach(run->options.with, name, target) {
		const struct pvg_finding finding = {
			.hint = "leave it out, or see `provgate policy show` for a verifier that "
				"is off",
			.warning = true
		};
		if (target && !takes_with(run, name))
			pvg_outcome_report(pvg_run_own_outcome(run, PVG_CHECK_WITH), "", &finding,
					   "no verifier of this target takes --with %s, so nothing "
					   "was compared with it",
					   name);
	}
}

void pvg_run_check_assertions(struct pvg_run *run)
{
	json_object *assertions = pvg_json_get(run->policy->document, "assert");
	for (size_t i = 0; i < pvg_json_count(assertions); i++) {
		json_object *assertion = pvg_json_at(assertions, i);
		const enum pvg_level level = pvg_level_of(pvg_json_string(assertion, "level"));
		if (level == PVG_OFF)
			continue;
		struct pvg_outcome *outcome = pvg_run_outcome(run, PVG_CHECK_ASSERT, level);
		json_object *finding =
			pvg_assertion_test(run->target->context, assertion, run->facts);
		if (finding)
			pvg_json_append(outcome->findings, finding);
		outcome->status = MAX(outcome->status, finding ? PVG_CHECK_FAIL : PVG_CHECK_PASS);
	}
}

static void check_unchanged(struct pvg_run *run, const pvg_target *target, const char *place)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (target->live && !pvg_target_fault(target) && !pvg_live_check_unchanged(target, &error))
		pvg_finding_is_final(
			pvg_outcome_error(pvg_run_own_outcome(run, PVG_CHECK_FILES), place, error));
}

/* Verifiers parse and the engine hashes in separate reads, which must have seen the same bytes. A
 * snapshot ensures that by itself, and was compared with its source when its tree was made. */
void pvg_run_check_unchanged(struct pvg_run *run)
{
	if (!run->target->snapshot)
		check_unchanged(run, run->target, "");
	GHashTableIter each;
	g_hash_table_iter_init(&each, run->with);
	for (void *with = NULL; g_hash_table_iter_next(&each, NULL, &with);)
		check_unchanged(run, with, pvg_target_name(with));
}
