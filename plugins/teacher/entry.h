/* What a spec must satisfy, and the entry that reports whether it does. */
#pragma once

#include "endpoint.h"
#include "student.h"

#define REGISTRATION_INVALID "teacher_registration_invalid"

/** The rules that need no identity, for a request or a stored spec. For a remote teacher, *@where
 *  is its endpoint. Errors carry the HTTP API's names. */
PVG_MUST_USE bool entry_check_spec(endpoint **where, const struct pvg_call *call,
				   const adapter_dir *dir, json_object *spec, pvg_error **err);
/** Kiln's TeacherEntry, as things are now. Sends no request and reads no weights. */
json_object *entry_new(const struct pvg_call *call, const adapter_dir *dir, student *pupil,
		       json_object *spec);
