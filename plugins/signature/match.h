/* A target's signature, laid beside its files. Both verifiers of the plugin share one. */
#pragma once

#include "oms.h"

#include <provgate/verifier.h>

typedef struct match {
	oms_signature *signature;
	/** The one file that the name `.` stands for, or NULL if the target is a directory. */
	const pvg_file *single;
	/** The target is a file, and the signature beside it is of something else. */
	bool foreign;
	/** By part, what was found where the digest engine is of no use; NULL until then. */
	struct match_result *results;
} match;

/** Reads the target's signature, at most once; the check owns *@out, which is NULL if there is no
 *  signature. */
PVG_MUST_USE bool match_load(match **out, pvg_check *check, pvg_error **err);
/** In `claim`: holds every file of the target to the signature, and covers those that fit. */
PVG_MUST_USE bool match_claim(match *self, pvg_check *check, pvg_error **err);
