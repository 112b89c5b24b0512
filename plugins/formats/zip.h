/* The members of a zip archive, from its central directory. libarchive would do, but loading it
 * costs more than the gate of a small model, and each of torch's files is a zip. */
#pragma once

#include "cursor.h"

#define ZIP_MAGIC "PK\3\4"

enum zip_method { ZIP_STORED = 0, ZIP_DEFLATED = 8 };

struct zip_member {
	char name[256]; /* the end of a longer one */
	uint64_t method;
	uint64_t header, size; /* where its local header is in the cursor, and its stored size */
};

struct zip {
	uint64_t start, end; /* of the archive in the cursor */
	uint64_t next;	     /* entry of the directory */
	uint64_t entered;    /* the stored bytes of the members that have been entered */
};

/** Whether the members that have been entered must share bytes, as in a bomb. */
static inline bool zip_overlaps(const struct zip *zip)
{
	return zip->entered > zip->end - zip->start;
}

/** Finds the directory of the archive that spans the cursor. False if it has none. */
bool zip_open(struct zip *out, cursor *in);
/** False after the last member. */
bool zip_next(struct zip_member *out, struct zip *zip, cursor *in);
/** Makes the cursor span the member's stored bytes. False if they are not in the archive. */
bool zip_enter(struct zip *zip, const struct zip_member *member, cursor *in);
/** The first member's name by its local header, for an archive that lacks its directory. */
bool zip_first(struct zip_member *out, const struct zip *zip, cursor *in);
