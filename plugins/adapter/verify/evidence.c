/* Reads an adapter's files for the verifiers. Only what parsed is kept: a damaged file is read
 * again by each verifier that wants its error. */
#include "evidence.h"

#include <glib.h>
#include <provgate/json.h>

#include <provgate/formats/inventory.h>
#include <provgate/formats/weights.h>

#include "layouts.h"

#define SHOWN_MAX 160

static void release_json(void *value)
{
	json_object_put(value);
}

static void release_ingestion(void *receipt)
{
	pvg_ingestion_free(receipt);
}

static void release_header(void *header)
{
	pvg_safetensors_free(header);
}

static void release_pairs(void *pairs)
{
	pvg_lora_pairs_free(pairs);
}

bool evidence_blame(const char *path, pvg_error **err)
{
	if (err && (*err)->code == PVG_EINVALID && !(*err)->hint)
		pvg_error_hint(err, RESTORE_HINT);
	return pvg_locate(err, path, 0);
}

static bool read_receipt(json_object **out, pvg_check *check, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	pvg_ingestion *receipt;

	if (!pvg_file_view(&view, file, RECEIPT_MAX_SIZE, err) ||
	    !pvg_ingestion_parse(&receipt, pvg_check_context(check), view, RECEIPT_INGESTION, err))
		return false;
	pvg_check_keep(check, "adapter.ingestion", receipt, release_ingestion);
	*out = json_object_get(receipt->document);
	return true;
}

static bool read_object(json_object **out, pvg_check *check, const pvg_file *file, pvg_error **err)
{
	if (!pvg_weights_check_not_pointer(file, err))
		return false;
	if (g_str_equal(file->path, ADAPTER_RECEIPT))
		return read_receipt(out, check, file, err);
	return pvg_file_json(out, file, RECORD_MAX_SIZE, PVG_JSON_BOUNDED, err) &&
	       (json_object_is_type(*out, json_type_object) ||
		pvg_fail(err, PVG_EINVALID, "must be a JSON object"));
}

bool evidence_json(json_object **out, pvg_check *check, const char *path, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(pvg_check_target(check), path);
	g_autofree char *key = g_strconcat("adapter.", path, NULL);
	PVG_AUTO(json_object) value = NULL;

	*out = pvg_check_kept(check, key);
	if (*out || !file)
		return true;
	if (!read_object(&value, check, file, err))
		return evidence_blame(path, err);
	*out = pvg_steal(&value);
	pvg_check_keep(check, key, *out, release_json);
	return true;
}

const pvg_ingestion *evidence_ingestion(const pvg_check *check)
{
	return pvg_check_kept(check, "adapter.ingestion");
}

json_object *evidence_peek(pvg_check *check, const char *path)
{
	json_object *value;

	return evidence_json(&value, check, path, NULL) ? value : NULL;
}

const char *evidence_weights(pvg_check *check)
{
	return mlx_is_adapter(check) ? MLX_WEIGHTS : PVG_ADAPTER_WEIGHTS;
}

bool evidence_header_of(const pvg_safetensors **out, pvg_check *check, const pvg_file *file,
			pvg_error **err)
{
	g_autofree char *key = g_strconcat("adapter.header.", file->path, NULL);
	pvg_safetensors *header = pvg_check_kept(check, key);
	const pvg_inventory *inventory;

	/* Other verifiers have read the headers of the whole tree, but not under a subdirectory's
	 * paths. */
	if (!*pvg_check_place(check) && pvg_inventory_start(&inventory, check, NULL)) {
		const struct pvg_inventory_item *item = pvg_inventory_find(inventory, file);

		if (item && item->safetensors) {
			*out = item->safetensors;
			return true;
		}
	}
	if (!header) {
		if (!pvg_safetensors_read(&header, file, err))
			return false;
		pvg_check_keep(check, key, header, release_header);
	}
	*out = header;
	return true;
}

bool evidence_header(const pvg_safetensors **out, pvg_check *check, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(pvg_check_target(check), evidence_weights(check));

	if (!file) {
		pvg_error_set(err, PVG_EINVALID, "the adapter's weights are missing");
		return evidence_blame(evidence_weights(check), err);
	}
	return evidence_header_of(out, check, file, err);
}

bool evidence_pairs(const pvg_lora_pairs **out, pvg_check *check, pvg_error **err)
{
	pvg_lora_pairs *pairs = pvg_check_kept(check, "adapter.pairs");
	const pvg_safetensors *header;

	if (!pairs) {
		if (!evidence_header(&header, check, err) ||
		    !pvg_lora_pairs_in(&pairs, header,
				       mlx_is_adapter(check) ? PVG_LORA_MLX : PVG_LORA_PEFT, err))
			return evidence_blame(evidence_weights(check), err);
		pvg_check_keep(check, "adapter.pairs", pairs, release_pairs);
	}
	*out = pairs;
	return true;
}

bool evidence_has(const pvg_check *check, const char *path)
{
	return pvg_target_find(pvg_check_target(check), path);
}

bool evidence_is_lora(const pvg_check *check, json_object *config)
{
	return evidence_has(check, PVG_ADAPTER_MANIFEST) || !pvg_json_get(config, "peft_type") ||
	       pvg_json_is(config, "peft_type", "LORA");
}

void evidence_fact(pvg_check *check, const char *fact, json_object *document, const char *path)
{
	json_object *value = pvg_json_get(document, path);

	if (value && !pvg_json_is(value, "", ""))
		pvg_check_fact(check, fact, json_object_get(value));
}

static char *show(json_object *value)
{
	g_autofree char *text = pvg_json_print(NULL, value, 0);

	if (g_utf8_strlen(text, -1) <= SHOWN_MAX)
		return pvg_steal(&text);
	*g_utf8_offset_to_pointer(text, SHOWN_MAX) = '\0';
	return g_strconcat(text, "...", NULL);
}

void evidence_differs(pvg_check *check, const char *path, json_object *expected,
		      json_object *actual, const char *format, ...)
{
	g_autofree char *wanted = show(expected), *found = show(actual);
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	pvg_check_report(check,
			 &(struct pvg_finding){ .code = "records_differ",
						.path = path,
						.expected = wanted,
						.actual = found,
						.hint = "one of the two was edited after training; "
							"restore the files that training wrote" },
			 "%s", message);
}
