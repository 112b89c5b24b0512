/* The adapter directory: names, its lock, staging, the disk cap and publishing.
 * Errors that the HTTP API defines carry its code as their name. */
#pragma once

#include <provgate/digest.h>
#include <provgate/io.h>
#include <provgate/operation.h>

typedef struct adapter_dir {
	pvg_context *context;
	char *path;	  /* absolute; it may not exist yet */
	const char *slot; /* where loaded adapters go live */
} adapter_dir;

/** Takes the directory from server_adapter_dir(). Touches no file. */
PVG_MUST_USE bool adapter_dir_open(adapter_dir **out, const struct pvg_call *call, pvg_error **err);
void adapter_dir_free(adapter_dir *dir);
PVG_DEFINE_AUTO(adapter_dir, adapter_dir_free)

/** Fails with PVG_EUSAGE, `invalid_adapter_name`. NULL, as pvg_json_string() gives for a string
 *  that holds U+0000, is a bad name. Does not trim: see pvg_kiln_trimmed(). */
PVG_MUST_USE bool adapter_name_check(const char *name, pvg_error **err);

/** The path of an installed adapter. Fails as above, or with PVG_ENOTFOUND, `adapter_not_found`. */
PVG_MUST_USE bool adapter_dir_find(char **path, const adapter_dir *dir, const char *name,
				   pvg_error **err);
/** Fails with PVG_EEXISTS, `adapter_already_exists`, if anything has that name. */
PVG_MUST_USE bool adapter_dir_check_free(const adapter_dir *dir, const char *name, pvg_error **err);
/** What `slot.show` says of the slot; *@out is NULL if it has never been used. */
PVG_MUST_USE bool adapter_dir_slot(json_object **out, const adapter_dir *dir, pvg_error **err);
/** The name of the adapter that is live according to that, or NULL. */
const char *adapter_slot_name(json_object *slot);
/** Both steps in one. */
PVG_MUST_USE bool adapter_dir_live(char **name, const adapter_dir *dir, pvg_error **err);

/** Waits for the lock under which adapters are published, loaded, unloaded and deleted, and makes
 *  the directory if need be. Readers of an adapter's files may share it. It lasts until *@fd is
 *  closed and is not recursive. */
PVG_MUST_USE bool adapter_dir_lock(int *fd, const adapter_dir *dir, bool shared, pvg_error **err);

/** A place to build an adapter. Freeing it removes whatever was not published. */
typedef struct adapter_staging {
	pvg_scratch *scratch; /* room for other temporary files */
	char *path;	      /* an empty directory in it, for the adapter's files */
	pvg_hash *weights; /* may be set by a writer that hashed them: see pvg_file_take_hash() */
} adapter_staging;

/** Clears what killed writers left. */
void adapter_dir_sweep(const adapter_dir *dir);
/** @prefix is ".upload-tmp-", ".merge-tmp-" or ".hf-peft-import-". Sweeps first. */
PVG_MUST_USE bool adapter_dir_stage(adapter_staging **out, const adapter_dir *dir,
				    const char *prefix, pvg_error **err);
void adapter_staging_free(adapter_staging *staging);
PVG_DEFINE_AUTO(adapter_staging, adapter_staging_free)

/** Hashes and syncs the staged files. Then takes the lock, which the caller must not hold, writes
 *  the install record and gives them @name. @origin, an object such as {"kind": "upload"}, is
 *  borrowed. Fails with `adapter_already_exists`, `adapter_loaded` (both PVG_EEXISTS) or
 *  `adapter_disk_quota_exceeded` (PVG_EIO); with an unnamed PVG_EINVALID if the files make no
 *  tree; else with an unnamed PVG_EIO. */
PVG_MUST_USE bool adapter_dir_publish(const adapter_dir *dir, const adapter_staging *staging,
				      const char *name, json_object *origin, pvg_error **err);

/** Fails with `adapter_disk_quota_exceeded` (PVG_EIO) if storing the adapter at @path, and serving
 *  it on @slot unless that is NULL, would take the home's copies past the cap. */
PVG_MUST_USE bool adapter_dir_check_room(const adapter_dir *dir, const char *path, const char *slot,
					 pvg_error **err);

/** Removes an adapter and its record. The caller holds the lock, and knows it not to be live. */
PVG_MUST_USE bool adapter_dir_remove(const adapter_dir *dir, const char *name, pvg_error **err);
