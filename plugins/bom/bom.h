/* A CycloneDX 1.6 ML-BOM, made of a target's files and of the facts that its verifiers publish. */
#pragma once

#include <glib.h>
#include <provgate.h>

/** The member @name of @parent, which is made if it is not there. So no empty one is left behind by
 *  a writer that had nothing to add. */
json_object *object_at(json_object *parent, const char *name);
json_object *array_at(json_object *parent, const char *name);
/** Appends a new object to that array. */
json_object *add_element(json_object *parent, const char *name);
void add_hash(json_object *component, const pvg_digest *digest);
/** Adds `provgate:@name`, if @value is a string, a number or a boolean. */
void add_property(json_object *component, const char *name, json_object *value);
/** The strings of the fact @name, which may be one or a list. Free the list, not the strings. */
const char **fact_strings(json_object *facts, const char *name);

/* Each adds to the model's component what the @facts give. */

void describe_model(json_object *model, json_object *facts);
void describe_licenses(json_object *model, json_object *facts);
PVG_MUST_USE bool describe_metrics(json_object *model, json_object *facts, const pvg_target *target,
				   pvg_error **err);
