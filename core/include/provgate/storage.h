/* Storage backends: write-once key spaces. `storage-NAME.so` serves the URLs `NAME://...`. The
 * core builds targets, objects, slots and the audit trail on these few calls.
 *
 * A key is parts joined by `/`; no part is empty, `.` or `..`. Every call but open and close may
 * come from several threads at once. A missing key is PVG_ENOTFOUND, bytes that are cut short or
 * malformed are PVG_EINVALID, and a failure of the medium is PVG_EIO. */
#ifndef PROVGATE_STORAGE_H
#define PROVGATE_STORAGE_H

#include <provgate/digest.h>

/** What a backend knows of a key. Leave unused members zero. */
struct pvg_entry {
	const char *key; /* only in a listing */
	uint64_t size;
	uint64_t version;    /* any number that changes when the bytes do */
	bool directory;	     /* only backends with real directories report them */
	bool link;	     /* reached through a symbolic link */
	const char *problem; /* static text on why it cannot be read, as in "is a FIFO" */
	/** What the source says that the bytes are, or NULL: `sha256:` or PVG_GIT_BLOB, then hex
	 *  digits. It is checked as evidence, and bytes that the home has are not fetched again. */
	const char *digest;
	uint64_t reserved[1];
};

/** Before the SHA-1 of `blob SIZE`, a NUL and the bytes, which is Git's name for them. */
#define PVG_GIT_BLOB "git-blob:"

enum pvg_walk {
	PVG_WALK_ON,
	PVG_WALK_SKIP, /* the caller wants nothing below this directory */
	PVG_WALK_STOP,
};
/** @entry and its texts need last only until the visit returns, but its @problem for good. */
typedef enum pvg_walk (*pvg_visit)(void *data, const struct pvg_entry *entry);

/** What to put: @size bytes, either at @bytes or in the local file @path. */
struct pvg_content {
	uint64_t size;
	const void *bytes;
	/** A private, read-only file that never changes: a backend may link it instead
	 *  of copying. */
	const char *path;
	const pvg_digest *digest; /* of the content, if known */
	bool deferred;		  /* need not be durable before the next flush */
	PVG_RESERVED;
};

/** The directory of the home for notes that spare a download. Whoever uses one for a target that
 *  is to be stored sets its time of modification, by which old ones are removed. */
#define PVG_HOME_FETCHED "fetched"

/** For a backend that must fetch bytes in order to list them. What it points to lasts as long as
 * the backend is read. */
struct pvg_open_options {
	const char *const *exclude; /* see pvg_path_excluded(); no such file will be read */
	/* The next two are NULL unless the target is to be stored. Any thread may call them. */

	/** Gives a new path in the home, to free. A file that is created there goes with the
	 * target. */
	bool (*name_download)(char **path, void *data, pvg_error **err);
	/** Hands over the finished, read-only file at such a path. It is then stored without
	 * another copy, and a run that is interrupted leaves it to the next. */
	void (*keep_download)(void *data, const char *path, const pvg_digest *digest);
	void *data;
	PVG_RESERVED;
};

struct pvg_backend {
	uint32_t size; /* sizeof(struct pvg_backend) */
	/** @location is the URL without `NAME://`. Opening creates nothing. */
	bool (*open)(void **self, pvg_context *context, const char *location, pvg_error **err);
	void (*close)(void *self);
	bool (*stat)(struct pvg_entry *out, void *self, const char *key, pvg_error **err);
	/** Visits the keys that start with @prefix and are greater than @after (either may be ""),
	 *  in ascending order of their bytes. No such key is no error. @visit may use the
	 *  backend, so hold no lock while it runs. */
	bool (*list)(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
		     pvg_error **err);
	/** Reads exactly @length bytes, which is never 0. */
	bool (*read)(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
		     pvg_error **err);

	/* A read-only backend leaves the next two NULL. */

	/** Creates @key whole and durably, or fails with PVG_EEXISTS and changes nothing. Of racing
	 *  writers, on any machines, exactly one succeeds. */
	bool (*put)(void *self, const char *key, const struct pvg_content *content,
		    pvg_error **err);
	/** A missing key is no error. */
	bool (*remove)(void *self, const char *key, pvg_error **err);

	/* The rest is optional. */

	/** Makes deferred puts durable. */
	bool (*flush)(void *self, pvg_error **err);
	/** For bytes in a local file: a new descriptor, where they start in it, and their size and
	 *  version. Without this the core reads in large ranges, several at once. */
	bool (*open_local)(int *fd, uint64_t *offset, struct pvg_entry *entry, void *self,
			   const char *key, pvg_error **err);
	/** Clears what killed writers left, and adds the number of items to *@count. */
	bool (*sweep)(size_t *count, void *self, pvg_error **err);
	/** For a target: which revision was opened, as a new object; or leaves *@out NULL. It is
	 *  stored with the release. See pvg_target_origin() for its members, beside which:
	 *   - `local_path` names a directory or file to open in this one's place, which
	 *     is a copy of `repository`;
	 *   - `has_parent` says that `url` without its last part can be opened too. */
	bool (*origin)(json_object **out, void *self, pvg_error **err);
	/** Is called in place of @open for a target. */
	bool (*open_target)(void **self, pvg_context *context, const char *location,
			    const struct pvg_open_options *options, pvg_error **err);
};

/** An open backend. The functions below check the key and call the member of the same name. */
typedef struct pvg_storage pvg_storage;

/** @url is `NAME://location`, or a local directory's path. */
PVG_API PVG_MUST_USE bool pvg_storage_open(pvg_storage **out, pvg_context *context, const char *url,
					   pvg_error **err);
/** The same through the backend's `open_target`, if it has one. */
PVG_API PVG_MUST_USE bool pvg_storage_open_target(pvg_storage **out, pvg_context *context,
						  const char *url,
						  const struct pvg_open_options *options,
						  pvg_error **err);
PVG_API void pvg_storage_free(pvg_storage *storage);
PVG_DEFINE_AUTO(pvg_storage, pvg_storage_free)
PVG_API PVG_MUST_USE bool pvg_storage_stat(struct pvg_entry *out, pvg_storage *storage,
					   const char *key, pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_storage_list(pvg_storage *storage, const char *prefix,
					   const char *after, pvg_visit visit, void *data,
					   pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_storage_read(pvg_storage *storage, const char *key, void *buffer,
					   size_t length, uint64_t offset, pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_storage_put(pvg_storage *storage, const char *key,
					  const struct pvg_content *content, pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_storage_remove(pvg_storage *storage, const char *key,
					     pvg_error **err);
PVG_API PVG_MUST_USE bool pvg_storage_flush(pvg_storage *storage, pvg_error **err);

/** Whether @key has the form given at the top of this file. */
PVG_API bool pvg_is_key(const char *key);

#endif
