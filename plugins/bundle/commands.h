/* The operations of commands-bundle.so that have a file of their own. */
#pragma once

#include <provgate.h>

extern const struct pvg_operation pack_operation, diff_operation;
extern const struct pvg_route *const bundle_routes[];
