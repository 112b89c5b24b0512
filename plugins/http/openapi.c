/* Makes the OpenAPI 3.1 document from the route table, so that the two cannot differ. */
#include "guard.h"
#include "input.h"
#include "operations.h"
#include "reply.h"

#include <provgate/json.h>
#include <string.h>

static const char *const type_names[] = {
	[PVG_ANY] = NULL,	 [PVG_STRING] = "string", [PVG_DIGEST] = "string",
	[PVG_BOOL] = "boolean",	 [PVG_U64] = "integer",	  [PVG_I64] = "integer",
	[PVG_NUMBER] = "number", [PVG_OBJECT] = "object", [PVG_ARRAY] = "array",
};

static const struct pvg_field any_string = { .type = PVG_STRING };
static const struct pvg_field any_object = { .type = PVG_OBJECT };

static const struct pvg_field parameter_shapes[] = {
	[PVG_TEXT] = { .type = PVG_STRING },
	[PVG_FLAG] = { .type = PVG_BOOL },
	[PVG_COUNT] = { .type = PVG_U64 },
	[PVG_LIST] = { .type = PVG_ARRAY, .each = &any_string },
	[PVG_VALUE] = { .type = PVG_ANY },
};

static const struct pvg_field error_members[] = {
	{ "code", PVG_STRING },
	{ "message", PVG_STRING },
	{ "hint", PVG_STRING },
	{ 0 },
};
static const struct pvg_field error_body[] = {
	{ "error", PVG_OBJECT, .fields = error_members },
	{ 0 },
};

/* The member @key of @parent, which is made if it is absent. */
static json_object *object_at(json_object *parent, const char *key)
{
	return json_object_object_get(parent, key)
		       ?: pvg_json_set(parent, key, json_object_new_object());
}

static json_object *array_at(json_object *parent, const char *key)
{
	return json_object_object_get(parent, key)
		       ?: pvg_json_set(parent, key, json_object_new_array());
}

static void append_text(json_object *parent, const char *key, const char *text)
{
	pvg_json_append(array_at(parent, key), text ? json_object_new_string(text) : NULL);
}

static void describe_shape(json_object *schema, const struct pvg_field *shape);

static json_object *add_member(json_object *schema, const char *name, bool required)
{
	if (required)
		append_text(schema, "required", name);
	return object_at(object_at(schema, "properties"), name);
}

static void describe_members(json_object *schema, const struct pvg_field *shape)
{
	for (const struct pvg_field *field = shape->fields; field->name; field++)
		describe_shape(add_member(schema, field->name, !field->optional), field);
	pvg_json_set_bool(schema, "additionalProperties", shape->open);
}

static void describe_shape(json_object *schema, const struct pvg_field *shape)
{
	const char *type = type_names[shape->type];

	if (type && shape->optional) {
		append_text(schema, "type", type);
		append_text(schema, "type", "null");
	} else if (type) {
		pvg_json_set_string(schema, "type", type);
	}
	if (shape->type == PVG_DIGEST)
		pvg_json_set_string(schema, "pattern", "^sha256:[0-9a-f]{64}$");
	if (shape->type == PVG_U64)
		pvg_json_set_u64(schema, "minimum", shape->min);
	for (size_t i = 0; shape->one_of && shape->one_of[i]; i++)
		append_text(schema, "enum", shape->one_of[i]);
	if (shape->one_of && shape->optional)
		append_text(schema, "enum", NULL);
	if (shape->fields)
		describe_members(schema, shape);
	if (shape->each)
		describe_shape(object_at(schema, shape->type == PVG_ARRAY ? "items"
									  : "additionalProperties"),
			       shape->each);
}

static json_object *content_schema(json_object *parent, const char *media_type)
{
	return object_at(object_at(object_at(parent, "content"), media_type), "schema");
}

static void describe_bytes(json_object *schema)
{
	pvg_json_set_string(schema, "type", "string");
	pvg_json_set_string(schema, "format", "binary");
}

static const char *header_of(const struct pvg_route *route, const char *member)
{
	for (const struct pvg_header *row = route->request_headers; row && row->name; row++)
		if (strcmp(row->value, member) == 0)
			return row->name;
	return NULL;
}

/* Where a request carries @parameter; NULL if it cannot. */
static const char *place_of(const struct endpoint *endpoint, const struct pvg_parameter *parameter)
{
	if (router_has_parameter(endpoint, parameter->name))
		return "path";
	if (header_of(&endpoint->route, parameter->name))
		return "header";
	if (!parameter_find(endpoint->operation, parameter->name))
		return NULL;
	return strcmp(endpoint->route.method, "GET") == 0 ? "query" : "body";
}

static void describe_parameter(json_object *schema, const struct pvg_parameter *parameter)
{
	describe_shape(schema, &parameter_shapes[parameter->kind]);
	if (parameter->help)
		pvg_json_set_string(schema, "description", parameter->help);
}

/* Those in the body become members of @body, unless that is NULL. */
static void describe_parameters(json_object *entry, json_object *body,
				const struct endpoint *endpoint)
{
	const struct pvg_parameter *const *list = endpoint->operation->parameters;

	for (; list && *list; list++) {
		const struct pvg_parameter *parameter = *list;
		const char *place = place_of(endpoint, parameter);

		if (!place)
			continue;
		if (strcmp(place, "body") == 0) {
			if (body)
				describe_parameter(
					add_member(body, parameter->name, parameter->required),
					parameter);
			continue;
		}
		json_object *item =
			pvg_json_append(array_at(entry, "parameters"), json_object_new_object());
		pvg_json_set_string(item, "name",
				    header_of(&endpoint->route, parameter->name)
					    ?: parameter->name);
		pvg_json_set_string(item, "in", place);
		pvg_json_set_bool(item, "required",
				  parameter->required || strcmp(place, "path") == 0);
		describe_parameter(object_at(item, "schema"), parameter);
	}
}

/* Returns the schema if its members are to be the operation's parameters. */
static json_object *describe_body(json_object *entry, const struct pvg_route *route)
{
	if (route->body == PVG_NO_BODY)
		return NULL;

	json_object *body = object_at(entry, "requestBody");
	json_object *schema = content_schema(body, input_media_type(route) ?: "*/*");
	pvg_json_set_bool(body, "required", !route->optional_body);
	if (route->body == PVG_STREAM_BODY) {
		describe_bytes(schema);
		return NULL;
	}
	describe_shape(schema, route->request ?: &any_object);
	if (route->body == PVG_FORM_BODY)
		describe_bytes(add_member(schema, route->file_part, true));
	if (route->request || route->member || route->body == PVG_DOCUMENT_BODY)
		return NULL;
	pvg_json_set_bool(schema, "additionalProperties",
			  route->open || route->body == PVG_FORM_BODY);
	return schema;
}

static json_object *response_for(json_object *entry, unsigned status)
{
	g_autofree char *key = g_strdup_printf("%u", status);
	json_object *response = object_at(object_at(entry, "responses"), key);

	pvg_json_set_string(response, "description", MHD_get_reason_phrase_for(status));
	return response;
}

static void describe_success(json_object *entry, const struct pvg_route *route)
{
	json_object *response = response_for(entry, route->status);

	if (route->download && strcmp(route->download, "application/json") != 0)
		describe_bytes(content_schema(response, route->download));
	else
		describe_shape(content_schema(response, "application/json"),
			       route->reply ?: &any_object);
	for (const struct pvg_header *row = route->reply_headers; row && row->name; row++) {
		json_object *header = object_at(object_at(response, "headers"), row->name);

		pvg_json_set_string(header, "description", row->value);
		describe_shape(object_at(header, "schema"), &any_string);
	}
}

static void refer_to_error(json_object *response)
{
	pvg_json_set_string(content_schema(response, "application/json"), "$ref",
			    "#/components/schemas/Error");
}

static void describe_error(json_object *entry, struct pvg_route_error error)
{
	json_object *response = response_for(entry, error.status);
	json_object *codes = array_at(response, "x-error-codes");

	refer_to_error(response);
	for (size_t i = 0; i < pvg_json_count(codes); i++)
		if (pvg_json_is(pvg_json_at(codes, i), "", error.name))
			return;
	pvg_json_append(codes, json_object_new_string(error.name));
}

static void describe_errors(json_object *entry, const struct pvg_route *route)
{
	const enum fault last = route->body == PVG_NO_BODY ? FAULT_INVALID : FAULT_IDLE;
	json_object *others = object_at(object_at(entry, "responses"), "default");

	for (const struct pvg_route_error *row = route->errors; row && row->name; row++)
		describe_error(entry, *row);
	for (enum fault fault = FAULT_INVALID; fault <= last; fault++)
		if (fault != FAULT_SYNTAX || route->body < PVG_STREAM_BODY)
			describe_error(entry, reply_fault_code(route, fault));
	describe_error(entry, (struct pvg_route_error){ route->failed ?: "internal_error", 500 });
	pvg_json_set_string(others, "description", "Any other error");
	refer_to_error(others);
}

static void describe_role(json_object *entry, const struct pvg_route *route)
{
	json_object *security = array_at(entry, "security");

	if (guard_is_public(route->path)) {
		pvg_json_set_string(entry, "x-role", "none");
		return;
	}
	pvg_json_set_string(entry, "x-role", role_name(route->role));
	pvg_json_set_bool(entry, "x-changes-slot", route->changes_slot != NULL);
	/* Either a token with the role, or nothing where the server has none. */
	append_text(pvg_json_append(security, json_object_new_object()), "token",
		    role_name(route->role));
	pvg_json_append(security, json_object_new_object());
	describe_error(entry, (struct pvg_route_error){ "unauthorized", 401 });
	describe_error(entry, (struct pvg_route_error){ "forbidden", 403 });
}

static void describe_endpoint(json_object *paths, const struct endpoint *endpoint)
{
	const struct pvg_route *route = &endpoint->route;
	g_autofree char *method = g_ascii_strdown(route->method, -1);
	json_object *entry = object_at(object_at(paths, route->path), method);

	pvg_json_set_string(entry, "x-operation", route->operation);
	pvg_json_set_string(entry, "summary", endpoint->operation->summary ?: route->operation);
	describe_parameters(entry, describe_body(entry, route), endpoint);
	describe_success(entry, route);
	describe_errors(entry, route);
	describe_role(entry, route);
}

static void describe_components(json_object *document)
{
	const struct pvg_field error = { .type = PVG_OBJECT, .open = true, .fields = error_body };
	json_object *components = object_at(document, "components");
	json_object *token = object_at(object_at(components, "securitySchemes"), "token");
	json_object *security = array_at(document, "security");

	describe_shape(object_at(object_at(components, "schemas"), "Error"), &error);
	pvg_json_set_string(token, "type", "http");
	pvg_json_set_string(token, "scheme", "bearer");
	/* Either the token, or nothing where the server has none. */
	array_at(pvg_json_append(security, json_object_new_object()), "token");
	pvg_json_append(security, json_object_new_object());
}

static bool make_document(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(router) routes = NULL;

	if (!router_new(&routes, call->context, err))
		return false;
	json_object *document = call->output = json_object_new_object();
	pvg_json_set_string(document, "openapi", "3.1.0");
	pvg_json_set_string(object_at(document, "info"), "title", "provgate");
	pvg_json_set_string(object_at(document, "info"), "version", pvg_version());
	for (size_t i = 0; i < routes->count; i++)
		describe_endpoint(object_at(document, "paths"), &routes->endpoints[i]);
	describe_components(document);
	return true;
}

const struct pvg_operation openapi_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.openapi",
	.summary = "The OpenAPI document of this server",
	.hidden = true,
	.run = make_document,
};
