/* The header of a safetensors file: which tensors it holds, and where. */
#pragma once

#include <provgate/target.h>

#define SAFETENSORS_MAX_HEADER 100000000

struct tensor {
	const char *name;
	const char *dtype; /* as the format spells it: "BF16" */
	const uint64_t *shape;
	size_t dimensions;
	uint64_t offset, size; /* in bytes, from the start of the file */
};

typedef struct safetensors {
	const struct tensor *tensors; /* ascending by the bytes of the name */
	size_t count;
	uint64_t header_size; /* without the 8 bytes that give it */
} safetensors;

/** Reads the header and checks that its tensors fill the file exactly. No tensor's data is read.
 *  A fault is PVG_EINVALID and names the file. */
PVG_MUST_USE bool safetensors_read(safetensors **out, const pvg_file *file, pvg_error **err);
void safetensors_free(safetensors *self);
PVG_DEFINE_AUTO(safetensors, safetensors_free)

const struct tensor *safetensors_find(const safetensors *header, const char *name);

/** Whether the dtype is F32, F16 or BF16, the three that Kiln reads. */
bool tensor_is_float(const struct tensor *tensor);
/** "[16, 2560]". */
char *tensor_shape_text(const struct tensor *tensor);
