/* Whom one set of a policy's options trusts. */
#pragma once

#include "../keyless/keyless.h"

struct trusted_key {
	EVP_PKEY *key;
	const char *name;
	char *id;
	char *cosign_hint; /* cosign names a key by the base64 of the digest of its DER */
};

/** One set of a policy's options, with its files read. */
typedef struct trust {
	GArray *keys;		 /* of struct trusted_key, all distinct */
	X509_STORE *roots;	 /* NULL if the policy has none; never the system's */
	json_object *subjects;	 /* NULL for any */
	json_object *identities; /* NULL for none */
	GPtrArray *trusted_roots;
	bool logged;
} trust;

/* trust.c */

/** The key that a bundle's @hint names, or NULL. */
const struct trusted_key *trust_find_key(const trust *self, const char *hint);

/* examine.c */

/** The trusted `signers` of @bundle, and why any of its signatures was `rejected`. A signer with a
 *  certificate is `certified_by` the keys of its chain. */
json_object *examine_bundle(const trust *trusted, json_object *bundle);
