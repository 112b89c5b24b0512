/* The shape of a JSON document as a table, and the one loop that checks it. */
#ifndef PROVGATE_SHAPE_H
#define PROVGATE_SHAPE_H

#include <provgate/base.h>

enum pvg_type {
	PVG_ANY,
	PVG_STRING, /* without U+0000 */
	PVG_DIGEST, /* `sha256:` and 64 lower-case hex digits */
	PVG_BOOL,
	PVG_U64,
	PVG_I64,
	PVG_NUMBER,
	PVG_OBJECT,
	PVG_ARRAY,
};

/** One value. A list of members ends with a row whose @name is NULL. */
struct pvg_field {
	const char *name;
	enum pvg_type type;
	bool optional; /* may be absent or null */
	bool open;     /* an object that may have members outside @fields */
	/** Bounds on a PVG_U64's value, a string's bytes, or the entries of an array or object.
	 *  A @max of 0 means none. */
	uint64_t min, max;
	const char *const *one_of;	/* a string's values; see PVG_WORDS */
	const struct pvg_field *fields; /* an object's members; with NULL, any will do */
	const struct pvg_field *each;	/* every element of an array, or value of an object */
	/** Runs once all the above holds. The checker adds the place to its error. */
	bool (*check)(json_object *value, pvg_error **err);
	PVG_RESERVED;
};

/** A list of strings that ends with NULL. */
#define PVG_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/** Fails with PVG_EINVALID at the first value that does not fit. The message names its place and,
 *  for an unknown member or word, the nearest valid one; the error has its pointer. */
PVG_API PVG_MUST_USE bool pvg_shape_check(json_object *value, const struct pvg_field *shape,
					  pvg_error **err);

#endif
