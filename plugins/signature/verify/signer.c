/* The verifier `signature.signer`: a file is signed if enough trusted signers signed something that
 * covers it, whether they did so in one signature or in several. */
#include "tally.h"

#include <inttypes.h>

static void record_signers(const tally *self, uint64_t signers)
{
	json_object *list = json_object_new_array(), *earlier = self->evidence->signers;
	for (size_t i = 0; i < MAX_SIGNERS; i++)
		if (signers & UINT64_C(1) << i)
			pvg_json_append(list, json_object_get(self->signers[i]));
	for (size_t i = 0; i < pvg_json_count(earlier); i++) {
		json_object *signer = pvg_json_at(earlier, i);
		bool listed = false;
		for (size_t j = 0; j < pvg_json_count(list); j++)
			listed |= pvg_json_is(pvg_json_at(list, j), "key",
					      pvg_json_string(signer, "key"));
		if (!listed)
			pvg_json_append(list, json_object_get(signer));
	}
	json_object_put(earlier);
	self->evidence->signers = list;
}

static bool accept(tally *self, pvg_error **err)
{
	if (!facts_publish(self, err))
		return false;
	pvg_check_cover_exclusively(self->check);
	tally_find_signed_files(NULL, self, true);

	uint64_t of_any = 0, of_release[MAX_SETS + 1] = { 0 };
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		if (ballot_counts(one))
			of_any |= one->signers;
		if (one->candidate->covers_release)
			tally_add_signers(of_release, self, one);
	}
	record_signers(self, of_any);
	if (quorum_fill(NULL, &self->quorum, of_release))
		pvg_check_cover_release(self->check);
	return true;
}

static char *signing_advice(pvg_check *check)
{
	pvg_target *release = pvg_check_release(check);
	if (!pvg_target_is_stored(release))
		return g_strdup("have a trusted signer run `provgate sign`, or correct whom the "
				"policy trusts");
	return g_strdup_printf("have a trusted signer run `provgate sign %s --key KEY`",
			       PVG_DIGEST_TEXT(pvg_target_fingerprint(release)));
}

static void report_rejections(const tally *self, const ballot *one)
{
	const candidate *from = one->candidate;
	bool known = one->signers != 0;
	for (size_t i = 0; i < pvg_json_count(one->rejected); i++)
		known |= pvg_json_is(pvg_json_at(one->rejected, i), "code", "revoked_key");
	for (size_t i = 0; i < pvg_json_count(one->rejected); i++) {
		json_object *rejection = pvg_json_at(one->rejected, i);
		bool revoked = pvg_json_is(rejection, "code", "revoked_key");
		/* One set's signer is a stranger to the others, which is no fault. */
		if (known && self->quorum.set_count > 1 && !revoked)
			continue;
		struct pvg_finding finding = {
			.path = from->source->name,
			.line = from->signature->line,
			.hint = pvg_json_string(rejection, "hint"),
			.code = pvg_json_string(rejection, "code"),
			/* What anyone may store later must not change what an override excused. */
			.warning = from->source->kind > SOURCE_GIVEN && !revoked,
		};
		const char *message = pvg_json_string(rejection, "message");
		if (revoked)
			pvg_check_report_final(self->check, &finding, "%s", message);
		else
			pvg_check_report(self->check, &finding, "%s", message);
	}
}

/* Whom @set trusts, as its policy names them. */
static char *names_in(json_object *set)
{
	static const struct {
		const char *option, *member;
	} places[] = { { "keys", "name" },
		       { "subjects", "" },
		       { "roots", "name" },
		       { "identities", "identity" },
		       { "identities", "pattern" } };
	GString *names = g_string_new(NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		json_object *list = pvg_json_get(set, places[i].option);
		for (size_t j = 0; j < pvg_json_count(list); j++) {
			const char *name = pvg_json_string(pvg_json_at(list, j), places[i].member);
			if (name)
				g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
		}
	}
	return g_string_free(names, false);
}

static void report_too_few(const tally *self, const uint32_t *seated)
{
	size_t listed = pvg_json_count(pvg_json_get(pvg_check_options(self->check), "all_of"));
	g_autofree char *advice = signing_advice(self->check);
	bool anyone = false;
	for (size_t set = 0; set < self->quorum.set_count; set++)
		anyone |= seated[set] > 0;
	/* To an override, a stranger's signature is the same as none: anyone may store
	 * one later. */
	struct pvg_finding finding = { .path = SIGNATURE_FILE,
				       .hint = advice,
				       .code = anyone ? "too_few_signers" : "unsigned",
				       .figures = anyone ? NULL : "" };
	if (listed == 0 && self->quorum.thresholds[0] == 1) {
		pvg_check_report(self->check, &finding, "has no signature by a trusted signer");
		return;
	}
	for (size_t set = 0; set < self->quorum.set_count; set++) {
		uint32_t need = self->quorum.thresholds[set];
		if (seated[set] == need)
			continue;
		g_autofree char *who = set < listed
					       ? g_strdup_printf("set %zu of `all_of`", set + 1)
					       : g_strdup("the threshold");
		g_autofree char *names = names_in(pvg_json_at(self->sets, set));
		g_autofree char *hint = g_strdup_printf("%s; trusted here: %s", advice, names);
		finding.hint = hint;
		pvg_check_report(self->check, &finding,
				 "is signed by %" PRIu32 " of the %" PRIu32
				 " distinct trusted signers that %s requires",
				 seated[set], need, who);
	}
}

static void refuse(const tally *self, const uint32_t *seated)
{
	/* Where enough signed and the files changed since, the signers are not at fault. */
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		if (one->candidate->signature->model && !one->candidate->match.foreign &&
		    evidence_must_hold(self->evidence, one->candidate->source) &&
		    one->candidate->covered->len == 0 &&
		    quorum_fill(NULL, &self->quorum, one->by_set)) {
			record_signers(self, one->signers);
			pvg_check_cover_exclusively(self->check);
			report_mismatch(self->check, one->candidate);
			return;
		}
	}
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		const candidate *from = one->candidate;
		report_rejections(self, one);
		bool untried = !from->signature->bundle.payload && !from->digests;
		bool explained = from->source->kind <= SOURCE_GIVEN || from->error;
		if ((one->signers || untried) && from->covered->len == 0 && explained)
			report_mismatch(self->check, from);
	}
	report_too_few(self, seated);
}

/* Reports the faults that leave nothing to count. */
static void refuse_without_signatures(pvg_check *check, const evidence *all, bool reported)
{
	g_autofree char *advice = signing_advice(check);
	struct pvg_finding finding = { .path = SIGNATURE_FILE, .hint = advice, .code = "unsigned" };
	if (all->candidates->len > 0)
		report_mismatch(check, all->candidates->pdata[0]);
	else if (!reported)
		pvg_check_report(check, &finding, "is missing, but a signer is required");
}

static bool count_signers(pvg_check *check, evidence *all, pvg_error **err)
{
	bool unreadable = false;
	for (size_t i = 0; i < all->sources->len; i++) {
		const source *from = all->sources->pdata[i];
		if (from->error && evidence_must_hold(all, from)) {
			report_unreadable(check, from);
			unreadable = true;
		}
	}

	g_auto(tally) self = tally_of(check, all);
	if (self.ballots->len == 0) {
		refuse_without_signatures(check, all, unreadable);
		return true;
	}

	uint32_t seated[MAX_SETS + 1];
	if (!tally_count(&self, err))
		return false;
	if (tally_find_signed_files(seated, &self, false))
		return accept(&self, err);
	refuse(&self, seated);
	return note_unchecked_base_models(check, all, err);
}

static bool claim_signer(pvg_check *check, pvg_error **err)
{
	evidence *all;
	if (!evidence_load(&all, check, err))
		return false;
	if (options_name_signers(pvg_check_options(check))) {
		all->deciding = pvg_check_options(check);
		evidence_want_files(all, check);
	} else if (all->candidates->len == 0) {
		pvg_check_absent(check);
	}
	return true;
}

/* With nobody to trust, a faulty signature is for signature.digests to report. */
static void warn_unchecked(pvg_check *check, const evidence *all)
{
	for (size_t i = 0; i < all->candidates->len; i++) {
		const candidate *one = all->candidates->pdata[i];
		/* One that is stored later must not bring a warning that a policy refuses. */
		if (candidate_is_neighbour(one) || one->source->kind > SOURCE_GIVEN)
			continue;
		struct pvg_finding finding = {
			.path = one->source->name,
			.hint = pvg_json_true(one->signature->bundle.parts, "keyless")
					? "give --identity and --issuer, or set `identities` in "
					  "the policy"
					: "give --key or --root, or set `keys` or `roots` in the "
					  "policy",
			.warning = !pvg_check_is_required(check),
			.code = "unchecked",
		};
		pvg_check_report(check, &finding,
				 "the signer was not checked, so anyone may have signed");
		return;
	}
	pvg_check_absent(check);
}

static bool check_signer(pvg_check *check, pvg_error **err)
{
	evidence *all;
	if (!evidence_load(&all, check, err))
		return false;
	if (!options_name_signers(pvg_check_options(check))) {
		/* A policy may hold only the trusted root, and leave the identity to the caller. */
		if (!all->deciding)
			warn_unchecked(check, all);
		return true;
	}
	if (!registry_add_signatures(all, check, err) || !evidence_compare(&all, check, err) ||
	    !count_signers(check, all, err))
		return false;
	if (all->signers && all->deciding == pvg_check_options(check))
		pvg_check_fact(check, "signature.signers", pvg_steal(&all->signers));
	return true;
}

/* It names no files, so that it also runs where the signature was deleted. */
const struct pvg_verifier signer_verifier = {
	.size = sizeof signer_verifier,
	.id = "signature.signer",
	.description = "enough trusted signers signed these files",
	.caveat = "a signature does not show that the model is safe, or that it is the latest",
	.options = signer_options,
	.check_options = options_check,
	.flags = signer_flags,
	.read_flags = options_read_flags,
	.claim = claim_signer,
	.check = check_signer,
};
