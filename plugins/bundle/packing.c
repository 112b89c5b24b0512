/* Turns the entries of a recipe into fingerprints, and at last into stored objects. */
#include "packing.h"
#include "stored.h"
#include <provgate/formats/weights.h>

#include <string.h>

#define TOO_LARGE_HINT "leave per-sample output out of it"

static void source_free(void *data)
{
	struct source *source = data;
	if (source->text)
		g_string_free(source->text, TRUE);
	pvg_target_free(source->target);
	json_object_put(source->document);
	g_free(source->pointer);
	g_free(source);
}

bool packing_open(packing *self, const struct pvg_call *call, pvg_error **err)
{
	static const struct input_kind recipe = { "recipe", "recipe_invalid" };
	*self = (packing){
		.context = call->context,
		.remote = call->remote,
		.sources = g_ptr_array_new_with_free_func(source_free),
		.output = json_object_new_object(),
	};
	pvg_json_set(self->output, "excluded", json_object_new_array());
	pvg_json_set(self->output, "warnings", json_object_new_array());
	return input_open(&self->recipe, call, &recipe, err) &&
	       pvg_policy_load(&self->policy, call->context, pvg_json_string(call->input, "policy"),
			       err) &&
	       (self->store = pvg_context_store(call->context, err));
}

void packing_clear(packing *self)
{
	g_clear_pointer(&self->sources, g_ptr_array_unref);
	pvg_policy_free(self->policy);
	json_object_put(self->output);
	input_clear(&self->recipe);
}

static void add_globs(GPtrArray *globs, json_object *mapping)
{
	json_object *list = pvg_json_get(mapping, "exclude");
	for (size_t i = 0; i < pvg_json_count(list); i++)
		g_ptr_array_add(globs, (char *)pvg_json_string(pvg_json_at(list, i), ""));
}

static void note_excluded(packing *self, const struct source *source)
{
	size_t count;
	const pvg_file *const *listing = pvg_target_listing(&count, source->target);
	for (size_t i = 0; i < count; i++) {
		if (!listing[i]->excluded)
			continue;
		g_autofree char *place = place_below(source->pointer + 1, listing[i]->path);
		pvg_json_append(pvg_json_get(self->output, "excluded"),
				json_object_new_string(place));
	}
}

static bool is_served(const struct source *source)
{
	return g_str_equal(source->pointer, "/checkpoint") ||
	       g_str_equal(source->pointer, "/encoders");
}

static bool open_tree(packing *self, struct source *source, const char *path, pvg_error **err)
{
	g_autoptr(GPtrArray) globs = g_ptr_array_new();
	add_globs(globs, self->recipe.root);
	if (g_str_has_prefix(source->pointer, "/dataset/"))
		add_globs(globs, pvg_json_get(self->recipe.root, "dataset"));
	/* A policy speaks of what is served; it must not change a dataset's fingerprint. */
	if (is_served(source))
		for (const char *const *glob = pvg_policy_exclude(self->policy); *glob; glob++)
			g_ptr_array_add(globs, (char *)*glob);
	g_ptr_array_add(globs, NULL);

	const struct pvg_target_options options = { .size = sizeof options,
						    .exclude = (const char *const *)globs->pdata,
						    .snapshot = true };
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_target_open(&source->target, self->context, path, &options, &error)) {
		/* It is the recipe that names it, not the call. */
		if (error->code == PVG_EUSAGE)
			pvg_error_recode(&error, PVG_ENOTFOUND);
		return pvg_forward(err, &error);
	}
	note_excluded(self, source);
	return true;
}

/* Takes a document's canonical bytes, and stops at its limit rather than after it. */
static bool keep_text(void *data, const void *bytes, size_t length, pvg_error **err)
{
	struct source *source = data;
	const uint64_t limit = source->kind == PIN_DOCUMENT ? PARSED_LIMIT : DEFINITION_LIMIT;
	if (length > limit - source->text->len) {
		pvg_error_set(err, PVG_EINVALID, "is larger than the limit of %d MiB",
			      (int)(limit >> 20));
		return pvg_hint(err, source->kind == PIN_DOCUMENT
					     ? TOO_LARGE_HINT
					     : "name its directory, which is pinned byte for byte");
	}
	g_string_append_len(source->text, bytes, (gssize)length);
	return true;
}

static struct pvg_sink text_sink(struct source *source)
{
	source->text = g_string_new(NULL);
	return (struct pvg_sink){ keep_text, source };
}

static bool open_path(packing *self, struct source *source, const char *name, pvg_error **err)
{
	const enum pin_kind kind = source->kind;
	if (self->remote || kind == PIN_DATASET)
		return pvg_fail(err, PVG_EINVALID, "must be a stored fingerprint%s, not a path",
				kind == PIN_TREE ? "" : " or a mapping");
	g_autofree char *directory =
		g_path_get_dirname(self->recipe.file ? self->recipe.file->path : ".");
	bool as_given =
		g_path_is_absolute(name) || strstr(name, "://") || g_str_equal(directory, ".");
	g_autofree char *path = as_given ? g_strdup(name) : g_build_filename(directory, name, NULL);

	if (kind == PIN_TREE || (kind == PIN_DEFINITION && !pvg_is_document(path)))
		return open_tree(self, source, path, err);
	if (strstr(path, "://")) {
		pvg_error_set(err, PVG_EINVALID, "a document cannot be read from a URL");
		return pvg_hint(err, "download it, and give its path");
	}
	const struct pvg_sink sink = text_sink(source);
	return pvg_document_fingerprint(&source->fingerprint, self->context, path, &sink, err);
}

/* A stored file need not be canonical; what is pinned is. */
static bool open_text(packing *self, struct source *source, const char *text, size_t length,
		      pvg_error **err)
{
	const struct pvg_sink sink = text_sink(source);
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, text, length);
	if (!pvg_scanner_canonicalize(&scanner, PVG_CANONICAL, &sink, err) ||
	    !pvg_scanner_finish(&scanner, err))
		return false;
	source->fingerprint = pvg_sha256(self->context, source->text->str, source->text->len);
	return true;
}

static bool open_inline(packing *self, struct source *source, json_object *document,
			pvg_error **err)
{
	g_autofree char *text = NULL;
	size_t length;
	return pvg_json_canonical(&text, &length, NULL, self->context, document, err) &&
	       open_text(self, source, text, length, err);
}

static bool open_stored(packing *self, struct source *source, const char *name, pvg_error **err)
{
	pvg_digest digest;
	g_auto(stored) object = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_store_resolve(&digest, self->store, name, &error) ||
	    !stored_read(&object, self->context, &digest, source->kind, &error)) {
		if (error->code == PVG_EUSAGE)
			pvg_error_recode(&error, PVG_EINVALID);
		return pvg_forward(err, &error);
	}
	if (!object.tree && !object.format)
		return open_text(self, source, object.text->bytes, object.text->length, err) ||
		       pvg_prefix(err, "the object is not a document: ");
	source->in_store = true;
	/* Its evidence may list what the recipe leaves out. */
	pvg_policy_exclude_like(self->policy, self->recipe.root);
	const char *whole = PVG_DIGEST_TEXT(&digest);
	if (is_served(source) ? !open_tree(self, source, whole, err)
			      : !pvg_target_open(&source->target, self->context, whole, NULL, err))
		return false;
	source->fingerprint = *pvg_target_fingerprint(source->target);
	return true;
}

bool packing_refuse_empty(const packing *self, const char *pointer, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "is left empty");
	pvg_error_hint(err, "give it a value, or remove it");
	return input_blame(&self->recipe, pointer, err);
}

static bool open_value(packing *self, struct source *source, json_object *value, pvg_error **err)
{
	const char *name = pvg_json_string(value, "");
	if (!name)
		return open_inline(self, source, value, err);
	if (g_str_has_prefix(name, "sha256:"))
		return open_stored(self, source, name, err);
	return open_path(self, source, name, err);
}

static bool fits_in_a_fact(const GString *text)
{
	struct pvg_scanner scanner;
	struct pvg_token token;
	int depth = 0;
	pvg_scanner_init(&scanner, text->str, text->len);
	while (depth <= FACT_DEPTH && pvg_scanner_next(&token, &scanner, NULL) &&
	       token.kind != PVG_TOKEN_END) {
		depth += token.kind == PVG_TOKEN_OBJECT || token.kind == PVG_TOKEN_ARRAY;
		depth -= token.kind == PVG_TOKEN_OBJECT_END || token.kind == PVG_TOKEN_ARRAY_END;
	}
	return depth <= FACT_DEPTH;
}

static bool check_text(struct source *source, pvg_error **err)
{
	const GString *text = source->text;
	if (is_tree_text(text->str, text->len))
		return pvg_fail(err, PVG_EINVALID, "is the listing of a tree, not a document");
	if (source->kind != PIN_DOCUMENT)
		return true;
	if (!fits_in_a_fact(text))
		return pvg_fail(err, PVG_EINVALID, "nests deeper than the limit of %d levels",
				FACT_DEPTH);
	/* Canonical text has no other fault, and its lines and columns are not the file's. */
	if (pvg_json_parse(&source->document, text->str, text->len,
			   PVG_JSON_EXACT | PVG_JSON_BOUNDED, NULL))
		return true;
	pvg_error_set(err, PVG_EINVALID, "has more than the limit of %d values or %d objects",
		      PVG_JSON_MAX_VALUES, PVG_JSON_MAX_OBJECTS);
	return pvg_hint(err, TOO_LARGE_HINT);
}

bool packing_add(struct source **out, packing *self, json_object *mapping, const char *parent,
		 const char *key, enum pin_kind kind, pvg_error **err)
{
	json_object *value;
	*out = NULL;
	if (!json_object_object_get_ex(mapping, key, &value))
		return true;
	struct source *source = *out = g_new0(struct source, 1);
	source->pointer = pointer_below(parent, key);
	source->kind = kind;
	g_ptr_array_add(self->sources, source);
	if (!value)
		return packing_refuse_empty(self, source->pointer, err);
	return (open_value(self, source, value, err) &&
		(!source->text || check_text(source, err))) ||
	       input_blame(&self->recipe, source->pointer, err);
}

static void note_warnings(packing *self, const struct source *source, const pvg_result *result)
{
	PVG_AUTO(json_object) described = pvg_result_json(result);
	json_object *checks = pvg_json_get(described, "checks");
	for (size_t i = 0; i < pvg_json_count(checks); i++) {
		json_object *check = pvg_json_at(checks, i),
			    *findings = pvg_json_get(check, "findings");
		for (size_t j = 0; j < pvg_json_count(findings); j++) {
			json_object *warning = json_object_get(pvg_json_at(findings, j));
			const char *path = pvg_json_string(warning, "path");
			g_autofree char *place = g_strjoin("/", source->pointer + 1, path, NULL);
			pvg_json_set_string(warning, "path", place);
			pvg_json_set_string(warning, "verifier",
					    pvg_json_string(check, "verifier"));
			pvg_json_append(pvg_json_get(self->output, "warnings"), warning);
		}
	}
}

/* What the first refusing finding that has a remedy says to do; else NULL. */
static const char *first_remedy(const pvg_result *result)
{
	size_t count = 0;
	const struct pvg_result_check *const *checks = pvg_result_checks(&count, result);
	for (size_t i = 0; i < count; i++)
		if (checks[i]->refuses && checks[i]->count && checks[i]->findings[0]->details.hint)
			return checks[i]->findings[0]->details.hint;
	return NULL;
}

static bool run_gate(packing *self, struct source *source, const char *verifiers, pvg_error **err)
{
	const struct pvg_gate_options options = { .size = sizeof options,
						  .pinning = true,
						  .part = verifiers };
	PVG_AUTO(pvg_result) result = NULL;
	if (!pvg_gate_check(&result, source->target, self->policy, &options, err))
		return false;
	enum pvg_status status = pvg_result_status(result);
	if (status == PVG_OK) {
		note_warnings(self, source, result);
		return true;
	}
	g_autofree char *summary = pvg_result_summary(result);
	if (status != PVG_REFUSED)
		return pvg_fail(err, PVG_EIO, "%s", summary);
	pvg_error_set(err, PVG_EINVALID, "%s", summary);
	const char *remedy = first_remedy(result);
	if (remedy)
		pvg_error_hint(err, "%s", remedy);
	return pvg_named(err, "refused");
}

/* A pointer that was pinned as data would hold its request against the real files. */
static bool check_no_pointers(const pvg_target *target, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, target);
	for (size_t i = 0; i < count; i++)
		if (!pvg_weights_check_not_pointer(files[i], err))
			return false;
	return true;
}

static bool hash_target(packing *self, struct source *source, const char *verifiers,
			pvg_error **err)
{
	/* Whatever else runs, the gate holds a stored target against its pins. */
	if (source->in_store)
		return run_gate(self, source, verifiers ? verifiers : "gate.*", err);
	const pvg_tree *tree;
	if ((verifiers && !run_gate(self, source, verifiers, err)) ||
	    !pvg_target_tree(&tree, source->target, err))
		return false;
	source->fingerprint = tree->fingerprint;
	return verifiers || check_no_pointers(source->target, err);
}

bool packing_hash(packing *self, struct source *source, const char *verifiers, pvg_error **err)
{
	return !source || !source->target || hash_target(self, source, verifiers, err) ||
	       input_blame(&self->recipe, source->pointer, err);
}

bool packing_store(packing *self, pvg_error **err)
{
	for (guint i = 0; i < self->sources->len; i++) {
		struct source *source = self->sources->pdata[i];
		if (source->target
			    ? !pvg_store_add(&source->kept, self->store, source->target, err)
			    : !pvg_store_add_bytes(&source->fingerprint, self->store,
						   source->text->str, source->text->len, err))
			return input_blame(&self->recipe, source->pointer, err);
	}
	return true;
}

void set_pin(json_object *document, const char *key, const struct source *source)
{
	if (source)
		pvg_json_set_digest(document, key, &source->fingerprint);
}

bool packing_set_value(json_object *document, const char *key, packing *self, json_object *mapping,
		       const char *parent, const char *name, pvg_error **err)
{
	json_object *value, *normal = NULL;
	if (!json_object_object_get_ex(mapping, name, &value) ||
	    (json_object_is_type(value, json_type_object) && !json_object_object_length(value)))
		return true;
	g_autofree char *text = NULL, *pointer = pointer_below(parent, name);
	size_t length;
	if (!value)
		return packing_refuse_empty(self, pointer, err);
	if (!pvg_json_canonical(&text, &length, NULL, self->context, value, err) ||
	    !pvg_json_parse(&normal, text, length, PVG_JSON_EXACT, err))
		return input_blame(&self->recipe, pointer, err);
	pvg_json_set(document, key, normal);
	return true;
}

enum { NOTES_SHOWN = 20 };

static void print_notes(const struct pvg_printer *aside, json_object *notes)
{
	size_t count = pvg_json_count(notes);
	for (size_t i = 0; i < MIN(count, NOTES_SHOWN); i++) {
		json_object *note = pvg_json_at(notes, i);
		if (pvg_json_string(note, ""))
			pvg_print_line(aside, "excluded: %s", pvg_json_string(note, ""));
		else
			pvg_print_line(aside, "warning: %s: %s (%s)", pvg_json_string(note, "path"),
				       pvg_json_string(note, "message"),
				       pvg_json_string(note, "verifier"));
	}
	if (count > NOTES_SHOWN)
		pvg_print_line(aside, "and %zu more, which --format json lists",
			       count - NOTES_SHOWN);
}

void print_packed(const struct pvg_printer *printer, json_object *output)
{
	const struct pvg_printer aside = { .file = stderr };
	if (!printer->quiet) {
		print_notes(&aside, pvg_json_get(output, "excluded"));
		print_notes(&aside, pvg_json_get(output, "warnings"));
	}
	pvg_print_line(printer, "%s", pvg_json_string(output, "fingerprint"));
}
