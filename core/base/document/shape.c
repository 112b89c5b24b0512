/* Checks a JSON value against a table of fields, and words every fault alike. */
#include <glib.h>
#include <inttypes.h>
#include <json-c/linkhash.h>
#include <provgate/digest.h>
#include <provgate/shape.h>
#include <provgate/text.h>
#include <string.h>

#include "../base.h"

/* A step from the root. Places live on the stack and become text only when a check fails. */
struct place {
	const struct place *parent; /* NULL at the root */
	const char *key;	    /* NULL for an element of an array */
	size_t index;
};

static const struct {
	const char *noun;
	const char *unit; /* what `min` and `max` count */
} types[] = {
	[PVG_ANY] = { "any value", NULL },
	[PVG_STRING] = { "a string", " byte(s)" },
	[PVG_DIGEST] = { "`sha256:` and 64 lower-case hex digits", NULL },
	[PVG_BOOL] = { "true or false", NULL },
	[PVG_U64] = { "an integer of 0 or more", "" },
	[PVG_I64] = { "a signed 64-bit integer", NULL },
	[PVG_NUMBER] = { "a number", NULL },
	[PVG_OBJECT] = { "an object", " member(s)" },
	[PVG_ARRAY] = { "an array", " element(s)" },
};

enum { QUOTED_BYTES = 80 };

static void append_pointer(GString *pointer, const struct place *place)
{
	if (!place->parent)
		return;
	append_pointer(pointer, place->parent);
	g_string_append_c(pointer, '/');
	if (!place->key)
		g_string_append_printf(pointer, "%zu", place->index);
	for (const char *c = place->key; c && *c; c++) {
		if (*c == '~' || *c == '/')
			g_string_append(pointer, *c == '~' ? "~0" : "~1");
		else
			g_string_append_c(pointer, *c);
	}
}

/* Gives the error the pointer of @fault, and starts its message with the name of @subject. */
static bool place_error(pvg_error **err, const struct place *subject, const struct place *fault)
{
	if (!err || !*err)
		return false;
	g_autoptr(GString) text = g_string_new(NULL);
	append_pointer(text, subject);
	/* A `check` that is itself a shape check has left the rest of the way, in the pointer and
	 * at the start of the message. */
	const char *rest = (*err)->pointer;
	bool continued = rest && *rest && g_str_has_prefix((*err)->message, rest + 1);
	if (text->len)
		pvg_error_prefix(err, continued ? "%s/" : "%s: ", text->str + 1);
	append_pointer(g_string_truncate(text, 0), fault);
	char *pointer = g_strconcat(text->str, rest, NULL);
	free((*err)->pointer);
	(*err)->pointer = pointer;
	return false;
}

static char *quote(const char *text)
{
	size_t length = strnlen(text, QUOTED_BYTES);
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return g_strdup_printf("\"%.*s%s\"", (int)length, text, text[length] ? "..." : "");
}

static char *describe(json_object *value)
{
	switch (json_object_get_type(value)) {
	case json_type_null:
		return g_strdup("null");
	case json_type_object:
		return g_strdup("an object");
	case json_type_array:
		return g_strdup("an array");
	case json_type_string:
		return quote(json_object_get_string(value));
	case json_type_boolean:
		return g_strdup(json_object_get_boolean(value) ? "true" : "false");
	default: {
		/* json-c caches a value's text in it, and threads may share the value. */
		PVG_AUTO(json_object) copy = NULL;
		json_object_deep_copy(value, &copy, NULL);
		return g_strndup(copy ? json_object_get_string(copy) : "a number", QUOTED_BYTES);
	}
	}
}

static bool has_type(json_object *value, enum pvg_type type)
{
	enum json_type actual = json_object_get_type(value);
	pvg_digest digest;

	switch (type) {
	case PVG_ANY:
		return true;
	case PVG_STRING:
		return actual == json_type_string;
	case PVG_DIGEST:
		return actual == json_type_string &&
		       pvg_digest_parse(&digest, json_object_get_string(value),
					(size_t)json_object_get_string_len(value));
	case PVG_BOOL:
		return actual == json_type_boolean;
	case PVG_U64:
		return actual == json_type_int && json_object_get_int64(value) >= 0;
	case PVG_I64:
		return actual == json_type_int && json_object_get_uint64(value) <= INT64_MAX;
	case PVG_NUMBER:
		return actual == json_type_int || actual == json_type_double;
	case PVG_OBJECT:
		return actual == json_type_object;
	case PVG_ARRAY:
		return actual == json_type_array;
	}
	return false;
}

static uint64_t measure(json_object *value)
{
	switch (json_object_get_type(value)) {
	case json_type_string:
		return (uint64_t)json_object_get_string_len(value);
	case json_type_object:
		return (uint64_t)json_object_object_length(value);
	case json_type_array:
		return json_object_array_length(value);
	default:
		return json_object_get_uint64(value);
	}
}

static bool check_bounds(json_object *value, const struct pvg_field *field, pvg_error **err)
{
	const char *unit = types[field->type].unit;
	if (!unit)
		return true;
	uint64_t size = measure(value);
	bool small = size < field->min;
	if (!small && (!field->max || size <= field->max))
		return true;
	if (size == 0 && field->min == 1 && *unit)
		return pvg_fail(err, PVG_EINVALID, "must not be empty");
	return pvg_fail(err, PVG_EINVALID, "must %s %s %" PRIu64 "%s, not %" PRIu64,
			*unit ? "have" : "be",
			field->min == field->max ? "exactly" : (small ? "at least" : "at most"),
			small ? field->min : field->max, unit, size);
}

static bool refuse_word(const char *kind, const char *word, const char *const *words,
			pvg_error **err)
{
	g_autofree char *quoted = quote(word);
	if (!words || !*words)
		return pvg_fail(err, PVG_EINVALID, "unknown %s %s; there may be none", kind,
				quoted);
	const char *meant = pvg_meant(word, words);
	g_autofree char *all = g_strjoinv(", ", (char **)words);
	if (meant)
		pvg_error_set(err, PVG_EINVALID, "unknown %s %s; the nearest is \"%s\"", kind,
			      quoted, meant);
	else if (!words[1])
		pvg_error_set(err, PVG_EINVALID, "unknown %s %s; the only one is \"%s\"", kind,
			      quoted, words[0]);
	else
		pvg_error_set(err, PVG_EINVALID, "unknown %s %s", kind, quoted);
	return pvg_hint(err, "use one of: %s", all);
}

/* Everything that does not depend on the value's members or elements. */
static bool check_alone(json_object *value, const struct pvg_field *field, pvg_error **err)
{
	if (!has_type(value, field->type)) {
		g_autofree char *found = describe(value);
		pvg_error_set(err, PVG_EINVALID, "must be %s, not %s", types[field->type].noun,
			      found);
		if (field->type == PVG_STRING &&
		    (has_type(value, PVG_NUMBER) || has_type(value, PVG_BOOL)))
			pvg_error_hint(err, "put it in quotes");
		return false;
	}
	if (field->type == PVG_STRING) {
		const char *text = json_object_get_string(value);
		if (strlen(text) != measure(value))
			return pvg_fail(err, PVG_EINVALID, "must not hold U+0000");
		if (field->one_of && !g_strv_contains(field->one_of, text))
			return refuse_word("value", text, field->one_of, err);
	}
	return check_bounds(value, field, err);
}

static bool check_known(const char *key, const struct pvg_field *fields, pvg_error **err)
{
	size_t count = 0;
	for (; fields[count].name; count++)
		if (strcmp(fields[count].name, key) == 0)
			return true;
	g_autofree const char **names = g_new0(const char *, count + 1);
	for (size_t i = 0; i < count; i++)
		names[i] = fields[i].name;
	return refuse_word("member", key, names, err);
}

static bool check_value(json_object *value, const struct pvg_field *field,
			const struct place *place, pvg_error **err);

static bool check_object(json_object *object, const struct pvg_field *field,
			 const struct place *place, pvg_error **err)
{
	/* Unknown members first: a misspelt name explains the member that is missing. */
	json_object_object_foreach(object, key, value) {
		const struct place below = { place, key, 0 };
		if (field->fields && !field->open && !check_known(key, field->fields, err))
			return place_error(err, place, &below);
		if (field->each && !check_value(value, field->each, &below, err))
			return false;
	}
	for (const struct pvg_field *row = field->fields; row && row->name; row++) {
		const struct place below = { place, row->name, 0 };
		json_object *member = NULL;
		if (!json_object_object_get_ex(object, row->name, &member) && !row->optional) {
			pvg_error_set(err, PVG_EINVALID, "missing member \"%s\"", row->name);
			return place_error(err, place, &below);
		}
		if (!check_value(member, row, &below, err))
			return false;
	}
	return true;
}

static bool check_value(json_object *value, const struct pvg_field *field,
			const struct place *place, pvg_error **err)
{
	if (!value && field->optional)
		return true;
	if (!check_alone(value, field, err))
		return place_error(err, place, place);
	if (json_object_is_type(value, json_type_object) && !check_object(value, field, place, err))
		return false;
	if (json_object_is_type(value, json_type_array) && field->each)
		for (size_t i = 0; i < json_object_array_length(value); i++)
			if (!check_value(json_object_array_get_idx(value, i), field->each,
					 &(const struct place){ place, NULL, i }, err))
				return false;
	return !field->check || field->check(value, err) || place_error(err, place, place);
}

bool pvg_shape_check(json_object *value, const struct pvg_field *shape, pvg_error **err)
{
	return check_value(value, shape, &(const struct place){ 0 }, err);
}
