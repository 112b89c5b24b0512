/* The store: objects under the digest of their bytes. Threads may share one. */
#ifndef PROVGATE_STORE_H
#define PROVGATE_STORE_H

#include <provgate/storage.h>
#include <provgate/target.h>

typedef struct pvg_store pvg_store;

/** The context's store, opened at the first call. Nothing is created before the first write. */
PVG_API pvg_store *pvg_context_store(pvg_context *context, pvg_error **err);

/** The largest stored document that is parsed. */
#define PVG_MAX_DOCUMENT (UINT64_C(1) << 30)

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

/** While that runs, `<64 hex>-<microseconds>` below this prefix holds the tree's text. So one that
 *  stays says which objects a writer that was killed may have left. */
#define PVG_UNFINISHED_KEYS "unfinished/"

/** Call this once a new release or document is stored whole, outside an activation. It notes the
 *  time, by which a pruning goes, and fails if a pruning has deleted a part of it meanwhile. */
PVG_API PVG_MUST_USE bool pvg_store_announce(pvg_store *store, const pvg_digest *fingerprint,
					     pvg_error **err);

struct _GHashTable;
/** For plugins that use GLib: a table whose keys are digests, which it frees. */
PVG_API struct _GHashTable *pvg_digest_table_new(void);
/** Adds a copy of @digest. Returns whether it is new. */
PVG_API bool pvg_digest_table_add(struct _GHashTable *table, const pvg_digest *digest);

/** @actual is NULL if the object cannot be read. */
typedef void (*pvg_damage_visit)(void *data, const pvg_digest *expected, const pvg_digest *actual);
/** Reads and counts every object, and visits each that is damaged. */
PVG_API PVG_MUST_USE bool pvg_store_hash_all(uint64_t *objects, uint64_t *bytes, pvg_store *store,
					     pvg_damage_visit damaged, void *data, pvg_error **err);

/* Evidence adds up: whatever is stored for a release stays, whenever it came. */

/** The evidence of a tree that excludes made smaller: the text of the tree that it was cut from,
 *  which a signature may name. */
#define PVG_WHOLE_TREE_FILE "whole-tree.json"

/** Stores @bytes as one more version of the evidence file @name of @release. */
PVG_API PVG_MUST_USE bool pvg_store_add_evidence(pvg_store *store, const pvg_digest *release,
						 const char *name, const void *bytes, size_t length,
						 pvg_error **err);
/** Every version of the evidence file @name: first the target's own, if it has one, then those that
 *  are `earlier`. The store is asked if the target is stored, or is a snapshot whose fingerprint is
 *  known, as it is in a verifier's `check`. The target owns the list. */
PVG_API PVG_MUST_USE bool pvg_target_evidence(const pvg_file *const **files, size_t *count,
					      pvg_target *target, const char *name,
					      pvg_error **err);
/** The same for pvg_target_origin(), as an array that the caller puts. */
PVG_API PVG_MUST_USE bool pvg_target_origins(json_object **out, pvg_target *target,
					     pvg_error **err);
/** Visits, perhaps repeatedly, each object that was ever stored as evidence for @release. */
PVG_API PVG_MUST_USE bool pvg_store_visit_evidence(pvg_store *store, const pvg_digest *release,
						   void (*visit)(void *data,
								 const pvg_digest *object),
						   void *data, pvg_error **err);

/* Stored targets */

/** Which bytes stand for the objects of a stored target. Start with `.size = sizeof options`. */
struct pvg_stored_options {
	uint32_t size;
	bool snapshot; /* fetch into the home what it lacks; pvg_store_check_out() needs it */
	bool named_by_caller; /* so its fingerprint is evidence */
	bool all_evidence;    /* choose from all that is stored, in place of the evidence given */
	bool prefer_mirror;   /* this home's copy of a remote store, where it has the object */
	bool mirror_only;     /* the same, and never ask that store */
	bool documents_only;  /* trees are pinned, but not their files */
	const char *checkout; /* what is served comes from this directory */
};

/** An object that is missing or damaged is no failure: the gate reports it. */
PVG_API PVG_MUST_USE bool pvg_target_open_stored(pvg_target **out, pvg_context *context,
						 const struct pvg_stored *id,
						 const struct pvg_stored_options *options,
						 pvg_error **err);

/** One of the objects that a stored target consists of. */
struct pvg_object {
	const char *place; /* "" for the first, which is the target's own document */
	pvg_digest digest;
	uint64_t size;
	const char *derived; /* the content, for a served file that is in no store */
	bool served;
	bool evidence;
	bool missing;
	bool mirrored;	  /* its bytes come from the mirror */
	bool pins_others; /* it is a tree, or a document that the container follows */
	bool intact;	  /* its bytes have been read, and have the digest */
	PVG_RESERVED;
};

/** Describes the object at @index. Returns false past the last, and for any other target. */
PVG_API bool pvg_target_object(struct pvg_object *out, const pvg_target *target, size_t index);

/* Checkouts */

/** The directory of the home that holds them, and the prefix of scratch directories in it. */
#define PVG_HOME_CHECKOUTS "checkouts"
#define PVG_CHECKOUT_SCRATCH ".new-"
/** Smaller files are copied, so that a write to one harms neither the store nor another slot. */
#define PVG_COPY_BELOW (UINT64_C(16) << 20)

/** Lays out, read-only, what a verified and stored snapshot serves, or mends the checkout that is
 *  there. Its @name starts with the fingerprint's digits and ends in `.@owner`, unless that is
 * NULL.
 */
PVG_API PVG_MUST_USE bool pvg_store_check_out(char **name, pvg_store *store,
					      const pvg_target *target, const char *owner,
					      pvg_error **err);
/** Removes from the mirror what none of @releases needs, if the store has it or it is @unwanted. */
PVG_API PVG_MUST_USE bool
pvg_store_trim_mirror(size_t *removed, pvg_store *store, const pvg_digest *releases, size_t count,
		      bool (*unwanted)(void *data, const pvg_digest *object), void *data,
		      pvg_error **err);
/** Clears what killed writers left in the store and the home, and adds how much to *@count. */
PVG_API PVG_MUST_USE bool pvg_store_sweep(size_t *count, pvg_store *store, pvg_error **err);

/* Keys */

PVG_API const char *pvg_store_url(const pvg_store *store);
PVG_API pvg_storage *pvg_store_storage(const pvg_store *store);
/** Where the home keeps the objects that it serves; NULL if the store is the home's own. */
PVG_API pvg_storage *pvg_store_mirror(const pvg_store *store);
/** How many threads suit @count small requests to the store. */
PVG_API uint32_t pvg_store_threads(const pvg_store *store, size_t count);

/** The largest value of a key that is no object. */
#define PVG_MAX_KEY_SIZE (1 << 20)

/** The whole of such a key, with a final NUL. @length may be NULL. */
PVG_API PVG_MUST_USE bool pvg_store_read_key(char **out, size_t *length, const pvg_store *store,
					     const char *key, pvg_error **err);
/** Fails with PVG_EEXISTS if another writer was first. */
PVG_API PVG_MUST_USE bool pvg_store_put_key(pvg_store *store, const char *key, const char *text,
					    pvg_error **err);
/** `@kind/<first 2 hex>/<other 62>`, where @kind is `objects` or `hints`. */
PVG_API char *pvg_object_key(const char *kind, const pvg_digest *digest);
/** The reverse, for `objects`. */
PVG_API bool pvg_object_parse_key(pvg_digest *out, const char *key);
/** `@prefix<12 digits>`, and the number in such a key (0 if it has another form). */
PVG_API char *pvg_sequence_key(const char *prefix, uint64_t sequence);
PVG_API uint64_t pvg_sequence_of(const char *key, const char *prefix);
/** Moves *@last, which may be 0, to the highest such number that a listing shows. */
PVG_API PVG_MUST_USE bool pvg_store_last_sequence(uint64_t *last, const pvg_store *store,
						  const char *prefix, pvg_error **err);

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
