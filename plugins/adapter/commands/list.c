/* adapter.list: what each installed adapter's files say of it. It checks no digest. */
#include <provgate/context.h>
#include <provgate/json.h>

#include "commands.h"
#include <provgate/formats/kiln.h>

#define LIST_KEYS PVG_WORDS("available", "available_adapters")
#define WRITE_SIZE (256 << 10)

struct listing {
	const struct pvg_call *call;
	const adapter_dir *dir;
	const char *live;
	GPtrArray *names;
	struct shown_file *weights; /* one for each name */
	json_object **entries;	    /* strings if is_written(); NULL for one just deleted */
};

static void set_error(json_object *entry, const char *key, const pvg_error *error)
{
	g_autofree char *text = error ? pvg_error_text(error) : NULL;

	pvg_json_set_string(entry, key, text);
}

/* A directory that was made by hand may have a name that the API's schema has no room for. */
static void set_name(json_object *entry, const char *name)
{
	g_autoptr(GString) shown = g_string_new(name);

	g_string_replace(shown, "..", "\uFFFD\uFFFD", 0);
	g_string_replace(shown, "\\", "\uFFFD", 0);
	pvg_json_set_string(entry, "name", shown->str);
}

static void set_path(json_object *entry, const char *key, const char *directory, const char *name)
{
	g_autofree char *path = name ? g_build_filename(directory, name, NULL) : NULL;

	pvg_json_set_string(entry, key, path);
}

/* The API's schema has null where a file has empty text. */
static const char *text_at(json_object *value, const char *path)
{
	const char *text = pvg_json_string(value, path);

	return text && *text ? text : NULL;
}

static void add_contents(json_object *entry, const contents *top)
{
	g_autoptr(GDateTime) newest =
		pvg_json_count(top->files) ? g_date_time_new_from_unix_utc(top->modified) : NULL;
	g_autofree char *time = newest ? g_date_time_format_iso8601(newest) : NULL;

	pvg_json_set_bool(entry, "has_config", top->has_config);
	pvg_json_set_bool(entry, "has_weights", top->has_weights);
	pvg_json_set_u64(entry, "size_bytes", top->size);
	pvg_json_set_string(entry, "modified_at", time);
	json_object *names = pvg_json_set(entry, "files", json_object_new_array());
	for (size_t i = 0; i < pvg_json_count(top->files); i++)
		pvg_json_append(names,
				json_object_get(pvg_json_get(pvg_json_at(top->files, i), "name")));
}

static void add_config(json_object *entry, const char *path)
{
	PVG_AUTO(json_object) config = NULL;
	uint64_t rank = 0;
	double alpha = 0;

	if (!directory_json(&config, path, PVG_ADAPTER_CONFIG, NULL))
		config = NULL;
	bool has_rank = pvg_json_u64(&rank, config, "r");
	bool has_alpha = pvg_kiln_number(&alpha, config, "lora_alpha");
	pvg_json_set(entry, "rank", has_rank ? json_object_new_uint64(rank) : NULL);
	pvg_json_set(entry, "alpha", has_alpha ? json_object_new_double(alpha) : NULL);
	pvg_json_set(entry, "alpha_over_rank",
		     has_alpha && has_rank && rank ? json_object_new_double(alpha / (double)rank)
						   : NULL);
	json_object *targets = pvg_json_get(config, "target_modules");
	json_object *modules = pvg_json_set(entry, "target_modules", json_object_new_array());
	for (size_t i = 0; i < pvg_json_count(targets); i++)
		if (json_object_is_type(pvg_json_at(targets, i), json_type_string))
			pvg_json_append(modules, json_object_get(pvg_json_at(targets, i)));
	pvg_json_set_string(entry, "base_model_name_or_path",
			    text_at(config, "base_model_name_or_path"));
}

static json_object *parent_metadata(const char *path)
{
	static const char *const names[] = { "lineage.json", "adapter_receipt.json",
					     "receipt.json" };
	json_object *value;

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (directory_json(&value, path, names[i], NULL))
			return value;
	return NULL;
}

static json_object *array_at(json_object *value, const char *path)
{
	json_object *array = pvg_json_get(value, path);

	return array ? json_object_get(array) : json_object_new_array();
}

/* Returns whether a load would be refused as quarantined. */
static bool add_canary(json_object *entry, const char *path)
{
	g_auto(canary) verdict = { 0 };

	directory_canary(&verdict, path);
	pvg_json_set_string(entry, "canary_status", text_at(verdict.status, "status") ?: "unknown");
	if (verdict.error)
		set_error(entry, "canary_failure_reason", verdict.error);
	else
		pvg_json_set_string(entry, "canary_failure_reason",
				    text_at(verdict.status, "failure_reason"));
	pvg_json_set(entry, "canary_warnings", array_at(verdict.status, "warnings"));
	pvg_json_set(entry, "canary_checks", array_at(verdict.status, "checks"));
	set_path(entry, "canary_status_path", path, verdict.file);
	return verdict.quarantined;
}

static void add_manifest(json_object *entry, pvg_context *context, const char *path)
{
	PVG_AUTO(json_object) manifest = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	bool valid = directory_json(&manifest, path, PVG_ADAPTER_MANIFEST, &error) &&
		     manifest_check(manifest, &error) &&
		     embedded_check(context, manifest, &manifest_embedding, &error) &&
		     openenv_check(manifest, &manifest_embedding, &error);
	bool exists = valid || error->code != PVG_ENOTFOUND;

	pvg_json_set(entry, "adapter_manifest", valid ? manifest_ordered(manifest) : NULL);
	set_path(entry, "adapter_manifest_path", path, exists ? PVG_ADAPTER_MANIFEST : NULL);
	set_error(entry, "adapter_manifest_error", exists ? error : NULL);
}

/* Whether the listing goes to the call's `out`, as the JSON that the caller would print. */
static bool is_written(const struct pvg_call *call)
{
	return call->out && !call->text;
}

static GString *json_text(const struct pvg_call *call, json_object *value)
{
	g_autofree char *text =
		pvg_json_print(NULL, value, PVG_JSON_SAFE | (call->remote ? 0 : PVG_JSON_PRETTY));

	return g_string_new(text);
}

/* As a tree, an entry with a manifest takes ten times its text. So it is kept as the caller will
 * need it: without what the table does not show, or as text. */
static void shrink(json_object **entry, const struct pvg_call *call)
{
	if (call->text) {
		json_object_object_del(*entry, "adapter_manifest");
		json_object_object_del(*entry, "parent_adapter_metadata");
		json_object_object_del(*entry, "canary_checks");
	} else if (is_written(call)) {
		g_autoptr(GString) text = json_text(call, *entry);

		json_object_put(*entry);
		*entry = json_object_new_string(text->str);
	}
}

static void describe(void *data, size_t index)
{
	struct listing *listing = data;
	const char *name = listing->names->pdata[index];
	const struct shown_file *weights = &listing->weights[index];
	g_autofree char *path = g_build_filename(listing->dir->path, name, NULL);
	g_autofree char *load_error = last_load_error(path);
	PVG_AUTO(pvg_error) error = NULL;
	g_auto(contents) top = { 0 };

	if (!contents_read(&top, path, &error) && error->code == PVG_ENOTFOUND)
		return;
	const char *lacking = top.has_config && top.has_weights ? NULL : directory_lacks(path);
	if (!error && adapter_name_check(name, &error) && lacking)
		pvg_error_set(&error, PVG_EINVALID, "missing %s", lacking);
	json_object *entry = listing->entries[index] = json_object_new_object();
	set_name(entry, name);
	add_contents(entry, &top);
	pvg_json_set_string(entry, "path", path);
	pvg_json_set_string(entry, "status",
			    g_strcmp0(name, listing->live) ? "available" : "loaded");
	pvg_json_set(entry, "adapter_model_sha256",
		     weights->known ? json_object_new_string(PVG_DIGEST_HEX(&weights->digest))
				    : NULL);
	pvg_json_set(entry, "adapter_model_size_bytes",
		     top.has_weights ? json_object_new_uint64(weights->size) : NULL);
	add_config(entry, path);
	pvg_json_set(entry, "parent_adapter_metadata", parent_metadata(path));
	if (add_canary(entry, path) || error)
		pvg_json_set_string(entry, "status", error ? "invalid" : "quarantined");
	add_manifest(entry, listing->dir->context, path);
	pvg_json_set_string(entry, "last_load_error", load_error);
	set_error(entry, "error", error);
	shrink(&listing->entries[index], listing->call);
}

static GPtrArray *adapter_names(const adapter_dir *dir, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	g_autoptr(GPtrArray) all = directory_names(dir->path, &error);

	if (!all && error->code != PVG_ENOTFOUND) {
		pvg_error_move(err, &error);
		return NULL;
	}
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	for (size_t i = 0; all && i < all->len; i++) {
		const char *name = all->pdata[i];
		g_autofree char *path = g_build_filename(dir->path, name, NULL);

		if (*name != '.' && g_file_test(path, G_FILE_TEST_IS_DIR))
			g_ptr_array_add(names, g_strdup(name));
	}
	return names;
}

static void add_live(json_object *output, const char *live, const pvg_digest *revision)
{
	json_object *identity = revision ? json_object_new_object() : NULL;

	pvg_json_set_string(output, "active_adapter", live);
	pvg_json_set_string(output, "active", live);
	pvg_json_set_string(output, "loaded_adapter", live);
	if (pvg_json_set(output, "loaded_adapter_identity", identity)) {
		pvg_json_set_string(identity, "name", live);
		pvg_json_set_string(identity, "content_revision", PVG_DIGEST_HEX(revision));
	}
	json_object *loaded = pvg_json_set(output, "loaded_adapters", json_object_new_array());
	if (live)
		pvg_json_append(loaded, json_object_new_string(live));
}

static json_object *list_adapters(struct listing *listing)
{
	size_t count = listing->names->len;
	json_object *available = json_object_new_array();

	listing->weights = g_new0(struct shown_file, count);
	listing->entries = g_new0(json_object *, count);
	for (size_t i = 0; i < count; i++)
		listing->weights[i].path = g_build_filename(
			listing->dir->path, listing->names->pdata[i], PVG_ADAPTER_WEIGHTS, NULL);
	shown_files_hash(listing->weights, count, listing->dir);
	pvg_parallel(pvg_context_jobs(listing->dir->context), count, describe, listing);
	for (size_t i = 0; i < count; i++) {
		if (listing->entries[i])
			pvg_json_append(available, listing->entries[i]);
		g_free(listing->weights[i].path);
	}
	g_free(listing->weights);
	g_free(listing->entries);
	return available;
}

/* In printed JSON, a line break is never part of a string. */
static void append_indented(GString *out, const char *text, const char *line_break)
{
	for (const char *end; (end = strchr(text, '\n')); text = end + 1)
		g_string_append(g_string_append_len(out, text, end - text), line_break);
	g_string_append(out, text);
}

static bool flush(GString *text, const struct pvg_sink *out, pvg_error **err)
{
	bool written = out->write(out->data, text->str, text->len, err);

	g_string_truncate(text, 0);
	return written;
}

/* Writes @head with the two lists added to it. */
static bool write_listing(const struct pvg_call *call, json_object *head, json_object *entries,
			  pvg_error **err)
{
	const char *outer = call->remote ? "" : "\n  ", *inner = call->remote ? "" : "\n    ";
	const char *end = call->remote ? "}" : "\n}";
	const size_t count = pvg_json_count(entries);
	g_autoptr(GString) text = json_text(call, head);

	g_string_truncate(text, text->len - strlen(end));
	for (const char *const *key = LIST_KEYS; *key; key++) {
		g_string_append_printf(text, ",%s\"%s\":%s[", outer, *key, call->remote ? "" : " ");
		for (size_t i = 0; i < count; i++) {
			g_string_append(g_string_append(text, i ? "," : ""), inner);
			append_indented(text, json_object_get_string(pvg_json_at(entries, i)),
					inner);
			if (text->len >= WRITE_SIZE && !flush(text, call->out, err))
				return false;
		}
		g_string_append_printf(text, "%s]", count ? outer : "");
	}
	g_string_append_printf(text, "%s%s", end, call->remote ? "" : "\n");
	return flush(text, call->out, err);
}

bool run_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(json_object) slot = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	pvg_digest revision;

	if (!adapter_dir_open(&dir, call, err) || !adapter_dir_slot(&slot, dir, err))
		return false;
	const char *live = adapter_slot_name(slot);
	g_autoptr(GPtrArray) names = adapter_names(dir, err);
	if (!names)
		return false;
	bool identified = live && live_revision(&revision, call->context, slot, &error);
	if (error && g_strcmp0(error->name, "adapter_layout_invalid"))
		return pvg_forward(err, &error);
	PVG_AUTO(json_object) entries = list_adapters(&(struct listing){ call, dir, live, names });
	PVG_AUTO(json_object) output = json_object_new_object();
	add_live(output, live, identified ? &revision : NULL);
	pvg_json_set_string(output, "adapter_dir", dir->path);
	if (is_written(call))
		return write_listing(call, output, entries, err);
	for (const char *const *key = LIST_KEYS; *key; key++)
		pvg_json_set(output, *key, json_object_get(entries));
	call->output = pvg_steal(&output);
	return true;
}
