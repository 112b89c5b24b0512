/* Listing the contents of a stored target: every object that its document pins, directly or through
 * other documents. The installed headers call the work in progress an expansion. */
#pragma once

#include "store.h"

struct pvg_expansion {
	pvg_target *target;
	pvg_store *store;
	const struct pvg_stored_options *options;
	const char *const *exclude; /* for a target that is a tree; or NULL */
	GHashTable *objects;	    /* digest -> struct pvg_blob */
	bool in_evidence;	    /* what is being pinned is evidence */
	bool short_of_room; /* for downloads, so the mirror stands in for the store's bytes */
};

/** Pins an object that pins others. *@out stays NULL unless its bytes are there and intact. */
PVG_MUST_USE bool pvg_expansion_read(pvg_view **out, struct pvg_expansion *expansion,
				     const char *place, const pvg_digest *digest, pvg_error **err);
/** Takes over *@error, for the gate to report at @place. */
void pvg_expansion_fault(const struct pvg_expansion *expansion, const char *place,
			 pvg_error **error);
/** For a target that is a tree: its files are those of the tree in @view. @evidence may be NULL. */
PVG_MUST_USE bool pvg_expansion_own_tree(struct pvg_expansion *expansion, const pvg_view *view,
					 const pvg_digest *evidence, pvg_error **err);
/** For a target that is a container: its files are its pins. */
void pvg_expansion_list_pins(const struct pvg_expansion *expansion);
