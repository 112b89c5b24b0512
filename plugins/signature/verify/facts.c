/* The facts that trusted signatures give: of the certificate, of SLSA provenance, and of the base
 * model. */
#include "tally.h"

#include <provgate/formats/base-model.h>
#include <provgate/formats/weights.h>
#include <string.h>

#define CERTIFICATE "signature.certificate"
#define PROVENANCE "signature.provenance"

/* These members of the certificate are also facts of their own. */
static const char *const certificate_facts[] = { "signature.identity",
						 "signature.issuer",
						 "signature.repository",
						 "signature.workflow",
						 "signature.ref",
						 "signature.commit",
						 NULL };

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
	bool version_1 = g_strcmp0(from->predicate_type, SLSA_1_PREDICATE_TYPE) == 0;
	if (!version_1 && g_strcmp0(from->predicate_type, SLSA_0_2_PREDICATE_TYPE) != 0)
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
		pvg_json_set(facts, CERTIFICATE, json_object_get(signer));
	for (const char *const *fact = certificate_facts; *fact; fact++)
		copy_text(facts, *fact, signer, strchr(*fact, '.') + 1);
	json_object *provenance = provenance_of(context, from);
	if (provenance)
		pvg_json_set(facts, PROVENANCE, provenance);
	return facts;
}

/* A fact is about the model, so a signature of its README alone cannot give it. This marks the
 * files that are the model: the weights or, if none is known as such, the largest. */
static bool *find_model_files(const pvg_target *target)
{
	size_t count, largest = 0;
	const pvg_file *const *files = pvg_target_files(&count, target);
	bool *is_model = g_new0(bool, count + 1), any = false;
	for (size_t i = 0; i < count; i++) {
		is_model[i] = pvg_weights_is_weights(files[i]->path) &&
			      !g_str_has_suffix(files[i]->path, ".json");
		any |= is_model[i];
		if (files[i]->size > files[largest]->size)
			largest = i;
	}
	is_model[largest] |= !any;
	return is_model;
}

typedef struct publishing {
	tally *tally;
	bool *is_model;	  /* by file */
	GHashTable *done; /* the names of the facts that are published, or cannot be */
} publishing;

static bool covers_model(const publishing *self, const ballot *one)
{
	const GArray *covered = one->candidate->covered;
	for (size_t i = 0; i < covered->len; i++)
		if (self->is_model[g_array_index(covered, guint, i)])
			return true;
	return false;
}

/* Whether each file of the model has a signature that gives all of @facts. With @by_threshold, it
 * needs as many as one of the sets does. */
static bool are_given(const publishing *self, const char *const *facts, bool by_threshold)
{
	const struct quorum *quorum = &self->tally->quorum;
	size_t count;
	pvg_target_files(&count, self->tally->evidence->target);
	g_autofree uint64_t *by_file = tally_signers_by_file(self->tally, facts);
	for (size_t i = 0; i < count; i++) {
		bool given = !self->is_model[i];
		for (size_t set = 0; set < quorum->set_count; set++) {
			uint32_t signers =
				__builtin_popcountll(by_file[i * quorum->set_count + set]);
			given |= signers >= (by_threshold ? quorum->thresholds[set] : 1);
		}
		if (!given)
			return false;
	}
	return true;
}

/* A certificate is its issuer's word. Provenance is only that of whoever signed it. */
static bool is_given(const publishing *self, const char *fact)
{
	return are_given(self, PVG_WORDS(fact), g_str_equal(fact, PROVENANCE));
}

static bool is_asserted(pvg_check *check, const char *fact)
{
	PVG_AUTO(json_object) without = json_object_new_object();
	pvg_json_set(without, fact, NULL);
	return !pvg_check_accepts_facts(check, without);
}

/* The facts of a build that the policy cannot do without, as a list that ends with NULL. */
static GStrv find_asserted(pvg_check *check)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();
	for (const char *const *fact = certificate_facts; *fact; fact++)
		if (is_asserted(check, *fact))
			g_strv_builder_add(names, *fact);
	for (const char *const *fact = PVG_WORDS(CERTIFICATE, PROVENANCE); *fact; fact++)
		if (is_asserted(check, *fact))
			g_strv_builder_add(names, *fact);
	return g_strv_builder_end(names);
}

static bool is_each_given(const publishing *self, const char *const *facts)
{
	for (; *facts; facts++)
		if (!is_given(self, *facts))
			return false;
	return true;
}

static void publish_facts_of(const publishing *self, const ballot *one, bool always)
{
	json_object_object_foreach(one->facts, name, value) {
		if (g_hash_table_add(self->done, name) && (always || is_given(self, name)))
			pvg_check_fact(self->tally->check, name, json_object_get(value));
	}
}

/* Anyone can add a line to a file of attestations, so signatures that fail an assertion are set
 * aside. If the rest are not enough, the first gives its facts, and the assertion says what is
 * wrong. */
static void set_aside_failing(const publishing *self, const char *const *asserted)
{
	tally *all = self->tally;
	const ballot *failing = NULL;
	for (size_t i = 0; i < all->ballots->len; i++) {
		ballot *one = ballot_at(all, i);
		one->set_aside =
			ballot_counts(one) && !pvg_check_accepts_facts(all->check, one->facts);
		if (one->set_aside && !failing)
			failing = one;
	}
	if (!failing ||
	    (tally_find_signed_files(NULL, all, false) && is_each_given(self, asserted)))
		return;
	for (size_t i = 0; i < all->ballots->len; i++)
		ballot_at(all, i)->set_aside = false;
	publish_facts_of(self, failing, true);
}

static void report_unfit_facts(const publishing *self, const char *const *asserted)
{
	struct pvg_finding finding = {
		.hint = "put each kind of signer in a set of its own, under `all_of`"
	};
	if (g_strv_contains(asserted, PROVENANCE) && !is_given(self, PROVENANCE) &&
	    are_given(self, PVG_WORDS(PROVENANCE), false)) {
		finding.code = "too_few_signers";
		pvg_check_report(
			self->tally->check, &finding,
			"fewer trusted signers signed provenance than the threshold requires");
	} else if (self->tally->quorum.set_count == 1 && is_each_given(self, asserted) &&
		   !are_given(self, asserted, false) && *asserted) {
		finding.code = "split_facts";
		pvg_check_report(self->tally->check, &finding,
				 "no one signature gives all the facts that the policy asserts");
	}
}

static void publish_build(tally *all)
{
	g_autofree bool *is_model = find_model_files(all->evidence->target);
	g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
	g_auto(GStrv) asserted = find_asserted(all->check);
	const publishing self = { all, is_model, done };
	set_aside_failing(&self, (const char *const *)asserted);
	for (size_t i = 0; i < all->ballots->len; i++)
		if (ballot_counts(ballot_at(all, i)) && covers_model(&self, ballot_at(all, i)))
			publish_facts_of(&self, ballot_at(all, i), false);
	report_unfit_facts(&self, (const char *const *)asserted);
}

static json_object *base_model_of(const ballot *one)
{
	const oms_statement *model = one->candidate->signature->model;
	return model && ballot_counts(one) ? model->base_model : NULL;
}

/* The base model is compared with each trusted signer's record. With @as_fact, one that enough of
 * them signed is also published. */
static bool note_base_models(const tally *self, bool as_fact, pvg_error **err)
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
		if (as_fact && quorum_fill(NULL, &self->quorum, by_set))
			pvg_base_model_publish(self->check, record);
	}
	return true;
}

bool facts_publish(tally *self, pvg_error **err)
{
	/* Else a caller could meet the policy's assertions with a key of their own. */
	bool deciding = self->evidence->deciding == pvg_check_options(self->check);
	if (deciding)
		publish_build(self);
	return note_base_models(self, deciding, err);
}
