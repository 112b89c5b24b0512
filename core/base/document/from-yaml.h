/* YAML 1.2 as JSON text, so that one parser and one canonicaliser serve both. */
#pragma once

#include <glib.h>
#include <provgate/base.h>

/** Appends to @json, with no final NUL, the one document in the UTF-8 @text. Each key and value
 *  keeps its line. Fails with PVG_EINVALID, and the line, on bad YAML and on what JSON
 *  cannot say. */
PVG_MUST_USE bool pvg_yaml_to_json(GString *json, const char *text, size_t length, pvg_error **err);

/** Appends the JSON for an unquoted scalar that the core schema types as null, a boolean or a
 *  number. Appends nothing for a string. @text ends with NUL. */
PVG_MUST_USE bool pvg_yaml_resolve(GString *json, const char *text, pvg_error **err);

/** Adds to the object that @json ends with, from @from on, each member of @merged whose key it
 *  lacks. @merged is an object, or an array of objects of which the earlier win. */
PVG_MUST_USE bool pvg_yaml_merge(GString *json, size_t from, const GString *merged,
				 pvg_error **err);
