/* storage-oci-layout.so: a model in a directory that has the OCI image layout, which is a
 * registry's repository as files. Its `index.json` has the tags, and lists referrers as entries
 * without one. */
#include "backend.h"

#include <provgate/io.h>
#include <provgate/plugin.h>

static bool read_index(registry *self, pvg_error **err)
{
	g_autofree char *marker = g_build_filename(self->directory, "oci-layout", NULL);
	g_autofree char *path = g_build_filename(self->directory, "index.json", NULL);
	PVG_AUTO(pvg_view) view = NULL;
	if (!g_file_test(marker, G_FILE_TEST_IS_REGULAR)) {
		pvg_error_set(err, PVG_EUSAGE, "there is no directory with a file `oci-layout`");
		pvg_error_hint(err, "`oras cp -r --to-oci-layout` writes one");
		return pvg_named(err, "target_not_found");
	}
	if (!pvg_view_open(&view, path, OCI_MAX_MANIFEST, err))
		return false;
	return pvg_json_parse(&self->index, view->bytes, view->length, PVG_JSON_BOUNDED, err) ||
	       pvg_locate(err, path, 0);
}

static bool is_signature_tag(const char *tag)
{
	return g_regex_match_simple("^sha256-[0-9a-f]{64}", tag, G_REGEX_RAW, 0);
}

/* Without a tag in the URL, a layout that holds one thing needs no `latest`. */
static void choose_only_entry(registry *self)
{
	json_object *entries = pvg_json_get(self->index, "manifests"), *only = NULL;
	size_t tagged = 0;
	for (size_t i = 0; i < pvg_json_count(entries); i++) {
		const char *tag = oci_annotation(pvg_json_at(entries, i), OCI_TAG);
		if (tag && !is_signature_tag(tag) && !tagged++)
			only = pvg_json_at(entries, i);
	}
	if (pvg_json_count(entries) == 1)
		only = pvg_json_at(entries, 0);
	if (tagged <= 1)
		self->reference.pinned = pvg_json_digest(&self->reference.digest, only, "digest");
	self->reference.tag = g_strdup(OCI_DEFAULT_TAG);
}

static bool layout_open_target(void **out, pvg_context *context, const char *location,
			       const struct pvg_open_options *options, pvg_error **err)
{
	PVG_AUTO(registry) self = registry_new(context);
	if (!oci_path_reference_parse(&self->reference, location, err))
		return false;
	self->options = *options;
	self->directory = realpath(self->reference.name, NULL);
	if (!self->directory)
		self->directory = g_strdup(self->reference.name);
	self->repository = g_strconcat("oci-layout://", self->directory, NULL);
	if (!read_index(self, err))
		return pvg_prefix(err, "oci-layout://%s: ", location);
	if (!self->reference.tag && !self->reference.pinned)
		choose_only_entry(self);
	if (!oci_resolve(self, err))
		return pvg_prefix(err, "oci-layout://%s: ", location);
	*out = pvg_steal(&self);
	return true;
}

static bool layout_open(void **out, pvg_context *context, const char *location, pvg_error **err)
{
	return layout_open_target(out, context, location, &(struct pvg_open_options){ 0 }, err);
}

static bool layout_open_local(int *fd, uint64_t *offset, struct pvg_entry *entry, void *self,
			      const char *key, pvg_error **err)
{
	remote_file *file = remote_find(self, key, err);
	if (!file || !oci_fetch_member(&file, self, file, err))
		return false;
	*entry = (struct pvg_entry){ .size = file->size };
	*offset = file->offset;
	return remote_file_open(fd, self, file, err);
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = layout_open,
	.close = oci_close,
	.stat = remote_stat,
	.list = remote_list,
	.read = oci_read,
	.open_local = layout_open_local,
	.origin = remote_origin,
	.open_target = layout_open_target,
};

PVG_PLUGIN(.description = "models in OCI layout directories", .backend = &backend);
