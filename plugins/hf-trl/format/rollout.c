/* A completion's `provenance`: the tokens that were sampled, and by which model and settings. */
#include "rollout.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include <provgate/shape.h>

#define MAX_TOKENS 16777216
#define MAX_STOP_BYTES 16384
#define MAX_INVOCATION_BYTES (1 << 20)
#define MAX_KWARGS 256
#define MAX_KWARG_BYTES 256

#define EACH(...) .each = (&(const struct row_field){ __VA_ARGS__ })
#define TOKEN_ID ROW_INTEGER, .max = UINT32_MAX

static void put_id(GString *ids, uint64_t value)
{
	uint32_t id = value;

	row_put(ids, (const char *)&id, sizeof id);
}

static bool note_id(struct row_parser *parser, const struct row_value *value,
		    const struct row_value *members, pvg_error **err)
{
	put_id(((grpo_reader *)parser->data)->ids, value->integer);
	return true;
}

static bool note_close_id(struct row_parser *parser, const struct row_value *value,
			  const struct row_value *members, pvg_error **err)
{
	put_id(((grpo_reader *)parser->data)->close_ids, value->integer);
	return true;
}

enum { ACTION_INDEX, ACTION_ID, ACTION_SOURCE, ACTION_LOGPROB };

static const struct row_field action_fields[] = {
	[ACTION_INDEX] = { ROW_NAME("sequence_index"), ROW_INTEGER },
	[ACTION_ID] = { ROW_NAME("token_id"), TOKEN_ID },
	[ACTION_SOURCE] = { ROW_NAME("source"), ROW_WORD, .words = PVG_WORDS("sampled", "forced") },
	[ACTION_LOGPROB] = { ROW_NAME("behavior_logprob"), ROW_F64, ROW_NULL_IF_ABSENT },
	{ NULL },
};

static bool note_action(struct row_parser *parser, const struct row_value *value,
			const struct row_value *members, pvg_error **err)
{
	const struct row_value *logprob = &members[ACTION_LOGPROB];
	struct action action = { members[ACTION_INDEX].integer, members[ACTION_ID].integer,
				 members[ACTION_SOURCE].integer == 1 };

	if (action.forced && !logprob->null)
		return pvg_fail(err, PVG_EINVALID,
				"a forced token's behavior_logprob must be null");
	if (!action.forced && (logprob->null || !is_logprob(logprob->number)))
		return pvg_fail(
			err, PVG_EINVALID,
			"a sampled token needs a behavior_logprob that is not positive, and "
			"is finite as an f32");
	row_put(((grpo_reader *)parser->data)->actions, (const char *)&action, sizeof action);
	return true;
}

static bool is_json(const struct row_parser *parser, const struct row_value *value,
		    const char *json)
{
	return value->length == strlen(json) &&
	       memcmp(row_text(parser, value), json, value->length) == 0;
}

/* The first three of @fields are bound by the export, as the rules from @first on say. */
static bool check_bound(struct row_parser *parser, const struct row_field *fields,
			const struct row_value *members, enum grpo_binding first, pvg_error **err)
{
	const grpo_reader *reader = parser->data;

	for (size_t i = 0; i < 3; i++) {
		const char *wanted = reader->rules->bound[first + i];

		if (!is_json(parser, &members[i], wanted))
			return pvg_fail(err, PVG_EINVALID, "%s is %s%.*s, but the export's is %s",
					fields[i].name, members[i].length ? "" : "absent",
					(int)members[i].length, row_text(parser, &members[i]),
					*wanted ? wanted : "absent");
	}
	return true;
}

static const struct row_field adapter_fields[] = {
	{ ROW_NAME("name"), ROW_TEXT, .max = 256 },
	{ ROW_NAME("content_sha256"), ROW_DIGEST },
	{ NULL },
};

static const struct row_field policy_fields[] = {
	{ ROW_NAME("served_model_id"), ROW_TEXT, .max = 256 },
	{ ROW_NAME("base_model_sha256"), ROW_DIGEST },
	{ ROW_NAME("adapter"), ROW_OBJECT, ROW_OPTIONAL, .fields = adapter_fields },
	{ ROW_NAME("inference_config_sha256"), ROW_DIGEST },
	{ ROW_NAME("implementation"), ROW_TEXT, .max = 256 },
	{ NULL },
};

static bool check_policy(struct row_parser *parser, const struct row_value *value,
			 const struct row_value *members, pvg_error **err)
{
	struct grpo_rules *rules = ((grpo_reader *)parser->data)->rules;

	if (!check_bound(parser, policy_fields, members, BOUND_MODEL_ID, err))
		return false;
	if (!rules->policy)
		rules->policy = g_strndup(row_text(parser, value), value->length);
	return is_json(parser, value, rules->policy) ||
	       pvg_fail(err, PVG_EINVALID,
			"differs from that of the first completion; a corpus has one policy");
}

static const struct row_field tokenizer_fields[] = {
	{ ROW_NAME("vocab_sha256"), ROW_DIGEST },
	{ ROW_NAME("config_sha256"), ROW_DIGEST },
	{ ROW_NAME("chat_template_sha256"), ROW_DIGEST },
	{ NULL },
};

static bool check_tokenizer(struct row_parser *parser, const struct row_value *value,
			    const struct row_value *members, pvg_error **err)
{
	return check_bound(parser, tokenizer_fields, members, BOUND_VOCABULARY, err);
}

static bool check_kwargs(struct row_parser *parser, const struct row_value *value,
			 const struct row_value *members, pvg_error **err)
{
	struct pvg_scanner scanner;
	struct pvg_token key;

	pvg_scanner_init(&scanner, row_text(parser, value), value->length);
	if (!pvg_scanner_next(&key, &scanner, NULL) || key.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "must be an object");
	for (size_t count = 1; pvg_scanner_next(&key, &scanner, err); count++) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		g_string_set_size(parser->scratch, key.length);
		size_t length = pvg_token_decode(parser->scratch->str, &key);
		if (count > MAX_KWARGS || length == 0 || length > MAX_KWARG_BYTES)
			return pvg_fail(err, PVG_EINVALID, "may have %d keys of 1 to %d bytes",
					MAX_KWARGS, MAX_KWARG_BYTES);
		if (!pvg_scanner_skip(NULL, &scanner, err))
			break;
	}
	return false;
}

static const struct row_field invocation_fields[] = {
	{ ROW_NAME("tools"), ROW_ARRAY, ROW_UNLESS_EMPTY, .max = 256, EACH(.type = ROW_FREE) },
	{ ROW_NAME("tool_choice"), ROW_FREE, ROW_OPTIONAL },
	{ ROW_NAME("template_kwargs"), ROW_FREE, ROW_UNLESS_EMPTY, .check = check_kwargs },
	{ NULL },
};

static bool check_invocation(struct row_parser *parser, const struct row_value *value,
			     const struct row_value *members, pvg_error **err)
{
	return value->length <= MAX_INVOCATION_BYTES ||
	       pvg_fail(err, PVG_EINVALID, "is larger than 1 MiB");
}

static const struct row_field budget_fields[] = {
	{ ROW_NAME("max_tokens"), ROW_INTEGER, ROW_OPTIONAL },
	{ ROW_NAME("max_time_ms"), ROW_INTEGER, ROW_OPTIONAL },
	{ ROW_NAME("close_token_ids"), ROW_ARRAY, .min = 1,
	  EACH(.type = TOKEN_ID, .check = note_close_id) },
	{ NULL },
};

static bool check_budget(struct row_parser *parser, const struct row_value *value,
			 const struct row_value *members, pvg_error **err)
{
	return members[0].length > 0 || members[1].length > 0 ||
	       pvg_fail(err, PVG_EINVALID, "needs max_tokens or max_time_ms");
}

static bool check_stop(struct row_parser *parser, const struct row_value *value,
		       const struct row_value *members, pvg_error **err)
{
	grpo_reader *reader = parser->data;
	size_t length;

	row_decode(&length, parser, value);
	reader->stop_bytes += length;
	if (length == 0)
		return pvg_fail(err, PVG_EINVALID, "must not be empty");
	return reader->stop_bytes <= MAX_STOP_BYTES ||
	       pvg_fail(err, PVG_EINVALID, "takes the stop strings past %d bytes", MAX_STOP_BYTES);
}

static const struct row_field sampling_fields[] = {
	{ ROW_NAME("temperature"), ROW_F32, .low = 0, .high = FLT_MAX },
	{ ROW_NAME("top_p"), ROW_F32, .low = 0, .high = 1 },
	{ ROW_NAME("top_k"), ROW_INTEGER, .max = UINT32_MAX },
	{ ROW_NAME("min_p"), ROW_F32, .low = 0, .high = 1 },
	{ ROW_NAME("max_tokens"), ROW_INTEGER, .min = 1 },
	{ ROW_NAME("repetition_penalty"), ROW_F32, .low = FLT_TRUE_MIN, .high = FLT_MAX },
	{ ROW_NAME("presence_penalty"), ROW_F32, .low = -2, .high = 2 },
	{ ROW_NAME("frequency_penalty"), ROW_F32, .low = -2, .high = 2 },
	{ ROW_NAME("stop"), ROW_ARRAY, .max = 256, EACH(.type = ROW_STRING, .check = check_stop) },
	{ ROW_NAME("thinking_budget"), ROW_OBJECT, ROW_OPTIONAL, .fields = budget_fields,
	  .check = check_budget },
	{ NULL },
};

enum { PROMPT_COUNT = 2, PROMPT_DIGEST, PAYLOAD_DIGEST };

const struct row_field rollout_fields[ROW_MAX_MEMBERS + 1] = {
	{ ROW_NAME("schema"), ROW_WORD, .words = PVG_WORDS(ROLLOUT_SCHEMA) },
	{ ROW_NAME("input_token_ids"), ROW_ARRAY, .min = 1, .max = MAX_TOKENS,
	  EACH(.type = TOKEN_ID, .check = note_id), .shortcut = take_kiln_ids },
	[PROMPT_COUNT] = { ROW_NAME("prompt_token_count"), ROW_INTEGER, .min = 1 },
	[PROMPT_DIGEST] = { ROW_NAME("prompt_messages_sha256"), ROW_DIGEST },
	[PAYLOAD_DIGEST] = { ROW_NAME("scored_payload_sha256"), ROW_DIGEST },
	{ ROW_NAME("action_tokens"), ROW_ARRAY, .max = MAX_TOKENS,
	  EACH(.type = ROW_OBJECT, .fields = action_fields, .check = note_action),
	  .shortcut = take_kiln_actions },
	{ ROW_NAME("behavior_policy"), ROW_OBJECT, .fields = policy_fields, .check = check_policy },
	{ ROW_NAME("tokenizer"), ROW_OBJECT, .fields = tokenizer_fields, .check = check_tokenizer },
	{ ROW_NAME("template_invocation"), ROW_OBJECT, ROW_UNLESS_EMPTY,
	  .fields = invocation_fields, .check = check_invocation },
	{ ROW_NAME("sampling"), ROW_OBJECT, .fields = sampling_fields },
	{ ROW_NAME("seed"), ROW_INTEGER },
	{ ROW_NAME("generation_backend"), ROW_TEXT, .max = 64 },
	{ NULL },
};

static int compare_ids(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

/* @next is the lowest index that the action may have. */
static bool check_action(const grpo_reader *reader, const struct action *action, uint64_t next,
			 pvg_error **err)
{
	const uint32_t *ids = (const uint32_t *)reader->ids->str;
	size_t count = reader->ids->len / sizeof *ids;

	if (action->index < next || action->index >= count)
		return pvg_fail(err, PVG_EINVALID,
				"sequence_index %" PRIu64
				" is out of order or range: it must be at "
				"least %" PRIu64 " and below %zu",
				action->index, next, count);
	if (action->id != ids[action->index])
		return pvg_fail(err, PVG_EINVALID,
				"token_id is %" PRIu32 ", but input_token_ids has %" PRIu32
				" there",
				action->id, ids[action->index]);
	if (action->forced &&
	    !bsearch(&action->id, reader->close_ids->str, reader->close_ids->len / sizeof *ids,
		     sizeof *ids, compare_ids))
		return pvg_fail(err, PVG_EINVALID,
				"the forced token %" PRIu32
				" is not in sampling.thinking_budget.close_token_ids",
				action->id);
	return true;
}

static bool check_actions(grpo_reader *reader, uint64_t prompt_count, pvg_error **err)
{
	const struct action *actions = (const struct action *)reader->actions->str;
	size_t count = reader->actions->len / sizeof *actions;
	size_t tokens = reader->ids->len / sizeof(uint32_t);
	bool sampled = false;

	if (prompt_count > tokens)
		return pvg_fail(err, PVG_EINVALID,
				"prompt_token_count is more than the %zu input_token_ids", tokens);
	qsort(reader->close_ids->str, reader->close_ids->len / sizeof(uint32_t), sizeof(uint32_t),
	      compare_ids);
	for (size_t i = 0; i < count; i++) {
		if (!check_action(reader, &actions[i], i ? actions[i - 1].index + 1 : prompt_count,
				  err))
			return pvg_prefix(err, "action_tokens[%zu]: ", i);
		sampled |= !actions[i].forced;
	}
	reader->unexplained = tokens - prompt_count - count;
	return sampled || pvg_fail(err, PVG_EINVALID, "action_tokens has no sampled token");
}

static void read_digest(pvg_digest *out, const struct row_parser *parser,
			const struct row_value *value)
{
	pvg_digest_parse(out, row_text(parser, value) + 1, value->length - 2);
}

bool rollout_check(struct row_parser *parser, const struct row_value *value,
		   const struct row_value *members, pvg_error **err)
{
	grpo_reader *reader = parser->data;

	read_digest(&reader->claimed_prompt, parser, &members[PROMPT_DIGEST]);
	read_digest(&reader->claimed_payload, parser, &members[PAYLOAD_DIGEST]);
	return check_actions(reader, members[PROMPT_COUNT].integer, err);
}

void rollout_reset(grpo_reader *reader)
{
	reader->ids->len = reader->close_ids->len = reader->actions->len = 0;
	reader->stop_bytes = 0;
}
