/* A verifier plugin: checks a directory against the SHA256SUMS file that sha256sum wrote. */
#include <ctype.h>
#include <provgate.h>
#include <stdlib.h>
#include <string.h>

#define SUMS "SHA256SUMS"
#define MAX_BYTES (16 << 20)
#define DIGITS 64

/* A line is the digest, a space, a space or `*`, and the path. */
static bool claim_line(pvg_check *check, const char *line, size_t length)
{
	if (length <= DIGITS + 2 || line[DIGITS] != ' ' || memchr(line, '\0', length) ||
	    !strchr(" *", line[DIGITS + 1]))
		return false;
	char hex[DIGITS];
	for (size_t i = 0; i < DIGITS; i++)
		hex[i] = (char)tolower((unsigned char)line[i]);
	pvg_digest digest;
	if (!pvg_digest_parse_hex(&digest, hex, DIGITS))
		return false;

	char *name = strndup(line + DIGITS + 2, length - DIGITS - 2);
	if (!name)
		abort();
	/* The core hashes the file, and reports it if it is missing or differs. */
	pvg_check_claim(check, strncmp(name, "./", 2) == 0 ? name + 2 : name, &digest,
			PVG_ANY_SIZE);
	free(name);
	return true;
}

static bool claim(pvg_check *check, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_file_view(&view, pvg_target_find(pvg_check_target(check), SUMS), MAX_BYTES, err))
		return false;
	const char *at = view->bytes, *end = at + view->length;
	at += pvg_bom_length(at, view->length);

	uint64_t claims = 0;
	struct pvg_finding place = { .path = SUMS, .hint = "write it again with sha256sum" };
	while (at < end) {
		const char *newline = memchr(at, '\n', (size_t)(end - at));
		size_t length = (size_t)((newline ? newline : end) - at);
		if (length && at[length - 1] == '\r')
			length--;
		place.line++;
		if (claim_line(check, at, length))
			claims++;
		else if (length && *at != '#')
			pvg_check_report(check, &place, "is not a digest and a file name");
		at = newline ? newline + 1 : end;
	}
	if (!claims)
		pvg_check_report(check, &(struct pvg_finding){ .path = SUMS }, "lists no file");

	pvg_check_cover(check, SUMS, PVG_EVIDENCE);
	pvg_check_fact(check, "sums.files", json_object_new_uint64(claims));
	return pvg_view_check(view, err);
}

static const struct pvg_verifier digests = {
	.size = sizeof digests,
	.id = "sums.digests",
	.description = "the files have the digests in " SUMS,
	.caveat = SUMS " names no author",
	.files = PVG_WORDS(SUMS),
	.claim = claim,
};

PVG_PLUGIN(.description = "sha256sum's lists", .verifiers = PVG_VERIFIERS(&digests));
