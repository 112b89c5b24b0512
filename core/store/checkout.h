/* What laying a checkout out and mending one share. */
#pragma once

#include <sys/stat.h>

#include "store.h"

/** A file to serve. */
struct pvg_served {
	const char *path;
	pvg_digest digest;
	uint64_t size;
	const struct pvg_blob *blob; /* the bytes that were verified, or else: */
	const char *derived;
};

struct pvg_layout {
	pvg_store *store;
	GArray *files;		/* of struct pvg_served */
	GPtrArray *directories; /* their paths, each after its parent's */
	char *parent, *root;	/* the home's directory of checkouts, and this one */
	bool no_room;		/* for copies, so small files too are linked */
};

/** Where this home has the object for @file. */
char *pvg_served_source(const struct pvg_layout *layout, const struct pvg_served *file);
/** Creates @path with the bytes of @file. */
PVG_MUST_USE bool pvg_served_create(const struct pvg_layout *layout, const struct pvg_served *file,
				    const char *path, pvg_error **err);
/** Makes the directory @path of a checkout in @parent read-only. */
PVG_MUST_USE bool pvg_checkout_protect(const char *parent, const char *path, pvg_error **err);
/** Makes the checkout that is there hold exactly the files of @layout. Writes nothing if
 *  it does. */
PVG_MUST_USE bool pvg_checkout_mend(const struct pvg_layout *layout, pvg_error **err);
