/* The conformance suite: what provgate/storage.h promises, tried on a real backend. A case that
 * finds a promise broken fails with PVG_EINVALID; any other failure means it could not tell. */
#pragma once

#include <glib.h>
#include <provgate/storage.h>

#define RACERS 8

/** The setting of one case. The keys that the functions below take lie under its @prefix. */
struct sandbox {
	pvg_context *context;
	const char *url;
	pvg_storage *storage;
	const char *prefix;  /* ends with `/` */
	const char *scratch; /* a local directory */
	uint64_t large;	     /* the size of the large object */
};

struct conformance_case {
	const char *claim;
	bool (*run)(const struct sandbox *sandbox, pvg_error **err);
};

/** Ends with a row of NULLs. */
extern const struct conformance_case conformance_cases[];

#define broken(err, ...) pvg_fail(err, PVG_EINVALID, __VA_ARGS__)

/** @length bytes that differ from place to place and from @seed to seed. */
GBytes *sandbox_bytes(uint32_t seed, size_t length);
char *sandbox_key(const struct sandbox *sandbox, const char *key);

PVG_MUST_USE bool sandbox_put(const struct sandbox *sandbox, const char *key, GBytes *bytes,
			      pvg_error **err);
/** Gives each of @keys, which ends with NULL, its own name as its content. */
PVG_MUST_USE bool sandbox_put_names(const struct sandbox *sandbox, const char *const *keys,
				    pvg_error **err);
PVG_MUST_USE bool sandbox_stat(struct pvg_entry *out, const struct sandbox *sandbox,
			       const char *key, pvg_error **err);
PVG_MUST_USE bool sandbox_read(const struct sandbox *sandbox, const char *key, void *buffer,
			       size_t length, uint64_t offset, pvg_error **err);
PVG_MUST_USE bool sandbox_remove(const struct sandbox *sandbox, const char *key, pvg_error **err);
/** Appends to @keys, which owns its strings, at most @limit keys; directories are passed over. */
PVG_MUST_USE bool sandbox_list(GPtrArray *keys, const struct sandbox *sandbox, const char *prefix,
			       const char *after, size_t limit, pvg_error **err);

/** Calls @work for each index below @count, RACERS at once. Fails as the first that failed. */
PVG_MUST_USE bool sandbox_parallel(size_t count,
				   bool (*work)(const struct sandbox *sandbox, void *data,
						size_t index, pvg_error **err),
				   const struct sandbox *sandbox, void *data, pvg_error **err);

/** The call @what, which returned @done and set *@error, must have failed with @code. */
PVG_MUST_USE bool expect_failure(bool done, pvg_error **error, enum pvg_code code, const char *what,
				 pvg_error **err);
/** @key must hold exactly @bytes. It is read in ranges, several at once. */
PVG_MUST_USE bool expect_content(const struct sandbox *sandbox, const char *key, GBytes *bytes,
				 pvg_error **err);
/** A listing must give exactly @keys, which ends with NULL. */
PVG_MUST_USE bool expect_listing(const struct sandbox *sandbox, const char *prefix,
				 const char *after, const char *const *keys, pvg_error **err);
