/* The install record of an adapter, which publishing writes and loading holds it to. */
#pragma once

#include <provgate/gate.h>

#include "adapter/directory/directory.h"

char *adapter_record_path(const adapter_dir *dir, const char *name);
/** Writes a record at @path, from where it is to be moved into place. @origin is borrowed. */
PVG_MUST_USE bool adapter_record_draft(const char *path, const char *name, const pvg_digest *tree,
				       json_object *origin, pvg_error **err);
/** A missing record is no error. */
bool adapter_record_remove(const adapter_dir *dir, const char *name, pvg_error **err);

/** The install record, {"type", "name", "fingerprint", "installed_at", "origin"}; *@out is NULL
 *  if there is none. A damaged one is PVG_EINVALID. */
PVG_MUST_USE bool adapter_record_read(json_object **out, const adapter_dir *dir, const char *name,
				      pvg_error **err);
/** The fingerprint that @record demands, when the adapter at @path is seen without what
 *  @policy excludes. False without a record, and for a merge whose origin names a `conflict`: that
 *  must not go live unless someone overrides or pins it. */
bool adapter_record_expect(pvg_digest *out, json_object *record, pvg_context *context,
			   const char *path, const pvg_policy *policy);
/** Adds such a conflict, if there is one, to the refusal in *@err. False. */
bool adapter_record_explain(json_object *record, pvg_error **err);
