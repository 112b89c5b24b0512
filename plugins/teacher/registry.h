/* The registry file, teachers.json in the adapter directory: an object from alias to spec. It is
 * read for every call, so commands and servers can share it. A "spec" is an object with the members
 * of Kiln's TeacherSpec, in Kiln's order. Errors carry the HTTP API's names. */
#pragma once

#include "adapter/directory/directory.h"

/** Puts the members of a request or a stored spec in Kiln's order, with @identity, if any. */
json_object *registry_spec_new(json_object *members, json_object *identity);

/** All specs, by ascending alias. A file that does not parse fails every call and is never
 *  written. */
PVG_MUST_USE bool registry_read(json_object **out, const adapter_dir *dir, pvg_error **err);
/** Fails with `teacher_not_found`. */
PVG_MUST_USE bool registry_get(json_object **spec, const adapter_dir *dir, const char *alias,
			       pvg_error **err);
/** These two fail with `teacher_alias_exists`. @spec is borrowed. */
PVG_MUST_USE bool registry_check_free(const adapter_dir *dir, const char *alias, pvg_error **err);
PVG_MUST_USE bool registry_add(const adapter_dir *dir, json_object *spec, pvg_error **err);
/** Fails with `teacher_not_found`. */
PVG_MUST_USE bool registry_remove(const adapter_dir *dir, const char *alias, pvg_error **err);
