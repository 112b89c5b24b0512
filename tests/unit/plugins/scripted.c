/* Verifiers that do what a policy's options tell them to, for test-gate.c. Each file of a target
 * there holds its own name. */
#include <glib.h>
#include <provgate.h>
#include <string.h>

static void claim_each(pvg_check *check, const char *option)
{
	g_autofree const char **paths = pvg_json_strings(pvg_check_options(check), option);
	for (const char **path = paths; *path; path++) {
		/* After a `!`, the claim is of other bytes. */
		const pvg_digest digest =
			pvg_sha256(pvg_check_context(check), *path, strlen(*path));
		pvg_check_claim(check, *path + (**path == '!'), &digest, PVG_ANY_SIZE);
	}
}

static bool claim(pvg_check *check, pvg_error **err)
{
	json_object *options = pvg_check_options(check);
	if (!json_object_object_length(options)) {
		pvg_check_absent(check);
		return true;
	}
	if (pvg_json_true(options, "signer"))
		pvg_check_cover_exclusively(check);
	if (pvg_json_string(options, "evidence"))
		pvg_check_cover(check, pvg_json_string(options, "evidence"), PVG_EVIDENCE);
	claim_each(check, "claim");
	return true;
}

static bool check(pvg_check *check, pvg_error **err)
{
	json_object *options = pvg_check_options(check);
	const struct pvg_finding finding = { .code = pvg_json_string(options, "code"),
					     .figures = pvg_json_string(options, "figures"),
					     .warning = pvg_json_true(options, "warning") };
	claim_each(check, "claim_late");
	pvg_check_fact(check, pvg_check_data(check),
		       json_object_new_string(pvg_check_place(check)));
	if (pvg_json_string(options, "say"))
		pvg_check_report(check, &finding, "%s", pvg_json_string(options, "say"));
	if (pvg_json_true(options, "fail"))
		return pvg_fail(err, PVG_EIO, "the disk is gone");
	return true;
}

#define ANY(name) PVG_OPTION(.field = { name, PVG_ANY })

static const struct pvg_option *const options[] = {
	ANY("claim"), ANY("claim_late"), ANY("signer"),	 ANY("evidence"), ANY("say"),
	ANY("code"),  ANY("figures"),	 ANY("warning"), ANY("fail"),	  NULL,
};

static const struct pvg_verifier kinds[] = {
	{ .id = "test.a", .added_codes = PVG_WORDS("stricter") },
	{ .id = "test.b" },
	{ .id = "test.glob", .files = PVG_WORDS("*.bin") },
	{ .id = "test.top", .files = PVG_WORDS("card") },
	{ .id = "test.each", .files = PVG_WORDS("card", "*.bin"), .subdirectories = true },
};

static bool make_verifiers(pvg_verifier_list *list, pvg_context *context, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		struct pvg_verifier verifier = kinds[i];
		verifier.size = sizeof verifier;
		verifier.description = "does as it is told";
		verifier.options = options;
		verifier.claim = claim;
		verifier.check = check;
		verifier.data = g_strconcat(verifier.id, "_place", NULL);
		pvg_verifier_list_add(list, &verifier, g_free);
	}
	return true;
}

PVG_PLUGIN(.description = "for tests", .make_verifiers = make_verifiers);
