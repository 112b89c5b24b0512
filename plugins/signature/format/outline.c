/* Builds only what a shape names of a document. The format lets every layer gain members, and a
 * json-c object costs a kilobyte, so building them all would let a small file exhaust memory. */
#include "format.h"

#include <inttypes.h>

static bool read_value(json_object **out, struct pvg_scanner *scanner,
		       const struct pvg_field *shape, pvg_error **err);

static bool read_members(json_object *object, struct pvg_scanner *scanner,
			 const struct pvg_field *fields, pvg_error **err)
{
	struct pvg_members members = PVG_MEMBERS_OF(scanner, fields, .open = true, .opened = true);
	for (size_t row; pvg_members_next(&row, &members, err);) {
		if (row == PVG_MEMBERS_END)
			return true;
		json_object *value = NULL;
		bool read = read_value(&value, scanner, &fields[row], err);
		pvg_json_set(object, fields[row].name, value);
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

bool outline_read(json_object **out, const char *text, size_t length, const struct pvg_field *shape,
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

bool outline_seek(struct pvg_scanner *scanner, json_object *outline, const char *path,
		  const char *text, size_t length)
{
	uint64_t offset;
	if (!pvg_json_u64(&offset, outline, path))
		return false;
	pvg_scanner_init(scanner, text + offset, length - offset);
	return true;
}
