/* Pairs LoRA tensors by their names, and computes Kiln's identities of an adapter's files. */
#include <provgate/formats/lora.h>

#include <glib.h>
#include <math.h>
#include <provgate/json.h>

#include <provgate/formats/kiln.h>

struct pairs {
	pvg_lora_pairs public;
	GArray *list;
	GStringChunk *modules;
};

static const struct spelling {
	enum pvg_lora_layout layout;
	const char *a, *b;
	bool embedding;
} spellings[] = {
	{ PVG_LORA_PEFT, ".lora_A.weight", ".lora_B.weight" },
	{ PVG_LORA_PEFT, ".lora_embedding_A", ".lora_embedding_B", true },
	{ PVG_LORA_MLX, ".lora_a", ".lora_b" },
	{ PVG_LORA_DIFFUSION, ".lora_A.weight", ".lora_B.weight" },
	{ PVG_LORA_DIFFUSION, ".lora_down.weight", ".lora_up.weight" },
	{ PVG_LORA_DIFFUSION, ".lora.down.weight", ".lora.up.weight" },
	{ PVG_LORA_DIFFUSION, "_lora.down.weight", "_lora.up.weight" },
	{ PVG_LORA_DIFFUSION, ".lora_linear_layer.down.weight", ".lora_linear_layer.up.weight" },
};

static const struct spelling *spelling_of(const struct pvg_tensor *tensor,
					  enum pvg_lora_layout layout)
{
	for (const struct spelling *each = spellings; each < spellings + G_N_ELEMENTS(spellings);
	     each++)
		if (each->layout == layout && (g_str_has_suffix(tensor->name, each->a) ||
					       g_str_has_suffix(tensor->name, each->b)))
			return each;
	return NULL;
}

static const char *without_prefix(const char *stem)
{
	/* The second is that of the adapters which X-LoRA saves beside itself. */
	static const char *const prefixes[] = { PVG_PEFT_PREFIX, "base_model.lora_model.model." };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(stem, prefixes[i]))
			return stem + strlen(prefixes[i]);
	return stem;
}

static bool add_half(struct pairs *pairs, const pvg_safetensors *header,
		     const struct pvg_tensor *tensor, const struct spelling *spelling,
		     pvg_error **err)
{
	const bool is_a = g_str_has_suffix(tensor->name, spelling->a);
	const char *own = is_a ? spelling->a : spelling->b;
	const char *partner = is_a ? spelling->b : spelling->a;
	g_autofree char *stem = g_strndup(tensor->name, strlen(tensor->name) - strlen(own));
	g_autofree char *name = g_strconcat(stem, partner, NULL);
	struct pvg_lora_pair pair = { NULL, tensor, pvg_safetensors_find(header, name),
				      spelling->embedding };

	if (!pair.b)
		return pvg_fail(err, PVG_EINVALID, "tensor %.300s has no partner %s", tensor->name,
				partner + 1);
	if (is_a) {
		pair.module = g_string_chunk_insert(pairs->modules, without_prefix(stem));
		g_array_append_val(pairs->list, pair);
	}
	return true;
}

bool pvg_lora_pairs_new(pvg_lora_pairs **out, const pvg_safetensors *header, pvg_error **err)
{
	return pvg_lora_pairs_in(out, header, PVG_LORA_PEFT, err);
}

bool pvg_lora_pairs_in(pvg_lora_pairs **out, const pvg_safetensors *header,
		       enum pvg_lora_layout layout, pvg_error **err)
{
	struct pairs *pairs = g_new0(struct pairs, 1);
	PVG_AUTO(pvg_lora_pairs) result = &pairs->public;

	pairs->list = g_array_new(false, false, sizeof(struct pvg_lora_pair));
	pairs->modules = g_string_chunk_new(4096);
	for (size_t i = 0; i < header->count; i++) {
		const struct pvg_tensor *tensor = &header->tensors[i];
		const struct spelling *spelling = spelling_of(tensor, layout);

		if (spelling && !add_half(pairs, header, tensor, spelling, err))
			return false;
		if (!spelling && !result->other)
			result->other = tensor;
	}
	result->pairs = (void *)pairs->list->data;
	result->count = pairs->list->len;
	*out = pvg_steal(&result);
	return true;
}

void pvg_lora_pairs_free(pvg_lora_pairs *self)
{
	struct pairs *pairs = (struct pairs *)self;

	if (!pairs)
		return;
	g_array_unref(pairs->list);
	g_string_chunk_free(pairs->modules);
	g_free(pairs);
}

static bool is_on(json_object *value)
{
	if (json_object_is_type(value, json_type_object))
		return json_object_object_length(value) > 0;
	return pvg_json_count(value) > 0 ||
	       (!json_object_is_type(value, json_type_array) && json_object_get_boolean(value));
}

bool pvg_lora_sets(json_object *config, const char *option)
{
	return is_on(pvg_json_get(config, option));
}

/* Options that never change what a stored pair computes. */
static const char *const harmless_options[] = { "auto_mapping",
						"base_model_name_or_path",
						"corda_config",
						"eva_config",
						"exclude_modules",
						"fan_in_fan_out",
						"inference_mode",
						"layers_pattern",
						"layers_to_transform",
						"loftq_config",
						"lora_alpha",
						"lora_dropout",
						"lora_dtype",
						"lorap_emb_lr",
						"lorap_lr_ratio",
						"lora_ga_config",
						"megatron_core",
						"modules_to_save",
						"peft_type",
						"peft_version",
						"qalora_group_size",
						"r",
						"revision",
						"runtime_config",
						"target_modules",
						"task_type",
						NULL };

/* Options that do, unless they are off or have one of the @harmless values. */
static const struct variant {
	const char *option;
	const char *const *harmless;
} variants[] = {
	{ "alora_invocation_tokens" },
	{ "alpha_pattern" },
	{ "arrow_config" },
	{ "bias", PVG_WORDS("none") },
	{ "ensure_weight_tying" },
	/* PiSSA, OLoRA, CorDA and LoftQ change the base weights each time that they are loaded. */
	{ "init_lora_weights", PVG_WORDS("true", "gaussian", "eva", "orthogonal") },
	{ "layer_replication" },
	{ "lora_bias" },
	{ "megatron_config" },
	{ "rank_pattern" },
	{ "target_parameters" },
	{ "trainable_token_indices" },
	{ "use_bdlora" },
	{ "use_dora" },
	{ "use_qalora" },
	{ "use_rslora" },
};

static const struct variant *find_variant(const char *option)
{
	for (size_t i = 0; i < G_N_ELEMENTS(variants); i++)
		if (g_str_equal(variants[i].option, option))
			return &variants[i];
	return NULL;
}

static const char *find_option(json_object *config, bool unknown_only)
{
	struct json_object_iter member;

	if (!json_object_is_type(config, json_type_object))
		return NULL;
	json_object_object_foreachC(config, member) {
		if (!is_on(member.val) || g_strv_contains(harmless_options, member.key))
			continue;
		const struct variant *variant = find_variant(member.key);
		if (!variant)
			return member.key;
		if (unknown_only)
			continue;
		if (!variant->harmless ||
		    !g_strv_contains(variant->harmless, json_object_get_string(member.val)))
			return member.key;
	}
	return NULL;
}

const char *pvg_lora_variant(json_object *config)
{
	return find_option(config, false);
}

const char *pvg_lora_unknown_option(json_object *config)
{
	return find_option(config, true);
}

bool pvg_lora_alpha(double *out, json_object *config)
{
	return pvg_kiln_number(out, config, "lora_alpha") && isfinite((float)*out) &&
	       (float)*out > 0;
}

pvg_digest pvg_lora_file_identity(pvg_context *context, const char *name, const pvg_digest *weights,
				  uint64_t size)
{
	PVG_AUTO(pvg_hash) hash = pvg_kiln_hash_new(context, "kiln.adapter-weights.v1");

	pvg_kiln_hash_u64(hash, 1);
	pvg_kiln_hash_sized(hash, name, strlen(name));
	pvg_kiln_hash_u64(hash, size);
	pvg_hash_update(hash, weights->bytes, sizeof weights->bytes);
	return pvg_sha256_finish(hash);
}

pvg_digest pvg_lora_weights_identity(pvg_context *context, const pvg_digest *weights, uint64_t size)
{
	return pvg_lora_file_identity(context, PVG_ADAPTER_WEIGHTS, weights, size);
}

pvg_digest pvg_lora_content_revision(pvg_context *context, const pvg_digest *weights, uint64_t size,
				     const pvg_digest *config)
{
	PVG_AUTO(pvg_hash) hash = pvg_kiln_hash_new(context, "kiln.adapter-content-revision.v1");
	pvg_digest identity = pvg_lora_weights_identity(context, weights, size);

	pvg_kiln_hash_sized(hash, PVG_DIGEST_HEX(&identity), 2 * sizeof identity.bytes);
	pvg_kiln_hash_sized(hash, PVG_DIGEST_HEX(config), 2 * sizeof config->bytes);
	return pvg_sha256_finish(hash);
}

bool pvg_lora_target_revision(pvg_digest *out, pvg_target *target, pvg_error **err)
{
	const pvg_file *weights = pvg_target_find(target, PVG_ADAPTER_WEIGHTS);
	const pvg_file *config = pvg_target_find(target, PVG_ADAPTER_CONFIG);

	if (!weights || !config)
		return pvg_fail(err, PVG_EINVALID, "%s has no %s", pvg_target_name(target),
				weights ? PVG_ADAPTER_CONFIG : PVG_ADAPTER_WEIGHTS);
	if (!pvg_files_hash((const pvg_file *[]){ weights, config }, 2, err))
		return false;
	*out = pvg_lora_content_revision(pvg_target_context(target), pvg_file_digest(weights),
					 weights->size, pvg_file_digest(config));
	return true;
}
