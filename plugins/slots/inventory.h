/* An inventory of the store: every object, what pins it, and where each release has been live. */
#pragma once

#include <pthread.h>

#include "prunings.h"
#include "slot.h"

/** The last stretch for which a release was live in one slot. Times are microseconds since 1970. */
struct tenure {
	const char *slot;
	int64_t from, until; /* @until is 0 while it lasts */
	uint64_t sequence;   /* of the last event that made it live */
	pvg_digest policy;   /* of that event, if it @has_policy */
	bool has_policy;
	uint32_t rank; /* how many other releases have been live in the slot since */
};

/** What is known of a tree, a container, or an object that was stored or pruned by itself. */
struct document {
	enum {
		DOCUMENT_UNREAD,
		DOCUMENT_UNREADABLE,
		DOCUMENT_PLAIN,
		DOCUMENT_TREE,
		DOCUMENT_CONTAINER
	} kind;
	const char *type;    /* of a container */
	bool serves;	     /* false for a dataset */
	GPtrArray *pins;     /* of struct object: what it consists of, without its evidence */
	GPtrArray *evidence; /* of struct object */
	uint64_t file_bytes; /* of a tree */

	GArray *tenures;	      /* of struct tenure */
	GPtrArray *labels;	      /* interned */
	int64_t stored_at, pruned_at; /* the last time of each, or 0 */
	bool claimed;
};

struct object {
	pvg_digest digest;
	uint64_t size;
	struct document *document; /* or NULL */
	const char *logged_by;	   /* a slot whose log names it as a policy or report, or NULL */
	int64_t listed_at; /* when a pruning last listed it, or 0; see inventory_date_prunings() */
	bool present;
	bool permanent; /* evidence, or named by a log: no pruning deletes it */
	bool pinned;	/* by some document */
	bool leftover;	/* listed by a pruning that did not finish */
	uint8_t marks;	/* the caller's; see object_mark() */
};

typedef struct inventory {
	pvg_context *context;
	pvg_store *store;
	GHashTable *objects;   /* digest -> struct object */
	GPtrArray *documents;  /* of struct object: those with a document */
	GPtrArray *stale_keys; /* such as claims that have lapsed, and times that a later one
				  replaces */
	pvg_error *broken_log; /* why some log could not be read to its end, or NULL */
	pthread_mutex_t lock;
} inventory;

/** Reads the claims, then the logs, then every document. */
PVG_MUST_USE bool inventory_take(inventory **out, pvg_context *context, pvg_error **err);
/** Fills in every object's @listed_at. */
PVG_MUST_USE bool inventory_date_prunings(const inventory *self, pvg_error **err);
void inventory_free(inventory *self);
PVG_DEFINE_AUTO(inventory, inventory_free)

/** Whether @object has been live, or is a tree or container that is no part of another. */
bool object_is_release(const struct object *object);
bool object_is_live(const struct object *object);
/** Whether it is gone because it was pruned, and not because it was lost. */
bool object_is_pruned(const struct object *object);
/** When it was last stored or live; 0 if that is not known. */
int64_t object_last_used(const struct object *object);
/** The size of all that it consists of. */
uint64_t object_bytes(const struct object *object);
/** Sets @mark on @object, and on all that it consists of. */
void object_mark(struct object *object, uint8_t mark);
/** The releases, last used first. */
GPtrArray *inventory_releases(const inventory *self);
/** A release for output: its type, size and labels, and where it is or was live. */
json_object *release_describe(const struct object *release);
/** Prints that on one line. */
void release_print(const struct pvg_printer *printer, json_object *release);
