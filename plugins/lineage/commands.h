/* The operations of `provgate lineage`. */
#pragma once

#include <provgate/operation.h>

extern const struct pvg_operation lineage_show, lineage_record;
