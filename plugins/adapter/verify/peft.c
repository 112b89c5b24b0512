/* What PEFT loads without a complaint, but not as it was trained. */
#include <provgate/json.h>

#include "layouts.h"

/* Each entry is looked for in every name. Real lists have a handful. */
#define MAX_SAVED_MODULES 256

/* Each means that the state was saved from a wrapper of the model, not by save_pretrained(). */
static const char *const wrappers[] = { "_orig_mod.", "_fsdp_wrapped_module.",
					"_checkpoint_wrapped_module.", "lora_A.default.",
					"base_model.model.base_model.model." };

static const char *wrapper_in(const char *name)
{
	if (g_str_has_prefix(name, "module."))
		return "module.";
	for (size_t i = 0; i < G_N_ELEMENTS(wrappers); i++)
		if (strstr(name, wrappers[i]))
			return wrappers[i];
	return NULL;
}

/* PEFT saves the tensors whose names contain the adapter's. So one named `lora` or `base` gets
 * those of `default` too, beside its own, and loads well. */
static bool is_surplus(const pvg_safetensors *header, const char *name)
{
	g_autoptr(GString) own = g_string_new(name);

	return g_string_replace(own, ".default.", ".", 1) && pvg_safetensors_find(header, own->str);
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

void peft_check_names(pvg_check *check, json_object *config, const pvg_safetensors *header)
{
	const struct pvg_finding finding = {
		.code = "skipped_name",
		.path = PVG_ADAPTER_WEIGHTS,
		.hint = "call save_pretrained() on the unwrapped model, or rename the tensors",
	};

	for (size_t i = 0; i < header->count; i++) {
		const char *wrapper = wrapper_in(header->tensors[i].name);

		if (wrapper && !is_surplus(header, header->tensors[i].name)) {
			pvg_check_report(check, &finding,
					 "tensor %.300s has `%s` in its name, so PEFT skips it "
					 "without an error",
					 header->tensors[i].name, wrapper);
			return;
		}
	}
	warn_of_unsaved(check, config, header);
}

void peft_check_lora(pvg_check *check, json_object *config, const pvg_lora_pairs *pairs)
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
	for (size_t i = 0; i < pairs->count; i++) {
		const char *name = pairs->pairs[i].a->name;

		if (g_str_has_prefix(name, "base_model.") || wrapper_in(name))
			continue;
		pvg_check_report(
			check,
			&(struct pvg_finding){ .code = "no_peft_prefix",
					       .path = PVG_ADAPTER_WEIGHTS,
					       .hint = "put `" PVG_PEFT_PREFIX "` before each name",
					       .warning = true },
			"tensor %.300s does not start with `base_model.`, so PEFT skips it "
			"without an error",
			name);
		return;
	}
}
