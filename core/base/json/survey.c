/* The canonicaliser's first pass: see canonical.h. */
#include "canonical.h"
#include "number.h"

struct open_object {
	const char *brace;
	size_t first; /* its first member on the stack */
	bool sorted;
};

struct surveyor {
	struct survey *result;
	struct members members;
	struct open_object objects[PVG_JSON_MAX_DEPTH + 1]; /* by the depth inside them */
};

/* Returns the place of a repeated key, or SIZE_MAX. */
static size_t plan_object(struct surveyor *surveyor, const struct open_object *object, size_t end)
{
	struct members *members = &surveyor->members;
	const size_t repeat = object->sorted ? SIZE_MAX : pvg_keys_sort(members, object->first);
	const size_t count = object->sorted ? 0 : members->count - object->first;
	struct plan *plan = g_malloc(sizeof *plan + count * sizeof *plan->places);

	plan->end = end;
	plan->count = count;
	for (size_t i = 0; i < count; i++)
		plan->places[i] = members->items[object->first + i].place;
	if (!surveyor->result->plans)
		surveyor->result->plans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_hash_table_insert(surveyor->result->plans, (void *)(uintptr_t)object->brace, plan);
	return repeat;
}

/* Notes a key. Without @planning only the latest one is needed, and no more are kept. */
HOT enum fault note_key(struct members *members, struct open_object *object,
			const struct lexeme *key, size_t place, bool planning)
{
	const enum fault fault = members_push(members, key, place);

	if (fault || !object->sorted || members->count - object->first < 2)
		return fault;

	struct member *last = &members->items[members->count - 1];
	object->sorted = member_compare(last - 1, last, 0) < 0;
	if (!planning) {
		member_release(last - 1);
		last[-1] = *last;
		members->count--;
	}
	return NO_FAULT;
}

/* Returns whether the value is still canonical. It passes over any like numbers that follow. */
HOT bool note_number(struct pvg_scanner *scanner, const struct lexeme *number,
		     enum pvg_dialect dialect, bool canonical, bool nested)
{
	const bool in_run = nested && !in_object(scanner) && !(number->flags & SPACED);

	if (is_plain_integer(number)) {
		if (in_run)
			scanner->at = pvg_skip_integers(scanner->at, scanner->end);
		return canonical;
	}
	const struct lexeme copy = *number;
	if (!canonical || !pvg_number_is_canonical(scanner->start, &copy, dialect))
		return false;
	if (in_run && dialect == PVG_KILN)
		scanner->at = pvg_skip_kiln_floats(scanner->start, scanner->at, scanner->end);
	return true;
}

/* Without @planning, it stops as soon as the value is known not to be canonical. */
HOT bool walk(struct surveyor *surveyor, struct pvg_scanner *scanner, bool planning,
	      pvg_error **err)
{
	struct members *members = &surveyor->members;
	const enum pvg_dialect dialect = members->dialect;
	const uint64_t outside = scanner->state[DEPTH];
	bool canonical = true, started = false;
	struct lexeme token;

	do {
		if (!lex(&token, scanner, err))
			return false;
		if (G_LIKELY(started))
			canonical &= !(token.flags & SPACED);
		else if (starts_value(token.kind))
			surveyor->result->first = token;
		else
			return refuse(err, WANT_VALUE, scanner, lexeme_start(&token));
		started = true;

		struct open_object *object = &surveyor->objects[scanner->state[DEPTH]];
		if (token.kind == PVG_TOKEN_KEY) {
			const char *quote = lexeme_start(&token);
			const enum fault fault =
				note_key(members, object, &token, quote - scanner->start, planning);
			if (fault)
				return refuse(err, fault, scanner, quote);
			canonical =
				canonical && object->sorted && string_is_canonical(&token, dialect);
		} else if (token.kind == PVG_TOKEN_STRING) {
			canonical = canonical && string_is_canonical(&token, dialect);
		} else if (token.kind == PVG_TOKEN_NUMBER) {
			canonical = note_number(scanner, &token, dialect, canonical,
						scanner->state[DEPTH] > outside);
		} else if (token.kind == PVG_TOKEN_OBJECT) {
			*object = (struct open_object){ token.text, members->count, true };
		} else if (token.kind == PVG_TOKEN_OBJECT_END) {
			object++;
			if (planning && scanner->at - object->brace >= LARGE_OBJECT) {
				const size_t repeat =
					plan_object(surveyor, object, scanner->at - scanner->start);
				if (repeat != SIZE_MAX && dialect == PVG_CANONICAL)
					return refuse(err, REPEATED_KEY, scanner,
						      scanner->start + repeat);
			}
			members_pop(members, object->first);
		}
	} while (scanner->state[DEPTH] > outside && (planning || canonical));
	surveyor->result->canonical = canonical;
	return true;
}

static bool run(struct survey *out, struct pvg_scanner *scanner, enum pvg_dialect dialect,
		bool planning, pvg_error **err)
{
	struct pvg_scanner local = *scanner; /* so that it stays in registers */
	struct surveyor surveyor;

	*out = (struct survey){ 0 };
	surveyor.result = out;
	surveyor.members = (struct members){ .dialect = dialect };
	const bool valid = walk(&surveyor, &local, planning, err);
	pvg_keys_clear(&surveyor.members);
	*scanner = local;
	return valid;
}

bool pvg_survey(struct survey *out, struct pvg_scanner *scanner, enum pvg_dialect dialect,
		pvg_error **err)
{
	return run(out, scanner, dialect, true, err);
}

bool pvg_scanner_skip_canonical(struct pvg_token *out, struct pvg_scanner *scanner,
				enum pvg_dialect dialect)
{
	struct pvg_scanner ahead = *scanner;
	struct survey survey;

	if (!run(&survey, &ahead, dialect, false, NULL) || !survey.canonical)
		return false;
	*scanner = ahead;
	if (out)
		*out = value_token(&survey.first, scanner);
	return true;
}
