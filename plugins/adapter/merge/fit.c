/* Whether adapters can be merged: each alone, then each against the first. */
#include <inttypes.h>
#include <math.h>
#include <provgate/json.h>

#include "merge.h"

#define USE_CONCAT "use the mode concat, which gives exactly the weighted sum of the changes"

bool tensor_is_lora_a(const struct pvg_tensor *tensor)
{
	return g_str_has_suffix(tensor->name, "lora_A.weight");
}

static bool check_config(struct merge_source *source, pvg_error **err)
{
	const char *variant = pvg_lora_variant(source->config);
	double alpha;

	if (variant)
		return merge_invalid(err, "\"%s\" sets %.100s, and only plain LoRA can be merged",
				     source->name, variant);
	if (!pvg_json_u64(&source->rank, source->config, "r") || source->rank == 0 ||
	    !pvg_lora_alpha(&alpha, source->config))
		return merge_invalid(err,
				     "\"%s\" is no LoRA adapter: it needs r and lora_alpha above 0",
				     source->name);
	source->scale = alpha / (double)source->rank;
	return true;
}

static bool check_tensors(const struct merge_source *source, pvg_error **err)
{
	PVG_AUTO(pvg_lora_pairs) pairs = NULL;

	if (!pvg_lora_pairs_new(&pairs, source->header, err)) {
		pvg_error_prefix(err, "\"%s\": ", source->name);
		return pvg_named(err, "adapter_merge_invalid");
	}
	if (pairs->other)
		return merge_invalid(err,
				     "\"%s\" holds the tensor %.300s, which is no half of a LoRA "
				     "pair, and only plain LoRA can be merged",
				     source->name, pairs->other->name);
	for (size_t i = 0; i < source->header->count; i++) {
		const struct pvg_tensor *tensor = &source->header->tensors[i];

		if (!pvg_tensor_is_float(tensor))
			return pvg_fail(
				err, PVG_EINVALID,
				"\"%s\" holds the tensor %.300s as %s; only F32, F16 and BF16 "
				"can be merged",
				source->name, tensor->name, tensor->dtype);
	}
	return pairs->count || merge_invalid(err, "\"%s\" holds no tensors", source->name);
}

static bool check_targets(const struct merge_source *first, const struct merge_source *source,
			  pvg_error **err)
{
	json_object *ours = pvg_json_get(first->config, "target_modules");
	json_object *theirs = pvg_json_get(source->config, "target_modules");
	g_autoptr(GTree) our_set = config_targets(first->config);
	g_autoptr(GTree) their_set = config_targets(source->config);
	bool same = !g_strcmp0(pvg_json_string(ours, ""), pvg_json_string(theirs, "")) &&
		    g_tree_nnodes(our_set) == g_tree_nnodes(their_set);

	for (GTreeNode *node = g_tree_node_first(our_set); node; node = g_tree_node_next(node))
		same &= g_tree_lookup(their_set, g_tree_node_key(node)) != NULL;
	if (same)
		return true;
	g_autofree char *our_text = pvg_json_print(NULL, ours, 0);
	g_autofree char *their_text = pvg_json_print(NULL, theirs, 0);
	return merge_invalid(err, "target_modules differ: \"%s\" has %.300s, and \"%s\" has %.300s",
			     first->name, our_text, source->name, their_text);
}

static const char *base_model(const struct merge_source *source)
{
	return pvg_json_string(source->config, "base_model_name_or_path");
}

static const char *base_weights(const struct merge_source *source)
{
	return source->base_weights;
}

/* A source that does not say agrees with any. *@out is NULL if none says. */
static bool check_agree(const char **out, const struct merge *merge, const char *what,
			const char *(*value)(const struct merge_source *source), pvg_error **err)
{
	const struct merge_source *first = NULL;

	for (const struct merge_source *source = merge->sources;
	     source < merge->sources + merge->count; source++) {
		if (!value(source))
			continue;
		if (!first)
			first = source;
		if (!g_str_equal(value(first), value(source)))
			return merge_invalid(
				err, "%s differ: \"%s\" has %.300s, and \"%s\" has %.300s", what,
				first->name, value(first), source->name, value(source));
	}
	*out = first ? value(first) : NULL;
	return true;
}

static bool check_names(const struct merge_source *has, const struct merge_source *lacks,
			pvg_error **err)
{
	for (size_t i = 0; i < has->header->count; i++)
		if (!pvg_safetensors_find(lacks->header, has->header->tensors[i].name))
			return merge_invalid(err,
					     "\"%s\" holds the tensor %.300s, and \"%s\" does not",
					     has->name, has->header->tensors[i].name, lacks->name);
	return true;
}

static bool check_concatenable(const struct merge_source *source, const struct pvg_tensor *tensor,
			       pvg_error **err)
{
	bool a = tensor_is_lora_a(tensor);

	if ((a || g_str_has_suffix(tensor->name, "lora_B.weight")) && tensor->dimensions == 2 &&
	    tensor->size && tensor->shape[a ? 0 : 1] == source->rank)
		return true;
	g_autofree char *shape = pvg_tensor_shape_text(tensor);
	return merge_invalid(err,
			     "concat needs every tensor to be a lora_A.weight [r, in] or a "
			     "lora_B.weight [out, r], but \"%s\" has r %" PRIu64 " and %.300s %s",
			     source->name, source->rank, tensor->name, shape);
}

static bool check_shapes(const struct merge *merge, const struct merge_source *source,
			 pvg_error **err)
{
	const struct merge_source *first = merge->sources;

	for (size_t i = 0; i < first->header->count; i++) {
		const struct pvg_tensor *ours = &first->header->tensors[i];
		const struct pvg_tensor *theirs = &source->header->tensors[i];
		bool concat = merge->mode == MERGE_CONCAT;
		bool same = ours->dimensions == theirs->dimensions;

		if (concat && !check_concatenable(source, theirs, err))
			return false;
		for (size_t axis = 0; same && axis < ours->dimensions; axis++)
			same = ours->shape[axis] == theirs->shape[axis] ||
			       (concat && axis == (tensor_is_lora_a(ours) ? 0 : 1));
		if (same)
			continue;
		g_autofree char *our_shape = pvg_tensor_shape_text(ours);
		g_autofree char *their_shape = pvg_tensor_shape_text(theirs);
		return merge_invalid(err, "the tensor %.300s is %s in \"%s\", and %s in \"%s\"",
				     ours->name, our_shape, first->name, their_shape, source->name);
	}
	return true;
}

/* The result keeps the first source's scale, so another's must go into its weight. That works only
 * where the weight multiplies one half of a pair. */
static bool set_factor(const struct merge *merge, struct merge_source *source, pvg_error **err)
{
	const struct merge_source *first = merge->sources;
	bool alike = source->rank == first->rank && source->scale == first->scale;

	source->factor = (float)(source->weight * (source->scale / first->scale));
	if (merge->mode != MERGE_CONCAT && !alike)
		return merge_invalid(err,
				     "\"%s\" has rank %" PRIu64 " and scale (lora_alpha / r) %g, "
				     "but \"%s\" has rank %" PRIu64 " and scale %g; " USE_CONCAT,
				     first->name, first->rank, first->scale, source->name,
				     source->rank, source->scale);
	if (merge->mode == MERGE_TIES && source->weight < 0)
		return merge_invalid(err, "ties cannot give \"%s\" a negative weight; " USE_CONCAT,
				     source->name);
	return isfinite(source->factor) ||
	       merge_invalid(err, "the weight of \"%s\" is not finite as an f32", source->name);
}

bool merge_fit(struct merge *merge, pvg_error **err)
{
	const struct merge_source *first = merge->sources;
	const char *model;
	float total = 0;

	if (!check_agree(&model, merge, "the base models", base_model, err))
		return false;
	/* The same weights in other shards have another aggregate, so this is for the gate
	 * to hold. */
	check_agree(&merge->base_weights, merge, "the base weights", base_weights,
		    &merge->conflict);
	for (size_t i = 0; i < merge->count; i++) {
		struct merge_source *source = &merge->sources[i];

		if (!check_config(source, err) || !check_tensors(source, err) ||
		    !check_targets(first, source, err) || !check_names(first, source, err) ||
		    !check_names(source, first, err) || !set_factor(merge, source, err) ||
		    !check_shapes(merge, source, err))
			return false;
		total += source->weight;
	}
	if (merge->mode == MERGE_AVERAGE && total <= 0)
		return merge_invalid(err,
				     "the weights sum to %g, but weighted_average squares them "
				     "and so can subtract nothing; " USE_CONCAT,
				     total);
	return true;
}
