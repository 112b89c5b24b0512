/* Getters that never coerce, and setters that cannot fail, over json-c objects. */
#include <glib.h>
#include <provgate/json.h>
#include <string.h>

static json_object *member(json_object *object, const char *key)
{
	json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return value;
}

json_object *pvg_json_get(json_object *value, const char *path)
{
	for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
		g_autofree char *key = g_strndup(path, slash - path);
		value = member(value, key);
	}
	return *path ? member(value, path) : value;
}

static json_object *get_typed(json_object *value, const char *path, enum json_type type)
{
	value = pvg_json_get(value, path);
	return json_object_is_type(value, type) ? value : NULL;
}

const char *pvg_json_string(json_object *value, const char *path)
{
	json_object *string = get_typed(value, path, json_type_string);
	const char *text = json_object_get_string(string);

	return text && strlen(text) == (size_t)json_object_get_string_len(string) ? text : NULL;
}

bool pvg_json_is(json_object *value, const char *path, const char *text)
{
	const char *found = pvg_json_string(value, path);

	return found && text && strcmp(found, text) == 0;
}

bool pvg_json_true(json_object *value, const char *path)
{
	return json_object_get_boolean(get_typed(value, path, json_type_boolean));
}

bool pvg_json_u64(uint64_t *out, json_object *value, const char *path)
{
	json_object *number = get_typed(value, path, json_type_int);

	if (!number || json_object_get_int64(number) < 0)
		return false;
	*out = json_object_get_uint64(number);
	return true;
}

bool pvg_json_digest(pvg_digest *out, json_object *value, const char *path)
{
	const char *text = pvg_json_string(value, path);

	return text && pvg_digest_parse(out, text, strlen(text));
}

size_t pvg_json_count(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *pvg_json_at(json_object *array, size_t index)
{
	return index < pvg_json_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

json_object *pvg_json_set(json_object *object, const char *key, json_object *value)
{
	if (json_object_object_add(object, key, value) != 0)
		g_error("out of memory");
	return value;
}

void pvg_json_set_string(json_object *object, const char *key, const char *text)
{
	pvg_json_set(object, key, text ? json_object_new_string(text) : NULL);
}

void pvg_json_set_bool(json_object *object, const char *key, bool value)
{
	pvg_json_set(object, key, json_object_new_boolean(value));
}

void pvg_json_set_u64(json_object *object, const char *key, uint64_t value)
{
	pvg_json_set(object, key, json_object_new_uint64(value));
}

void pvg_json_set_digest(json_object *object, const char *key, const pvg_digest *digest)
{
	pvg_json_set_string(object, key, digest ? PVG_DIGEST_TEXT(digest) : NULL);
}

json_object *pvg_json_append(json_object *array, json_object *value)
{
	if (json_object_array_add(array, value) != 0)
		g_error("out of memory");
	return value;
}

const char **pvg_json_strings(json_object *value, const char *path)
{
	json_object *array = pvg_json_get(value, path);
	const char **strings = g_new0(const char *, pvg_json_count(array) + 1);
	for (size_t i = 0; i < pvg_json_count(array); i++)
		strings[i] = pvg_json_string(pvg_json_at(array, i), "");
	return strings;
}
