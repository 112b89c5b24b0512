/* Blobs: bytes in some storage, with what has been learnt of them. Files that are one stored
 * object share a blob, so that it is copied and hashed once. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "../internal.h"

struct pvg_blob;

/** How to find the objects that the home has stored, which then need no new copy. */
struct pvg_known_objects {
	/** Where the home would keep the object @digest; NULL if it keeps none. */
	char *(*path)(pvg_context *context, const pvg_digest *digest);
	/** Gives @blob the stored hints for the digest that is expected of it. */
	void (*offer_hints)(struct pvg_blob *blob);
};

/** Owns blobs, and the directory of their private copies. */
struct pvg_pool {
	pvg_context *context;
	GPtrArray *blobs;
	pthread_mutex_t
		lock; /* guards this struct and each blob's @copy, @copying and @early_reads */
	pthread_cond_t copied;
	bool in_home; /* copies may be linked into the store, so they must be on its file system */
	pvg_scratch *scratch;
	uint64_t copies;
	const struct pvg_known_objects *objects; /* or NULL */
	GPtrArray *downloads;	 /* paths in PVG_HOME_DOWNLOADS, which go with the pool unless: */
	atomic_bool interrupted; /* the source or the disk failed, so the next run will want them */
};

enum pvg_draft_kind { PVG_DRAFT_WRITTEN, PVG_DRAFT_CLONED, PVG_DRAFT_LINKED };

struct pvg_blob {
	struct pvg_pool *pool;
	pvg_storage *storage;
	const char *key;
	uint64_t size, version;
	bool watched;  /* may change under us: its version must stay as listed */
	bool snapshot; /* is read only through a private copy */
	bool copying;
	char *copy;  /* that copy's path */
	char *draft; /* the same, while it is being made */
	enum pvg_draft_kind draft_kind;
	pvg_writeback *writeback; /* of the batch that the blob is in */
	GArray *early_reads; /* what was read of the source before the copy was made, or NULL */

	pvg_hints *offered;
	bool has_likely;
	pvg_digest likely;
	bool listed_digest;		/* @likely comes from the storage's own listing */
	struct pvg_observer *observers; /* for the next batch; or NULL */
	uint32_t observer_count;

	bool queued; /* in the batch that is being hashed */
	bool hashed;
	pvg_error *error; /* why hashing failed */
	pvg_digest digest;
	pvg_hints *hints;
	uint64_t differs_from, differs_to;
};

struct pvg_pool *pvg_pool_new(pvg_context *context, bool in_home);
void pvg_pool_free(struct pvg_pool *pool);
typedef struct pvg_pool pvg_pool;
PVG_DEFINE_AUTO(pvg_pool, pvg_pool_free)

/** @storage must outlive the pool. */
struct pvg_blob *pvg_blob_new(struct pvg_pool *pool, pvg_storage *storage, const char *key,
			      const struct pvg_entry *entry);
/** The same after a stat. *@out is NULL if @key is no file. */
PVG_MUST_USE bool pvg_blob_find(struct pvg_blob **out, struct pvg_pool *pool, pvg_storage *storage,
				const char *key, pvg_error **err);
void pvg_blob_expect(struct pvg_blob *blob, const pvg_digest *likely);
/** Notes the SHA-256 that the storage's listing gives for the blob. */
void pvg_blob_set_listed_digest(struct pvg_blob *blob, const pvg_digest *digest);
/** See pvg_file_observe(). */
void pvg_blob_observe(struct pvg_blob *blob, const struct pvg_observer *observer);

/** For local storage only. Fails if the file is no longer as it was listed. */
PVG_MUST_USE bool pvg_blob_open_original(int *fd, uint64_t *offset, const struct pvg_blob *blob,
					 pvg_error **err);
/** Opens the private copy if there is or must be one, else the local original. */
PVG_MUST_USE bool pvg_blob_open(int *fd, uint64_t *offset, struct pvg_blob *blob, pvg_error **err);
PVG_MUST_USE bool pvg_blob_read(struct pvg_blob *blob, void *buffer, size_t length, uint64_t offset,
				pvg_error **err);
PVG_MUST_USE bool pvg_blob_view(pvg_view **out, struct pvg_blob *blob, uint64_t limit,
				pvg_error **err);
/** Makes the private copy, once. */
PVG_MUST_USE bool pvg_blob_copy(struct pvg_blob *blob, pvg_error **err);
/** Whether reads go over the network. */
bool pvg_blob_is_far(struct pvg_blob *blob);
/** A good size for one read that does. */
#define PVG_REMOTE_CHUNK (UINT64_C(8) << 20)
/** Fails with PVG_EINVALID: the bytes are not those that were listed. */
bool pvg_fail_changed(pvg_error **err);

/** Leaves each blob @hashed or with an @error. @blobs may hold repeats and NULL. */
void pvg_blobs_hash(pvg_context *context, struct pvg_blob *const *blobs, size_t count);

/** See pvg_file_take_hash(). */
void pvg_blob_take_hash(struct pvg_blob *blob, pvg_hash *hash);

/** Fails with a copy of the blob's error, if it has one, naming @path. */
PVG_MUST_USE bool pvg_blob_check_hashed(const struct pvg_blob *blob, const char *path,
					pvg_error **err);

/** The scratch directories for copies in the home. */
#define PVG_HOME_SCRATCH "tmp"
/** Finished downloads, named by their digests, until they are stored. */
#define PVG_HOME_DOWNLOADS PVG_HOME_SCRATCH "/downloads"
#define PVG_COPIES_SCRATCH ".provgate-copies-"
