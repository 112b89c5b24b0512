/* Policies, and the gate that runs the verifiers on a target and decides. */
#ifndef PROVGATE_GATE_H
#define PROVGATE_GATE_H

#include <provgate/target.h>
#include <provgate/text.h>

/** A loaded policy never changes, so threads may share it. */
typedef struct pvg_policy pvg_policy;

/** Loads a shipped policy by its name, or a file by its path; with NULL, the configured one or
 *  else `default`. Any fault in it is PVG_EUSAGE. */
PVG_API PVG_MUST_USE bool pvg_policy_load(pvg_policy **out, pvg_context *context, const char *name,
					  pvg_error **err);
/** Loads the policy that an activation of @slot runs under when its caller names none. */
PVG_API PVG_MUST_USE bool pvg_policy_load_for_slot(pvg_policy **out, pvg_context *context,
						   const char *slot, pvg_error **err);
PVG_API void pvg_policy_free(pvg_policy *policy);
PVG_DEFINE_AUTO(pvg_policy, pvg_policy_free)
/** The policy's `exclude` globs, for pvg_target_open(). Ends with NULL. */
PVG_API const char *const *pvg_policy_exclude(const pvg_policy *policy);

/** Start with `.size = sizeof options`. */
struct pvg_gate_options {
	uint32_t size;
	const pvg_digest *expect; /* the fingerprint that the target must have */
	json_object *with;	  /* name -> target, over the policy's `with` */
	/** The caller is about to pin the target, so every file of it counts as covered. */
	bool pinning;
	bool activating; /* see pvg_check_cover_exclusively() */
	/** The target is to be one part of a container: only the verifiers that match this pattern
	 *  run. Required evidence and assertions, which another part may meet, are not demanded. */
	const char *part;
};

/** Gives one element of the report's `targets`. A refusal is a result, not a failure. @options may
 *  be NULL. */
PVG_API PVG_MUST_USE bool pvg_gate_run(json_object **result, pvg_target *target,
				       const pvg_policy *policy,
				       const struct pvg_gate_options *options, pvg_error **err);

/** The whole job in one call: *@report is what `provgate verify --format json` prints. @policy is
 *  as for pvg_policy_load(). */
PVG_API PVG_MUST_USE bool pvg_verify(json_object **report, pvg_context *context, const char *target,
				     const char *policy, pvg_error **err);

/* The rest take a report, or one element of its `targets`. */

/** PVG_OK only for the verdict "pass". */
PVG_API enum pvg_status pvg_report_status(json_object *report);
/** Prints the text form. */
PVG_API void pvg_report_print(const struct pvg_printer *printer, json_object *report);
/** The first findings that refuse, on one line, for an error message. */
PVG_API char *pvg_report_summary(json_object *report);

#endif
