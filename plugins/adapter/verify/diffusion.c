/* adapter.diffusion: LoRA files with no config beside them, as kohya and diffusers save them. */
#include <provgate/formats/weights.h>
#include <provgate/json.h>

#include "layouts.h"

static bool mentions_lora(const pvg_safetensors *header)
{
	for (size_t i = 0; i < header->count; i++)
		if (strstr(header->tensors[i].name, "lora"))
			return true;
	return false;
}

/* A file that is not valid safetensors is left to files.format. */
static bool check_file(uint64_t *rank, bool *found, pvg_check *check, const pvg_file *file,
		       pvg_error **err)
{
	const pvg_safetensors *header;
	PVG_AUTO(pvg_lora_pairs) pairs = NULL;
	pvg_error *error = NULL;

	if (!evidence_header_of(&header, check, file, NULL) || !mentions_lora(header))
		return true;
	if (!pvg_lora_pairs_in(&pairs, header, PVG_LORA_DIFFUSION, &error)) {
		*found = true;
		pvg_error_name(&error, "half_absent");
		evidence_blame(file->path, &error);
		return pvg_check_absorb(check, &error, err);
	}
	const uint64_t highest = pairs_check_shapes(check, file->path, pairs, false);
	*found |= pairs->count > 0;
	*rank = MAX(*rank, highest);
	return true;
}

static bool check_diffusion(pvg_check *check, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	const bool configured =
		evidence_has(check, PVG_ADAPTER_CONFIG) || evidence_has(check, "config.json");
	uint64_t rank = 0;
	bool found = false;

	for (size_t i = 0; !configured && i < count; i++) {
		const char *path = files[i]->path;

		/* A shard may hold one half of a pair. */
		if (g_str_has_suffix(path, ".safetensors") && !strchr(path, '/') &&
		    !pvg_weights_shard_numbers(NULL, path) &&
		    !g_str_equal(path, PVG_ADAPTER_WEIGHTS) &&
		    !check_file(&rank, &found, check, files[i], err))
			return false;
	}
	if (found)
		pvg_check_fact(check, "adapter.rank", json_object_new_uint64(rank));
	else
		pvg_check_absent(check);
	return true;
}

const struct pvg_verifier diffusion_verifier = {
	.size = sizeof diffusion_verifier,
	.id = "adapter.diffusion",
	.description = "the halves of a kohya or diffusers LoRA pair up",
	.caveat = "such a file has no config, and is not compared with a base model",
	.files = PVG_WORDS("*.safetensors"),
	.subdirectories = true,
	.check = check_diffusion,
	.refuses_recording = PVG_WORDS("*"),
};
