/* The checks that the core makes itself, under every policy. */
#include "../store/store.h"
#include "gate.h"

struct pvg_outcome *pvg_run_own_outcome(struct pvg_run *run, const char *id, enum pvg_level level)
{
	struct pvg_outcome *outcome = pvg_result_outcome(run->result, id, level);
	outcome->found = MAX(outcome->found, PVG_CHECK_PASS);
	outcome->warnings_refuse = pvg_json_is(run->policy->document, "warnings", "refuse");
	return outcome;
}

static void report_final(struct pvg_run *run, const char *id, const pvg_error *error)
{
	pvg_finding_set_final(
		pvg_outcome_error(pvg_run_own_outcome(run, id, PVG_REQUIRED), "", error));
}

/* The glob of the policy that leaves @path out, or NULL. */
static const char *excluding_glob(const struct pvg_run *run, const char *path)
{
	for (const char *const *glob = pvg_policy_exclude(run->policy); *glob; glob++)
		if (pvg_path_excluded(path, PVG_WORDS(*glob)))
			return *glob;
	return NULL;
}

/* A directory, or a stored tree that was opened with the excludes, has none of these. A container
 * and a past release cannot be made smaller, so they are refused. */
static void check_nothing_excluded(const struct pvg_scope *tree)
{
	struct pvg_run *run = tree->run;
	for (guint i = 0; i < tree->target->files->len; i++) {
		const pvg_file *file = tree->target->files->pdata[i];
		const struct pvg_finding finding = {
			.path = file->path,
			.hint = run->target->type
					? "pack it again under this policy"
					: "activate its fingerprint, which leaves the file out",
			.code = PVG_EXCLUDED_CODE,
			.figures = excluding_glob(run, file->path),
		};
		if (finding.figures)
			pvg_finding_set_final(pvg_outcome_report(
				pvg_run_own_outcome(run, PVG_CHECK_FILES, PVG_REQUIRED),
				tree->place, &finding, "would be served, though `%s` excludes it",
				finding.figures));
	}
}

void pvg_run_check_listing(struct pvg_run *run)
{
	const pvg_target *target = run->target;
	if (!target->location) {
		/* Whoever asks for a part's checks alone is not about to serve it. */
		if (run->options.part)
			return;
		/* A container's own list is of all that it pins; what it serves is in its parts. */
		for (guint i = target->type ? 1 : 0; !target->is_file && i < run->trees->len; i++)
			check_nothing_excluded(run->trees->pdata[i]);
		return;
	}
	for (guint i = 0; i < target->listing->len; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		const pvg_file *file = target->listing->pdata[i];
		if (pvg_file_is_fault(file) && !pvg_file_check(file, &error))
			report_final(run, PVG_CHECK_FILES, error);
	}
}

static void check_pin(struct pvg_run *run, const struct pvg_pin *pin)
{
	struct pvg_outcome *outcome = pvg_run_own_outcome(run, PVG_CHECK_OBJECTS, PVG_REQUIRED);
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
						     .hint = hint,
						     .code = "missing_object" };
		pvg_finding_set_final(pvg_outcome_report(outcome, "", &finding,
							 "is missing from the %s",
							 served ? "served directory" : "store"));
	} else if (!pvg_blob_check_hashed(pin->blob, path, &error)) {
		report_final(run, PVG_CHECK_OBJECTS, error);
	} else {
		struct pvg_recorded *finding =
			pvg_outcome_mismatch(outcome, "", path, pin->blob, &pin->digest,
					     served ? "the served bytes are not the pinned ones"
						    : "the stored bytes are not the pinned ones",
					     hint);
		if (pin->essential)
			pvg_finding_set_final(finding);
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
	run->all_covered |= stored->named_by_caller || run->target->type;
}

bool pvg_run_needs_fingerprint(const struct pvg_run *run)
{
	return run->target->snapshot || run->options.expect || run->options.activating ||
	       run->options.step || run->options.recording;
}

bool pvg_run_expects_the_whole(const struct pvg_run *run)
{
	const struct pvg_stored_target *stored = run->target->stored;
	return stored && run->options.expect &&
	       pvg_digest_equal(run->options.expect, &stored->whole);
}

void pvg_run_check_expected(struct pvg_run *run)
{
	pvg_target *target = run->target;
	const pvg_digest *expected = run->options.expect;
	const pvg_tree *tree = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (target->location && pvg_run_needs_fingerprint(run) && !pvg_target_fault(target) &&
	    !pvg_target_tree(&tree, target, &error))
		report_final(run, PVG_CHECK_FILES, error);
	const pvg_digest *actual = pvg_target_fingerprint(target);
	if (target->stored && target->stored->smaller)
		pvg_result_note(run->result, "without the excluded files, the release is %s",
				PVG_DIGEST_TEXT(actual));
	if (!expected || !actual)
		return;

	struct pvg_outcome *outcome = pvg_run_own_outcome(run, PVG_CHECK_EXPECT, PVG_REQUIRED);
	const struct pvg_finding finding = {
		.expected = PVG_DIGEST_TEXT(expected),
		.actual = PVG_DIGEST_TEXT(actual),
		.hint = "a file was changed, added or removed since that fingerprint was taken, "
			"or it was taken with another --policy or --exclude",
		.code = "other_fingerprint",
	};
	if (pvg_digest_equal(expected, actual) || pvg_run_expects_the_whole(run)) {
		run->all_covered = true;
	} else {
		pvg_outcome_report(outcome, "", &finding, "the target has another fingerprint");
		run->disputed = true;
	}
}

static bool takes_with(const struct pvg_run *run, const char *name)
{
	for (guint i = 0; i < run->result->outcomes->len; i++) {
		const struct pvg_outcome *outcome = run->result->outcomes->pdata[i];
		if (outcome->found != PVG_CHECK_ABSENT && outcome->verifier &&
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
			.warning = true,
			.code = "unused_with",
			.figures = name,
		};
		if (target && !takes_with(run, name))
			pvg_outcome_report(pvg_run_own_outcome(run, PVG_CHECK_WITH, PVG_REQUIRED),
					   "", &finding,
					   "no verifier of this target takes --with %s, so nothing "
					   "was compared with it",
					   name);
	}
}

static void check_unchanged(struct pvg_run *run, const pvg_target *target, const char *place)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (target->location && !pvg_target_fault(target) &&
	    !pvg_location_check_unchanged(target, &error))
		pvg_finding_set_final(pvg_outcome_error(
			pvg_run_own_outcome(run, PVG_CHECK_FILES, PVG_REQUIRED), place, error));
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
