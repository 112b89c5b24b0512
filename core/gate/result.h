/* The inside of a result. */
#pragma once

#include "../policy/policy.h"

/* The core's own checks, which no policy can turn off. */
#define PVG_CHECK_FILES "gate.files"
#define PVG_CHECK_OBJECTS "gate.objects"
#define PVG_CHECK_EXPECT "gate.expect"
#define PVG_CHECK_EVIDENCE "gate.evidence"
#define PVG_CHECK_SIGNED "gate.signed"
#define PVG_CHECK_WITH "gate.with"
#define PVG_CHECK_ASSERT "gate.assert"

/** The code of a finding that was given none. */
#define PVG_NO_CODE "invalid"
/** The code for a stored file that the policy excludes. */
#define PVG_EXCLUDED_CODE "excluded"
/** Stands among a check's added codes for all that it finds in a subdirectory. */
#define PVG_SUBDIRECTORY_CODE "in_subdirectory"

struct pvg_recorded {
	struct pvg_result_finding public;
	bool of_digest;	 /* a digest did not match, which is never tolerated */
	bool of_parsing; /* it was an error about one file */
	bool in_subdirectory;
	const char *assertion; /* the one that failed, in canonical form; or NULL */
};

/** What one verifier, or one of the core's checks, found at one level. */
struct pvg_outcome {
	struct pvg_result_check public; /* as last decided */
	pvg_result *result;
	const struct pvg_verifier *verifier; /* NULL for the core's checks and a caller's */
	enum pvg_check_status found;	     /* before any decision */
	GPtrArray *findings;		     /* of struct pvg_recorded */
	uint64_t unlisted;		     /* findings past the limit */
	GPtrArray *added_codes;		     /* a verifier's, and its revised facts */
	bool demanded;			     /* by the caller, beyond the policy */
	bool warnings_refuse;
	bool superseded; /* evidence whose files a required signer covers instead */

	/* What the past activation did not know, and so what only warns. */
	bool is_newer;
	GPtrArray *newer_codes;
};

struct pvg_result {
	GStringChunk *texts;
	const char *target;
	const char *origin; /* a URL that names the target's revision for good, or NULL */
	bool is_file;
	bool has_fingerprint, has_expected;
	pvg_digest fingerprint, expected;
	GPtrArray *outcomes; /* in the report's order */
	GPtrArray *parts;    /* of struct pvg_result_part */
	GPtrArray *uncovered, *excluded, *notes;
	bool usage_error;

	/* Of the policy. */
	bool overrides_allowed;
	GStrv named;

	/* The last decision. */
	enum pvg_status status;
	bool overridden;
	const char *past_override; /* its reason, if it excuses all that refuses */
};

pvg_result *pvg_result_new(const char *target);
/** A copy of @text that lasts as long as @result, as UTF-8 of bounded length. NULL gives NULL. */
const char *pvg_result_text(pvg_result *result, const char *text);
/** The facts of the part at @place, which is added. */
json_object *pvg_result_add_part(pvg_result *result, const char *place);
/** The facts of all parts in a new object. Of one name, @first's counts, then the
 *  earliest part's. */
json_object *pvg_result_facts(const pvg_result *result, json_object *first);
/** The outcome for @id at @level, added if it is new. */
struct pvg_outcome *pvg_result_outcome(pvg_result *result, const char *id, enum pvg_level level);
/** Adds the findings that follow from the others, and decides. */
void pvg_result_finish(pvg_result *result);
/** Works the statuses out again from the findings, and from what was tolerated and excused. */
void pvg_result_update(pvg_result *result);

/** Adds a finding, with its path below @place, and returns it; NULL past the limit. */
PVG_PRINTF(4, 5)
struct pvg_recorded *pvg_outcome_report(struct pvg_outcome *outcome, const char *place,
					const struct pvg_finding *finding, const char *format, ...);
/** The same for an error: a fault of the artifact fails the check, any other means "could not
 * tell". */
struct pvg_recorded *pvg_outcome_error(struct pvg_outcome *outcome, const char *place,
				       const pvg_error *error);
/** Marks a finding as one that no override gets past. NULL is fine. */
void pvg_finding_set_final(struct pvg_recorded *finding);
/** Whether @finding stands in the way, unless it is overridden. */
bool pvg_finding_refuses(const struct pvg_outcome *outcome, const struct pvg_recorded *finding);

/** @message without the name of @target, which depends on where the release was. */
char *pvg_message_anywhere(const char *message, const char *target);
/** The numbers in that, with spaces between. */
char *pvg_message_figures(const char *message, const char *target);
/** Whether every finding that refuses is one of those in the stored result @past. */
bool pvg_result_is_excused_by(const pvg_result *result, json_object *past);
