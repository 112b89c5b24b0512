/* The facts that trusted signatures give: of the certificate, of SLSA provenance, and of the base
 * model. */
#include "tally.h"

#include <provgate/formats/base-model.h>
#include <provgate/formats/weights.h>

#define SLSA_1 "https://slsa.dev/provenance/v1"
#define SLSA_0_2 "https://slsa.dev/provenance/v0.2"

/* Where each version of the predicate keeps what policies most often ask about. */
static const struct {
	const char *name, *in_version_1, *in_version_0_2;
} provenance_members[] = {
	{ "builder", "runDetails/builder/id", "builder/id" },
	{ "build_type", "buildDefinition/buildType", "buildType" },
	{ "repository", "buildDefinition/externalParameters/workflow/repository",
	  "invocation/configSource/uri" },
	{ "workflow", "buildDefinition/externalParameters/workflow/path",
	  "invocation/configSource/entryPoint" },
	{ "ref", "buildDefinition/externalParameters/workflow/ref",
	  "invocation/environment/github_ref" },
	{ "run", "runDetails/metadata/invocationId", "metadata/buildInvocationId" },
};

static void copy_text(json_object *to, const char *name, json_object *from, const char *path)
{
	const char *text = pvg_json_string(from, path);
	if (text)
		pvg_json_set_string(to, name, text);
}

static json_object *provenance_of(pvg_context *context, const struct signature *from)
{
	bool version_1 = g_strcmp0(from->predicate_type, SLSA_1) == 0;
	if (!version_1 && g_strcmp0(from->predicate_type, SLSA_0_2) != 0)
		return NULL;
	PVG_AUTO(json_object) predicate = signature_predicate(from);
	/* Facts are stored with the report, in canonical form. */
	if (!predicate || !pvg_json_canonical(NULL, NULL, NULL, context, predicate, NULL))
		return NULL;

	json_object *provenance = json_object_new_object();
	pvg_json_set_string(provenance, "type", from->predicate_type);
	for (size_t i = 0; i < G_N_ELEMENTS(provenance_members); i++)
		copy_text(provenance, provenance_members[i].name, predicate,
			  version_1 ? provenance_members[i].in_version_1
				    : provenance_members[i].in_version_0_2);
	json_object *sources = pvg_json_get(predicate, "buildDefinition/resolvedDependencies");
	if (version_1)
		copy_text(provenance, "commit", pvg_json_at(sources, 0), "digest/gitCommit");
	else
		copy_text(provenance, "commit", predicate, "invocation/configSource/digest/sha1");
	pvg_json_set(provenance, "predicate", pvg_steal(&predicate));
	return provenance;
}

json_object *facts_of(pvg_context *context, const struct signature *from, json_object *signer)
{
	json_object *facts = json_object_new_object();
	if (pvg_json_get(signer, "identity"))
		pvg_json_set(facts, "signature.certificate", json_object_get(signer));
	for (const char *const *name =
		     PVG_WORDS("identity", "issuer", "repository", "workflow", "ref", "commit");
	     *name; name++) {
		g_autofree char *fact = g_strconcat("signature.", *name, NULL);
		copy_text(facts, fact, signer, *name);
	}
	json_object *provenance = provenance_of(context, from);
	if (provenance)
		pvg_json_set(facts, "signature.provenance", provenance);
	return facts;
}

static bool holds_weights(const pvg_file *file)
{
	return pvg_weights_is_weights(file->path) && !g_str_has_suffix(file->path, ".json");
}

static bool covers_weights(const tally *self, const ballot *one)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->evidence->target);
	for (size_t i = 0; i < one->candidate->covered->len; i++)
		if (holds_weights(files[g_array_index(one->candidate->covered, guint, i)]))
			return true;
	return false;
}

/* A fact is about the model, so a signature of its README alone cannot give it. */
static bool is_given_for_weights(const tally *self, const char *fact)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->evidence->target);
	g_autofree bool *given = g_new0(bool, count);
	bool any = false;
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		if (!ballot_counts(one) || !json_object_object_get(one->facts, fact))
			continue;
		for (size_t j = 0; j < one->candidate->covered->len; j++)
			given[g_array_index(one->candidate->covered, guint, j)] = true;
		any = true;
	}
	for (size_t i = 0; i < count; i++)
		if (!given[i] && holds_weights(files[i]))
			return false;
	return any;
}

static void publish_facts_of(const tally *self, const ballot *one, GHashTable *done)
{
	json_object_object_foreach(one->facts, name, value) {
		if (g_hash_table_add(done, name) && is_given_for_weights(self, name))
			pvg_check_fact(self->check, name, json_object_get(value));
	}
}

/* Anyone can add a line to a file of attestations, so one signature must satisfy the signer and the
 * assertions together. Those that fail an assertion are set aside, if the rest are enough and give
 * the same facts. If not, the failing one gives the facts, and the assertion says what is wrong. */
static void publish_build(tally *self)
{
	const ballot *failing = NULL;
	for (size_t i = 0; i < self->ballots->len; i++) {
		ballot *one = ballot_at(self, i);
		one->set_aside =
			ballot_counts(one) && !pvg_check_accepts_facts(self->check, one->facts);
		failing = !failing && one->set_aside ? one : failing;
	}
	bool replaced = !failing || tally_find_signed_files(NULL, self, false);
	if (failing) {
		json_object_object_foreach(failing->facts, name, value)
			replaced = replaced && value && is_given_for_weights(self, name);
	}

	g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
	if (!replaced) {
		for (size_t i = 0; i < self->ballots->len; i++)
			ballot_at(self, i)->set_aside = false;
		publish_facts_of(self, failing, done);
	}
	/* Of one name the first counts, so the signatures of weights go first. */
	for (size_t i = 0; i < self->ballots->len; i++)
		if (ballot_counts(ballot_at(self, i)) && covers_weights(self, ballot_at(self, i)))
			publish_facts_of(self, ballot_at(self, i), done);
	for (size_t i = 0; i < self->ballots->len; i++)
		if (ballot_counts(ballot_at(self, i)))
			publish_facts_of(self, ballot_at(self, i), done);
}

static json_object *base_model_of(const ballot *one)
{
	const oms_statement *model = one->candidate->signature->model;
	return model && ballot_counts(one) ? model->base_model : NULL;
}

/* The base model is held to any trusted signer's record, but only one that enough signed is a fact.
 */
static bool publish_base_model(const tally *self, pvg_error **err)
{
	for (size_t i = 0; i < self->ballots->len; i++) {
		json_object *record = base_model_of(ballot_at(self, i));
		if (!record)
			continue;
		if (!pvg_base_model_note(self->check, ballot_at(self, i)->candidate->source->name,
					 record, err))
			return false;
		const char *aggregate = pvg_json_string(record, "aggregate_sha256");
		uint64_t by_set[MAX_SETS + 1] = { 0 };
		for (size_t j = 0; j < self->ballots->len; j++)
			if (pvg_json_is(base_model_of(ballot_at(self, j)), "aggregate_sha256",
					aggregate))
				tally_add_signers(by_set, self, ballot_at(self, j));
		if (quorum_fill(NULL, &self->quorum, by_set))
			pvg_base_model_publish(self->check, record);
	}
	return true;
}

bool facts_publish(tally *self, pvg_error **err)
{
	publish_build(self);
	return publish_base_model(self, err);
}
