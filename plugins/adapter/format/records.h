/* The rules of an adapter's JSON records, apart from where they are read: the verifiers apply
 * them to a target, and the listing to a directory. A fault is PVG_EINVALID and names no file. */
#pragma once

#include <glib.h>
#include <provgate/shape.h>

#include <provgate/formats/ingestion.h>
#include <provgate/formats/lora.h>

#define ADAPTER_RECEIPT "train_receipt.json"
#define ADAPTER_CANARY "adapter_canary_status.json"

/* A receipt lists a digest for every training row, so it may be far larger than the rest. */
#define RECORD_MAX_SIZE (UINT64_C(16) << 20)
#define RECEIPT_MAX_SIZE (UINT64_C(1) << 30)

#define RECEIPT_WEIGHTS "adapters/output/adapter_model_sha256"
/** Where a receipt has its ingestion record, for pvg_ingestion_parse(). */
#define RECEIPT_INGESTION PVG_WORDS("data", "sft_ingestion")

/** The strings of a `target_modules` array, borrowed, as a set that no choice of them slows. */
GTree *config_targets(json_object *config);

/** The constants and types of adapter_manifest.json. */
PVG_MUST_USE bool manifest_check(json_object *manifest, pvg_error **err);
/** A manifest that has passed, with its embedded records, as Kiln prints it again. */
json_object *manifest_ordered(json_object *manifest);

/** Where one file embeds each record. */
struct embedding {
	const char *file;
	const char *shards, *execution, *precision, *openenv;
	const char *const *templates; /* digests that must agree */
};

extern const struct embedding manifest_embedding, receipt_embedding;

/** Checks whichever of the shard manifest, execution record, precision and template digests
 *  @document embeds. */
PVG_MUST_USE bool embedded_check(pvg_context *context, json_object *document,
				 const struct embedding *where, pvg_error **err);

extern const struct pvg_field openenv_shape;
/** Checks the OpenEnv summary, if @document embeds one. */
PVG_MUST_USE bool openenv_check(json_object *document, const struct embedding *where,
				pvg_error **err);

/** Whether an adapter is quarantined, and what says so. */
typedef struct canary {
	bool quarantined;
	const char *file;    /* the one that decides or cannot be read; NULL if there is neither */
	json_object *status; /* {"status", "failure_reason"?, "warnings"?, "checks"?}, or NULL */
	pvg_error *error;    /* why @file cannot be read, which quarantines */
} canary;

/** Gives a new reference to the adapter's JSON file @name, or NULL if it has none. */
typedef bool (*canary_source)(json_object **out, void *data, const char *name, pvg_error **err);

/** The one decision on quarantine, for the gate, the listing, loading and merging alike. */
void canary_decide(canary *out, canary_source read, void *data);
void canary_clear(canary *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(canary, canary_clear)
