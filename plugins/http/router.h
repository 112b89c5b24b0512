/* The routes of every installed plugin. */
#pragma once

#include <provgate/route.h>
#include <semaphore.h>

/** A declared route at today's size, with its defaults filled in. */
struct endpoint {
	struct pvg_route route;
	const struct pvg_operation *operation;
	char **segments;
	sem_t *turns; /* how many more of its operations may run now */
};

typedef struct router {
	struct endpoint *endpoints;
	size_t count;
} router;

/** Loads every commands plugin. Fails with PVG_EUSAGE if two routes collide or one is unsound. */
PVG_MUST_USE bool router_new(router **out, pvg_context *context, pvg_error **err);
/** Only @routes, which end with NULL. */
PVG_MUST_USE bool router_new_of(router **out, pvg_context *context,
				const struct pvg_route *const *routes, pvg_error **err);
void router_free(router *self);
PVG_DEFINE_AUTO(router, router_free)

/** The endpoint for a path that has been split at `/` and not decoded, or NULL. */
const struct endpoint *router_find(const router *self, const char *method, char **segments);
/** The methods that the path has, for an Allow header; NULL if it has none. */
char *router_methods(const router *self, char **segments);

/** `name` for the segment `{name}`; NULL for a literal one. */
char *router_parameter(const char *segment);
/** Whether the path has the segment `{name}`. */
bool router_has_parameter(const struct endpoint *endpoint, const char *name);
