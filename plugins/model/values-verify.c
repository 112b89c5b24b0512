/* model.values: judges what the scan has found by the tensors' names. Sound models hold Inf in
 * masks and bounds, and zeros nearly anywhere, so only some names count. */
#include "model.h"
#include "values.h"

#define KEPT_AS "model.values"
#define NAMES_SHOWN 3
#define DIVERGED \
	"training diverged or a conversion overflowed: use an earlier checkpoint, or a wider type"

enum fault {
	NO_FAULT,
	NAN_WEIGHTS,
	NAN_PARAMETER,
	BAD_LORA,
	BAD_SCALE,
	NAN_OTHER,
	INF_WEIGHTS,
	FAULTS
};

static const struct wording {
	const char *code, *found;
	bool warning;
} wordings[FAULTS] = {
	[NAN_WEIGHTS] = { "nan", "" },
	[NAN_PARAMETER] = { "nan_in_parameter", "" },
	[BAD_LORA] = { "lora_not_finite", "" },
	[BAD_SCALE] = { "scale_not_finite", " as a block's scale" },
	[NAN_OTHER] = { "nan_outside_weights", "", true },
	[INF_WEIGHTS] = { "inf", "", true },
};

/* A LoRA's product is zero if either half is. The second starts as zero. */
enum { FIRST_HALF, SECOND_HALF, OTHER_FACTOR, NO_FACTOR };

static unsigned factor_of(const char *name)
{
	static const struct {
		const char *ending;
		unsigned factor;
	} factors[] = {
		{ "_A", FIRST_HALF },
		{ "_B", SECOND_HALF },
		{ "_a", FIRST_HALF },
		{ "_b", SECOND_HALF },
		{ "_embedding_B", FIRST_HALF },
		{ "_embedding_A", SECOND_HALF },
		{ "_down", FIRST_HALF },
		{ "_up", SECOND_HALF },
		{ ".down", FIRST_HALF },
		{ ".up", SECOND_HALF },
		{ "_linear_layer.down", FIRST_HALF },
		{ "_linear_layer.up", SECOND_HALF },
		{ "_E", OTHER_FACTOR },
		{ "_mid", OTHER_FACTOR },
		{ "_magnitude_vector", OTHER_FACTOR },
	};

	for (const char *at = name; (at = strstr(at, "lora"));) {
		at += strlen("lora");
		for (size_t i = 0; i < G_N_ELEMENTS(factors); i++) {
			const size_t length = strlen(factors[i].ending);

			if (!strncmp(at, factors[i].ending, length) &&
			    (!at[length] || at[length] == '.'))
				return factors[i].factor;
		}
	}
	return NO_FACTOR;
}

struct judging {
	pvg_check *check;
	const pvg_inventory *inventory;
	size_t data_files; /* of ONNX models */
	GTree *packed;	   /* the names of bitsandbytes' weights; made when first needed */
};

/* bitsandbytes may type its packed bits as floats. Their scales can be in another shard. */
static bool is_packed(struct judging *self, const char *name)
{
	if (!self->packed) {
		size_t count;
		const struct pvg_inventory_item *const *items =
			pvg_inventory_items(&count, self->inventory);

		self->packed = g_tree_new_full(model_compare_texts, NULL, g_free, NULL);
		for (size_t i = 0; i < count; i++) {
			const pvg_safetensors *header = items[i]->safetensors;

			for (size_t j = 0; header && j < header->count; j++) {
				const char *other = header->tensors[j].name;
				const char *end =
					g_str_has_suffix(other, ".absmax")
						? strrchr(other, '.')
						: strstr(other, ".quant_state.bitsandbytes");

				if (end)
					g_tree_insert(self->packed,
						      g_strndup(other, (size_t)(end - other)),
						      NULL);
			}
		}
	}
	return g_tree_lookup_node(self->packed, name) != NULL;
}

/* Every weight of its block is multiplied by such a number. */
static bool is_scale(const char *name)
{
	return g_str_has_suffix(name, ".weight_scale") ||
	       g_str_has_suffix(name, ".weight_scale_inv") || g_str_has_suffix(name, ".scales");
}

/* Weights that are not named so: fused experts, attention's `in_proj_weight`, what torch exports to
 * ONNX for a linear layer, all that PEFT saves, and kohya's factors and `alpha`. */
static bool is_parameter(const struct pvg_tensor *tensor)
{
	static const char *const pieces[] = { ".experts.", "in_proj_weight", "onnx::MatMul_",
					      "onnx::Conv_" };

	for (size_t i = 0; tensor->dimensions >= 2 && i < G_N_ELEMENTS(pieces); i++)
		if (strstr(tensor->name, pieces[i]))
			return true;
	if (tensor->file && g_str_equal(basename(tensor->file->path), PVG_ADAPTER_WEIGHTS))
		return true;
	for (const char *const *piece = PVG_WORDS(".hada_", ".lokr_", ".oft_"); *piece; piece++)
		if (strstr(tensor->name, *piece))
			return true;
	return !tensor->dimensions && g_str_has_suffix(tensor->name, ".alpha");
}

static enum fault fault_of(struct judging *self, const struct scanned_tensor *scanned)
{
	const struct pvg_tensor *tensor = scanned->tensor;

	if (!(scanned->found & (HAS_NAN | HAS_INF)))
		return NO_FAULT;
	if (scanned->blocks || is_scale(tensor->name))
		return BAD_SCALE;
	if (factor_of(tensor->name) != NO_FACTOR)
		return BAD_LORA;
	const bool weights =
		g_str_has_suffix(tensor->name, ".weight") || g_str_equal(tensor->name, "weight");
	if (tensor->dimensions == 2 && tensor->shape[1] == 1 && is_packed(self, tensor->name))
		return NO_FAULT;
	if (!(scanned->found & HAS_NAN))
		return weights ? INF_WEIGHTS : NO_FAULT;
	if (weights)
		return NAN_WEIGHTS;
	return is_parameter(tensor) ? NAN_PARAMETER : NAN_OTHER;
}

static void report_fault(struct judging *self, const value_scan *scan, enum fault fault)
{
	g_autoptr(GString) names = g_string_new(NULL);
	unsigned found = 0;
	size_t count = 0;

	for (guint i = 0; i < scan->tensors->len; i++) {
		const struct scanned_tensor *scanned =
			&g_array_index(scan->tensors, struct scanned_tensor, i);

		if (fault_of(self, scanned) != fault)
			continue;
		found |= scanned->found & HAS_NAN ? HAS_NAN : HAS_INF;
		if (count++ < NAMES_SHOWN)
			g_string_append_printf(names, "%s%.300s", count > 1 ? ", " : "",
					       scanned->tensor->name);
	}
	if (!count)
		return;
	if (count > NAMES_SHOWN)
		g_string_append_printf(names, " and %zu more", count - NAMES_SHOWN);
	const struct pvg_finding finding = { .code = wordings[fault].code,
					     .path = scan->file->path,
					     .hint = DIVERGED,
					     .warning = wordings[fault].warning };
	const char *what = found == HAS_INF ? "Inf" : "NaN";
	pvg_check_report(self->check, &finding, "has %s%s%s in the tensor%s %s", what,
			 found == (HAS_NAN | HAS_INF) ? " or Inf" : "", wordings[fault].found,
			 count > 1 ? "s" : "", names->str);
}

/* An ONNX graph may have other weights, which are not scanned. And it may give each tensor a file
 * of its own, a mask or a first state too. */
static bool is_part_of_graph(const struct judging *self, const value_scan *scan)
{
	const struct pvg_inventory_item *item = pvg_inventory_find(self->inventory, scan->file);

	return item ? item->onnx != NULL : scan->tensors->len == 1 && self->data_files > 1;
}

static void report_zeros(const struct judging *self, const value_scan *scan)
{
	const char *example[NO_FACTOR + 1] = { 0 }, *matrix = NULL;
	bool alive[NO_FACTOR + 1] = { false }, any_alive = false;

	for (guint i = 0; i < scan->tensors->len; i++) {
		const struct scanned_tensor *scanned =
			&g_array_index(scan->tensors, struct scanned_tensor, i);
		const unsigned factor = factor_of(scanned->tensor->name);

		if (!example[factor])
			example[factor] = scanned->tensor->name;
		if (!matrix && scanned->tensor->dimensions >= 2)
			matrix = scanned->tensor->name;
		alive[factor] |= (scanned->found & HAS_NON_ZERO) != 0;
		any_alive |= alive[factor];
	}
	/* One shard may hold just the tower that training never reached. */
	const bool shard = pvg_weights_shard_numbers(NULL, scan->file->path) != NULL;
	const unsigned half =
		example[SECOND_HALF] && !alive[SECOND_HALF] ? SECOND_HALF : FIRST_HALF;
	struct pvg_finding finding = { .path = scan->file->path, .warning = true };

	if (example[half] && !alive[half] && !shard) {
		finding.code = "lora_zero";
		finding.hint = "save the adapter after training, and check that its parameters had "
			       "gradients";
		pvg_check_report(self->check, &finding,
				 "every LoRA %s half is zero, so the adapter changes nothing; the "
				 "first is %.300s",
				 half == SECOND_HALF ? "B" : "A", example[half]);
	} else if (matrix && !any_alive && !is_part_of_graph(self, scan)) {
		finding.code = "all_zero";
		finding.hint = "save or download the weights again";
		pvg_check_report(self->check, &finding,
				 "every value is zero, as in the tensor %.300s", matrix);
	}
}

struct scans {
	GPtrArray *list;
	GHashTable *by_file;
};

static void free_scans(void *data)
{
	struct scans *scans = data;

	g_ptr_array_unref(scans->list);
	g_hash_table_unref(scans->by_file);
	g_free(scans);
}

static value_scan *scan_of(struct scans *scans, const pvg_file *file)
{
	value_scan *scan = g_hash_table_lookup(scans->by_file, file);

	if (!scan) {
		scan = value_scan_new(file);
		g_hash_table_insert(scans->by_file, (void *)file, scan);
		g_ptr_array_add(scans->list, scan);
	}
	return scan;
}

static void add_onnx(struct scans *scans, const pvg_target *target,
		     const struct pvg_inventory_item *item)
{
	g_autofree char *base = model_base_of(item->file->path);

	for (size_t i = 0; i < item->onnx->count; i++) {
		const struct pvg_onnx_tensor *entry = &item->onnx->tensors[i];
		const pvg_file *file = entry->location
					       ? model_resolve(NULL, target, base, entry->location)
					       : item->file;

		if (file && entry->initializer)
			value_scan_add(scan_of(scans, file), &entry->tensor);
	}
}

static bool claim_values(pvg_check *check, pvg_error **err)
{
	const pvg_inventory *inventory;
	size_t count;

	if (!pvg_inventory_start(&inventory, check, err))
		return false;
	struct scans *scans = g_new(struct scans, 1);
	*scans = (struct scans){ g_ptr_array_new_with_free_func((GDestroyNotify)value_scan_free),
				 g_hash_table_new(NULL, NULL) };
	pvg_check_keep(check, KEPT_AS, scans, free_scans);

	const struct pvg_inventory_item *const *items = pvg_inventory_items(&count, inventory);
	for (size_t i = 0; i < count; i++) {
		const pvg_safetensors *header = items[i]->safetensors;
		const pvg_gguf *gguf = items[i]->gguf;
		value_scan *scan = header || gguf ? scan_of(scans, items[i]->file) : NULL;

		for (size_t j = 0; header && j < header->count; j++)
			value_scan_add(scan, header->by_offset[j]);
		if (gguf)
			scan->big_endian = gguf->big_endian;
		for (size_t j = 0; gguf && j < gguf->count; j++)
			value_scan_add(scan, &gguf->tensors[j]);
		if (items[i]->onnx)
			add_onnx(scans, pvg_check_target(check), items[i]);
	}
	for (guint i = 0; i < scans->list->len; i++) {
		value_scan *scan = scans->list->pdata[i];

		value_scan_start(scan);
		pvg_check_want(check, scan->file, NULL);
	}
	if (!scans->list->len)
		pvg_check_absent(check);
	return true;
}

static bool is_finite(const value_scan *scan)
{
	for (guint i = 0; i < scan->tensors->len; i++)
		if (g_array_index(scan->tensors, struct scanned_tensor, i).found &
		    (HAS_NAN | HAS_INF))
			return false;
	return true;
}

static bool check_values(pvg_check *check, pvg_error **err)
{
	const struct scans *scans = pvg_check_kept(check, KEPT_AS);
	struct judging judging = { check };

	if (!pvg_inventory_get(&judging.inventory, check, err))
		return false;
	for (guint i = 0; i < scans->list->len; i++)
		judging.data_files += !pvg_inventory_find(
			judging.inventory, ((const value_scan *)scans->list->pdata[i])->file);
	for (guint i = 0; i < scans->list->len; i++) {
		const bool finite = is_finite(scans->list->pdata[i]);

		for (enum fault fault = NAN_WEIGHTS; !finite && fault < FAULTS; fault++)
			report_fault(&judging, scans->list->pdata[i], fault);
		report_zeros(&judging, scans->list->pdata[i]);
	}
	g_clear_pointer(&judging.packed, g_tree_unref);
	return true;
}

const struct pvg_verifier values_verifier = {
	.size = sizeof values_verifier,
	.id = "model.values",
	.description = "the weights hold no NaN or Inf, and are not all zero",
	.claim = claim_values,
	.check = check_values,
	.added_codes = PVG_WORDS("nan_in_parameter"),
	.refuses_recording = PVG_WORDS("*"),
};
