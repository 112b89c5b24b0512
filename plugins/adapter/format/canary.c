/* An adapter's canary status: read from the status file, or derived from the receipt's smoke
 * test. The file is bound by no digest, so it never outranks a receipt that quarantines. */
#include <glib.h>
#include <provgate/json.h>

#include "records.h"
#include <provgate/formats/kiln.h>

static const struct pvg_field result_fields[] = {
	{ "name", PVG_STRING, .min = 1 },
	{ "passed", PVG_BOOL },
	{ "failure_reason", PVG_STRING, .optional = true },
	{ 0 },
};

static const struct pvg_field result = { .type = PVG_OBJECT,
					 .open = true,
					 .fields = result_fields };
static const struct pvg_field warning = { .type = PVG_STRING };

static const struct pvg_field status_fields[] = {
	{ "schema_version", PVG_KILN_VERSION_1 },
	{ "receipt_type", PVG_STRING, .one_of = PVG_WORDS("kiln_adapter_canary_status") },
	{ "status", PVG_STRING, .one_of = PVG_WORDS("passed", "quarantined") },
	{ "passed", PVG_BOOL },
	{ "failure_reason", PVG_STRING, .optional = true },
	{ "warnings", PVG_ARRAY, .optional = true, .each = &warning },
	{ "checks", PVG_ARRAY, .optional = true, .each = &result },
	{ 0 },
};

static const struct pvg_field status_shape = { .type = PVG_OBJECT,
					       .open = true,
					       .fields = status_fields };

static bool check_status(json_object *status, pvg_error **err)
{
	if (!pvg_shape_check(status, &status_shape, err))
		return false;
	if (pvg_json_is(status, "status", "passed") && !pvg_json_true(status, "passed"))
		return pvg_fail(err, PVG_EINVALID, "status is \"passed\", but passed is false");
	return true;
}

static double number_at(json_object *prompt, const char *member)
{
	double number = 0;

	pvg_kiln_number(&number, prompt, member);
	return number;
}

static bool is_answered(json_object *prompt)
{
	json_object *output = pvg_json_get(prompt, "adapter_output");

	return number_at(prompt, "adapter_output_tokens") > 0 &&
	       json_object_is_type(output, json_type_string) &&
	       pvg_kiln_check_not_blank(output, NULL);
}

static bool is_answered_tool_call(json_object *prompt)
{
	const char *text = pvg_json_string(prompt, "prompt");
	g_autofree char *lower = g_ascii_strdown(text ? text : "", -1);

	return (strstr(lower, "tool") || strstr(lower, "json")) && is_answered(prompt);
}

static bool has_sane_length(json_object *prompt)
{
	double tokens = number_at(prompt, "adapter_output_tokens");

	return tokens >= 1 && tokens <= 4 && number_at(prompt, "adapter_output_chars") <= 512;
}

static bool has_finite_logits(json_object *prompt)
{
	double delta;

	return pvg_json_true(prompt, "finite_logits") &&
	       pvg_kiln_number(&delta, prompt, "logit_delta_l2");
}

static bool has_sane_latency(json_object *prompt)
{
	return number_at(prompt, "adapter_generation_ms") <=
	       4 * number_at(prompt, "base_generation_ms") + 500;
}

static bool moved_logits(json_object *prompt)
{
	return number_at(prompt, "logit_delta_l2") > 1e-6;
}

static const struct smoke_rule {
	const char *name;
	bool (*holds)(json_object *prompt);
	bool for_all; /* else for at least one prompt */
	const char *failure;
} smoke_rules[] = {
	{ "simple_short_completion", is_answered, false, "no prompt was answered" },
	{ "simple_tool_call_shaped_prompt", is_answered_tool_call, false,
	  "no prompt for a tool call or JSON was answered" },
	{ "output_length_sanity", has_sane_length, true, "an answer was empty or too long" },
	{ "finite_logits", has_finite_logits, true, "some logits were not finite" },
	{ "latency_sanity", has_sane_latency, true,
	  "an answer was far slower than the base model's" },
	{ "nonzero_logit_delta_from_base", moved_logits, false,
	  "the logits did not differ from the base model's" },
};

static bool rule_holds(const struct smoke_rule *rule, json_object *prompts)
{
	size_t count = pvg_json_count(prompts), holding = 0;

	for (size_t i = 0; i < count; i++)
		holding += rule->holds(pvg_json_at(prompts, i));
	return holding > 0 && (!rule->for_all || holding == count);
}

static json_object *derive(json_object *test)
{
	json_object *status = json_object_new_object(), *noted = pvg_json_get(test, "warnings");
	json_object *warnings = pvg_json_set(status, "warnings", json_object_new_array());
	json_object *checks = pvg_json_set(status, "checks", json_object_new_array());
	const char *reason = pvg_json_string(pvg_json_at(noted, 0), "");
	bool passed = pvg_json_true(test, "passed");

	for (size_t i = 0; i < pvg_json_count(noted); i++)
		if (pvg_json_string(pvg_json_at(noted, i), ""))
			pvg_json_append(warnings, json_object_get(pvg_json_at(noted, i)));
	for (size_t i = 0; i < G_N_ELEMENTS(smoke_rules); i++) {
		json_object *check = pvg_json_append(checks, json_object_new_object());
		bool holds = rule_holds(&smoke_rules[i], pvg_json_get(test, "prompts"));

		pvg_json_set_string(check, "name", smoke_rules[i].name);
		pvg_json_set_bool(check, "passed", holds);
		if (holds)
			continue;
		pvg_json_set_string(check, "failure_reason", smoke_rules[i].failure);
		reason = reason ? reason : smoke_rules[i].failure;
		passed = false;
	}
	pvg_json_set_string(status, "status", passed ? "passed" : "quarantined");
	if (!passed)
		pvg_json_set_string(status, "failure_reason",
				    reason ? reason : "the smoke test failed");
	return status;
}

void canary_decide(canary *out, canary_source read, void *data)
{
	PVG_AUTO(json_object) status = NULL;
	PVG_AUTO(json_object) receipt = NULL;

	*out = (canary){ .quarantined = true, .file = ADAPTER_CANARY };
	if (!read(&status, data, ADAPTER_CANARY, &out->error))
		return;
	if (status && !check_status(status, &out->error))
		return;
	if (pvg_json_is(status, "status", "quarantined")) {
		out->status = pvg_kiln_ordered(status, &status_shape);
		return;
	}

	out->file = ADAPTER_RECEIPT;
	if (!read(&receipt, data, ADAPTER_RECEIPT, &out->error))
		return;
	json_object *smoke_test = pvg_json_get(receipt, "adapter_smoke_test");
	out->status = smoke_test ? derive(smoke_test) : NULL;
	if (pvg_json_is(out->status, "status", "quarantined"))
		return;

	out->quarantined = false;
	if (status) {
		out->file = ADAPTER_CANARY;
		json_object_put(out->status);
		out->status = pvg_kiln_ordered(status, &status_shape);
	} else if (!receipt) {
		out->file = NULL;
	}
}

void canary_clear(canary *self)
{
	json_object_put(self->status);
	pvg_error_free(self->error);
}
