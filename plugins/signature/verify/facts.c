/* The facts that a trusted signature gives: its certificate's, and those of SLSA provenance. */
#include "verify.h"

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
