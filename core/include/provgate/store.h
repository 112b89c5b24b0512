/* The store: objects under the digest of their bytes. Threads may share one. */
#ifndef PROVGATE_STORE_H
#define PROVGATE_STORE_H

#include <provgate/storage.h>
#include <provgate/target.h>

typedef struct pvg_store pvg_store;

/** The context's store, opened at the first call. Nothing is created before the first write. */
PVG_API pvg_store *pvg_context_store(pvg_context *context, pvg_error **err);

/** Completes `sha256:` and a unique prefix of at least 4 digits. Fails with PVG_ENOTFOUND if no
 *  object has it, and with PVG_EUSAGE if it is malformed or several do. */
PVG_API PVG_MUST_USE bool pvg_store_resolve(pvg_digest *out, pvg_store *store, const char *text,
					    pvg_error **err);
/** Reads an object of at most @limit bytes and checks its digest. Fails with PVG_ENOTFOUND, or
 *  with PVG_EINVALID if it is damaged or too large. The next two do the same, and parse it. */
PVG_API PVG_MUST_USE bool pvg_store_view(pvg_view **out, pvg_store *store, const pvg_digest *digest,
					 uint64_t limit, pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_store_json(json_object **out, pvg_store *store,
					 const pvg_digest *digest, pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_store_tree(pvg_tree **out, pvg_store *store, const pvg_digest *digest,
					 pvg_error **err);

/* Each of these is durable when it returns. Adding what the store has checks the stored copy, and
 * replaces it if it is damaged. */

PVG_API PVG_MUST_USE bool pvg_store_add_bytes(pvg_digest *out, pvg_store *store, const void *bytes,
					      size_t length, pvg_error **err);
/** Stores the canonical bytes of @value. */
PVG_API PVG_MUST_USE bool pvg_store_add_json(pvg_digest *out, pvg_store *store, json_object *value,
					     pvg_error **err);

struct pvg_stored {
	pvg_digest fingerprint;
	bool has_evidence;
	pvg_digest evidence;
};

/** Stores the tree of a target opened with `snapshot`, and its evidence: the lock, the signature
 *  and the siblings' files that pvg_gate_run() has read. Of a stored target it only tells both. */
PVG_API PVG_MUST_USE bool pvg_store_add(struct pvg_stored *out, pvg_store *store,
					pvg_target *target, pvg_error **err);

/** A plugin's own write-once names, such as `requests/<hex>`. Gives @key the value *@digest unless
 *  it has one; either way *@digest is then the value that it has. */
PVG_API PVG_MUST_USE bool pvg_store_name(pvg_digest *digest, pvg_store *store, const char *key,
					 pvg_error **err);
/** Fails with PVG_ENOTFOUND if @key has no value. */
PVG_API PVG_MUST_USE bool pvg_store_lookup(pvg_digest *out, pvg_store *store, const char *key,
					   pvg_error **err);
/** Removes @key, so that a damaged name can be given its value again. */
PVG_API PVG_MUST_USE bool pvg_store_forget(pvg_store *store, const char *key, pvg_error **err);

#endif
