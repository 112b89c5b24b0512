/* Digests as values: their text and their comparison. */
#include <provgate/digest.h>
#include <string.h>

static const char prefix[] = "sha256:";
#define PREFIX_LENGTH (sizeof prefix - 1)

struct pvg_digest_text pvg_digest_format(const pvg_digest *digest)
{
	static const char digits[] = "0123456789abcdef";
	struct pvg_digest_text out = { "sha256:" };

	for (size_t i = 0; i < sizeof digest->bytes; i++) {
		out.text[PREFIX_LENGTH + 2 * i] = digits[digest->bytes[i] >> 4];
		out.text[PREFIX_LENGTH + 2 * i + 1] = digits[digest->bytes[i] & 15];
	}
	return out;
}

bool pvg_digest_parse_hex(pvg_digest *out, const char *text, size_t length)
{
	/* A table, since a branch on random digits is mispredicted. Bit 4 marks a digit. */
	static const uint8_t values[256] = {
		['0'] = 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, ['a'] = 26, 27, 28, 29, 30, 31,
	};
	pvg_digest digest;
	uint8_t valid = 16;

	if (length != 2 * sizeof digest.bytes)
		return false;
	for (size_t i = 0; i < sizeof digest.bytes; i++) {
		uint8_t high = values[(uint8_t)text[2 * i]], low = values[(uint8_t)text[2 * i + 1]];

		valid &= high & low;
		digest.bytes[i] = (uint8_t)(high << 4 | (low & 15));
	}
	if (valid)
		*out = digest;
	return valid;
}

bool pvg_digest_parse(pvg_digest *out, const char *text, size_t length)
{
	return length > PREFIX_LENGTH && memcmp(text, prefix, PREFIX_LENGTH) == 0 &&
	       pvg_digest_parse_hex(out, text + PREFIX_LENGTH, length - PREFIX_LENGTH);
}

bool pvg_digest_equal(const pvg_digest *a, const pvg_digest *b)
{
	return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
