/* Reads an object as Kiln reads a struct: a known member has one type and may not be repeated, and
 * any other is ignored. Values stay in the text, since one of them may be a whole training set. */
#pragma once

#include <provgate/scanner.h>
#include <provgate/shape.h>

/** A table ends with a row whose @name is NULL. */
struct field {
	const char *name;
	size_t length;
	enum pvg_type type; /* PVG_ANY, PVG_STRING, PVG_U64, PVG_NUMBER or PVG_OBJECT */
	bool optional;
	uint64_t max;		   /* of a PVG_U64; 0 means none */
	const char *const *one_of; /* a string's values */
};

#define FIELD(name, ...)                           \
	{                                          \
		name, sizeof name - 1, __VA_ARGS__ \
	}

/** A member as it was found. */
struct found {
	size_t count;
	struct pvg_token value; /* all of its text, as from pvg_scanner_skip() */
	bool canonical;		/* a PVG_ANY that is sure to be spelt as Kiln prints it */
};

/** Reads the scanner's next value, an object. found[i] is the member that fields[i] names. With
 *  @only_canonical, it fails as soon as a PVG_ANY shows that it may not be canonical. */
PVG_MUST_USE bool fields_find(struct found *found, const struct field *fields,
			      struct pvg_scanner *scanner, bool only_canonical, pvg_error **err);
/** Fails with PVG_EINVALID unless the member is what @field asks for. */
PVG_MUST_USE bool field_check(const struct found *found, const struct field *field,
			      pvg_error **err);

/** False if the member is absent or null. */
bool found_present(const struct found *found);
/** A string member without its quotes. */
struct pvg_token found_string(const struct found *found);
/** A scanner that reads the value again. */
struct pvg_scanner found_scanner(const struct found *found);
/** The member's line in the text at @start; 0 if it is absent. */
uint64_t found_line(const struct found *found, const char *start);
