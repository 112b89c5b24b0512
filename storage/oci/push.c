/* commands-push.so: a stored release as a ModelPack, with one raw layer for each file. Layers are
 * sorted and nothing holds a time, so a release has the same digest whenever it is pushed. */
#include "upload.h"

#include <inttypes.h>
#include <provgate.h>
#include <provgate/formats/weights.h>
#include <string.h>

#define MODELPACK "application/vnd.cncf.model."
#define BUNDLE_TYPE OCI_SIGSTORE_BUNDLE ".v0.3+json"
#define UPLOADS_AT_ONCE 4

/* A file of the release, or a lock that is made for it. */
struct layer {
	const char *path;
	struct oci_blob blob;
	const pvg_file *file;
	const char *text;
	bool skipped;
};

typedef struct push {
	pvg_context *context;
	pvg_target *target;
	pvg_tree *tree;
	char *lock;
	GArray *layers;
	registry *registry;
} push;

static void clear_push(push *self)
{
	registry_free(self->registry);
	g_array_unref(self->layers);
	g_free(self->lock);
	pvg_tree_free(self->tree);
	pvg_target_free(self->target);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(push, clear_push)

static struct layer *layer_at(const push *self, size_t index)
{
	return &g_array_index(self->layers, struct layer, index);
}

/* The hint names the first tree that it serves, which is what a registry's clients can use. */
static bool fail_container(const push *self, const char *name, pvg_error **err)
{
	pvg_error_set(err, PVG_EUSAGE, "%s is a %s, and only a tree can be pushed", name,
		      pvg_target_type(self->target));
	struct pvg_object object, tree = { .place = "" };
	for (size_t i = 0; pvg_target_object(&object, self->target, i); i++) {
		if (object.pins_others && !object.evidence)
			tree = object;
		else if (object.served && *tree.place && oci_path_below(object.place, tree.place))
			return pvg_hint(err, "push its %s, %s, which keeps its lock and signature",
					tree.place, PVG_DIGEST_TEXT(&tree.digest));
	}
	return pvg_hint(err, "`provgate store get` shows the fingerprints of its trees");
}

static bool open_release(push *self, const char *name, pvg_error **err)
{
	if (!g_str_has_prefix(name, "sha256:")) {
		pvg_error_set(err, PVG_EUSAGE, "push takes the fingerprint of a stored release");
		return pvg_hint(err, "`provgate store add` stores a directory, and prints that");
	}
	if (!pvg_target_open(&self->target, self->context, name, NULL, err))
		return false;
	if (pvg_target_type(self->target))
		return fail_container(self, name, err);
	pvg_store *store = pvg_context_store(self->context, err);
	return store &&
	       pvg_store_tree(&self->tree, store, pvg_target_fingerprint(self->target), err);
}

/* What is damaged in the store must not go out under the release's name. */
static bool check_stored(const push *self, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_listing(&count, self->target);
	if (!pvg_files_hash(files, count, err))
		return false;
	struct pvg_object object;
	for (size_t i = 0; pvg_target_object(&object, self->target, i); i++) {
		const bool own = g_str_has_suffix(object.place, "/" PVG_LOCK_FILE) ||
				 g_str_has_suffix(object.place, "/" PVG_SIGNATURE_FILE);
		if (object.intact || (object.evidence && !own))
			continue;
		pvg_error_set(err, PVG_EINVALID, "the stored bytes are damaged or missing");
		pvg_error_hint(err, "run `provgate store check`");
		return pvg_locate(err, object.place, 0);
	}
	return true;
}

/* A stored lock may also list files that were excluded from the release. */
static bool is_lock_of(const pvg_file *lock, const pvg_tree *tree)
{
	PVG_AUTO(pvg_view) view = NULL;
	const char *fingerprint = PVG_DIGEST_TEXT(&tree->fingerprint);
	return pvg_file_view(&view, lock, PVG_MAX_DOCUMENT, NULL) &&
	       memmem(view->bytes, view->length, fingerprint, strlen(fingerprint));
}

static void add_file(const push *self, const pvg_file *file)
{
	const struct layer layer = { file->path, { *pvg_file_digest(file), file->size }, file };
	g_array_append_val(self->layers, layer);
}

static void add_new_lock(push *self)
{
	self->lock = g_strdup_printf(
		"{\"type\":\"provgate.lock.v1\",\"fingerprint\":\"%s\",\"tree\":%.*s}\n",
		PVG_DIGEST_TEXT(&self->tree->fingerprint), (int)self->tree->length,
		self->tree->text);
	const size_t length = strlen(self->lock);
	const struct layer layer = { PVG_LOCK_FILE,
				     { pvg_sha256(self->context, self->lock, length), length },
				     .text = self->lock };
	g_array_append_val(self->layers, layer);
}

static int compare_layers(const void *a, const void *b)
{
	return strcmp(((const struct layer *)a)->path, ((const struct layer *)b)->path);
}

/* Plain copies of an artifact drop its referrers, so the lock and the signature are layers. */
static void list_layers(push *self)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);
	for (size_t i = 0; i < count; i++)
		add_file(self, files[i]);
	const pvg_file *signature = pvg_target_find(self->target, PVG_SIGNATURE_FILE);
	const pvg_file *lock = pvg_target_find(self->target, PVG_LOCK_FILE);
	if (signature && signature->left_out)
		add_file(self, signature);
	if (lock && lock->left_out && is_lock_of(lock, self->tree))
		add_file(self, lock);
	else if (lock ? lock->left_out : !signature)
		add_new_lock(self);
	g_array_sort(self->layers, compare_layers);
}

static const char *layer_type(const char *path)
{
	if (pvg_weights_is_weights(path))
		return MODELPACK "weight.v1.raw";
	if (g_str_has_suffix(path, ".py"))
		return MODELPACK "code.v1.raw";
	if (g_str_has_suffix(path, ".md") || g_str_has_prefix(path, "LICENSE"))
		return MODELPACK "doc.v1.raw";
	return MODELPACK "weight.config.v1.raw";
}

static bool send_layer(void *data, size_t index, pvg_error **err)
{
	const push *self = data;
	struct layer *layer = layer_at(self, index);
	PVG_AUTO(pvg_view) view = NULL;
	if (layer->skipped)
		return true;
	if (!registry_has_blob(&layer->skipped, self->registry, &layer->blob, err))
		return false;
	if (layer->skipped)
		return true;
	if (layer->file && !pvg_file_view(&view, layer->file, UINT64_MAX, err))
		return false;
	return registry_put_blob(self->registry, &layer->blob, view ? view->bytes : layer->text,
				 err) ||
	       pvg_locate(err, layer->path, 0);
}

static bool send_layers(push *self, pvg_error **err)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (guint i = 0; i < self->layers->len; i++) {
		struct layer *layer = layer_at(self, i);
		layer->skipped =
			!g_hash_table_add(seen, g_strdup(PVG_DIGEST_HEX(&layer->blob.digest)));
	}
	return pvg_parallel_try(UPLOADS_AT_ONCE, self->layers->len, send_layer, self, err);
}

static char *print_config(const push *self)
{
	PVG_AUTO(json_object) config = json_object_new_object();
	json_object *descriptor = pvg_json_set(config, "descriptor", json_object_new_object());
	pvg_json_set_digest(descriptor, "revision", &self->tree->fingerprint);
	pvg_json_set(config, "config", json_object_new_object());
	json_object *files = pvg_json_set(config, "modelfs", json_object_new_object());
	pvg_json_set_string(files, "type", "layers");
	json_object *ids = pvg_json_set(files, "diffIds", json_object_new_array());
	for (guint i = 0; i < self->layers->len; i++)
		pvg_json_append(ids, json_object_new_string(
					     PVG_DIGEST_TEXT(&layer_at(self, i)->blob.digest)));
	return pvg_json_print(NULL, config, 0);
}

static json_object *make_manifest(const push *self, const char *config)
{
	const struct oci_blob blob = { pvg_sha256(self->context, config, strlen(config)),
				       strlen(config) };
	json_object *manifest =
		oci_manifest_new(MODELPACK "manifest.v1+json",
				 oci_descriptor_new(MODELPACK "config.v1+json", &blob));
	for (guint i = 0; i < self->layers->len; i++) {
		const struct layer *layer = layer_at(self, i);
		json_object *descriptor =
			pvg_json_append(pvg_json_get(manifest, "layers"),
					oci_descriptor_new(layer_type(layer->path), &layer->blob));
		json_object *names =
			pvg_json_set(descriptor, "annotations", json_object_new_object());
		pvg_json_set_string(names, OCI_FILEPATH, layer->path);
		pvg_json_set_string(names, OCI_TITLE, layer->path);
	}
	return manifest;
}

/* Only one can be the layer model.sig. As referrers, later ones leave the digest as it is. */
static bool attach_signatures(size_t *attached, const push *self, const struct oci_blob *manifest,
			      pvg_error **err)
{
	const pvg_file *const *files;
	size_t count;
	if (!pvg_target_evidence(&files, &count, self->target, PVG_SIGNATURE_FILE, err))
		return false;
	for (size_t i = 0; i < count; i++) {
		PVG_AUTO(pvg_view) view = NULL;
		if (!files[i]->earlier)
			continue;
		if (!pvg_file_view(&view, files[i], PVG_MAX_DOCUMENT, err) ||
		    !registry_attach(self->registry, manifest, BUNDLE_TYPE,
				     &(struct pvg_span){ view->bytes, view->length }, err))
			return false;
		++*attached;
	}
	return true;
}

static json_object *describe(const push *self, const struct oci_blob *manifest, size_t attached)
{
	uint64_t uploaded = 0, bytes = 0;
	for (guint i = 0; i < self->layers->len; i++) {
		uploaded += !layer_at(self, i)->skipped;
		bytes += layer_at(self, i)->skipped ? 0 : layer_at(self, i)->blob.size;
	}
	g_autofree char *url = g_strconcat(self->registry->repository, "@",
					   PVG_DIGEST_TEXT(&manifest->digest), NULL);
	json_object *output = json_object_new_object();
	pvg_json_set_digest(output, "fingerprint", &self->tree->fingerprint);
	pvg_json_set_string(output, "url", url);
	pvg_json_set_digest(output, "digest", &manifest->digest);
	pvg_json_set_u64(output, "uploaded", uploaded);
	pvg_json_set_u64(output, "uploaded_bytes", bytes);
	pvg_json_set_u64(output, "skipped", self->layers->len - uploaded);
	pvg_json_set_u64(output, "attached", attached);
	return output;
}

static bool send_release(json_object **output, push *self, pvg_error **err)
{
	const oci_reference *reference = &self->registry->reference;
	g_autofree char *config = print_config(self);
	PVG_AUTO(json_object) manifest = make_manifest(self, config);
	g_autofree char *text = pvg_json_print(NULL, manifest, 0);
	const struct oci_blob blob = { pvg_sha256(self->context, text, strlen(text)),
				       strlen(text) };
	if (blob.size > OCI_MAX_MANIFEST)
		return pvg_fail(err, PVG_EINVALID,
				"its %u files need a manifest past the registries' limit of %d MiB",
				self->layers->len, OCI_MAX_MANIFEST >> 20);
	if (reference->pinned && !pvg_digest_equal(&reference->digest, &blob.digest))
		return pvg_fail(err, PVG_EINVALID, "its manifest has another digest, %s",
				PVG_DIGEST_TEXT(&blob.digest));

	/* The tag moves last, so whoever follows it finds the whole release and its signatures. */
	size_t attached = 0;
	if (!send_layers(self, err) ||
	    !registry_put_bytes(NULL, self->registry, &(struct pvg_span){ config, strlen(config) },
				err) ||
	    !registry_put_manifest(NULL, self->registry, PVG_DIGEST_TEXT(&blob.digest), manifest,
				   err) ||
	    !attach_signatures(&attached, self, &blob, err))
		return false;
	if (reference->tag &&
	    !registry_put_manifest(NULL, self->registry, reference->tag, manifest, err))
		return false;
	*output = describe(self, &blob, attached);
	return true;
}

static bool run_push(struct pvg_call *call, pvg_error **err)
{
	const char *url = pvg_json_string(call->input, "url");
	g_auto(push) self = { call->context,
			      .layers = g_array_new(false, false, sizeof(struct layer)) };
	if (!g_str_has_prefix(url, "oci://"))
		return pvg_fail(err, PVG_EUSAGE, "push wants a URL like oci://HOST/NAME:TAG");
	if (!open_release(&self, pvg_json_string(call->input, "fingerprint"), err) ||
	    !registry_open(&self.registry, call->context, url + strlen("oci://"), "pull,push",
			   err) ||
	    !check_stored(&self, err))
		return false;
	list_layers(&self);
	if (send_release(&call->output, &self, err))
		return true;
	/* A repository that is not there says nothing against the release. */
	if (err && (*err)->code == PVG_ENOTFOUND)
		pvg_error_recode(err, PVG_EUSAGE);
	return pvg_prefix(err, "cannot push to %s: ", url);
}

static void print_pushed(const struct pvg_printer *printer, json_object *output)
{
	uint64_t uploaded = 0, skipped = 0;
	pvg_json_u64(&uploaded, output, "uploaded");
	pvg_json_u64(&skipped, output, "skipped");
	pvg_print_line(printer, "%s", pvg_json_string(output, "url"));
	if (!printer->quiet)
		pvg_print_line(printer, "layers: %" PRIu64 " uploaded, %" PRIu64 " already there",
			       uploaded, skipped);
}

static const struct pvg_operation operation = {
	.size = sizeof operation,
	.name = "push",
	.summary = "Send a stored release to an OCI registry",
	.example = "provgate push sha256:5f2c oci://registry.example.com/models/my-lora:v3",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("fingerprint", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "FINGERPRINT", .help = "a tree in the store"),
		PVG_PARAMETER("url", PVG_TEXT, .positional = true, .required = true, .local = true,
			      .metavar = "URL", .help = "oci://HOST/NAME[:TAG]")),
	.formats = PVG_FORMATS({ "text", print_pushed }),
	.run = run_push,
};

PVG_PLUGIN(.description = "sends releases to OCI registries",
	   .operations = PVG_OPERATIONS(&operation));
