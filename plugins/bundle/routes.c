/* The routes of bundles, datasets and traces. A body is the recipe or the score itself, in which
 * only stored fingerprints can stand for files. commands-bundle.so declares them all. */
#include "commands.h"

#define DOCUMENT .body = PVG_JSON_BODY, .member = "inline"

static const struct pvg_field dataset_members[] = {
	{ "fingerprint", PVG_DIGEST },
	{ "request", PVG_DIGEST },
	{ "existed", PVG_BOOL },
	{ NULL },
};
static const struct pvg_field dataset = { .type = PVG_OBJECT,
					  .open = true,
					  .fields = dataset_members };

static const struct pvg_route_error errors[] = {
	{ "bundle_not_found", 404 },
	{ "dataset_not_found", 404 },
	{ "refused", 409 },
	{ "gate_failed", 409 },
	{ "dataset_not_reproducible", 409 },
	{ "model_mismatch", 409 },
	{ "recipe_invalid", 422 },
	{ "score_invalid", 422 },
	{ NULL },
};

const struct pvg_route *const bundle_routes[] = {
	PVG_ROUTE("POST", "/v1/gate/bundles", "bundle.pack", .role = PVG_ROLE_DEPLOY, DOCUMENT,
		  .errors = errors),
	PVG_ROUTE("GET", "/v1/gate/bundles/{bundle}", "bundle.show", .errors = errors),
	PVG_ROUTE("GET", "/v1/gate/bundles/{a}/diff/{b}", "bundle.diff", .errors = errors),
	PVG_ROUTE("POST", "/v1/gate/datasets", "dataset.add", .role = PVG_ROLE_DEPLOY, DOCUMENT,
		  .errors = errors, .reply = &dataset),
	PVG_ROUTE("POST", "/v1/gate/datasets/find", "dataset.find", .role = PVG_ROLE_READ, DOCUMENT,
		  .errors = errors, .reply = &dataset),
	PVG_ROUTE("GET", "/v1/gate/datasets/{bundle}", "bundle.show", .errors = errors),
	PVG_ROUTE("POST", "/v1/gate/trace", "trace", .role = PVG_ROLE_READ, DOCUMENT,
		  .errors = errors),
	NULL,
};
