/* The verifier `signature.signer`: a file is signed if enough trusted signers signed something that
 * covers it, whether they did so in one signature or in several. */
#include "verify.h"

#include <inttypes.h>
#include <provgate/formats/weights.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>

#define SUMMARY_PREDICATE_TYPE "https://slsa.dev/verification_summary/v1"

/* One signature, with what the sets made of it. */
typedef struct ballot {
	const candidate *candidate;
	json_object *rejected; /* of {"code", "message", "hint"} */
	json_object *facts;    /* NULL without a trusted signer */
	uint64_t signers;      /* a bit for each trusted one */
	bool set_aside;	       /* its facts are not those that the policy asserts */
} ballot;

/* A good signature by someone whom a set trusts. */
struct vote {
	ballot *ballot;
	size_t set;
	json_object *signer;
	size_t first; /* the first vote of the same signer */
};

typedef struct tally {
	pvg_check *check;
	const evidence *evidence;
	json_object *sets;
	json_object *answers; /* of `sign.signers`; they own the votes' signers */
	GArray *ballots, *votes;
	json_object *signers[MAX_SIGNERS];
	struct quorum quorum;
} tally;

static void tally_clear(tally *self)
{
	for (size_t i = 0; i < self->ballots->len; i++) {
		json_object_put(g_array_index(self->ballots, ballot, i).rejected);
		json_object_put(g_array_index(self->ballots, ballot, i).facts);
	}
	g_array_unref(self->ballots);
	g_array_unref(self->votes);
	json_object_put(self->answers);
	json_object_put(self->sets);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tally, tally_clear)

#define ballot_at(self, index) (&g_array_index((self)->ballots, ballot, index))
#define vote_at(self, index) (&g_array_index((self)->votes, struct vote, index))

/* Takes @rejection over. Several sets often reject a signature for one reason. */
static void add_rejection(ballot *self, json_object *rejection)
{
	for (size_t i = 0; i < pvg_json_count(self->rejected); i++) {
		if (json_object_equal(pvg_json_at(self->rejected, i), rejection)) {
			json_object_put(rejection);
			return;
		}
	}
	pvg_json_append(self->rejected, rejection);
}

static PVG_PRINTF(3, 4) void reject(ballot *self, const char *code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *why = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	json_object *rejection = json_object_new_object();
	pvg_json_set_string(rejection, "code", code);
	pvg_json_set_string(rejection, "message", why);
	add_rejection(self, rejection);
}

static bool accepts_type(json_object *set, ballot *self)
{
	const struct signature *of = self->candidate->signature;
	g_autofree const char **types = pvg_json_strings(set, "predicate_types");
	if (pvg_json_get(set, "predicate_types") &&
	    !(of->predicate_type && g_strv_contains(types, of->predicate_type))) {
		reject(self, "wrong_type",
		       "its predicateType is \"%.200s\", which is not one of the policy's "
		       "`predicate_types`",
		       of->predicate_type ? of->predicate_type : "");
		return false;
	}
	if (g_strcmp0(of->predicate_type, SUMMARY_PREDICATE_TYPE) != 0)
		return true;
	PVG_AUTO(json_object) summary = signature_predicate(of);
	if (pvg_json_is(summary, "verificationResult", "PASSED"))
		return true;
	reject(self, "wrong_type", "is the summary of a verification that did not pass");
	return false;
}

/* What `sign.signers` takes: the bundle's parts, and what they are the signature of. */
static json_object *describe_bundles(const tally *self)
{
	json_object *bundles = json_object_new_array();
	for (size_t i = 0; i < self->ballots->len; i++) {
		const candidate *one = ballot_at(self, i)->candidate;
		json_object *bundle = pvg_json_append(bundles, json_object_new_object());
		GBytes *payload = one->signature->bundle.payload;
		if (!payload && !one->digests)
			continue;
		json_object_object_foreach(one->signature->bundle.parts, name, part)
			pvg_json_set(bundle, name, json_object_get(part));
		if (payload)
			pvg_json_set(bundle, "payload",
				     json_object_new_string_len(g_bytes_get_data(payload, NULL),
								(int)g_bytes_get_size(payload)));
		else
			pvg_json_set(bundle, "digests", json_object_get(one->digests));
	}
	return bundles;
}

static bool collect_votes(tally *self, pvg_error **err)
{
	PVG_AUTO(json_object) bundles = describe_bundles(self);
	for (size_t set = 0; set < pvg_json_count(self->sets); set++) {
		json_object *options = pvg_json_at(self->sets, set), *found = NULL;
		if (!set_find_signers(&found, pvg_check_context(self->check), options, bundles,
				      err))
			return false;
		pvg_json_append(self->answers, found);
		self->quorum.thresholds[self->quorum.set_count++] = set_threshold(options);
		for (size_t i = 0; i < self->ballots->len; i++) {
			json_object *answer = pvg_json_at(pvg_json_get(found, "bundles"), i);
			json_object *signers = pvg_json_get(answer, "signers");
			json_object *rejected = pvg_json_get(answer, "rejected");
			ballot *one = ballot_at(self, i);
			for (size_t j = 0; j < pvg_json_count(rejected); j++)
				add_rejection(one, json_object_get(pvg_json_at(rejected, j)));
			if (pvg_json_count(signers) == 0 || !accepts_type(options, one))
				continue;
			for (size_t j = 0; j < pvg_json_count(signers); j++) {
				struct vote vote = { one, set, pvg_json_at(signers, j) };
				g_array_append_val(self->votes, vote);
			}
		}
	}
	return true;
}

/* Revocations are kept by another plugin, if it is installed. */
static bool drop_revoked(tally *self, pvg_error **err)
{
	pvg_context *context = pvg_check_context(self->check);
	if (self->votes->len == 0 ||
	    !g_strv_contains(pvg_plugin_names(context, PVG_COMMANDS_PLUGIN), "revoke"))
		return true;
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(json_object) output = NULL;
	json_object *keys = pvg_json_set(input, "keys", json_object_new_array());
	for (size_t i = 0; i < self->votes->len; i++)
		pvg_json_append(keys,
				json_object_get(pvg_json_get(vote_at(self, i)->signer, "key")));
	if (!pvg_operation_call(&output, context, "revoke.keys", input, err))
		return false;

	json_object *revoked = pvg_json_get(output, "revoked");
	for (size_t i = 0; i < pvg_json_count(revoked); i++) {
		const char *key = pvg_json_string(pvg_json_at(revoked, i), "key");
		const char *reason = pvg_json_string(pvg_json_at(revoked, i), "reason");
		for (guint j = self->votes->len; key && j-- > 0;) {
			if (!pvg_json_is(vote_at(self, j)->signer, "key", key))
				continue;
			reject(vote_at(self, j)->ballot, "revoked_key",
			       "is signed by the key %s, which is revoked: %s", key,
			       reason ? reason : "no reason given");
			g_array_remove_index(self->votes, j);
		}
	}
	return true;
}

static size_t first_vote_of(const tally *self, size_t index)
{
	while (vote_at(self, index)->first != index)
		index = vote_at(self, index)->first;
	return index;
}

/* A signer is a key. So are all keys of one subject, who renewed a certificate, and all of one
 * keyless identity, which has a new key for each signature. */
static void join_same_signers(tally *self)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 0; i < self->votes->len; i++) {
		json_object *signer = vote_at(self, i)->signer;
		vote_at(self, i)->first = i;
		for (const char *const *member = PVG_WORDS("key", "subject", "identity"); *member;
		     member++) {
			const char *text = pvg_json_string(signer, *member);
			const char *issuer = g_str_equal(*member, "identity")
						     ? pvg_json_string(signer, "issuer")
						     : "";
			if (!text)
				continue;
			char *name = g_strjoin("\n", *member, issuer, text, NULL);
			void *earlier;
			if (!g_hash_table_lookup_extended(seen, name, NULL, &earlier))
				earlier = GSIZE_TO_POINTER(i);
			g_hash_table_insert(seen, name, earlier);
			size_t own = first_vote_of(self, i),
			       other = first_vote_of(self, GPOINTER_TO_SIZE(earlier));
			vote_at(self, MAX(own, other))->first = MIN(own, other);
		}
	}
}

static void number_signers(tally *self)
{
	join_same_signers(self);
	g_autofree size_t *numbers = g_new(size_t, self->votes->len);
	size_t count = 0;
	for (size_t i = 0; i < self->votes->len; i++) {
		const struct vote *vote = vote_at(self, i);
		size_t first = first_vote_of(self, i);
		numbers[i] = first == i ? count++ : numbers[first];
		if (numbers[i] >= MAX_SIGNERS)
			continue;
		if (first == i)
			self->signers[numbers[i]] = vote->signer;
		self->quorum.trusted[vote->set] |= UINT64_C(1) << numbers[i];
		vote->ballot->signers |= UINT64_C(1) << numbers[i];
		if (!vote->ballot->facts)
			vote->ballot->facts =
				facts_of(pvg_check_context(self->check),
					 vote->ballot->candidate->signature, vote->signer);
	}
}

static bool counts(const ballot *self)
{
	return self->signers && self->candidate->covered->len > 0 && !self->set_aside;
}

/* By file, the signers of what covers it; with @fact, only of what also gives that fact. */
static uint64_t *signers_by_file(const tally *self, const char *fact)
{
	size_t count;
	pvg_target_files(&count, self->evidence->target);
	uint64_t *signers = g_new0(uint64_t, count);
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		if (!counts(one) || (fact && !json_object_object_get(one->facts, fact)))
			continue;
		for (size_t j = 0; j < one->candidate->covered->len; j++)
			signers[g_array_index(one->candidate->covered, guint, j)] |= one->signers;
	}
	return signers;
}

/* Gives the signers of the file that has most, and returns whether any file has enough. With
 * @cover, it covers each that has. */
static bool find_signed_files(uint64_t *best, const tally *self, bool cover)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->evidence->target);
	g_autofree uint64_t *signers = signers_by_file(self, NULL);
	bool enough = false, any = false;
	*best = 0;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || signers[i] != signers[i - 1])
			enough = quorum_fill(NULL, &self->quorum, signers[i]);
		if (__builtin_popcountll(signers[i]) > __builtin_popcountll(*best))
			*best = signers[i];
		if (enough && cover)
			pvg_check_cover(self->check, files[i]->path, PVG_COVERED);
		any |= enough;
	}
	return any;
}

/* A fact is about the model, so a signature of its README alone cannot give it. */
static bool is_given_for_weights(const tally *self, const char *fact)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->evidence->target);
	g_autofree uint64_t *signers = signers_by_file(self, fact);
	bool any = false;
	for (size_t i = 0; i < count; i++) {
		if (!signers[i] && pvg_weights_is_weights(files[i]->path) &&
		    !g_str_has_suffix(files[i]->path, ".json"))
			return false;
		any |= signers[i] != 0;
	}
	return any;
}

static void publish_facts_of(const tally *self, const ballot *one, GHashTable *done)
{
	json_object_object_foreach(one->facts, name, value) {
		if (g_hash_table_add(done, name) && is_given_for_weights(self, name))
			pvg_check_fact(self->check, name, json_object_get(value));
	}
}

/* Anyone can add a line to a file of attestations, so one signature must satisfy the signer and the
 * assertions together. Those that fail an assertion are set aside, if the rest are enough and give
 * the same facts. If not, the failing one gives the facts, and the assertion says what is wrong. */
static void publish_facts(tally *self)
{
	const ballot *failing = NULL;
	for (size_t i = 0; i < self->ballots->len; i++) {
		ballot *one = ballot_at(self, i);
		one->set_aside = counts(one) && !pvg_check_accepts_facts(self->check, one->facts);
		failing = !failing && one->set_aside ? one : failing;
	}
	uint64_t best;
	bool replaced = !failing || find_signed_files(&best, self, false);
	if (failing) {
		json_object_object_foreach(failing->facts, name, value)
			replaced = replaced && value && is_given_for_weights(self, name);
	}

	g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
	if (!replaced) {
		for (size_t i = 0; i < self->ballots->len; i++)
			ballot_at(self, i)->set_aside = false;
		publish_facts_of(self, failing, done);
	}
	for (size_t i = 0; i < self->ballots->len; i++)
		if (counts(ballot_at(self, i)))
			publish_facts_of(self, ballot_at(self, i), done);
}

static void publish_signers(const tally *self, uint64_t signers)
{
	json_object *list = json_object_new_array();
	for (size_t i = 0; i < MAX_SIGNERS; i++)
		if (signers & UINT64_C(1) << i)
			pvg_json_append(list, json_object_get(self->signers[i]));
	pvg_check_fact(self->check, "signature.signers", list);
}

static void accept(tally *self)
{
	publish_facts(self);
	uint64_t best, of_any = 0, of_release = 0;
	pvg_check_cover_exclusively(self->check);
	find_signed_files(&best, self, true);
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		of_any |= counts(one) ? one->signers : 0;
		of_release |= counts(one) && one->candidate->covers_release ? one->signers : 0;
	}
	publish_signers(self, of_any);
	if (quorum_fill(NULL, &self->quorum, of_release))
		pvg_check_cover_release(self->check);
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
	for (size_t i = 0; i < pvg_json_count(one->rejected); i++) {
		json_object *rejection = pvg_json_at(one->rejected, i);
		bool revoked = pvg_json_is(rejection, "code", "revoked_key");
		/* One set's signer is a stranger to the others, which is no fault. */
		if (one->signers && self->quorum.set_count > 1 && !revoked)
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

static void report_too_few(const tally *self, uint64_t signers)
{
	uint32_t seated[MAX_SETS + 1];
	quorum_fill(seated, &self->quorum, signers);
	size_t listed = pvg_json_count(pvg_json_get(pvg_check_options(self->check), "all_of"));
	g_autofree char *advice = signing_advice(self->check);
	struct pvg_finding finding = { .path = ballot_at(self, 0)->candidate->source->name,
				       .hint = advice,
				       .code = "too_few_signers" };
	for (size_t set = 0; set < self->quorum.set_count; set++) {
		uint32_t need = self->quorum.thresholds[set];
		g_autofree char *who = set < listed
					       ? g_strdup_printf("set %zu of `all_of`", set + 1)
					       : g_strdup("the threshold");
		if (seated[set] == need)
			continue;
		if (need == 1 && listed == 0)
			pvg_check_report(self->check, &finding,
					 "has no signature by a trusted signer");
		else
			pvg_check_report(self->check, &finding,
					 "is signed by %" PRIu32 " of the %" PRIu32
					 " distinct trusted signers that %s requires",
					 seated[set], need, who);
	}
}

static void refuse(const tally *self, uint64_t best)
{
	/* Where enough signed the directory and its files changed since, the signers are not at
	 * fault.
	 */
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		if (one->candidate->signature->model && !one->candidate->match.foreign &&
		    evidence_must_hold(self->evidence, one->candidate->source) &&
		    one->candidate->covered->len == 0 &&
		    quorum_fill(NULL, &self->quorum, one->signers)) {
			publish_signers(self, one->signers);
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
	report_too_few(self, best);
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

static bool count_signers(pvg_check *check, const evidence *all, pvg_error **err)
{
	bool unreadable = false;
	for (size_t i = 0; i < all->sources->len; i++) {
		const source *from = all->sources->pdata[i];
		if (from->error && evidence_must_hold(all, from)) {
			report_unreadable(check, from);
			unreadable = true;
		}
	}

	g_auto(tally) self = { .check = check,
			       .evidence = all,
			       .answers = json_object_new_array(),
			       .ballots = g_array_new(false, false, sizeof(ballot)),
			       .votes = g_array_new(false, false, sizeof(struct vote)) };
	for (size_t i = 0; i < all->candidates->len; i++) {
		if (candidate_is_neighbour(all->candidates->pdata[i]))
			continue;
		ballot one = { all->candidates->pdata[i], json_object_new_array() };
		g_array_append_val(self.ballots, one);
	}
	if (self.ballots->len == 0) {
		refuse_without_signatures(check, all, unreadable);
		return true;
	}

	if (!options_sets(&self.sets, pvg_check_context(check), pvg_check_options(check), err) ||
	    !collect_votes(&self, err) || !drop_revoked(&self, err))
		return false;
	number_signers(&self);
	uint64_t best;
	if (find_signed_files(&best, &self, false))
		accept(&self);
	else
		refuse(&self, best);
	return true;
}

static bool claim_signer(pvg_check *check, pvg_error **err)
{
	evidence *all;
	if (!evidence_load(&all, check, err))
		return false;
	if (options_name_signers(pvg_check_options(check)))
		evidence_want_files(all, check);
	else if (all->candidates->len == 0)
		pvg_check_absent(check);
	return true;
}

/* With nobody to trust, a faulty signature is for signature.digests to report. */
static void warn_unchecked(pvg_check *check, const evidence *all)
{
	for (size_t i = 0; i < all->candidates->len; i++) {
		const candidate *one = all->candidates->pdata[i];
		/* A signature that is stored later must not bring a warning that a policy refuses.
		 */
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
	if (options_name_signers(pvg_check_options(check))) {
		if (!all->signer_checked && !registry_add_signatures(all, check, err))
			return false;
		all->signer_checked = true;
		return evidence_compare(&all, check, err) && count_signers(check, all, err);
	}
	/* A policy may hold only the trusted root, and leave the identity to the caller. */
	if (!all->signer_checked)
		warn_unchecked(check, all);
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
