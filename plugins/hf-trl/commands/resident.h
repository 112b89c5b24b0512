/* The resident model: the one that exports describe and imports must match. It is read afresh for
 * each operation, so it is always what is on the disk. */
#pragma once

#include <glib.h>
#include <provgate/operation.h>

#include <provgate/formats/base-model.h>

#define RESIDENT_BASE_MODEL_PARAMETER                                          \
	PVG_PARAMETER("base_model", PVG_TEXT, .local = true, .metavar = "DIR", \
		      .help = "the model's directory, in place of the configured one")
#define RESIDENT_MODEL_ID_PARAMETER                                                \
	PVG_PARAMETER("served_model_id", PVG_TEXT, .local = true, .metavar = "ID", \
		      .help = "the model's name, in place of the configured one")

typedef struct resident {
	/** An export manifest's `model` and, for an export, its `reference_script`,
	 *  `environment_lock` and `source_execution_provenance`. */
	json_object *manifest;
	GHashTable *files; /* from a file's name in an export to its content, a GString */

	/* Private. */
	pvg_context *context;
	bool for_export;
	char *directory, *dtype;
	pvg_target *target;
	pvg_base_model *base;
	json_object *model; /* the manifest's */
} resident;

/** Reads all but the weights. Here and below, a model that is not configured, or is incomplete, is
 *  PVG_EUSAGE, `hf_trl_unavailable`. */
PVG_MUST_USE bool resident_open(resident **out, const struct pvg_call *call, bool for_export,
				pvg_error **err);
/** Reads every weight, and so completes the manifest. Refuse what can be refused before this. */
PVG_MUST_USE bool resident_hash(resident *self, pvg_error **err);
void resident_free(resident *self);
PVG_DEFINE_AUTO(resident, resident_free)

/** Appends a tokenizer.json as Kiln prints it: compact, with each merge as a pair. */
PVG_MUST_USE bool tokenizer_print(GString *out, const char *text, size_t length, pvg_error **err);
