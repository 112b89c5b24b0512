/* The `adapter.*` operations, and what they share. */
#pragma once

#include <glib.h>
#include <provgate/route.h>

#include "adapter/directory/record.h"
#include "adapter/format/records.h"

extern const struct pvg_route *const adapter_routes[];

bool run_list(struct pvg_call *call, pvg_error **err);
bool run_detail(struct pvg_call *call, pvg_error **err);
bool run_receipt(struct pvg_call *call, pvg_error **err);
bool run_upload(struct pvg_call *call, pvg_error **err);
bool run_download(struct pvg_call *call, pvg_error **err);
bool run_load(struct pvg_call *call, pvg_error **err);
bool run_unload(struct pvg_call *call, pvg_error **err);
bool run_delete(struct pvg_call *call, pvg_error **err);
bool run_resolve(struct pvg_call *call, pvg_error **err);
bool run_loadable(struct pvg_call *call, pvg_error **err);

extern const struct pvg_operation adapter_merge_operation, adapter_bind_operation;

void print_list(const struct pvg_printer *printer, json_object *output);
void print_detail(const struct pvg_printer *printer, json_object *output);
void print_upload(const struct pvg_printer *printer, json_object *output);
void print_status(const struct pvg_printer *printer, json_object *output);

/** The adapter that a call's `name` names. */
typedef struct installed {
	adapter_dir *dir;
	const char *name;
	char *path;
	int lock; /* or -1 */
} installed;

/** With @lock, finds it under the directory's lock, which is held until it is freed. */
PVG_MUST_USE bool installed_open(installed **out, const struct pvg_call *call, bool lock,
				 pvg_error **err);
void installed_free(installed *adapter);
PVG_DEFINE_AUTO(installed, installed_free)

/** The regular files at the top of a directory. */
typedef struct contents {
	json_object *files; /* [{"name", "size_bytes"}], ascending */
	uint64_t size;
	int64_t modified; /* of the newest, in seconds */
	bool has_config, has_weights;
} contents;

/** After a failure, @out tells of an empty directory. Either way, clear it. */
PVG_MUST_USE bool contents_read(contents *out, const char *directory, pvg_error **err);
void contents_clear(contents *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(contents, contents_clear)

/** The names in @directory, ascending. Fails with PVG_ENOTFOUND if it is not there. */
GPtrArray *directory_names(const char *directory, pvg_error **err);
/** Which of its two files an adapter in @directory lacks, or NULL. */
const char *directory_lacks(const char *directory);
/** The same as an error, `adapter_layout_invalid`, about the adapter @name. */
PVG_MUST_USE bool directory_check_layout(const char *directory, const char *name, pvg_error **err);
/** Parses the file @name of @directory. Fails with PVG_ENOTFOUND if there is none. */
PVG_MUST_USE bool directory_json(json_object **out, const char *directory, const char *name,
				 pvg_error **err);
/** The same for its training receipt, with the lists of rows left empty. */
PVG_MUST_USE bool directory_receipt(json_object **out, const char *directory, pvg_error **err);
/** canary_decide() on the files of @directory. */
void directory_canary(canary *out, const char *directory);
bool directory_is_quarantined(const char *directory);

/** A file whose digest is wanted for display. */
struct shown_file {
	char *path;
	uint64_t size;
	pvg_digest digest;
	bool known; /* else it could not be read */
};

/** Fills in @files, hashing only those that changed since the last call for @dir. That is judged
 *  by inode, size and times, so these digests must never decide a verdict. */
void shown_files_hash(struct shown_file *files, size_t count, const adapter_dir *dir);

/** Why this process last failed to load the adapter at @path, or NULL. */
char *last_load_error(const char *path);
/** The content revision of the `active` tree of @state: an event, or what `slot.show` gives.
 *  Fails with `adapter_layout_invalid` if that is no adapter. */
PVG_MUST_USE bool live_revision(pvg_digest *out, pvg_context *context, json_object *state,
				pvg_error **err);
