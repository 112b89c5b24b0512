/* What the model is, what it was made from, and what it was trained on. */
#include "bom.h"

#include <string.h>

static json_object *parameters_of(json_object *model)
{
	return object_at(object_at(model, "modelCard"), "modelParameters");
}

static void describe_architecture(json_object *model, json_object *facts)
{
	static const struct {
		const char *member, *fact;
	} members[] = {
		{ "task", "model.pipeline_tag" },
		{ "architectureFamily", "model.architecture" },
		{ "modelArchitecture", "model.class" },
		{ "modelArchitecture", "adapter.peft_type" },
		{ "modelArchitecture", "model.architecture" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
		g_autofree const char **values = fact_strings(facts, members[i].fact);
		if (*values && !pvg_json_get(parameters_of(model), members[i].member))
			pvg_json_set_string(parameters_of(model), members[i].member, *values);
	}
}

/* Several pieces of evidence often name the same ancestor. */
static json_object *ancestor_named(json_object *model, GHashTable *known, const char *name,
				   const char *description)
{
	json_object *ancestor = g_hash_table_lookup(known, name);
	if (ancestor)
		return ancestor;
	ancestor = add_element(object_at(model, "pedigree"), "ancestors");
	pvg_json_set_string(ancestor, "type", "machine-learning-model");
	pvg_json_set_string(ancestor, "name", name);
	pvg_json_set_string(ancestor, "description", description);
	g_hash_table_insert(known, (void *)name, ancestor);
	return ancestor;
}

static void describe_ancestors(json_object *model, json_object *facts)
{
	static const struct {
		const char *fact, *description, *version;
	} ancestors[] = {
		{ "lineage.parent", "parent adapter" },
		{ "adapter.parent", "parent adapter" },
		{ "hf-trl.input_adapter", "parent adapter" },
		{ "lineage.base_model", "base model", "lineage.base_revision" },
		{ "adapter.base_model", "base model", "adapter.base_weights" },
		{ "hf-trl.served_model_id", "base model", "hf-trl.base_model_sha256" },
		{ "model.base_model", "base model" },
	};
	g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < G_N_ELEMENTS(ancestors); i++) {
		g_autofree const char **names = fact_strings(facts, ancestors[i].fact);
		const char *version =
			ancestors[i].version ? pvg_json_string(facts, ancestors[i].version) : NULL;
		for (const char **name = names; *name; name++) {
			if (!**name)
				continue;
			json_object *ancestor =
				ancestor_named(model, known, *name, ancestors[i].description);
			/* The schema allows a version 1,024 characters. */
			if (version && strlen(version) <= 1024 &&
			    !pvg_json_get(ancestor, "version"))
				pvg_json_set_string(ancestor, "version", version);
		}
	}
}

static json_object *add_dataset(json_object *model, const char *name, json_object *digest)
{
	json_object *dataset = add_element(parameters_of(model), "datasets");
	pvg_json_set_string(dataset, "type", "dataset");
	pvg_json_set_string(dataset, "name", name);
	if (digest)
		add_property(object_at(dataset, "contents"), "digest", digest);
	return dataset;
}

/* Each member of a bundle's dataset, with each cursor and label set under its own name. */
static void describe_contents(json_object *contents, json_object *document)
{
	if (!json_object_is_type(document, json_type_object))
		return;
	json_object_object_foreach(document, name, value) {
		add_property(contents, name, value);
		if (!json_object_is_type(value, json_type_object))
			continue;
		json_object_object_foreach(value, key, inner) {
			g_autofree char *path = g_strconcat(name, "/", key, NULL);
			add_property(contents, path, inner);
		}
	}
}

static void describe_datasets(json_object *model, json_object *facts)
{
	static const struct {
		const char *digest, *name, *document;
	} pinned[] = {
		{ "bundle.dataset_fingerprint", "bundle.dataset_fingerprint", "bundle.dataset" },
		{ "adapter.training_data", "adapter.training_data_source" },
		{ "hf-trl.ordered_corpus_sha256", "hf-trl.source_name" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(pinned); i++) {
		const char *digest = pvg_json_string(facts, pinned[i].digest);
		const char *name = pvg_json_string(facts, pinned[i].name);
		if (!digest && !name)
			continue;
		json_object *dataset = add_dataset(model, name ? name : digest,
						   pvg_json_get(facts, pinned[i].digest));
		if (pinned[i].document)
			describe_contents(object_at(dataset, "contents"),
					  pvg_json_get(facts, pinned[i].document));
	}
	g_autofree const char **declared = fact_strings(facts, "model.datasets");
	for (const char **name = declared; *name; name++)
		add_dataset(model, *name, NULL);
}

/* CycloneDX has no member for the rest, such as an adapter's rank or the hash of its lineage. A
 * list becomes one property for each of its elements. */
static void describe_facts(json_object *model, json_object *facts)
{
	json_object_object_foreach(facts, name, value) {
		add_property(model, name, value);
		for (size_t i = 0; i < pvg_json_count(value); i++)
			add_property(model, name, pvg_json_at(value, i));
	}
	static const char *const of_provenance[] = { "builder", "repository", "workflow",
						     "ref",	"commit",     "run" };
	for (size_t i = 0; i < G_N_ELEMENTS(of_provenance); i++) {
		g_autofree char *path =
			g_strconcat("signature.provenance/", of_provenance[i], NULL);
		add_property(model, path, pvg_json_get(facts, path));
	}
	json_object *signers = pvg_json_get(facts, "signature.signers");
	for (size_t i = 0; i < pvg_json_count(signers); i++) {
		json_object *signer = pvg_json_at(signers, i);
		add_property(model, "signature.signers",
			     pvg_json_get(signer,
					  pvg_json_get(signer, "identity") ? "identity" : "key"));
	}
}

void describe_model(json_object *model, json_object *facts)
{
	describe_ancestors(model, facts);
	describe_architecture(model, facts);
	describe_datasets(model, facts);
	describe_facts(model, facts);
}
