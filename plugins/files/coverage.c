/* Verifiers that go by each file's name and coverage. */
#include "common/weights.h"
#include "files.h"

typedef bool (*file_rule)(pvg_check *check, const pvg_file *file, pvg_error **err);

static bool each_file(pvg_check *check, file_rule rule, pvg_error **err)
{
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++) {
		PVG_AUTO(pvg_error) error = NULL;
		if (!rule(check, files[i], &error) && !pvg_check_absorb(check, &error, err))
			return false;
	}
	return true;
}

static bool fail_uncovered(const pvg_file *file, const char *what, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "no digest covers %s", what);
	pvg_error_hint(
		err,
		"run `provgate pin` on a copy that you trust, or remove or --exclude the file");
	return pvg_locate(err, file->path, 0);
}

static bool is_whole(pvg_check *check, const pvg_file *file, pvg_error **err)
{
	return weights_check_format(file, err);
}

static bool is_covered_if_weights(pvg_check *check, const pvg_file *file, pvg_error **err)
{
	const enum pvg_coverage coverage = pvg_check_coverage(check, file);
	return coverage == PVG_COVERED || coverage == PVG_DISPUTED ||
	       !weights_is_weights(file->path) ||
	       fail_uncovered(file, "this file, which the model is loaded from", err);
}

static bool is_covered(pvg_check *check, const pvg_file *file, pvg_error **err)
{
	return pvg_check_coverage(check, file) != PVG_UNCOVERED ||
	       fail_uncovered(file, "this file", err);
}

static bool is_no_pickle(pvg_check *check, const pvg_file *file, pvg_error **err)
{
	if (!weights_is_pickle(file->path))
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "is named like a Python pickle, which runs code when it is loaded");
	pvg_error_hint(err, "save it as safetensors, or remove or --exclude it");
	return pvg_locate(err, file->path, 0);
}

static bool check_format(pvg_check *check, pvg_error **err)
{
	return each_file(check, is_whole, err);
}

static bool check_weights(pvg_check *check, pvg_error **err)
{
	return each_file(check, is_covered_if_weights, err);
}

static bool check_coverage(pvg_check *check, pvg_error **err)
{
	size_t count = 0;
	uint64_t bytes = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++)
		bytes += files[i]->size;
	pvg_check_fact(check, "files.count", json_object_new_uint64(count));
	pvg_check_fact(check, "files.bytes", json_object_new_uint64(bytes));
	return each_file(check, is_covered, err);
}

static bool check_no_pickle(pvg_check *check, pvg_error **err)
{
	return each_file(check, is_no_pickle, err);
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
