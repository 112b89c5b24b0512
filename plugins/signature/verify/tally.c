/* Counts a target's signers: checks each signature under each set, and finds who is who. */
#include "tally.h"

#include <provgate/operation.h>
#include <provgate/plugin.h>
#include <string.h>

#define SUMMARY_PREDICATE_TYPE "https://slsa.dev/verification_summary/v1"

/* A good signature by someone whom a set trusts. */
struct vote {
	ballot *ballot;
	size_t set;
	json_object *signer;
	size_t first; /* the first vote of the same signer */
};

#define vote_at(self, index) (&g_array_index((self)->votes, struct vote, index))

tally tally_of(pvg_check *check, evidence *all)
{
	tally self = { .check = check,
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
	return self;
}

void tally_clear(tally *self)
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
	/* Scanners attach their results to every image, whatever they found. */
	if (!pvg_json_get(set, "predicate_types") && self->candidate->of_image &&
	    of->predicate_type &&
	    !g_strv_contains(PVG_WORDS(COSIGN_PREDICATE_TYPE, SLSA_1_PREDICATE_TYPE,
				       SLSA_0_2_PREDICATE_TYPE),
			     of->predicate_type)) {
		reject(self, "wrong_type",
		       "its predicateType is \"%.200s\", which counts for an image only if the "
		       "policy's "
		       "`predicate_types` has it",
		       of->predicate_type);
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

/* A signature rests on the signer's key, and on those of the authorities that certify it. */
static bool rests_on(const struct vote *vote, const char *key)
{
	g_autofree const char **authorities = pvg_json_strings(vote->signer, "certified_by");
	return pvg_json_is(vote->signer, "key", key) || g_strv_contains(authorities, key);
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
	for (size_t i = 0; i < self->votes->len; i++) {
		json_object *signer = vote_at(self, i)->signer;
		json_object *authorities = pvg_json_get(signer, "certified_by");
		pvg_json_append(keys, json_object_get(pvg_json_get(signer, "key")));
		for (size_t j = 0; j < pvg_json_count(authorities); j++)
			pvg_json_append(keys, json_object_get(pvg_json_at(authorities, j)));
	}
	if (!pvg_operation_call(&output, context, "revoke.keys", input, err))
		return false;

	json_object *revoked = pvg_json_get(output, "revoked");
	for (size_t i = 0; i < pvg_json_count(revoked); i++) {
		const char *key = pvg_json_string(pvg_json_at(revoked, i), "key");
		const char *reason = pvg_json_string(pvg_json_at(revoked, i), "reason");
		for (guint j = self->votes->len; key && j-- > 0;) {
			if (!rests_on(vote_at(self, j), key))
				continue;
			bool own = pvg_json_is(vote_at(self, j)->signer, "key", key);
			reject(vote_at(self, j)->ballot, "revoked_key",
			       "is %s by the key %s, which is revoked: %s",
			       own ? "signed" : "certified", key,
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
		vote->ballot->by_set[vote->set] |= UINT64_C(1) << numbers[i];
		vote->ballot->signers |= UINT64_C(1) << numbers[i];
		if (!vote->ballot->facts)
			vote->ballot->facts =
				facts_of(pvg_check_context(self->check),
					 vote->ballot->candidate->signature, vote->signer);
	}
}

bool tally_count(tally *self, pvg_error **err)
{
	if (!options_sets(&self->sets, pvg_check_context(self->check),
			  pvg_check_options(self->check), err) ||
	    !collect_votes(self, err) || !drop_revoked(self, err))
		return false;
	number_signers(self);
	return true;
}

bool ballot_counts(const ballot *self)
{
	return self->signers && self->candidate->covered->len > 0 && !self->set_aside;
}

void tally_add_signers(uint64_t *by_set, const tally *self, const ballot *one)
{
	for (size_t set = 0; ballot_counts(one) && set < self->quorum.set_count; set++)
		by_set[set] |= one->by_set[set];
}

static uint32_t total_of(const uint32_t *seated, size_t sets)
{
	uint32_t total = 0;
	for (size_t i = 0; i < sets; i++)
		total += seated[i];
	return total;
}

static bool gives_all(const ballot *self, const char *const *facts)
{
	for (; *facts; facts++)
		if (!pvg_json_get(self->facts, *facts))
			return false;
	return true;
}

uint64_t *tally_signers_by_file(const tally *self, const char *const *facts)
{
	size_t count, sets = self->quorum.set_count;
	pvg_target_files(&count, self->evidence->target);
	uint64_t *by_file = g_new0(uint64_t, count * sets);
	for (size_t i = 0; i < self->ballots->len; i++) {
		const ballot *one = ballot_at(self, i);
		const GArray *covered = one->candidate->covered;
		if (!gives_all(one, facts))
			continue;
		for (size_t j = 0; j < covered->len; j++)
			tally_add_signers(&by_file[g_array_index(covered, guint, j) * sets], self,
					  one);
	}
	return by_file;
}

bool tally_find_signed_files(uint32_t *seated, const tally *self, bool cover)
{
	size_t count, sets = self->quorum.set_count;
	const pvg_file *const *files = pvg_target_files(&count, self->evidence->target);
	g_autofree uint64_t *by_file = tally_signers_by_file(self, PVG_WORDS(NULL));
	uint32_t own[MAX_SETS + 1] = { 0 }, most[MAX_SETS + 1] = { 0 };
	bool enough = false, any = false;
	for (size_t i = 0; i < count; i++) {
		const uint64_t *by_set = &by_file[i * sets];
		if (i == 0 || memcmp(by_set, by_set - sets, sets * sizeof *by_set) != 0)
			enough = quorum_fill(own, &self->quorum, by_set);
		if (total_of(own, sets) > total_of(most, sets))
			memcpy(most, own, sizeof most);
		if (enough && cover)
			pvg_check_cover(self->check, files[i]->path, PVG_COVERED);
		any |= enough;
	}
	if (seated)
		memcpy(seated, most, sets * sizeof *seated);
	return any;
}
