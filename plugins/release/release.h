/* A stored release as its documents describe it. No weights are read, so nothing is verified. */
#pragma once

#include <glib.h>
#include <provgate.h>

typedef struct {
	pvg_context *context;
	pvg_store *store;
	pvg_digest fingerprint;
	json_object *outline; /* of a bundle, as `bundle show` gives it; NULL for a tree */
	pvg_tree *model;      /* the tree itself, or a bundle's checkpoint; NULL if that is lost */
} release;

/** @name is a fingerprint, or a unique prefix of one. */
PVG_MUST_USE bool release_open(release *self, pvg_context *context, const char *name,
			       pvg_error **err);
void release_clear(release *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(release, release_clear)

/** The numbers of a bundle's evaluation report, or of a trainer's results files, by name. */
json_object *release_metrics(const release *self);
/** The adapters that it was trained from, oldest first and itself last; NULL if none
 *  is recorded. */
json_object *release_lineage(const release *self);
