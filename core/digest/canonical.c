/* A JSON value's canonical text, with its fingerprint. */
#include "../json/canonical.h"

#include <glib.h>
#include <provgate/json.h>

bool pvg_json_canonical(char **text, size_t *length, pvg_digest *fingerprint, pvg_context *context,
			json_object *value, pvg_error **err)
{
	size_t size = 0;
	g_autofree char *canonical = pvg_json_print_canonical(&size, value, err);

	if (!canonical)
		return false;
	if (fingerprint)
		*fingerprint = pvg_sha256(context, canonical, size);
	if (length)
		*length = size;
	if (text)
		*text = pvg_steal(&canonical);
	return true;
}
