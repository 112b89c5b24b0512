/* Checks that an envelope's adapter is a LoRA that Kiln can load onto the exported model. */
#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>
#include <provgate/shape.h>

#include "handoff.h"

#define MAX_HEADER (UINT64_C(16) << 20)
#define MAX_CONFIG (UINT64_C(1) << 20)

enum layer_kind { ANY_LAYER, FULL, LINEAR };
enum width {
	HIDDEN,
	QUERY,
	GATED_QUERY,
	KEY_VALUE,
	LINEAR_QKV,
	LINEAR_VALUE,
	INTERMEDIATE,
	WIDTHS
};

static const struct module {
	const char *name;
	enum layer_kind layer;
	enum width in, out;
} modules[] = {
	{ "q_proj", FULL, HIDDEN, GATED_QUERY },
	{ "k_proj", FULL, HIDDEN, KEY_VALUE },
	{ "v_proj", FULL, HIDDEN, KEY_VALUE },
	{ "o_proj", FULL, QUERY, HIDDEN },
	{ "in_proj_qkv", LINEAR, HIDDEN, LINEAR_QKV },
	{ "in_proj_z", LINEAR, HIDDEN, LINEAR_VALUE },
	{ "out_proj", LINEAR, LINEAR_VALUE, HIDDEN },
	{ "gate_proj", ANY_LAYER, HIDDEN, INTERMEDIATE },
	{ "up_proj", ANY_LAYER, HIDDEN, INTERMEDIATE },
	{ "down_proj", ANY_LAYER, INTERMEDIATE, HIDDEN },
};

/* So small that no width overflows. */
#define DIMENSION PVG_U64, .max = 1 << 30

static const struct pvg_field model_fields[] = {
	{ "hidden_size", DIMENSION },
	{ "intermediate_size", DIMENSION },
	{ "num_layers", DIMENSION },
	{ "full_attention_interval", DIMENSION, .min = 1 },
	{ "num_attention_heads", DIMENSION },
	{ "num_kv_heads", DIMENSION },
	{ "head_dim", DIMENSION },
	{ "attn_output_gate", PVG_BOOL, .optional = true },
	{ "linear_num_key_heads", DIMENSION },
	{ "linear_key_head_dim", DIMENSION },
	{ "linear_num_value_heads", DIMENSION },
	{ "linear_value_head_dim", DIMENSION },
	{ NULL },
};

static const struct pvg_field config_fields[] = {
	{ "r", PVG_U64, .min = 1 },
	{ "lora_alpha", PVG_NUMBER },
	{ "task_type", PVG_STRING, .optional = true, .one_of = PVG_WORDS("CAUSAL_LM") },
	{ "target_modules", PVG_ARRAY, .min = 1,
	  .each = &(const struct pvg_field){ .type = PVG_STRING } },
	{ NULL },
};

struct peft {
	uint64_t widths[WIDTHS], layers, interval, rank;
	uint32_t targeted, found; /* a bit for each module */
};

/* Where a tensor belongs, as its name says. */
struct site {
	bool draft, is_b;
	uint64_t layer;
	const struct module *module;
};

static const struct module *find_module(const char *name)
{
	for (size_t i = 0; name && i < G_N_ELEMENTS(modules); i++)
		if (g_str_equal(modules[i].name, name))
			return &modules[i];
	return NULL;
}

static uint64_t number(json_object *object, const char *name)
{
	uint64_t value = 0;

	pvg_json_u64(&value, object, name);
	return value;
}

static bool read_json(json_object **out, const handoff *self, const char *path,
		      const struct pvg_field *fields, pvg_error **err)
{
	const struct pvg_field shape = { .type = PVG_OBJECT, .open = true, .fields = fields };
	const pvg_file *file = handoff_find(self, path, err);

	return file && pvg_file_json(out, file, MAX_CONFIG, PVG_JSON_BOUNDED, err) &&
	       pvg_shape_check(*out, &shape, err);
}

static bool read_model(struct peft *peft, const handoff *self, pvg_error **err)
{
	PVG_AUTO(json_object) model = NULL;
	uint64_t *widths = peft->widths;

	if (!read_json(&model, self, MODEL_CONFIG, model_fields, err))
		return false;
	peft->layers = number(model, "num_layers");
	peft->interval = number(model, "full_attention_interval");
	widths[HIDDEN] = number(model, "hidden_size");
	widths[INTERMEDIATE] = number(model, "intermediate_size");
	widths[QUERY] = number(model, "num_attention_heads") * number(model, "head_dim");
	widths[GATED_QUERY] = widths[QUERY] * (pvg_json_true(model, "attn_output_gate") ? 2 : 1);
	widths[KEY_VALUE] = number(model, "num_kv_heads") * number(model, "head_dim");
	widths[LINEAR_VALUE] =
		number(model, "linear_num_value_heads") * number(model, "linear_value_head_dim");
	widths[LINEAR_QKV] =
		2 * number(model, "linear_num_key_heads") * number(model, "linear_key_head_dim") +
		widths[LINEAR_VALUE];
	return true;
}

static bool read_config(struct peft *peft, const handoff *self, pvg_error **err)
{
	PVG_AUTO(json_object) config = NULL;
	double alpha;

	if (!read_json(&config, self, PVG_ADAPTER_CONFIG, config_fields, err))
		return false;
	if (!pvg_lora_alpha(&alpha, config))
		return pvg_fail(err, PVG_EINVALID,
				"lora_alpha must be above 0, and finite as an f32");
	peft->rank = number(config, "r");

	json_object *targets = pvg_json_get(config, "target_modules");
	for (size_t i = 0; i < pvg_json_count(targets); i++) {
		json_object *name = pvg_json_at(targets, i);
		const struct module *module = find_module(pvg_json_string(name, ""));

		if (!module || peft->targeted >> (module - modules) & 1)
			return pvg_fail(err, PVG_EINVALID, "target_modules: \"%.80s\" is %s",
					json_object_get_string(name),
					module ? "repeated" : "no module that Kiln adapts");
		peft->targeted |= 1u << (module - modules);
	}
	return true;
}

static bool parse_name(struct site *site, const char *name)
{
	g_auto(GStrv) parts = g_strsplit(name, ".", -1);
	size_t count = g_strv_length(parts), layers = count;

	for (size_t i = 0; i < count; i++) {
		if (g_str_equal(parts[i], "layers") && layers < count)
			return false;
		if (g_str_equal(parts[i], "layers"))
			layers = i;
		site->draft |= layers == count && g_str_equal(parts[i], "mtp");
	}
	if (layers + 6 > count || !g_str_equal(parts[count - 1], "weight"))
		return false;
	site->is_b = g_str_equal(parts[count - 2], "lora_B");
	site->module = find_module(parts[count - 3]);
	return (site->is_b || g_str_equal(parts[count - 2], "lora_A")) &&
	       g_ascii_string_to_unsigned(parts[layers + 1], 10, 0, UINT64_MAX, &site->layer, NULL);
}

static bool check_site(struct site *site, const struct peft *peft, const char *name,
		       pvg_error **err)
{
	if (!parse_name(site, name))
		return pvg_fail(err, PVG_EINVALID,
				"the name is not like layers.N.BLOCK.MODULE.lora_A.weight");
	if (!site->module)
		return pvg_fail(err, PVG_EINVALID, "it is of no module that Kiln adapts");
	if (site->layer >= (site->draft ? 1 : peft->layers))
		return pvg_fail(err, PVG_EINVALID, "the %s has no such layer",
				site->draft ? "draft block" : "model");

	bool full = site->draft || (site->layer + 1) % peft->interval == 0;
	if (site->module->layer == (full ? LINEAR : FULL))
		return pvg_fail(err, PVG_EINVALID, "a %s attention layer has no %s",
				full ? "full" : "linear", site->module->name);
	return true;
}

static bool check_shape(const struct pvg_tensor *tensor, const struct site *site,
			const struct peft *peft, pvg_error **err)
{
	uint64_t rows = site->is_b ? peft->widths[site->module->out] : peft->rank;
	uint64_t columns = site->is_b ? peft->rank : peft->widths[site->module->in];

	if (!pvg_tensor_is_float(tensor))
		return pvg_fail(err, PVG_EINVALID, "its dtype is %s, not F32, F16 or BF16",
				tensor->dtype);
	if (tensor->dimensions == 2 && tensor->shape[0] == rows && tensor->shape[1] == columns)
		return true;

	g_autofree char *shape = pvg_tensor_shape_text(tensor);
	return pvg_fail(err, PVG_EINVALID,
			"its shape is %s, but the model and rank %" PRIu64 " give [%" PRIu64
			", %" PRIu64 "]",
			shape, peft->rank, rows, columns);
}

static char *site_key(const struct site *site, bool is_b)
{
	return g_strdup_printf("%d %d %" PRIu64 " %s", is_b, site->draft, site->layer,
			       site->module->name);
}

static bool place_tensor(struct site *site, GHashTable *placed, const struct pvg_tensor *tensor,
			 struct peft *peft, pvg_error **err)
{
	if (!check_site(site, peft, tensor->name, err) || !check_shape(tensor, site, peft, err))
		return false;
	peft->found |= 1u << (site->module - modules);
	return g_hash_table_insert(placed, site_key(site, site->is_b), (void *)tensor) ||
	       pvg_fail(err, PVG_EINVALID, "another tensor is this half of the same module");
}

static bool check_partner(const struct site *site, GHashTable *placed,
			  const struct pvg_tensor *tensor, pvg_error **err)
{
	g_autofree char *key = site_key(site, !site->is_b);
	const struct pvg_tensor *partner = g_hash_table_lookup(placed, key);
	const char *half = site->is_b ? "lora_A" : "lora_B";

	if (!partner)
		return pvg_fail(err, PVG_EINVALID, "it has no %s", half);
	return g_str_equal(partner->dtype, tensor->dtype) ||
	       pvg_fail(err, PVG_EINVALID, "it is %s, but its %s is %s", tensor->dtype, half,
			partner->dtype);
}

static bool check_weights(struct peft *peft, const handoff *self, pvg_error **err)
{
	g_autoptr(GHashTable) placed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const pvg_file *file = handoff_find(self, PVG_ADAPTER_WEIGHTS, err);
	PVG_AUTO(pvg_safetensors) header = NULL;

	if (!file || !pvg_safetensors_read(&header, file, err))
		return false;
	if (header->header_size > MAX_HEADER)
		return pvg_fail(err, PVG_EINVALID, "the header is larger than 16 MiB");

	g_autofree struct site *sites = g_new0(struct site, header->count);
	for (size_t i = 0; i < header->count; i++)
		if (!place_tensor(&sites[i], placed, &header->tensors[i], peft, err))
			return pvg_prefix(err, "tensor %.300s: ", header->tensors[i].name);
	for (size_t i = 0; i < header->count; i++)
		if (!check_partner(&sites[i], placed, &header->tensors[i], err))
			return pvg_prefix(err, "tensor %.300s: ", header->tensors[i].name);
	return true;
}

static bool check_targets(const struct peft *peft, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(modules); i++) {
		bool targeted = peft->targeted >> i & 1;

		if (targeted != (peft->found >> i & 1))
			return pvg_fail(err, PVG_EINVALID,
					"target_modules %s %s, but the weights have %s for it",
					targeted ? "names" : "lacks", modules[i].name,
					targeted ? "no tensor" : "tensors");
	}
	return true;
}

bool handoff_check_peft(const handoff *self, pvg_error **err)
{
	struct peft peft = { 0 };

	if (!read_model(&peft, self, err))
		return pvg_locate(err, MODEL_CONFIG, 0);
	if (!read_config(&peft, self, err))
		return pvg_locate(err, PVG_ADAPTER_CONFIG, 0);
	if (!check_weights(&peft, self, err))
		return pvg_locate(err, PVG_ADAPTER_WEIGHTS, 0);
	return check_targets(&peft, err) || pvg_locate(err, PVG_ADAPTER_CONFIG, 0);
}
