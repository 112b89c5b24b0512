/* A base model's modules, under the names by which an adapter may refer to them. */
#pragma once

#include <provgate/formats/lora.h>

typedef struct module_index module_index;

/** Borrows @tensors. @config, the adapter's, tells whether it was trained on the model's body. */
module_index *module_index_new(const struct pvg_tensor *const *tensors, size_t count,
			       json_object *config);
void module_index_free(module_index *index);
PVG_DEFINE_AUTO(module_index, module_index_free)

/** The module's `weight`, or else any tensor of it; NULL if the model has no such module. */
const struct pvg_tensor *module_index_find(const module_index *index, const char *module);
