/* The inside of the store. */
#pragma once

#include <stdatomic.h>

#include "../target/target.h"

/** Every store has this key from its first write on. A mirror never has. */
#define PVG_FORMAT_KEY "format"
/** The directories of an evidence tree. */
#define PVG_EVIDENCE_SELF "self/"
/* What lay beside a target that was one file, which a tree cannot tell from a directory of one. */
#define PVG_EVIDENCE_BESIDE "beside/"
#define PVG_EVIDENCE_SIBLINGS "siblings/"
#define PVG_EVIDENCE_ORIGIN "source/" PVG_ORIGIN_FILE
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
	bool unreached;	  /* it did not answer when it was opened, so its format is not known */
	atomic_bool formatted, write_once;
};

/** Marks a new store with its format, and proves that it is write-once. Every write starts with
 * this. */
PVG_MUST_USE bool pvg_store_format(pvg_store *store, pvg_error **err);
/** Puts a key for which any other writer has the same content, and so may be first. */
PVG_MUST_USE bool pvg_store_put_same(pvg_storage *storage, const char *key,
				     const struct pvg_content *content, pvg_error **err);
/** Gives a blob that should be the object @digest the store's hints for it. */
void pvg_store_prepare_blob(const pvg_store *store, struct pvg_blob *blob,
			    const pvg_digest *digest);
/** For the pool of a snapshot. */
extern const struct pvg_known_objects pvg_stored_objects;

/** Fills in the evidence for the tree @id->fingerprint. If that is put together from several
 *  evidence trees, *@combined is its tree, which the store may lack. */
PVG_MUST_USE bool pvg_evidence_choose(struct pvg_stored *id, pvg_tree **combined, pvg_store *store,
				      pvg_error **err);
/** Notes that a tree was stored with @id->evidence, and whether a check @failed then. */
PVG_MUST_USE bool pvg_evidence_note_tree(pvg_store *store, const struct pvg_stored *id, bool failed,
					 pvg_error **err);
/** Notes, in the store or its mirror, that the object @digest is evidence for @release. */
PVG_MUST_USE bool pvg_evidence_note_file(pvg_storage *storage, const pvg_digest *release,
					 const char *name, const pvg_digest *digest,
					 pvg_error **err);
typedef void (*pvg_version_visit)(void *data, const char *name, const pvg_digest *digest);
/** Visits, oldest first and perhaps repeatedly, each version of each evidence file of @release that
 *  @storage, the store's or its mirror, knows of. Siblings' files have no versions. */
PVG_MUST_USE bool pvg_evidence_versions(pvg_store *store, pvg_storage *storage,
					const pvg_digest *release, pvg_version_visit visit,
					void *data, pvg_error **err);
/** The name that @path of an evidence tree has in its target; NULL for a sibling's file. */
const char *pvg_evidence_own_name(const char *path);

/** An object to add. */
struct pvg_addition {
	pvg_digest digest;
	struct pvg_content content;
	const pvg_hints *hints;
};

GArray *pvg_additions_new(void);
/** Adds the private copy of a hashed blob. */
void pvg_additions_add_copy(GArray *additions, const struct pvg_blob *blob);
/** Adds the target's @origin_text, and describes it as an entry of the evidence tree. */
struct pvg_tree_entry pvg_additions_add_origin(GArray *additions, const pvg_target *target);
void pvg_additions_add_tree(GArray *additions, const pvg_tree *tree);

/** Adds objects to the store, or to its mirror. One that is there already is read, and replaced
 *  if it is damaged. */
PVG_MUST_USE bool pvg_store_add_objects(pvg_store *store, pvg_storage *storage,
					const GArray *additions, pvg_error **err);
/** Keeps the private copies of a hashed target in the mirror, each under the digest that it has. */
PVG_MUST_USE bool pvg_mirror_keep(pvg_store *store, const pvg_target *target, pvg_error **err);

/** A damaged file of the home's objects that has been replaced, and may have other links. */
struct pvg_repair {
	pvg_digest digest;
	uint64_t size, device, inode;
};

/** Replaces the files of checkouts that are links to those of @repairs. */
PVG_MUST_USE bool pvg_checkouts_relink(pvg_store *store, const GArray *repairs, pvg_error **err);
