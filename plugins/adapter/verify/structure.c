/* adapter.structure: the config and the weights are well formed and describe one another. */
#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>

#include "evidence.h"
#include "layouts.h"

#define PICKLED_WEIGHTS "adapter_model.bin"
/* So that a name of many dots costs no more than its length. Real ones have a dozen parts. */
#define TARGET_MAX_PARTS 64
#define MIXED_UP "the config and the weights are not from the same run; restore both"

/* A LoRA adapter whose config has passed. */
struct lora {
	json_object *config;
	const pvg_lora_pairs *pairs;
	uint64_t rank;
	GTree *ranks;	/* every rank that the config allows */
	GTree *targets; /* NULL unless target_modules is an array */
	bool kiln;	/* it has a manifest */
	bool irregular; /* ranks and targets follow rules that only PEFT can evaluate */
};

static bool check_alpha(json_object *config, pvg_error **err)
{
	double alpha;

	return pvg_lora_alpha(&alpha, config) ||
	       pvg_fail(err, PVG_EINVALID, "lora_alpha must be a finite number above 0");
}

static bool check_targets(json_object *targets, pvg_error **err)
{
	bool fits = json_object_is_type(targets, json_type_string) ||
		    json_object_is_type(targets, json_type_array);

	for (size_t i = 0; i < pvg_json_count(targets); i++)
		fits &= json_object_is_type(pvg_json_at(targets, i), json_type_string);
	return fits || pvg_fail(err, PVG_EINVALID, "must be a string or an array of strings");
}

static bool check_config(json_object *config, bool kiln, pvg_error **err)
{
	static const struct pvg_field fields[] = {
		{ "r", PVG_U64, .min = 1 },
		{ "target_modules", PVG_ANY, .optional = true, .check = check_targets },
		{ "rank_pattern", PVG_OBJECT, .optional = true },
		{ 0 },
	};
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = fields };

	if (!pvg_shape_check(config, &shape, err) || !check_alpha(config, err))
		return false;
	if (kiln && !json_object_is_type(pvg_json_get(config, "target_modules"), json_type_array))
		return pvg_fail(
			err, PVG_EINVALID,
			"target_modules must be an array in an adapter with a Kiln manifest");
	return true;
}

static int by_rank(const void *left, const void *right, void *unused)
{
	return memcmp(left, right, sizeof(uint64_t));
}

static void allow_rank(struct lora *lora, json_object *value)
{
	uint64_t rank;

	if (pvg_json_u64(&rank, value, ""))
		g_tree_insert(lora->ranks, g_memdup2(&rank, sizeof rank), NULL);
}

static void index_config(struct lora *lora)
{
	json_object *pattern = pvg_json_get(lora->config, "rank_pattern");
	json_object *targets = pvg_json_get(lora->config, "target_modules");
	struct json_object_iter member;

	pvg_json_u64(&lora->rank, lora->config, "r");
	lora->irregular = pvg_lora_sets(lora->config, "target_parameters") ||
			  pvg_lora_sets(lora->config, "use_bdlora");
	lora->ranks = g_tree_new_full(by_rank, NULL, g_free, NULL);
	allow_rank(lora, pvg_json_get(lora->config, "r"));
	if (pattern)
		json_object_object_foreachC(pattern, member)
			allow_rank(lora, member.val);
	if (json_object_is_type(targets, json_type_array))
		lora->targets = config_targets(lora->config);
}

static void lora_clear(struct lora *lora)
{
	g_clear_pointer(&lora->ranks, g_tree_unref);
	g_clear_pointer(&lora->targets, g_tree_unref);
}

/* Each rule on a pair gives what is wrong with it, or NULL. */

static char *describe(const struct pvg_tensor *tensor, const char *fault)
{
	g_autofree char *shape = pvg_tensor_shape_text(tensor);

	return g_strdup_printf("tensor %.300s (%s %s) %s", tensor->name, tensor->dtype, shape,
			       fault);
}

static char *rule_elements(const struct lora *lora, const struct pvg_lora_pair *pair)
{
	if (pair->a->size && pair->b->size)
		return NULL;
	return describe(pair->a->size ? pair->b : pair->a, "has no elements");
}

static char *rule_rank(const struct lora *lora, const struct pvg_lora_pair *pair)
{
	const struct pvg_tensor *a = pair->a, *b = pair->b;

	if (lora->irregular || !a->size || !b->size)
		return NULL;
	if (a->dimensions < 2 || b->dimensions < 2)
		return describe(a->dimensions < 2 ? a : b, "has fewer than 2 dimensions");
	const bool agree = pair_ranks_agree(pair, a->shape[0], b->shape[1]);
	if (agree && g_tree_lookup_node(lora->ranks, &a->shape[0]))
		return NULL;
	g_autofree char *fault =
		g_strdup_printf("has rank %" PRIu64 ", but %s %" PRIu64, a->shape[0],
				agree ? "the config's r is" : "its B half has rank",
				agree ? lora->rank : b->shape[1]);
	return describe(a, fault);
}

static char *rule_targeted(const struct lora *lora, const struct pvg_lora_pair *pair)
{
	const char *module = pair->module, *dot = module + strlen(module);

	if (lora->irregular || !lora->targets || g_tree_lookup(lora->targets, module))
		return NULL;
	for (int parts = 0;
	     parts < TARGET_MAX_PARTS && (dot = memrchr(module, '.', (size_t)(dot - module)));
	     parts++)
		if (g_tree_lookup(lora->targets, dot + 1))
			return NULL;
	return g_strdup_printf("the module %.300s has LoRA weights but is not in target_modules",
			       pair->module);
}

#define NOT_KILNS                                                                                 \
	"is no 2-D F32, F16 or BF16 LoRA half of a numbered layer, which is all that an adapter " \
	"with a Kiln manifest holds"

static char *rule_kiln(const struct lora *lora, const struct pvg_lora_pair *pair)
{
	const struct pvg_tensor *half = lora->kiln ? kiln_foreign_half(pair) : NULL;

	return half ? describe(half, NOT_KILNS) : NULL;
}

static const struct pair_rule {
	char *(*fault)(const struct lora *lora, const struct pvg_lora_pair *pair);
	const char *code, *hint;
} pair_rules[] = {
	{ rule_elements, "empty_tensor", PVG_TENSOR_GATHER_HINT },
	{ rule_rank, "wrong_rank", MIXED_UP },
	{ rule_targeted, "not_targeted", MIXED_UP },
	{ rule_kiln, "foreign_tensor", RESTORE_HINT },
};

/* One finding a rule: what is wrong with one pair is usually wrong with hundreds. */
static void apply_rule(pvg_check *check, const struct lora *lora, const struct pair_rule *rule)
{
	const struct pvg_finding finding = { .code = rule->code,
					     .path = PVG_ADAPTER_WEIGHTS,
					     .hint = rule->hint };
	g_autofree char *first = NULL;
	size_t faults = 0;

	for (size_t i = 0; i < lora->pairs->count; i++) {
		g_autofree char *fault = rule->fault(lora, &lora->pairs->pairs[i]);

		if (fault && !faults++)
			first = pvg_steal(&fault);
	}
	if (faults == 1)
		pvg_check_report(check, &finding, "%s", first);
	else if (faults)
		pvg_check_report(check, &finding, "%s (the first of %zu such pairs)", first,
				 faults);
}

static void publish_lora_facts(pvg_check *check, const struct lora *lora)
{
	uint64_t rank = lora->rank;

	for (size_t i = 0; i < lora->pairs->count; i++) {
		const struct pvg_lora_pair *pair = &lora->pairs->pairs[i];

		/* So that a policy's limit on the rank holds under a rank_pattern too. */
		if (pair->a->dimensions && g_tree_lookup_node(lora->ranks, &pair->a->shape[0]))
			rank = MAX(rank, pair->a->shape[0]);
	}
	pvg_check_fact(check, "adapter.rank", json_object_new_uint64(rank));
	evidence_fact(check, "adapter.alpha", lora->config, "lora_alpha");
	pvg_check_fact(
		check, "adapter.plain_lora",
		json_object_new_boolean(kiln_loads(lora->config, lora->targets, lora->pairs)));
}

static bool check_lora(pvg_check *check, json_object *config, pvg_error **err)
{
	const struct pvg_finding finding = { .code = "foreign_tensor",
					     .path = PVG_ADAPTER_WEIGHTS,
					     .hint = RESTORE_HINT };
	__attribute__((cleanup(lora_clear))) struct lora lora = {
		.config = config, .kiln = evidence_has(check, PVG_ADAPTER_MANIFEST)
	};

	if (!check_config(config, lora.kiln, err))
		return evidence_blame(PVG_ADAPTER_CONFIG, err);
	if (!evidence_pairs(&lora.pairs, check, err))
		return false;
	index_config(&lora);
	g_autofree char *other = lora.pairs->other ? describe(lora.pairs->other,
							      lora.kiln ? NOT_KILNS : "is not one")
						   : NULL;
	if (!lora.pairs->count)
		pvg_check_report(check, &finding,
				 "the weights hold no LoRA pair, MODULE.lora_A.weight with "
				 "MODULE.lora_B.weight%s%s",
				 other ? "; " : "", other ? other : "");
	else if (lora.kiln && other)
		pvg_check_report(check, &finding, "%s", other);
	for (size_t i = 0; i < G_N_ELEMENTS(pair_rules); i++)
		apply_rule(check, &lora, &pair_rules[i]);
	peft_check_options(check, config);
	publish_lora_facts(check, &lora);
	target_modules_publish(check, config, lora.pairs);
	return true;
}

static bool want(pvg_check *check, const char *path, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(pvg_check_target(check), path);

	if (file && !file->directory && !file->problem) {
		pvg_check_want(check, file, NULL);
		return true;
	}
	pvg_error_set(err, PVG_EINVALID, "every adapter needs this file, but it %s",
		      !file ? "is missing" : (file->problem ? file->problem : "is a directory"));
	if (g_str_equal(path, PVG_ADAPTER_WEIGHTS) && evidence_has(check, PICKLED_WEIGHTS))
		pvg_error_hint(err, PICKLED_WEIGHTS " is a Python pickle and is never opened; save "
						    "the adapter with safe_serialization=True");
	return evidence_blame(path, err);
}

/* Other tools leave a config of this name too, or PEFT's pickled weights. Below the top they may
 * be beside the point, so only what is surely an adapter is judged there. */
static bool is_surely_adapter(pvg_check *check)
{
	if (evidence_has(check, evidence_weights(check)))
		return true;
	return pvg_json_get(evidence_peek(check, PVG_ADAPTER_CONFIG), "peft_type") &&
	       !evidence_has(check, PICKLED_WEIGHTS);
}

/* Whether `pin` and `sign` record the files unjudged. Each signer may sign some of an adapter's
 * files, and PEFT loads pickled weights. */
static bool is_recorded_as_it_is(pvg_check *check)
{
	if (pvg_target_is_file(pvg_check_target(check)) ||
	    pvg_check_excludes(check, PVG_ADAPTER_WEIGHTS) ||
	    pvg_check_excludes(check, PVG_ADAPTER_CONFIG))
		return true;
	return evidence_has(check, PICKLED_WEIGHTS) &&
	       !evidence_has(check, evidence_weights(check));
}

static bool is_judged(pvg_check *check)
{
	if (pvg_check_is_recording(check) && is_recorded_as_it_is(check))
		return false;
	return !*pvg_check_place(check) || is_surely_adapter(check);
}

static bool claim(pvg_check *check, pvg_error **err)
{
	if (!is_judged(check)) {
		pvg_check_absent(check);
		return true;
	}
	if (mlx_is_adapter(check))
		return want(check, MLX_WEIGHTS, err);
	return want(check, PVG_ADAPTER_WEIGHTS, err) && want(check, PVG_ADAPTER_CONFIG, err);
}

static bool check_structure(pvg_check *check, pvg_error **err)
{
	const pvg_safetensors *header;
	json_object *config;
	pvg_digest revision;

	if (mlx_is_adapter(check))
		return mlx_check(check, err);
	if (!pvg_lora_target_revision(&revision, pvg_check_target(check), err))
		return false;
	pvg_check_fact(check, "adapter.content_revision",
		       json_object_new_string(PVG_DIGEST_HEX(&revision)));
	if (!evidence_json(&config, check, PVG_ADAPTER_CONFIG, err))
		return false;
	evidence_fact(check, "adapter.peft_type", config, "peft_type");
	evidence_fact(check, "adapter.base_model", config, "base_model_name_or_path");
	if (!evidence_header(&header, check, err))
		return false;
	pvg_check_fact(check, "adapter.tensors", json_object_new_uint64(header->count));
	peft_check_names(check, config, header);
	const bool lora = evidence_is_lora(check, config);
	peft_check_gathered(check, header, lora);
	if (lora)
		return check_lora(check, config, err);
	target_modules_publish(check, config, NULL);
	return true;
}

const struct pvg_verifier structure_verifier = {
	.size = sizeof structure_verifier,
	.id = "adapter.structure",
	.description = "the config and the weights are well formed and fit together",
	.files = PVG_WORDS(PVG_ADAPTER_CONFIG, PVG_ADAPTER_WEIGHTS, PICKLED_WEIGHTS,
			   PVG_ADAPTER_MANIFEST, ADAPTER_RECEIPT),
	.claim = claim,
	.check = check_structure,
	.subdirectories = true,
	.added_codes = PVG_WORDS(PEFT_CODES),
	.revised_facts = PVG_WORDS("adapter.plain_lora", "adapter.target_modules"),
	.refuses_recording = PVG_WORDS("*"),
};
