/* SHA-256 digests as values, and hashing of bytes at hand with the context's hasher. */
#ifndef PROVGATE_DIGEST_H
#define PROVGATE_DIGEST_H

#include <provgate/base.h>

typedef struct pvg_digest {
	uint8_t bytes[32];
} pvg_digest;

struct pvg_digest_text {
	char text[72]; /* `sha256:`, 64 hex digits, NUL */
};

PVG_API struct pvg_digest_text pvg_digest_format(const pvg_digest *digest);
/** The text with and without `sha256:`. Both last to the end of the enclosing block. */
#define PVG_DIGEST_TEXT(digest) \
	((const char *)(const struct pvg_digest_text[]){ pvg_digest_format(digest) }[0].text)
#define PVG_DIGEST_HEX(digest) (PVG_DIGEST_TEXT(digest) + 7)

/** Reads exactly `sha256:` and 64 lower-case hex digits; or the digits alone. */
PVG_API bool pvg_digest_parse(pvg_digest *out, const char *text, size_t length);
PVG_API bool pvg_digest_parse_hex(pvg_digest *out, const char *text, size_t length);
PVG_API bool pvg_digest_equal(const pvg_digest *a, const pvg_digest *b);

PVG_API pvg_digest pvg_sha256(pvg_context *context, const void *bytes, size_t length);

struct pvg_span {
	const void *bytes;
	size_t length;
};

/** The digests of @count messages, side by side on this thread's SIMD lanes. */
PVG_API void pvg_sha256_many(pvg_digest *out, pvg_context *context, const struct pvg_span *messages,
			     size_t count);

/** A hash in progress. */
typedef struct pvg_hash pvg_hash;

#define PVG_HASH_MAX 64

PVG_API pvg_hash *pvg_sha256_new(pvg_context *context);
/** The same for a file of @size bytes that the caller is writing: see pvg_file_take_hash(). */
PVG_API pvg_hash *pvg_sha256_new_for_file(pvg_context *context, uint64_t size);
/** @algorithm is "sha256", "sha512" or "blake2b", or one that a site's hasher adds. */
PVG_API PVG_MUST_USE bool pvg_hash_new(pvg_hash **out, pvg_context *context, const char *algorithm,
				       pvg_error **err);
PVG_API void pvg_hash_update(pvg_hash *hash, const void *bytes, size_t length);
PVG_API struct pvg_sink pvg_hash_sink(pvg_hash *hash);
/** Ends the hash, after which it can only be freed. Returns the digest's length. */
PVG_API size_t pvg_hash_finish(uint8_t out[PVG_HASH_MAX], pvg_hash *hash);
PVG_API pvg_digest pvg_sha256_finish(pvg_hash *hash);
PVG_API void pvg_hash_free(pvg_hash *hash);
PVG_DEFINE_AUTO(pvg_hash, pvg_hash_free)

#endif
