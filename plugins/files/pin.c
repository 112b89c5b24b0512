/* `pin`: records a directory's digests in a lock. */
#include <inttypes.h>
#include <provgate/formats/base-model.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

/* Hints only save time, so those that would take the lock past half of its limit are left out. */
static json_object *gather_hints(const pvg_target *target, size_t used)
{
	json_object *hints = json_object_new_object();
	size_t count = 0;
	const pvg_file *const *files = pvg_target_files(&count, target);
	for (size_t i = 0; i < count && used < MAX_LOCK_SIZE / 2; i++) {
		if (!pvg_file_hints(files[i]))
			continue;
		json_object *entry = pvg_json_set(hints, PVG_DIGEST_TEXT(pvg_file_digest(files[i])),
						  pvg_hints_to_json(pvg_file_hints(files[i])));
		used += (size_t)json_object_get_string_len(pvg_json_get(entry, "states"));
	}
	return hints;
}

/* A line for each file, so that a lock in Git shows what changed. */
static GString *print_lock(const pvg_target *target, const pvg_tree *tree, json_object *base_model)
{
	GString *text = g_string_sized_new(tree->length + tree->count * 8);
	g_string_append_printf(
		text, "{\n  \"type\": \"" LOCK_TYPE "\",\n  \"fingerprint\": \"%s\",\n  \"tree\": ",
		PVG_DIGEST_TEXT(&tree->fingerprint));
	/* A path's own quotes are escaped, so this text only ever starts an entry. */
	static const char entry[] = "{\"path\":";
	const char *at = tree->text;
	for (const char *next; (next = strstr(at + 1, entry)); at = next) {
		g_string_append_len(text, at, next - at);
		g_string_append(text, "\n    ");
	}
	g_string_append(text, at);

	if (base_model) {
		g_autofree char *printed = pvg_json_print(NULL, base_model, 0);
		g_string_append_printf(text, ",\n  \"base_model\": %s", printed);
	}
	PVG_AUTO(json_object) hints = gather_hints(target, text->len);
	if (json_object_object_length(hints)) {
		g_autofree char *printed = pvg_json_print(NULL, hints, PVG_JSON_SORTED);
		g_string_append_printf(text, ",\n  \"hints\": %s", printed);
	}
	return g_string_append(text, "\n}\n");
}

/* A lock inside the directory, under another name, would fail itself as an added file. */
static bool check_destination(const char *path, const char *name, const char *const *exclude,
			      pvg_error **err)
{
	g_autofree char *parent = g_path_get_dirname(path), *base = g_path_get_basename(path);
	g_autofree char *real_parent = realpath(parent, NULL), *root = realpath(name, NULL);
	if (!real_parent || !root)
		return true;
	g_autofree char *real = g_build_filename(real_parent, base, NULL);
	const size_t length = strlen(root);
	if (!g_str_has_prefix(real, root) || (real[length] && real[length] != '/') ||
	    (real[length] && (pvg_tree_leaves_out(real + length + 1) ||
			      pvg_path_excluded(real + length + 1, exclude))))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "the lock %s would be part of what it pins", path);
	return pvg_hint(err, "write it elsewhere, or leave --output out to get " PVG_LOCK_FILE);
}

static json_object *describe(const pvg_target *target, const pvg_tree *tree, const char *path)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < tree->count; i++)
		bytes += tree->entries[i].size;
	json_object *output = json_object_new_object();
	pvg_json_set_digest(output, "fingerprint", &tree->fingerprint);
	pvg_json_set_string(output, "lock", path);
	pvg_json_set_u64(output, "files", tree->count);
	pvg_json_set_u64(output, "bytes", bytes);
	json_object *excluded = pvg_json_set(output, "excluded", json_object_new_array());
	size_t count = 0;
	const pvg_file *const *listing = pvg_target_listing(&count, target);
	for (size_t i = 0; i < count; i++)
		if (listing[i]->excluded)
			pvg_json_append(excluded, json_object_new_string(listing[i]->path));
	return output;
}

static bool run_pin(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "target"),
		   *output = pvg_json_string(call->input, "output");
	g_auto(GStrv) globs = files_excludes(call, err);
	if (!globs)
		return false;
	const char *const *exclude = (const char *const *)globs;
	const struct pvg_target_options options = { .size = sizeof options, .exclude = exclude };
	PVG_AUTO(pvg_target) target = NULL;
	if (!pvg_target_open(&target, call->context, name, &options, err))
		return false;
	if (!output && !g_file_test(name, G_FILE_TEST_IS_DIR))
		return pvg_fail(err, PVG_EUSAGE,
				"%s is not a local directory, so its lock needs --output FILE",
				name);

	g_autofree char *path =
		output ? g_strdup(output) : g_build_filename(name, PVG_LOCK_FILE, NULL);
	const pvg_tree *tree = NULL;
	PVG_AUTO(json_object) warnings = NULL;
	if (!check_destination(path, name, exclude, err) ||
	    !pvg_gate_check_recordable(&warnings, target, pvg_json_string(call->input, "policy"),
				       err) ||
	    !pvg_target_tree(&tree, target, err))
		return false;
	PVG_AUTO(json_object) base_model = NULL;
	if (!pvg_base_model_record(&base_model, call, exclude, err))
		return false;
	if (!base_model)
		base_model = files_earlier_base_model(warnings, target, tree);
	g_autoptr(GString) text = print_lock(target, tree, base_model);
	if (text->len > MAX_LOCK_SIZE)
		return pvg_fail(err, PVG_EINVALID, "%s would pass 1 GiB, the limit of a lock",
				path);
	if (!(output ? pvg_write_output : pvg_write_file)(path, text->str, text->len, err))
		return !output && pvg_hint(err, "for a read-only directory, give --output FILE and "
						"verify with --lock FILE");
	call->output = describe(target, tree, path);
	if (pvg_json_count(warnings))
		pvg_json_set(call->output, "warnings", pvg_steal(&warnings));
	return true;
}

static void print_pin(const struct pvg_printer *printer, json_object *output)
{
	json_object *excluded = pvg_json_get(output, "excluded");
	json_object *warnings = pvg_json_get(output, "warnings");
	uint64_t files = 0, bytes = 0;
	for (size_t i = 0; i < pvg_json_count(warnings); i++)
		pvg_print_line(printer, "warning: %s",
			       json_object_get_string(pvg_json_at(warnings, i)));
	if (printer->quiet || !pvg_json_u64(&files, output, "files") ||
	    !pvg_json_u64(&bytes, output, "bytes"))
		return;
	g_autofree char *size = g_format_size(bytes);
	pvg_print_line(printer, "pinned %" PRIu64 " file%s (%s) in %s", files,
		       files == 1 ? "" : "s", size, pvg_json_string(output, "lock"));
	for (size_t i = 0; i < pvg_json_count(excluded); i++)
		pvg_print_line(printer, "excluded %s",
			       json_object_get_string(pvg_json_at(excluded, i)));
	pvg_print_line(printer, "%s", pvg_json_string(output, "fingerprint"));
}

static const struct pvg_operation pin = {
	.size = sizeof pin,
	.name = "pin",
	.summary = "Record a directory's digests in provgate.lock",
	.example = "provgate pin ./my-lora --exclude 'checkpoint-*'",
	.parameters =
		PVG_PARAMETERS(PVG_PARAMETER("target", PVG_TEXT, .positional = true,
					     .required = true, .local = true, .metavar = "DIR",
					     .help = "the directory; with --output, any target"),
			       PVG_PARAMETER("output", PVG_TEXT, .local = true, .metavar = "FILE",
					     .help = "write the lock here instead"),
			       FILES_EXCLUDE_PARAMETERS, PVG_BASE_MODEL_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_pin }),
	.run = run_pin,
};

PVG_PLUGIN(.description = "writes locks", .operations = PVG_OPERATIONS(&pin));
