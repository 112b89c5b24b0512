/* Which LoRA adapters Kiln loads as they were trained. */
#include "layouts.h"

static bool has_layer_number(const char *name)
{
	while ((name = strstr(name, "layers."))) {
		name += strlen("layers.");
		size_t digits = strspn(name, G_CSET_DIGITS);
		if (digits && name[digits] == '.')
			return true;
	}
	return false;
}

const struct pvg_tensor *kiln_foreign_half(const struct pvg_lora_pair *pair)
{
	if (pair->embedding || !has_layer_number(pair->a->name) || pair->a->dimensions != 2 ||
	    !pvg_tensor_is_float(pair->a))
		return pair->a;
	return pair->b->dimensions != 2 || !pvg_tensor_is_float(pair->b) ? pair->b : NULL;
}

/* Kiln knows a tensor by its layer's number and its module's last name alone, and loads it only if
 * that name is itself one of target_modules. Returns the key, or NULL if Kiln would skip the pair
 * or apply it to another module. */
static char *kiln_key(GTree *targets, const struct pvg_lora_pair *pair)
{
	const char *const *stacks = PVG_WORDS("", "model.", "model.language_model.",
					      "language_model.model.", "mtp.", "model.mtp.");
	const char *const *loaded =
		PVG_WORDS("q_proj", "k_proj", "v_proj", "o_proj", "in_proj_qkv", "in_proj_z",
			  "out_proj", "gate_proj", "up_proj", "down_proj");
	const char *layers = strstr(pair->module, "layers.");

	if (!layers || kiln_foreign_half(pair))
		return NULL;
	g_autofree char *stack = g_strndup(pair->module, (size_t)(layers - pair->module));
	g_auto(GStrv) parts = g_strsplit(layers, ".", 5); /* layers, N, [block,] module */
	const guint count = g_strv_length(parts);
	const char *module = parts[count - 1];
	if (count > 4 || !g_strv_contains(stacks, stack) || !g_strv_contains(loaded, module) ||
	    !g_tree_lookup(targets, module))
		return NULL;
	return g_strjoin(".", strstr(stack, "mtp") ? "mtp" : "", parts[1], module, NULL);
}

bool kiln_loads(json_object *config, GTree *targets, const pvg_lora_pairs *pairs)
{
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	if (pairs->other || !targets || pvg_lora_variant(config))
		return false;
	for (size_t i = 0; i < pairs->count; i++) {
		char *key = kiln_key(targets, &pairs->pairs[i]);

		if (!key || !g_hash_table_add(keys, key))
			return false;
	}
	return true;
}
