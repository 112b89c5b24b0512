/* Reads a file of signatures: one bundle, or one on each line, and the statement of each. */
#include "format.h"

#include <provgate/text.h>
#include <string.h>

#define EARLY_STATEMENT_TYPE "https://in-toto.io/Statement/v0.1"
#define RETIRED_PREDICATE_TYPE "https://model_signing/Digests/v0.1"
#define MAX_BUNDLES 1000 /* as many as `gh attestation download` fetches */
#define MAX_SUBJECTS 65536
#define MAX_PREDICATE_SIZE (1 << 20)

static const struct pvg_field head_shape = { OPEN_OBJECT(
	{ "predicateType", PVG_STRING, .max = 4096 }, { "predicate", PVG_ANY, .optional = true }) };

static const struct pvg_field statement_shape = { OPEN_OBJECT(
	{ "_type", PVG_STRING, .one_of = PVG_WORDS(STATEMENT_TYPE, EARLY_STATEMENT_TYPE) },
	{ "subject",
	  LIST_OF(1, MAX_SUBJECTS,
		  { "digest",
		    OPEN_OBJECT({ "sha256", PVG_STRING, .optional = true, .max = 64 },
				{ "sha512", PVG_STRING, .optional = true, .max = 128 }) }) }) };

static bool read_shaped(json_object **out, GBytes *payload, const struct pvg_field *shape,
			pvg_error **err)
{
	size_t length;
	const char *text = g_bytes_get_data(payload, &length);
	return outline_read(out, text ? text : "", length, shape, err) &&
	       pvg_shape_check(*out, shape, err);
}

static bool read_subjects(struct signature *self, pvg_error **err)
{
	PVG_AUTO(json_object) statement = NULL;
	if (!read_shaped(&statement, self->bundle.payload, &statement_shape, err))
		return false;
	self->subjects = g_ptr_array_new_with_free_func(g_free);
	json_object *subjects = pvg_json_get(statement, "subject");
	for (size_t i = 0; i < pvg_json_count(subjects); i++) {
		json_object *digests = pvg_json_get(pvg_json_at(subjects, i), "digest");
		const char *algorithm = pvg_json_get(digests, "sha256") ? "sha256" : "sha512";
		const char *hex = pvg_json_string(digests, algorithm);
		g_autofree char *lower = hex ? g_ascii_strdown(hex, -1) : NULL;
		if (lower)
			g_ptr_array_add(self->subjects, g_strconcat(algorithm, ":", lower, NULL));
	}
	return true;
}

static bool read_statement(struct signature *self, pvg_context *context, bool model_only,
			   pvg_error **err)
{
	PVG_AUTO(json_object) head = NULL;
	if (!read_shaped(&head, self->bundle.payload, &head_shape, err))
		return false;
	self->predicate_type = g_strdup(pvg_json_string(head, "predicateType"));
	if (g_str_equal(self->predicate_type, RETIRED_PREDICATE_TYPE))
		return pvg_fail(
			err, PVG_EINVALID,
			"the retired format of model_signing 0.2 is unsupported: sign it again");
	if (g_str_equal(self->predicate_type, OMS_PREDICATE_TYPE))
		return oms_statement_read(&self->model, context, self->bundle.payload, err);
	if (!model_only || g_str_equal(self->predicate_type, RELEASE_PREDICATE_TYPE))
		return read_subjects(self, err);
	pvg_error_set(err, PVG_EINVALID, "its predicateType is \"%.200s\", not that of a model",
		      self->predicate_type);
	return pvg_hint(err, "move it out of the directory, and give it as --signature FILE");
}

/* Outside OMS, a client may call a key what it likes. Only a digest can be held against one. */
static void drop_free_hint(json_object *parts)
{
	const char *hint = pvg_json_string(parts, "hint");
	g_autoptr(GBytes) of_cosign = base64_member(parts, "hint");
	pvg_digest digest;
	if (hint && g_bytes_get_size(of_cosign) != sizeof digest &&
	    !pvg_digest_parse_hex(&digest, hint, strlen(hint)))
		json_object_object_del(parts, "hint");
}

static bool read_signature(struct signature *self, pvg_context *context, const char *text,
			   bool model_only, pvg_error **err)
{
	if (!bundle_read(&self->bundle, text, err))
		return false;
	if (self->bundle.payload && !read_statement(self, context, model_only, err))
		return pvg_prefix(err, "signed statement: ");
	if (self->model)
		pvg_json_set(self->bundle.parts, "oms", json_object_new_boolean(true));
	else
		drop_free_hint(self->bundle.parts);
	if (self->bundle.payload || !model_only)
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "is the signature of a blob, as `cosign sign-blob` writes, not of a model");
	return pvg_hint(err, "move it out of the directory, and give it as --signature FILE");
}

static bool add_signature(GPtrArray *list, pvg_context *context, const char *text, uint64_t line,
			  bool model_only, pvg_error **err)
{
	struct signature *self = g_new0(struct signature, 1);
	self->line = line;
	if (read_signature(self, context, text, model_only, err)) {
		g_ptr_array_add(list, self);
		return true;
	}
	signature_free(self);
	if (line && err)
		(*err)->line = line;
	return false;
}

static bool is_one_value(const char *text, size_t length)
{
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, text, length);
	return pvg_scanner_skip(NULL, &scanner, NULL) && pvg_scanner_finish(&scanner, NULL);
}

/* A damaged bundle that was printed on several lines has no whole object at the start of one. */
static bool is_json_lines(const char *text)
{
	if (is_one_value(text, strlen(text)))
		return false;
	for (text += strspn(text, JSON_SPACE); *text; text += strspn(text, "\r\n")) {
		size_t length = strcspn(text, "\n");
		if (*text == '{' && is_one_value(text, length))
			return true;
		text += length;
	}
	return false;
}

/* Anyone can add a line to a file of attestations, so a bad one must not hide the others. */
static bool add_lines(GPtrArray *list, pvg_error **skipped, pvg_context *context, char *text,
		      pvg_error **err)
{
	PVG_AUTO(pvg_error) first_fault = NULL;
	size_t count = 0;
	for (uint64_t number = 1; text; number++) {
		const char *line = strsep(&text, "\n");
		if (!line[strspn(line, JSON_SPACE)])
			continue;
		if (++count > MAX_BUNDLES)
			return pvg_fail(err, PVG_EINVALID, "has more than the limit of %d bundles",
					MAX_BUNDLES);
		add_signature(list, context, line, number, false,
			      first_fault ? NULL : &first_fault);
	}
	if (list->len == 0)
		return pvg_forward(err, &first_fault);
	if (skipped)
		*skipped = pvg_steal(&first_fault);
	return true;
}

/* The text with a control character for each byte that is not UTF-8, which spoils only its line. */
static char *mask_damage(const pvg_view *view)
{
	char *text = g_string_free(g_string_new_len(view->bytes, (gssize)view->length), false);
	const char *end = text + view->length;
	for (const char *at = text; !g_utf8_validate_len(at, end - at, &at);)
		text[at - text] = '\1';
	return text;
}

/* As `cat` and `jq --slurp` join bundles. */
static bool is_joined(const char *text)
{
	struct pvg_scanner scanner;
	struct pvg_token first;
	pvg_scanner_init(&scanner, text, strlen(text));
	if (!pvg_scanner_skip(&first, &scanner, NULL))
		return false;
	return first.kind == PVG_TOKEN_ARRAY || (first.kind == PVG_TOKEN_OBJECT &&
						 scanner.at[strspn(scanner.at, JSON_SPACE)] == '{');
}

bool signatures_read(GPtrArray **out, pvg_error **skipped, pvg_context *context,
		     const pvg_view *view, bool model_only, pvg_error **err)
{
	g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func((GDestroyNotify)signature_free);
	g_autofree char *text = NULL;
	PVG_AUTO(pvg_error) damage = NULL;
	if (!pvg_text_decode(&text, view->bytes, view->length, &damage))
		text = mask_damage(view);

	bool read;
	if (!model_only && is_json_lines(text))
		read = add_lines(list, skipped, context, text, err);
	else if (damage)
		read = pvg_forward(err, &damage);
	else
		read = add_signature(list, context, text, 0, model_only, err);
	if (read)
		*out = pvg_steal(&list);
	else if (is_joined(text))
		pvg_error_hint(err, "keep each bundle in a file of its own, or on a line of its "
				    "own, and give that as --signature FILE");
	return read;
}

void signature_free(struct signature *self)
{
	if (!self)
		return;
	g_bytes_unref(self->bundle.payload);
	json_object_put(self->bundle.parts);
	g_free(self->predicate_type);
	oms_statement_free(self->model);
	g_clear_pointer(&self->subjects, g_ptr_array_unref);
	g_free(self);
}

json_object *signature_predicate(const struct signature *self)
{
	PVG_AUTO(json_object) head = NULL;
	size_t length;
	const char *text = g_bytes_get_data(self->bundle.payload, &length);
	struct pvg_scanner scanner;
	struct pvg_token value;
	json_object *predicate = NULL;
	if (!read_shaped(&head, self->bundle.payload, &head_shape, NULL) ||
	    !outline_seek(&scanner, head, "predicate", text, length) ||
	    !pvg_scanner_skip(&value, &scanner, NULL) || value.length > MAX_PREDICATE_SIZE ||
	    !pvg_json_parse(&predicate, value.text, value.length, PVG_JSON_BOUNDED, NULL))
		return NULL;
	return predicate;
}
