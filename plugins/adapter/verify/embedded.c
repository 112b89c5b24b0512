/* adapter.provenance and adapter.openenv: the records embedded in the manifest and the receipt. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"

/* The manifest comes first, so that its facts stand. */
static const struct embedding *const embeddings[] = { &manifest_embedding, &receipt_embedding };

static bool check_provenance(pvg_check *check, pvg_error **err)
{
	bool applies = false;

	for (size_t i = 0; i < G_N_ELEMENTS(embeddings); i++) {
		const struct embedding *where = embeddings[i];
		json_object *document = evidence_peek(check, where->file);
		json_object *shards = pvg_json_get(document, where->shards);
		json_object *execution = pvg_json_get(document, where->execution);
		pvg_error *error = NULL;

		if (embedded_check(pvg_check_context(check), document, where, &error)) {
			evidence_fact(check, "adapter.base_weights", shards, "aggregate_sha256");
			evidence_fact(check, "adapter.vocabulary", execution,
				      "model/tokenizer_vocab_sha256");
			evidence_fact(check, "adapter.backend", execution, "backend/name");
			evidence_fact(check, "adapter.source_dirty", execution,
				      "build/source_dirty");
			applies |= shards || execution;
			continue;
		}
		applies = true;
		evidence_blame(where->file, &error);
		if (!pvg_check_absorb(check, &error, err))
			return false;
	}
	if (!applies)
		pvg_check_absent(check);
	return true;
}

static bool check_openenv(pvg_check *check, pvg_error **err)
{
	bool applies = false;

	for (size_t i = 0; i < G_N_ELEMENTS(embeddings); i++) {
		const struct embedding *where = embeddings[i];
		json_object *document = evidence_peek(check, where->file);
		json_object *summary = pvg_json_get(document, where->openenv);

		if (!openenv_check(document, where, err))
			return evidence_blame(where->file, err);
		evidence_fact(check, "adapter.openenv_groups", summary, "groups");
		evidence_fact(check, "adapter.openenv_rollouts", summary, "rollouts");
		applies |= summary != NULL;
	}
	if (!applies)
		pvg_check_absent(check);
	return true;
}

const struct pvg_verifier provenance_verifier = {
	.size = sizeof provenance_verifier,
	.id = "adapter.provenance",
	.description = "the base-weight, execution and precision records are sound",
	.caveat = "the recorded base weights are compared with real ones only under --with "
		  "base-model=DIR",
	.files = PVG_WORDS(PVG_ADAPTER_MANIFEST, ADAPTER_RECEIPT),
	.check = check_provenance,
};

const struct pvg_verifier openenv_verifier = {
	.size = sizeof openenv_verifier,
	.id = "adapter.openenv",
	.description = "the summary of the OpenEnv corpus adds up",
	.caveat = "the OpenEnv corpus itself is not read",
	.files = PVG_WORDS(PVG_ADAPTER_MANIFEST, ADAPTER_RECEIPT),
	.check = check_openenv,
};
