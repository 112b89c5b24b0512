/* The table of the library's own operations, in the order of --help. */
#include "../host/host.h"

extern const struct pvg_operation pvg_verify_operation, pvg_store_add_operation,
	pvg_store_get_operation, pvg_policy_check_operation, pvg_policy_show_operation,
	pvg_plugin_list_operation, pvg_digest_operation;

const struct pvg_operation *const pvg_core_operations[] = {
	&pvg_verify_operation,	    &pvg_store_add_operation,
	&pvg_store_get_operation,   &pvg_policy_check_operation,
	&pvg_policy_show_operation, &pvg_plugin_list_operation,
	&pvg_digest_operation,	    NULL,
};
