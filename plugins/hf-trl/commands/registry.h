/* The registry: the collection of exports. */
#pragma once

#include "collection.h"

#define EXPORT_SUFFIX ".kiln-hf"

extern const struct collection_kind registry_kind, dataset_kind;

/** Fails with PVG_EUSAGE, `hf_trl_invalid_request`. NULL is a bad name. */
PVG_MUST_USE bool registry_check_name(const char *name, pvg_error **err);
/** What the API says of the export @name, which has this manifest. */
json_object *registry_summary(const char *name, json_object *manifest);

/** Whether @name is a letter or digit and up to 127 more of those or of @others. */
bool is_simple_name(const char *name, const char *others);
