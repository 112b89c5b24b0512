/* The bodies of the operations in commands.c, which documents their parameters. */
#pragma once

#include <provgate/operation.h>

bool archive_extract(struct pvg_call *call, pvg_error **err);
bool archive_digests(struct pvg_call *call, pvg_error **err);
bool archive_create(struct pvg_call *call, pvg_error **err);
bool archive_decompress(struct pvg_call *call, pvg_error **err);
