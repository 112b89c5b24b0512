/* A target read as a model: what is wrong with it, and its facts. The verifiers report these, and
 * `inspect` prints them. Tensor values are apart, in values.h, since they need every byte. */
#pragma once

#include <glib.h>
#include <provgate-formats.h>
#include <provgate.h>

#define CONFIG_FILE "config.json"
#define MLFLOW_FILE "MLmodel"
#define SCHEDULER_FILE "scheduler_config.json"

/** The weights that a loader takes together: those of one stem, variant and format. */
struct weight_set {
	char *stem, *variant; /* "model" and "fp16"; the default variant is "" */
	const char *extension;
	const pvg_file *single, *index; /* either may be NULL */
	GPtrArray *numbered;		/* of pvg_file: those named like its shards */
	GPtrArray *listed;		/* of pvg_file: those that the index lists */
	bool index_whole;		/* all that the index lists is there */
	/** Of pvg_safetensors: what a loader would read. NULL unless all of that is known. */
	GPtrArray *headers;
};

/** A directory that has files which some loader looks for. */
struct directory {
	char *path;	  /* "" for the top, else with a final `/` */
	GPtrArray *files; /* of pvg_file: those files, and not what lies further down */
	GPtrArray *sets;  /* of struct weight_set, the one that a loader prefers first */
	json_object *config;
	bool component;	   /* a pipeline names it, so a loader will open it */
	bool needs_config; /* what names it reports a missing config */
};

struct model_finding {
	struct pvg_finding finding;
	const char *message;
};

typedef struct model {
	pvg_target *target;
	const pvg_inventory *inventory;
	GTree *directories; /* by their paths */

	GArray *structure, *config; /* of struct model_finding, for the verifiers of those names */
	bool has_model;		    /* else there was nothing to check */
	bool compared;		    /* some config was held against its tensors */
	json_object *facts;	    /* without the `model.` before their names */

	GStringChunk *texts;
	GHashTable *uses;		/* pvg_file -> a count; see model_count_use() */
	json_object *code, *references; /* sets, as objects */
	pvg_error *failure;		/* the first file that could not be read */
} model;

/** @inventory is complete. Fails only if a file cannot be read. */
PVG_MUST_USE bool model_read(model **out, pvg_target *target, const pvg_inventory *inventory,
			     pvg_error **err);
void model_free(model *self);
PVG_DEFINE_AUTO(model, model_free)

/* model.c and lookup.c: for the steps below. */

/** Adds to @list, which is one of the model's. Everything is copied. */
PVG_PRINTF(4, 5)
void model_report(model *self, GArray *list, struct pvg_finding finding, const char *format, ...);
/** Reports a fault of the artifact under @code, or drops it if that is NULL. Any other error
 *  becomes the model's failure. */
void model_absorb(model *self, pvg_error **error, const char *code);
/** The file that a loader gets for @name within @base, which is "" or ends with `/`. NULL if that
 *  is absent from the tree; *@escapes, if given, then says whether it lies outside. */
const pvg_file *model_resolve(bool *escapes, const pvg_target *target, const char *base,
			      const char *name);
/** Notes that one more index or config names @file as its weights. Each is held against all of
 *  the file, so past a limit this fails with PVG_EINVALID. */
PVG_MUST_USE bool model_count_use(model *self, const pvg_file *file, pvg_error **err);
/** The path of @name within @base, without `.` and `..`; NULL if that is outside the target. */
char *model_join(const char *base, const char *name);
/** The same for a plain name, if the file is there and is no Git LFS pointer. */
const pvg_file *model_file(const model *self, const struct directory *directory, const char *name);
/** Reads @file, which may be NULL, as pvg_python_json_read() does. A fault goes to
 *  model_absorb() and gives NULL. */
json_object *model_json(model *self, const pvg_file *file, const char *const *members,
			const char *code);
/** The files of the tree below @base. */
const pvg_file *const *model_files_below(size_t *count, const model *self, const char *base);
bool model_has_weights_below(const model *self, const char *base);
/** The same, less the weights of components and Trainer's pickled arguments. */
bool model_has_own_weights(const model *self, const struct directory *directory);
/** The part of @path before its last part. */
char *model_base_of(const char *path);
int model_compare_texts(gconstpointer a, gconstpointer b, gpointer unused);

/* The steps, in their order. */

/** Whether @name is that of an index, or of weights that a loader finds by their name. */
bool sets_want_file(const char *name);
void sets_find(struct directory *directory);
void set_free(struct weight_set *set);
void components_check(model *self, struct directory *directory);
void sets_check(model *self, struct directory *directory);
void config_compare(model *self, const struct directory *directory);
void settings_check(model *self, const struct directory *directory);
void code_find_in_configs(model *self, const struct directory *directory);
void code_find_in_files(model *self);
void gguf_check_parts(model *self);
void onnx_check_data(model *self);
void facts_gather(model *self);

/** Whether the set is a whole model's, and not an adapter's or something unknown. */
bool set_is_model(const struct weight_set *set);
/** Whether a loader reads the files of a tokenizer or a processor there. */
bool settings_are_loaded(const model *self, const struct directory *directory);
/** The part of a config that describes the language model. */
json_object *config_of_text(json_object *config);
/** The config's account of how its weights are quantised, or NULL. */
json_object *config_quantization(json_object *config);
/** Notes that loading would run code that @path holds or names. */
void code_note(model *self, const char *path);
/** The parts of the GGUF model whose first or only file is @item: items, in order. NULL if @item
 *  is a later part, or if a part is missing. */
GPtrArray *gguf_parts(const model *self, const struct pvg_inventory_item *item);
/** The front matter of the directory's README.md, with at least its @keys; or NULL. */
json_object *card_read(model *self, const char *base, const char *const *keys);

/** All of @text, or else those of its @keys that the strict reader takes. */
json_object *card_parse_yaml(const char *text, size_t length, const char *const *keys);

/* index.c */

/** What an index lists that is not there. */
struct index_gaps {
	GPtrArray *shards; /* their paths */
	char *tensor;	   /* the first of @tensors */
	size_t tensors;
	char *head; /* an output layer, which may be tied to the embedding */
};

/** Fills in the set's `listed`. False, with a finding, if the index cannot be used at all. */
bool index_read(struct index_gaps *gaps, model *self, const struct directory *directory,
		struct weight_set *set);

/* tokenizer-ids.c */

/** How many rows an embedding needs for the tokenizer.json @file, special tokens aside. It fails
 *  with PVG_EINVALID only if the file is no JSON. */
PVG_MUST_USE bool tokenizer_rows_needed(uint64_t *out, const pvg_file *file, pvg_error **err);
