/* The order of the checks of a keyless signature, and whether its signer is an expected one. */
#include "keyless.h"

#include <provgate/text.h>

static bool check_under(const trusted_root *root, const struct signed_item *item, bool logged,
			pvg_error **err)
{
	g_autoptr(GArray) times = g_array_new(false, false, sizeof(int64_t));
	const char *fault = timestamps_add_times(times, root, item);
	if (!log_add_times(times, root, item->entries, err))
		return false;
	/* A long-lived key needs no time: only a certificate expires. */
	if (item->leaf && times->len == 0) {
		pvg_error_set(err, PVG_EINVALID, "nothing proves its time of signing: %s",
			      fault ? fault
				    : "it has no timestamp, and no time signed by a log of the "
				      "trusted root");
		pvg_error_hint(err, "the trusted root may be old, or that of another "
				    "Sigstore: " FETCH_ROOT_HINT);
		return pvg_named(err, KEYLESS_TIME);
	}
	if (item->leaf && !leaf_check(root, item, times, logged, err))
		return false;
	return log_check_entries(root, item, times, logged, err);
}

bool keyless_check(GPtrArray *roots, const struct signed_item *item, bool logged, pvg_error **err)
{
	PVG_AUTO(pvg_error) best = NULL;
	for (size_t i = 0; i < roots->len; i++) {
		const trusted_root *root = roots->pdata[i];
		/* Of several roots, the logs are waived only for those that have none. */
		bool needs_log = logged || (roots->len > 1 && root->logs->len > 0);
		PVG_AUTO(pvg_error) error = NULL;
		if (check_under(root, item, needs_log, &error))
			return true;
		/* The root that could tell the time is the one that the bundle was made under. */
		if (!best || g_str_equal(best->name, KEYLESS_TIME)) {
			pvg_error_free(best);
			best = pvg_steal(&error);
		}
	}
	return pvg_forward(err, &best);
}

/* The first member of @expected that @signer does not fit, or NULL. */
static const char *first_difference(json_object *expected, json_object *signer)
{
	json_object_object_foreach(expected, name, value) {
		const char *text = pvg_json_string(value, "");
		if (!text)
			continue;
		if (g_str_equal(name, "pattern")) {
			if (!pvg_pattern_matches(text, pvg_json_string(signer, "identity")))
				return "identity";
		} else if (!pvg_json_is(signer, name, text)) {
			return name;
		}
	}
	return NULL;
}

bool keyless_check_identity(json_object *identities, json_object *signer, pvg_error **err)
{
	const char *detail = NULL;
	for (size_t i = 0; i < pvg_json_count(identities); i++) {
		const char *differs = first_difference(pvg_json_at(identities, i), signer);
		if (!differs)
			return true;
		if (!g_strv_contains(PVG_WORDS("identity", "issuer"), differs))
			detail = differs;
	}
	const char *value = detail ? pvg_json_string(signer, detail) : NULL;
	g_autofree char *with =
		detail ? g_strdup_printf(" with the %s \"%s\"", detail, value ? value : "") : NULL;
	return keyless_refuse(
		err, KEYLESS_IDENTITY,
		"is signed by the identity \"%s\" of the issuer \"%s\"%s, which is not an "
		"expected one",
		pvg_json_string(signer, "identity"), pvg_json_string(signer, "issuer"),
		with ? with : "");
}
