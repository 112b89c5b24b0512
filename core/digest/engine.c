/* Runs a batch of jobs. */
#include "../internal.h"
#include "hints.h"

#include <glib.h>

static bool run_job(pvg_context *context, struct pvg_job *job, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);
	g_autofree char *buffer = g_malloc(MIN(job->size, PVG_REMOTE_CHUNK));
	PVG_AUTO_FD fd = -1;
	uint64_t start = 0;

	if (job->source->open && !job->source->open(&fd, &start, job->data, err))
		return false;
	for (uint64_t offset = 0; offset < job->size; offset += PVG_REMOTE_CHUNK) {
		size_t length = MIN(job->size - offset, PVG_REMOTE_CHUNK);

		if (fd >= 0 ? !pvg_read_at(fd, buffer, length, start + offset, err)
			    : !job->source->read(job->data, buffer, length, offset, err))
			return false;
		pvg_hash_update(hash, buffer, length);
	}
	job->digest = pvg_sha256_finish(hash);
	return true;
}

void pvg_engine_run(pvg_context *context, struct pvg_job *jobs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		run_job(context, &jobs[i], &jobs[i].error);
}
