/* Targets: a directory, a file, an archive, a bucket or a stored object, as a list of files.
 * Several threads may read files and look up siblings at once. */
#ifndef PROVGATE_TARGET_H
#define PROVGATE_TARGET_H

#include <provgate/hints.h>
#include <provgate/io.h>
#include <provgate/tree.h>

/** The two files of evidence that lie in a directory but are no part of its tree. */
#define PVG_LOCK_FILE "provgate.lock"
#define PVG_SIGNATURE_FILE "model.sig"

typedef struct pvg_target pvg_target;

/** One entry of a target's listing. The target owns it. */
typedef struct pvg_file {
	const char *path;	 /* NFC, relative, `/` between parts */
	const char *source_path; /* as the source spells it */
	uint64_t size;
	bool directory;
	bool link;	     /* a symbolic link, followed if it is allowed */
	bool left_out;	     /* see pvg_tree_leaves_out(); nothing below it is listed */
	bool excluded;	     /* by the caller; nothing below it is listed */
	const char *problem; /* why it cannot be read, as in "is a FIFO"; or NULL */
	bool earlier;	     /* evidence that came to the store apart from this copy */
} pvg_file;

/** Start with `.size = sizeof options`. */
struct pvg_target_options {
	uint32_t size;
	const char *const *exclude; /* globs; ends with NULL */
	const char *lock;	    /* a local file to stand in for the target's own lock */
	/** Copy each file into the home before its first read, so that what is parsed, hashed and
	 *  stored are the same bytes whatever happens to the source. pvg_store_add() needs it. */
	bool snapshot;
	/** pvg_target_evidence() also asks the store, as it does for a snapshot. */
	bool stored_evidence;
	/** An operation's input. The files that it gives by a verifier's `evidence_flag` become
	 * more versions of that verifier's evidence. */
	json_object *evidence_flags;
};

/** Lists @name: a path, a `.tar.gz`, a fingerprint in the store or a unique prefix of one, or a
 *  URL. Fails with PVG_EUSAGE if it does not exist. @options may be NULL. */
PVG_API PVG_MUST_USE bool pvg_target_open(pvg_target **out, pvg_context *context, const char *name,
					  const struct pvg_target_options *options,
					  pvg_error **err);
PVG_API void pvg_target_free(pvg_target *target);
PVG_DEFINE_AUTO(pvg_target, pvg_target_free)

PVG_API pvg_context *pvg_target_context(const pvg_target *target);
/** The name as it was given. */
PVG_API const char *pvg_target_name(const pvg_target *target);
/** Whether the target is one file, not a directory. Its listing then also has the signature that
 *  lies beside it, if there is one. */
PVG_API bool pvg_target_is_file(const pvg_target *target);
/** Whether that name is itself a symbolic link, other than that of a slot in this home. */
PVG_API bool pvg_target_is_link(const pvg_target *target);
/** The path, or the URL at its revision, of the archive that the target was opened from;
 *  or NULL. */
PVG_API const char *pvg_target_archive(const pvg_target *target);
/** Whether it was opened with `snapshot`, in order to be stored. */
PVG_API bool pvg_target_is_snapshot(const pvg_target *target);
/** The `type` of the stored document that the target was expanded from, or NULL. */
PVG_API const char *pvg_target_type(const pvg_target *target);

/** Whether it was opened from the store, or is a part of a target that was. */
PVG_API bool pvg_target_is_stored(const pvg_target *target);
/** NULL while it is not known: a target outside the store has one after pvg_target_tree(). */
PVG_API const pvg_digest *pvg_target_fingerprint(const pvg_target *target);

/** What the target's storage said of it, as an object that the target owns; *@out is NULL if it
 *  said nothing. A stored target has the one that it was stored with. Each member may be absent:
 *   - `url` names this revision for good; `repository`, and `commit` or `digest`, are its parts;
 *   - `files` maps paths to digests, as in struct pvg_entry;
 *   - `missing` maps paths of the revision that are not here to whether they once were;
 *   - `commits` maps paths to commits, if the files are of several;
 *   - `manifests` and `bundles` hold, in base64, a registry's manifests from the outermost in, and
 *     the Sigstore bundles attached to them; `legacy` has cosign's older signatures;
 *   - `first_hand` is true if this home had it from the source, and not only from the store. */
PVG_API PVG_MUST_USE bool pvg_target_origin(json_object **out, pvg_target *target, pvg_error **err);

/** The files of the tree, ascending by path. */
PVG_API const pvg_file *const *pvg_target_files(size_t *count, const pvg_target *target);
/** Every entry, with directories and what is left out or excluded, for rules on closed sets. */
PVG_API const pvg_file *const *pvg_target_listing(size_t *count, const pvg_target *target);
/** The entry at @path unless it is excluded, else NULL. It may be a directory or have a problem:
 *  then reading it fails with PVG_EINVALID. */
PVG_API const pvg_file *pvg_target_find(const pvg_target *target, const char *path);
/** The file @path of the directory @sibling beside the target. It is kept as evidence when the
 *  target is stored. Fails with PVG_ENOTFOUND, or PVG_EINVALID if @sibling is not a plain name. */
PVG_API PVG_MUST_USE bool pvg_target_sibling(const pvg_file **out, pvg_target *target,
					     const char *sibling, const char *path,
					     pvg_error **err);

/** Hashes whatever files of the tree are not hashed yet, and gives the tree, which the target
 *  owns. Fails with PVG_EINVALID if a file has a problem or has changed since it was listed. */
PVG_API PVG_MUST_USE bool pvg_target_tree(const pvg_tree **out, pvg_target *target,
					  pvg_error **err);

/* Errors of the functions below name the file. */

/** Reads exactly @length bytes. Fails with PVG_EINVALID past the end. */
PVG_API PVG_MUST_USE bool pvg_file_read(const pvg_file *file, void *buffer, size_t length,
					uint64_t offset, pvg_error **err);
/** The whole file. Fails with PVG_EINVALID, before reading, if it is larger than @limit. */
PVG_API PVG_MUST_USE bool pvg_file_view(pvg_view **out, const pvg_file *file, uint64_t limit,
					pvg_error **err);
/** Appends the whole file to @fd, sharing blocks where the file system can. */
PVG_API PVG_MUST_USE bool pvg_file_copy(const pvg_file *file, int fd, pvg_error **err);
/** The file as pvg_json_parse() reads it. */
PVG_API PVG_MUST_USE bool pvg_file_json(json_object **out, const pvg_file *file, uint64_t limit,
					uint32_t flags, pvg_error **err);
/** Hashes in one batch, on the digest engine, those of @files that are not hashed yet. */
PVG_API PVG_MUST_USE bool pvg_files_hash(const pvg_file *const *files, size_t count,
					 pvg_error **err);

/** Looks at a file's bytes while they are being hashed, and so still in the CPU's cache. */
struct pvg_observer {
	/** Gets each byte once, whatever the hints and retries: in pieces of at most 16 KiB, in any
	 *  order, on several threads at once. @offset is a multiple of 64. It must read no file. */
	void (*see)(void *data, const void *bytes, size_t length, uint64_t offset);
	/** Must forget all that it has seen: that came from a damaged copy, and the right bytes
	 *  follow. Never called during `see`. */
	void (*restart)(void *data);
	void *data;
	PVG_RESERVED;
};

/** Shows @file to a copy of @observer in the next batch that has the file, even if it was hashed
 *  before. Follow this with pvg_check_want() or pvg_files_hash(), and keep the observer's data
 * until that batch is over. If hashing fails, the observer may have seen only a part. */
PVG_API void pvg_file_observe(const pvg_file *file, const struct pvg_observer *observer);
/** Withdraws the observers with @data that no batch has taken yet. */
PVG_API void pvg_file_stop_observing(const pvg_file *file, const void *data);
/** The digest that evidence or the file's source gives it, whether true or not; or NULL. */
PVG_API const pvg_digest *pvg_file_recorded_digest(const pvg_file *file);

/** Spares reading back a file that the caller has just written, in a place of its own. @hash, from
 *  pvg_sha256_new_for_file(), was given the same bytes, and can then only be freed. Its digest
 *  becomes the file's, and its hints are cached. If the lengths differ, the file stays unhashed. */
PVG_API void pvg_file_take_hash(const pvg_file *file, pvg_hash *hash);
/** The name that Git gives the bytes, in the form of struct pvg_entry's @digest. */
PVG_API PVG_MUST_USE bool pvg_file_git_id(char **out, const pvg_file *file, pvg_error **err);
/** The digest of the bytes that were read; NULL before they are hashed, or if that failed. */
PVG_API const pvg_digest *pvg_file_digest(const pvg_file *file);
/** True hints for a hashed file; NULL if it is small or the hasher makes none. */
PVG_API const pvg_hints *pvg_file_hints(const pvg_file *file);
/** Offers hints for a file that is not hashed yet, and hands them over. NULL is fine. */
PVG_API void pvg_file_offer_hints(const pvg_file *file, pvg_hints *hints);

#endif
