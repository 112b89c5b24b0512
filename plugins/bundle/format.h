/* The stored forms of a bundle and a dataset, and what each pins. */
#pragma once

#include <glib.h>
#include <provgate.h>

#define BUNDLE_TYPE "provgate.bundle.v1"
#define DATASET_TYPE "provgate.dataset.v1"

/* The largest document that is parsed whole: a report, a run config, or a side of a diff. */
#define PARSED_LIMIT (UINT64_C(64) << 20)
/* The largest contract, policy or label set that is pinned as a document. */
#define DEFINITION_LIMIT (UINT64_C(1) << 30)
/* A report or run config becomes a fact, a few levels down in a document that is stored too. */
#define FACT_DEPTH 100

/* The other verifiers that judge the parts of a bundle, when it is packed and ever after. */
#define CHECKPOINT_VERIFIERS "*"
#define ENCODER_VERIFIERS "files.*"

enum pin_kind {
	PIN_VALUE, /* written out in place */
	PIN_TREE,
	PIN_DOCUMENT,
	PIN_DEFINITION,	 /* a document, or a tree if its source was neither JSON nor YAML */
	PIN_DEFINITIONS, /* a mapping of names to those */
	PIN_DATASET,
};

struct pin {
	const char *name;   /* in places and recipes; NULL ends a list */
	const char *member; /* in the stored document */
	enum pin_kind kind;
};

struct format {
	const char *noun;
	const char *type;
	const struct pvg_field *shape;
	const struct pin *pins;
};

extern const struct format bundle_format, dataset_format;

/* Rows that recipes share with the stored forms. */
extern const struct pvg_field cursor_shape, reason_shape;
bool check_label_names(json_object *label_sets, pvg_error **err);

/** `@parent/@name`, or @name alone below "". */
char *place_below(const char *parent, const char *name);
/** The JSON Pointer of the member @key of the value at @parent. */
char *pointer_below(const char *parent, const char *key);
/** Whether @bytes are the canonical form of a tree rather than of some other document. */
bool is_tree_text(const char *bytes, size_t length);
