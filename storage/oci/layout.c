/* How each tool lays a model's files out in layers. */
#include "format.h"

#include <provgate/shape.h>
#include <string.h>

#define VENDOR "application/vnd."

struct reading {
	json_object *config;
	json_object *descriptor; /* of the present layer */
	const char *type;	 /* its media type, without VENDOR */
	size_t number, total;	 /* its place among those of its type, from 1 */
};

/* Sets the form and the path; false if the layout has no such layer. */
typedef bool (*layer_reader)(struct oci_layer *layer, const struct reading *reading);

static const char *type_of(json_object *descriptor)
{
	const char *type = pvg_json_string(descriptor, "mediaType");
	if (!type)
		return "";
	return g_str_has_prefix(type, VENDOR) ? type + strlen(VENDOR) : type;
}

static bool is_tar(const char *type)
{
	for (const char *const *end = PVG_WORDS(".tar", ".tar+gzip", ".tar+zstd", ".tar.gzip");
	     *end; end++)
		if (g_str_has_suffix(type, *end))
			return true;
	return false;
}

static bool lay(struct oci_layer *layer, enum oci_form form, const char *path)
{
	layer->form = form;
	layer->path = g_strdup(path);
	return path != NULL;
}

/* @holds may be NULL. */
static bool lay_tar(struct oci_layer *layer, enum oci_form form, const char *path,
		    const char *holds)
{
	g_autofree char *clean = holds ? oci_clean_path(holds) : NULL;
	if (clean && *clean)
		layer->holds = pvg_steal(&clean);
	return lay(layer, form, path);
}

static const char *annotated_path(json_object *descriptor)
{
	for (const char *const *name =
		     PVG_WORDS(OCI_FILEPATH, "org.cnai.model.filepath", OCI_TITLE);
	     *name; name++)
		if (oci_annotation(descriptor, *name))
			return oci_annotation(descriptor, *name);
	return NULL;
}

static bool read_modelpack(struct oci_layer *layer, const struct reading *reading)
{
	if (!g_regex_match_simple("^cn(cf|ai)\\.model\\.(weight|weight\\.config|doc|code|dataset)"
				  "\\.v1\\.(raw|tar|tar\\+gzip|tar\\+zstd)\\z",
				  reading->type, G_REGEX_RAW, 0))
		return false;
	if (is_tar(reading->type))
		return lay_tar(layer, OCI_TAR, "", annotated_path(reading->descriptor));
	return lay(layer, OCI_RAW, annotated_path(reading->descriptor));
}

/* The Kitfile lists the layers of each kind in their order. */
static bool read_kitops(struct oci_layer *layer, const struct reading *reading)
{
	static const char *const kinds[][2] = {
		{ "model.", "model" }, { "modelpart.", "model/parts" },
		{ "code.", "code" },   { "dataset.", "datasets" },
		{ "docs.", "docs" },
	};
	if (!g_str_has_prefix(reading->type, "kitops.modelkit."))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (!g_str_has_prefix(reading->type + strlen("kitops.modelkit."), kinds[i][0]))
			continue;
		if (g_str_has_suffix(reading->type, ".raw"))
			return lay(layer, OCI_RAW, annotated_path(reading->descriptor));
		json_object *entry = pvg_json_get(reading->config, kinds[i][1]);
		if (json_object_is_type(entry, json_type_array))
			entry = pvg_json_at(entry, reading->number - 1);
		/* Before Kitfiles had digests, a tar's names started in its path's directory. */
		const char *holds = pvg_json_string(entry, "path");
		const char *digest = pvg_json_string(entry, "digest");
		const char *path = digest ? NULL : holds;
		if (digest && !pvg_json_is(reading->descriptor, "digest", digest))
			holds = NULL;
		g_autofree char *clean = path ? oci_clean_path(path) : NULL;
		g_autofree char *parent = g_path_get_dirname(clean ? clean : path ? path : "");
		return is_tar(reading->type) && lay_tar(layer, OCI_TAR, parent, holds);
	}
	return false;
}

/* For layers that have no name of their own. */
struct fixed_name {
	const char *type, *stem, *extension;
	bool sharded; /* several are the parts of one model */
};

static bool lay_fixed(struct oci_layer *layer, const struct reading *reading,
		      const struct fixed_name *names)
{
	while (names->type && !g_str_equal(names->type, reading->type))
		names++;
	if (!names->type)
		return false;
	layer->form = OCI_RAW;
	if (names->sharded && reading->total > 1)
		layer->path = g_strdup_printf("%s-%05zu-of-%05zu%s", names->stem, reading->number,
					      reading->total, names->extension);
	else if (reading->number > 1)
		layer->path =
			g_strdup_printf("%s-%zu%s", names->stem, reading->number, names->extension);
	else
		layer->path = g_strconcat(names->stem, names->extension, NULL);
	return true;
}

static bool read_docker_model(struct oci_layer *layer, const struct reading *reading)
{
	static const struct fixed_name names[] = {
		{ "docker.ai.gguf.v3", "model", ".gguf", true },
		{ "docker.ai.safetensors", "model", ".safetensors", true },
		{ "docker.ai.mmproj", "model", ".mmproj" },
		{ "docker.ai.chat.template.jinja", "template", ".jinja" },
		{ "docker.ai.license", "LICENSE", "" },
		{ NULL },
	};
	if (!g_str_has_prefix(reading->type, "docker.ai."))
		return false;
	if (is_tar(reading->type))
		return lay(layer, OCI_TAR, "");
	return lay(layer, OCI_RAW, oci_annotation(reading->descriptor, OCI_FILEPATH)) ||
	       lay_fixed(layer, reading, names);
}

static bool read_ollama(struct oci_layer *layer, const struct reading *reading)
{
	static const struct fixed_name names[] = {
		{ "ollama.image.model", "model", ".gguf" },
		{ "ollama.image.adapter", "adapter", ".gguf" },
		{ "ollama.image.projector", "projector", ".gguf" },
		{ "ollama.image.template", "template", "" },
		{ "ollama.image.prompt", "prompt", "" },
		{ "ollama.image.system", "system", "" },
		{ "ollama.image.params", "params", "" },
		{ "ollama.image.license", "license", "" },
		{ "ollama.image.messages", "messages", "" },
		{ NULL },
	};
	return lay_fixed(layer, reading, names);
}

/* A file keeps the default type of a layer, which says tar though it is none. */
static bool read_oras(struct oci_layer *layer, const struct reading *reading)
{
	const char *unpack = oci_annotation(reading->descriptor, "io.deis.oras.content.unpack");
	const char *title = oci_annotation(reading->descriptor, OCI_TITLE);
	if (g_strcmp0(unpack, "true") != 0)
		return lay(layer, OCI_RAW, title);
	layer->tar_digest =
		g_strdup(oci_annotation(reading->descriptor, "io.deis.oras.content.digest"));
	return lay_tar(layer, OCI_NAMED, title, title);
}

static bool read_image(struct oci_layer *layer, const struct reading *reading)
{
	if (!g_str_has_prefix(reading->type, "oci.image.layer.v1.") &&
	    !g_str_has_prefix(reading->type, "docker.image.rootfs.diff."))
		return false;
	return is_tar(reading->type) && lay(layer, OCI_IMAGE, "");
}

bool oci_needs_config(json_object *manifest)
{
	return g_str_has_prefix(type_of(pvg_json_get(manifest, "config")),
				"kitops.modelkit.config.");
}

static layer_reader choose_reader(json_object *manifest)
{
	const char *config = type_of(pvg_json_get(manifest, "config"));
	json_object *layers = pvg_json_get(manifest, "layers");
	if (g_str_has_prefix(config, "cncf.model.config.") ||
	    g_str_has_prefix(config, "cnai.model.config."))
		return read_modelpack;
	if (oci_needs_config(manifest))
		return read_kitops;
	if (g_str_has_prefix(config, "docker.ai.model.config."))
		return read_docker_model;

	bool all_titled = true;
	for (size_t i = 0; i < pvg_json_count(layers); i++) {
		if (g_str_has_prefix(type_of(pvg_json_at(layers, i)), "ollama.image."))
			return read_ollama;
		all_titled &= oci_annotation(pvg_json_at(layers, i), OCI_TITLE) != NULL;
	}
	const bool image = g_str_equal(config, "oci.image.config.v1+json") ||
			   g_str_equal(config, "docker.container.image.v1+json");
	return image && !all_titled ? read_image : read_oras;
}

char *oci_clean_path(const char *path)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	if (*path == '/' || g_strv_contains((const char *const *)parts, ".."))
		return NULL;
	GString *clean = g_string_new(NULL);
	for (char **part = parts; *part; part++)
		if (**part && !g_str_equal(*part, "."))
			g_string_append_printf(clean, "%s%s", clean->len ? "/" : "", *part);
	return g_string_free(clean, false);
}

const char *oci_path_below(const char *path, const char *directory)
{
	const size_t length = strlen(directory);
	if (!length)
		return path;
	if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + (path[length] == '/');
}

/* Counts @more layers of @type, whatever its compression, and gives the count. */
static size_t count(GHashTable *counts, const char *type, size_t more)
{
	char *kind = g_strndup(type, strcspn(type, "+"));
	const size_t total = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, kind)) + more;
	g_hash_table_insert(counts, kind, GSIZE_TO_POINTER(total));
	return total;
}

static bool add_layer(GArray *layers, layer_reader read, const struct reading *reading,
		      pvg_error **err)
{
	g_array_set_size(layers, layers->len + 1);
	struct oci_layer *layer = &g_array_index(layers, struct oci_layer, layers->len - 1);
	if (!oci_descriptor_read(&layer->blob, reading->descriptor, err))
		return false;
	if (!read(layer, reading))
		return pvg_fail(
			err, PVG_EINVALID,
			"the layer %s has no file name, or a type that is not known: `%.200s`",
			PVG_DIGEST_TEXT(&layer->blob.digest), reading->type);
	g_autofree char *given = layer->path;
	layer->path = oci_clean_path(given);
	if (!layer->path)
		return pvg_fail(err, PVG_EINVALID,
				"the path `%.200s` is absolute, or has a `..` part", given);
	return true;
}

static void clear_layer(void *data)
{
	struct oci_layer *layer = data;
	g_free(layer->path);
	g_free(layer->holds);
	g_free(layer->tar_digest);
}

/* Its model would be missing, and what is left might pass. */
static bool extends_another_kit(json_object *config)
{
	const char *path = pvg_json_string(config, "model/path");
	return path && strchr(path, ':') && !pvg_json_get(config, "model/digest");
}

bool oci_layers_read(GArray **out, json_object *manifest, json_object *config, pvg_error **err)
{
	json_object *descriptors = pvg_json_get(manifest, "layers");
	if (!pvg_json_count(descriptors))
		return pvg_fail(err, PVG_EINVALID, "the manifest lists no layers");
	if (extends_another_kit(config)) {
		pvg_error_set(err, PVG_EINVALID,
			      "the ModelKit takes its model from another, %.200s",
			      pvg_json_string(config, "model/path"));
		return pvg_hint(err, "pack the model into this ModelKit itself");
	}

	g_autoptr(GHashTable) totals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 0; i < pvg_json_count(descriptors); i++)
		count(totals, type_of(pvg_json_at(descriptors, i)), 1);

	const layer_reader read = choose_reader(manifest);
	g_autoptr(GArray) layers = g_array_new(false, true, sizeof(struct oci_layer));
	g_array_set_clear_func(layers, clear_layer);
	for (size_t i = 0; i < pvg_json_count(descriptors); i++) {
		json_object *descriptor = pvg_json_at(descriptors, i);
		const char *type = type_of(descriptor);
		const struct reading reading = { config, descriptor, type, count(seen, type, 1),
						 count(totals, type, 0) };
		if (!add_layer(layers, read, &reading, err))
			return false;
	}
	*out = pvg_steal(&layers);
	return true;
}
