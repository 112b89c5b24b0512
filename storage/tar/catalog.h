/* The names in an archive: the rules that they obey, and the list that results. */
#pragma once

#include <glib.h>
#include <provgate/base.h>

#define TAR_MAX_FILES 100000
#define TAR_MAX_BYTES (UINT64_C(4) << 30)

struct tar_rules {
	uint64_t max_files;	    /* if @strict, directory entries count too */
	uint64_t max_bytes;	    /* of all files together */
	uint64_t max_archive_bytes; /* compressed */
	const char *top;	    /* the first part of every path, or NULL for any */
	json_object *file_limits;   /* path below @top -> its largest size; or NULL */
	bool may_be_plain;	    /* the archive need not be compressed */
	bool strict;		    /* the rules of an import envelope; needs @top */
};

struct tar_member {
	uint64_t size;
	uint64_t offset; /* for whoever stores the content */
	bool directory;
	bool implied;	    /* a directory with no entry of its own */
	const char *key;    /* @path without the top directory; NULL if it lies outside */
	const char *digest; /* of a file, as text, if the receiver asked for it */
	char path[];	    /* clean and relative */
};

typedef struct tar_catalog {
	const struct tar_rules *rules;
	GPtrArray *members; /* each directory before what it holds */
	GTree *by_path;
	GStringChunk *digests;
	uint64_t entries, files, directories, bytes, name_bytes;
	char *top; /* once finished: the directory that holds every file, or NULL */
} tar_catalog;

/** @rules must last until the catalog is finished. */
tar_catalog *tar_catalog_new(const struct tar_rules *rules);
void tar_catalog_free(tar_catalog *catalog);
PVG_DEFINE_AUTO(tar_catalog, tar_catalog_free)

/** Adds the entry @name and the directories above it. For a file, *@out is its member. */
PVG_MUST_USE bool tar_catalog_add(struct tar_member **out, tar_catalog *catalog, const char *name,
				  bool directory, uint64_t size, pvg_error **err);
/** Finds the top directory and sets each member's key. Fails if there is no file. */
PVG_MUST_USE bool tar_catalog_finish(tar_catalog *catalog, pvg_error **err);
