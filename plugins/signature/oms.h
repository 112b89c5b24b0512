/* The OpenSSF Model Signing format: a Sigstore bundle holds a DSSE envelope, whose payload is an
 * in-toto statement, which lists every file with its digest. Nothing here checks a signature. */
#pragma once

#include <glib.h>
#include <provgate/json.h>
#include <provgate/shape.h>
#include <provgate/target.h>

#define OMS_MEDIA_TYPE "application/vnd.dev.sigstore.bundle.v0.3+json"
#define OMS_PAYLOAD_TYPE "application/vnd.in-toto+json"
#define OMS_STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define OMS_PREDICATE_TYPE "https://model_signing/signature/v1.0"
/** The name under which a model that is one file is listed. */
#define OMS_SINGLE_FILE "."
/** The member of the predicate that maps a file's digest to its hints. Other readers skip it. */
#define OMS_HINTS "provgate_hints"

#define OMS_MAX_SIZE (UINT64_C(128) << 20)
#define OMS_MAX_SIGNATURES 32
#define OMS_MAX_CERTIFICATES 96

/* Rows of a shape. Every layer of the format may gain members. */
#define OMS_OBJECT(...)                   \
	.type = PVG_OBJECT, .open = true, \
	.fields = ((const struct pvg_field[]){ __VA_ARGS__, { 0 } })
#define OMS_LIST(least, most, ...)                        \
	.type = PVG_ARRAY, .min = (least), .max = (most), \
	.each = (&(const struct pvg_field){ OMS_OBJECT(__VA_ARGS__) })

/** Parses as much of @text as @shape names, and checks only the `max` that each of its arrays
 *  needs. A PVG_ANY member is not built: it becomes its offset in @text. */
PVG_MUST_USE bool oms_outline(json_object **out, const char *text, size_t length,
			      const struct pvg_field *shape, pvg_error **err);

/** The outer layers. */
typedef struct oms_envelope {
	json_object *signatures;   /* of {"sig", "keyid"}; never empty */
	json_object *certificates; /* of {"rawBytes"}; NULL but in certificate mode */
	char *hint;		   /* of the first signature's key, or NULL */
	bool keyless;
	GBytes *payload;
} oms_envelope;

/** These two fail with PVG_EINVALID unless the bundle is well formed. */
PVG_MUST_USE bool oms_bundle_check(json_object *bundle, pvg_error **err);
PVG_MUST_USE bool oms_envelope_read(oms_envelope **out, const pvg_file *file, pvg_error **err);
void oms_envelope_free(oms_envelope *envelope);
/** The bytes of a base64 member of an envelope's signature or certificate. */
GBytes *oms_decode(json_object *object, const char *member);

/** A signed range of a file. Under the method `files` it is the only one, and @end is UINT64_MAX.
 */
struct oms_part {
	const char *path; /* NFC */
	uint64_t start, end;
	uint8_t digest[PVG_HASH_MAX];
};

/** A model.sig, read down to its files. */
typedef struct oms_signature {
	oms_envelope *envelope;
	json_object *statement; /* its outline */
	const char *algorithm;
	size_t digest_length;
	char *sharded; /* what model_signing calls the algorithm of a shard; NULL for whole files */
	/** Of struct oms_part, by path and start; never empty. It lacks what trees leave out. */
	GArray *parts;
	GHashTable *ignored; /* the signed `ignore_paths`, as a set of NFC paths */
	GHashTable *hints;   /* from a digest's text to a struct pvg_token in the payload */
	GStringChunk *texts;
} oms_signature;

/** Reads @file. Fails with PVG_EINVALID, naming it, if it is malformed or signs nothing. */
PVG_MUST_USE bool oms_signature_read(oms_signature **out, pvg_context *context,
				     const pvg_file *file, pvg_error **err);
void oms_signature_free(oms_signature *signature);
PVG_DEFINE_AUTO(oms_signature, oms_signature_free)

#define oms_part_at(signature, index) (&g_array_index((signature)->parts, struct oms_part, index))
/** Whether the signature says that it leaves @path, or a directory above it, unsigned. */
bool oms_ignores(const oms_signature *signature, const char *path);
/** Gives the SHA-256 of the whole file, if that is what the part at @index records. */
bool oms_file_digest(pvg_digest *out, const oms_signature *signature, size_t index);
/** Offers the hints that the signature carries for @digest, if any, for @file. */
void oms_offer_hints(const oms_signature *signature, const pvg_digest *digest,
		     const pvg_file *file);
