/* What the files of a target are: the headers of its weights, and its pickles and Git LFS pointers
 * under any name. The verifiers of one run share an inventory, so each header is read once. */
#ifndef PROVGATE_FORMATS_INVENTORY_H
#define PROVGATE_FORMATS_INVENTORY_H

#include <provgate/formats/gguf.h>
#include <provgate/formats/onnx.h>
#include <provgate/formats/pickle.h>
#include <provgate/verifier.h>

enum pvg_inventory_format {
	PVG_INVENTORY_OTHER,
	PVG_INVENTORY_SAFETENSORS,
	PVG_INVENTORY_GGUF,
	PVG_INVENTORY_ONNX,
};

/** Only the library allocates one, so members may be appended. */
struct pvg_inventory_item {
	const pvg_file *file;
	enum pvg_inventory_format format; /* by the file's name */
	/* For the three known formats, at most one of the next four; none for a pointer. */
	const pvg_safetensors *safetensors;
	const pvg_gguf *gguf;
	const pvg_onnx *onnx;
	const pvg_error *fault; /* why the header is not valid */

	/* The rest is known once the inventory is complete. */
	const pvg_pickle *pickle;
	bool pointer;
	const pvg_digest *oid; /* the pointer's, if it gives one */
};

typedef struct pvg_inventory pvg_inventory;

/** In `claim`: the run's inventory, with the headers read. It goes on to look at the start of each
 *  file as that is hashed. Fails only if a file cannot be read. *@out is borrowed. */
PVG_API PVG_MUST_USE bool pvg_inventory_start(const pvg_inventory **out, pvg_check *check,
					      pvg_error **err);
/** In `check`: the same inventory, complete. */
PVG_API PVG_MUST_USE bool pvg_inventory_get(const pvg_inventory **out, pvg_check *check,
					    pvg_error **err);
/** Outside a gate: a complete inventory, for which nothing is hashed. */
PVG_API PVG_MUST_USE bool pvg_inventory_read(pvg_inventory **out, pvg_target *target,
					     pvg_error **err);
PVG_API void pvg_inventory_free(pvg_inventory *self);
PVG_DEFINE_AUTO(pvg_inventory, pvg_inventory_free)

/** The files that are in one of the known formats, pickles or pointers, ascending by path. The list
 *  lasts until the inventory is completed or freed, and the items until it is freed. */
PVG_API const struct pvg_inventory_item *const *pvg_inventory_items(size_t *count,
								    const pvg_inventory *self);
/** The item of @file, or NULL. */
PVG_API const struct pvg_inventory_item *pvg_inventory_find(const pvg_inventory *self,
							    const pvg_file *file);

#endif
