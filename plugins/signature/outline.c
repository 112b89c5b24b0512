/* Builds only what a shape names of a document. The format lets every layer gain members, and a
 * json-c object costs a kilobyte, so building them all would let a small file exhaust memory. */
#include "oms.h"

#include <inttypes.h>

static bool read_value(json_object **out, struct pvg_scanner *scanner,
		       const struct pvg_field *shape, pvg_error **err);

static bool read_members(json_object *object, struct pvg_scanner *scanner,
			 const struct pvg_field *fields, pvg_error **err)
{
	struct pvg_token key;
	while (pvg_scanner_next(&key, scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		const struct pvg_field *field = fields;
		while (field->name && !pvg_token_is(&key, field->name))
			field++;
		if (!field->name) {
			if (!pvg_scanner_skip(NULL, scanner, err))
				break;
			continue;
		}
		if (json_object_object_get_ex(object, field->name, NULL))
			return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"", field->name);
		json_object *value = NULL;
		bool read = read_value(&value, scanner, field, err);
		pvg_json_set(object, field->name, value);
		if (!read)
			break;
	}
	return false;
}

static bool read_elements(json_object *array, struct pvg_scanner *scanner,
			  const struct pvg_field *shape, pvg_error **err)
{
	while (!pvg_scanner_take(scanner, PVG_TOKEN_ARRAY_END)) {
		if (pvg_json_count(array) == shape->max)
			return pvg_fail(err, PVG_EINVALID,
					"%s: must have at most %" PRIu64 " entries", shape->name,
					shape->max);
		json_object *value = NULL;
		bool read = read_value(&value, scanner, shape->each, err);
		pvg_json_append(array, value);
		if (!read)
			return false;
	}
	return true;
}

/* *@out is the caller's even after a failure. */
static bool read_value(json_object **out, struct pvg_scanner *scanner,
		       const struct pvg_field *shape, pvg_error **err)
{
	if (shape->fields && pvg_scanner_take(scanner, PVG_TOKEN_OBJECT))
		return read_members(*out = json_object_new_object(), scanner, shape->fields, err);
	if (shape->each && pvg_scanner_take(scanner, PVG_TOKEN_ARRAY))
		return read_elements(*out = json_object_new_array(), scanner, shape, err);

	struct pvg_token value;
	if (!pvg_scanner_skip(&value, scanner, err))
		return false;
	if (shape->type == PVG_ANY && value.kind != PVG_TOKEN_NULL)
		*out = json_object_new_int64(value.text - scanner->start);
	else if (value.kind == PVG_TOKEN_OBJECT)
		*out = json_object_new_object();
	else if (value.kind == PVG_TOKEN_ARRAY)
		*out = json_object_new_array();
	else
		return pvg_json_parse(out, value.text, value.length, 0, err);
	return true;
}

bool oms_outline(json_object **out, const char *text, size_t length, const struct pvg_field *shape,
		 pvg_error **err)
{
	PVG_AUTO(json_object) outline = NULL;
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, text, length);
	if (!read_value(&outline, &scanner, shape, err) || !pvg_scanner_finish(&scanner, err))
		return false;
	*out = pvg_steal(&outline);
	return true;
}
