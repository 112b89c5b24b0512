/* The bodies of the operations in commands.c, which documents their parameters, and the names of
 * their errors. An operation's @err is never NULL, and what only they call relies on that. */
#pragma once

#include <glib.h>
#include <provgate/json.h>
#include <provgate/route.h>

#define INVALID_REQUEST "hf_trl_invalid_request"
#define INVALID_IMPORT "hf_trl_import_invalid"
#define EXPORT_FAILED "hf_trl_export_failed"

extern const struct pvg_route *const export_routes[];

bool export_create_sft(struct pvg_call *call, pvg_error **err);
bool export_create_grpo(struct pvg_call *call, pvg_error **err);
bool export_prepare(struct pvg_call *call, pvg_error **err);
bool export_list(struct pvg_call *call, pvg_error **err);
bool export_show(struct pvg_call *call, pvg_error **err);
bool export_download(struct pvg_call *call, pvg_error **err);
bool export_delete(struct pvg_call *call, pvg_error **err);
bool export_envelope(struct pvg_call *call, pvg_error **err);
bool export_import(struct pvg_call *call, pvg_error **err);

bool dataset_upload(struct pvg_call *call, pvg_error **err);
bool dataset_list(struct pvg_call *call, pvg_error **err);
bool dataset_show(struct pvg_call *call, pvg_error **err);
bool dataset_delete(struct pvg_call *call, pvg_error **err);
/** The `data.jsonl` of a named dataset. Fails with `dataset_invalid` or `dataset_not_found`. */
PVG_MUST_USE bool dataset_find(char **path, const struct pvg_call *call, const char *name,
			       pvg_error **err);

void print_summary(const struct pvg_printer *printer, json_object *summary);
void print_detail(const struct pvg_printer *printer, json_object *output);
void print_exports(const struct pvg_printer *printer, json_object *output);
void print_datasets(const struct pvg_printer *printer, json_object *output);

/** Gives a failure the name @name, unless it has one or the environment is at fault. */
static inline bool name_fault(pvg_error **err, const char *name)
{
	if (!(*err)->name && (*err)->code != PVG_EIO)
		pvg_error_name(err, name);
	return false;
}
