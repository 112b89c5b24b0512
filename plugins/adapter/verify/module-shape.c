/* The inputs and outputs of a base model's module, however its weight is packed. */
#include <provgate/json.h>

#include "modules.h"

#define MAX_QUANT_STATE 65536

struct packing {
	const module_index *index;
	const char *module; /* as the checkpoint names it */
	json_object *config;
};

static const struct pvg_tensor *member(const struct packing *self, const char *name,
				       size_t dimensions)
{
	g_autofree char *whole = g_strconcat(self->module, ".", name, NULL);
	const struct pvg_tensor *tensor = module_index_tensor(self->index, whole);

	return tensor && tensor->dimensions >= dimensions ? tensor : NULL;
}

/* How many elements lie in @words of 32 bits; 0 if the config does not say. */
static uint64_t unpacked(const struct packing *self, uint64_t words)
{
	json_object *settings = pvg_json_get(self->config, "quantization")
					?: pvg_json_get(self->config, "quantization_config");
	uint64_t bits = 0;

	if (pvg_lora_sets(settings, "dynamic")) /* widths by a pattern of names */
		return 0;
	if (!pvg_json_u64(&bits, pvg_json_get(settings, self->module), "bits"))
		pvg_json_u64(&bits, settings, "bits");
	return bits ? words * 32 / bits : 0;
}

/* bitsandbytes keeps the shape of a 4-bit weight as JSON in a tensor of bytes. */
static struct module_shape read_quant_state(const struct pvg_tensor *state)
{
	g_autofree char *text = state->size <= MAX_QUANT_STATE ? g_malloc(state->size + 1) : NULL;
	PVG_AUTO(json_object) parsed = NULL;
	struct module_shape shape = { 0 };

	if (text && pvg_file_read(state->file, text, state->size, state->offset, NULL) &&
	    pvg_json_parse(&parsed, text, state->size, 0, NULL)) {
		pvg_json_u64(&shape.outputs, pvg_json_at(pvg_json_get(parsed, "shape"), 0), "");
		pvg_json_u64(&shape.inputs, pvg_json_at(pvg_json_get(parsed, "shape"), 1), "");
	}
	return shape;
}

/* compressed-tensors keeps it as two integers. */
static struct module_shape read_weight_shape(const struct pvg_tensor *tensor)
{
	uint64_t wide[2];
	uint32_t narrow[2];

	if (tensor->size == sizeof wide &&
	    pvg_file_read(tensor->file, wide, sizeof wide, tensor->offset, NULL))
		return (struct module_shape){ GUINT64_FROM_LE(wide[0]), GUINT64_FROM_LE(wide[1]) };
	if (tensor->size == sizeof narrow &&
	    pvg_file_read(tensor->file, narrow, sizeof narrow, tensor->offset, NULL))
		return (struct module_shape){ GUINT32_FROM_LE(narrow[0]),
					      GUINT32_FROM_LE(narrow[1]) };
	return (struct module_shape){ 0 };
}

static struct module_shape read_qweight(const struct packing *self, const uint64_t *packed)
{
	json_object *settings = pvg_json_get(self->config, "quantization_config");
	const char *version = pvg_json_string(settings, "version") ?: "gemm";

	if (pvg_json_is(settings, "quant_method", "gptq") &&
	    !pvg_json_is(settings, "checkpoint_format", "marlin"))
		return (struct module_shape){ packed[1], unpacked(self, packed[0]) };
	if (pvg_json_is(settings, "quant_method", "awq") && !g_ascii_strcasecmp(version, "gemm"))
		return (struct module_shape){ unpacked(self, packed[1]), packed[0] };
	return (struct module_shape){ 0 };
}

static struct module_shape read_weight(const struct packing *self, const struct pvg_tensor *weight)
{
	const uint64_t *last_two = weight->shape + weight->dimensions - 2;

	if (g_str_equal(weight->dtype, "U32") && member(self, "scales", 0)) /* MLX */
		return (struct module_shape){ last_two[0], unpacked(self, last_two[1]) };
	/* Eight-bit weights keep their shape. Any other integer may hold several. */
	if (strchr("UI", weight->dtype[0]) && !g_str_equal(weight->dtype, "I8"))
		return (struct module_shape){ 0 };
	return (struct module_shape){ weight->shape[0], weight->shape[1],
				      .convolution = weight->dimensions > 2 };
}

struct module_shape module_shape_read(const module_index *index, const struct pvg_tensor *any,
				      json_object *config)
{
	g_autofree char *module = module_of(any);
	const struct packing self = { index, module, config };
	const struct pvg_tensor *tensor;

	if ((tensor = member(&self, "weight.quant_state.bitsandbytes__nf4", 1)) ||
	    (tensor = member(&self, "weight.quant_state.bitsandbytes__fp4", 1)))
		return read_quant_state(tensor);
	if ((tensor = member(&self, "weight_shape", 1)))
		return read_weight_shape(tensor);
	if ((tensor = member(&self, "weight_packed", 2)) && g_str_equal(tensor->dtype, "U8"))
		return (struct module_shape){ tensor->shape[0], 2 * tensor->shape[1] }; /* NVFP4 */
	if ((tensor = member(&self, "qweight", 2)))
		return read_qweight(&self, tensor->shape);
	if ((tensor = member(&self, "weight", 2)))
		return read_weight(&self, tensor);
	return (struct module_shape){ 0 };
}
