/* What the parts of commands-sign.so share: keys, certificates and the making of a signature. */
#pragma once

#include "oms.h"

#include <openssl/x509.h>
#include <provgate/operation.h>

PVG_DEFINE_AUTO(BIO, BIO_free)
PVG_DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)

/* ecdsa.c. Every key given to these has passed ecdsa_check_key(). */

/** A payload to sign or verify. It is hashed once for each curve, however many keys are tried. */
struct ecdsa_message {
	GBytes *payload;
	struct ecdsa_digest {
		uint8_t bytes[EVP_MAX_MD_SIZE];
		unsigned int length;
	} digests[3];
};

/** Fails with PVG_EUSAGE unless @key, which may be NULL, is on one of the format's curves. */
PVG_MUST_USE bool ecdsa_check_key(EVP_PKEY *key, pvg_error **err);
/** The hex digest by which a bundle names a public key. */
char *ecdsa_key_hint(EVP_PKEY *key);
/** Gives an element of an envelope's `signatures`. */
PVG_MUST_USE bool ecdsa_sign(json_object **out, EVP_PKEY *key, struct ecdsa_message *message,
			     pvg_error **err);
/** Whether @signature, such an element, is @key's. */
bool ecdsa_verify(EVP_PKEY *key, struct ecdsa_message *message, json_object *signature);

/* identity.c. Lists of certificates are GPtrArrays that own their X509s. */

GPtrArray *certificates_new(void);
/** Appends the certificates of PEM text. Fails with PVG_EUSAGE if it has none, or a broken one. */
PVG_MUST_USE bool certificates_add_pem(GPtrArray *list, const char *text, pvg_error **err);
/** Appends an envelope's `certificates`. Fails with PVG_EINVALID on one that is not DER. */
PVG_MUST_USE bool certificates_add_encoded(GPtrArray *list, json_object *encoded, pvg_error **err);
/** In RFC 2253 form. */
char *certificate_subject(X509 *certificate);
/** Why @certificate itself does not allow signing now, as in "has expired"; or NULL. */
const char *certificate_fault(X509 *certificate);

/** Who signs. */
typedef struct sign_identity {
	EVP_PKEY *key;
	pvg_digest key_file;
	GPtrArray *chain; /* the signer's certificate first; empty in key mode */
} sign_identity;

/** Reads the files that the input of `sign` names. Any fault in them is PVG_EUSAGE. */
PVG_MUST_USE bool sign_identity_load(sign_identity **out, pvg_context *context, json_object *input,
				     pvg_error **err);
void sign_identity_free(sign_identity *identity);
PVG_DEFINE_AUTO(sign_identity, sign_identity_free)

/* compose.c */

/** The statement for a target whose files are hashed. */
GBytes *compose_statement(pvg_target *target);
/** What a statement calls the target: its base name. */
char *compose_subject_name(const pvg_target *target);
/** An array of the signatures in @envelope that are not by @identity. */
json_object *compose_others(const sign_identity *identity, const oms_envelope *envelope);
/** The bundle in which @identity signs @payload. It keeps what other signers have put in
 *  @earlier, which is NULL or an envelope of the same payload. */
PVG_MUST_USE bool compose_bundle(json_object **out, const sign_identity *identity, GBytes *payload,
				 const oms_envelope *earlier, pvg_error **err);

/* trust.c */

extern const struct pvg_operation signers_operation;
