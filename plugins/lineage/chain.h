/* A chain of adapters, each trained on top of the one before: collecting it and checking it. */
#pragma once

#include "log.h"
#include "seal.h"
#include <provgate/target.h>

enum fault {
	NO_FAULT,
	/* Found while collecting. */
	FAULT_CYCLE,	   /* this link is in the chain already */
	FAULT_PARENT_NAME, /* this link's name is not that of a sibling */
	FAULT_SEAL_OPEN,
	FAULT_SEAL_READ,
	FAULT_SEAL_PARSE,
	/* Found while checking. */
	FAULT_PARENT_HASH,
	FAULT_LOG_OPEN,
	FAULT_LOG_READ,
	FAULT_LOG_PARSE,
	FAULT_HASH,
};

struct link {
	struct link *parent, *child; /* NULL at the root and at the leaf */
	struct seal seal;
	enum fault fault;
	pvg_error *error; /* the cause, of a fault in opening, reading or parsing */
	struct log_summary summary;
	pvg_digest computed;
};

/** Where the files are. Any thread may call it. */
struct source {
	/** Views the @file of the leaf, or of the sibling @name. Fails with PVG_ENOTFOUND if there
	 * is none. *@opened says whether a failure came after the file was opened. */
	bool (*view)(pvg_view **out, bool *opened, const struct source *source, const char *name,
		     const char *file, pvg_error **err);
	/** What messages call the directory of the leaf, and the directory that holds it. */
	const char *leaf, *root;
	const char *leaf_name; /* among its siblings, or NULL if that is not known */
	pvg_target *target;
};

/** Local directories, with errors in Kiln's words. The source borrows the three. */
struct source source_of_directory(const char *leaf, const char *root, const char *leaf_name);
struct source source_of_target(pvg_target *target);
/** Appends @name to @path as Rust's Path::join() does. */
void path_join(GString *path, const char *name, size_t length);

typedef struct chain {
	struct source source;
	struct link *root, *leaf;
	size_t length;
} chain;

/** Reads the seals from the leaf up, at most @limit of them. If that ends at a fault, the link at
 *  fault stands as the root. */
chain *chain_collect(const struct source *source, size_t limit);
/** Reads and hashes every log of a chain that has no fault yet, and notes each link's fault. */
void chain_check(chain *self, pvg_context *context);
void chain_free(chain *self);
PVG_DEFINE_AUTO(chain, chain_free)

/** The link at fault that is nearest to the root, or NULL. */
const struct link *chain_fault(const chain *self);
/** The name that the link's child calls it by; NULL for the leaf. */
const struct text *link_name(const struct link *link);
/** Whether @name can be that of a directory beside an adapter. */
bool is_sibling_name(const struct text *name);
/** The link's directory, or with @file that file in it. */
GString *link_path(const chain *self, const struct link *link, const char *file);
/** Sets *@err to the link's fault, with the file, the line and what to do, and returns false. */
bool link_explain(const chain *self, const struct link *link, pvg_error **err);
