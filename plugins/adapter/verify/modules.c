/* Finds an adapter's modules in a checkpoint. An adapter names modules as they are once loaded,
 * which is not always how the checkpoint names them. The common renamings are followed here, and
 * fit.c pairs the rest by shape. */
#include "modules.h"

#include <glib.h>
#include <provgate/json.h>

struct module_index {
	GHashTable *modules; /* name -> tensor */
	GHashTable *bodies;  /* the same, without the first part of each name */
	GHashTable *tensors; /* by their own names */
	GHashTable *roots;   /* the first part of each of the checkpoint's names */
	bool any_head;	     /* the model may have been loaded with another head, or with none */
};

/* A checkpoint's prefix, and what it becomes; with @beside, only in a model that has that root. */
static const struct prefix_change {
	const char *stored, *loaded, *beside;
} prefix_changes[] = {
	/* A multimodal checkpoint loaded as a text model, as Kiln does. */
	{ "model.language_model.", "model." },
	{ "language_model.model.", "model." },
	{ "mtp.", "model.mtp." },
	/* Multimodal checkpoints from before Transformers 4.52, loaded by it or a later one. */
	{ "language_model.model.", "model.language_model." },
	{ "language_model.lm_head", "lm_head" },
	{ "vision_tower.", "model.vision_tower." },
	{ "multi_modal_projector.", "model.multi_modal_projector." },
	{ "visual.", "model.visual." },
	{ "model.", "model.language_model.", "visual" },
};

static const char *const embeddings[] = { "embed_tokens", "wte", "word_embeddings", "shared",
					  NULL };

static char *root_of(const char *name)
{
	return g_strndup(name, strcspn(name, "."));
}

static bool is_weight(const struct pvg_tensor *tensor)
{
	return g_str_has_suffix(tensor->name, ".weight");
}

/* The first to take a name keeps it, except that a module's weight outranks its other tensors. */
static void add_name(GHashTable *modules, const char *name, const struct pvg_tensor *tensor)
{
	const struct pvg_tensor *holder = g_hash_table_lookup(modules, name);

	if (!holder || (is_weight(tensor) && !is_weight(holder)))
		g_hash_table_insert(modules, g_strdup(name), (void *)tensor);
}

static void add_alias(module_index *index, const char *prefix, const char *rest,
		      const struct pvg_tensor *tensor)
{
	g_autoptr(GString) name = g_string_append(g_string_new(prefix), rest);

	add_name(index->modules, name->str, tensor);
	/* Kiln files the projections of linear attention under self_attn too. */
	if (g_string_replace(name, ".linear_attn.", ".self_attn.", 1))
		add_name(index->modules, name->str, tensor);
}

char *module_of(const struct pvg_tensor *tensor)
{
	const char *dot = strrchr(tensor->name, '.');

	return g_strndup(tensor->name, dot ? (size_t)(dot - tensor->name) : strlen(tensor->name));
}

static bool is_embedding(const char *module)
{
	for (const char *const *name = embeddings; *name; name++)
		if (g_str_has_suffix(module, *name))
			return true;
	return false;
}

bool module_is_vocabulary(const char *module)
{
	return is_embedding(module) || g_str_has_suffix(module, "lm_head");
}

static void add_aliases(module_index *index, const struct pvg_tensor *tensor)
{
	g_autofree char *module = module_of(tensor);
	const char *dot = strchr(module, '.');

	add_alias(index, "", module, tensor);
	/* A head that is tied to the embeddings is not stored. */
	if (is_embedding(module))
		add_name(index->modules, "lm_head", tensor);
	/* LlamaModel's names lack the `model.` of LlamaForCausalLM. */
	if (index->any_head && dot)
		add_name(index->bodies, dot + 1, tensor);
	for (size_t i = 0; i < G_N_ELEMENTS(prefix_changes); i++) {
		const struct prefix_change *rule = &prefix_changes[i];

		if (g_str_has_prefix(module, rule->stored) &&
		    (!rule->beside || g_hash_table_contains(index->roots, rule->beside)))
			add_alias(index, rule->loaded, module + strlen(rule->stored), tensor);
	}
}

bool task_generates(json_object *config)
{
	return pvg_json_is(config, "task_type", "CAUSAL_LM") ||
	       pvg_json_is(config, "task_type", "SEQ_2_SEQ_LM");
}

module_index *module_index_new(const struct pvg_tensor *const *tensors, size_t count,
			       json_object *config)
{
	module_index *index = g_new(module_index, 1);

	index->any_head = !task_generates(config);
	index->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	index->bodies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	index->tensors = g_hash_table_new(g_str_hash, g_str_equal);
	index->roots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 0; i < count; i++) {
		g_autofree char *module = module_of(tensors[i]);

		g_hash_table_insert(index->tensors, (void *)tensors[i]->name, (void *)tensors[i]);
		add_name(index->modules, module, tensors[i]);
		g_hash_table_add(index->roots, root_of(module));
	}
	for (size_t i = 0; i < count; i++)
		add_aliases(index, tensors[i]);
	return index;
}

void module_index_free(module_index *index)
{
	if (!index)
		return;
	g_hash_table_unref(index->modules);
	g_hash_table_unref(index->bodies);
	g_hash_table_unref(index->tensors);
	g_hash_table_unref(index->roots);
	g_free(index);
}

const struct pvg_tensor *module_index_find(const module_index *index, const char *module)
{
	const struct pvg_tensor *tensor = g_hash_table_lookup(index->modules, module);
	g_autofree char *root = root_of(module);
	const char *rest = module + strlen(root);

	if (!tensor)
		tensor = g_hash_table_lookup(index->bodies, module);
	/* A checkpoint of the body alone, as GPT-2's is, gains its first part when it is loaded
	 * under a head. T5's has a head of its own, and gains a part only under another. */
	if (tensor || !*rest || g_hash_table_contains(index->roots, root) ||
	    g_hash_table_contains(index->roots, "model"))
		return tensor;
	if (!index->any_head && g_hash_table_contains(index->roots, "lm_head"))
		return NULL;
	return g_hash_table_lookup(index->modules, rest + 1);
}

const struct pvg_tensor *module_index_tensor(const module_index *index, const char *name)
{
	return g_hash_table_lookup(index->tensors, name);
}
