/* Keyless Sigstore signatures, verified offline. The signer holds a certificate that lasts ten
 * minutes, so the proof is that the signature existed while it was valid, and was published in a
 * log. The clock is never read: every time comes from a log or a timestamp authority. */
#pragma once

#include "../commands/crypto.h"

/* The codes of the refusals, one for each thing that must hold. */
#define KEYLESS_TIME "no_signing_time"
#define KEYLESS_CHAIN "untrusted_certificate"
#define KEYLESS_SCT "bad_sct"
#define KEYLESS_LOG "not_logged"
#define KEYLESS_BODY "wrong_log_entry"
#define KEYLESS_IDENTITY "wrong_identity"

/** Fails with PVG_EINVALID under one of those codes. */
#define keyless_refuse(err, code, ...) \
	(pvg_error_set(err, PVG_EINVALID, __VA_ARGS__), pvg_named(err, code))

/* root.c. Times are microseconds since 1970. */

struct window {
	int64_t start, end; /* both inclusive */
};

struct log_key {
	EVP_PKEY *key;
	GBytes *id, *checkpoint_id;
	char *host;
	struct window window;
};

struct authority {
	GPtrArray *encoded; /* of GBytes: the DER of its certificates, the anchor last */
	GPtrArray *chain;   /* see authority_chain() */
	struct window window;
};

typedef struct trusted_root {
	GPtrArray *logs, *certificate_logs;			    /* of struct log_key */
	GPtrArray *certificate_authorities, *timestamp_authorities; /* of struct authority */
} trusted_root;

/** An empty list that owns its roots. */
GPtrArray *trusted_roots_new(void);
/** Appends the root in @text, or each root of its lines. Any fault is PVG_EUSAGE. */
PVG_MUST_USE bool trusted_roots_add(GPtrArray *roots, const char *text, pvg_error **err);
bool window_holds(const struct window *window, int64_t time);
/** Its certificates, the anchor last; NULL if one is not X.509. Decoding one takes longer than
 *  checking a signature, so it is done only for an authority that is asked. */
const GPtrArray *authority_chain(struct authority *authority);
/** A store that trusts the anchor of @chain alone, as of @time. */
X509_STORE *anchor_store(const GPtrArray *chain, int64_t time);

/** A signature that is known to be good, with what its bundle offers in support. */
struct signed_item {
	GBytes *signature;
	GBytes *payload;		   /* of an envelope; NULL for the signature of a file */
	const struct ecdsa_digest *digest; /* what the signature is over */
	X509 *leaf;			   /* NULL for a long-lived key */
	GPtrArray *path;		   /* gets the leaf and the authorities that certify it */
	GBytes *signer;			   /* the DER of the leaf, or else of that key */
	json_object *entries, *timestamps;
};

/* log.c */

/** Fails with PVG_EINVALID unless @entries, a bundle's `tlogEntries`, are well formed. */
PVG_MUST_USE bool log_check_form(json_object *entries, pvg_error **err);
/** Appends to @times the time that each known log has signed for its entry. */
PVG_MUST_USE bool log_add_times(GArray *times, const trusted_root *root, json_object *entries,
				pvg_error **err);
/** Checks that every entry of a known log describes @item. With @proofs there must be one, and
 *  each must be proved to be in its log, whose key was valid at @times. */
PVG_MUST_USE bool log_check_entries(const trusted_root *root, const struct signed_item *item,
				    const GArray *times, bool proofs, pvg_error **err);

/* log-body.c */

/** Checks that the entry, whose decoded body is @body, records @item and nothing else. */
PVG_MUST_USE bool log_check_body(json_object *entry, GBytes *body, const struct signed_item *item,
				 pvg_error **err);

/* timestamp.c */

/** Fails with PVG_EINVALID unless @timestamps, a bundle's `timestampVerificationData`, are well
 *  formed. */
PVG_MUST_USE bool timestamps_check_form(json_object *timestamps, pvg_error **err);
/** Appends to @times the time of each good RFC 3161 token. Returns why the last bad one gave none,
 *  or NULL. */
const char *timestamps_add_times(GArray *times, const trusted_root *root,
				 const struct signed_item *item);

/* certificate.c */

/** Checks that the leaf of @item may sign, and leads to one authority at all of @times. With
 *  @logged, a certificate log must also have promised to publish it. */
PVG_MUST_USE bool leaf_check(const trusted_root *root, const struct signed_item *item,
			     const GArray *times, bool logged, pvg_error **err);
/** Adds to @signer what @leaf says of its holder: `identity`, `issuer`, `repository` and so on. */
PVG_MUST_USE bool leaf_describe(json_object *signer, X509 *leaf, pvg_error **err);

/* keyless.c */

/** Checks @item under each of @roots until one accepts it. Without @logged, it needs no proof of
 *  being in a log. */
PVG_MUST_USE bool keyless_check(GPtrArray *roots, const struct signed_item *item, bool logged,
				pvg_error **err);
/** Checks that @signer, from leaf_describe(), is one of a policy's @identities. */
PVG_MUST_USE bool keyless_check_identity(json_object *identities, json_object *signer,
					 pvg_error **err);
