/* Finds the highest id of a tokenizer.json in one scan that keeps nothing. Whatever does not have
 * the expected shape is passed over, since only JSON that does not parse stops every loader. */
#include "model.h"

typedef bool member_reader(uint64_t *rows, size_t row, struct pvg_scanner *scanner,
			   pvg_error **err);

static bool read_object(uint64_t *rows, struct pvg_scanner *scanner, const char *const *names,
			member_reader *read, pvg_error **err)
{
	struct pvg_members members =
		PVG_MEMBERS_OF(scanner, names, .open = true, .repeats = true, .opened = true);

	if (!pvg_scanner_take(scanner, PVG_TOKEN_OBJECT))
		return pvg_scanner_skip(NULL, scanner, err);
	for (size_t row; pvg_members_next(&row, &members, err);) {
		if (row == PVG_MEMBERS_END)
			return true;
		if (!read(rows, row, scanner, err))
			return false;
	}
	return false;
}

static bool read_id(uint64_t *rows, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_scanner ahead = *scanner;
	struct pvg_token token;
	uint64_t id;

	if (!pvg_scanner_next(&token, &ahead, NULL) || !pvg_token_u64(&id, &token))
		return pvg_scanner_skip(NULL, scanner, err);
	*scanner = ahead;
	*rows = MAX(*rows, MIN(id, UINT64_MAX - 1) + 1);
	return true;
}

/* An object of ids, or Unigram's list, in which the position is the id. */
static bool read_vocabulary(uint64_t *rows, size_t row, struct pvg_scanner *scanner,
			    pvg_error **err)
{
	struct pvg_token key;

	if (pvg_scanner_take(scanner, PVG_TOKEN_ARRAY)) {
		for (uint64_t count = 1; !pvg_scanner_take(scanner, PVG_TOKEN_ARRAY_END); count++) {
			if (!pvg_scanner_skip(NULL, scanner, err))
				return false;
			*rows = MAX(*rows, count);
		}
		return true;
	}
	if (!pvg_scanner_take(scanner, PVG_TOKEN_OBJECT))
		return pvg_scanner_skip(NULL, scanner, err);
	while (pvg_scanner_next(&key, scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!read_id(rows, scanner, err))
			return false;
	}
	return false;
}

enum { ADDED_ID, ADDED_SPECIAL };

/* @found has a number for each of the two members. */
static bool read_added_member(uint64_t *found, size_t row, struct pvg_scanner *scanner,
			      pvg_error **err)
{
	if (row == ADDED_ID)
		return read_id(&found[ADDED_ID], scanner, err);
	found[ADDED_SPECIAL] = pvg_scanner_take(scanner, PVG_TOKEN_TRUE);
	return found[ADDED_SPECIAL] || pvg_scanner_skip(NULL, scanner, err);
}

/* Published models have special tokens past their embedding, which they never use. */
static bool read_top_member(uint64_t *rows, size_t row, struct pvg_scanner *scanner,
			    pvg_error **err)
{
	if (row == 0)
		return read_object(rows, scanner, PVG_WORDS("vocab"), read_vocabulary, err);
	if (!pvg_scanner_take(scanner, PVG_TOKEN_ARRAY))
		return pvg_scanner_skip(NULL, scanner, err);
	while (!pvg_scanner_take(scanner, PVG_TOKEN_ARRAY_END)) {
		uint64_t found[2] = { 0 };

		if (!read_object(found, scanner, PVG_WORDS("id", "special"), read_added_member,
				 err))
			return false;
		if (!found[ADDED_SPECIAL])
			*rows = MAX(*rows, found[ADDED_ID]);
	}
	return true;
}

bool tokenizer_rows_needed(uint64_t *out, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	struct pvg_scanner scanner;
	uint64_t rows = 0;

	if (!pvg_file_view(&view, file, PVG_TOKENIZER_MAX_SIZE, err))
		return false;
	pvg_scanner_init(&scanner, view->bytes, view->length);
	if (!pvg_python_json_check_start(view->bytes, view->length, err) ||
	    !read_object(&rows, &scanner, PVG_WORDS("model", "added_tokens"), read_top_member,
			 err) ||
	    !pvg_scanner_finish(&scanner, err) || !pvg_view_check(view, err))
		return pvg_locate(err, file->path, 0);
	*out = rows;
	return true;
}
