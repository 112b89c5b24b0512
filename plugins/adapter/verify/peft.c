/* What PEFT loads without a complaint, but not as it was trained. */
#include <provgate/formats/weights.h>
#include <provgate/json.h>

#include "layouts.h"

/* Each entry is looked for in every name. Real lists have a handful. */
#define MAX_SAVED_MODULES 256

#define DEFAULT_NAME ".default"

/* The end of the part of @name that PEFT adds to a module's, such as `.lora_A` or `.ia3_l`; or
 * NULL. Most methods start it with their own name, which is in @method. */
static const char *after_method_part(const char *name, const char *method)
{
	for (const char *const *start = PVG_WORDS(method, ".lora_", ".hada_"); *start; start++) {
		const char *part = g_strrstr(name, *start);

		if (part)
			return strchrnul(part + 1, '.');
	}
	return NULL;
}

/* save_pretrained() takes the adapter's own name out of each tensor's, where it stood at @place.
 * But it saves all whose names contain the adapter's. So one named `lora` or `base` gets those of
 * `default` too, beside its own, and loads well. */
static bool has_default_name(const pvg_safetensors *header, const char *name, const char *place)
{
	if (!place || !g_str_has_prefix(place, DEFAULT_NAME))
		return false;
	const char *rest = place + strlen(DEFAULT_NAME);
	g_autofree char *own = g_strdup_printf("%.*s%s", (int)(place - name), name, rest);
	return (!*rest || *rest == '.') && !pvg_safetensors_find(header, own);
}

/* Each means that the state was saved from a wrapper of the model, not by save_pretrained(). */
static const char *wrapper_in(const pvg_safetensors *header, const char *name, const char *method)
{
	if (strstr(name, PVG_PEFT_PREFIX PVG_PEFT_PREFIX))
		return PVG_PEFT_PREFIX PVG_PEFT_PREFIX;
	if (g_str_has_prefix(name, "prompt_encoder" DEFAULT_NAME ".") ||
	    has_default_name(header, name, after_method_part(name, method)))
		return DEFAULT_NAME;
	return pvg_weights_wrapper(name);
}

bool peft_lies_in(const char *name, const char *entry)
{
	for (const char *at = name; *entry && (at = strstr(at, entry)); at++)
		if (at[strlen(entry)] == '.')
			return true;
	return false;
}

GPtrArray *peft_unsaved_modules(json_object *config, const pvg_safetensors *header)
{
	json_object *entries = pvg_json_get(config, "modules_to_save");
	GPtrArray *unsaved = g_ptr_array_new();

	for (size_t i = 0; i < MIN(pvg_json_count(entries), MAX_SAVED_MODULES); i++) {
		const char *entry = pvg_json_string(pvg_json_at(entries, i), "");
		size_t at = 0;

		while (entry && at < header->count &&
		       !peft_lies_in(header->tensors[at].name, entry))
			at++;
		if (entry && at == header->count)
			g_ptr_array_add(unsaved, (void *)entry);
	}
	return unsaved;
}

/* An entry may match no module of the base, so without the base only these two are suspect. */
static void warn_of_unsaved(pvg_check *check, json_object *config, const pvg_safetensors *header)
{
	g_autoptr(GPtrArray) unsaved = peft_unsaved_modules(config, header);
	const struct pvg_finding finding = {
		.code = "saved_module_absent",
		.path = PVG_ADAPTER_WEIGHTS,
		.hint = "save the adapter again, or take the module off modules_to_save",
		.warning = true,
	};

	for (guint i = 0; i < unsaved->len; i++)
		if (g_strv_contains(PVG_WORDS("lm_head", "embed_tokens"), unsaved->pdata[i]))
			pvg_check_report(check, &finding,
					 "modules_to_save lists %s, but its weights are not here",
					 (const char *)unsaved->pdata[i]);
}

static void warn_of_ignored(pvg_check *check, json_object *config, const pvg_safetensors *header,
			    const char *method)
{
	struct pvg_finding finding = { .path = PVG_ADAPTER_WEIGHTS, .warning = true };

	for (size_t i = 0; i < header->count; i++) {
		const char *name = header->tensors[i].name, *why;

		if (!g_str_has_prefix(name, "base_model.") && after_method_part(name, method)) {
			finding.code = "no_peft_prefix";
			finding.hint = "put `" PVG_PEFT_PREFIX "` before each name";
			why = "does not start with `base_model.`";
		} else if (strstr(name, ".lora_magnitude_vector") &&
			   !pvg_lora_sets(config, "use_dora")) {
			finding.code = "dora_is_off";
			finding.hint = "restore the config that training wrote";
			why = "is DoRA's, but use_dora is off";
		} else {
			continue;
		}
		pvg_check_report(check, &finding,
				 "tensor %.300s %s, so PEFT skips it without an error", name, why);
		return;
	}
}

void peft_check_names(pvg_check *check, json_object *config, const pvg_safetensors *header)
{
	const struct pvg_finding finding = {
		.code = "skipped_name",
		.path = PVG_ADAPTER_WEIGHTS,
		.hint = "call save_pretrained() on the unwrapped model, or rename the tensors",
	};
	g_autofree char *type = g_ascii_strdown(pvg_json_string(config, "peft_type") ?: "lora", -1);
	g_autofree char *method = g_strconcat(".", type, "_", NULL);

	for (size_t i = 0; i < header->count; i++) {
		const char *wrapper = wrapper_in(header, header->tensors[i].name, method);

		if (wrapper) {
			pvg_check_report(check, &finding,
					 "tensor %.300s has `%s` in its name, so PEFT skips it "
					 "without an error",
					 header->tensors[i].name, wrapper);
			return;
		}
	}
	warn_of_ignored(check, config, header, method);
	warn_of_unsaved(check, config, header);
}

void peft_check_gathered(pvg_check *check, const pvg_safetensors *header, bool lora)
{
	const struct pvg_finding finding = { .code = "not_gathered",
					     .path = PVG_ADAPTER_WEIGHTS,
					     .hint = PVG_TENSOR_GATHER_HINT,
					     .warning = !header->count };

	if (!header->count && !lora)
		pvg_check_report(check, &finding,
				 "holds no tensor, so the adapter changes nothing");
	for (size_t i = 0; i < header->count; i++) {
		const struct pvg_tensor *tensor = &header->tensors[i];

		if (pvg_tensor_is_ungathered(tensor) && !(lora && strstr(tensor->name, ".lora_"))) {
			pvg_check_report(check, &finding, "tensor %.300s has no elements",
					 tensor->name);
			return;
		}
	}
}

void peft_check_options(pvg_check *check, json_object *config)
{
	const char *unknown = pvg_lora_unknown_option(config);

	if (unknown)
		pvg_check_report(
			check,
			&(struct pvg_finding){ .code = "unknown_option",
					       .path = PVG_ADAPTER_CONFIG,
					       .hint = "remove it if it plays no part in loading",
					       .warning = true },
			"%.100s is on, and a loader that does not know it may compute "
			"something else",
			unknown);
}
