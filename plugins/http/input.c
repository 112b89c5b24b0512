/* Turns the parts of a request into an operation's input. */
#include "input.h"

#include <glib.h>
#include <provgate/json.h>
#include <string.h>

const char *input_media_type(const struct pvg_route *route)
{
	if (route->body == PVG_FORM_BODY)
		return "multipart/form-data";
	return route->body == PVG_STREAM_BODY ? route->media_type : "application/json";
}

struct header_search {
	const char *name, *value;
	unsigned count;
};

static enum MHD_Result count_header(void *data, enum MHD_ValueKind kind, const char *name,
				    const char *value)
{
	struct header_search *search = data;

	if (g_ascii_strcasecmp(name, search->name) == 0) {
		search->value = value;
		search->count++;
	}
	return MHD_YES;
}

bool input_header(const char **out, struct MHD_Connection *connection, const char *name,
		  pvg_error **err)
{
	struct header_search search = { name };

	MHD_get_connection_values(connection, MHD_HEADER_KIND, count_header, &search);
	*out = search.value;
	return search.count < 2 || pvg_fail(err, PVG_EINVALID, "the header %s is repeated", name);
}

static bool set_escaped(json_object *input, const struct endpoint *endpoint, const char *name,
			const char *escaped, pvg_error **err)
{
	g_autofree char *text = g_strdup(escaped);
	const size_t length = MHD_http_unescape(text);

	return parameter_set_text(input, endpoint->operation, name, text, length, err);
}

static bool refuse_name(const char *name, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "this route takes no `%s`", name);
	return pvg_hint(err, "GET /openapi.json lists what each route takes");
}

static bool check_unset(json_object *input, const char *name, pvg_error **err)
{
	return !json_object_object_get_ex(input, name, NULL) ||
	       pvg_fail(err, PVG_EINVALID, "`%s` is given twice", name);
}

/* A path or a query holds only text. What does not read as the parameter's kind stays text, for the
 * operation's own check to refuse. */
static void convert(json_object *input, const struct pvg_parameter *parameter)
{
	const char *text = pvg_json_string(input, parameter->name);
	json_object *value = NULL;

	if (parameter->kind == PVG_LIST) {
		value = json_object_new_array();
		pvg_json_append(value, json_object_new_string(text));
	} else if (parameter->kind == PVG_TEXT ||
		   !pvg_json_parse(&value, text, strlen(text), 0, NULL)) {
		return;
	}
	pvg_json_set(input, parameter->name, value);
}

struct query {
	json_object *input;
	const struct endpoint *endpoint;
	pvg_error *error;
};

static enum MHD_Result add_argument(void *data, enum MHD_ValueKind kind, const char *name,
				    const char *value)
{
	struct query *query = data;
	const struct pvg_parameter *parameter = parameter_find(query->endpoint->operation, name);
	const bool unknown = !parameter || router_has_parameter(query->endpoint, name);
	const bool reads_query = strcmp(query->endpoint->route.method, "GET") == 0;

	if (unknown && (query->endpoint->route.open || !reads_query))
		return MHD_YES;
	/* To ignore `?to=3` or `?if_active=` would be to do what the caller did not ask for. */
	if (!reads_query) {
		pvg_error_set(&query->error, PVG_EINVALID, "this route takes no `%s` in the query",
			      name);
		pvg_error_hint(&query->error, "GET /openapi.json shows where it goes");
		return MHD_NO;
	}
	if (!(unknown ? refuse_name(name, &query->error)
		      : check_unset(query->input, name, &query->error)) ||
	    !set_escaped(query->input, query->endpoint, name, value ?: "true", &query->error))
		return MHD_NO;
	convert(query->input, parameter);
	return MHD_YES;
}

static bool add_headers(json_object *input, const struct endpoint *endpoint,
			struct MHD_Connection *connection, pvg_error **err)
{
	const struct pvg_header *header = endpoint->route.request_headers;

	for (; header && header->name; header++) {
		const char *text;

		if (!input_header(&text, connection, header->name, err))
			return false;
		if (text && !parameter_set_text(input, endpoint->operation, header->value, text,
						strlen(text), err))
			return false;
	}
	return true;
}

bool input_add_request(json_object *input, const struct endpoint *endpoint,
		       struct MHD_Connection *connection, char **segments, pvg_error **err)
{
	struct query query = { input, endpoint };

	for (size_t i = 0; segments[i]; i++) {
		g_autofree char *name = router_parameter(endpoint->segments[i]);

		if (!name)
			continue;
		if (!set_escaped(input, endpoint, name, segments[i], err))
			return false;
		const struct pvg_parameter *parameter = parameter_find(endpoint->operation, name);
		if (parameter)
			convert(input, parameter);
	}
	if (!add_headers(input, endpoint, connection, err))
		return false;
	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_argument, &query);
	return !query.error || pvg_forward(err, &query.error);
}

bool input_add_members(json_object *input, const struct endpoint *endpoint, json_object *body,
		       pvg_error **err)
{
	if (!json_object_is_type(body, json_type_object))
		return pvg_fail(err, PVG_EINVALID, "the body is not a JSON object");
	if (endpoint->route.member) {
		pvg_json_set(input, endpoint->route.member, json_object_get(body));
		return true;
	}
	json_object_object_foreach(body, name, value) {
		if (!parameter_find(endpoint->operation, name)) {
			if (endpoint->route.open)
				continue;
			return refuse_name(name, err);
		}
		if (!check_unset(input, name, err) ||
		    (json_object_is_type(value, json_type_string) &&
		     !parameter_check_text(endpoint->operation, name, json_object_get_string(value),
					   json_object_get_string_len(value), err)))
			return false;
		pvg_json_set(input, name, json_object_get(value));
	}
	return true;
}
