/* References, manifests and the layouts of models in OCI registries. Nothing here does I/O. */
#pragma once

#include <glib.h>
#include <provgate/json.h>

#define OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define OCI_EMPTY "application/vnd.oci.empty.v1+json"
#define OCI_TITLE "org.opencontainers.image.title"
#define OCI_TAG "org.opencontainers.image.ref.name"
#define OCI_DEFAULT_TAG "latest"
#define OCI_FILEPATH "org.cncf.model.filepath"
#define OCI_SIGSTORE_BUNDLE "application/vnd.dev.sigstore.bundle"
#define OCI_MAX_MANIFEST (4 << 20)
/** Indexes within indexes. */
#define OCI_MAX_DEPTH 4

/** `HOST[:PORT]/NAME[:TAG][@sha256:HEX]` */
typedef struct oci_reference {
	char *host, *name;
	char *tag; /* `latest` if it has neither a tag nor a digest; may be NULL with a digest */
	bool pinned;
	pvg_digest digest;
} oci_reference;

/** Fails with PVG_EUSAGE. Clear *@out either way. */
PVG_MUST_USE bool oci_reference_parse(oci_reference *out, const char *location, pvg_error **err);
/** The same for `PATH[:TAG][@sha256:HEX]`. The path is its @name, and it gets no default tag. */
PVG_MUST_USE bool oci_path_reference_parse(oci_reference *out, const char *location,
					   pvg_error **err);
void oci_reference_clear(oci_reference *reference);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(oci_reference, oci_reference_clear)
/** The value of @name in a `WWW-Authenticate` header, or NULL. */
char *oci_challenge_value(const char *challenge, const char *name);

/* Faults in what follows are PVG_EINVALID. */

struct oci_blob {
	pvg_digest digest;
	uint64_t size;
};

PVG_MUST_USE bool oci_descriptor_read(struct oci_blob *out, json_object *descriptor,
				      pvg_error **err);
/** Borrowed; NULL if there is none. */
const char *oci_annotation(json_object *descriptor, const char *name);
bool oci_is_index(json_object *manifest);
/** The index's model artifact, else its Linux image for this machine, else its only entry. */
PVG_MUST_USE bool oci_index_choose(struct oci_blob *out, json_object *index, pvg_error **err);

enum oci_form {
	OCI_RAW,   /* the blob is the file at @path */
	OCI_TAR,   /* its members lie in the directory @path, which may be empty */
	OCI_NAMED, /* a tar whose members' own names must start with the directory @path */
	OCI_IMAGE, /* a tar that changes the layers below; the model is in `models/` */
};

struct oci_layer {
	struct oci_blob blob;
	enum oci_form form;
	char *path;
	char *holds;	  /* the one file or directory that a tar is said to hold, or NULL */
	char *tar_digest; /* of the tar once it is inflated, or NULL */
};

/** Whether oci_layers_read() needs the manifest's config. */
bool oci_needs_config(json_object *manifest);
/** Gives an array of struct oci_layer. It knows ModelPack, KitOps, Docker Model Runner, Ollama,
 *  ORAS and modelcar images, and refuses any layer that it does not. @config may be NULL. */
PVG_MUST_USE bool oci_layers_read(GArray **out, json_object *manifest, json_object *config,
				  pvg_error **err);
/** @path without its `.` parts and repeated or final slashes; NULL if it is absolute or
 *  has `..`. */
char *oci_clean_path(const char *path);
/** The part of @path below @directory, which may be empty; NULL if it is neither that nor below. */
const char *oci_path_below(const char *path, const char *directory);
