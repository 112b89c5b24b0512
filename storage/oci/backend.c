/* storage-oci.so: a model in an OCI registry. */
#include "backend.h"

#include <provgate/plugin.h>

static bool oci_open_target(void **out, pvg_context *context, const char *location,
			    const struct pvg_open_options *options, pvg_error **err)
{
	PVG_AUTO(registry) self = NULL;
	if (!registry_open(&self, context, location, "pull", err))
		return false;
	self->options = *options;
	if (!oci_resolve(self, err))
		return pvg_prefix(err, "oci://%s: ", location);
	*out = pvg_steal(&self);
	return true;
}

static bool oci_open(void **out, pvg_context *context, const char *location, pvg_error **err)
{
	return oci_open_target(out, context, location, &(struct pvg_open_options){ 0 }, err);
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = oci_open,
	.close = oci_close,
	.stat = remote_stat,
	.list = remote_list,
	.read = oci_read,
	.origin = remote_origin,
	.open_target = oci_open_target,
};

PVG_PLUGIN(.description = "models in OCI registries", .backend = &backend);
