/* The header of a safetensors file: which tensors it holds, and where. */
#ifndef PROVGATE_FORMATS_SAFETENSORS_H
#define PROVGATE_FORMATS_SAFETENSORS_H

#include <provgate/target.h>

#define PVG_SAFETENSORS_MAX_HEADER 100000000

struct pvg_tensor {
	const char *name;
	const char *dtype; /* as the format spells it: "BF16" */
	const uint64_t *shape;
	size_t dimensions;
	uint64_t offset, size; /* in bytes, from the start of the file */
	const pvg_file *file;
};

typedef struct pvg_safetensors {
	const struct pvg_tensor *tensors; /* ascending by the bytes of the name */
	size_t count;
	uint64_t header_size;			   /* without the 8 bytes that give it */
	const struct pvg_tensor *const *by_offset; /* the same tensors, as they lie in the file */
} pvg_safetensors;

/** Reads the header and checks that its tensors fill the file exactly. No tensor's data is read.
 *  A fault is PVG_EINVALID and names the file. */
PVG_API PVG_MUST_USE bool pvg_safetensors_read(pvg_safetensors **out, const pvg_file *file,
					       pvg_error **err);
PVG_API void pvg_safetensors_free(pvg_safetensors *self);
PVG_DEFINE_AUTO(pvg_safetensors, pvg_safetensors_free)

PVG_API const struct pvg_tensor *pvg_safetensors_find(const pvg_safetensors *header,
						      const char *name);

/** Whether the dtype is F32, F16 or BF16, the three that Kiln reads. */
PVG_API bool pvg_tensor_is_float(const struct pvg_tensor *tensor);
/** Whether it is saved as DeepSpeed ZeRO-3 and FSDP leave a parameter that was not gathered. */
PVG_API bool pvg_tensor_is_ungathered(const struct pvg_tensor *tensor);
#define PVG_TENSOR_GATHER_HINT "under DeepSpeed ZeRO-3 or FSDP, gather the parameters before saving"
/** "[16, 2560]". */
PVG_API char *pvg_tensor_shape_text(const struct pvg_tensor *tensor);

#endif
