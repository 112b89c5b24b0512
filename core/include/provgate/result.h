/* What one run of the gate found, and the one function that decides on it. Reports are made from a
 * result, and never change it. */
#ifndef PROVGATE_RESULT_H
#define PROVGATE_RESULT_H

#include <provgate/verifier.h>

/** In ascending strictness. */
enum pvg_level { PVG_OFF, PVG_ADVISORY, PVG_ENFORCE, PVG_REQUIRED };

/** In ascending order of what counts when a verifier ran more than once. */
enum pvg_check_status { PVG_CHECK_ABSENT, PVG_CHECK_PASS, PVG_CHECK_FAIL, PVG_CHECK_ERROR };

/* Only the library allocates the next three, so members may be appended. */

struct pvg_result_finding {
	struct pvg_finding details; /* its code is never NULL */
	const char *message;
	bool final;	/* no override gets past it */
	bool tolerated; /* it only warns, because the past activation did not know of it */
};

/** What one verifier found, at one level. */
struct pvg_result_check {
	const char *verifier, *description;
	enum pvg_level level;
	enum pvg_check_status status;
	bool refuses; /* it stands in the way, unless it is overridden */
	const struct pvg_result_finding *const *findings;
	size_t count;
};

/** The facts about the target itself, a part of a container, or a subdirectory. */
struct pvg_result_part {
	const char *place; /* "" for the target itself */
	json_object *facts;
};

/** It needs neither its target nor its policy, only its context. */
typedef struct pvg_result pvg_result;

/** The result for a target that could not be opened. */
PVG_API pvg_result *pvg_result_new_failed(const char *target, const pvg_error *error);
PVG_API void pvg_result_free(pvg_result *result);
PVG_DEFINE_AUTO(pvg_result, pvg_result_free)

PVG_API const struct pvg_result_check *const *pvg_result_checks(size_t *count,
								const pvg_result *result);
PVG_API const struct pvg_result_part *const *pvg_result_parts(size_t *count,
							      const pvg_result *result);

/** Adds a finding of the caller's own check @id, such as a revocation. Unless it is a warning, it
 *  refuses whatever was decided before or is later. No policy turns a warning into a refusal. */
PVG_API PVG_PRINTF(5, 6) void pvg_result_object(pvg_result *result, const char *id,
						const char *description,
						const struct pvg_finding *finding,
						const char *format, ...);
/** Adds a remark that has no bearing on the verdict. */
PVG_API PVG_PRINTF(2, 3) void pvg_result_note(pvg_result *result, const char *format, ...);

/** What may get a target past its findings. Start with `.size = sizeof terms`. */
struct pvg_terms {
	uint32_t size;
	bool override;			  /* the caller asks for one now */
	const char *const *override_only; /* of these verifiers alone; NULL for any */

	/** The report and the policy that were stored when the target went live. A verifier or a
	 *  code that did not exist then only warns, unless the policy now names it. */
	json_object *past_report, *past_policy;
	bool still_live; /* that activation is being checked, and no new one is made */
	/** With @still_live, its reason if it was overridden: the same findings stay excused. */
	const char *past_override;
};

struct pvg_decision {
	enum pvg_status status; /* PVG_OK also after an override */
	bool overridden;	/* by the override that was asked for now */
	const char *obstacle;	/* static text on why that one does not hold, or NULL */
	PVG_RESERVED;
};

/** Decides afresh, and leaves the decision in the result. @terms may be NULL, which is how a new
 *  result is decided. */
PVG_API struct pvg_decision pvg_result_decide(pvg_result *result, const struct pvg_terms *terms);
/** The exit status, as last decided. */
PVG_API enum pvg_status pvg_result_status(const pvg_result *result);

/** The result as one element of a report's `targets`, which the caller puts. */
PVG_API json_object *pvg_result_json(const pvg_result *result);
/** The first findings that refuse, on one line, for an error message. */
PVG_API char *pvg_result_summary(const pvg_result *result);

#endif
