/* The sizes of a LoRA pair, for layouts that have no config to hold them to. */
#include <inttypes.h>

#include "layouts.h"

bool pair_shape_read(struct pair_shape *out, const struct pvg_lora_pair *pair, bool mlx)
{
	const uint64_t *a = pair->a->shape, *b = pair->b->shape;

	if (pair->a->dimensions < 2 || pair->b->dimensions < 2)
		return false;
	if (!mlx)
		*out = (struct pair_shape){ a[1], a[0], b[1], b[0] };
	else if (pair->b->dimensions == 2)
		*out = (struct pair_shape){ a[0], a[1], b[0], b[1] };
	else if (pair->a->dimensions > 2) /* a pair for each expert */
		*out = (struct pair_shape){ a[2], a[1], b[2], b[1] };
	else /* the same with the A halves stacked */
		*out = (struct pair_shape){ a[1], b[0] ? a[0] / b[0] : 0, b[2], b[1] };
	return true;
}

bool pair_ranks_agree(const struct pvg_lora_pair *pair, uint64_t of_a, uint64_t of_b)
{
	if (of_a == of_b)
		return true;
	/* On a convolution in groups, PEFT gives each group of B its share of the rank. */
	const bool convolution =
		pair->b->dimensions > 2 && g_str_has_suffix(pair->b->name, ".lora_B.weight");
	if (!convolution || !of_a || !of_b || of_a % of_b)
		return false;
	const uint64_t groups = of_a / of_b;
	return pair->a->shape[1] % groups == 0 && pair->b->shape[0] % groups == 0;
}

uint64_t pairs_check_shapes(pvg_check *check, const char *path, const pvg_lora_pairs *pairs,
			    bool mlx)
{
	struct pvg_finding finding = { .path = path, .hint = "save the adapter again" };
	uint64_t rank = 0;

	for (size_t i = 0; i < pairs->count; i++) {
		const struct pvg_lora_pair *pair = &pairs->pairs[i];
		struct pair_shape shape;

		if (!pair->a->size || !pair->b->size || !pair_shape_read(&shape, pair, mlx)) {
			finding.code = "empty_tensor";
			pvg_check_report(check, &finding,
					 "a LoRA half of %.300s has no elements, or is no matrix",
					 pair->module);
			break;
		}
		if (!pair_ranks_agree(pair, shape.rank_of_a, shape.rank_of_b)) {
			finding.code = "wrong_rank";
			pvg_check_report(check, &finding,
					 "the LoRA halves of %.300s have the ranks %" PRIu64
					 " and %" PRIu64,
					 pair->module, shape.rank_of_a, shape.rank_of_b);
			break;
		}
		rank = MAX(rank, shape.rank_of_a);
	}
	return rank;
}
