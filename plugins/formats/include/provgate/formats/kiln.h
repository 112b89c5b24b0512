/* Small rules that Kiln's records share: what counts as text, and how preimages are framed. */
#ifndef PROVGATE_FORMATS_KILN_H
#define PROVGATE_FORMATS_KILN_H

#include <provgate/digest.h>
#include <provgate/shape.h>

/** Narrows UTF-8 text to what lies between the Unicode white space at its ends. */
PVG_API void pvg_kiln_trim(const char **text, size_t *length);
/** A trimmed copy of a C string. */
PVG_API char *pvg_kiln_trimmed(const char *text);
PVG_API bool pvg_kiln_is_blank(const char *text, size_t length);
/** Kiln's *text*: UTF-8, not empty, no control character, no white space at either end. */
PVG_API bool pvg_kiln_is_text(const char *text, size_t length);

/** The same two rules as a `check` of a PVG_STRING field. */
PVG_API bool pvg_kiln_check_text(json_object *value, pvg_error **err);
PVG_API bool pvg_kiln_check_not_blank(json_object *value, pvg_error **err);

/** The type of a field that is text: { "name", KILN_TEXT(512), .optional = true } */
#define PVG_KILN_TEXT(limit) PVG_STRING, .max = (limit), .check = pvg_kiln_check_text
#define PVG_KILN_NOT_BLANK PVG_STRING, .check = pvg_kiln_check_not_blank
/** The type of a field that is the integer 1. */
#define PVG_KILN_VERSION_1 PVG_U64, .min = 1, .max = 1

/** Starts a SHA-256 with @domain and its final NUL. */
PVG_API pvg_hash *pvg_kiln_hash_new(pvg_context *context, const char *domain);
/** Adds 8 bytes, little-endian. */
PVG_API void pvg_kiln_hash_u64(pvg_hash *hash, uint64_t value);
/** Adds the length as above, then the bytes. */
PVG_API void pvg_kiln_hash_sized(pvg_hash *hash, const void *bytes, size_t length);
/** The SHA-256 of @value printed with pvg_json_print()'s @flags. */
PVG_API pvg_digest pvg_kiln_hash_json(pvg_context *context, json_object *value, uint32_t flags);

/** Fails with PVG_EINVALID, giving both, unless the digest at @path of @record is @actual. */
PVG_API PVG_MUST_USE bool pvg_kiln_check_digest(json_object *record, const char *path,
						const pvg_digest *actual, pvg_error **err);

/** Reads the integer or float at @path. False for any other value. */
PVG_API bool pvg_kiln_number(double *out, json_object *value, const char *path);

/** A copy of @value, which fits @shape, as Kiln would print it again: members in the order of
 *  their table, without unknown ones and optional ones that are null; other keys ascending. */
PVG_API json_object *pvg_kiln_ordered(json_object *value, const struct pvg_field *shape);

/** A `check` of a PVG_STRING field that is an RFC 3339 time. */
PVG_API bool pvg_kiln_check_time(json_object *value, pvg_error **err);

#endif
