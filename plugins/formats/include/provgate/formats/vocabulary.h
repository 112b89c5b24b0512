/* The vocabulary digest, `kiln.tokenizer-vocab.v1`, of a tokenizer.json. */
#ifndef PROVGATE_FORMATS_VOCABULARY_H
#define PROVGATE_FORMATS_VOCABULARY_H

#include <provgate/target.h>

#define PVG_TOKENIZER_MAX_SIZE (UINT64_C(512) << 20)

struct pvg_vocabulary {
	pvg_digest plain;    /* what Kiln hashes */
	pvg_digest extended; /* with the tokens that only tokenizer_config.json adds */
	uint64_t count;	     /* of the plain tokens */
};

/** @config is the parsed tokenizer_config.json, or NULL: then both digests are equal. A fault is
 *  PVG_EINVALID. Threads may call these at once. */
PVG_API PVG_MUST_USE bool pvg_vocabulary_digest(struct pvg_vocabulary *out, pvg_context *context,
						const char *text, size_t length,
						json_object *config, pvg_error **err);
/** The same for a file, which errors name. */
PVG_API PVG_MUST_USE bool pvg_vocabulary_digest_file(struct pvg_vocabulary *out,
						     pvg_context *context,
						     const pvg_file *tokenizer, json_object *config,
						     pvg_error **err);

#endif
