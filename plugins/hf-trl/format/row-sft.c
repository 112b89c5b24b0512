/* An SFT row: its messages, the bytes that its hash covers, and whether it can be trained on. */
#include "rows.h"

#include <provgate/formats/kiln.h>

#define PARSED_DOMAIN "kiln.sft-parsed-row.v1\0"
#define RAW_DOMAIN "kiln.sft-raw-row.v1\0"

enum { ROLE, CONTENT, TOOL_CALLS, NAME, TOOL_CALL_ID };

const struct row_field message_fields[] = {
	[ROLE] = { ROW_NAME("role"), ROW_STRING },
	[CONTENT] = { ROW_NAME("content"), ROW_CONTENT, .fallback = "\"\"" },
	[TOOL_CALLS] = { ROW_NAME("tool_calls"), ROW_ARRAY, ROW_OPTIONAL,
			 .each = &(const struct row_field){ .type = ROW_FREE } },
	[NAME] = { ROW_NAME("name"), ROW_STRING, ROW_OPTIONAL },
	[TOOL_CALL_ID] = { ROW_NAME("tool_call_id"), ROW_STRING, ROW_OPTIONAL },
	{ NULL },
};

static const int sorted_order[] = { CONTENT, NAME, ROLE, TOOL_CALL_ID, TOOL_CALLS };

struct conversation {
	GString *sorted;
	size_t messages;
	bool unknown_role, late_system, assistant, question;
};

static void put_sorted(GString *out, const struct row_parser *parser,
		       const struct row_value *members)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sorted_order); i++) {
		const struct row_value *member = &members[sorted_order[i]];
		/* The key lies before the value, with two quotes and a colon. */
		size_t key = message_fields[sorted_order[i]].name_length + 3;

		if (member->length == 0)
			continue;
		row_put(out, i == 0 ? "{" : ",", 1);
		row_put(out, row_text(parser, member) - key, key + member->length);
	}
	ROW_PUT(out, "},");
}

static bool is_tool_response(struct row_parser *parser, const struct row_value *content)
{
	static const char open[] = "<tool_response>", close[] = "</tool_response>";
	size_t length;

	if (g_ascii_isalnum(row_text(parser, content)[1]))
		return false;
	const char *text = row_decode(&length, parser, content);
	pvg_kiln_trim(&text, &length);
	return length >= strlen(close) && memcmp(text, open, strlen(open)) == 0 &&
	       memcmp(text + length - strlen(close), close, strlen(close)) == 0;
}

static inline bool has_role(const struct row_parser *parser, const struct row_value *members,
			    const char *role)
{
	return members[ROLE].length == strlen(role) + 2 &&
	       memcmp(row_text(parser, &members[ROLE]) + 1, role, strlen(role)) == 0;
}

static bool note_message(struct row_parser *parser, const struct row_value *value,
			 const struct row_value *members, pvg_error **err)
{
	struct conversation *talk = parser->data;

	put_sorted(talk->sorted, parser, members);
	if (has_role(parser, members, "assistant"))
		talk->assistant = true;
	else if (has_role(parser, members, "user"))
		talk->question = talk->question || !is_tool_response(parser, &members[CONTENT]);
	else if (has_role(parser, members, "system"))
		talk->late_system |= talk->messages > 0;
	else if (!has_role(parser, members, "tool"))
		talk->unknown_role = true;
	talk->messages++;
	return true;
}

static const struct row_field message = {
	.type = ROW_OBJECT, .open = true, .fields = message_fields, .check = note_message
};

static const struct row_field row_fields[] = {
	{ ROW_NAME("messages"), ROW_ARRAY, .fallback = "[]", .each = &message },
	{ NULL },
};

static const struct row_field row = { .type = ROW_OBJECT, .open = true, .fields = row_fields };

/* The last three are what Kiln's chat template refuses to render. */
static struct sft_verdict judge(const struct conversation *talk)
{
	if (talk->messages == 0)
		return (struct sft_verdict){ SFT_EMPTY_MESSAGES, "the row has no \"messages\"" };
	if (talk->unknown_role)
		return (struct sft_verdict){ SFT_INVALID_ROLE,
					     "a role is not system, user, assistant or tool" };
	if (!talk->assistant)
		return (struct sft_verdict){ SFT_TOKENIZATION_ERROR,
					     "the row has no assistant message" };
	if (talk->late_system)
		return (struct sft_verdict){ SFT_TOKENIZATION_ERROR,
					     "a system message is not the first" };
	if (!talk->question)
		return (struct sft_verdict){ SFT_TOKENIZATION_ERROR,
					     "the row has no user message but tool responses" };
	return (struct sft_verdict){ SFT_KEPT };
}

bool sft_row_read(struct sft_verdict *out, GString *preimages, struct row_parser *parser,
		  const char *text, size_t length, pvg_error **err)
{
	struct conversation talk = { preimages };
	size_t start = preimages->len;

	ROW_PUT(preimages, PARSED_DOMAIN "{\"messages\":[");
	if (!row_parse(parser, &row, &talk, text, length, err)) {
		*out = (struct sft_verdict){ SFT_INVALID_JSON };
		preimages->len = start;
		ROW_PUT(preimages, RAW_DOMAIN);
		row_put(preimages, text, length);
		return false;
	}
	preimages->len -= talk.messages > 0;
	ROW_PUT(preimages, "]}");
	*out = judge(&talk);
	return true;
}

const char *sft_reason_name(enum sft_reason reason)
{
	static const char *const names[] = {
		[SFT_INVALID_JSON] = "invalid_json",
		[SFT_EMPTY_MESSAGES] = "empty_messages",
		[SFT_INVALID_ROLE] = "invalid_role",
		[SFT_TOKENIZATION_ERROR] = "tokenization_error",
	};

	return names[reason];
}
