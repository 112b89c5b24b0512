/* Which refusals an override gets past. */
#include "slot.h"

static json_object *refusing_findings(json_object *check)
{
	return pvg_check_refuses(check) ? pvg_json_get(check, "findings") : NULL;
}

static bool is_listed(json_object *ids, const char *id)
{
	PVG_EACH(each, ids)
		if (pvg_json_is(each, "", id))
			return true;
	return false;
}

bool pvg_override_is_asked(json_object *input)
{
	return pvg_json_true(input, "allow_mismatch") ||
	       pvg_json_count(pvg_json_get(input, "override_only"));
}

const char *pvg_override_obstacle(const pvg_trial *trial, json_object *only)
{
	if (!pvg_json_is(trial->policy->document, "override", "allowed"))
		return "the policy forbids overrides";
	PVG_EACH(check, pvg_json_get(trial->result, "checks")) {
		PVG_EACH(finding, refusing_findings(check)) {
			if (pvg_json_true(finding, "final"))
				return "bytes that are missing or unreadable cannot be overridden, "
				       "nor can findings too many to list";
			if (only && !is_listed(only, pvg_json_string(check, "verifier")))
				return "the override does not extend to every check that failed";
		}
	}
	return trial->target && pvg_target_fingerprint(trial->target)
		       ? NULL
		       : "the target has no fingerprint";
}

/* A finding's words may name where the target was, so they are no part of its identity. */
static char *identity(json_object *check, json_object *finding)
{
	PVG_AUTO(json_object) parts = json_object_new_array();
	pvg_json_append(parts, json_object_get(pvg_json_get(check, "verifier")));
	for (const char *const *key = PVG_WORDS("path", "expected", "actual"); *key; key++)
		pvg_json_append(parts, json_object_get(pvg_json_get(finding, *key)));
	g_autofree char *text = pvg_json_print(NULL, parts, 0);
	return pvg_nfc(text);
}

bool pvg_override_covers(json_object *earlier, json_object *result)
{
	g_autoptr(GHashTable) overridden =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	PVG_EACH(check, pvg_json_get(earlier, "checks"))
		PVG_EACH(finding, refusing_findings(check))
			g_hash_table_add(overridden, identity(check, finding));
	PVG_EACH(check, pvg_json_get(result, "checks")) {
		PVG_EACH(finding, refusing_findings(check)) {
			g_autofree char *key = identity(check, finding);
			if (pvg_json_true(finding, "final") ||
			    !g_hash_table_contains(overridden, key))
				return false;
		}
	}
	return true;
}
