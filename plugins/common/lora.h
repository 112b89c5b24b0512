/* An adapter's standard files, the LoRA pairs in its weights, and its content revision. */
#pragma once

#include <glib.h>

#include "common/safetensors.h"

#define ADAPTER_CONFIG "adapter_config.json"
#define ADAPTER_WEIGHTS "adapter_model.safetensors"
#define ADAPTER_MANIFEST "adapter_manifest.json"

/* What PEFT puts before the name of a module of the base model. */
#define PEFT_PREFIX "base_model.model."

struct lora_pair {
	const char *module; /* the names' stem, without a leading `base_model.model.` */
	const struct tensor *a, *b;
	bool embedding; /* `lora_embedding_A` and `_B`, not `lora_A.weight` and `lora_B.weight` */
};

typedef struct lora_pairs {
	const struct lora_pair *pairs; /* in the order of their A tensors; there may be none */
	size_t count;
	const struct tensor *other; /* the first tensor that is no half of a pair, or NULL */
} lora_pairs;

/** Pairs the tensors of @header, which must outlive the result. Fails with PVG_EINVALID, naming
 *  the tensor, if a half lacks its partner. Shapes are not looked at. */
PVG_MUST_USE bool lora_pairs_new(lora_pairs **out, const safetensors *header, pvg_error **err);
void lora_pairs_free(lora_pairs *self);
PVG_DEFINE_AUTO(lora_pairs, lora_pairs_free)

/** Whether an option of the config is there and is neither false nor empty. */
bool config_sets(json_object *config, const char *option);
/** The first option that is on and is not known to leave the adapter plain LoRA; or NULL. */
const char *config_variant(json_object *config);
/** The first option that is on and is not known at all; or NULL. */
const char *config_unknown_option(json_object *config);
/** The strings of a `target_modules` array, borrowed, as a set that no choice of them slows. */
GTree *config_targets(json_object *config);
/** Reads `lora_alpha` of a config. False unless it is a number, finite and above 0 as an f32. */
bool lora_alpha(double *out, json_object *config);

/** Kiln's identity of a weights file that has this plain digest: a teacher's `weights_sha256`. */
pvg_digest lora_weights_identity(pvg_context *context, const pvg_digest *weights, uint64_t size);
/** The same for a file of another name, such as the `adapter_model.bin` that vLLM also loads. */
pvg_digest lora_file_identity(pvg_context *context, const char *name, const pvg_digest *weights,
			      uint64_t size);
/** Kiln's `content_revision`, from the plain digests of the two files. It is shown as bare hex. */
pvg_digest lora_content_revision(pvg_context *context, const pvg_digest *weights, uint64_t size,
				 const pvg_digest *config);
/** The same for the adapter @target, whose two files are hashed unless they have been. Fails with
 *  PVG_EINVALID if one is missing. */
PVG_MUST_USE bool lora_target_revision(pvg_digest *out, pvg_target *target, pvg_error **err);
