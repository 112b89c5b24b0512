/* Gathers the routes that plugins declare, and matches requests to them. */
#include "router.h"

#include <glib.h>
#include <provgate/plugin.h>
#include <string.h>

enum {
	DEFAULT_LIMIT = 2 << 20,
	/* Bounds the memory and the disk that a burst takes. Each route has its own, so that
	 * uploads cannot hold up a rollback. */
	TURNS = 16,
};

static const char *const methods[] = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", NULL };

static bool is_parameter(const char *segment)
{
	return segment[0] == '{';
}

char *router_parameter(const char *segment)
{
	return is_parameter(segment) ? g_strndup(segment + 1, strcspn(segment + 1, "}")) : NULL;
}

bool router_has_parameter(const struct endpoint *endpoint, const char *name)
{
	g_autofree char *segment = g_strdup_printf("{%s}", name);

	return g_strv_contains((const char *const *)endpoint->segments, segment);
}

static bool collides(const struct endpoint *a, const struct endpoint *b)
{
	char **left = a->segments, **right = b->segments;

	for (; *left && *right; left++, right++)
		if (!(is_parameter(*left) && is_parameter(*right)) && strcmp(*left, *right) != 0)
			return false;
	return !*left && !*right && strcmp(a->route.method, b->route.method) == 0;
}

static bool check_route(const struct pvg_route *route, pvg_error **err)
{
	if (!route->method || !g_strv_contains(methods, route->method) || !route->path ||
	    route->path[0] != '/' || !route->operation)
		return pvg_fail(err, PVG_EUSAGE, "a route lacks its method, path or operation");
	if (route->role > PVG_ROLE_ADMIN)
		return pvg_fail(err, PVG_EUSAGE, "%s has an unknown role", route->path);
	if (route->body > PVG_FORM_BODY || (route->body == PVG_FORM_BODY && !route->file_part) ||
	    (route->body >= PVG_STREAM_BODY && route->download))
		return pvg_fail(err, PVG_EUSAGE, "%s has a body that cannot be served",
				route->path);
	return true;
}

static bool add_route(router *self, pvg_context *context, const struct pvg_route *declared,
		      pvg_error **err)
{
	struct pvg_route route = { 0 };

	memcpy(&route, declared, MIN(declared->size, sizeof route));
	if (!check_route(&route, err))
		return false;
	const struct pvg_operation *operation = pvg_operation_find(context, route.operation, err);
	if (!operation)
		return false;
	route.role = route.role
			     ?: strcmp(route.method, "GET") == 0 ? PVG_ROLE_READ
								 : PVG_ROLE_ADMIN;
	route.status = route.status ?: 200;
	route.limit = route.limit ?: DEFAULT_LIMIT;
	route.timeout = route.timeout ?: "request_timeout";
	route.invalid.name = route.invalid.name ?: "invalid_request";
	route.invalid.status = route.invalid.status ?: route.body == PVG_JSON_BODY ? 422 : 400;

	self->endpoints = g_renew(struct endpoint, self->endpoints, self->count + 1);
	struct endpoint *added = &self->endpoints[self->count++];
	*added = (struct endpoint){ route, operation, g_strsplit(route.path, "/", -1),
				    g_new(sem_t, 1) };
	sem_init(added->turns, 0, TURNS);
	for (const struct endpoint *other = self->endpoints; other != added; other++)
		if (collides(other, added))
			return pvg_fail(err, PVG_EUSAGE, "%s %s is already served by `%s`",
					route.method, route.path, other->route.operation);
	return true;
}

static bool add_routes(router *self, pvg_context *context, const struct pvg_route *const *routes,
		       pvg_error **err)
{
	for (; routes && *routes; routes++)
		if (!add_route(self, context, *routes, err))
			return false;
	return true;
}

bool router_new_of(router **out, pvg_context *context, const struct pvg_route *const *routes,
		   pvg_error **err)
{
	PVG_AUTO(router) self = g_new0(router, 1);

	if (!add_routes(self, context, routes, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

bool router_new(router **out, pvg_context *context, pvg_error **err)
{
	PVG_AUTO(router) self = g_new0(router, 1);

	for (const char *const *name = pvg_plugin_names(context, PVG_COMMANDS_PLUGIN); *name;
	     name++) {
		const struct pvg_plugin *plugin =
			pvg_plugin_load(context, PVG_COMMANDS_PLUGIN, *name, err);

		if (!plugin)
			return false;
		if (!add_routes(self, context, plugin->routes, err))
			return pvg_prefix(err, "commands-%s.so: ", *name);
	}
	*out = pvg_steal(&self);
	return true;
}

void router_free(router *self)
{
	if (!self)
		return;
	for (size_t i = 0; i < self->count; i++) {
		g_strfreev(self->endpoints[i].segments);
		sem_destroy(self->endpoints[i].turns);
		g_free(self->endpoints[i].turns);
	}
	g_free(self->endpoints);
	g_free(self);
}

static bool matches(char **pattern, char **segments)
{
	for (; *pattern && *segments; pattern++, segments++)
		if (is_parameter(*pattern) ? !**segments : strcmp(*pattern, *segments) != 0)
			return false;
	return !*pattern && !*segments;
}

/* Of two patterns that match one path, the first to have a literal where the other has none. */
static bool is_more_specific(char **pattern, char **other)
{
	for (; *pattern; pattern++, other++)
		if (is_parameter(*pattern) != is_parameter(*other))
			return is_parameter(*other);
	return false;
}

const struct endpoint *router_find(const router *self, const char *method, char **segments)
{
	const struct endpoint *best = NULL;

	if (strcmp(method, "HEAD") == 0)
		method = "GET";
	for (size_t i = 0; i < self->count; i++) {
		const struct endpoint *endpoint = &self->endpoints[i];

		if (strcmp(endpoint->route.method, method) == 0 &&
		    matches(endpoint->segments, segments) &&
		    (!best || is_more_specific(endpoint->segments, best->segments)))
			best = endpoint;
	}
	return best;
}

char *router_methods(const router *self, char **segments)
{
	GString *list = g_string_new(NULL);

	for (const char *const *method = methods; *method; method++)
		if (router_find(self, *method, segments))
			g_string_append_printf(list, "%s%s", list->len ? ", " : "", *method);
	return g_string_free(list, list->len == 0);
}
