/* A GRPO row: a prompt and its scored completions, each bound to both by digest. */
#include "rollout.h"

#include <inttypes.h>

#include <provgate/formats/kiln.h>

#define PAYLOAD_SCHEMA "kiln.scored-rollout-payload.v1"

enum { SEGMENT_ROLE, SEGMENT_CONTENT, SEGMENT_KIND };

static const char *const kinds[] = { "context", "action", "observation", NULL };
static const char *const role_of_kind[] = { NULL, "assistant", "tool" };

static const struct wire_field segment_fields[] = {
	[SEGMENT_ROLE] = { WIRE_NAME("role"), WIRE_STRING },
	[SEGMENT_CONTENT] = { WIRE_NAME("content"), WIRE_STRING },
	[SEGMENT_KIND] = { WIRE_NAME("kind"), WIRE_WORD, .words = kinds,
			   .fallback = "\"context\"" },
	{ WIRE_NAME("tool_call_id"), WIRE_STRING, WIRE_OPTIONAL },
	{ WIRE_NAME("warning_prefix_len"), WIRE_INTEGER, WIRE_OPTIONAL },
	{ NULL },
};

static bool check_segment(struct wire_reader *wire, const struct wire_value *value,
			  const struct wire_value *members, pvg_error **err)
{
	uint64_t kind = members[SEGMENT_KIND].integer;
	const char *wanted = role_of_kind[kind];
	size_t length;
	const char *role = wire_decode(&length, wire, &members[SEGMENT_ROLE]);

	pvg_kiln_trim(&role, &length);
	if (length == 0)
		return pvg_fail(err, PVG_EINVALID, "the role is blank");
	if (wanted && (length != strlen(wanted) || g_ascii_strncasecmp(role, wanted, length) != 0))
		return pvg_fail(err, PVG_EINVALID, "the role of an %s must be %s", kinds[kind],
				wanted);
	return true;
}

static const struct wire_field segment = {
	.type = WIRE_OBJECT, .open = true, .fields = segment_fields, .check = check_segment
};

enum { TEXT, REWARD, TRAJECTORY, PROVENANCE, OPENENV };

static const struct wire_field completion_fields[] = {
	[TEXT] = { WIRE_NAME("text"), WIRE_STRING },
	[REWARD] = { WIRE_NAME("reward"), WIRE_F64 },
	[TRAJECTORY] = { WIRE_NAME("trajectory"), WIRE_ARRAY, WIRE_UNLESS_EMPTY, .each = &segment },
	[PROVENANCE] = { WIRE_NAME("provenance"), WIRE_OBJECT, .fields = rollout_fields,
			 .check = rollout_check },
	[OPENENV] = { WIRE_NAME("openenv"), WIRE_ORDERED, WIRE_OPTIONAL },
	{ NULL },
};

static pvg_digest payload_digest(const struct wire_reader *wire, const struct wire_value *members)
{
	const grpo_reader *reader = wire->data;
	GString *out = reader->payload;

	out->len = 0;
	WIRE_PUT(out, "{\"schema\":\"" PAYLOAD_SCHEMA "\",\"text\":");
	wire_put(out, wire_text(wire, &members[TEXT]), members[TEXT].length);
	WIRE_PUT(out, ",\"trajectory\":");
	if (members[TRAJECTORY].length > 0)
		wire_put(out, wire_text(wire, &members[TRAJECTORY]), members[TRAJECTORY].length);
	else
		WIRE_PUT(out, "[]");
	if (members[OPENENV].length > 0) {
		WIRE_PUT(out, ",\"openenv\":");
		wire_put(out, wire_text(wire, &members[OPENENV]), members[OPENENV].length);
	}
	WIRE_PUT(out, "}");
	return pvg_sha256(reader->rules->context, out->str, out->len);
}

static bool check_completion(struct wire_reader *wire, const struct wire_value *value,
			     const struct wire_value *members, pvg_error **err)
{
	grpo_reader *reader = wire->data;
	pvg_digest payload = payload_digest(wire, members);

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

static const struct wire_field message = { .type = WIRE_OBJECT,
					   .open = true,
					   .fields = message_fields };
static const struct wire_field completion = {
	.type = WIRE_OBJECT, .open = true, .fields = completion_fields, .check = check_completion
};

enum { MESSAGES, COMPLETIONS };

static const struct wire_field group_fields[] = {
	[MESSAGES] = { WIRE_NAME("messages"), WIRE_ARRAY, .min = 1, .each = &message },
	[COMPLETIONS] = { WIRE_NAME("completions"), WIRE_ARRAY, .min = 2, .max = 1024,
			  .each = &completion },
	{ WIRE_NAME("rollouts"), .presence = WIRE_OPTIONAL, .alias = true },
	{ NULL },
};

static bool check_group(struct wire_reader *wire, const struct wire_value *value,
			const struct wire_value *members, pvg_error **err)
{
	grpo_reader *reader = wire->data;
	struct grpo_rules *rules = reader->rules;
	pvg_digest prompt = pvg_sha256(rules->context, wire_text(wire, &members[MESSAGES]),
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

static const struct wire_field group = {
	.type = WIRE_OBJECT, .open = true, .fields = group_fields, .check = check_group
};

bool grpo_row_read(grpo_reader *reader, struct wire_reader *wire, const char *text, size_t length,
		   pvg_error **err)
{
	reader->has_prompt = false;
	rollout_reset(reader);
	return wire_read(wire, &group, reader, text, length, err);
}
