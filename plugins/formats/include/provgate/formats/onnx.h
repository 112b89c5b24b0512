/* An ONNX model: its weights, and which of its tensors lie in other files. */
#ifndef PROVGATE_FORMATS_ONNX_H
#define PROVGATE_FORMATS_ONNX_H

#include <provgate/formats/safetensors.h>

/* A file past one of these limits is refused. */
#define PVG_ONNX_MAX_DEPTH 100 /* of messages, as in protobuf */
#define PVG_ONNX_MAX_TENSORS 1000000
#define PVG_ONNX_MAX_RANK 64
#define PVG_ONNX_MAX_LOCATION 4096
#define PVG_ONNX_MAX_FILE INT32_MAX /* protobuf's own */

struct pvg_onnx_tensor {
	/** The dtype is spelt as in safetensors, or is "unknown". The offset and size are those of
	 *  the raw data, in @location if there is one. The size is 0 where it is not known, or
	 *  where the values are neither raw nor one list of floats. */
	struct pvg_tensor tensor;
	const char *location; /* the external file as the model names it, or NULL */
	bool initializer;     /* a weight, rather than a constant of some node */
	PVG_RESERVED;
};

/** Only the library allocates one, so members may be appended. */
typedef struct pvg_onnx {
	uint64_t ir_version;
	/** The initializers of all graphs, and every other tensor that has external data. */
	const struct pvg_onnx_tensor *tensors;
	size_t count;
} pvg_onnx;

/** Walks the model's messages and passes over tensor data. It opens no external file. A fault is
 *  PVG_EINVALID and names the file. */
PVG_API PVG_MUST_USE bool pvg_onnx_read(pvg_onnx **out, const pvg_file *file, pvg_error **err);
PVG_API void pvg_onnx_free(pvg_onnx *self);
PVG_DEFINE_AUTO(pvg_onnx, pvg_onnx_free)

#endif
