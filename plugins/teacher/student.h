/* The student: the model in [server] `base_model_dir`, and the local teachers made from it. */
#pragma once

#include "common/adapter-dir.h"

/** Fails with PVG_EINVALID, `teacher_identity_mismatch`, unless @identity has the student's
 *  vocabulary and width. With no student, any identity fits. */
PVG_MUST_USE bool student_check_fit(pvg_context *context, json_object *identity, pvg_error **err);
/** The student's width; 0 if that is not known. */
uint64_t student_vocab_size(pvg_context *context);

PVG_MUST_USE bool student_check_settings(const pvg_context *context, pvg_error **err);
/** The identity in [teacher] `base_identity`, not yet compared with any file. */
PVG_MUST_USE bool student_base_identity(json_object **out, const pvg_context *context,
					pvg_error **err);
/** Hashes the student to confirm @base. Then gives it with the installed @adapter, if any. */
PVG_MUST_USE bool student_local_identity(json_object **out, const adapter_dir *dir,
					 json_object *base, const char *adapter, pvg_error **err);
