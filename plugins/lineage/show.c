/* `provgate lineage show`: what the seals record, of one chain or of a directory of adapters. */
#include "chain.h"
#include "commands.h"

#include <provgate.h>
#include <string.h>

#define NOTHING_VERIFIED \
	"Nothing was verified: this is what the files claim. Run `provgate verify`."

static json_object *describe(const char *name, const struct seal *seal)
{
	const struct text *texts = seal->texts;
	json_object *adapter = json_object_new_object();

	pvg_json_set_string(adapter, "name", name);
	pvg_json_set(adapter, "replay_hash", text_json(&texts[REPLAY_HASH]));

	json_object *base = pvg_json_set(adapter, "base_model", json_object_new_object());
	pvg_json_set(base, "id", text_json(&texts[BASE_ID]));
	pvg_json_set(base, "revision", text_json(&texts[BASE_REVISION]));
	pvg_json_set(base, "config_digest", text_json(&texts[BASE_CONFIG_DIGEST]));

	json_object *parent = pvg_json_set(
		adapter, "parent_lora", texts[PARENT_NAME].bytes ? json_object_new_object() : NULL);
	if (parent) {
		pvg_json_set(parent, "name", text_json(&texts[PARENT_NAME]));
		pvg_json_set(parent, "replay_hash", text_json(&texts[PARENT_HASH]));
	}
	pvg_json_set(adapter, "adapter_name", text_json(&texts[ADAPTER_NAME]));
	pvg_json_set(adapter, "kiln_commit", text_json(&texts[KILN_COMMIT]));
	pvg_json_set(adapter, "created_at", text_json(&texts[CREATED_AT]));
	return adapter;
}

static bool show_chain(json_object *adapters, pvg_context *context, const char *path,
		       pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;

	if (!pvg_target_open(&target, context, path, NULL, err))
		return false;

	const struct source source = source_of_target(target);
	PVG_AUTO(chain) self = chain_collect(&source, SIZE_MAX);
	if (chain_fault(self))
		return link_explain(self, chain_fault(self), err);

	/* An archive or a stored tree has no directory name. */
	g_autofree char *real = g_file_test(path, G_FILE_TEST_IS_DIR) ? realpath(path, NULL) : NULL;
	const char *leaf =
		real ? strrchr(real, '/') + 1 : self->leaf->seal.texts[ADAPTER_NAME].bytes;
	for (const struct link *link = self->root; link; link = link->child)
		pvg_json_append(adapters,
				describe(link->child ? link_name(link)->bytes : leaf, &link->seal));
	return true;
}

/* NULL if the entry has no seal. One that cannot be read does not hide the rest. */
static json_object *describe_entry(const char *root, const char *name)
{
	g_autofree char *path = g_build_filename(root, name, NULL);
	const struct source source = source_of_directory(path, root, name);
	PVG_AUTO(pvg_error) error = NULL;

	if (*name == '.' || !g_file_test(path, G_FILE_TEST_IS_DIR))
		return NULL;
	PVG_AUTO(chain) self = chain_collect(&source, 1);
	if (!self->leaf->fault)
		return describe(name, &self->leaf->seal);
	link_explain(self, self->leaf, &error);
	if (error->code == PVG_ENOTFOUND)
		return NULL;

	g_autofree char *problem = pvg_error_text(error);
	json_object *adapter = json_object_new_object();
	pvg_json_set_string(adapter, "name", name);
	pvg_json_set_string(adapter, "problem", problem);
	return adapter;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(pvg_json_string(*(json_object *const *)a, "name"),
		      pvg_json_string(*(json_object *const *)b, "name"));
}

static bool show_directory(json_object *adapters, const char *root, pvg_error **err)
{
	g_autoptr(GError) failure = NULL;
	g_autoptr(GDir) directory = g_dir_open(root, 0, &failure);

	if (!directory)
		return pvg_fail(err, PVG_EIO, "%s", failure->message);
	for (const char *name; (name = g_dir_read_name(directory));) {
		json_object *adapter = describe_entry(root, name);
		if (adapter)
			pvg_json_append(adapters, adapter);
	}
	json_object_array_sort(adapters, by_name);
	if (pvg_json_count(adapters))
		return true;
	pvg_error_set(err, PVG_ENOTFOUND, "neither it nor any directory in it has a " SEAL_FILE);
	pvg_error_hint(err, "name an adapter, or the directory that holds the adapters");
	return pvg_locate(err, root, 0);
}

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "target");
	g_autofree char *seal = g_build_filename(path, SEAL_FILE, NULL);
	const bool many =
		g_file_test(path, G_FILE_TEST_IS_DIR) && !g_file_test(seal, G_FILE_TEST_EXISTS);
	PVG_AUTO(json_object) output = json_object_new_object();

	pvg_json_set_bool(output, "verified", false);
	pvg_json_set_string(output, "note", NOTHING_VERIFIED);

	json_object *adapters = pvg_json_set(output, "adapters", json_object_new_array());
	if (!(many ? show_directory(adapters, path, err)
		   : show_chain(adapters, call->context, path, err)))
		return false;
	for (size_t i = 0; i < pvg_json_count(adapters); i++)
		if (pvg_json_get(pvg_json_at(adapters, i), "problem"))
			call->status = PVG_REFUSED;
	call->output = pvg_steal(&output);
	return true;
}

/* The string at @path with its control characters, NUL too, made visible; NULL if there is none. */
static char *visible(json_object *adapter, const char *path)
{
	json_object *text = pvg_json_get(adapter, path);

	return text ? pvg_escape(json_object_get_string(text), json_object_get_string_len(text))
		    : NULL;
}

static void print_text(const struct pvg_printer *printer, json_object *output)
{
	static const char *const rows[][2] = {
		{ "problem", "problem" },	   { "parent", "parent_lora/name" },
		{ "base model", "base_model/id" }, { "revision", "base_model/revision" },
		{ "created", "created_at" },	   { "trainer", "kiln_commit" },
		{ "replay hash", "replay_hash" },
	};
	json_object *adapters = pvg_json_get(output, "adapters");

	for (size_t i = 0; i < pvg_json_count(adapters); i++) {
		pvg_print(printer, PVG_STRONG, "%s",
			  pvg_json_string(pvg_json_at(adapters, i), "name"));
		fputc('\n', printer->file);
		for (size_t row = 0; row < G_N_ELEMENTS(rows); row++) {
			g_autofree char *value = visible(pvg_json_at(adapters, i), rows[row][1]);
			if (value)
				fprintf(printer->file, "  %-12s %s\n", rows[row][0], value);
		}
	}
	pvg_print_line(printer, NOTHING_VERIFIED);
}

/* Names stay text: whatever could mean something to Mermaid or HTML becomes an entity. */
static void print_label(FILE *file, const char *text)
{
	for (; *text; text++)
		if (g_ascii_isalnum(*text) || strchr(" -./_", *text) || *text & 0x80)
			fputc(*text, file);
		else
			fprintf(file, "#%d;", *text);
}

struct graph {
	FILE *file;
	GHashTable *adapters, *bases; /* node numbers, by name */
	size_t nodes;
};

/* Draws the node for @name, which it takes over, unless that is drawn. Returns its number. */
static size_t node(struct graph *graph, GHashTable *table, char *name, const char *note)
{
	size_t *number = g_hash_table_lookup(table, name);
	const bool base = table == graph->bases;

	if (number) {
		free(name);
		return *number;
	}
	graph->nodes++;
	fprintf(graph->file, "    n%zu%s\"", graph->nodes, base ? "([" : "[");
	print_label(graph->file, *name ? name : "(no name)");
	if (note) {
		fputs("<br/>", graph->file);
		print_label(graph->file, note);
	}
	fputs(base ? "\"])\n" : "\"]\n", graph->file);
	g_hash_table_insert(table, name, g_memdup2(&graph->nodes, sizeof graph->nodes));
	return graph->nodes;
}

static void print_mermaid(const struct pvg_printer *printer, json_object *output)
{
	g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, free, g_free);
	g_autoptr(GHashTable) bases = g_hash_table_new_full(g_str_hash, g_str_equal, free, g_free);
	json_object *adapters = pvg_json_get(output, "adapters");
	struct graph graph = { printer->file, named, bases, 0 };

	fputs("flowchart TD\n    %% " NOTHING_VERIFIED "\n", graph.file);
	for (size_t i = 0; i < pvg_json_count(adapters); i++) {
		g_autofree char *hash = visible(pvg_json_at(adapters, i), "replay_hash");
		g_autofree char *start =
			hash ? g_utf8_substring(hash, 0, MIN(12, g_utf8_strlen(hash, -1))) : NULL;

		node(&graph, named, visible(pvg_json_at(adapters, i), "name"),
		     start ? start : "unreadable");
	}
	for (size_t i = 0; i < pvg_json_count(adapters); i++) {
		json_object *adapter = pvg_json_at(adapters, i);

		if (pvg_json_get(adapter, "problem"))
			continue;
		char *parent = visible(adapter, "parent_lora/name");
		const size_t from =
			parent ? node(&graph, named, parent, "missing")
			       : node(&graph, bases, visible(adapter, "base_model/id"), NULL);
		fprintf(graph.file, "    n%zu --> n%zu\n", from,
			node(&graph, named, visible(adapter, "name"), NULL));
	}
	fputs("    note[\"recorded lineage, not verified\"]\n", graph.file);
}

const struct pvg_operation lineage_show = {
	.size = sizeof lineage_show,
	.name = "lineage.show",
	.summary = "Print the recorded lineage of an adapter, or of a directory of adapters, "
		   "unverified",
	.example = "provgate lineage show adapters --format mermaid",
	.parameters = PVG_PARAMETERS(PVG_PARAMETER(
		"target", PVG_TEXT, .positional = true, .required = true, .local = true,
		.metavar = "TARGET", .help = "an adapter, or a directory that holds adapters")),
	.formats = PVG_FORMATS({ "text", print_text }, { "mermaid", print_mermaid }),
	.run = run_show,
};
