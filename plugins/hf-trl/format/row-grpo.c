/* A GRPO row: a prompt and its scored completions, each bound to both by digest. */
#include "rollout.h"

#include <inttypes.h>

#include <provgate/formats/kiln.h>

#define PAYLOAD_SCHEMA "kiln.scored-rollout-payload.v1"

enum { SEGMENT_ROLE, SEGMENT_CONTENT, SEGMENT_KIND };

static const char *const kinds[] = { "context", "action", "observation", NULL };
static const char *const role_of_kind[] = { NULL, "assistant", "tool" };

static const struct row_field segment_fields[] = {
	[SEGMENT_ROLE] = { ROW_NAME("role"), ROW_STRING },
	[SEGMENT_CONTENT] = { ROW_NAME("content"), ROW_STRING },
	[SEGMENT_KIND] = { ROW_NAME("kind"), ROW_WORD, .words = kinds, .fallback = "\"context\"" },
	{ ROW_NAME("tool_call_id"), ROW_STRING, ROW_OPTIONAL },
	{ ROW_NAME("warning_prefix_len"), ROW_INTEGER, ROW_OPTIONAL },
	{ NULL },
};

static bool check_segment(struct row_parser *parser, const struct row_value *value,
			  const struct row_value *members, pvg_error **err)
{
	uint64_t kind = members[SEGMENT_KIND].integer;
	const char *wanted = role_of_kind[kind];
	size_t length;
	const char *role = row_decode(&length, parser, &members[SEGMENT_ROLE]);

	pvg_kiln_trim(&role, &length);
	if (length == 0)
		return pvg_fail(err, PVG_EINVALID, "the role is blank");
	if (wanted && (length != strlen(wanted) || g_ascii_strncasecmp(role, wanted, length) != 0))
		return pvg_fail(err, PVG_EINVALID, "the role of an %s must be %s", kinds[kind],
				wanted);
	return true;
}

static const struct row_field segment = {
	.type = ROW_OBJECT, .open = true, .fields = segment_fields, .check = check_segment
};

enum { TEXT, REWARD, TRAJECTORY, PROVENANCE, OPENENV };

static const struct row_field completion_fields[] = {
	[TEXT] = { ROW_NAME("text"), ROW_STRING },
	[REWARD] = { ROW_NAME("reward"), ROW_F64 },
	[TRAJECTORY] = { ROW_NAME("trajectory"), ROW_ARRAY, ROW_UNLESS_EMPTY, .each = &segment },
	[PROVENANCE] = { ROW_NAME("provenance"), ROW_OBJECT, .fields = rollout_fields,
			 .check = rollout_check },
	[OPENENV] = { ROW_NAME("openenv"), ROW_ORDERED, ROW_OPTIONAL },
	{ NULL },
};

static pvg_digest payload_digest(const struct row_parser *parser, const struct row_value *members)
{
	const grpo_reader *reader = parser->data;
	GString *out = reader->payload;

	out->len = 0;
	ROW_PUT(out, "{\"schema\":\"" PAYLOAD_SCHEMA "\",\"text\":");
	row_put(out, row_text(parser, &members[TEXT]), members[TEXT].length);
	ROW_PUT(out, ",\"trajectory\":");
	if (members[TRAJECTORY].length > 0)
		row_put(out, row_text(parser, &members[TRAJECTORY]), members[TRAJECTORY].length);
	else
		ROW_PUT(out, "[]");
	if (members[OPENENV].length > 0) {
		ROW_PUT(out, ",\"openenv\":");
		row_put(out, row_text(parser, &members[OPENENV]), members[OPENENV].length);
	}
	ROW_PUT(out, "}");
	return pvg_sha256(reader->rules->context, out->str, out->len);
}

static bool check_completion(struct row_parser *parser, const struct row_value *value,
			     const struct row_value *members, pvg_error **err)
{
	grpo_reader *reader = parser->data;
	pvg_digest payload = payload_digest(parser, members);

	rollout_reset(reader);
	if (!pvg_digest_equal(&payload, &reader->claimed_payload))
		return pvg_fail(err, PVG_EINVALID,
				"scored_payload_sha256 is %s, but the text and trajectory give %s",
				PVG_DIGEST_TEXT(&reader->claimed_payload),
				PVG_DIGEST_TEXT(&payload));
	if (reader->unexplained > 0 && members[TRAJECTORY].length == 0)
		return pvg_fail(err, PVG_EINVALID,
				"action_tokens leaves out %" PRIu64
				" of the generated tokens, and there is no trajectory",
				reader->unexplained);
	if (reader->has_prompt && !pvg_digest_equal(&reader->prompt, &reader->claimed_prompt))
		return pvg_fail(err, PVG_EINVALID,
				"prompt_messages_sha256 differs from the first completion's");
	reader->has_prompt = true;
	reader->prompt = reader->claimed_prompt;
	return true;
}

static const struct row_field message = { .type = ROW_OBJECT,
					  .open = true,
					  .fields = message_fields };
static const struct row_field completion = {
	.type = ROW_OBJECT, .open = true, .fields = completion_fields, .check = check_completion
};

enum { MESSAGES, COMPLETIONS };

static const struct row_field group_fields[] = {
	[MESSAGES] = { ROW_NAME("messages"), ROW_ARRAY, .min = 1, .each = &message },
	[COMPLETIONS] = { ROW_NAME("completions"), ROW_ARRAY, .min = 2, .max = 1024,
			  .each = &completion },
	{ ROW_NAME("rollouts"), .presence = ROW_OPTIONAL, .alias = true },
	{ NULL },
};

static bool check_group(struct row_parser *parser, const struct row_value *value,
			const struct row_value *members, pvg_error **err)
{
	grpo_reader *reader = parser->data;
	struct grpo_rules *rules = reader->rules;
	pvg_digest prompt = pvg_sha256(rules->context, row_text(parser, &members[MESSAGES]),
				       members[MESSAGES].length);

	if (!pvg_digest_equal(&prompt, &reader->prompt))
		return pvg_fail(err, PVG_EINVALID,
				"prompt_messages_sha256 is %s, but the messages give %s",
				PVG_DIGEST_TEXT(&reader->prompt), PVG_DIGEST_TEXT(&prompt));
	if (rules->width == 0)
		rules->width = members[COMPLETIONS].integer;
	if (members[COMPLETIONS].integer != rules->width)
		return pvg_fail(err, PVG_EINVALID,
				"has %" PRIu64 " completions, but the first has %" PRIu64
				"; all groups need the same number",
				members[COMPLETIONS].integer, rules->width);
	return true;
}

static const struct row_field group = {
	.type = ROW_OBJECT, .open = true, .fields = group_fields, .check = check_group
};

bool grpo_row_read(grpo_reader *reader, struct row_parser *parser, const char *text, size_t length,
		   pvg_error **err)
{
	reader->has_prompt = false;
	rollout_reset(reader);
	return row_parse(parser, &group, reader, text, length, err);
}
