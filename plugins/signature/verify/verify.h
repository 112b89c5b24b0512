/* What the parts of verifier-signature.so share. It is loaded for every gate, so it has no
 * cryptography: that is behind the operation `sign.signers`, which only a policy that names a
 * signer calls. */
#pragma once

#include "../format/format.h"

#include <provgate/verifier.h>

extern const struct pvg_verifier digests_verifier, signer_verifier;

/* evidence.c */

/** Where a file of signatures came from. */
enum source_kind {
	SOURCE_OWN,	 /* the target's model.sig */
	SOURCE_GIVEN,	 /* --signature FILE */
	SOURCE_STORED,	 /* stored for the release at another time, by anyone */
	SOURCE_REGISTRY, /* attached to the image that the files came from, by anyone */
};

typedef struct source {
	enum source_kind kind;
	const char *name;      /* as findings call it */
	GPtrArray *signatures; /* NULL if it cannot be read */
	pvg_error *error;      /* why not */
	pvg_error *skipped;    /* the first line that cannot be read, if others can */
} source;

/** One signature, laid beside the target's files. */
typedef struct candidate {
	const struct signature *signature;
	const source *source;
	match match; /* of an OMS statement */

	/* Set by evidence_compare(). */
	GArray *covered;      /* the index of each file that it is about, as guint; may be empty */
	bool covers_release;  /* it is about the fingerprint of the whole release */
	bool of_image;	      /* it is about the manifest of an image that the files came from */
	json_object *digests; /* of the one file that a signature without a statement is tried on */
	pvg_error *error;     /* why it could not be compared */
} candidate;

/** All signatures of one target. Both verifiers share it, and the check owns it. */
typedef struct evidence {
	pvg_target *target;
	GHashTable *seen;      /* the pvg_files that were read */
	GPtrArray *sources;    /* in the order of enum source_kind */
	GPtrArray *candidates; /* in the same order */
	GHashTable *by_digest; /* see subjects.c */
	uint32_t indexed;      /* the algorithms that it holds, as bits */
	GPtrArray *images;     /* see registry.c; NULL until they are needed */
	json_object *archive;  /* see archive.c; by algorithm */
	/** The options of the last check that trusts somebody, or NULL; known once all have
	 * claimed. The policy's check follows the caller's, so this one alone may give facts. */
	json_object *deciding;
	json_object *signers; /* those who counted in the checks so far, the latest check's first */
	bool has_registry_signatures;
} evidence;

/** Reads the signatures that are not read yet. One that is malformed is no failure. */
PVG_MUST_USE bool evidence_load(evidence **out, pvg_check *check, pvg_error **err);
/** In `claim`: has the files hashed that those signatures are about. */
void evidence_want_files(const evidence *self, pvg_check *check);
/** In `check`: loads them, and finds what each covers. */
PVG_MUST_USE bool evidence_compare(evidence **out, pvg_check *check, pvg_error **err);
/** Adds a source that takes @signatures over, and a candidate for each of them. */
source *evidence_add(evidence *self, enum source_kind kind, const char *name,
		     GPtrArray *signatures);
void candidate_cover_all(candidate *self, const pvg_target *target);
/** Fails with PVG_EINVALID unless the files are those of @listing, an object of digests by path,
 *  but for what is excluded. @what is what it lists, as in "an image". */
PVG_MUST_USE bool evidence_check_listing(const evidence *self, pvg_check *check,
					 json_object *listing, const char *what, pvg_error **err);
/** Whether a fault of @from refuses the target. What others stored or attached never does. */
bool evidence_must_hold(const evidence *self, const source *from);
/** Whether it is the model.sig that lies beside a file, and belongs to something else. */
bool candidate_is_neighbour(const candidate *self);

/* subjects.c */

/** Finds the files, or the release, that a signature names by digest alone. */
PVG_MUST_USE bool subjects_compare(candidate *self, evidence *all, pvg_check *check,
				   pvg_error **err);
/** Has a signature without a statement checked against @bytes, under any curve's hash. */
void candidate_try_on(candidate *self, GBytes *bytes);

/* registry.c */

/** Adds what was attached to each image that the target came from. That may ask the registry,
 *  so only a check of signers does it. */
PVG_MUST_USE bool registry_add_signatures(evidence *all, pvg_check *check, pvg_error **err);
/** Covers all files if one of @subjects is the manifest of such an image. Fails with PVG_EINVALID
 *  if that image has other files. */
PVG_MUST_USE bool registry_compare(candidate *self, const GPtrArray *subjects, evidence *all,
				   pvg_check *check, pvg_error **err);

/* archive.c */

/** Covers all files if one of @subjects is the archive that they came in. */
PVG_MUST_USE bool archive_compare(candidate *self, const GPtrArray *subjects, evidence *all,
				  pvg_check *check, pvg_error **err);

/* digests.c */

/** Reports why @from cannot be read. */
void report_unreadable(pvg_check *check, const source *from);
/** Reports why @self covers nothing. */
void report_mismatch(pvg_check *check, const candidate *self);
/** Whether the files are exactly those of an OMS statement. With @report, says how not. */
bool model_fits(const match *files, pvg_check *check, const char *name, bool report);
/** Notes the base models that the target's own signatures record, whoever made them. */
PVG_MUST_USE bool note_unchecked_base_models(pvg_check *check, const evidence *all,
					     pvg_error **err);

/* options.c */

#define MAX_SETS 16

extern const struct pvg_option *const signer_options[];
extern const struct pvg_parameter *const signer_flags[];
PVG_MUST_USE bool options_check(pvg_context *context, json_object *options, pvg_error **err);
PVG_MUST_USE bool options_read_flags(json_object *options, pvg_context *context, json_object *input,
				     json_object *of_policy, pvg_error **err);
bool options_name_signers(json_object *options);
/** The sets of signers that must each hold, every one with the trusted root that applies to it. */
PVG_MUST_USE bool options_sets(json_object **out, pvg_context *context, json_object *options,
			       pvg_error **err);
uint32_t set_threshold(json_object *set);
/** Calls `sign.signers`. @bundles may be NULL, to read the set's files alone. */
PVG_MUST_USE bool set_find_signers(json_object **out, pvg_context *context, json_object *set,
				   json_object *bundles, pvg_error **err);

/* quorum.c */

#define MAX_SIGNERS 64

/** How many signers each set needs. */
struct quorum {
	size_t set_count;
	uint32_t thresholds[MAX_SETS + 1];
};

/** Seats as many signers as possible, each in one set only; @by_set has a bit for each whom that
 *  set accepts. Gives how many each set got, if @seated is not NULL, and returns whether all are
 *  full. */
bool quorum_fill(uint32_t *seated, const struct quorum *self, const uint64_t *by_set);
