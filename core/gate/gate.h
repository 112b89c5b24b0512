/* The inside of one run of the gate. */
#pragma once

#include "../policy/policy.h"
#include "../target/target.h"

/* The core's own checks, which no policy can turn off. */
#define PVG_CHECK_FILES "gate.files"
#define PVG_CHECK_OBJECTS "gate.objects"
#define PVG_CHECK_EXPECT "gate.expect"
#define PVG_CHECK_EVIDENCE "gate.evidence"
#define PVG_CHECK_SIGNED "gate.signed"
#define PVG_CHECK_WITH "gate.with"
#define PVG_CHECK_ASSERT "gate.assert"
#define PVG_CHECK_SLOT "gate.slot"

const char *pvg_own_check_description(const char *id);

/** In ascending order of what counts when a verifier ran more than once. */
enum pvg_check_status { PVG_CHECK_ABSENT, PVG_CHECK_PASS, PVG_CHECK_FAIL, PVG_CHECK_ERROR };

/** What the report says of one verifier. */
struct pvg_outcome {
	const char *id;
	const struct pvg_verifier *verifier; /* NULL for the core's checks */
	enum pvg_level level;
	enum pvg_check_status status;
	json_object *findings;
	uint64_t unlisted; /* findings past the limit */
};

struct pvg_run {
	pvg_target *target;
	const pvg_policy *policy;
	struct pvg_gate_options options;
	GHashTable *with;    /* name -> pvg_target */
	GPtrArray *passes;   /* the target's own first, then its parts' */
	GPtrArray *outcomes; /* in the report's order */
	json_object *facts;
	bool vouched;  /* a fingerprint or the caller covers every file */
	bool disputed; /* a digest that failed has already refused the target */
};

/** The verifiers on one list of files. */
struct pvg_pass {
	struct pvg_run *run;
	pvg_target *target;
	GPtrArray *checks;
	GHashTable *kept;
};

struct pvg_claim {
	const pvg_file *file; /* NULL if the target has no @path */
	const char *path;
	pvg_digest digest;
	uint64_t size;
};

struct pvg_check {
	struct pvg_pass *pass;
	const struct pvg_verifier *verifier;
	struct pvg_outcome *outcome;
	json_object *options;
	GArray *claims;
	GPtrArray *wanted; /* of pvg_file */
	uint8_t *
		coverage; /* an enum pvg_coverage for each entry of the listing, or NULL for none */
	bool exclusive, absent, stopped;
};

/** The outcome for @id at @level, added if it is new. */
struct pvg_outcome *pvg_run_outcome(struct pvg_run *run, const char *id, enum pvg_level level);
/** The same for one of the core's checks, which counts as passed until it has a finding. */
struct pvg_outcome *pvg_run_own_outcome(struct pvg_run *run, const char *id);
/** Adds a finding, with its path below @place, and returns it; NULL past the limit. */
PVG_PRINTF(4, 5)
json_object *pvg_outcome_report(struct pvg_outcome *outcome, const char *place,
				const struct pvg_finding *finding, const char *format, ...);
/** The same for an error: a fault of the artifact fails the check, any other means "could not
 * tell". */
json_object *pvg_outcome_error(struct pvg_outcome *outcome, const char *place,
			       const pvg_error *error);
/** Marks a finding as one that no override gets past: the bytes are missing or unreadable.
 * NULL is fine. */
void pvg_finding_is_final(json_object *finding);
/** Runs the gate as pvg_gate_run() does. @with (name -> pvg_target) keeps the `--with` targets, so
 * that runs with the same options hash them once. */
PVG_MUST_USE bool pvg_gate_run_sharing(json_object **result, pvg_target *target,
				       const pvg_policy *policy,
				       const struct pvg_gate_options *options, GHashTable *with,
				       pvg_error **err);
GHashTable *pvg_with_table_new(void);
/** The element of the report's `targets`. */
json_object *pvg_run_result(const struct pvg_run *run);
/** Adds a failed check of the core to a result, which is then a refusal. */
void pvg_result_refuse(json_object *result, const char *id, const struct pvg_finding *finding,
		       const char *message);
/** Whether a result's @check stands in the way. */
bool pvg_check_refuses(json_object *check);

/** Where the pass's files are in the run's target: "" unless it is a part. */
const char *pvg_pass_place(const struct pvg_pass *pass);
enum pvg_coverage pvg_pass_coverage(const struct pvg_pass *pass, const pvg_file *file);
/** What to do about files that nothing covers; NULL if it is to pin them. */
const char *pvg_pass_advice(const struct pvg_pass *pass);
bool pvg_pass_is_exclusive(const struct pvg_pass *pass);
struct pvg_pass *pvg_pass_new(struct pvg_run *run, pvg_target *target);
void pvg_pass_free(struct pvg_pass *pass);
void pvg_pass_add_check(struct pvg_pass *pass, const struct pvg_verifier *verifier,
			struct pvg_outcome *outcome, json_object *options);

void pvg_check_cover_file(pvg_check *check, const pvg_file *file, enum pvg_coverage coverage);
/** Compares the check's claims with the digests, and reports what could not be hashed. */
void pvg_check_settle(pvg_check *check);
/** Reports that @blob, which is hashed, does not have the digest @expected. */
json_object *pvg_outcome_mismatch(struct pvg_outcome *outcome, const char *place, const char *path,
				  const struct pvg_blob *blob, const pvg_digest *expected,
				  const char *cause, const char *hint);

/* The core's checks, in the order in which they run. */
void pvg_run_check_listing(struct pvg_run *run);
void pvg_run_check_objects(struct pvg_run *run);
void pvg_run_check_expected(struct pvg_run *run);
void pvg_run_check_coverage(struct pvg_run *run);
void pvg_run_check_with_used(struct pvg_run *run);
void pvg_run_check_assertions(struct pvg_run *run);
void pvg_run_check_unchanged(struct pvg_run *run);

/** A report with no target yet; and adding a result, which it takes over. */
PVG_MUST_USE bool pvg_report_new(json_object **out, pvg_context *context, const pvg_policy *policy,
				 pvg_error **err);
void pvg_report_add(json_object *report, json_object *result);
/** The result for a target that could not be opened. */
json_object *pvg_result_of_error(const char *name, const pvg_error *error);

/** What the gate's parameters of an operation ask for. */
typedef struct pvg_request {
	struct pvg_target_options target;
	struct pvg_gate_options gate;
	pvg_digest expect;
} pvg_request;

extern const struct pvg_parameter pvg_policy_parameter, pvg_expect_parameter, pvg_lock_parameter,
	pvg_with_parameter, pvg_exclude_parameter;
#define PVG_GATE_PARAMETERS                                                                     \
	&pvg_policy_parameter, &pvg_expect_parameter, &pvg_lock_parameter, &pvg_with_parameter, \
		&pvg_exclude_parameter

/** Also adds the input's excludes and verifiers' flags to @policy. */
PVG_MUST_USE bool pvg_request_read(struct pvg_request *out, pvg_policy *policy,
				   const struct pvg_call *call, pvg_error **err);
void pvg_request_clear(struct pvg_request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pvg_request, pvg_request_clear)
/** Reads a whole fingerprint that the caller gave as @what. */
PVG_MUST_USE bool pvg_read_fingerprint(pvg_digest *out, const char *text, const char *what,
				       pvg_error **err);
/** A remote caller may name only what is in the store. */
PVG_MUST_USE bool pvg_check_reachable(const struct pvg_call *call, const char *target,
				      pvg_error **err);
