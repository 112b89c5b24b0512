/* The parts of SHA-256 around the compression function: the first state, padding, byte order. */
#include "sha256.h"

#include <endian.h>
#include <string.h>

const struct pvg_sha256_state pvg_sha256_initial = { { 0x6a09e667, 0xbb67ae85, 0x3c6ef372,
						       0xa54ff53a, 0x510e527f, 0x9b05688c,
						       0x1f83d9ab, 0x5be0cd19 } };

void pvg_sha256_blocks(const pvg_engine *engine, struct pvg_sha256_state *state,
		       const uint8_t *bytes, size_t blocks)
{
	if (blocks)
		engine->kernels[0]->compress(&state, &bytes, blocks);
}

size_t pvg_sha256_pad(uint8_t out[2 * PVG_SHA256_BLOCK], const uint8_t *tail, uint64_t length)
{
	uint64_t bits = htobe64(length * 8);
	size_t rest = length % PVG_SHA256_BLOCK;
	size_t blocks = rest + 1 + sizeof bits > PVG_SHA256_BLOCK ? 2 : 1;

	memset(out, 0, PVG_SHA256_BLOCK);
	memset(out + PVG_SHA256_BLOCK, 0, PVG_SHA256_BLOCK);
	if (rest)
		memcpy(out, tail, rest);
	out[rest] = 0x80;
	memcpy(out + blocks * PVG_SHA256_BLOCK - sizeof bits, &bits, sizeof bits);
	return blocks;
}

pvg_digest pvg_sha256_close(const pvg_engine *engine, struct pvg_sha256_state state,
			    const uint8_t *tail, uint64_t length)
{
	uint8_t last[2 * PVG_SHA256_BLOCK];

	pvg_sha256_blocks(engine, &state, last, pvg_sha256_pad(last, tail, length));
	return pvg_sha256_export(&state);
}

pvg_digest pvg_sha256_export(const struct pvg_sha256_state *state)
{
	pvg_digest digest;

	for (size_t i = 0; i < 8; i++) {
		uint32_t word = htobe32(state->words[i]);

		memcpy(digest.bytes + sizeof word * i, &word, sizeof word);
	}
	return digest;
}

struct pvg_sha256_state pvg_sha256_import(const uint8_t bytes[32])
{
	struct pvg_sha256_state state;

	memcpy(state.words, bytes, sizeof state.words);
	for (size_t i = 0; i < 8; i++)
		state.words[i] = be32toh(state.words[i]);
	return state;
}
