/* Verifiers that go by each file's name and coverage. */
#include "files.h"
#include <provgate/formats/weights.h>

typedef bool (*file_test)(const pvg_check *check, const pvg_file *file);

static void report_each(pvg_check *check, file_test is_at_fault, const char *message,
			const char *hint)
{
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++)
		if (is_at_fault(check, files[i]))
			pvg_check_report(
				check,
				&(const struct pvg_finding){ .path = files[i]->path, .hint = hint },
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

static bool is_pickle(const pvg_check *check, const pvg_file *file)
{
	return pvg_weights_is_pickle(file->path);
}

static bool check_format(pvg_check *check, pvg_error **err)
{
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		if (!pvg_weights_check_format(files[i], &error) &&
		    !pvg_check_absorb(check, &error, err))
			return false;
	}
	return true;
}

static bool check_weights(pvg_check *check, pvg_error **err)
{
	report_each(check, is_uncovered_weights,
		    "no digest covers this file, which the model is loaded from",
		    pvg_check_coverage_hint(check));
	return true;
}

static bool check_coverage(pvg_check *check, pvg_error **err)
{
	uint64_t count = 0, bytes = 0;
	pvg_check_served(&count, &bytes, check);
	pvg_check_fact(check, "files.count", json_object_new_uint64(count));
	pvg_check_fact(check, "files.bytes", json_object_new_uint64(bytes));
	report_each(check, is_uncovered, "no digest covers this file",
		    pvg_check_coverage_hint(check));
	return true;
}

static bool check_no_pickle(pvg_check *check, pvg_error **err)
{
	report_each(check, is_pickle,
		    "is named like a Python pickle, which runs code when it is loaded",
		    "save it as safetensors, or remove or --exclude it");
	return true;
}

const struct pvg_verifier files_format = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.format",
	.description = "weights are whole, and no Git LFS pointers",
	.check = check_format,
};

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
};

const struct pvg_verifier files_no_pickle = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.no-pickle",
	.description = "no file is a Python pickle",
	.check = check_no_pickle,
};
