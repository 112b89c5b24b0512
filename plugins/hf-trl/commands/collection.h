/* A collection: a directory in the adapter directory whose entries, themselves directories, appear
 * and vanish whole. Exports lie in one, and datasets in another. */
#pragma once

#include <glib.h>
#include <provgate/operation.h>
#include <provgate/target.h>

struct collection_kind {
	const char *directory; /* below the adapter directory */
	const char *suffix;    /* that an entry's directory adds to its name */
	const char *noun;
	const char *not_found, *exists; /* names of errors */
};

typedef struct collection {
	const struct collection_kind *kind;
	char *path; /* it may not exist yet */
} collection;

/** Touches no file. */
PVG_MUST_USE bool collection_open(collection **out, const struct collection_kind *kind,
				  const struct pvg_call *call, pvg_error **err);
void collection_free(collection *self);
PVG_DEFINE_AUTO(collection, collection_free)

/* Below, the caller has checked that @name is a plain one. */

char *collection_path(const collection *self, const char *name);
PVG_MUST_USE bool collection_find(char **path, const collection *self, const char *name,
				  pvg_error **err);
PVG_MUST_USE bool collection_check_free(const collection *self, const char *name, pvg_error **err);
/** The entries' names, in the order of their directories' names. */
PVG_MUST_USE bool collection_names(GPtrArray **out, const collection *self, pvg_error **err);
/** Waits for the lock under which entries come and go. *@fd stays -1 if there is no
 *  collection yet. */
PVG_MUST_USE bool collection_lock(int *fd, const collection *self, bool shared, pvg_error **err);

/** Whether the name is that of a scratch directory, which no entry may have. */
bool collection_is_scratch(const char *entry);
/** Removes what killed writers left. */
void collection_sweep(const collection *self);
/** Makes the empty directory *@path in a scratch directory in the collection. */
PVG_MUST_USE bool collection_stage(pvg_scratch **scratch, char **path, const collection *self,
				   const char *name, pvg_error **err);
/** Gives the staged directory, whose files are durable, its name. The caller holds the lock. */
PVG_MUST_USE bool collection_publish(const collection *self, pvg_scratch *staged, const char *name,
				     pvg_error **err);
/** Takes an entry away, and gives the reply to a deletion. The caller holds the lock. */
PVG_MUST_USE bool collection_remove(json_object **reply, const collection *self, const char *name,
				    pvg_error **err);
