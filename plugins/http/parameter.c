/* Keeps out of an input what only a local caller may set, and text that is not text. */
#include "parameter.h"

#include <glib.h>
#include <provgate/json.h>
#include <string.h>

const struct pvg_parameter *parameter_find(const struct pvg_operation *operation, const char *name)
{
	for (size_t i = 0; operation->parameters && operation->parameters[i]; i++) {
		const struct pvg_parameter *parameter = operation->parameters[i];

		if (strcmp(parameter->name, name) == 0)
			return parameter->local || parameter->hidden ? NULL : parameter;
	}
	return NULL;
}

bool parameter_check_text(const struct pvg_operation *operation, const char *name, const char *text,
			  size_t length, pvg_error **err)
{
	if (g_utf8_validate_len(text, length, NULL))
		return true;
	const struct pvg_parameter *parameter = parameter_find(operation, name);
	pvg_error_set(err, PVG_EINVALID, "`%s` is not UTF-8, or holds U+0000", name);
	return parameter && parameter->positional && pvg_named(err, PARAMETER_BAD_TEXT);
}

bool parameter_set_text(json_object *input, const struct pvg_operation *operation, const char *name,
			const char *text, size_t length, pvg_error **err)
{
	if (!parameter_check_text(operation, name, text, length, err))
		return false;
	pvg_json_set(input, name, json_object_new_string_len(text, (int)length));
	return true;
}
