/* Parameters that several commands take. */
#include <string.h>

#include "operations.h"

const struct pvg_parameter slot_parameter = {
	"slot",		  PVG_TEXT,	     .positional = true,
	.required = true, .metavar = "SLOT", .help = "the slot's name, such as prod",
};
const struct pvg_parameter any_slot_parameter = {
	"slot",
	PVG_TEXT,
	.positional = true,
	.metavar = "SLOT",
	.help = "one slot; all if left out",
};
const struct pvg_parameter limit_parameter = {
	"limit",
	PVG_COUNT,
	.metavar = "N",
	.help = "list at most this many",
};

bool read_limit(uint64_t *out, const struct pvg_call *call, uint64_t usual, pvg_error **err)
{
	if (!pvg_json_u64(out, call->input, "limit"))
		*out = usual;
	if (*out)
		return true;
	pvg_error_set(err, PVG_EUSAGE, "the limit must be 1 or more");
	return pvg_named(err, "invalid_request");
}

bool release_resolve(pvg_digest *out, pvg_context *context, const char *text, pvg_error **err)
{
	if (pvg_digest_parse(out, text, strlen(text)))
		return true;
	pvg_store *store = pvg_context_store(context, err);
	if (store && pvg_store_resolve(out, store, text, err))
		return true;
	return (*err)->code == PVG_EUSAGE && pvg_named(err, "invalid_request");
}
