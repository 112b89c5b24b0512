/* What a pruning keeps, and what it deletes. */
#pragma once

#include "inventory.h"

/** The marks that a plan leaves on the objects of its inventory. */
enum { KEPT = 1 << 0, UNWANTED = 1 << 1, LIVE = 1 << 2 };

struct rules {
	uint64_t keep;
	int64_t started, cutoff; /* what was used after @cutoff stays */
};

/** What is to be deleted. The objects belong to its inventory. */
typedef struct plan {
	inventory *inventory;
	GPtrArray *releases;
	/* A release goes before its parts and those before their files, so that whatever can still
	 * be found is whole, wherever the pruning stops. */
	GPtrArray *stages[3];
	size_t objects;
	uint64_t bytes;
} plan;

/** Replaces *@self. With @allowed, every object outside that set stays, and so does all that it
 *  pins. */
PVG_MUST_USE bool plan_make(plan *self, pvg_context *context, const struct rules *rules,
			    GHashTable *allowed, pvg_error **err);
void plan_clear(plan *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(plan, plan_clear)
