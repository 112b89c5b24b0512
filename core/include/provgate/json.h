/* JSON documents as json-c objects. Parse and print them only through here: json-c's own parser
 * accepts invalid text and alters some valid text. JSON null is a NULL pointer, as in json-c. */
#ifndef PROVGATE_JSON_H
#define PROVGATE_JSON_H

#include <provgate/digest.h>
#include <provgate/scanner.h>

enum {
	PVG_JSON_BOM = 1 << 0,	     /* skip a leading byte-order mark */
	PVG_JSON_LAST_WINS = 1 << 1, /* allow a repeated key */
	PVG_JSON_EXACT = 1 << 2,     /* refuse an integer past 64 bits; else it becomes a double */
	/* Refuse more than the next two allow. json-c takes 800 bytes for `{}` and 100 for a
	 * number, so a limit on the text alone is hardly one on memory. */
	PVG_JSON_BOUNDED = 1 << 3,
};

#define PVG_JSON_MAX_VALUES 2000000
#define PVG_JSON_MAX_OBJECTS 250000

/** Parses one document strictly. A repeated key, or U+0000 in a key, is a fault. A number is a
 *  json_type_int only if it is written as an integer and is not `-0`. */
PVG_API PVG_MUST_USE bool pvg_json_parse(json_object **out, const char *text, size_t length,
					 uint32_t flags, pvg_error **err);

enum {
	PVG_JSON_PRETTY = 1 << 0, /* two spaces a level; no final newline */
	PVG_JSON_SORTED = 1 << 1, /* keys by their bytes; else in the order of insertion */
	/* For output that is not hashed: also escapes U+007F-009F and direction overrides, and
	 * replaces bytes that are not UTF-8 by U+FFFD. */
	PVG_JSON_SAFE = 1 << 2,
};

/** Prints @value as Kiln does, with a final NUL. @length may be NULL. */
PVG_API char *pvg_json_print(size_t *length, json_object *value, uint32_t flags);
/** Writes @text to @sink as a JSON string, quotes included. */
PVG_API PVG_MUST_USE bool pvg_json_write_string(const struct pvg_sink *sink, const char *text,
						size_t length, pvg_error **err);
/** The canonical bytes of @value, with a final NUL, and their digest: the fingerprint. Any of
 *  the three outputs may be NULL. */
PVG_API PVG_MUST_USE bool pvg_json_canonical(char **text, size_t *length, pvg_digest *fingerprint,
					     pvg_context *context, json_object *value,
					     pvg_error **err);

/* Getters that never coerce. @path is member names joined by `/`; "" is @value itself. Anything
 * absent or of another type gives NULL, false or 0. */
PVG_API json_object *pvg_json_get(json_object *value, const char *path);
/** NULL also for a string that holds U+0000, which a C string would cut short. */
PVG_API const char *pvg_json_string(json_object *value, const char *path);
PVG_API bool pvg_json_is(json_object *value, const char *path, const char *text);
PVG_API bool pvg_json_true(json_object *value, const char *path);
PVG_API bool pvg_json_u64(uint64_t *out, json_object *value, const char *path);
PVG_API bool pvg_json_digest(pvg_digest *out, json_object *value, const char *path);
/** An array of strings as a list that ends with NULL. The caller frees the list, not
 *  the strings. */
PVG_API const char **pvg_json_strings(json_object *value, const char *path);
/** The length of an array, and an element of one. */
PVG_API size_t pvg_json_count(json_object *array);
PVG_API json_object *pvg_json_at(json_object *array, size_t index);

/* Setters. A NULL @text or @digest sets null. pvg_json_set() takes @value over and returns it. */
PVG_API json_object *pvg_json_set(json_object *object, const char *key, json_object *value);
PVG_API void pvg_json_set_string(json_object *object, const char *key, const char *text);
PVG_API void pvg_json_set_bool(json_object *object, const char *key, bool value);
PVG_API void pvg_json_set_u64(json_object *object, const char *key, uint64_t value);
PVG_API void pvg_json_set_digest(json_object *object, const char *key, const pvg_digest *digest);
/** Takes @value over and returns it. */
PVG_API json_object *pvg_json_append(json_object *array, json_object *value);

#endif
