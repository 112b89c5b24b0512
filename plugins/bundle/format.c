/* The tables behind format.h. */
#include "format.h"

#include <string.h>

static bool check_cursor(json_object *cursor, pvg_error **err)
{
	return json_object_is_type(cursor, json_type_int) || pvg_json_string(cursor, "") ||
	       pvg_fail(err, PVG_EINVALID, "a cursor must be an integer or a string");
}

static bool check_reason(json_object *reason, pvg_error **err)
{
	for (const char *c = json_object_get_string(reason); *c; c = g_utf8_next_char(c))
		if (!g_unichar_isspace(g_utf8_get_char(c)))
			return true;
	return pvg_fail(err, PVG_EINVALID, "an acknowledgement needs a reason that is not blank");
}

/* A name becomes one part of a place. */
bool check_label_names(json_object *label_sets, pvg_error **err)
{
	json_object_object_foreach(label_sets, name, unused) {
		(void)unused;
		bool plain = pvg_is_key(name);
		for (const char *c = name; plain && *c; c = g_utf8_next_char(c))
			plain = *c != '/' && !g_unichar_iscntrl(g_utf8_get_char(c));
		if (!plain) {
			pvg_error_set(err, PVG_EINVALID, "\"%s\" cannot name a label set", name);
			return pvg_hint(err, "choose a name that could be a file's, without `/`");
		}
	}
	return true;
}

const struct pvg_field cursor_shape = { .type = PVG_ANY, .check = check_cursor };
const struct pvg_field reason_shape = { .type = PVG_STRING, .check = check_reason };

static const struct pvg_field bundle_fields[] = {
	{ "type", PVG_STRING, .one_of = PVG_WORDS(BUNDLE_TYPE) },
	{ "checkpoint_fingerprint", PVG_DIGEST },
	{ "evidence_fingerprint", PVG_DIGEST, .optional = true },
	{ "dataset_fingerprint", PVG_DIGEST, .optional = true },
	{ "encoders_fingerprint", PVG_DIGEST, .optional = true },
	{ "tokenizer_version", PVG_STRING, .optional = true },
	{ "run_config_fingerprint", PVG_DIGEST, .optional = true },
	{ "eval_report_fingerprint", PVG_DIGEST },
	{ "acknowledged", PVG_OBJECT, .optional = true, .each = &reason_shape },
	{ NULL },
};

static const struct pin bundle_pins[] = {
	{ "checkpoint", "checkpoint_fingerprint", PIN_TREE },
	{ "evidence", "evidence_fingerprint", PIN_TREE },
	{ "dataset", "dataset_fingerprint", PIN_DATASET },
	{ "encoders", "encoders_fingerprint", PIN_TREE },
	{ "tokenizer_version", "tokenizer_version", PIN_VALUE },
	{ "run_config", "run_config_fingerprint", PIN_DOCUMENT },
	{ "eval_report", "eval_report_fingerprint", PIN_DOCUMENT },
	{ "acknowledged", "acknowledged", PIN_VALUE },
	{ NULL },
};

const struct format bundle_format = {
	"bundle",
	BUNDLE_TYPE,
	&(const struct pvg_field){ .type = PVG_OBJECT, .fields = bundle_fields },
	bundle_pins,
};

static const struct pvg_field dataset_fields[] = {
	{ "type", PVG_STRING, .one_of = PVG_WORDS(DATASET_TYPE) },
	{ "cursors", PVG_OBJECT, .optional = true, .each = &cursor_shape },
	{ "schema_contract_fingerprint", PVG_DIGEST, .optional = true },
	{ "leakage_policy_fingerprint", PVG_DIGEST, .optional = true },
	{ "label_set_fingerprints", PVG_OBJECT, .optional = true,
	  .each = &(const struct pvg_field){ .type = PVG_DIGEST }, .check = check_label_names },
	{ "data_fingerprint", PVG_DIGEST, .optional = true },
	{ NULL },
};

static const struct pin dataset_pins[] = {
	{ "cursors", "cursors", PIN_VALUE },
	{ "schema_contract", "schema_contract_fingerprint", PIN_DEFINITION },
	{ "leakage_policy", "leakage_policy_fingerprint", PIN_DEFINITION },
	{ "label_sets", "label_set_fingerprints", PIN_DEFINITIONS },
	{ "data", "data_fingerprint", PIN_TREE },
	{ NULL },
};

const struct format dataset_format = {
	"dataset",
	DATASET_TYPE,
	&(const struct pvg_field){ .type = PVG_OBJECT, .fields = dataset_fields },
	dataset_pins,
};

char *place_below(const char *parent, const char *name)
{
	return g_strconcat(parent, *parent ? "/" : "", name, NULL);
}

char *pointer_below(const char *parent, const char *key)
{
	g_autoptr(GString) step = g_string_new(key);
	g_string_replace(step, "~", "~0", 0);
	g_string_replace(step, "/", "~1", 0);
	return g_strconcat(parent, "/", step->str, NULL);
}

bool is_tree_text(const char *bytes, size_t length)
{
	static const char head[] = "{\"files\":[", tail[] = "],\"type\":\"" PVG_TREE_TYPE "\"}";
	return length > strlen(head) + strlen(tail) && memcmp(bytes, head, strlen(head)) == 0 &&
	       memcmp(bytes + length - strlen(tail), tail, strlen(tail)) == 0;
}
