/* The inside of a target. */
#pragma once

#include "blob.h"

/** Of a target or a tree, directories included. */
#define PVG_MAX_ENTRIES 2000000

struct pvg_listed {
	pvg_file file;
	struct pvg_blob *blob; /* NULL if there are no bytes to read */
	const char *name;      /* the last part of its path */
	uint64_t version;
	size_t index;	      /* in its target's listing */
	atomic_bool was_read; /* by a verifier, since the gate last asked */
};

#define PVG_LISTED(file) ((const struct pvg_listed *)(file))

/** An object that a stored target consists of. */
struct pvg_pin {
	const char *place;
	pvg_digest digest;
	struct pvg_blob *blob; /* NULL if it is missing, or derived and not yet laid out */
	const char *derived;   /* the content, for a file that is in no store */
	bool served;
	bool evidence;
	bool read_intact; /* a document that had its digest when it was parsed */
	bool essential;	  /* it pins others, so damage to it cannot be overridden */
};

/** Where a target outside the store lies: a directory, a file, an archive or a URL. */
struct pvg_location {
	pvg_storage *storage;
	char *archive;	/* see pvg_target_archive() */
	char *only_key; /* of a target that is one file */
	bool is_prefix; /* a URL, which names one object if nothing lies below it */
	GStrv exclude;
	bool lock_given; /* its own lock is passed over */
	pvg_storage *lock_storage;
	char *parent_url; /* NULL if it can have no siblings */
	pvg_storage *parent;
};

/** A tree or a container in the store. */
struct pvg_stored_target {
	struct pvg_stored id;
	bool named_by_caller;
	/* The tree without its excluded files, if it has any. @id is then that of this one. */
	pvg_tree *smaller;
	pvg_digest whole;  /* the fingerprint that was opened */
	GArray *pins;	   /* of struct pvg_pin */
	GPtrArray *parts;  /* of pvg_target: trees of a container for the verifiers to run on */
	GPtrArray *faults; /* of pvg_error: what is wrong beyond the pins' digests */
	pvg_storage *checkout;
};

struct pvg_target {
	pvg_context *context;
	const char *name, *type;
	GStringChunk *texts;
	struct pvg_pool *pool; /* a part borrows its container's */
	bool is_part, is_file, is_link, snapshot;
	const char *verifiers; /* a part's pattern */

	GPtrArray *listing, *files; /* of struct pvg_listed */
	GHashTable *by_path;
	pthread_mutex_t
		lock; /* guards @siblings, @texts and the location's parent once it is open */
	GHashTable *siblings; /* "name/path" -> struct pvg_listed */
	pvg_tree *tree;
	bool has_pinned; /* it is a part of a container, which pins it as: */
	pvg_digest pinned;

	GPtrArray *attached; /* of struct pvg_listed: evidence that is not in the listing */
	GPtrArray
		*attached_from; /* of pvg_storage: the directories of those that are local files */
	GPtrArray *evidence_lists;    /* what pvg_target_evidence() has handed out */
	GHashTable *evidence_fetched; /* the names that the store has been asked for */
	pvg_tree *evidence_tree;      /* if it was made here, and not read from the store */
	bool stored_evidence;	      /* see struct pvg_target_options */
	bool evidence_failed;	      /* a verifier's check failed, at whatever level */
	bool offline;		      /* only the home's mirror of the store may be asked */

	json_object *origin;
	const pvg_file
		*origin_file; /* of a stored target, from which @origin is read when needed */
	char *origin_text;    /* of any other, once it is stored */

	struct pvg_location *location;
	struct pvg_stored_target *stored;
};

/** An empty target. With a @container it is a part of that. */
pvg_target *pvg_target_new(pvg_context *context, const char *name, const pvg_target *container,
			   bool snapshot);
/** Lists @path as it stands. Call pvg_target_index() after the last. */
struct pvg_listed *pvg_target_add(pvg_target *target, const char *path, struct pvg_blob *blob);
struct pvg_listed *pvg_target_add_sibling(pvg_target *target, const char *key,
					  struct pvg_blob *blob);
/** Sorts the listing, and finds the files of the tree in it. */
void pvg_target_index(pvg_target *target);
/** Adds one more version of the evidence file @name, which is stored with the target. */
struct pvg_listed *pvg_target_attach(pvg_target *target, const char *name, struct pvg_blob *blob);
/** The same for the local files of struct pvg_target_options' `evidence_flags`. */
PVG_MUST_USE bool pvg_target_attach_files(pvg_target *target, json_object *input, pvg_error **err);
/** Whether @file stops its target from being a tree. */
bool pvg_file_is_fault(const pvg_file *file);
/** The first such file, or NULL. */
const pvg_file *pvg_target_fault(const pvg_target *target);
/** Fails, naming the file, unless it has bytes to read. */
PVG_MUST_USE bool pvg_file_check(const pvg_file *file, pvg_error **err);

PVG_MUST_USE bool pvg_location_open(pvg_target *target, const struct pvg_target_options *options,
				    pvg_error **err);
PVG_MUST_USE bool pvg_location_sibling(struct pvg_listed **out, pvg_target *target, const char *key,
				       pvg_error **err);
/** Lists the source again. Fails with PVG_EINVALID, naming a file, unless all is as it was. */
PVG_MUST_USE bool pvg_location_check_unchanged(const pvg_target *target, pvg_error **err);
void pvg_location_free(struct pvg_location *location);

void pvg_stored_free(struct pvg_stored_target *stored);
/** Whether the bytes that were read for @pin have its digest. */
bool pvg_pin_holds(const struct pvg_pin *pin);

#define PVG_ORIGIN_FILE "origin.json"
#define PVG_FIRST_HAND "first_hand"

/** Makes what @storage says of itself the target's origin. */
PVG_MUST_USE bool pvg_origin_ask(pvg_target *target, pvg_storage *storage, pvg_error **err);
/** Adds the @digest, which may be NULL, that the listing gives for a file. */
void pvg_origin_note(pvg_target *target, const struct pvg_listed *listed, const char *digest);
/** Fails with PVG_EINVALID unless each download that is listed with a Git id has it. */
PVG_MUST_USE bool pvg_origin_check_git_ids(pvg_target *target, pvg_error **err);
/** The same for one that has been hashed, and its listed SHA-256. */
PVG_MUST_USE bool pvg_origin_check_hashed(const pvg_file *file, pvg_error **err);
/** The origin as it is stored, without the files that no tree holds; and the reverse. */
char *pvg_origin_print(const pvg_target *target);
PVG_MUST_USE bool pvg_origin_read(json_object **out, pvg_context *context, const pvg_file *file,
				  pvg_error **err);
/** Remembers in the home that the stored @origin came straight from its source. */
PVG_MUST_USE bool pvg_origin_mark_first_hand(pvg_context *context, const pvg_digest *origin,
					     pvg_error **err);

/** Sets *@out to the NFC form of a file's name, or to NULL if it has that form. Returns why no
 *  tree can hold the name, or NULL. */
const char *pvg_path_normalize(char **out, const char *path);
/** g_path_get_dirname(), for which a trailing slash starts no further part. */
char *pvg_path_parent(const char *path);
/** pvg_tree_read() on a whole document. */
PVG_MUST_USE bool pvg_tree_parse(pvg_tree **out, pvg_context *context, const pvg_view *view,
				 pvg_error **err);
