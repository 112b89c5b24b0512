/* Which trusted signers signed which files. */
#pragma once

#include "verify.h"

/** One signature, with what the sets made of it. */
typedef struct ballot {
	const candidate *candidate;
	json_object *rejected; /* of {"code", "message", "hint"} */
	json_object *facts;    /* NULL without a trusted signer */
	uint64_t signers;      /* a bit for each trusted one */
	/** The same for each set alone. A set may take one signature of a signer and not another,
	 *  by its type or its repository. */
	uint64_t by_set[MAX_SETS + 1];
	bool set_aside; /* its facts are not those that the policy asserts */
} ballot;

typedef struct tally {
	pvg_check *check;
	evidence *evidence;
	json_object *sets;
	json_object *answers; /* of `sign.signers`; they own the signers */
	GArray *ballots, *votes;
	json_object *signers[MAX_SIGNERS];
	struct quorum quorum;
} tally;

#define ballot_at(self, index) (&g_array_index((self)->ballots, ballot, index))

/* tally.c */

/** A tally with a ballot for each signature of the target. */
tally tally_of(pvg_check *check, evidence *all);
void tally_clear(tally *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tally, tally_clear)
/** Checks each signature under each set of the check's options. */
PVG_MUST_USE bool tally_count(tally *self, pvg_error **err);
/** Whether it has a trusted signer, is about a file of the target, and is not set aside. */
bool ballot_counts(const ballot *self);
/** Adds its signers to those of each set in @by_set, if it counts. */
void tally_add_signers(uint64_t *by_set, const tally *self, const ballot *one);
/** For each file in turn, the signers of each set, from the signatures that give all of @facts. */
uint64_t *tally_signers_by_file(const tally *self, const char *const *facts);
/** Whether any file has enough signers. With @cover, it covers each that has. Unless NULL, @seated
 *  gets the number of signers of each set, for the file that has most. */
bool tally_find_signed_files(uint32_t *seated, const tally *self, bool cover);

/* facts.c */

/** What a signature by the trusted @signer says of the build, as an object of facts by name. */
json_object *facts_of(pvg_context *context, const struct signature *from, json_object *signer);
/** Publishes what the signatures say. That may set some aside, so it comes before any covering. */
PVG_MUST_USE bool facts_publish(tally *self, pvg_error **err);
