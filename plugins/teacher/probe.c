/* Asks a vLLM server to score the prompt [0, 0], and checks every part of its replies. */
#include "probe.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "http-client/client.h"
#include "identity.h"

#define SECONDS 10
#define PROMPT_TOKENS 2
#define MASS_TOLERANCE 0x1p-18

struct probe {
	pvg_context *context;
	const endpoint *where;
	const char *model_id;
};

struct candidate {
	uint64_t rank; /* 0 while there is none */
	float logprob;
};

static const struct pvg_field choice_fields[] = {
	{ "index", PVG_U64 },
	{ "prompt_logprobs", PVG_ARRAY, .min = PROMPT_TOKENS, .max = PROMPT_TOKENS },
	{ NULL },
};

static const struct pvg_field usage_fields[] = {
	{ "prompt_tokens", PVG_U64, .min = PROMPT_TOKENS, .max = PROMPT_TOKENS },
	{ NULL },
};

static const struct pvg_field reply_fields[] = {
	{ "object", PVG_STRING, .one_of = PVG_WORDS("text_completion") },
	{ "model", PVG_STRING },
	{ "usage", PVG_OBJECT, .open = true, .fields = usage_fields },
	{ "choices", PVG_ARRAY, .min = 1, .max = 1,
	  .each = &(const struct pvg_field){ .type = PVG_OBJECT,
					     .open = true,
					     .fields = choice_fields } },
	{ NULL },
};

static bool check_token_id(const char *key, uint64_t vocab_size, pvg_error **err)
{
	if ((key[0] == '0' && key[1]) ||
	    !g_ascii_string_to_unsigned(key, 10, 0, vocab_size - 1, NULL, NULL))
		return pvg_fail(err, PVG_EINVALID,
				"a key is not a plain decimal token id below vocab_size");
	return true;
}

static bool read_candidate(struct candidate *out, json_object *value, uint64_t vocab_size,
			   pvg_error **err)
{
	json_object *logprob = pvg_json_get(value, "logprob");
	double exact = json_object_get_double(logprob);
	out->logprob = (float)exact;
	if (!(json_object_is_type(logprob, json_type_double) ||
	      json_object_is_type(logprob, json_type_int)) ||
	    exact > 0 || !isfinite(out->logprob))
		return pvg_fail(err, PVG_EINVALID,
				"logprob must be a number, at most 0 and finite as a 32-bit float");
	if (!pvg_json_u64(&out->rank, value, "rank") || !out->rank || out->rank > vocab_size)
		return pvg_fail(err, PVG_EINVALID, "rank must be an integer from 1 to vocab_size");
	return true;
}

/* @top has every rank. @extra is the prompt's own token if that is not among them. */
static bool check_order(const struct candidate *top, uint64_t k, const struct candidate *extra,
			pvg_error **err)
{
	for (uint64_t i = 1; i < k; i++)
		if (top[i].logprob > top[i - 1].logprob)
			return pvg_fail(err, PVG_EINVALID,
					"logprob rises from rank %" PRIu64 " to the next", i);
	if (extra->rank && (extra->rank <= k ? extra->logprob != top[extra->rank - 1].logprob
					     : extra->logprob > top[k - 1].logprob))
		return pvg_fail(err, PVG_EINVALID,
				"the logprob of token 0 does not fit its rank, %" PRIu64,
				extra->rank);
	return true;
}

static bool check_row(json_object *row, uint64_t k, uint64_t vocab_size, pvg_error **err)
{
	uint64_t size = json_object_object_length(row);
	if (size != k && size != k + 1)
		return pvg_fail(err, PVG_EINVALID,
				"the row has %" PRIu64 " tokens when %" PRIu64 " were asked for",
				size, k);
	if (!json_object_object_get_ex(row, "0", NULL))
		return pvg_fail(err, PVG_EINVALID, "the row lacks the prompt's own token, 0");

	g_autofree struct candidate *top = g_new0(struct candidate, k);
	struct candidate extra = { 0 };
	double mass = 0;
	json_object_object_foreach(row, key, value) {
		struct candidate each;
		if (!check_token_id(key, vocab_size, err))
			return false;
		if (!read_candidate(&each, value, vocab_size, err))
			return pvg_prefix(err, "token %s: ", key);
		mass += exp((double)each.logprob);
		if (size > k && !strcmp(key, "0"))
			extra = each;
		else if (each.rank <= k && !top[each.rank - 1].rank)
			top[each.rank - 1] = each;
		else
			return pvg_fail(err, PVG_EINVALID,
					"the ranks are not 1 to %" PRIu64 ", each once", k);
	}
	if (mass > 1 + MASS_TOLERANCE)
		return pvg_fail(err, PVG_EINVALID, "the probabilities add up to more than 1");
	return check_order(top, k, &extra, err);
}

static bool check_scores(json_object *reply, uint64_t k, uint64_t vocab_size, pvg_error **err)
{
	json_object *choice = pvg_json_at(pvg_json_get(reply, "choices"), 0);
	json_object *rows = pvg_json_get(choice, "prompt_logprobs");
	if (json_object_get_uint64(pvg_json_get(choice, "index")) != 0)
		return pvg_fail(err, PVG_EINVALID, "the choice's index must be 0");
	if (pvg_json_at(rows, 0) || !json_object_is_type(pvg_json_at(rows, 1), json_type_object))
		return pvg_fail(err, PVG_EINVALID, "prompt_logprobs must be null and then one row");
	return check_row(pvg_json_at(rows, 1), k, vocab_size, err) ||
	       pvg_prefix(err, "prompt_logprobs: ");
}

bool probe_check_identity(json_object *identity, const char *model_id, pvg_error **err)
{
	if (!pvg_json_is(identity, "served_model_id", model_id))
		return pvg_fail(err, PVG_EINVALID,
				"the identity's served_model_id is `%s`, not `%s`",
				pvg_json_string(identity, "served_model_id"), model_id);
	if (identity_number(identity, "max_model_len") <= PROMPT_TOKENS)
		return pvg_fail(err, PVG_EINVALID, "the identity's max_model_len is less than %d",
				PROMPT_TOKENS + 1);
	return true;
}

static bool read_identity(json_object **out, const struct probe *probe, json_object *reply,
			  pvg_error **err)
{
	const char *text = pvg_json_string(reply, "system_fingerprint");
	if (!text) {
		pvg_error_set(err, PVG_EINVALID, "there is no system_fingerprint, so no identity");
		return pvg_hint(err, IDENTITY_LAUNCHER_HINT);
	}
	return identity_from_fingerprint(out, probe->context, text, strlen(text), err);
}

/* *@identity is what the first reply said; it is NULL before that. */
static bool check_reply(json_object **identity, const struct probe *probe, const http_reply *raw,
			uint64_t k, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = reply_fields };
	PVG_AUTO(json_object) reply = NULL;
	PVG_AUTO(json_object) claimed = NULL;
	if (!pvg_json_parse(&reply, raw->body, raw->length, PVG_JSON_BOUNDED, err) ||
	    !pvg_shape_check(reply, &shape, err) || !read_identity(&claimed, probe, reply, err))
		return false;
	if (*identity && !json_object_equal(*identity, claimed))
		return pvg_fail(err, PVG_EINVALID, "the identity changed between the two requests");
	/* vLLM sends one fingerprint for an adapter and its base model. */
	if (!pvg_json_is(reply, "model", probe->model_id))
		return pvg_fail(err, PVG_EINVALID, "`model` is not `%s`", probe->model_id);
	if (!probe_check_identity(claimed, probe->model_id, err) ||
	    !check_scores(reply, k, identity_number(claimed, "vocab_size"), err))
		return false;
	if (!*identity)
		*identity = pvg_steal(&claimed);
	return true;
}

static json_object *request_body(const char *model_id, uint64_t k)
{
	json_object *body = json_object_new_object();
	pvg_json_set_bool(body, "add_special_tokens", false);
	pvg_json_set_u64(body, "max_tokens", 1);
	pvg_json_set_string(body, "model", model_id);
	pvg_json_set_u64(body, "n", 1);
	json_object *prompt = pvg_json_set(body, "prompt", json_object_new_array());
	for (int i = 0; i < PROMPT_TOKENS; i++)
		pvg_json_append(prompt, json_object_new_int(0));
	pvg_json_set_u64(body, "prompt_logprobs", k);
	pvg_json_set_bool(body, "stream", false);
	pvg_json_set(body, "temperature", json_object_new_double(0));
	return body;
}

static bool ask(json_object **identity, const struct probe *probe, uint64_t k, pvg_error **err)
{
	PVG_AUTO(json_object) body = request_body(probe->model_id, k);
	const struct http_request request = {
		.url = probe->where->url,
		.body = body,
		.token = probe->where->secret,
		.ca_file = probe->where->ca_file,
		.seconds = SECONDS,
		.max_bytes = MAX(1 << 20, 256 * (k + 1) + 65600),
	};
	PVG_AUTO(http_reply) reply = NULL;
	if (!http_send(&reply, &request, err) || !http_check_status(reply, &request, err))
		return false;
	/* A fault's message may quote a part of the reply. */
	bool echoes = request.token &&
		      memmem(reply->body, reply->length, request.token, strlen(request.token));
	if (check_reply(identity, probe, reply, k, echoes ? NULL : err))
		return true;
	if (echoes)
		pvg_error_set(err, PVG_EINVALID,
			      "it is wrong, and is not quoted: it holds the secret");
	return pvg_prefix(err, "the reply of %s: ", request.url);
}

bool probe_teacher(json_object **out, pvg_context *context, const endpoint *where,
		   const char *model_id, pvg_error **err)
{
	const struct probe probe = { context, where, model_id };
	PVG_AUTO(json_object) identity = NULL;
	if (!ask(&identity, &probe, 1, err) ||
	    !ask(&identity, &probe, identity_number(identity, "max_top_k"), err))
		return false;
	*out = pvg_steal(&identity);
	return true;
}
