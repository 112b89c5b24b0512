/* Laying the layers of a manifest over one another, which gives the model's files. */
#include "backend.h"

#include <provgate/context.h>
#include <provgate/tree.h>
#include <string.h>

#define LAYERS_AT_ONCE 8

struct flattening {
	registry *registry;
	GVariant **members;    /* of each layer; NULL for one that is raw or excluded */
	GArray *to_fetch;      /* the indexes of tar layers */
	uint64_t fetched_size; /* of those together */
	struct oci_allowance allowance;
	GTree *files; /* of the layers so far: path -> remote_file */
	_Atomic uint64_t paths_size;
};

static struct oci_layer *layer_at(const registry *self, guint index)
{
	return &g_array_index(self->layers, struct oci_layer, index);
}

static bool is_excluded(const registry *self, const struct oci_layer *layer)
{
	return layer->holds && pvg_path_excluded(layer->holds, self->options.exclude);
}

/* Each layer gets its share of the connections. */
static bool fetch_layer(void *data, size_t turn, pvg_error **err)
{
	struct flattening *self = data;
	const guint index = g_array_index(self->to_fetch, guint, turn);
	const struct oci_layer *layer = layer_at(self->registry, index);
	const uint32_t ranges = MAX(OCI_RANGES * layer->blob.size / MAX(self->fetched_size, 1),
				    OCI_RANGES / LAYERS_AT_ONCE);
	if (!oci_unpack(&self->members[index], self->registry, layer, ranges, &self->allowance,
			err))
		return false;
	if (self->registry->options.keep_download)
		oci_remember_members(self->registry->remote.context, layer, self->members[index]);
	return true;
}

static bool find_members(struct flattening *self, pvg_error **err)
{
	for (guint i = 0; i < self->registry->layers->len; i++) {
		const struct oci_layer *layer = layer_at(self->registry, i);
		if (layer->form == OCI_RAW || is_excluded(self->registry, layer))
			continue;
		self->members[i] = oci_recall_members(self->registry, layer);
		if (!self->members[i]) {
			g_array_append_val(self->to_fetch, i);
			self->fetched_size += layer->blob.size;
		} else if (!oci_spend(&self->allowance.members,
				      g_variant_n_children(self->members[i]))) {
			return pvg_fail(err, PVG_EINVALID, "it has more files than the limit of %d",
					REMOTE_MAX_FILES);
		}
	}
	return pvg_parallel_try(LAYERS_AT_ONCE, self->to_fetch->len, fetch_layer, self, err);
}

/* The first file below @directory, which is empty or ends with `/`; or NULL. */
static const char *first_below(GTree *files, const char *directory)
{
	GTreeNode *node = g_tree_lower_bound(files, directory);
	const char *path = node ? g_tree_node_key(node) : NULL;
	return path && g_str_has_prefix(path, directory) ? path : NULL;
}

static void remove_below(GTree *files, const char *directory)
{
	for (const char *path; (path = first_below(files, directory));)
		g_tree_remove(files, path);
}

static void remove_path(GTree *files, const char *path)
{
	g_autofree char *directory = g_strconcat(path, "/", NULL);
	g_tree_remove(files, path);
	remove_below(files, directory);
}

/* Applies the member of an image to the layers below. Gives its path in the model, or NULL if it is
 * none of the model's files. */
static const char *apply_to_image(GTree *files, const char *name, bool directory)
{
	const char *path = oci_path_below(name, OCI_MODELS);
	if (g_str_equal(name, OCI_WHITEOUT OCI_MODELS) || g_str_equal(name, OCI_OPAQUE))
		remove_below(files, "");
	if (!path)
		return NULL;

	const char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	g_autofree char *parent = g_strndup(path, last - path);
	if (g_str_equal(last, OCI_OPAQUE)) {
		remove_below(files, parent);
	} else if (g_str_has_prefix(last, OCI_WHITEOUT)) {
		g_autofree char *hidden = g_strconcat(parent, last + strlen(OCI_WHITEOUT), NULL);
		remove_path(files, hidden);
	} else if (directory) {
		g_tree_remove(files, path);
	} else {
		remove_path(files, path);
		return path;
	}
	return NULL;
}

/* *@out stays NULL for a member that is none of the model's files. */
static bool place_member(char **out, GTree *files, const struct oci_layer *layer, const char *name,
			 bool directory, pvg_error **err)
{
	if (layer->form == OCI_IMAGE)
		*out = g_strdup(apply_to_image(files, name, directory));
	else if (layer->form == OCI_TAR)
		*out = g_build_path("/", layer->path, name, NULL);
	else if (oci_path_below(name, layer->path))
		*out = g_strdup(name);
	else
		return pvg_fail(err, PVG_EINVALID, "`%.200s` lies outside its directory `%.200s`",
				name, layer->path);
	if (*out && !**out)
		return pvg_fail(err, PVG_EINVALID, "`%.200s` is not a directory", name);
	return true;
}

static bool place_members(GPtrArray *added, struct flattening *self, const struct oci_layer *layer,
			  GVariant *members, pvg_error **err)
{
	for (size_t i = 0; i < g_variant_n_children(members); i++) {
		g_autoptr(GVariant) member = g_variant_get_child_value(members, i);
		g_autofree char *path = NULL;
		const char *name, *digest;
		uint8_t kind;
		uint64_t size;
		g_variant_get(member, OCI_MEMBER_FORMAT, &name, &kind, &size, &digest);
		if (!place_member(&path, self->files, layer, name, kind == TAR_DIRECTORY, err))
			return pvg_prefix(
				err, "the layer %.19s: ", PVG_DIGEST_TEXT(&layer->blob.digest));
		if (!path)
			continue;
		if (!remote_count_path(&self->paths_size, path, err))
			return false;
		remote_file *file = remote_file_new(path, size, *digest ? digest : NULL);
		/* A later layer may remove a link, or the caller exclude it, so the gate refuses
		 * it. */
		file->problem = tar_kind_problem(kind);
		file->container = layer;
		g_ptr_array_add(added, file);
	}
	return true;
}

static bool apply_layer(struct flattening *self, guint index, pvg_error **err)
{
	const struct oci_layer *layer = layer_at(self->registry, index);
	g_autoptr(GPtrArray) added =
		g_ptr_array_new_with_free_func((GDestroyNotify)remote_file_free);
	if (layer->form == OCI_RAW) {
		if (!remote_count_path(&self->paths_size, layer->path, err))
			return false;
		g_ptr_array_add(added,
				registry_blob_file(self->registry, &layer->blob, layer->path));
	}
	if (self->members[index] && !place_members(added, self, layer, self->members[index], err))
		return false;

	/* Only now, since a layer's whiteouts do not apply to its own files. */
	for (guint i = 0; i < added->len; i++) {
		remote_file *file = added->pdata[i];
		if (g_tree_lookup(self->files, file->path))
			return pvg_fail(err, PVG_EINVALID, "the path `%.200s` is listed twice",
					file->path);
		g_tree_insert(self->files, file->path, file);
		added->pdata[i] = NULL;
	}
	return true;
}

/* An excluded layer is listed as one file, by which the release shows that it is not the whole of
 * what was signed. Any other file at or below that path is excluded too, and shows the same. */
static void list_excluded(const struct flattening *self, const struct oci_layer *layer)
{
	g_autofree char *directory = g_strconcat(layer->holds, "/", NULL);
	if (g_tree_lookup(self->files, layer->holds) || first_below(self->files, directory))
		return;
	remote_file *file = registry_blob_file(self->registry, &layer->blob, layer->holds);
	g_tree_insert(self->files, file->path, file);
}

static bool flatten(struct flattening *self, pvg_error **err)
{
	const guint count = self->registry->layers->len;
	if (!find_members(self, err))
		return false;
	for (guint i = 0; i < count; i++)
		if (!apply_layer(self, i, err))
			return false;
	for (guint i = 0; i < count; i++)
		if (is_excluded(self->registry, layer_at(self->registry, i)))
			list_excluded(self, layer_at(self->registry, i));
	for (GTreeNode *node; (node = g_tree_node_first(self->files));) {
		remote_file *file = g_tree_node_value(node);
		g_tree_steal(self->files, file->path);
		g_ptr_array_add(self->registry->remote.files, file);
	}
	return true;
}

static int compare_paths(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

bool oci_list_layers(registry *self, GArray *layers, pvg_error **err)
{
	g_autoptr(GTree) files =
		g_tree_new_full(compare_paths, NULL, NULL, (GDestroyNotify)remote_file_free);
	g_autoptr(GArray) to_fetch = g_array_new(false, false, sizeof(guint));
	g_autofree GVariant **members = g_new0(GVariant *, layers->len);
	struct flattening flattening = { self, members, to_fetch, .allowance = OCI_FULL_ALLOWANCE,
					 .files = files };
	self->layers = g_array_ref(layers);
	const bool listed = flatten(&flattening, err);
	for (guint i = 0; i < layers->len; i++)
		g_clear_pointer(&members[i], g_variant_unref);
	return listed;
}

/* With @unpacking locked. */
static bool unpack_again(registry *self, const remote_file *file, pvg_error **err)
{
	g_autoptr(GVariant) members = NULL;
	struct oci_allowance allowance = OCI_FULL_ALLOWANCE;
	const struct oci_layer *layer = file->container;
	if (g_hash_table_contains(self->unpacked, file->digest))
		return true;
	if (!self->unpack_error &&
	    oci_unpack(&members, self, layer, OCI_RANGES, &allowance, &self->unpack_error)) {
		if (g_hash_table_contains(self->unpacked, file->digest))
			return true;
		oci_remember_members(self->remote.context, layer, members);
		pvg_error_set(&self->unpack_error, PVG_EIO,
			      "the home's record of a layer was wrong, and is now mended");
		pvg_error_hint(&self->unpack_error, "try again");
	}
	const pvg_error *error = self->unpack_error;
	g_assert(error);
	pvg_error_set(err, error->code, "%s", error->message);
	pvg_error_name(err, error->name);
	return error->hint ? pvg_hint(err, "%s", error->hint) : false;
}

/* A remembered layer is fetched only when one of its files proves not to be in the home. */
bool oci_fetch_member(remote_file **bytes, registry *self, remote_file *file, pvg_error **err)
{
	*bytes = file;
	if (!file->container)
		return true;
	if (file->problem)
		return pvg_fail(err, PVG_EINVALID, "it %s", file->problem);
	pthread_mutex_lock(&self->unpacking);
	const bool unpacked = unpack_again(self, file, err);
	*bytes = g_hash_table_lookup(self->unpacked, file->digest);
	pthread_mutex_unlock(&self->unpacking);
	return unpacked;
}
