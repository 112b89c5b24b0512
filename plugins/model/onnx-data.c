/* Checks that the files which hold an ONNX model's external data are there, and long enough. */
#include <inttypes.h>

#include "model.h"

/* @reported has the locations that already have a finding. */
static void check_tensor(model *self, const pvg_file *graph, const struct pvg_onnx_tensor *entry,
			 json_object *reported)
{
	const struct pvg_tensor *tensor = &entry->tensor;
	const char *name = basename(graph->path);
	g_autofree char *base = model_base_of(graph->path);
	/* ONNX allows no way out of the model's own directory. */
	g_autofree char *inside = model_join("", entry->location);
	g_autofree char *path = inside && *inside ? g_strconcat(base, inside, NULL) : NULL;
	const pvg_file *file = path ? model_resolve(NULL, self->target, "", path) : NULL;
	const struct pvg_inventory_item *item =
		file ? pvg_inventory_find(self->inventory, file) : NULL;
	struct pvg_finding finding = { .path = path };

	if (!path) {
		finding =
			(struct pvg_finding){ .code = "onnx_data_outside",
					      .path = graph->path,
					      .hint = "export the model with its data beside it" };
		model_report(self, self->structure, finding,
			     "has the tensor %.300s in `%.300s`, which is no file within its "
			     "directory",
			     tensor->name, entry->location);
	} else if (!file) {
		finding.code = "onnx_data_missing";
		finding.hint = pvg_target_is_file(self->target)
				       ? "give the directory that has both files"
				       : "copy or download it too, and do not exclude it";
		model_report(self, self->structure, finding,
			     "is missing, though %s has its tensor %.300s there", name,
			     tensor->name);
	} else if (tensor->offset + tensor->size > file->size && !(item && item->pointer)) {
		finding.code = "onnx_data_short";
		finding.hint = "copy or download the file again";
		model_report(self, self->structure, finding,
			     "is cut short: it has %" PRIu64 " bytes, but the tensor %.300s of %s "
			     "ends at %" PRIu64,
			     file->size, tensor->name, name, tensor->offset + tensor->size);
	} else {
		return;
	}
	pvg_json_set(reported, entry->location, NULL);
}

void onnx_check_data(model *self)
{
	size_t count;
	const struct pvg_inventory_item *const *items =
		pvg_inventory_items(&count, self->inventory);

	for (size_t i = 0; i < count; i++) {
		const pvg_onnx *graph = items[i]->onnx;
		PVG_AUTO(json_object) reported = graph ? json_object_new_object() : NULL;

		for (size_t j = 0; graph && j < graph->count; j++)
			if (graph->tensors[j].location &&
			    !json_object_object_get_ex(reported, graph->tensors[j].location, NULL))
				check_tensor(self, items[i]->file, &graph->tensors[j], reported);
	}
}
