/* Short cuts through the two lists of tokens, which are nearly all of a GRPO corpus. They know only
 * the spelling that Kiln prints, and leave all else, and every message, to the tables. */
#include "rollout.h"

/* Each takes something at *@at, and moves past it. The `]` at the text's end stops them all. */

static inline bool take_text(const char **at, const char *end, const char *text)
{
	size_t length = strlen(text);

	if ((size_t)(end - *at) < length || memcmp(*at, text, length) != 0)
		return false;
	*at += length;
	return true;
}

static inline bool take_u32(uint32_t *out, const char **at, const char *end)
{
	const char *first = *at;
	uint64_t word = 0, value = 0;
	size_t digits = 8;

	if (end - first >= 8) {
		memcpy(&word, first, sizeof word);
		word = GUINT64_FROM_LE(word) ^ UINT64_C(0x3030303030303030);
		uint64_t others = (word | (word + UINT64_C(0x7676767676767676))) &
				  UINT64_C(0x8080808080808080);
		digits = others ? __builtin_ctzll(others) / 8 : 8;
	}
	if (digits > 0 && digits < 8) {
		/* Joins neighbouring digits into pairs, then fours, then the whole. */
		word <<= 64 - 8 * digits;
		word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
		word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
		value = (uint32_t)(word * 10000 + (word >> 32));
	} else {
		for (digits = 0; digits < 11 && (unsigned)(first[digits] - '0') < 10; digits++)
			value = value * 10 + (first[digits] - '0');
	}
	*at += digits;
	*out = value;
	return digits > 0 && value <= UINT32_MAX && (*first != '0' || digits == 1);
}

static inline bool take_logprob(const char **at, const char *end)
{
	const char *stop = memchr(*at, '}', end - *at);
	char printed[PVG_NUMBER_SIZE];
	double value;

	if (!stop)
		return false;

	struct pvg_token token = { PVG_TOKEN_NUMBER, .text = *at, .length = stop - *at };
	*at = stop;
	return pvg_token_double(&value, &token) && is_logprob(value) &&
	       pvg_format_double(printed, value) == token.length &&
	       memcmp(printed, token.text, token.length) == 0;
}

size_t take_kiln_ids(struct row_parser *parser, const char *text, const char *end)
{
	GString *ids = ((grpo_reader *)parser->data)->ids;
	uint32_t id;

	while (take_u32(&id, &text, end)) {
		row_put(ids, (const char *)&id, sizeof id);
		if (text == end)
			return ids->len / sizeof id;
		if (*text++ != ',')
			break;
	}
	ids->len = 0;
	return 0;
}

static inline bool take_action(struct action *out, const char **at, const char *end)
{
	uint32_t index;

	if (!take_text(at, end, "{\"sequence_index\":") || !take_u32(&index, at, end) ||
	    !take_text(at, end, ",\"token_id\":") || !take_u32(&out->id, at, end))
		return false;
	out->index = index;
	out->forced = !take_text(at, end, ",\"source\":\"sampled\",\"behavior_logprob\":");
	if (out->forced)
		return take_text(at, end, ",\"source\":\"forced\",\"behavior_logprob\":null}");
	return take_logprob(at, end) && take_text(at, end, "}");
}

size_t take_kiln_actions(struct row_parser *parser, const char *text, const char *end)
{
	GString *actions = ((grpo_reader *)parser->data)->actions;
	struct action action;

	for (const char *at = text; take_action(&action, &at, end);) {
		row_put(actions, (const char *)&action, sizeof action);
		if (at == end)
			return actions->len / sizeof action;
		if (*at++ != ',')
			break;
	}
	actions->len = 0;
	return 0;
}
