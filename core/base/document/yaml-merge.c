/* YAML's merge key, `<<`, applied to the JSON text that from-yaml.c wrote. In that text a key has
 * only one spelling. */
#include "from-yaml.h"

#include <provgate/scanner.h>

/* Reads the members of the object that @scanner has just opened. With @json, it appends those whose
 * key is not in @keys, on one line; without, it adds their keys to @keys. */
static bool read_members(GString *json, GHashTable *keys, struct pvg_scanner *scanner)
{
	for (struct pvg_token key; pvg_scanner_next(&key, scanner, NULL);) {
		if (key.kind != PVG_TOKEN_KEY)
			return true;
		if (!pvg_scanner_skip(NULL, scanner, NULL))
			break;

		g_autofree char *name = g_strndup(key.text, key.length);
		if (!json) {
			g_hash_table_add(keys, g_steal_pointer(&name));
		} else if (!g_hash_table_contains(keys, name)) {
			g_string_append(json, json->str[json->len - 1] == '{' ? "\"" : ",\"");
			for (const char *at = key.text; at < scanner->at; at++)
				if (*at != '\n')
					g_string_append_c(json, *at);
		}
	}
	return false;
}

/* The keys count only afterwards, so that one which is repeated stays so, and is refused. */
static bool merge_object(GString *json, GHashTable *keys, struct pvg_scanner *scanner)
{
	struct pvg_scanner again = *scanner;

	return read_members(json, keys, scanner) && read_members(NULL, keys, &again);
}

bool pvg_yaml_merge(GString *json, size_t from, const GString *merged, pvg_error **err)
{
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct pvg_scanner own, others;

	pvg_scanner_init(&own, json->str + from, json->len - from);
	/* Its fault stays in the text, for the reader of that to name. */
	if (!pvg_scanner_take(&own, PVG_TOKEN_OBJECT) || !read_members(NULL, keys, &own))
		return true;

	g_string_truncate(json, json->len - 1);
	pvg_scanner_init(&others, merged->str, merged->len);
	const bool several = pvg_scanner_take(&others, PVG_TOKEN_ARRAY);
	while (!pvg_scanner_take(&others, several ? PVG_TOKEN_ARRAY_END : PVG_TOKEN_END))
		if (!pvg_scanner_take(&others, PVG_TOKEN_OBJECT) ||
		    !merge_object(json, keys, &others))
			return pvg_fail(err, PVG_EINVALID,
					"`<<` needs a valid mapping to merge, or a list of them");
	g_string_append_c(json, '}');
	return true;
}
