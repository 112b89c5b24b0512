/* The header of a GGUF file: its metadata, and which tensors it holds and where. */
#ifndef PROVGATE_FORMATS_GGUF_H
#define PROVGATE_FORMATS_GGUF_H

#include <provgate/formats/safetensors.h>

/* A file past one of these limits is refused. */
#define PVG_GGUF_MAX_HEADER (256 << 20)
#define PVG_GGUF_MAX_PAIRS 65536
#define PVG_GGUF_MAX_TENSORS 1000000
#define PVG_GGUF_MAX_NAME 4096 /* of a key or a tensor */
#define PVG_GGUF_MAX_NESTING 16
/** A longer string is left out of the metadata. */
#define PVG_GGUF_MAX_STRING (1 << 20)

/** Only the library allocates one, so members may be appended. */
typedef struct pvg_gguf {
	uint32_t version; /* unless it is 2 or 3, nothing else is read */
	bool big_endian;
	bool nested_arrays; /* which the format allows and llama.cpp does not */
	/** An object with every key. An array, which may be a whole vocabulary, is null in it. */
	json_object *metadata;
	/** Ascending by offset. A shape has its innermost dimension first. The dtype is ggml's
	 *  name, as in "Q4_K". For a type that only a fork has it is "unknown", and the size
	 *  is 0. */
	const struct pvg_tensor *tensors;
	size_t count;
	uint64_t trailing; /* how many bytes follow the padding of the last tensor */
} pvg_gguf;

/** Reads the header and checks that the tensors lie within the file and apart. No tensor's data is
 *  read. A fault is PVG_EINVALID and names the file. */
PVG_API PVG_MUST_USE bool pvg_gguf_read(pvg_gguf **out, const pvg_file *file, pvg_error **err);
PVG_API void pvg_gguf_free(pvg_gguf *self);
PVG_DEFINE_AUTO(pvg_gguf, pvg_gguf_free)

/** How many bytes a block of the type @dtype has; 0 if the type is unknown. */
PVG_API size_t pvg_gguf_block_size(const char *dtype);
/** llama.cpp's name of a `general.file_type`, as in "Q4_K_M"; NULL if it is unknown. */
PVG_API const char *pvg_gguf_file_type_name(uint64_t file_type);

#endif
