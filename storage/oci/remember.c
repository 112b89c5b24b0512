/* Remembering what a tar layer holds, so that one whose files are stored need not be fetched. Only
 * the home remembers, since others may write to its store. A record starts with a digest of its
 * members and of the layer that they came from, so one that is damaged or misplaced is ignored. */
#include "backend.h"

#include <fcntl.h>
#include <inttypes.h>
#include <provgate/context.h>
#include <provgate/io.h>
#include <provgate/store.h>
#include <string.h>
#include <sys/stat.h>

static char *record_path(pvg_context *context, const struct oci_layer *layer)
{
	const char *home = pvg_context_home(context, NULL);
	if (!home)
		return NULL;
	return g_strconcat(home, "/" PVG_HOME_FETCHED "/layer-",
			   PVG_DIGEST_HEX(&layer->blob.digest), NULL);
}

/* It covers all that unpacking checked, and all that decided which members count. */
static pvg_digest checksum(pvg_context *context, const struct oci_layer *layer, const void *members,
			   size_t length)
{
	g_autofree char *head = g_strdup_printf(
		OCI_MEMBERS_TYPE " %s %" PRIu64 " %d %s", PVG_DIGEST_TEXT(&layer->blob.digest),
		layer->blob.size, layer->form, layer->tar_digest ? layer->tar_digest : "");
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);
	pvg_hash_update(hash, head, strlen(head) + 1);
	if (length)
		pvg_hash_update(hash, members, length);
	return pvg_sha256_finish(hash);
}

GVariant *oci_recall_members(const registry *self, const struct oci_layer *layer)
{
	pvg_context *context = self->remote.context;
	g_autofree char *path = record_path(context, layer);
	PVG_AUTO(pvg_view) view = NULL;
	pvg_digest stated;
	if (!path || !pvg_view_open(&view, path, PVG_MAX_DOCUMENT, NULL) ||
	    view->length < sizeof stated.bytes)
		return NULL;
	memcpy(stated.bytes, view->bytes, sizeof stated.bytes);
	const size_t length = view->length - sizeof stated.bytes;
	g_autoptr(GBytes) members = g_bytes_new(view->bytes + sizeof stated.bytes, length);
	const pvg_digest actual = checksum(context, layer, g_bytes_get_data(members, NULL), length);
	if (!pvg_digest_equal(&stated, &actual))
		return NULL;
	if (self->options.keep_download)
		utimensat(AT_FDCWD, path, NULL, 0);
	return g_variant_ref_sink(
		g_variant_new_from_bytes(G_VARIANT_TYPE(OCI_MEMBERS_TYPE), members, false));
}

void oci_remember_members(pvg_context *context, const struct oci_layer *layer, GVariant *members)
{
	g_autofree char *path = record_path(context, layer);
	g_autofree char *directory = path ? g_path_get_dirname(path) : NULL;
	if (!path || !pvg_make_directory(directory, NULL))
		return;
	const void *bytes = g_variant_get_data(members);
	const size_t length = g_variant_get_size(members);
	const pvg_digest sum = checksum(context, layer, bytes, length);
	g_autoptr(GByteArray) record = g_byte_array_new();
	g_byte_array_append(record, sum.bytes, sizeof sum.bytes);
	if (length)
		g_byte_array_append(record, bytes, length);
	G_GNUC_UNUSED const bool written = pvg_write_file(path, record->data, record->len, NULL);
}
