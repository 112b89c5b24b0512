/* What holds for the tensors of any format. */
#include "tensors.h"

#include <glib.h>
#include <inttypes.h>
#include <provgate/shape.h>

static int by_span(const void *left, const void *right)
{
	const struct pvg_tensor *a = left, *b = right;

	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->size > b->size) - (a->size < b->size);
}

/* Writers list tensors as they lay them out, so this seldom has to sort. */
void tensors_order_by_span(struct pvg_tensor *tensors, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (by_span(&tensors[i - 1], &tensors[i]) > 0) {
			qsort(tensors, count, sizeof *tensors, by_span);
			return;
		}
	}
}

bool pvg_tensor_is_float(const struct pvg_tensor *tensor)
{
	return g_strv_contains(PVG_WORDS("F32", "F16", "BF16"), tensor->dtype);
}

bool pvg_tensor_is_ungathered(const struct pvg_tensor *tensor)
{
	/* An observer's min_val and max_val start so. */
	return !tensor->size && tensor->dimensions == 1 && !g_str_has_suffix(tensor->name, "_val");
}

char *pvg_tensor_shape_text(const struct pvg_tensor *tensor)
{
	enum { SHOWN = 16 };
	GString *text = g_string_new("[");

	for (size_t i = 0; i < MIN(tensor->dimensions, SHOWN); i++)
		g_string_append_printf(text, "%s%" PRIu64, i ? ", " : "", tensor->shape[i]);
	g_string_append(text, tensor->dimensions > SHOWN ? ", ...]" : "]");
	return g_string_free(text, false);
}
