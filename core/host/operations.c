/* The table of the library's own operations. */
#include "host.h"

extern const struct pvg_operation pvg_digest_operation;

const struct pvg_operation *const pvg_core_operations[] = {
	&pvg_digest_operation,
	NULL,
};
