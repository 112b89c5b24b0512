/* Reads a request for an export, and opens its source. Inline rows never become JSON objects. */
#include "request.h"

#include <provgate/shape.h>
#include <stdlib.h>

#include "common/adapter-dir.h"
#include "common/kiln.h"
#include "common/server.h"
#include "corpus.h"
#include "operations.h"
#include "registry.h"

#define SPLIT_MAX_SIZE (UINT64_C(256) << 20)

/* A GRPO request has all but the first two. */
static const struct pvg_field request_fields[] = {
	{ "dataset", PVG_STRING, .optional = true },
	{ "invalid_row_policy", PVG_STRING, .optional = true, .one_of = PVG_WORDS("fail", "skip") },
	{ "name", PVG_STRING },
	{ "dataset_path", PVG_STRING, .optional = true },
	{ "input_adapter", PVG_STRING, .optional = true },
	{ "split_manifest", PVG_OBJECT, .optional = true },
	{ NULL },
};

const char *request_inline_name(const request *self)
{
	return self->sft ? "examples" : "groups";
}

static void append_line(GString *out, const char *text, size_t length)
{
	size_t start = out->len;

	/* In valid JSON a line feed is only ever white space. */
	g_string_append_len(out, text, length);
	for (char *at = out->str + start; (at = strchr(at, '\n'));)
		*at = ' ';
	g_string_append_c(out, '\n');
}

static bool read_inline(request *self, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;

	if (self->inline_rows)
		return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"",
				request_inline_name(self));
	self->inline_rows = g_string_new(NULL);
	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_ARRAY)
		return pvg_fail(err, PVG_EINVALID, "%s must be an array",
				request_inline_name(self));
	for (struct pvg_scanner ahead = *scanner; pvg_scanner_next(&token, &ahead, err);
	     ahead = *scanner) {
		if (token.kind == PVG_TOKEN_ARRAY_END) {
			*scanner = ahead;
			return true;
		}
		if (!pvg_scanner_skip(&token, scanner, err))
			break;
		append_line(self->inline_rows, token.text, token.length);
	}
	return false;
}

static bool read_member(request *self, struct pvg_scanner *scanner, const struct pvg_token *key,
			pvg_error **err)
{
	const struct pvg_field *field = request_fields + (self->sft ? 0 : 2);
	json_object *value;

	if (pvg_token_is(key, request_inline_name(self)))
		return read_inline(self, scanner, err);
	while (field->name && !pvg_token_is(key, field->name))
		field++;
	if (!field->name)
		return pvg_fail(err, PVG_EINVALID, "unknown member \"%.*s\"",
				(int)MIN(key->length, 80), key->text);
	if (json_object_object_get_ex(self->members, field->name, NULL))
		return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"", field->name);
	if (!pvg_scanner_value(&value, scanner, PVG_JSON_LAST_WINS, err))
		return false;
	pvg_json_set(self->members, field->name, value);
	return true;
}

static bool read_document(request *self, const pvg_view *document, pvg_error **err)
{
	size_t bom = lines_bom(document->bytes, document->length);
	struct pvg_scanner scanner;
	struct pvg_token token;

	pvg_scanner_init(&scanner, document->bytes + bom, document->length - bom);
	if (!pvg_scanner_next(&token, &scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "the request must be a JSON object");
	while (pvg_scanner_next(&token, &scanner, err)) {
		if (token.kind == PVG_TOKEN_OBJECT_END)
			return pvg_scanner_finish(&scanner, err);
		if (!read_member(self, &scanner, &token, err))
			break;
	}
	return false;
}

static bool read_split_file(request *self, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	json_object *value;

	if (!pvg_view_open(&view, path, SPLIT_MAX_SIZE, err) ||
	    !pvg_json_parse(&value, view->bytes, view->length, PVG_JSON_BOM, err))
		return pvg_locate(err, path, 0);
	pvg_json_set(self->members, "split_manifest", value);
	return true;
}

static bool read_input(request *self, json_object *input, pvg_error **err)
{
	json_object *rows = pvg_json_get(input, request_inline_name(self));
	const char *split_file = pvg_json_string(input, "split_manifest_file");
	struct pvg_scanner scanner;
	size_t length;

	for (const struct pvg_field *field = request_fields; field->name; field++)
		if (pvg_json_get(input, field->name))
			pvg_json_set(self->members, field->name,
				     json_object_get(pvg_json_get(input, field->name)));
	if (split_file && pvg_json_get(input, "split_manifest"))
		return pvg_fail(err, PVG_EUSAGE, "give only one split manifest");
	if (split_file && !read_split_file(self, split_file, err))
		return false;
	if (!rows)
		return true;

	g_autofree char *text = pvg_json_print(&length, rows, 0);
	pvg_scanner_init(&scanner, text, length);
	return read_inline(self, &scanner, err);
}

static bool check_members(request *self, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = request_fields };

	if (!pvg_shape_check(self->members, &shape, err))
		return false;
	for (const struct pvg_field *field = request_fields; field->name; field++)
		if (field->type == PVG_STRING && pvg_json_get(self->members, field->name) &&
		    !pvg_json_string(self->members, field->name))
			return pvg_fail(err, PVG_EINVALID, "%s holds U+0000", field->name);
	self->name = pvg_json_string(self->members, "name");
	self->input_adapter = pvg_json_string(self->members, "input_adapter");
	self->split_manifest = pvg_json_get(self->members, "split_manifest");
	self->skip = pvg_json_is(self->members, "invalid_row_policy", "skip");
	self->dataset = kiln_trimmed(pvg_json_string(self->members, "dataset"));
	self->dataset_path = kiln_trimmed(pvg_json_string(self->members, "dataset_path"));
	if (self->dataset_path && !*self->dataset_path)
		g_clear_pointer(&self->dataset_path, g_free);
	if (self->inline_rows && self->inline_rows->len == 0)
		g_string_free(pvg_steal(&self->inline_rows), true);
	return registry_check_name(self->name, err);
}

bool request_read(request **out, const struct pvg_call *call, bool sft, pvg_error **err)
{
	PVG_AUTO(request) self = g_new(request, 1);

	*self = (request){ sft, json_object_new_object() };
	if (!(call->document ? read_document(self, call->document, err)
			     : read_input(self, call->input, err)) ||
	    !check_members(self, err)) {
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
	g_free(self->dataset_path);
	g_free(self->dataset);
	g_free(self);
}

static bool is_allowed(const char *real_path, pvg_context *context)
{
	g_autofree char *setting = server_path(context, "dataset_dirs");
	g_auto(GStrv) roots = g_strsplit(setting ? setting : "", ":", -1);

	for (size_t i = 0; roots[i]; i++) {
		g_autofree char *root = *roots[i] == '/' ? realpath(roots[i], NULL) : NULL;

		if (root && g_str_has_prefix(real_path, root) &&
		    (real_path[strlen(root)] == '/' || g_str_equal(root, "/")))
			return true;
	}
	return false;
}

/* A remote caller gets one answer for all that it may not read, and so learns nothing of it. */
static bool resolve(char **out, const request *self, const struct pvg_call *call, pvg_error **err)
{
	const char *path = self->dataset_path;

	*out = call->remote ? realpath(path, NULL) : g_strdup(path);
	if (call->remote && (!*out || !is_allowed(*out, call->context))) {
		pvg_error_set(err, PVG_EUSAGE,
			      "dataset_path is no file under a directory that this server reads");
		return pvg_hint(err, "upload the rows as a dataset, or add their directory to "
				     "dataset_dirs in [server]");
	}
	if (self->sft)
		return true;
	if (g_file_test(path, G_FILE_TEST_IS_SYMLINK))
		return pvg_fail(err, PVG_EUSAGE, "%s is a symbolic link; name the file itself",
				path);
	return (strlen(path) <= 512 && kiln_is_text(path, strlen(path))) ||
	       pvg_fail(err, PVG_EUSAGE,
			"dataset_path is recorded as the source's name, so it must be at most 512 "
			"bytes of UTF-8, with no control character");
}

static bool check_input_adapter(const char *name, pvg_error **err)
{
	if (!name)
		return true;
	if (!adapter_name_check(name, err))
		return pvg_named(err, INVALID_REQUEST);
	return kiln_is_text(name, strlen(name)) ||
	       pvg_fail(err, PVG_EUSAGE,
			"input_adapter must have no control character, and no white space at "
			"either end");
}

static bool find_named(char **path, const request *self, const struct pvg_call *call,
		       pvg_error **err)
{
	if (g_str_equal(self->dataset, "corrections:active"))
		return pvg_fail(err, PVG_EUSAGE, "there is no store of corrections to export");
	if (dataset_find(path, call, self->dataset, err))
		return true;
	return err && (*err)->code == PVG_EUSAGE && pvg_named(err, INVALID_REQUEST);
}

bool request_open_source(pvg_view **out, char **path, const request *self,
			 const struct pvg_call *call, pvg_error **err)
{
	if (!!self->inline_rows + !!self->dataset_path + !!self->dataset != 1)
		return pvg_fail(err, PVG_EUSAGE, "give exactly one source of rows: %s",
				self->sft ? "dataset_path, dataset or examples"
					  : "dataset_path or groups");
	if (!check_input_adapter(self->input_adapter, err))
		return false;
	if (self->inline_rows)
		return true;
	if (!(self->dataset ? find_named : resolve)(path, self, call, err))
		return false;
	if (pvg_view_open(out, *path, self->sft ? UINT64_MAX : GRPO_MAX_SIZE, err))
		return true;
	return err && (*err)->code == PVG_ENOTFOUND && pvg_recode(err, PVG_EUSAGE);
}
