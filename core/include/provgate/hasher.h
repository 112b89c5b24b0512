/* Hashing backends. Every member may be called from several threads at once. */
#ifndef PROVGATE_HASHER_H
#define PROVGATE_HASHER_H

#include <provgate/digest.h>

struct pvg_hasher {
	uint32_t size; /* sizeof(struct pvg_hasher) */
};

#endif
