/* What the adapter verifiers share: each file of a target is parsed once for all of them. */
#pragma once

#include <provgate/verifier.h>

#include "adapter/format/records.h"

#define RESTORE_HINT "restore the file that training wrote"

extern const struct pvg_verifier structure_verifier, manifest_verifier, receipt_verifier,
	provenance_verifier, openenv_verifier, canary_verifier, base_model_verifier,
	diffusion_verifier;

/** The JSON object in the file @path, borrowed; *@out is NULL if there is no such file. */
PVG_MUST_USE bool evidence_json(json_object **out, pvg_check *check, const char *path,
				pvg_error **err);
/** The same, but NULL also if it cannot be read, which the file's own verifier reports. */
json_object *evidence_peek(pvg_check *check, const char *path);
/** The receipt with what its rows add up to, once it has been read as above. */
const pvg_ingestion *evidence_ingestion(const pvg_check *check);

/** PEFT's name for the weights, or MLX's. */
const char *evidence_weights(pvg_check *check);
/** The header of any safetensors file of the check's target; borrowed. */
PVG_MUST_USE bool evidence_header_of(const pvg_safetensors **out, pvg_check *check,
				     const pvg_file *file, pvg_error **err);
/** The header of the weights, and their LoRA pairs; both borrowed. */
PVG_MUST_USE bool evidence_header(const pvg_safetensors **out, pvg_check *check, pvg_error **err);
PVG_MUST_USE bool evidence_pairs(const pvg_lora_pairs **out, pvg_check *check, pvg_error **err);

bool evidence_has(const pvg_check *check, const char *path);
/** Whether the LoRA rules apply: there is a manifest, or the config names no other method. */
bool evidence_is_lora(const pvg_check *check, json_object *config);

/** Names the file in *@err and, unless it has one, gives it the hint to restore that. False. */
bool evidence_blame(const char *path, pvg_error **err);
/** Publishes the value at @path of @document, unless it is null or empty text. */
void evidence_fact(pvg_check *check, const char *fact, json_object *document, const char *path);
/** Reports that @path has @actual where @expected should be, each printed as JSON. */
PVG_PRINTF(5, 6)
void evidence_differs(pvg_check *check, const char *path, json_object *expected,
		      json_object *actual, const char *format, ...);
