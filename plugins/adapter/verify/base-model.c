/* adapter.base-model: the adapter was trained on the model given as `--with base-model=DIR`. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"
#include "modules.h"
#include <provgate/formats/base-model.h>

#define COMPARED_FACT "adapter.base_weights_compared"

/* A record about the base model, from the manifest if that has it, else from the receipt. */
struct record {
	const char *file;
	json_object *value;
};

static bool find_records(struct record *shards, struct record *execution, pvg_check *check,
			 pvg_error **err)
{
	const struct embedding *const embeddings[] = { &receipt_embedding, &manifest_embedding };

	*shards = *execution = (struct record){ 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(embeddings); i++) {
		const struct embedding *where = embeddings[i];
		json_object *document, *value;

		if (!evidence_json(&document, check, where->file, err) ||
		    !embedded_check(pvg_check_context(check), document, where, err))
			return evidence_blame(where->file, err);
		if ((value = pvg_json_get(document, where->shards)))
			*shards = (struct record){ where->file, value };
		if ((value = pvg_json_get(document, where->execution)))
			*execution = (struct record){ where->file, value };
	}
	return true;
}

static bool holds_adapter(pvg_check *check)
{
	if (*pvg_check_place(check))
		return evidence_has(check, evidence_weights(check));
	return evidence_has(check, PVG_ADAPTER_CONFIG) || evidence_has(check, PVG_ADAPTER_WEIGHTS);
}

static bool claim(pvg_check *check, pvg_error **err)
{
	struct record shards, execution;
	pvg_base_model *model;

	if (!holds_adapter(check))
		return true;
	if (!pvg_base_model_with(&model, check, err) ||
	    (model && !find_records(&shards, &execution, check, err)))
		return false;
	if (model && shards.value)
		pvg_base_model_want(check, model, shards.value);
	return true;
}

/* Holds the model to every record of its weights: Kiln's, a lock's and the signatures'. */
static bool compare_weights(bool *recorded, pvg_check *check, pvg_base_model *model,
			    const struct record *kilns, pvg_error **err)
{
	json_object *notes = pvg_base_model_notes(check);
	pvg_digest aggregate, compared = { 0 };

	*recorded = false;
	for (size_t i = 0; i <= pvg_json_count(notes); i++) {
		json_object *note = pvg_json_at(notes, i);
		const struct record shards =
			note ? (struct record){ pvg_json_string(note, "evidence"),
						pvg_json_get(note, "manifest") }
			     : *kilns;

		if (!pvg_json_digest(&aggregate, shards.value, "aggregate_sha256") ||
		    pvg_digest_equal(&aggregate, &compared))
			continue;
		*recorded = true;
		compared = aggregate;
		if (!pvg_base_model_compare(check, model, shards.file, &aggregate, shards.value,
					    err))
			return false;
	}
	return true;
}

/* A lock or a signature speaks for the whole tree, and is compared at its top, first. */
static bool tree_is_bound(const pvg_check *check)
{
	PVG_AUTO(json_object) facts = pvg_check_facts(check);

	return pvg_json_get(facts, COMPARED_FACT) != NULL;
}

static void warn_of_no_record(pvg_check *check)
{
	/* An HF/TRL run records its weights in the export manifest, which has its own verifier. */
	if (evidence_has(check, "kiln_hf_export.json"))
		return;
	pvg_check_report(
		check,
		&(struct pvg_finding){
			.code = "no_base_weights", .hint = BIND_HINT, .warning = true },
		"the adapter records no base weights, so nothing shows that it was trained on "
		"these; any model of the same shape would pass");
}

static void compare_digest(pvg_check *check, const struct record *execution, const char *member,
			   const pvg_digest *actual, bool warning, const char *message)
{
	const struct pvg_finding finding = { .code = "other_tokenizer",
					     .path = execution->file,
					     .expected = pvg_json_string(execution->value, member),
					     .actual = PVG_DIGEST_TEXT(actual),
					     .hint = OTHER_MODEL,
					     .warning = warning };

	if (finding.expected && !g_str_equal(finding.expected, finding.actual))
		pvg_check_report(check, &finding, "%s", message);
}

static bool compare_tokenizer(pvg_check *check, pvg_base_model *model,
			      const struct record *execution, pvg_error **err)
{
	g_autofree char *template = NULL;
	struct pvg_vocabulary vocabulary;
	size_t length = 0;

	if (!pvg_base_model_vocabulary(&vocabulary, model, err) ||
	    !pvg_base_model_template(&template, &length, model, err))
		return false;
	compare_digest(check, execution, "model/tokenizer_vocab_sha256", &vocabulary.plain, false,
		       "the base model's tokenizer has another vocabulary than the recorded one");
	pvg_digest digest = pvg_sha256(pvg_check_context(check), template ? template : "", length);
	if (template)
		compare_digest(check, execution, "model/chat_template_sha256", &digest, true,
			       "the base model has another chat template than the recorded one");
	return true;
}

static bool check_base_model(pvg_check *check, pvg_error **err)
{
	const bool nested = *pvg_check_place(check);
	struct record shards, execution;
	pvg_error *error = NULL;
	pvg_base_model *model;
	bool recorded;

	if (!holds_adapter(check) && !pvg_base_model_notes(check)) {
		pvg_check_absent(check);
		return true;
	}
	if (!pvg_base_model_with(&model, check, err))
		return false;
	if (!model)
		return true;
	if (!find_records(&shards, &execution, check, err) ||
	    !compare_weights(&recorded, check, model, &shards, err))
		return false;
	if (recorded && !nested)
		pvg_check_fact(check, COMPARED_FACT, json_object_new_boolean(true));
	if (!recorded && nested)
		recorded = tree_is_bound(check);
	if (!recorded)
		warn_of_no_record(check);
	if (execution.value && !compare_tokenizer(check, model, &execution, &error) &&
	    !pvg_check_absorb(check, &error, err))
		return false;
	return !holds_adapter(check) || fit_check(check, model, recorded, err);
}

const struct pvg_verifier base_model_verifier = {
	.size = sizeof base_model_verifier,
	.id = "adapter.base-model",
	.description = "the adapter was trained on the model given as --with base-model=DIR",
	.caveat = "the base weights that an adapter records are its trainer's word",
	.files = PVG_WORDS(PVG_ADAPTER_CONFIG, PVG_ADAPTER_WEIGHTS, PVG_LOCK_FILE,
			   PVG_SIGNATURE_FILE),
	.subdirectories = true,
	.last = true, /* when it is known whose signatures count */
	.added_codes = PVG_WORDS("saved_module_absent", "saved_module_differs", "text_model_only",
				 "vocabulary_resized", "other_names"),
	.claim = claim,
	.check = check_base_model,
	.with = PVG_WORDS("base-model"),
};
