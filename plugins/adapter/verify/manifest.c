/* adapter.manifest: the files are those that the manifest records, and it repeats the receipt. */
#include <glib.h>
#include <provgate/json.h>

#include "evidence.h"
#include <provgate/formats/execution.h>
#include <provgate/formats/kiln.h>

/* The standard names are what a runtime loads, whatever the manifest's `files` says. */
static const struct binding {
	const char *member, *file;
} bindings[] = {
	{ "safetensors_hash", PVG_ADAPTER_WEIGHTS },
	{ "config_hash", PVG_ADAPTER_CONFIG },
	{ "receipt_hash", ADAPTER_RECEIPT },
};

/* What Kiln copies from the receipt: the value at @source, unless it is blank, else @fallback. */
static const struct copy {
	const char *member, *source, *fallback;
	bool omissible;		       /* older manifests lack it */
	const struct pvg_field *shape; /* of a record in which absent and null mean the same */
} copies[] = {
	{ "adapter_name", "adapter_name" },
	{ "parent_adapter", "config/base_adapter", "adapters/base/path" },
	{ "model_config_hash", "model/config_hash", "config_hashes/model_config_hash" },
	{ "training_chat_template_hash", "tokenizer/training_chat_template_hash",
	  .omissible = true },
	{ "base_weight_shard_manifest", "model/base_weight_shard_manifest", .omissible = true },
	{ "execution_provenance", "runtime/execution_provenance", .omissible = true,
	  .shape = &pvg_execution_shape },
	{ "training_precision", "runtime/training_precision", .omissible = true },
	{ "kiln_commit", "kiln/git_commit" },
	{ "training_data_hash", "training_data/sha256" },
	{ "training_data_source", "training_data/source" },
	{ "training_data_path", "training_data/path" },
	{ "openenv_training_data", "training_data/openenv", .omissible = true,
	  .shape = &openenv_shape },
};

static const struct fact {
	const char *name, *member;
} facts[] = {
	{ "adapter.name", "adapter_name" },
	{ "adapter.parent", "parent_adapter" },
	{ "adapter.kiln_commit", "kiln_commit" },
	{ "adapter.training_data", "training_data_hash" },
	{ "adapter.training_data_source", "training_data_source" },
};

static bool claim(pvg_check *check, pvg_error **err)
{
	json_object *manifest;
	pvg_digest digest;

	pvg_check_cover(check, PVG_ADAPTER_MANIFEST, PVG_EVIDENCE);
	if (!evidence_json(&manifest, check, PVG_ADAPTER_MANIFEST, err) ||
	    !manifest_check(manifest, err))
		return evidence_blame(PVG_ADAPTER_MANIFEST, err);
	for (size_t i = 0; i < G_N_ELEMENTS(bindings); i++)
		if (pvg_json_digest(&digest, manifest, bindings[i].member))
			pvg_check_claim(check, bindings[i].file, &digest, PVG_ANY_SIZE);
	return true;
}

static bool same(const struct copy *copy, json_object *stated, json_object *recorded)
{
	PVG_AUTO(json_object) ours = pvg_kiln_ordered(stated, copy->shape);
	PVG_AUTO(json_object) theirs = pvg_kiln_ordered(recorded, copy->shape);
	return json_object_equal(ours, theirs);
}

static void compare(pvg_check *check, const struct copy *copy, json_object *manifest,
		    json_object *receipt)
{
	json_object *stated = pvg_json_get(manifest, copy->member);
	json_object *first = pvg_json_get(receipt, copy->source);
	bool usable = json_object_is_type(first, json_type_string) &&
		      pvg_kiln_check_not_blank(first, NULL);
	const char *source = usable || !copy->fallback ? copy->source : copy->fallback;
	json_object *recorded = pvg_json_get(receipt, source);

	if ((stated || !copy->omissible) && !same(copy, stated, recorded))
		evidence_differs(check, PVG_ADAPTER_MANIFEST, recorded, stated,
				 "%s differs from %s of " ADAPTER_RECEIPT, copy->member, source);
}

static bool check_manifest(pvg_check *check, pvg_error **err)
{
	json_object *manifest = evidence_peek(check, PVG_ADAPTER_MANIFEST);
	json_object *receipt = evidence_peek(check, ADAPTER_RECEIPT);

	for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
		evidence_fact(check, facts[i].name, manifest, facts[i].member);
	if (!receipt)
		return true;
	if (!pvg_json_is(receipt, "status", "success"))
		pvg_check_report(
			check,
			&(struct pvg_finding){ .code = "run_failed",
					       .path = ADAPTER_RECEIPT,
					       .expected = "success",
					       .actual = pvg_json_string(receipt, "status"),
					       .hint = "train the adapter again" },
			"the run's status is not success, and only a successful run has a "
			"manifest");
	for (size_t i = 0; i < G_N_ELEMENTS(copies); i++)
		compare(check, &copies[i], manifest, receipt);
	return true;
}

const struct pvg_verifier manifest_verifier = {
	.size = sizeof manifest_verifier,
	.id = "adapter.manifest",
	.description = "the weights, config and receipt are those that the manifest records",
	.caveat =
		"an unsigned manifest names no author: whoever can change the files can rewrite it",
	.files = PVG_WORDS(PVG_ADAPTER_MANIFEST),
	.claim = claim,
	.check = check_manifest,
};
