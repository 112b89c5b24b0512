/* Reads a request for an export. Its rows and its split manifest never become JSON objects. */
#include "request.h"

#include <provgate/document.h>

#include "adapter/directory/directory.h"
#include "jsonl.h"
#include "operations.h"
#include "registry.h"
#include <provgate/formats/kiln.h>
#include <provgate/io.h>

#define SPLIT_MAX_SIZE (UINT64_C(256) << 20)

static const struct pvg_field row = { .type = PVG_OBJECT };

static const struct pvg_field sft_fields[] = {
	{ "name", PVG_STRING },
	{ "examples", PVG_ARRAY, .optional = true, .each = &row },
	{ "dataset_path", PVG_STRING, .optional = true },
	{ "dataset", PVG_STRING, .optional = true },
	{ "invalid_row_policy", PVG_STRING, .optional = true, .one_of = PVG_WORDS("fail", "skip") },
	{ "input_adapter", PVG_STRING, .optional = true },
	{ "split_manifest", PVG_OBJECT, .optional = true },
	{ NULL },
};

static const struct pvg_field grpo_fields[] = {
	{ "name", PVG_STRING },
	{ "groups", PVG_ARRAY, .optional = true, .each = &row },
	{ "dataset_path", PVG_STRING, .optional = true },
	{ "input_adapter", PVG_STRING, .optional = true },
	{ "split_manifest", PVG_OBJECT, .optional = true },
	{ NULL },
};

const struct pvg_field sft_request_shape = { .type = PVG_OBJECT, .fields = sft_fields };
const struct pvg_field grpo_request_shape = { .type = PVG_OBJECT, .fields = grpo_fields };

static const struct pvg_field *shape_of(const request *self)
{
	return self->sft ? &sft_request_shape : &grpo_request_shape;
}

const char *request_inline_name(const request *self)
{
	return self->sft ? "examples" : "groups";
}

static bool read_rows(request *self, struct pvg_scanner *scanner, pvg_error **err)
{
	if (!pvg_scanner_take(scanner, PVG_TOKEN_ARRAY))
		return pvg_fail(err, PVG_EINVALID, "%s must be an array",
				request_inline_name(self));
	self->inline_rows = g_string_new(NULL);
	return jsonl_from_array(PVG_STRING_SINK(self->inline_rows), scanner, false, err);
}

static bool read_split(request *self, struct pvg_scanner *scanner, pvg_error **err)
{
	self->split_manifest = g_string_new(NULL);
	return pvg_scanner_canonicalize(scanner, PVG_KILN, PVG_STRING_SINK(self->split_manifest),
					err) &&
	       (*self->split_manifest->str == '{' ||
		pvg_fail(err, PVG_EINVALID, "split_manifest must be an object"));
}

static bool read_member(request *self, struct pvg_scanner *scanner, const struct pvg_field *field,
			pvg_error **err)
{
	struct pvg_scanner ahead = *scanner;
	json_object *value;

	if (field->type == PVG_ARRAY)
		return read_rows(self, scanner, err);
	if (pvg_scanner_take(scanner, PVG_TOKEN_NULL))
		return true;
	if (field->type == PVG_OBJECT)
		return read_split(self, scanner, err);
	if (pvg_scanner_take(&ahead, PVG_TOKEN_OBJECT) || pvg_scanner_take(&ahead, PVG_TOKEN_ARRAY))
		return pvg_fail(err, PVG_EINVALID, "%s must be a string", field->name);
	if (!pvg_scanner_value(&value, scanner, 0, err))
		return false;
	pvg_json_set(self->members, field->name, value);
	return true;
}

static bool read_document(request *self, const pvg_view *document, pvg_error **err)
{
	const struct pvg_field *fields = shape_of(self)->fields;
	size_t bom = pvg_bom_length(document->bytes, document->length);
	struct pvg_scanner scanner;
	struct pvg_members members = PVG_MEMBERS_OF(&scanner, fields, .opened = true);

	pvg_scanner_init(&scanner, document->bytes + bom, document->length - bom);
	if (!pvg_scanner_take(&scanner, PVG_TOKEN_OBJECT))
		return pvg_fail(err, PVG_EINVALID, "the request must be a JSON object");
	for (size_t i; pvg_members_next(&i, &members, err);) {
		if (i == PVG_MEMBERS_END)
			return pvg_scanner_finish(&scanner, err);
		if (!read_member(self, &scanner, &fields[i], err))
			break;
	}
	return false;
}

static bool discard(void *data, const void *bytes, size_t length, pvg_error **err)
{
	return true;
}

/* Kiln's printing would lose a repeated key, or the digits of a huge integer, without a word. The
 * canonical dialect refuses both. */
static bool read_split_file(request *self, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	struct pvg_scanner scanner;

	if (!pvg_text_open(&text, path, NULL, SPLIT_MAX_SIZE, err))
		return false;
	pvg_scanner_init(&scanner, text->bytes, text->length);

	struct pvg_scanner strict = scanner;
	return (pvg_scanner_canonicalize(&strict, PVG_CANONICAL, &(struct pvg_sink){ discard },
					 err) &&
		pvg_scanner_finish(&strict, err) && read_split(self, &scanner, err) &&
		pvg_text_check(text, err)) ||
	       pvg_locate(err, path, 0);
}

static bool read_input(request *self, json_object *input, pvg_error **err)
{
	const char *split_file = pvg_json_string(input, "split_manifest_file");

	for (const struct pvg_field *field = shape_of(self)->fields; field->name; field++) {
		json_object *value = pvg_json_get(input, field->name);
		struct pvg_scanner scanner;
		size_t length;

		/* A path need not be UTF-8, so strings are not printed and scanned. */
		if (!value || field->type == PVG_STRING) {
			pvg_json_set(self->members, field->name, json_object_get(value));
			continue;
		}
		g_autofree char *text = pvg_json_print(&length, value, 0);
		pvg_scanner_init(&scanner, text, length);
		if (!read_member(self, &scanner, field, err))
			return false;
	}
	if (split_file && self->split_manifest)
		return pvg_fail(err, PVG_EUSAGE, "give only one split manifest");
	return !split_file || read_split_file(self, split_file, err);
}

static bool check_input_adapter(const char *name, pvg_error **err)
{
	return adapter_name_check(name, err) &&
	       (pvg_kiln_is_text(name, strlen(name)) ||
		pvg_fail(err, PVG_EUSAGE,
			 "input_adapter must have no control character, and no white space at "
			 "either end"));
}

static bool check_members(request *self, pvg_error **err)
{
	if (!pvg_shape_check(self->members, shape_of(self), err))
		return false;
	self->name = pvg_json_string(self->members, "name");
	self->input_adapter = pvg_json_string(self->members, "input_adapter");
	self->skip = pvg_json_is(self->members, "invalid_row_policy", "skip");
	self->dataset = pvg_kiln_trimmed(pvg_json_string(self->members, "dataset"));
	self->dataset_path = pvg_kiln_trimmed(pvg_json_string(self->members, "dataset_path"));
	if (self->dataset_path && !*self->dataset_path)
		g_clear_pointer(&self->dataset_path, g_free);
	if (self->inline_rows && self->inline_rows->len == 0)
		g_string_free(pvg_steal(&self->inline_rows), true);
	return registry_check_name(self->name, err) &&
	       (!self->input_adapter || check_input_adapter(self->input_adapter, err));
}

bool request_read(request **out, const struct pvg_call *call, bool sft, pvg_error **err)
{
	PVG_AUTO(request) self = g_new(request, 1);

	*self = (request){ sft, .members = json_object_new_object() };
	if (!(call->document ? read_document(self, call->document, err)
			     : read_input(self, call->input, err)) ||
	    !check_members(self, err)) {
		if ((*err)->code == PVG_EIO)
			return false;
		pvg_error_recode(err, PVG_EUSAGE);
		return pvg_named(err, INVALID_REQUEST);
	}
	*out = pvg_steal(&self);
	return true;
}

void request_free(request *self)
{
	if (!self)
		return;
	json_object_put(self->members);
	if (self->inline_rows)
		g_string_free(self->inline_rows, true);
	if (self->split_manifest)
		g_string_free(self->split_manifest, true);
	pvg_view_free(self->file);
	g_free(self->path);
	g_free(self->dataset_path);
	g_free(self->dataset);
	g_free(self);
}
