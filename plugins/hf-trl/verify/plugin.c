/* verifier-hf-trl.so: the checks of handoff.h as verifiers, and the facts that they publish. */
#include <glib.h>
#include <provgate.h>

#include "hf-trl/format/handoff.h"
#include <provgate/formats/base-model.h>

#define KEPT "hf-trl.handoff"
#define SHARDS "model/base_weight_shard_manifest"

struct fact {
	const char *name, *path;
};

static void release(void *self)
{
	handoff_free(self);
}

/* What the verifiers of one target share; NULL if the export manifest is at fault. */
static handoff *kept(const pvg_check *check)
{
	return pvg_check_kept(check, KEPT);
}

/* In `claim`: marks the verifier absent unless the target is one of @kinds. */
static bool applies(pvg_check *check, unsigned kinds)
{
	if (handoff_kind_of(pvg_check_target(check)) & kinds)
		return true;
	pvg_check_absent(check);
	return false;
}

/* In `claim`. A bad manifest fails every verifier that needs it, so that none passes unchecked
 * where a policy has switched hf-trl.export off. */
static handoff *enter(pvg_check *check, pvg_error **err)
{
	handoff *self = kept(check);

	if (!self && handoff_open(&self, pvg_check_target(check), err))
		pvg_check_keep(check, KEPT, self, release);
	return self;
}

static void publish(pvg_check *check, json_object *document, const struct fact *facts)
{
	for (; facts->name; facts++)
		if (pvg_json_get(document, facts->path))
			pvg_check_fact(check, facts->name,
				       json_object_get(pvg_json_get(document, facts->path)));
}

static void claim_files(pvg_check *check, const handoff *self, bool of_result)
{
	pvg_digest digest;
	uint64_t size;

	for (const struct handoff_file *file = handoff_files; file->path; file++)
		if (file->of_result == of_result && handoff_declares(&digest, &size, self, file))
			pvg_check_claim(check, file->path, &digest, size);
}

static bool claim_export(pvg_check *check, pvg_error **err)
{
	static const struct fact facts[] = {
		{ "hf-trl.task", "task" },
		{ "hf-trl.export_sha256", "export_sha256" },
		{ "hf-trl.served_model_id", "model/served_model_id" },
		{ "hf-trl.base_model_sha256", SHARDS "/aggregate_sha256" },
		{ "hf-trl.source_name", "data/source_name" },
		{ "hf-trl.row_count", "data/row_count" },
		{ "hf-trl.rows_rejected", "data/sft_selection/rows_rejected" },
		{ "hf-trl.ordered_corpus_sha256", "data/ordered_corpus_sha256" },
		{ "hf-trl.input_adapter", "input_adapter/name" },
		{ NULL },
	};
	const handoff *self = enter(check, err);

	pvg_check_cover(check, EXPORT_MANIFEST, PVG_EVIDENCE);
	if (!self)
		return false;
	claim_files(check, self, false);
	pvg_check_fact(check, "hf-trl.kind", json_object_new_string(handoff_kind_name(self->kind)));
	publish(check, self->export, facts);
	return true;
}

static bool check_export(pvg_check *check, pvg_error **err)
{
	pvg_error *error = NULL;

	return (handoff_check_layout(kept(check), &error) ||
		pvg_check_absorb(check, &error, err)) &&
	       handoff_check_vocabulary(kept(check), err);
}

static bool claim_corpus(pvg_check *check, pvg_error **err)
{
	if (!applies(check, HANDOFF_WITH_CORPUS))
		return true;
	if (!enter(check, err))
		return false;
	handoff_start_corpus(kept(check));
	return true;
}

static bool check_corpus(pvg_check *check, pvg_error **err)
{
	return handoff_check_corpus(kept(check), err);
}

static bool claim_result(pvg_check *check, pvg_error **err)
{
	static const struct fact facts[] = {
		{ "hf-trl.result_sha256", "result_sha256" },
		{ "hf-trl.trainer", "trainer" },
		{ "hf-trl.effective_config", "effective_config" },
		{ NULL },
	};

	if (!applies(check, HANDOFF_WITH_RESULT))
		return true;
	pvg_check_cover(check, RESULT_MANIFEST, PVG_EVIDENCE);

	handoff *self = enter(check, err);
	if (!self || !handoff_read_result(self, err))
		return false;
	claim_files(check, self, true);
	publish(check, self->result, facts);
	pvg_check_fact(check, "hf-trl.used_exported_reference_script",
		       json_object_new_boolean(documents_same_script(self->result, self->export)));
	return true;
}

static bool claim_peft(pvg_check *check, pvg_error **err)
{
	return !applies(check, HANDOFF_ENVELOPE) || enter(check, err);
}

static bool check_peft(pvg_check *check, pvg_error **err)
{
	return handoff_check_peft(kept(check), err);
}

static bool claim_import(pvg_check *check, pvg_error **err)
{
	static const struct fact facts[] = {
		{ "hf-trl.adapter_name", "adapter_name" },
		{ "hf-trl.import_sha256", "import_sha256" },
		{ NULL },
	};

	if (!applies(check, HANDOFF_IMPORTED))
		return true;
	pvg_check_cover(check, IMPORT_RECEIPT, PVG_EVIDENCE);

	handoff *self = enter(check, err);
	if (!self || !handoff_read_receipt(self, err))
		return false;
	publish(check, self->receipt, facts);
	return true;
}

static bool claim_base_model(pvg_check *check, pvg_error **err)
{
	pvg_base_model *model;

	if (!pvg_base_model_with(&model, check, err))
		return false;
	if (!model)
		return true;
	if (!enter(check, err))
		return false;
	pvg_base_model_want(check, model, pvg_json_get(kept(check)->export, SHARDS));
	return true;
}

static void compare_digest(pvg_check *check, const char *member, const pvg_digest *actual,
			   const char *what, bool warning)
{
	const char *recorded = pvg_json_string(kept(check)->export, member);

	if (!g_str_equal(recorded, PVG_DIGEST_TEXT(actual)))
		pvg_check_report(check,
				 &(struct pvg_finding){ .code = "other_base_model",
							.path = EXPORT_MANIFEST,
							.expected = recorded,
							.actual = PVG_DIGEST_TEXT(actual),
							.hint = "use the model that was exported",
							.warning = warning },
				 "the base model has another %s than the export records", what);
}

static bool check_base_model(pvg_check *check, pvg_error **err)
{
	json_object *shards = pvg_json_get(kept(check)->export, SHARDS);
	g_autofree char *template = NULL;
	struct pvg_vocabulary vocabulary;
	pvg_digest digest = { 0 };
	pvg_base_model *model;
	size_t length;

	pvg_json_digest(&digest, shards, "aggregate_sha256");
	if (!pvg_base_model_with(&model, check, err) ||
	    !pvg_base_model_compare(check, model, EXPORT_MANIFEST, &digest, shards, err) ||
	    !pvg_base_model_vocabulary(&vocabulary, model, err) ||
	    !pvg_base_model_template(&template, &length, model, err))
		return false;
	compare_digest(check, "model/tokenizer_vocab_sha256", &vocabulary.plain, "vocabulary",
		       false);
	/* A runtime may be given a template of its own, so the directory's does not decide. */
	if (template) {
		digest = pvg_sha256(pvg_check_context(check), template, length);
		compare_digest(check, "model/chat_template/sha256", &digest, "chat template", true);
	}
	return true;
}

/* Any of the three marks a handoff, so that removing one cannot make the others go unread. */
static const char *const documents[] = { EXPORT_MANIFEST, RESULT_MANIFEST, IMPORT_RECEIPT, NULL };

#define VERIFIER(...)                                                            \
	(&(const struct pvg_verifier){ sizeof(struct pvg_verifier), __VA_ARGS__, \
				       .files = documents })

static const struct pvg_verifier *const verifiers[] = {
	VERIFIER("hf-trl.export",
		 "the export manifest is intact, and the files are exactly its own",
		 "an unsigned export manifest names no author: whoever edits it can compute its "
		 "digest again",
		 .claim = claim_export, .check = check_export),
	VERIFIER("hf-trl.corpus", "every row is well formed and is the one that the export records",
		 "no row is rendered or tokenized, so token ids are not shown to match the text",
		 .claim = claim_corpus, .check = check_corpus),
	VERIFIER("hf-trl.result", "the trainer's result is intact and belongs to this export",
		 "a result is the trainer's own statement, not proof that the corpus gave these "
		 "weights",
		 .claim = claim_result),
	VERIFIER("hf-trl.peft", "an envelope's LoRA tensors fit the exported model",
		 .claim = claim_peft, .check = check_peft),
	VERIFIER("hf-trl.import", "the import receipt is intact and agrees with both manifests",
		 .claim = claim_import),
	VERIFIER("hf-trl.base-model", "--with base-model has the exported weights and vocabulary",
		 .claim = claim_base_model, .check = check_base_model,
		 .with = PVG_WORDS("base-model")),
	NULL,
};

PVG_PLUGIN(.description = "HF/TRL exports, completed runs, envelopes and imported adapters",
	   .verifiers = verifiers);
