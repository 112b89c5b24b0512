/* The inside of the store. */
#pragma once

#include <stdatomic.h>

#include "../target/target.h"

/** The largest stored document that is parsed. */
#define PVG_MAX_DOCUMENT (UINT64_C(1) << 30)
/** The largest event, hints or name. */
#define PVG_MAX_KEY_SIZE (1 << 20)
/** Every store has this key from its first write on. A mirror never has. */
#define PVG_FORMAT_KEY "format"
/** The two directories of an evidence tree. */
#define PVG_EVIDENCE_SELF "self/"
/* The signature of a target that was one file, which a tree cannot tell from a directory of one. */
#define PVG_EVIDENCE_BESIDE "beside/" PVG_SIGNATURE_FILE
#define PVG_EVIDENCE_SIBLINGS "siblings/"
/** With more files than this, one flush is cheaper than a sync for each. */
#define PVG_FEW_FILES 32

#define PVG_REPAIR_HINT "add, pack or activate the original again: that repairs the store"

struct pvg_store {
	pvg_context *context;
	char *url;
	pvg_storage *storage;
	/** Unless the store is the home's own, the home keeps the objects that it serves here. */
	pvg_storage *mirror;
	char *local_root; /* of the mirror, or else of the store; NULL without a home */
	atomic_bool formatted;
};

/** `@kind/<first 2 hex>/<other 62>`. */
char *pvg_object_key(const char *kind, const pvg_digest *digest);
/** The reverse, for `objects`. */
bool pvg_object_parse_key(pvg_digest *out, const char *key);
/** `@prefix<12 digits>`, and the number in such a key (0 if it has another form). */
char *pvg_sequence_key(const char *prefix, uint64_t sequence);
uint64_t pvg_sequence_of(const char *key, const char *prefix);
/** Moves *@last, which may be 0, to the highest such number that a listing shows. */
PVG_MUST_USE bool pvg_store_last_sequence(uint64_t *last, const pvg_store *store,
					  const char *prefix, pvg_error **err);
/** A table whose keys are digests, which it frees. */
GHashTable *pvg_digest_table_new(void);

/** How many threads suit @count small requests to the store. */
uint32_t pvg_store_threads(const pvg_store *store, size_t count);
/** The whole of a small key, with a final NUL. @length may be NULL. */
PVG_MUST_USE bool pvg_store_read_key(char **out, size_t *length, const pvg_store *store,
				     const char *key, pvg_error **err);
PVG_MUST_USE bool pvg_store_put_key(pvg_store *store, const char *key, const char *text,
				    pvg_error **err);
/** Marks a new store with its format. Every write starts with this. */
PVG_MUST_USE bool pvg_store_format(pvg_store *store, pvg_error **err);
/** Gives a blob that should be the object @digest the store's hints for it. */
void pvg_store_prepare_blob(const pvg_store *store, struct pvg_blob *blob,
			    const pvg_digest *digest);

/** Fills in the evidence that the tree @id->fingerprint was last stored with. */
PVG_MUST_USE bool pvg_store_find_evidence(struct pvg_stored *id, pvg_store *store, pvg_error **err);
PVG_MUST_USE bool pvg_store_note_evidence(pvg_store *store, const struct pvg_stored *id,
					  pvg_error **err);

/** An object to add. */
struct pvg_addition {
	pvg_digest digest;
	struct pvg_content content;
	const pvg_hints *hints;
};

/** Adds objects to the store, or to its mirror. One that is there already is read, and replaced
 *  if it is damaged. */
PVG_MUST_USE bool pvg_store_add_objects(pvg_store *store, pvg_storage *storage,
					const GArray *additions, pvg_error **err);
/** Keeps the private copies of a hashed target in the mirror, each under the digest that it has. */
PVG_MUST_USE bool pvg_store_mirror(pvg_store *store, const pvg_target *target, pvg_error **err);
