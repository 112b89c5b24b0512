/* The inside of one run of the gate. */
#pragma once

#include "../target/target.h"
#include "result.h"

struct pvg_run {
	pvg_target *target;
	const pvg_policy *policy;
	struct pvg_gate_options options;
	GHashTable *with;  /* name -> pvg_target */
	GPtrArray *trees;  /* of struct pvg_scope: the target's own first, then its parts' */
	GPtrArray *scopes; /* those, then the subdirectories */
	pvg_result *result;
	bool all_covered; /* by a fingerprint, or because the caller is pinning */
	bool disputed;	  /* a digest that failed has already refused the target */
};

/** One list of files that verifiers run on: the target, a part of it, or a subdirectory. */
struct pvg_scope {
	struct pvg_run *run;
	struct pvg_scope *tree; /* itself, unless it is a subdirectory */
	pvg_target *target;
	const char *place;     /* in the run's target */
	const char *directory; /* in its tree */
	json_object *facts;    /* the result's */
	GHashTable *kept;

	/* Only of a tree. */
	GPtrArray *checks;	    /* its subdirectories' too */
	GPtrArray *exclusive;	    /* those of them that alone can cover its files */
	uint8_t *coverage;	    /* the best of any check, for each entry of the listing */
	GHashTable *subdirectories; /* directory -> struct pvg_scope */
};

struct pvg_claim {
	const pvg_file *file; /* NULL if the target has no @path */
	const char *path;
	pvg_digest digest;
	uint64_t size;
};

struct pvg_check {
	struct pvg_scope *scope;
	const struct pvg_verifier *verifier;
	struct pvg_outcome *outcome;
	json_object *options;
	GArray *claims;	   /* those that are not compared yet */
	GPtrArray *wanted; /* of pvg_file; likewise */
	/* An enum pvg_coverage for each entry of the tree's listing. NULL until it covers any, and
	 * in a subdirectory. */
	uint8_t *coverage;
	GPtrArray *parsed; /* of pvg_file, where an assertion may ask for them; or NULL */
	bool covers_release, absent, stopped;
};

/** Runs the gate as pvg_gate_check() does. @with (name -> pvg_target) keeps the `--with` targets,
 * so that runs with the same options hash them once. */
PVG_MUST_USE bool pvg_gate_check_sharing(pvg_result **out, pvg_target *target,
					 const pvg_policy *policy,
					 const struct pvg_gate_options *options, GHashTable *with,
					 pvg_error **err);
GHashTable *pvg_with_table_new(void);
/** The outcome of one of the core's checks, which counts as passed until it has a finding. */
struct pvg_outcome *pvg_run_own_outcome(struct pvg_run *run, const char *id, enum pvg_level level);
/** Whether every file is to be hashed, and not only those that are claimed. */
bool pvg_run_needs_fingerprint(const struct pvg_run *run);
/** Whether the caller expects a stored target as it is before anything is excluded. */
bool pvg_run_expects_the_whole(const struct pvg_run *run);

/* scope.c */

void pvg_run_add_tree(struct pvg_run *run, pvg_target *target);
void pvg_scope_free(struct pvg_scope *scope);
/** Adds a check of @verifier for each scope of @tree that it applies to. */
void pvg_scope_add_checks(struct pvg_scope *tree, const struct pvg_verifier *verifier,
			  struct pvg_outcome *outcome, json_object *options);

/* check.c and claims.c */

/** Records a finding, or an error, as that of @check. */
PVG_PRINTF(3, 4)
struct pvg_recorded *pvg_check_record(const pvg_check *check, const struct pvg_finding *finding,
				      const char *format, ...);
struct pvg_recorded *pvg_check_record_error(const pvg_check *check, const pvg_error *error);
/** Adds the blobs that the check has claimed or wanted to @batch. */
void pvg_check_add_to_batch(const pvg_check *check, GPtrArray *batch);
/** Compares the check's claims with the digests, and reports what could not be hashed. */
void pvg_check_compare_claims(pvg_check *check);
/** Reports that @blob, which is hashed, does not have the digest @expected. */
struct pvg_recorded *pvg_outcome_mismatch(struct pvg_outcome *outcome, const char *place,
					  const char *path, const struct pvg_blob *blob,
					  const pvg_digest *expected, const char *cause,
					  const char *hint);

/* coverage.c */

void pvg_check_cover_file(pvg_check *check, const pvg_file *file, enum pvg_coverage coverage);
enum pvg_coverage pvg_tree_coverage(const struct pvg_scope *tree, const pvg_file *file);
/** Whether enough signers signed, where that is required; and whether they signed the release. */
bool pvg_run_has_signer(const struct pvg_run *run);
bool pvg_run_is_signed_whole(const struct pvg_run *run);
/** Whether no signer is required, or they all signed @file of @tree. */
bool pvg_tree_is_signed(const struct pvg_scope *tree, const pvg_file *file);
/** Notes which files the callback of @check that has just returned has parsed. */
void pvg_check_note_parsed(pvg_check *check);
/** A file that the plugin of @fact parsed in @scope, and that a required signer left out. */
const pvg_file *pvg_scope_unsigned_source(const struct pvg_scope *scope, const char *fact);
/** The advice to sign the release by its fingerprint. */
char *pvg_run_signing_hint(const struct pvg_run *run);

/* The core's checks, in the order in which they run. */
void pvg_run_check_listing(struct pvg_run *run);
void pvg_run_check_objects(struct pvg_run *run);
void pvg_run_check_expected(struct pvg_run *run);
void pvg_run_check_coverage(struct pvg_run *run);
void pvg_run_check_with_used(struct pvg_run *run);
void pvg_run_check_assertions(struct pvg_run *run);
void pvg_run_check_unchanged(struct pvg_run *run);
