/* A verifier plugin on provgate-formats: refuses tensors of a type that the policy rules out.
 *
 *	verifiers:
 *	  precision.dtypes: {level: required, refuse: [F32, F64]}
 */
#include <provgate-formats.h>
#include <provgate.h>

static bool is_refused(const pvg_check *check, const char *dtype)
{
	json_object *refused = pvg_json_get(pvg_check_options(check), "refuse");

	for (size_t i = 0; i < pvg_json_count(refused); i++)
		if (pvg_json_is(pvg_json_at(refused, i), "", dtype))
			return true;
	return false;
}

static bool check_dtypes(pvg_check *check, pvg_error **err)
{
	PVG_AUTO(pvg_base_model) model = NULL;
	const struct pvg_tensor *const *tensors;
	size_t count;

	/* The library finds the shards, with or without an index, and checks their headers. */
	if (!pvg_base_model_open(&model, pvg_check_target(check), err) ||
	    !pvg_base_model_tensors(&tensors, &count, model, err))
		return false;
	pvg_check_fact(check, "precision.tensors", json_object_new_uint64(count));
	for (size_t i = 0; i < count; i++) {
		if (!is_refused(check, tensors[i]->dtype))
			continue;
		const struct pvg_finding finding = { .code = "refused_dtype",
						     .path = tensors[i]->file->path,
						     .actual = tensors[i]->dtype,
						     .hint = "save the weights in another type" };
		pvg_check_report(check, &finding, "tensor %s has a type that the policy refuses",
				 tensors[i]->name);
		break;
	}
	return true;
}

static const struct pvg_field word = { .type = PVG_STRING };

static const struct pvg_verifier dtypes = {
	.size = sizeof dtypes,
	.id = "precision.dtypes",
	.description = "no tensor has a type that the policy refuses",
	.files =
		PVG_WORDS("model.safetensors", "model.safetensors.index.json", PVG_ADAPTER_WEIGHTS),
	.options = PVG_OPTIONS(PVG_OPTION(.field = { "refuse", PVG_ARRAY, .each = &word },
					  .help = "types as safetensors spells them")),
	.check = check_dtypes,
};

PVG_PLUGIN(.description = "the types of tensors", .verifiers = PVG_VERIFIERS(&dtypes));
