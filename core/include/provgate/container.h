/* Containers: stored documents that pin other objects. A plugin says how to expand one into a
 * target whose files are its pins, each at a place such as `dataset/data/part-0.bin`. The core
 * reads every pinned byte, reports each mismatch by its place, and lays out what is served. */
#ifndef PROVGATE_CONTAINER_H
#define PROVGATE_CONTAINER_H

#include <provgate/digest.h>

typedef struct pvg_expansion pvg_expansion;

struct pvg_container {
	uint32_t size;	  /* sizeof(struct pvg_container) */
	const char *type; /* the document's `type` member */
	/** @document is intact and has the digest @fingerprint. PVG_EINVALID refuses the target. */
	bool (*expand)(pvg_expansion *expansion, json_object *document,
		       const pvg_digest *fingerprint, pvg_error **err);
	/** If it serves a stamp.json: the member that holds its fingerprint. The stamp of a tree
	 * that is in no container has that member as null. */
	const char *stamp_member;
};

/** What to do with a pinned tree. */
struct pvg_part {
	bool served;		    /* its files are laid out below its place */
	const char *verifiers;	    /* a pattern of those to run on it; NULL for none */
	const pvg_digest *evidence; /* its evidence tree, pinned at `evidence`; or NULL */
	PVG_RESERVED;
};

PVG_API pvg_context *pvg_expansion_context(const pvg_expansion *expansion);

/* A missing or damaged object is no failure of these functions: the gate reports it. They fail
 * only when the store does. */

/** Pins one object at @place. A damaged one can be overridden; a missing one cannot. */
PVG_API PVG_MUST_USE bool pvg_expansion_pin(pvg_expansion *expansion, const char *place,
					    const pvg_digest *digest, bool served, pvg_error **err);
/** Pins a document that pins others, and parses it. *@out is NULL if it is missing or damaged,
 *  which cannot be overridden: what it pins is then unknown. */
PVG_API PVG_MUST_USE bool pvg_expansion_follow(json_object **out, pvg_expansion *expansion,
					       const char *place, const pvg_digest *digest,
					       pvg_error **err);
/** Pins a tree at @place and its files below that. @part may be NULL. */
PVG_API PVG_MUST_USE bool pvg_expansion_tree(pvg_expansion *expansion, const char *place,
					     const pvg_digest *digest, const struct pvg_part *part,
					     pvg_error **err);
/** Serves a file that is derived from the document: the canonical bytes of @value. */
PVG_API PVG_MUST_USE bool pvg_expansion_serve(pvg_expansion *expansion, const char *path,
					      json_object *value, pvg_error **err);

#endif
