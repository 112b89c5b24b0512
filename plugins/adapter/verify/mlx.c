/* Adapters as mlx-lm saves them. */
#include <inttypes.h>
#include <provgate/json.h>

#include "layouts.h"

bool mlx_is_adapter(pvg_check *check)
{
	if (evidence_has(check, PVG_ADAPTER_WEIGHTS) || evidence_has(check, PVG_ADAPTER_MANIFEST))
		return false;
	json_object *config = evidence_peek(check, PVG_ADAPTER_CONFIG);
	if (pvg_json_get(config, "peft_type"))
		return false;
	return evidence_has(check, MLX_WEIGHTS) || pvg_json_get(config, "lora_parameters");
}

bool mlx_check(pvg_check *check, pvg_error **err)
{
	struct pvg_finding finding = { .path = MLX_WEIGHTS, .hint = RESTORE_HINT };
	const pvg_safetensors *header;
	const pvg_lora_pairs *pairs;
	json_object *config;
	uint64_t configured;

	if (!evidence_json(&config, check, PVG_ADAPTER_CONFIG, err) ||
	    !evidence_header(&header, check, err) || !evidence_pairs(&pairs, check, err))
		return false;
	evidence_fact(check, "adapter.base_model", config, "model");
	pvg_check_fact(check, "adapter.tensors", json_object_new_uint64(header->count));
	pvg_check_fact(check, "adapter.plain_lora", json_object_new_boolean(false));
	if (pvg_json_is(config, "fine_tune_type", "full"))
		return true;
	if (!pairs->count) {
		finding.code = "foreign_tensor";
		pvg_check_report(check, &finding,
				 "the weights hold no LoRA pair, MODULE.lora_a with MODULE.lora_b");
		return true;
	}
	const uint64_t rank = pairs_check_shapes(check, MLX_WEIGHTS, pairs, true);
	pvg_check_fact(check, "adapter.rank", json_object_new_uint64(rank));
	if (rank && pvg_json_u64(&configured, config, "lora_parameters/rank") &&
	    configured != rank) {
		finding.code = "wrong_rank";
		pvg_check_report(check, &finding,
				 "the pairs have rank %" PRIu64 ", but the config's is %" PRIu64,
				 rank, configured);
	}
	return true;
}
