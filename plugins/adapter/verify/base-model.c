/* adapter.base-model: the adapter was trained on the model given as `--with base-model=DIR`. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"
#include "modules.h"
#include <provgate/formats/base-model.h>

#define OTHER_MODEL "use the base model that the adapter was trained on"
#define NO_SHAPES "the shapes of this kind of adapter are not compared with the base model's"

/* A record about the base model, from the manifest if that has it, else from the receipt. */
struct record {
	const char *file;
	json_object *value;
};

static bool find_records(struct record *shards, struct record *execution, pvg_check *check,
			 pvg_error **err)
{
	const struct embedding *const embeddings[] = { &receipt_embedding, &manifest_embedding };

	*shards = *execution = (struct record){ 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(embeddings); i++) {
		const struct embedding *where = embeddings[i];
		json_object *document, *value;

		if (!evidence_json(&document, check, where->file, err) ||
		    !embedded_check(pvg_check_context(check), document, where, err))
			return evidence_blame(where->file, err);
		if ((value = pvg_json_get(document, where->shards)))
			*shards = (struct record){ where->file, value };
		if ((value = pvg_json_get(document, where->execution)))
			*execution = (struct record){ where->file, value };
	}
	return true;
}

static bool claim(pvg_check *check, pvg_error **err)
{
	struct record shards, execution;
	pvg_base_model *model;

	if (!pvg_base_model_with(&model, check, err) ||
	    (model && !find_records(&shards, &execution, check, err)))
		return false;
	if (model && shards.value)
		pvg_base_model_want(check, model, shards.value);
	return true;
}

static void warn(pvg_check *check, const char *path, const char *message)
{
	pvg_check_report(check, &(struct pvg_finding){ .path = path, .warning = true }, "%s",
			 message);
}

static bool compare_weights(pvg_check *check, pvg_base_model *model, const struct record *shards,
			    pvg_error **err)
{
	pvg_digest aggregate;

	if (pvg_json_digest(&aggregate, shards->value, "aggregate_sha256"))
		return pvg_base_model_compare(check, model, shards->file, &aggregate, shards->value,
					      err);
	/* An HF/TRL run records its weights in the export manifest, which has its own verifier. */
	if (evidence_has(check, "kiln_hf_export.json"))
		return true;
	warn(check, NULL,
	     "the adapter records no base weights, so nothing shows that it was trained on these; "
	     "any model of the same shape would pass");
	return true;
}

static void compare_digest(pvg_check *check, const struct record *execution, const char *member,
			   const pvg_digest *actual, bool warning, const char *message)
{
	const struct pvg_finding finding = { .path = execution->file,
					     .expected = pvg_json_string(execution->value, member),
					     .actual = PVG_DIGEST_TEXT(actual),
					     .hint = OTHER_MODEL,
					     .warning = warning };

	if (finding.expected && !g_str_equal(finding.expected, finding.actual))
		pvg_check_report(check, &finding, "%s", message);
}

static bool compare_tokenizer(pvg_check *check, pvg_base_model *model,
			      const struct record *execution, pvg_error **err)
{
	g_autofree char *template = NULL;
	struct pvg_vocabulary vocabulary;
	size_t length = 0;

	if (!pvg_base_model_vocabulary(&vocabulary, model, err) ||
	    !pvg_base_model_template(&template, &length, model, err))
		return false;
	compare_digest(check, execution, "model/tokenizer_vocab_sha256", &vocabulary.plain, false,
		       "the base model's tokenizer has another vocabulary than the recorded one");
	pvg_digest digest = pvg_sha256(pvg_check_context(check), template ? template : "", length);
	if (template)
		compare_digest(check, execution, "model/chat_template_sha256", &digest, true,
			       "the base model has another chat template than the recorded one");
	return true;
}

/* A quantised weight is packed, so its stored shape says nothing of the module's. */
static bool is_comparable(const struct pvg_tensor *weight)
{
	return g_str_has_suffix(weight->name, ".weight") && weight->dimensions >= 2 &&
	       (pvg_tensor_is_float(weight) || g_str_has_prefix(weight->dtype, "F8") ||
		g_str_equal(weight->dtype, "F64"));
}

/* GPT-2's Conv1D stores [in, out]. PEFT notes that for the last layer that it wraps only. */
static bool may_be_transposed(const struct pvg_lora_pair *pair, json_object *config)
{
	const char *dot = strrchr(pair->module, '.');

	return pvg_json_true(config, "fan_in_fan_out") ||
	       (dot && g_strv_contains(PVG_WORDS(".c_attn", ".q_attn", ".c_proj", ".c_fc"), dot));
}

static bool fits(const struct pvg_lora_pair *pair, const struct pvg_tensor *weight,
		 json_object *config)
{
	if (pair->a->dimensions < 2 || pair->b->dimensions < 2)
		return false;
	uint64_t in = pair->a->shape[1], out = pair->b->shape[0];
	bool straight = weight->shape[0] == out && weight->shape[1] == in;
	bool transposed = weight->shape[0] == in && weight->shape[1] == out;

	if (pair->embedding)
		return transposed;
	if (weight->dimensions > 2) /* a convolution, whose inputs may be split into groups */
		return weight->shape[0] == out && weight->shape[1] && in % weight->shape[1] == 0;
	return straight || (transposed && may_be_transposed(pair, config));
}

/* PEFT saves a module's own weight beside the pair when it may have been resized. */
static const struct pvg_tensor *saved_weight(const pvg_safetensors *header,
					     const struct pvg_lora_pair *pair)
{
	g_autofree char *name =
		g_strdup_printf(PVG_PEFT_PREFIX "%s.base_layer.weight", pair->module);

	return pvg_safetensors_find(header, name);
}

struct tally {
	size_t missing, misfits, packed;
	const struct pvg_lora_pair *first_missing, *first_misfit;
	const struct pvg_tensor *misfit_weight;
};

static void tally_pair(struct tally *tally, const struct pvg_lora_pair *pair,
		       const pvg_safetensors *header, const module_index *index,
		       json_object *config)
{
	const struct pvg_tensor *weight = module_index_find(index, pair->module);
	const struct pvg_tensor *saved = saved_weight(header, pair);

	if (!weight) {
		if (!tally->missing++)
			tally->first_missing = pair;
		return;
	}
	weight = saved ? saved : weight;
	if (!is_comparable(weight) || pvg_lora_sets(config, "use_bdlora")) {
		tally->packed++;
	} else if (!fits(pair, weight, config) && !tally->misfits++) {
		tally->first_misfit = pair;
		tally->misfit_weight = weight;
	}
}

static void report_tally(pvg_check *check, const struct tally *tally, size_t count)
{
	const struct pvg_finding finding = { .path = PVG_ADAPTER_WEIGHTS, .hint = OTHER_MODEL };

	if (tally->missing)
		pvg_check_report(
			check, &finding,
			"%zu of %zu LoRA modules matched a module of the base model, which "
			"has no %.300s",
			count - tally->missing, count, tally->first_missing->module);
	if (tally->misfits) {
		g_autofree char *a = pvg_tensor_shape_text(tally->first_misfit->a);
		g_autofree char *b = pvg_tensor_shape_text(tally->first_misfit->b);
		g_autofree char *weight = pvg_tensor_shape_text(tally->misfit_weight);

		pvg_check_report(
			check, &finding,
			"%zu of %zu LoRA modules do not fit the base model's shapes: %.300s "
			"has A %s and B %s, but its weight is %s",
			tally->misfits, count, tally->first_misfit->module, a, b, weight);
	}
	if (tally->packed)
		warn(check, PVG_ADAPTER_WEIGHTS,
		     "some modules are quantised or stored in blocks, so their shapes were not "
		     "compared");
	pvg_check_fact(check, "adapter.base_modules_matched",
		       json_object_new_uint64(count - tally->missing));
}

static bool lies_in_module(const struct pvg_tensor *tensor, const module_index *index)
{
	g_autofree char *name = g_strdup(tensor->name + strlen(PVG_PEFT_PREFIX));
	char *dot;

	/* What a method adds to the module's name has up to three parts. */
	for (int parts = 0; parts < 3 && (dot = strrchr(name, '.')); parts++) {
		*dot = '\0';
		if (module_index_find(index, name))
			return true;
	}
	return false;
}

/* For an adapter whose shapes mean nothing here: it must at least touch the model somewhere. */
static void compare_names(pvg_check *check, const pvg_safetensors *header,
			  const module_index *index)
{
	size_t named = 0;

	warn(check, PVG_ADAPTER_CONFIG, NO_SHAPES);
	for (size_t i = 0; i < header->count; i++) {
		if (!g_str_has_prefix(header->tensors[i].name, PVG_PEFT_PREFIX))
			continue;
		if (lies_in_module(&header->tensors[i], index))
			return;
		named++;
	}
	if (named)
		pvg_check_report(
			check,
			&(struct pvg_finding){ .path = PVG_ADAPTER_WEIGHTS, .hint = OTHER_MODEL },
			"0 of %zu tensors matched a module of the base model", named);
}

static bool compare_modules(pvg_check *check, pvg_base_model *model, pvg_error **err)
{
	const struct pvg_tensor *const *tensors;
	struct tally tally = { 0 };
	const pvg_safetensors *header;
	const pvg_lora_pairs *pairs;
	json_object *config;
	size_t count;

	if (!evidence_json(&config, check, PVG_ADAPTER_CONFIG, err))
		return false;
	/* These are mostly experts, which are fused once loaded and stored one by one. */
	if (pvg_lora_sets(config, "target_parameters")) {
		warn(check, PVG_ADAPTER_CONFIG, NO_SHAPES);
		return true;
	}
	if (!evidence_header(&header, check, err) ||
	    !pvg_base_model_tensors(&tensors, &count, model, err))
		return false;
	PVG_AUTO(module_index) index = module_index_new(tensors, count, config);
	if (!evidence_is_lora(check, config) || pvg_lora_sets(config, "layer_replication")) {
		compare_names(check, header, index);
		return true;
	}
	if (!evidence_pairs(&pairs, check, err))
		return false;
	for (size_t i = 0; i < pairs->count; i++)
		tally_pair(&tally, &pairs->pairs[i], header, index, config);
	report_tally(check, &tally, pairs->count);
	return true;
}

static bool check_base_model(pvg_check *check, pvg_error **err)
{
	struct record shards, execution;
	pvg_error *error = NULL;
	pvg_base_model *model;

	if (!pvg_base_model_with(&model, check, err) ||
	    !find_records(&shards, &execution, check, err) ||
	    !compare_weights(check, model, &shards, err))
		return false;
	if (execution.value && !compare_tokenizer(check, model, &execution, &error) &&
	    !pvg_check_absorb(check, &error, err))
		return false;
	return compare_modules(check, model, err);
}

const struct pvg_verifier base_model_verifier = {
	.size = sizeof base_model_verifier,
	.id = "adapter.base-model",
	.description = "the adapter was trained on the model given as --with base-model=DIR",
	.caveat = "the base weights that an adapter records are its trainer's word",
	.files = PVG_WORDS(PVG_ADAPTER_CONFIG, PVG_ADAPTER_WEIGHTS),
	.claim = claim,
	.check = check_base_model,
	.with = PVG_WORDS("base-model"),
};
