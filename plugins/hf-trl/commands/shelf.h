/* A shelf: a directory in the adapter directory whose entries, themselves directories, appear and
 * vanish whole. Exports lie on one, and datasets on another. */
#pragma once

#include <glib.h>
#include <provgate/operation.h>
#include <provgate/target.h>

struct shelf_kind {
	const char *directory; /* below the adapter directory */
	const char *suffix;    /* that an entry's directory adds to its name */
	const char *noun;
	const char *not_found, *exists; /* names of errors */
};

typedef struct shelf {
	const struct shelf_kind *kind;
	char *path; /* it may not exist yet */
} shelf;

/** Touches no file. */
PVG_MUST_USE bool shelf_open(shelf **out, const struct shelf_kind *kind,
			     const struct pvg_call *call, pvg_error **err);
void shelf_free(shelf *self);
PVG_DEFINE_AUTO(shelf, shelf_free)

/* Below, the caller has checked that @name is a plain one. */

char *shelf_path(const shelf *self, const char *name);
PVG_MUST_USE bool shelf_find(char **path, const shelf *self, const char *name, pvg_error **err);
PVG_MUST_USE bool shelf_check_free(const shelf *self, const char *name, pvg_error **err);
/** The entries' names, in the order of their directories' names. */
PVG_MUST_USE bool shelf_names(GPtrArray **out, const shelf *self, pvg_error **err);
/** Waits for the lock under which entries come and go. *@fd stays -1 if there is no shelf yet. */
PVG_MUST_USE bool shelf_lock(int *fd, const shelf *self, bool shared, pvg_error **err);

/** Whether the name is that of a scratch directory, which no entry may have. */
bool shelf_is_litter(const char *entry);
/** Removes what killed writers left. */
void shelf_sweep(const shelf *self);
/** Makes the empty directory *@path in a scratch directory on the shelf. */
PVG_MUST_USE bool shelf_stage(pvg_scratch **scratch, char **path, const shelf *self,
			      const char *name, pvg_error **err);
/** Gives the staged directory, whose files are durable, its name. The caller holds the lock. */
PVG_MUST_USE bool shelf_publish(const shelf *self, const char *staged, const char *name,
				pvg_error **err);
/** Takes an entry away, and gives the reply to a deletion. The caller holds the lock. */
PVG_MUST_USE bool shelf_remove(json_object **reply, const shelf *self, const char *name,
			       pvg_error **err);
