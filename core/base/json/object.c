/* Walks an object's members against a table of names, without building the object. */
#include <glib.h>
#include <string.h>

#include "lexer.h"

#define MAX_ROWS 64

static const char *name_at(const struct pvg_members *members, size_t row)
{
	return *(const char *const *)((const char *)members->table + row * members->stride);
}

/* Members mostly come in the table's order and without escapes, so the next row is tried first. */
static size_t find_row(const struct pvg_members *members, const struct pvg_token *key)
{
	const char *likely = name_at(members, members->likely);

	if (likely && !key->escaped && !strncmp(likely, key->text, key->length) &&
	    !likely[key->length])
		return members->likely;
	for (size_t row = 0; row < MAX_ROWS && name_at(members, row); row++)
		if (pvg_token_is(key, name_at(members, row)))
			return row;
	return PVG_MEMBERS_END;
}

static bool check_required(const struct pvg_members *members, pvg_error **err)
{
	for (size_t row = 0; row < members->required; row++)
		if (!(members->seen >> row & 1))
			return pvg_fail(err, PVG_EINVALID, "%s is missing", name_at(members, row));
	return true;
}

bool pvg_members_next(size_t *row, struct pvg_members *members, pvg_error **err)
{
	struct lexeme lexeme;

	if (!members->opened) {
		if (!pvg_lex(&lexeme, members->scanner, err))
			return false;
		if (lexeme.kind != PVG_TOKEN_OBJECT)
			return pvg_fail(err, PVG_EINVALID, "must be an object");
		members->opened = true;
	}
	while (lex(&lexeme, members->scanner, err)) {
		if (lexeme.kind == PVG_TOKEN_OBJECT_END) {
			*row = PVG_MEMBERS_END;
			return check_required(members, err);
		}
		const struct pvg_token key = lexeme_token(&lexeme);
		*row = find_row(members, &key);
		if (*row != PVG_MEMBERS_END) {
			if (members->seen >> *row & 1 && !members->repeats)
				return pvg_fail(err, PVG_EINVALID, "repeated key \"%s\"",
						name_at(members, *row));
			members->seen |= UINT64_C(1) << *row;
			members->likely = *row + 1;
			return true;
		}
		if (!members->open)
			return pvg_fail(err, PVG_EINVALID, "unknown member \"%.*s\"",
					(int)MIN(key.length, 64), key.text);
		members->unknown++;
		if (!pvg_scanner_skip(NULL, members->scanner, err))
			return false;
	}
	return false;
}
