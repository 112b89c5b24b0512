/* A base model's directory: its shards, vocabulary, configuration, chat template and tensors.
 * A fault in it is PVG_EINVALID, and the error's path starts with the directory's name. */
#pragma once

#include <provgate/verifier.h>

#include "common/safetensors.h"
#include "common/shards.h"
#include "common/vocabulary.h"

typedef struct base_model base_model;

/** Finds the shards of @target, which must outlive the result. Hashes nothing. */
PVG_MUST_USE bool base_model_open(base_model **out, pvg_target *target, pvg_error **err);
void base_model_free(base_model *model);
PVG_DEFINE_AUTO(base_model, base_model_free)

pvg_target *base_model_target(const base_model *model);
/** Ascending by name. */
const pvg_file *const *base_model_shards(size_t *count, const base_model *model);
/** @path within the model, as a finding should name it. */
char *base_model_path(const base_model *model, const char *path);
/** Hashes the shards in one batch unless they have been. Free the array. */
PVG_MUST_USE bool base_model_hash(struct shard **out, size_t *count, base_model *model,
				  pvg_error **err);
/** The same as a shard manifest, with `aggregate_sha256`. */
PVG_MUST_USE bool base_model_manifest(json_object **out, base_model *model, pvg_error **err);
/** From tokenizer.json and, if it is there, tokenizer_config.json. */
PVG_MUST_USE bool base_model_vocabulary(struct vocabulary *out, base_model *model, pvg_error **err);
/** The parsed config.json. */
PVG_MUST_USE bool base_model_config(json_object **out, base_model *model, pvg_error **err);
/** The model's width: `vocab_size` or `text_config.vocab_size`, which must agree. */
PVG_MUST_USE bool base_model_vocab_size(uint64_t *out, base_model *model, pvg_error **err);
/** chat_template.jinja, else the string in tokenizer_config.json, with a final NUL. *@out is NULL
 *  if the model has neither. */
PVG_MUST_USE bool base_model_template(char **out, size_t *length, base_model *model,
				      pvg_error **err);
/** The tensors of all shards, which the model owns. Reads the headers at the first call. */
PVG_MUST_USE bool base_model_tensors(const struct tensor *const **out, size_t *count,
				     base_model *model, pvg_error **err);

/* For verifiers of `--with base-model=DIR`. */

/** In `claim`: opens that target once for all verifiers. *@out, which is borrowed, is NULL if
 *  there is none, and the verifier is then marked absent. */
PVG_MUST_USE bool base_model_with(base_model **out, pvg_check *check, pvg_error **err);
/** In `claim`: adds the shards to the batch. @recorded, a valid shard manifest or NULL, only
 *  finds hints. */
void base_model_want(pvg_check *check, base_model *model, json_object *recorded);
/** In `check`: reports a finding unless the shards have the @aggregate that the file @evidence
 *  records, and warns of weights beside them that are no shards. With @recorded, as above, it
 *  names the shards that differ. */
PVG_MUST_USE bool base_model_compare(pvg_check *check, base_model *model, const char *evidence,
				     const pvg_digest *aggregate, json_object *recorded,
				     pvg_error **err);
