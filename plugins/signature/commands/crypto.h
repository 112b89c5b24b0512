/* Keys, certificates and ECDSA, on libcrypto. */
#pragma once

#include "../format/format.h"

#include <openssl/x509.h>

PVG_DEFINE_AUTO(BIO, BIO_free)
PVG_DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)
PVG_DEFINE_AUTO(EVP_PKEY_CTX, EVP_PKEY_CTX_free)
PVG_DEFINE_AUTO(X509, X509_free)
PVG_DEFINE_AUTO(X509_STORE, X509_STORE_free)
PVG_DEFINE_AUTO(X509_STORE_CTX, X509_STORE_CTX_free)

/* ecdsa.c */

enum { HASH_SHA256, HASH_SHA384, HASH_SHA512, HASH_COUNT };

/** Something to sign or verify. It is hashed once for each curve, however many keys are tried. */
struct ecdsa_message {
	GBytes *payload; /* of an envelope; with NULL, the caller fills in the @digests it has */
	bool sha256_too; /* cosign may use SHA-256 with every curve */
	struct ecdsa_digest {
		uint8_t bytes[EVP_MAX_MD_SIZE];
		unsigned int length;
	} digests[HASH_COUNT];
};

/** Fails with PVG_EUSAGE unless @key, which may be NULL, is on one of the format's curves. */
PVG_MUST_USE bool ecdsa_check_key(EVP_PKEY *key, pvg_error **err);
/** The digest of @message that @key signs; NULL if there is none. */
const struct ecdsa_digest *ecdsa_digest_for(struct ecdsa_message *message, EVP_PKEY *key);
PVG_MUST_USE bool ecdsa_sign(GBytes **out, EVP_PKEY *key, struct ecdsa_message *message,
			     pvg_error **err);
/** The digest of which @signature is @key's signature; NULL if it is none of @message. */
const struct ecdsa_digest *ecdsa_verify(EVP_PKEY *key, struct ecdsa_message *message,
					GBytes *signature);
/** Whether a log's key, on P-256 or Ed25519, made @signature of @bytes. */
bool key_signed_bytes(EVP_PKEY *key, const void *bytes, size_t length, const uint8_t *signature,
		      size_t signature_length);

/* keys.c */

/** Whether @key, which may be NULL, is on the @curve that libcrypto calls so. */
bool key_is_on_curve(EVP_PKEY *key, const char *curve);
/** From a DER SubjectPublicKeyInfo, and back. NULL if @der is not one. */
EVP_PKEY *public_key_decode(const uint8_t *der, size_t length);
GBytes *public_key_encode(EVP_PKEY *key);
/** The hex digest by which facts, revocations and OMS bundles name a public key. */
char *key_id(EVP_PKEY *key);
/** An empty list that owns its EVP_PKEYs. */
GPtrArray *public_keys_new(void);
/** Appends the public keys of PEM text, which may have none. A broken one is PVG_EUSAGE. */
PVG_MUST_USE bool public_keys_add_pem(GPtrArray *list, const char *text, pvg_error **err);

/* certificates.c. Lists of certificates are GPtrArrays that own their X509s. */

GPtrArray *certificates_new(void);
/** Appends the certificates of PEM text. Fails with PVG_EUSAGE if it has none, or a broken one. */
PVG_MUST_USE bool certificates_add_pem(GPtrArray *list, const char *text, pvg_error **err);
/** Appends one certificate, if @der is one. */
PVG_MUST_USE bool certificates_add_der(GPtrArray *list, GBytes *der);
/** Appends a list of {"rawBytes"}. Fails with PVG_EINVALID on one that is not DER. */
PVG_MUST_USE bool certificates_add_encoded(GPtrArray *list, json_object *encoded, pvg_error **err);
/** The same certificates, borrowed. Release the result with sk_X509_free(). */
STACK_OF(X509) * certificates_as_stack(const GPtrArray *list);
/** In RFC 2253 form. */
char *certificate_subject(X509 *certificate);
/** Why @certificate itself does not allow signing now, as in "has expired"; or NULL. */
const char *certificate_fault(X509 *certificate);
/** Fills @path with @leaf and the certificates that lead from it, through @others, to one of
 *  @anchors. Returns why there is no such path, or NULL. */
const char *certificate_find_path(GPtrArray *path, X509 *leaf, const GPtrArray *others,
				  X509_STORE *anchors);
/** Sets `certified_by` in @signer to the keys of the authorities on its @path. */
void certificate_name_authorities(json_object *signer, const GPtrArray *path);
