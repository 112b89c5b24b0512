/* Walks the opcodes of one pickle as Python would, but builds no object and calls nothing. */
#pragma once

#include "cursor.h"

/** What the walks of one file have in common. Start with zeros but for @imports. */
struct pickle_walks {
	GTree *imports;	   /* its keys are the names, which it owns; NULL to keep none */
	uint64_t walked;   /* bytes so far, against the limit */
	bool incomplete;   /* some import may be missing */
	bool new_protocol; /* opcodes that torch's restricted loader does not know */
};

enum pickle_verdict {
	PICKLE_NONE,
	PICKLE_UNDECIDED, /* the bytes ran out first */
	PICKLE_PARTIAL,	  /* a pickle, but its end was not reached */
	PICKLE_WHOLE,	  /* the cursor stands after its STOP */
};

/** @beyond is how many bytes of the file follow the cursor's end. With @expected, something else
 *  has already shown that a pickle starts here. Imports are added only for a pickle. */
enum pickle_verdict pickle_walk(struct pickle_walks *walks, cursor *in, uint64_t beyond,
				bool expected);
/** Whether the cursor stands at the header of protocol 2 to 5. */
bool pickle_has_header(cursor *in);
