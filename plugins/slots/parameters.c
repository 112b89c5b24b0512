/* Parameters that several commands take. */
#include <string.h>

#include "operations.h"

#define MAX_LABEL 255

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
const struct pvg_parameter allow_mismatch_parameter = {
	"allow_mismatch",
	PVG_FLAG,
	.help = "go live despite failed checks; needs --reason",
};
const struct pvg_parameter reason_parameter = {
	"reason",
	PVG_TEXT,
	.metavar = "TEXT",
	.help = "why; it is kept in the audit log",
};
const struct pvg_parameter if_active_parameter = {
	"if_active",
	PVG_TEXT,
	.metavar = "FINGERPRINT",
	.help = "refuse unless this is live now; `none` for nothing",
};
const struct pvg_parameter label_parameter = {
	"label",
	PVG_TEXT,
	.metavar = "TEXT",
	.help = "a name for the release, such as v12",
};

bool change_check_input(json_object *input, pvg_error **err)
{
	const char *if_active = pvg_json_string(input, "if_active"),
		   *label = pvg_json_string(input, "label");
	pvg_digest digest;
	if (!check_reason(input, override_is_asked(input) ? "an override" : NULL, err))
		return false;
	if (label && (!*label || strlen(label) > MAX_LABEL || !g_utf8_validate(label, -1, NULL))) {
		pvg_error_set(err, PVG_EUSAGE, "a label must be UTF-8 text of 1 to %d bytes",
			      MAX_LABEL);
		return pvg_named(err, "invalid_request");
	}
	if (!if_active || strcmp(if_active, "none") == 0)
		return true;
	return pvg_fingerprint_parse(&digest, if_active, "--if-active", err);
}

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
