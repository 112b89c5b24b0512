/* What the parts of the library share and plugins do not see. */
#pragma once

#include <glib.h>
#include <provgate.h>

#include "base/base.h"
#include "digest/engine.h"

/** Loops over a JSON array; an absent one is empty. Stops at a null element. */
#define PVG_EACH(element, array)                                    \
	for (json_object *element##_all = (array), *element = NULL, \
			 *element##_once = element##_all;           \
	     element##_once; element##_once = NULL)                 \
		for (size_t element##_at = 0;                       \
		     (element = pvg_json_at(element##_all, element##_at)); element##_at++)

/** The directory of the shipped policies. */
const char *pvg_context_policies(const pvg_context *context);

/** Every installed verifier, ascending by id. Ends with NULL. */
const struct pvg_verifier *const *pvg_context_verifiers(pvg_context *context, pvg_error **err);
/** The plugins that they come from, in the order of pvg_plugin_names(). Ends with NULL. */
const struct pvg_plugin *const *pvg_context_verifier_plugins(pvg_context *context, pvg_error **err);
/** Fails unless some verifier takes `--with @name`. */
PVG_MUST_USE bool pvg_context_check_with(pvg_context *context, const char *name, pvg_error **err);
/** Every installed struct pvg_container, in a new array. */
GPtrArray *pvg_context_containers(pvg_context *context, pvg_error **err);
/** The names of the files that plugins declare as `evidence`, in a new array. */
GPtrArray *pvg_context_evidence_names(pvg_context *context, pvg_error **err);
/** Sets *@out to the storage plugin that reads the archive @name, or to NULL if it is none. */
PVG_MUST_USE bool pvg_context_archive_backend(const char **out, pvg_context *context,
					      const char *name, pvg_error **err);
/** Sets *@out to the container for documents of @type, or to NULL. */
PVG_MUST_USE bool pvg_context_container(const struct pvg_container **out, pvg_context *context,
					const char *type, pvg_error **err);

/** Copies a struct that starts with its size to one of today's @size, zeroing what it lacks.
 *  @from may be NULL. */
void pvg_copy_sized(void *to, size_t size, const void *from);

const char *pvg_plugin_path(const pvg_context *context, enum pvg_plugin_kind kind,
			    const char *name);
const char *pvg_plugin_kind_name(enum pvg_plugin_kind kind);

/* The calls of a backend that only the core makes. */
bool pvg_storage_is_local(const pvg_storage *storage);
PVG_MUST_USE bool pvg_storage_open_local(int *fd, uint64_t *offset, struct pvg_entry *entry,
					 pvg_storage *storage, const char *key, pvg_error **err);
PVG_MUST_USE bool pvg_storage_origin(json_object **out, pvg_storage *storage, pvg_error **err);
/** Tells a storage that no other thread has yet that its first request failed with *@error, which
 * it takes, after @waited microseconds. Until it has answered once, a failure to stat or list is
 * then repeated at once for twice that long, so that a command does not sit out one timeout after
 *  another. */
void pvg_storage_note_outage(pvg_storage *storage, pvg_error **error, int64_t waited);
PVG_MUST_USE bool pvg_storage_sweep(size_t *count, pvg_storage *storage, pvg_error **err);
/** pvg_storage_open() with the URL in its two parts. */
PVG_MUST_USE bool pvg_storage_open_at(pvg_storage **out, pvg_context *context, const char *scheme,
				      const char *location, pvg_error **err);
/** The same for a local directory, even if its @path looks like a URL. */
PVG_MUST_USE bool pvg_storage_open_directory(pvg_storage **out, pvg_context *context,
					     const char *path, pvg_error **err);
/** @path below @place, either of which may be NULL or "". NULL if both are. */
char *pvg_path_below(const char *place, const char *path);
/** The length of the scheme if @text is a URL, else 0. */
size_t pvg_url_scheme_length(const char *text);
