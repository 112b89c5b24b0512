/* A base model's modules, under the names by which an adapter may refer to them. */
#pragma once

#include <glib.h>
#include <provgate/formats/base-model.h>
#include <provgate/formats/lora.h>

typedef struct module_index module_index;

/** Borrows @tensors. @config, the adapter's, tells whether it was trained on the model's body. */
module_index *module_index_new(const struct pvg_tensor *const *tensors, size_t count,
			       json_object *config);
void module_index_free(module_index *index);
PVG_DEFINE_AUTO(module_index, module_index_free)

/** The module's `weight`, or else any tensor of it; NULL if the model has no such module. */
const struct pvg_tensor *module_index_find(const module_index *index, const char *module);
/** The tensor that the checkpoint itself names so, or NULL. */
const struct pvg_tensor *module_index_tensor(const module_index *index, const char *name);
/** The name of the tensor's module. */
char *module_of(const struct pvg_tensor *tensor);
/** Whether the module is a model's table of tokens, or the head that may be tied to it. */
bool module_is_vocabulary(const char *module);

/** Whether the adapter's @config says that it was trained on a model with a head that generates. */
bool task_generates(json_object *config);

/* renaming.c */

/** What transformers may have done to the names of a model, on which an adapter was trained. */
struct renaming {
	bool anything, has_experts;
	uint32_t old_words;
};

/** Whether the architecture is known to keep its names, those of experts aside. */
bool renaming_never_happens(json_object *model_config);
/** @config is the adapter's; @model_config may be NULL. */
struct renaming renaming_read(const struct pvg_tensor *const *tensors, size_t count,
			      json_object *config, json_object *model_config);
/** Whether the module of @pair, which lies in a layer, may be one of the model's by a new name. */
bool renaming_may_give(const struct renaming *self, const struct pvg_lora_pair *pair);

/* module-shape.c */

/** A size of 0 is unknown. */
struct module_shape {
	uint64_t outputs, inputs;
	bool convolution;
};

/** The shape of the module that the tensor @any belongs to. @config is the model's, or NULL. */
struct module_shape module_shape_read(const module_index *index, const struct pvg_tensor *any,
				      json_object *config);

/* fit.c */

#define BIND_HINT "pin or sign the adapter with --with base-model=DIR, which records that model"
#define OTHER_MODEL "use the base model that the adapter was trained on"

/** Reports where the check's adapter does not fit @model. With @same_weights, the model is known
 *  to be the adapter's own, so what cannot be compared needs no warning. */
PVG_MUST_USE bool fit_check(pvg_check *check, pvg_base_model *model, bool same_weights,
			    pvg_error **err);
