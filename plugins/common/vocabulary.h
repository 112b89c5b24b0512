/* The vocabulary digest, `kiln.tokenizer-vocab.v1`, of a tokenizer.json. */
#pragma once

#include <provgate/target.h>

#define TOKENIZER_MAX_SIZE (UINT64_C(512) << 20)

struct vocabulary {
	pvg_digest plain;    /* what Kiln hashes */
	pvg_digest extended; /* with the tokens that only tokenizer_config.json adds */
	uint64_t count;	     /* of the plain tokens */
};

/** @config is the parsed tokenizer_config.json, or NULL: then both digests are equal. A fault is
 *  PVG_EINVALID. Threads may call these at once. */
PVG_MUST_USE bool vocabulary_digest(struct vocabulary *out, pvg_context *context, const char *text,
				    size_t length, json_object *config, pvg_error **err);
/** The same for a file, which errors name. */
PVG_MUST_USE bool vocabulary_digest_file(struct vocabulary *out, pvg_context *context,
					 const pvg_file *tokenizer, json_object *config,
					 pvg_error **err);
