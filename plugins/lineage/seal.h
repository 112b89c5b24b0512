/* The seal, `lineage.json`: what an adapter was trained on top of, and the hash over its log. */
#pragma once

#include <provgate/digest.h>
#include <provgate/io.h>

#define SEAL_FILE "lineage.json"

/** Decoded text, which may hold NUL and is followed by one. @bytes is NULL if it is absent. */
struct text {
	char *bytes;
	size_t length;
};

enum seal_member {
	ADAPTER_NAME,
	KILN_COMMIT,
	CREATED_AT,
	REPLAY_HASH,
	PARENT_NAME,
	/* The hash starts with these four. */
	PARENT_HASH,
	BASE_ID,
	BASE_REVISION,
	BASE_CONFIG_DIGEST,
	SEAL_MEMBERS
};

struct seal {
	struct text texts[SEAL_MEMBERS];
	uint64_t lines[SEAL_MEMBERS];
	size_t hash_from, hash_to; /* where the string of REPLAY_HASH lies in the file */
};

/** Clear @seal, which starts as zeros, also after a failure. */
PVG_MUST_USE bool seal_read(struct seal *seal, const pvg_view *file, pvg_error **err);
void seal_clear(struct seal *seal);
/** Starts the replay hash, which goes on with the requests of the log. */
pvg_hash *seal_hash_new(const struct seal *seal, pvg_context *context);

bool text_equals(const struct text *text, const char *bytes, size_t length);
/** NULL, which is JSON's null, if the text is absent. */
json_object *text_json(const struct text *text);
