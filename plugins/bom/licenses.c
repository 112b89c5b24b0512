/* The licences that a model declares. */
#include "bom.h"

/* CycloneDX takes an `id` only in SPDX's spelling. These are the ones that model cards use, which
 * write them in lower case. Any other licence is given by its name. */
static const char *const spdx_ids[] = {
	"AFL-3.0",
	"AGPL-3.0",
	"Apache-2.0",
	"Artistic-2.0",
	"BSD-2-Clause",
	"BSD-3-Clause",
	"BSD-3-Clause-Clear",
	"BSL-1.0",
	"CC-BY-2.0",
	"CC-BY-2.5",
	"CC-BY-3.0",
	"CC-BY-4.0",
	"CC-BY-NC-2.0",
	"CC-BY-NC-3.0",
	"CC-BY-NC-4.0",
	"CC-BY-NC-ND-3.0",
	"CC-BY-NC-ND-4.0",
	"CC-BY-NC-SA-2.0",
	"CC-BY-NC-SA-3.0",
	"CC-BY-NC-SA-4.0",
	"CC-BY-ND-4.0",
	"CC-BY-SA-3.0",
	"CC-BY-SA-4.0",
	"CC0-1.0",
	"CDLA-Permissive-1.0",
	"CDLA-Permissive-2.0",
	"CDLA-Sharing-1.0",
	"ECL-2.0",
	"EPL-1.0",
	"EPL-2.0",
	"EUPL-1.1",
	"EUPL-1.2",
	"GPL-2.0",
	"GPL-3.0",
	"ISC",
	"LGPL-2.1",
	"LGPL-3.0",
	"MIT",
	"MPL-2.0",
	"MS-PL",
	"NCSA",
	"OSL-3.0",
	"Unlicense",
	"WTFPL",
	"Zlib",
};

static const char *spdx_id_of(const char *declared)
{
	for (size_t i = 0; i < G_N_ELEMENTS(spdx_ids); i++)
		if (g_ascii_strcasecmp(declared, spdx_ids[i]) == 0)
			return spdx_ids[i];
	return NULL;
}

void describe_licenses(json_object *model, json_object *facts)
{
	const char *own_name = pvg_json_string(facts, "model.license_name");
	const char *link = pvg_json_string(facts, "model.license_link");
	g_autofree const char **declared = fact_strings(facts, "model.license");
	for (const char *const *each = *declared ? declared : PVG_WORDS(own_name); *each; each++) {
		json_object *license = object_at(add_element(model, "licenses"), "license");
		const char *id = spdx_id_of(*each);
		if (id)
			pvg_json_set_string(license, "id", id);
		else
			pvg_json_set_string(license, "name",
					    own_name && g_str_equal(*each, "other") ? own_name
										    : *each);
		pvg_json_set_string(license, "acknowledgement", "declared");
		if (!link)
			continue;
		g_autofree char *url = g_uri_escape_string(link, ":/?#@!$&'()*+,;=%", false);
		pvg_json_set_string(license, "url", url);
	}
}
