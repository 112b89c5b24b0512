/* One run of a route's operation, and the body that it takes. The functions that return a reply
 * return NULL while the job goes on. To start, a job needs one of its route's turns, for which it
 * may have to wait. Only the connection's thread may call these. */
#pragma once

#include "guard.h"

typedef struct job job;

/** Takes @input over. @caller must outlive the job. */
job *job_new(const struct caller *caller, const struct endpoint *endpoint, json_object *input);
/** Stops the operation's transfer, and waits for the operation. */
void job_free(job *self);

/** Checks the headers that describe the body, and starts an operation that streams it. */
reply *job_begin(job *self, struct MHD_Connection *connection);
reply *job_feed(job *self, const char *bytes, size_t length);
/** The body is complete. Never NULL. */
reply *job_finish(job *self);
/** The body will never be complete. Returns once the operation has cleared up. */
void job_cancel(job *self);

/** The body of a reply that has none of its own. */
const struct pvg_stream *job_download(const job *self);
/** Once the job is cancelled: why its download failed part-way, or NULL. */
const pvg_error *job_late_error(const job *self);
