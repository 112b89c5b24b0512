/* The digest engine: SHA-256 of a batch of files on every lane of every core. */
#pragma once

#include <provgate.h>

typedef struct pvg_engine pvg_engine;

/** All that the engine knows of its context. */
struct pvg_engine_settings {
	const struct pvg_hasher *sha256; /* offers that, as kernels or as a whole hash */
	/** The hasher that offers a whole hash of @algorithm; NULL if there is none. */
	const struct pvg_hasher *(*find_hasher)(pvg_context *context, const char *algorithm,
						pvg_error **err);
	uint32_t jobs;
	const char *cache; /* the directory, which must outlive the engine; or NULL */
	void (*progress)(void *data, uint64_t done, uint64_t total); /* or NULL */
	void *progress_data;
};

/** The kernels of @hasher that this CPU can run; NULL if there are none. */
const struct pvg_kernel *const *pvg_hasher_kernels(const struct pvg_hasher *hasher);

pvg_engine *pvg_engine_new(const struct pvg_engine_settings *settings);
void pvg_engine_free(pvg_engine *engine);

struct pvg_job;

/** How to reach a job's bytes: @open if it is set, else @read. Calls come from any thread. */
struct pvg_source {
	/** A descriptor that the engine closes, and where the bytes start in it. The callback has
	 *  checked that the open file has the job's size. */
	bool (*open)(int *fd, uint64_t *offset, void *data, pvg_error **err);
	/** Exactly @length bytes from far away: wants few, large, concurrent calls. */
	bool (*read)(void *data, void *buffer, size_t length, uint64_t offset, pvg_error **err);
	/** Optional: gets the very bytes that are hashed, in order; once even if there are none. */
	bool (*write)(void *data, const void *bytes, size_t length, uint64_t offset,
		      pvg_error **err);
	/** Optional: told as soon as the job has its results. */
	void (*ended)(const struct pvg_job *job);
};

struct pvg_job {
	const struct pvg_source *source;
	void *data;
	uint64_t size;
	/* Where to find hints, in this order. Each may be NULL. */
	const pvg_hints *offered;
	const pvg_digest *likely; /* the cache's hints for this digest */
	const char *place; /* the cache's hints for any text that names this file's version */
	const struct pvg_observer *observers;
	size_t observer_count;

	/* Results, which are the caller's. */
	pvg_error *error; /* PVG_EINVALID if the file shrank; the rest is then unset */
	pvg_digest digest;
	pvg_hints *hints;		   /* true hints, for a large file */
	uint64_t differs_from, differs_to; /* the first segment that broke its hints, else 0, 0 */

	bool unmappable; /* the engine's own note */
};

/** Runs every job. Holds few descriptors and a bounded heap, whatever the batch. */
void pvg_engine_run(pvg_context *context, struct pvg_job *jobs, size_t count);

/** Gives @job the results of @hash in place of a run, unless that has seen another length. */
bool pvg_job_take_hash(pvg_context *context, struct pvg_job *job, pvg_hash *hash);

/** How many large reads of remote storage are in flight at most, and how many small requests. */
#define PVG_REMOTE_READS 32
#define PVG_REMOTE_READERS 8

/** A context starts with its engine, so that this floor need not know the rest of it. */
static inline pvg_engine *pvg_context_engine(const pvg_context *context)
{
	return *(pvg_engine *const *)context;
}
