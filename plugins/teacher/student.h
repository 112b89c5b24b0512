/* The student: the model in [server] `base_model_dir`, and the local teachers made from it. */
#pragma once

#include "adapter/directory/directory.h"

/** Reads each of its files when that is first needed, and once however many teachers ask. */
typedef struct student student;

student *student_new(pvg_context *context);
void student_free(student *self);
PVG_DEFINE_AUTO(student, student_free)

PVG_MUST_USE bool student_check_settings(const pvg_context *context, pvg_error **err);

/** Fails with PVG_EINVALID, `teacher_identity_mismatch`, unless @identity has the student's
 *  vocabulary and width. With no student, any identity fits. */
PVG_MUST_USE bool student_check_fit(student *self, json_object *identity, pvg_error **err);
/** The student's width; 0 if that is not known. */
uint64_t student_vocab_size(student *self);

/** The identity in [teacher] `base_identity`, not yet compared with any file. Borrowed. */
json_object *student_base_identity(student *self, pvg_error **err);
/** Hashes the student to confirm that. Then gives it with the installed @adapter, if any. */
PVG_MUST_USE bool student_local_identity(json_object **out, student *self, const adapter_dir *dir,
					 const char *adapter, pvg_error **err);
