/* What the parts of commands-sign.so share: who signs, and the making of a signature. */
#pragma once

#include "crypto.h"

#include <provgate/operation.h>

/* signer.c */

/** Who signs. */
typedef struct signer {
	EVP_PKEY *key;	     /* only its public half, if there is a @command */
	const char *command; /* the program that holds the private half, or NULL */
	pvg_digest key_file;
	GPtrArray *chain; /* the signer's certificate first; empty without one */
} signer;

/** The parameters that signer_load() reads. */
extern const struct pvg_parameter key_parameter, signer_parameter, certificate_parameter,
	chain_parameter;
#define SIGNER_PARAMETERS \
	&key_parameter, &signer_parameter, &certificate_parameter, &chain_parameter

/** Reads the files that @input names, which must outlive *@out. A fault in them is PVG_EUSAGE. */
PVG_MUST_USE bool signer_load(signer **out, pvg_context *context, json_object *input,
			      pvg_error **err);
void signer_free(signer *self);
PVG_DEFINE_AUTO(signer, signer_free)

/** The hidden operation that names the public keys of a file. */
extern const struct pvg_operation keys_operation;

/* external.c */

/** Has @self->command sign @message, and checks what comes back. */
PVG_MUST_USE bool external_sign(GBytes **out, const signer *self, struct ecdsa_message *message,
				pvg_error **err);

/* compose.c */

/** The OMS statement for a target whose files are hashed. @base_model may be NULL. */
GBytes *compose_statement(pvg_target *target, json_object *base_model);
/** What a statement calls the target: its base name. */
char *compose_subject_name(const pvg_target *target);
/** An array of the signatures in @bundle, which holds an envelope, that are not by @self. */
json_object *compose_others(const signer *self, const sigstore_bundle *bundle);
/** The text of the bundle in which @self signs @payload. It keeps what other signers have put in
 *  @earlier, which is NULL or a bundle of the same payload. */
PVG_MUST_USE bool compose_bundle(GBytes **out, const signer *self, GBytes *payload,
				 const sigstore_bundle *earlier, pvg_error **err);

/* The two halves of `provgate sign`. Each sets the call's output. */

PVG_MUST_USE bool sign_directory(struct pvg_call *call, const signer *who, pvg_error **err);
PVG_MUST_USE bool sign_release(struct pvg_call *call, const signer *who, pvg_error **err);

/* trust.c */

extern const struct pvg_operation signers_operation;
