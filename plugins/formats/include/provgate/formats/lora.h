/* An adapter's standard files, the LoRA pairs in its weights, and its content revision. */
#ifndef PROVGATE_FORMATS_LORA_H
#define PROVGATE_FORMATS_LORA_H

#include <provgate/formats/safetensors.h>

#define PVG_ADAPTER_CONFIG "adapter_config.json"
#define PVG_ADAPTER_WEIGHTS "adapter_model.safetensors"
#define PVG_ADAPTER_MANIFEST "adapter_manifest.json"

/* What PEFT puts before the name of a module of the base model. */
#define PVG_PEFT_PREFIX "base_model.model."

struct pvg_lora_pair {
	const char *module; /* the names' stem, without a leading `base_model.model.` */
	const struct pvg_tensor *a, *b;
	bool embedding; /* `lora_embedding_A` and `_B`, not `lora_A.weight` and `lora_B.weight` */
};

/** Who named the tensors. */
enum pvg_lora_layout {
	PVG_LORA_PEFT,
	PVG_LORA_MLX,	    /* `lora_a` and `lora_b`, which are transposed */
	PVG_LORA_DIFFUSION, /* kohya's `lora_down` and `lora_up`, and diffusers' two spellings */
};

typedef struct pvg_lora_pairs {
	const struct pvg_lora_pair *pairs; /* in the order of their A tensors; there may be none */
	size_t count;
	const struct pvg_tensor *other; /* the first tensor that is no half of a pair, or NULL */
} pvg_lora_pairs;

/** Pairs the tensors of @header, which must outlive the result. Fails with PVG_EINVALID, naming
 *  the tensor, if a half lacks its partner. Shapes are not looked at. */
PVG_API PVG_MUST_USE bool pvg_lora_pairs_new(pvg_lora_pairs **out, const pvg_safetensors *header,
					     pvg_error **err);
/** The same for names in any layout; pvg_lora_pairs_new() knows PEFT's. */
PVG_API PVG_MUST_USE bool pvg_lora_pairs_in(pvg_lora_pairs **out, const pvg_safetensors *header,
					    enum pvg_lora_layout layout, pvg_error **err);
PVG_API void pvg_lora_pairs_free(pvg_lora_pairs *self);
PVG_DEFINE_AUTO(pvg_lora_pairs, pvg_lora_pairs_free)

/** Whether an option of the config is there and is neither false nor empty. */
PVG_API bool pvg_lora_sets(json_object *config, const char *option);
/** The first option that is on and is not known to leave the adapter plain LoRA; or NULL. */
PVG_API const char *pvg_lora_variant(json_object *config);
/** The first option that is on and is not known at all; or NULL. */
PVG_API const char *pvg_lora_unknown_option(json_object *config);
/** Reads `lora_alpha` of a config. False unless it is a number, finite and above 0 as an f32. */
PVG_API bool pvg_lora_alpha(double *out, json_object *config);

/** Kiln's identity of a weights file that has this plain digest: a teacher's `weights_sha256`. */
PVG_API pvg_digest pvg_lora_weights_identity(pvg_context *context, const pvg_digest *weights,
					     uint64_t size);
/** The same for a file of another name, such as the `adapter_model.bin` that vLLM also loads. */
PVG_API pvg_digest pvg_lora_file_identity(pvg_context *context, const char *name,
					  const pvg_digest *weights, uint64_t size);
/** Kiln's `content_revision`, from the plain digests of the two files. It is shown as bare hex. */
PVG_API pvg_digest pvg_lora_content_revision(pvg_context *context, const pvg_digest *weights,
					     uint64_t size, const pvg_digest *config);
/** The same for the adapter @target, whose two files are hashed unless they have been. Fails with
 *  PVG_EINVALID if one is missing. */
PVG_API PVG_MUST_USE bool pvg_lora_target_revision(pvg_digest *out, pvg_target *target,
						   pvg_error **err);

#endif
