/* Verifiers that go by each file's name and coverage. */
#include "files.h"
#include <provgate/formats/weights.h>

typedef bool (*file_test)(const pvg_check *check, const pvg_file *file);

static void report_each(pvg_check *check, file_test is_at_fault, const char *message)
{
	const char *hint = pvg_check_coverage_hint(check);
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++)
		if (is_at_fault(check, files[i]))
			pvg_check_report(check,
					 &(const struct pvg_finding){ .code = "uncovered",
								      .path = files[i]->path,
								      .hint = hint },
					 "%s", message);
}

static bool is_uncovered_weights(const pvg_check *check, const pvg_file *file)
{
	const enum pvg_coverage coverage = pvg_check_coverage(check, file);
	return coverage != PVG_COVERED && coverage != PVG_DISPUTED &&
	       pvg_weights_is_weights(file->path);
}

static bool is_uncovered(const pvg_check *check, const pvg_file *file)
{
	return pvg_check_coverage(check, file) == PVG_UNCOVERED;
}

static bool check_weights(pvg_check *check, pvg_error **err)
{
	report_each(check, is_uncovered_weights,
		    "no digest covers this file, which a loader may read");
	return true;
}

static bool check_coverage(pvg_check *check, pvg_error **err)
{
	uint64_t count = 0, bytes = 0;
	pvg_check_served(&count, &bytes, check);
	pvg_check_fact(check, "files.count", json_object_new_uint64(count));
	pvg_check_fact(check, "files.bytes", json_object_new_uint64(bytes));
	report_each(check, is_uncovered, "no digest covers this file");
	return true;
}

const struct pvg_verifier files_weights = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.weights",
	.description = "a digest covers every weights file",
	.last = true,
	.check = check_weights,
};

const struct pvg_verifier files_coverage = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.coverage",
	.description = "a digest covers every file but the evidence",
	.last = true,
	.check = check_coverage,
	.revised_facts = PVG_WORDS("files.count", "files.bytes"),
};
