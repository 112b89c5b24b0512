/* The log of prunings, and how a pruning and an activation keep out of each other's way.
 *
 * There is no lock between machines. So each side first writes what it is about to do, and then
 * reads what the other has written; of two that race, at least one sees the other.
 *
 *   a pruning                          an activation
 *   logs what it means to delete       stores the release, and writes a claim on it
 *   reads the claims, then the slots   reads the log of prunings, and stops if one that is
 *   deletes what is still unwanted       under way lists any of its objects
 *   logs that it has ended             checks that its objects are all there
 *                                      writes its event, and removes the claim */
#pragma once

#include "log.h"

#define PRUNING_TYPE "provgate.pruning.v1"

/** A pruning deletes for at most this long after its event, unless it logs that again. Twice as
 * long after the event it counts as dead, which leaves room for clocks that differ. */
#define PRUNING_SECONDS 600
/** A claim that is older was left by a killed command. */
#define CLAIM_SECONDS (6 * 3600)

/** Below these lie `<64 hex>-<microseconds>`: a claim on that release, and when it was stored. */
#define CLAIM_KEYS "claims/"
#define STORED_KEYS "stored/"

struct event_log prunings_log(pvg_context *context, pvg_store *store);
PVG_MUST_USE bool prunings_walk(pvg_context *context, event_visit visit, void *data,
				pvg_error **err);
/** The last event; the empty one if there is none. */
PVG_MUST_USE bool prunings_head(log_event *out, const struct event_log *log, pvg_error **err);
/** Whether @event began a pruning that may still be deleting. */
bool pruning_is_under_way(const log_event *event);
/** What goes in the `lock` of an event, for a pruner that holds @fd on @path. */
json_object *pruning_lock_describe(int fd, const char *path);
/** Visits the list that @event's member @key names: its "releases", its "objects", or its
 *  "weights", where a document that it deletes and one of its weights files come in turn. */
PVG_MUST_USE bool pruning_visit(const struct event_log *log, const log_event *event,
				const char *key,
				void (*visit)(void *data, const pvg_digest *digest), void *data,
				pvg_error **err);
/** Adds to @set every object that any pruning has listed. */
PVG_MUST_USE bool prunings_gather(GHashTable *set, pvg_context *context, pvg_error **err);
/** Appends to the array @weights those that a pruning has noted of @release. */
PVG_MUST_USE bool prunings_recall_weights(json_object *weights, pvg_context *context,
					  const pvg_digest *release, pvg_error **err);
/** Fails with PVG_ENOTFOUND if the store lacks @release because it was pruned. */
PVG_MUST_USE bool release_check_not_pruned(pvg_context *context, const char *release,
					   pvg_error **err);

/** Writes a key below @prefix for @release at this moment, and gives it in *@key unless NULL. */
PVG_MUST_USE bool timed_key_put(char **key, pvg_store *store, const char *prefix,
				const pvg_digest *release, pvg_error **err);
bool timed_key_parse(pvg_digest *release, int64_t *time, const char *key, const char *prefix);

typedef struct release_claim {
	pvg_store *store;
	char *key;
} release_claim;

/** Stores @target, and keeps every pruning off it until the claim is cleared. */
PVG_MUST_USE bool release_store_claimed(struct pvg_stored *id, release_claim *claim,
					pvg_target *target, pvg_error **err);
void release_claim_clear(release_claim *claim);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(release_claim, release_claim_clear)
/** Notes that @release has just been stored, and fails if a pruning has got in the way. */
PVG_MUST_USE bool release_note_stored(pvg_context *context, const pvg_digest *release,
				      pvg_error **err);
