/* The one reader of .tar.gz archives, for targets, uploads and imports. */
#pragma once

#include "catalog.h"

#include <provgate/context.h>

/** Takes each regular file: @begin once, then its content through @content. Each member may
 *  be NULL. */
struct tar_receiver {
	bool (*begin)(void *data, struct tar_member *member, pvg_error **err);
	struct pvg_sink content; /* its `data` is also given to @begin */
	pvg_context *hashing;	 /* gives each file its digest */
};

/** Reads all of @in. Any fault in the archive is PVG_EINVALID; a failure of @in or @receiver is
 *  passed on as it is. After a failure, discard what was received. */
PVG_MUST_USE bool tar_read(tar_catalog **out, const struct pvg_stream *in,
			   const struct tar_rules *rules, const struct tar_receiver *receiver,
			   pvg_error **err);
