/* A client for one repository of an OCI registry. Threads may share one. */
#pragma once

#include "format.h"

#include <remote/remote.h>

/** From Docker's configuration. Each may be NULL. */
typedef struct oci_credentials {
	char *basic; /* base64 of `user:password` */
	char *password;
	char *identity_token;
} oci_credentials;

PVG_MUST_USE bool oci_credentials_find(oci_credentials *out, const char *host, pvg_error **err);
void oci_credentials_clear(oci_credentials *credentials);
/** Whether @host is one of Docker Hub's names. */
bool oci_is_docker_hub(const char *host);

typedef struct registry {
	struct remote remote;
	oci_reference reference;
	char *repository; /* the URL without a tag or a digest */
	char *directory;  /* of a layout, which is read in place of a server; and its: */
	json_object *index;
	char *base;		 /* `https://HOST/v2/NAME/` */
	char *scope;		 /* that a token must have */
	bool plain_http;	 /* by the configuration */
	uint64_t attached_bytes; /* of the signatures that were read */
	struct pvg_open_options options;
	GArray *layers; /* of struct oci_layer, once they are listed */

	pthread_mutex_t unpacking; /* is held to unpack a layer after that */
	pvg_error *unpack_error;   /* why that failed */

	pthread_mutex_t lock; /* guards the rest */
	GHashTable *unpacked; /* digest -> the remote_file that has a member's bytes */
	oci_credentials credentials;
	char *authorization; /* the header's value, or NULL */
	uint64_t renewals;
} registry;

/** One that has no reference and no server yet. */
registry *registry_new(pvg_context *context);
/** @actions is "pull" or "pull,push". */
PVG_MUST_USE bool registry_open(registry **out, pvg_context *context, const char *location,
				const char *actions, pvg_error **err);
void registry_free(registry *self);
PVG_DEFINE_AUTO(registry, registry_free)

/* The members of struct remote. */
http_reply *registry_fetch(struct remote *remote, struct http_request request);
void registry_explain(struct remote *remote, const http_reply *reply, pvg_error **err);

typedef struct oci_manifest {
	json_object *json;
	GBytes *bytes;
	pvg_digest digest;
} oci_manifest;

void oci_manifest_clear(oci_manifest *manifest);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(oci_manifest, oci_manifest_clear)

/** @name is a tag or a digest. Fails with PVG_ENOTFOUND if there is none, and with PVG_EINVALID if
 *  it is malformed or has another digest. */
PVG_MUST_USE bool registry_get_manifest(oci_manifest *out, registry *self, const char *name,
					pvg_error **err);
/** A blob as a file at @path. */
remote_file *registry_blob_file(const registry *self, const struct oci_blob *blob,
				const char *path);
/** Reads a blob of at most OCI_MAX_MANIFEST bytes, and checks it against @descriptor. */
PVG_MUST_USE bool registry_get_blob(GBytes **out, registry *self, json_object *descriptor,
				    pvg_error **err);
/** Fails with PVG_EINVALID unless @what, which the registry sent, has the digest that it should. */
PVG_MUST_USE bool oci_check_digest(const char *what, const pvg_digest *actual,
				   const pvg_digest *expected, pvg_error **err);
/** The tag under which a registry without the referrers API lists those of @digest. */
char *oci_referrers_tag(const pvg_digest *digest);
