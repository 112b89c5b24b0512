/* A base model's directory: its shards, vocabulary, configuration, chat template and tensors.
 * A fault in it is PVG_EINVALID, and the error's path starts with the directory's name. */
#ifndef PROVGATE_FORMATS_BASE_MODEL_H
#define PROVGATE_FORMATS_BASE_MODEL_H

#include <provgate/operation.h>
#include <provgate/verifier.h>

#include <provgate/formats/safetensors.h>
#include <provgate/formats/shards.h>
#include <provgate/formats/vocabulary.h>

typedef struct pvg_base_model pvg_base_model;

/** Finds the shards of @target, which must outlive the result. Hashes nothing. */
PVG_API PVG_MUST_USE bool pvg_base_model_open(pvg_base_model **out, pvg_target *target,
					      pvg_error **err);
PVG_API void pvg_base_model_free(pvg_base_model *model);
PVG_DEFINE_AUTO(pvg_base_model, pvg_base_model_free)

PVG_API pvg_target *pvg_base_model_target(const pvg_base_model *model);
/** Ascending by name. */
PVG_API const pvg_file *const *pvg_base_model_shards(size_t *count, const pvg_base_model *model);
/** @path within the model, as a finding should name it. */
PVG_API char *pvg_base_model_path(const pvg_base_model *model, const char *path);
/** Hashes the shards in one batch unless they have been. Free the array. */
PVG_API PVG_MUST_USE bool pvg_base_model_hash(struct pvg_shard **out, size_t *count,
					      pvg_base_model *model, pvg_error **err);
/** The same as a shard manifest, with `aggregate_sha256`. */
PVG_API PVG_MUST_USE bool pvg_base_model_manifest(json_object **out, pvg_base_model *model,
						  pvg_error **err);
/** From tokenizer.json and, if it is there, tokenizer_config.json. */
PVG_API PVG_MUST_USE bool pvg_base_model_vocabulary(struct pvg_vocabulary *out,
						    pvg_base_model *model, pvg_error **err);
/** The parsed config.json. */
PVG_API PVG_MUST_USE bool pvg_base_model_config(json_object **out, pvg_base_model *model,
						pvg_error **err);
/** The model's width: `vocab_size` or `text_config.vocab_size`, which must agree. */
PVG_API PVG_MUST_USE bool pvg_base_model_vocab_size(uint64_t *out, pvg_base_model *model,
						    pvg_error **err);
/** chat_template.jinja, else the string in tokenizer_config.json, with a final NUL. *@out is NULL
 *  if the model has neither. */
PVG_API PVG_MUST_USE bool pvg_base_model_template(char **out, size_t *length, pvg_base_model *model,
						  pvg_error **err);
/** The tensors of all shards, which the model owns. Reads the headers at the first call. */
PVG_API PVG_MUST_USE bool pvg_base_model_tensors(const struct pvg_tensor *const **out,
						 size_t *count, pvg_base_model *model,
						 pvg_error **err);

/* For verifiers of `--with base-model=DIR`. */

/** In `claim`: opens that target once for all verifiers. *@out, which is borrowed, is NULL if
 *  there is none, and the verifier is then marked absent. */
PVG_API PVG_MUST_USE bool pvg_base_model_with(pvg_base_model **out, pvg_check *check,
					      pvg_error **err);
/** In `claim`: adds the shards to the batch. @recorded, a valid shard manifest or NULL, only
 *  finds hints. */
PVG_API void pvg_base_model_want(pvg_check *check, pvg_base_model *model, json_object *recorded);
/** In `check`: reports a finding unless the shards have the @aggregate that the file @evidence
 *  records, and warns of weights beside them that are no shards. With @recorded, as above, it
 *  names the shards that differ. */
PVG_API PVG_MUST_USE bool pvg_base_model_compare(pvg_check *check, pvg_base_model *model,
						 const char *evidence, const pvg_digest *aggregate,
						 json_object *recorded, pvg_error **err);

/** For an operation that writes evidence, and calls pvg_base_model_record(). */
#define PVG_BASE_MODEL_PARAMETER                                                    \
	PVG_PARAMETER("with", PVG_LIST, .local = true, .metavar = "base-model=DIR", \
		      .help = "also record the weights of the adapter's base model")
/** The shard manifest of the model that the call's `with` names; NULL if it names none. Fails with
 *  PVG_EINVALID if the call's `target`, without the files of @exclude, does not fit that model. */
PVG_API PVG_MUST_USE bool pvg_base_model_record(json_object **out, const struct pvg_call *call,
						const char *const *exclude, pvg_error **err);
/** For evidence that binds its tree to a base model: notes that the file @evidence
 *  records the shard @manifest, which is borrowed. A malformed one is PVG_EINVALID. */
PVG_API PVG_MUST_USE bool pvg_base_model_note(pvg_check *check, const char *evidence,
					      json_object *manifest, pvg_error **err);
/** Publishes such a @manifest as the fact adapter.base_weights. Assertions rely on that, so where a
 *  signer is required, it must be signed. */
PVG_API void pvg_base_model_publish(pvg_check *check, json_object *manifest);
/** In a `last` check: all that was so noted, as [{"evidence", "manifest"}]; or NULL. */
PVG_API json_object *pvg_base_model_notes(const pvg_check *check);

#endif
