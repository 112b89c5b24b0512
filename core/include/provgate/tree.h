/* A tree: a directory as a document, `provgate.tree.v1`. Its fingerprint names the directory. */
#ifndef PROVGATE_TREE_H
#define PROVGATE_TREE_H

#include <provgate/digest.h>
#include <provgate/scanner.h>

#define PVG_TREE_TYPE "provgate.tree.v1"

struct pvg_tree_entry {
	const char *path;
	uint64_t size;
	pvg_digest digest;
};

typedef struct pvg_tree {
	const struct pvg_tree_entry *entries; /* ascending by path; never empty */
	size_t count;
	const char *text; /* the canonical bytes */
	size_t length;
	pvg_digest fingerprint;
} pvg_tree;

/** Copies and sorts @entries. Fails with PVG_EINVALID if there is none, or if a path is repeated,
 *  is not a clean relative NFC path, or lies below another. */
PVG_API PVG_MUST_USE bool pvg_tree_new(pvg_tree **out, pvg_context *context,
				       const struct pvg_tree_entry *entries, size_t count,
				       pvg_error **err);
/** Reads the scanner's next value as a tree, under the same rules. */
PVG_API PVG_MUST_USE bool pvg_tree_read(pvg_tree **out, pvg_context *context,
					struct pvg_scanner *scanner, pvg_error **err);
PVG_API void pvg_tree_free(pvg_tree *tree);
PVG_DEFINE_AUTO(pvg_tree, pvg_tree_free)

/** @text, which is UTF-8, in the form NFC that the paths of a tree have. */
PVG_API char *pvg_nfc(const char *text);

/** Whether trees leave @path out: `.git`, the lock, the signature, Finder litter and the like. */
PVG_API bool pvg_tree_leaves_out(const char *path);
/** Whether one of @globs, which end with NULL, matches @path or a directory above it. One without
 * `/` matches at any depth. */
PVG_API bool pvg_path_excluded(const char *path, const char *const *globs);

#endif
