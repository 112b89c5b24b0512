/* Policies, and the gate that runs the verifiers on a target and decides. */
#ifndef PROVGATE_GATE_H
#define PROVGATE_GATE_H

#include <provgate/operation.h>
#include <provgate/result.h>

/** A loaded policy never changes, so threads may share it. */
typedef struct pvg_policy pvg_policy;

/** Loads a shipped policy by its name, or a file by its path; with NULL, the configured one or
 *  else `default`. Any fault in it is PVG_EUSAGE. */
PVG_API PVG_MUST_USE bool pvg_policy_load(pvg_policy **out, pvg_context *context, const char *name,
					  pvg_error **err);
/** Loads the policy that an activation of @slot runs under when its caller names none. */
PVG_API PVG_MUST_USE bool pvg_policy_load_for_slot(pvg_policy **out, pvg_context *context,
						   const char *slot, pvg_error **err);
/** Reads a pvg_policy_document() back. Fails if it names a verifier that is not installed. */
PVG_API PVG_MUST_USE bool pvg_policy_restore(pvg_policy **out, pvg_context *context,
					     const char *name, json_object *document,
					     pvg_error **err);
PVG_API void pvg_policy_free(pvg_policy *policy);
PVG_DEFINE_AUTO(pvg_policy, pvg_policy_free)
/** The policy's `exclude` globs, for pvg_target_open(). Ends with NULL. */
PVG_API const char *const *pvg_policy_exclude(const pvg_policy *policy);
/** The policy as it is applied, which needs no other file. Its digest is the
 *  policy's fingerprint. */
PVG_API json_object *pvg_policy_document(const pvg_policy *policy);
/** Whether the verdict on a step forward depends on what is live. */
PVG_API bool pvg_policy_compares(const pvg_policy *policy);

/* These two change a policy, so call them before it is shared. @document is a stored policy. */

/** Adds its excludes: the evidence of a release that it let in may list the files left out. */
PVG_API void pvg_policy_exclude_like(pvg_policy *policy, json_object *document);
/** Also adds what its caller demanded, such as a signer. */
PVG_API void pvg_policy_demand_like(pvg_policy *policy, json_object *document);

/** What a target would replace, for `max_rise`, `max_drop` and `after`. Start with its size. */
struct pvg_step {
	uint32_t size;
	const pvg_digest *live;	  /* a release in the store; NULL if nothing is live */
	json_object *live_report; /* the report that was stored when it went live */
	/** The longest that @release was live in @slot at a stretch, without an override; -1 if it
	 *  never was. */
	bool (*time_live)(int64_t *seconds, void *data, const char *slot, const pvg_digest *release,
			  pvg_error **err);
	void *data;
};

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
	const struct pvg_step *step; /* without it, comparisons and `after` are skipped */
	/** Only the verifiers that have `refuses_recording` run, and every file is hashed. */
	bool recording;
};

/** Runs the verifiers. A refusal is a result, not a failure. @options may be NULL. A target may go
 *  through the gate again, and is hashed only once. */
PVG_API PVG_MUST_USE bool pvg_gate_check(pvg_result **out, pvg_target *target,
					 const pvg_policy *policy,
					 const struct pvg_gate_options *options, pvg_error **err);
/** The same, and gives the result as one element of a report's `targets`. */
PVG_API PVG_MUST_USE bool pvg_gate_run(json_object **result, pvg_target *target,
				       const pvg_policy *policy,
				       const struct pvg_gate_options *options, pvg_error **err);

/** For `pin` and `sign`: hashes @target, and fails with the first fault for which its digests must
 *  not be recorded. The levels are those of the policy @policy_name, as for pvg_policy_load().
 *  *@warnings, if given, is an array of texts on what else was found. */
PVG_API PVG_MUST_USE bool pvg_gate_check_recordable(json_object **warnings, pvg_target *target,
						    const char *policy_name, pvg_error **err);

/** The whole job in one call: *@report is what `provgate verify --format json` prints. @policy is
 *  as for pvg_policy_load(). */
PVG_API PVG_MUST_USE bool pvg_verify(json_object **report, pvg_context *context, const char *target,
				     const char *policy, pvg_error **err);

/* For operations that run the gate. */

#define PVG_POLICY_PARAMETER                                                     \
	PVG_PARAMETER("policy", PVG_TEXT, .local = true, .metavar = "NAME|FILE", \
		      .help = "default, production, trainer, ci, or a file")
#define PVG_WITH_PARAMETER                                                       \
	PVG_PARAMETER("with", PVG_LIST, .local = true, .metavar = "NAME=TARGET", \
		      .help = "also check against TARGET; `plugin list` shows each NAME")
#define PVG_EXCLUDE_PARAMETER                                                \
	PVG_PARAMETER("exclude", PVG_LIST, .local = true, .metavar = "GLOB", \
		      .help = "leave these files out")
#define PVG_GATE_PARAMETERS                                                             \
	PVG_POLICY_PARAMETER,                                                           \
		PVG_PARAMETER("expect", PVG_TEXT, .metavar = "FINGERPRINT",             \
			      .help = "refuse unless the target has this fingerprint"), \
		PVG_PARAMETER("lock", PVG_TEXT, .local = true, .metavar = "FILE",       \
			      .help = "use this lock in place of the target's own"),    \
		PVG_WITH_PARAMETER, PVG_EXCLUDE_PARAMETER

/** What those parameters ask for. The caller may change both sets of options. */
typedef struct pvg_gate_request {
	struct pvg_target_options *target;
	struct pvg_gate_options *gate;
} pvg_gate_request;

/** Also adds the input's excludes and verifiers' flags to @policy. Borrows from it and the call. */
PVG_API PVG_MUST_USE bool pvg_gate_request_new(pvg_gate_request **out, pvg_policy *policy,
					       const struct pvg_call *call, pvg_error **err);
PVG_API void pvg_gate_request_free(pvg_gate_request *request);
PVG_DEFINE_AUTO(pvg_gate_request, pvg_gate_request_free)
/** Reads a whole fingerprint that the caller gave as @what. Fails with PVG_EUSAGE. */
PVG_API PVG_MUST_USE bool pvg_fingerprint_parse(pvg_digest *out, const char *text, const char *what,
						pvg_error **err);
/** Fails with PVG_EUSAGE if a remote caller names a @target that is not in the store. */
PVG_API PVG_MUST_USE bool pvg_call_may_name(const struct pvg_call *call, const char *target,
					    pvg_error **err);

/** A report with no target yet; and adding a result to it, as last decided. */
PVG_API PVG_MUST_USE bool pvg_report_create(json_object **out, pvg_context *context,
					    const pvg_policy *policy, pvg_error **err);
PVG_API void pvg_report_append(json_object *report, const pvg_result *result);

PVG_API void pvg_report_junit(const struct pvg_printer *printer, json_object *report);
PVG_API void pvg_report_sarif(const struct pvg_printer *printer, json_object *report);
PVG_API void pvg_report_markdown(const struct pvg_printer *printer, json_object *report);
#define PVG_REPORT_FORMATS                                                       \
	PVG_FORMATS({ "text", pvg_report_print }, { "junit", pvg_report_junit }, \
		    { "sarif", pvg_report_sarif }, { "markdown", pvg_report_markdown })

/* The rest take a report, or one element of its `targets`. */

/** PVG_OK only for the verdict "pass". */
PVG_API enum pvg_status pvg_report_status(json_object *report);
/** Prints the text form. */
PVG_API void pvg_report_print(const struct pvg_printer *printer, json_object *report);
/** The first findings that refuse, on one line, for an error message. */
PVG_API char *pvg_report_summary(json_object *report);
/** Whether one of the `checks` of such an element stands in the way. */
PVG_API bool pvg_check_refuses(json_object *check);

#endif
