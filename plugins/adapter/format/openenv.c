/* The summary of an OpenEnv training corpus, `kiln.openenv-training-data.v1`. */
#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>

#include "records.h"
#include <provgate/formats/kiln.h>

#define TERMINATIONS                                                                        \
	"terminations/done", "terminations/max_steps", "terminations/invalid_model_action", \
		"terminations/protocol_error"

static uint64_t count_at(json_object *record, const char *path)
{
	uint64_t count = 0;

	pvg_json_u64(&count, record, path);
	return count;
}

static bool read_seed(uint64_t *out, json_object *record, const char *path)
{
	const char *text = pvg_json_string(record, path);

	return text && (text[0] != '0' || !text[1]) &&
	       g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, out, NULL);
}

static bool check_seed(json_object *value, pvg_error **err)
{
	uint64_t seed;

	return read_seed(&seed, value, "") ||
	       pvg_fail(err, PVG_EINVALID,
			"must be a 64-bit number in decimal, with no sign or leading zero");
}

/* The schema's rule for these, which is looser than Kiln's text. */
static bool check_identity_text(json_object *value, pvg_error **err)
{
	const char *text = pvg_json_string(value, ""), *at = text;

	while (at && *at && !g_ascii_iscntrl(*at))
		at++;
	if (!text || !*text || *at || g_utf8_strlen(text, -1) > 256)
		return pvg_fail(err, PVG_EINVALID,
				"must be 1 to 256 characters, none of them a control character");
	return true;
}

/* Holds for the corpus and for each environment. */
static bool check_rollouts(json_object *record, pvg_error **err)
{
	static const char *const endings[] = { TERMINATIONS };
	uint64_t groups = count_at(record, "groups"), rollouts = count_at(record, "rollouts");
	uint64_t ended = 0;
	bool overflow = false;

	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
		overflow |= __builtin_add_overflow(ended, count_at(record, endings[i]), &ended);
	if (groups > rollouts)
		return pvg_fail(err, PVG_EINVALID,
				"has %" PRIu64 " groups but only %" PRIu64 " rollouts", groups,
				rollouts);
	if (overflow || ended != rollouts)
		return pvg_fail(err, PVG_EINVALID,
				"has terminations that do not sum to its %" PRIu64 " rollouts",
				rollouts);
	return true;
}

static const struct pvg_field termination_fields[] = {
	{ "done", PVG_U64 },
	{ "max_steps", PVG_U64 },
	{ "invalid_model_action", PVG_U64 },
	{ "protocol_error", PVG_U64 },
	{ 0 },
};

static const struct pvg_field adapter_fields[] = {
	{ "name", PVG_STRING, .check = check_identity_text },
	{ "content_sha256", PVG_DIGEST },
	{ 0 },
};

static const struct pvg_field policy_fields[] = {
	{ "served_model_id", PVG_STRING, .check = check_identity_text },
	{ "base_model_sha256", PVG_DIGEST },
	{ "adapter", PVG_OBJECT, .optional = true, .fields = adapter_fields },
	{ "inference_config_sha256", PVG_DIGEST },
	{ "implementation", PVG_STRING, .check = check_identity_text },
	{ 0 },
};

static const struct pvg_field environment_fields[] = {
	{ "environment_name", PVG_KILN_TEXT(256) },
	{ "environment_base_url", PVG_KILN_TEXT(2048) },
	{ "openapi_version", PVG_KILN_TEXT(256), .optional = true },
	{ "discovery_sha256", PVG_DIGEST, .optional = true },
	{ "environment_schema_sha256", PVG_DIGEST },
	{ "action_schema_sha256", PVG_DIGEST },
	{ "groups", PVG_U64, .min = 1 },
	{ "rollouts", PVG_U64 },
	{ "total_steps", PVG_U64 },
	{ "terminations", PVG_OBJECT, .fields = termination_fields },
	{ 0 },
};

static const struct pvg_field environment = { .type = PVG_OBJECT,
					      .fields = environment_fields,
					      .check = check_rollouts };

static const struct pvg_field summary_fields[] = {
	{ "schema", PVG_STRING, .one_of = PVG_WORDS("kiln.openenv-training-data.v1") },
	{ "groups", PVG_U64, .min = 1 },
	{ "rollouts", PVG_U64 },
	{ "unique_seeds", PVG_U64, .min = 1 },
	{ "seed_min", PVG_STRING, .check = check_seed },
	{ "seed_max", PVG_STRING, .check = check_seed },
	{ "total_steps", PVG_U64 },
	{ "terminations", PVG_OBJECT, .fields = termination_fields },
	{ "group_plan_sha256", PVG_DIGEST },
	{ "behavior_policy", PVG_OBJECT, .optional = true, .fields = policy_fields },
	{ "environments", PVG_ARRAY, .min = 1, .each = &environment },
	{ 0 },
};

const struct pvg_field openenv_shape = { .type = PVG_OBJECT,
					 .fields = summary_fields,
					 .check = check_rollouts };

static bool check_seeds(json_object *summary, pvg_error **err)
{
	uint64_t seeds = count_at(summary, "unique_seeds"), least = 0, most = 0;

	if (seeds > count_at(summary, "groups"))
		return pvg_fail(err, PVG_EINVALID,
				"unique_seeds is %" PRIu64 ", more than the %" PRIu64 " groups",
				seeds, count_at(summary, "groups"));
	read_seed(&least, summary, "seed_min");
	read_seed(&most, summary, "seed_max");
	return least <= most || pvg_fail(err, PVG_EINVALID, "seed_min is above seed_max");
}

static bool check_order(json_object *environments, pvg_error **err)
{
	const char *previous = "";

	for (size_t i = 0; i < pvg_json_count(environments); i++) {
		const char *url =
			pvg_json_string(pvg_json_at(environments, i), "environment_base_url");

		if (strcmp(previous, url) >= 0)
			return pvg_fail(err, PVG_EINVALID,
					"environments must ascend by environment_base_url, but "
					"number %zu does not",
					i);
		previous = url;
	}
	return true;
}

static bool check_totals(json_object *summary, json_object *environments, pvg_error **err)
{
	static const char *const totals[] = { "groups", "rollouts", "total_steps", TERMINATIONS };

	for (size_t i = 0; i < G_N_ELEMENTS(totals); i++) {
		uint64_t sum = 0;
		bool overflow = false;

		for (size_t j = 0; j < pvg_json_count(environments); j++)
			overflow |= __builtin_add_overflow(
				sum, count_at(pvg_json_at(environments, j), totals[i]), &sum);
		if (overflow || sum != count_at(summary, totals[i]))
			return pvg_fail(err, PVG_EINVALID,
					"%s is %" PRIu64 ", which is not the environments' sum",
					totals[i], count_at(summary, totals[i]));
	}
	return true;
}

bool openenv_check(json_object *document, const struct embedding *where, pvg_error **err)
{
	json_object *summary = pvg_json_get(document, where->openenv);
	json_object *environments = pvg_json_get(summary, "environments");

	if (summary &&
	    (!pvg_shape_check(summary, &openenv_shape, err) || !check_seeds(summary, err) ||
	     !check_order(environments, err) || !check_totals(summary, environments, err)))
		return pvg_prefix(err, "%s: ", where->openenv);
	return true;
}
