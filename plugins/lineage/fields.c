/* Finds and checks the members of Kiln's structs. */
#include "fields.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

static bool read_member(struct found *found, const struct field *field, struct pvg_scanner *scanner,
			bool only_canonical, pvg_error **err)
{
	found->count++;
	found->canonical = field->type == PVG_ANY &&
			   pvg_scanner_skip_canonical(&found->value, scanner, PVG_KILN);
	if (!found->canonical && only_canonical && field->type == PVG_ANY)
		return pvg_fail(err, PVG_EINVALID, "`%s` is not spelt as Kiln prints it",
				field->name);
	return found->canonical || pvg_scanner_skip(&found->value, scanner, err);
}

bool fields_find(struct found *found, const struct field *fields, struct pvg_scanner *scanner,
		 bool only_canonical, pvg_error **err)
{
	/* Kiln minds a repeat only in a member that it reads, so field_check() judges those. */
	struct pvg_members members = PVG_MEMBERS_OF(scanner, fields, .open = true, .repeats = true);
	struct pvg_token token;

	for (size_t i = 0; fields[i].name; i++)
		found[i].count = 0;
	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "expected a JSON object");
	members.opened = true;
	for (size_t row; pvg_members_next(&row, &members, err);) {
		if (row == PVG_MEMBERS_END)
			return true;
		if (!read_member(&found[row], &fields[row], scanner, only_canonical, err))
			return false;
	}
	return false;
}

static bool check_word(const struct found *found, const struct field *field, pvg_error **err)
{
	const struct pvg_token word = found_string(found);

	for (const char *const *allowed = field->one_of; *allowed; allowed++)
		if (pvg_token_is(&word, *allowed))
			return true;

	g_autofree char *words = g_strjoinv("` or `", (char **)field->one_of);
	return pvg_fail(err, PVG_EINVALID, "`%s` must be `%s`, not `%.*s`", field->name, words,
			(int)MIN(word.length, 40), word.text);
}

static bool check_type(const struct found *found, const struct field *field, pvg_error **err)
{
	static const struct {
		enum pvg_token_kind kind;
		const char *name;
	} types[] = {
		[PVG_STRING] = { PVG_TOKEN_STRING, "a string" },
		[PVG_NUMBER] = { PVG_TOKEN_NUMBER, "a number" },
		[PVG_OBJECT] = { PVG_TOKEN_OBJECT, "an object" },
	};
	const uint64_t max = field->max ? field->max : UINT64_MAX;
	uint64_t number;

	if (field->type == PVG_U64)
		return (pvg_token_u64(&number, &found->value) && number <= max) ||
		       pvg_fail(err, PVG_EINVALID,
				"`%s` must be an integer from 0 to %" PRIu64
				", with no point or exponent",
				field->name, max);
	if (field->type != PVG_ANY && found->value.kind != types[field->type].kind)
		return pvg_fail(err, PVG_EINVALID, "`%s` must be %s", field->name,
				types[field->type].name);
	return !field->one_of || check_word(found, field, err);
}

bool field_check(const struct found *found, const struct field *field, pvg_error **err)
{
	if (found->count > 1)
		return pvg_fail(err, PVG_EINVALID, "duplicate field `%s`", field->name);
	if (field->optional && !found_present(found))
		return true;
	if (!found->count)
		return pvg_fail(err, PVG_EINVALID, "missing field `%s`", field->name);
	return check_type(found, field, err);
}

bool found_present(const struct found *found)
{
	return found->count && found->value.kind != PVG_TOKEN_NULL;
}

struct pvg_token found_string(const struct found *found)
{
	struct pvg_token string = found->value;

	string.text++;
	string.length -= 2;
	return string;
}

struct pvg_scanner found_scanner(const struct found *found)
{
	struct pvg_scanner scanner;

	pvg_scanner_init(&scanner, found->value.text, found->value.length);
	return scanner;
}

uint64_t found_line(const struct found *found, const char *start)
{
	uint64_t line = 1;

	if (!found->count)
		return 0;
	for (const char *at = start; (at = memchr(at, '\n', found->value.text - at)); at++)
		line++;
	return line;
}
