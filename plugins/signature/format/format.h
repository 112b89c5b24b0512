/* The formats of signatures. A Sigstore bundle holds either the signature of one file, or a DSSE
 * envelope whose payload is an in-toto statement. A statement of OpenSSF Model Signing (OMS) lists
 * every file by path and digest; any other names its subjects by digest alone. Nothing here checks
 * a signature. */
#pragma once

#include <glib.h>
#include <provgate/json.h>
#include <provgate/shape.h>
#include <provgate/target.h>

#define SIGNATURE_FILE "model.sig"

#define BUNDLE_TYPE "application/vnd.dev.sigstore.bundle"
#define BUNDLE_MEDIA_TYPE BUNDLE_TYPE ".v0.3+json"
#define PAYLOAD_TYPE "application/vnd.in-toto+json"
#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define OMS_PREDICATE_TYPE "https://model_signing/signature/v1.0"
/** What `provgate sign FINGERPRINT` writes: the subject is the fingerprint. */
#define RELEASE_PREDICATE_TYPE "urn:provgate:release:v1"
/** What `cosign sign` writes: the subject is the manifest of an image. */
#define COSIGN_PREDICATE_TYPE "https://sigstore.dev/cosign/sign/v1"
#define SLSA_1_PREDICATE_TYPE "https://slsa.dev/provenance/v1"
#define SLSA_0_2_PREDICATE_TYPE "https://slsa.dev/provenance/v0.2"
/** The name under which a model that is one file is listed. */
#define OMS_SINGLE_FILE "."
/** The member of the predicate that maps a file's digest to its hints. Other readers skip it. */
#define OMS_HINTS "provgate_hints"
#define OMS_BASE_MODEL "provgate_base_model"

#define MAX_SIGNATURE_SIZE (UINT64_C(128) << 20)
#define MAX_SIGNATURES 32 /* in one envelope */

#define JSON_SPACE " \t\r\n"
#define FETCH_ROOT_HINT                                                                       \
	"fetch one with `cosign trusted-root create --with-default-services --out "           \
	"trusted_root.json`, or with `gh attestation trusted-root > trusted_root.jsonl` for " \
	"GitHub's too"

/* Rows of a shape. Every layer of the formats may gain members. */
#define OPEN_OBJECT(...)                  \
	.type = PVG_OBJECT, .open = true, \
	.fields = ((const struct pvg_field[]){ __VA_ARGS__, { 0 } })
#define LIST_OF(least, most, ...)                         \
	.type = PVG_ARRAY, .min = (least), .max = (most), \
	.each = (&(const struct pvg_field){ OPEN_OBJECT(__VA_ARGS__) })

/* encoding.c */

/** Reads either alphabet, with or without padding. NULL if @text is not base64 on one line. */
GBytes *base64_decode(const char *text);
/** The same for text that may have line breaks and spaces. */
GBytes *base64_decode_lines(const char *text);
/** Whether it is base64 on one line, as the `check` of a shape. */
PVG_MUST_USE bool base64_check(json_object *value, pvg_error **err);
/** The bytes of the member at @path; empty if it is absent or not base64. */
GBytes *base64_member(json_object *object, const char *path);
char *base64_encode(GBytes *bytes);
char *hex_encode(const uint8_t *bytes, size_t length);
bool bytes_are(GBytes *bytes, const void *other, size_t length);

/* outline.c */

/** Parses as much of @text as @shape names, and checks only the `max` that each of its arrays
 *  needs. A PVG_ANY member is not built: it becomes its offset in @text. */
PVG_MUST_USE bool outline_read(json_object **out, const char *text, size_t length,
			       const struct pvg_field *shape, pvg_error **err);
/** Starts @scanner at the PVG_ANY member @path of the @outline of @text, if it has that member. */
bool outline_seek(struct pvg_scanner *scanner, json_object *outline, const char *path,
		  const char *text, size_t length);

/* bundle.c */

/** The outer layers of a signature. */
typedef struct sigstore_bundle {
	GBytes *payload; /* the statement; NULL for the signature of one file */
	/** All the rest, which `sign.signers` takes as it is:
	 *   signatures          a list of {"sig", "keyid"}; never empty
	 *   hint                the name of the first signature's key, if it has one
	 *   certificates        a list of {"rawBytes"}, the signer's first, if it has any
	 *   keyless             whether that certificate is one of Sigstore's short-lived ones
	 *   oms                 whether the statement is an OMS one
	 *   entries, timestamps the JSON text of the log entries and the timestamps, if any
	 *   message_digest      {"algorithm", "digest"} of the one file, which nothing signs */
	json_object *parts;
} sigstore_bundle;

/** Reads a bundle, a DSSE envelope on its own, or what cosign 2 writes for a file that it signs by
 *  key. @text ends with NUL. Fails with PVG_EINVALID unless it is well formed. */
PVG_MUST_USE bool bundle_read(sigstore_bundle *out, const char *text, pvg_error **err);
/** The same test of a bundle that is about to be written. */
PVG_MUST_USE bool bundle_check(json_object *bundle, pvg_error **err);

/* oms.c */

/** A signed range of a file. Under the method `files` it is the only one, and @end
 *  is UINT64_MAX. */
struct oms_part {
	const char *path; /* NFC */
	uint64_t start, end;
	uint8_t digest[PVG_HASH_MAX];
};

/** An OMS statement, read down to its files. */
typedef struct oms_statement {
	GBytes *payload;
	json_object *outline;
	const char *algorithm;
	size_t digest_length;
	char *sharded; /* what model_signing calls the algorithm of a shard; NULL for whole files */
	/** Of struct oms_part, by path and start; never empty. It lacks what trees leave out. */
	GArray *parts;
	GHashTable *ignored;	 /* the signed `ignore_paths`, as a set of NFC paths */
	GHashTable *hints;	 /* from a digest's text to a struct pvg_token in the payload */
	json_object *base_model; /* the shard manifest that the signer recorded, or NULL */
	GStringChunk *texts;
} oms_statement;

/** Fails with PVG_EINVALID if the statement is malformed or signs nothing. */
PVG_MUST_USE bool oms_statement_read(oms_statement **out, pvg_context *context, GBytes *payload,
				     pvg_error **err);
void oms_statement_free(oms_statement *statement);
PVG_DEFINE_AUTO(oms_statement, oms_statement_free)

#define oms_part_at(statement, index) (&g_array_index((statement)->parts, struct oms_part, index))
/** Whether the statement says that it leaves @path, or a directory above it, unsigned. */
bool oms_ignores(const oms_statement *statement, const char *path);
/** Gives the SHA-256 of the whole file, if that is what the part at @index records. */
bool oms_file_digest(pvg_digest *out, const oms_statement *statement, size_t index);
/** Offers the hints that the statement carries for @digest, if any, for @file. */
void oms_offer_hints(const oms_statement *statement, const pvg_digest *digest,
		     const pvg_file *file);

/* signature.c */

/** A bundle with its statement. */
struct signature {
	sigstore_bundle bundle;
	uint64_t line;	      /* in a file of several; else 0 */
	char *predicate_type; /* NULL for the signature of one file */
	oms_statement *model; /* NULL unless the statement is one of OMS */
	/** Of any other statement: each subject as `sha256:HEX`, or else as `sha512:HEX`. */
	GPtrArray *subjects;
};

/** Reads one bundle, or one on each line, into a list that owns them. With @model_only, it must be
 *  one bundle with an OMS statement. Fails with PVG_EINVALID unless one at least is well formed.
 *  The first line that is not sets *@skipped, which may be NULL. */
PVG_MUST_USE bool signatures_read(GPtrArray **out, pvg_error **skipped, pvg_context *context,
				  const pvg_view *view, bool model_only, pvg_error **err);
void signature_free(struct signature *self);
/** The statement's predicate, which the caller puts; NULL if it has none, or a huge one. */
json_object *signature_predicate(const struct signature *self);

/* match.c */

/** An OMS statement, laid beside the files of a target. */
typedef struct match {
	const oms_statement *statement;
	pvg_target *target;
	/** The one file that the name `.` stands for, or NULL if the target is a directory. */
	const pvg_file *single;
	/** The target is a file, and the statement is about something else. */
	bool foreign;
	/** By part, what match_hash_parts() found; NULL if the digest engine does all the work. */
	uint8_t (*part_digests)[PVG_HASH_MAX];
} match;

/** A file that the statement lists. Start with zeros, and call match_next(). */
struct listed_file {
	const char *path;
	const pvg_file *file; /* NULL if the target has no such entry */
	size_t first, end;    /* its parts */
	bool whole;	      /* @digest is the SHA-256 that it must have */
	pvg_digest digest;
};

/** With @as_file, the target is one file and no directory. */
match match_of(const oms_statement *statement, pvg_target *target, bool as_file);
void match_clear(match *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(match, match_clear)
/** Moves to the next listed file, in the order of their paths. False after the last. */
bool match_next(const match *self, struct listed_file *listed);
/** Whether @listed is in the target, and has bytes that can be read. */
bool match_is_present(const struct listed_file *listed);
/** Hashes the parts that are not the SHA-256 of a whole file, at most once. */
PVG_MUST_USE bool match_hash_parts(match *self, pvg_error **err);
/** After that: the index of the first part of such a file that differs, or else @listed->end. */
size_t match_first_difference(const match *self, const struct listed_file *listed);
/** After that, and once the file is hashed: whether it is as signed. */
bool match_is_unchanged(const match *self, const struct listed_file *listed);
