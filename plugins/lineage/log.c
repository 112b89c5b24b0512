/* Reads and hashes `replay.jsonl`. */
#include "log.h"

#include "fields.h"
#include <provgate/formats/kiln.h>
#include <string.h>

#define REQUEST_TAG "{\"type\":\"request\","
#define TAG_LENGTH (sizeof REQUEST_TAG - 1)
#define SLICE ((size_t)1 << 20)
#define SHORT_LINE (64 << 10)
#define HASH_WINDOW (256 << 10) /* searched for the end of the line, then hashed while in cache */

/* A request's members, in the order in which Kiln writes and hashes them; then an outcome's. */
enum { TYPE, ID, KIND, BODY, SEED, COMMIT, TIME, STATUS, LOSS, ELAPSED, ERROR, FIELDS };

static const struct field fields[FIELDS + 1] = {
	[TYPE] = FIELD("type", PVG_STRING, .one_of = PVG_WORDS("request", "outcome")),
	[ID] = FIELD("request_id", PVG_STRING),
	[KIND] = FIELD("kind", PVG_STRING, .one_of = PVG_WORDS("sft", "grpo")),
	[BODY] = FIELD("request_body", PVG_ANY),
	[SEED] = FIELD("seed", PVG_U64),
	[COMMIT] = FIELD("kiln_commit", PVG_STRING),
	[TIME] = FIELD("submitted_at", PVG_STRING),
	[STATUS] = FIELD("status", PVG_STRING, .one_of = PVG_WORDS("completed", "failed")),
	[LOSS] = FIELD("final_loss", PVG_NUMBER, .optional = true),
	[ELAPSED] = FIELD("elapsed_secs", PVG_NUMBER, .optional = true),
	[ERROR] = FIELD("error", PVG_STRING, .optional = true),
};

struct line {
	const char *start, *end; /* without its CR and LF */
	bool request;
	struct found found[FIELDS];
};

static const char *without_return(const char *start, const char *end)
{
	return end > start && end[-1] == '\r' ? end - 1 : end;
}

/* Returns where the next line starts. */
static const char *cut_line(struct line *line, const char *at, const char *end)
{
	const char *newline = memchr(at, '\n', end - at);

	line->start = at;
	line->end = without_return(at, newline ? newline : end);
	return newline ? newline + 1 : end;
}

static bool check_fields(const struct line *line, size_t first, size_t last, pvg_error **err)
{
	for (size_t i = first; i <= last; i++)
		if (!field_check(&line->found[i], &fields[i], err))
			return false;
	return true;
}

static bool parse_line(struct line *line, bool only_canonical, pvg_error **err)
{
	const size_t length = line->end - line->start;
	struct pvg_scanner scanner;

	line->request = false;
	if (!length || (*line->start != '{' && pvg_kiln_is_blank(line->start, length)))
		return true;
	pvg_scanner_init(&scanner, line->start, length);
	if (!fields_find(line->found, fields, &scanner, only_canonical, err) ||
	    !pvg_scanner_finish(&scanner, err) || !check_fields(line, TYPE, ID, err))
		return false;

	const struct pvg_token type = found_string(&line->found[TYPE]);
	line->request = pvg_token_is(&type, "request");
	return line->request ? check_fields(line, KIND, TIME, err)
			     : check_fields(line, STATUS, ERROR, err);
}

/* Whether a checked member of a request is spelt as it is hashed. */
static bool is_canonical(const struct line *line, size_t index)
{
	const struct found *found = &line->found[index];

	if (index == BODY || !found->value.escaped)
		return index != BODY || found->canonical;

	struct pvg_scanner scanner = found_scanner(found);
	return pvg_scanner_skip_canonical(NULL, &scanner, PVG_KILN);
}

/* `,"name":` is the shortest text that can lead to a value. So if each value lies just that far
 * from the one before, the line has no other member, order, spelling or space. */
static bool is_verbatim(const struct line *line)
{
	size_t offset = 0;

	for (size_t i = TYPE; i <= TIME; i++) {
		const struct pvg_token *value = &line->found[i].value;

		offset += fields[i].length + strlen(",\"\":");
		if ((size_t)(value->text - line->start) != offset || !is_canonical(line, i))
			return false;
		offset += value->length;
	}
	return offset + 1 == (size_t)(line->end - line->start);
}

static bool hash_request(pvg_hash *hash, const struct line *line, pvg_error **err)
{
	const struct pvg_sink sink = pvg_hash_sink(hash);

	if (is_verbatim(line)) {
		pvg_hash_update(hash, "{", 1);
		pvg_hash_update(hash, line->start + TAG_LENGTH,
				line->end - line->start - TAG_LENGTH);
		pvg_hash_update(hash, "\n", 1);
		return true;
	}
	for (size_t i = ID; i <= TIME; i++) {
		const struct found *found = &line->found[i];
		struct pvg_scanner scanner = found_scanner(found);

		pvg_hash_update(hash, i == ID ? "{\"" : ",\"", 2);
		pvg_hash_update(hash, fields[i].name, fields[i].length);
		pvg_hash_update(hash, "\":", 2);
		if (is_canonical(line, i))
			pvg_hash_update(hash, found->value.text, found->value.length);
		else if (!pvg_scanner_canonicalize(&scanner, PVG_KILN, &sink, err))
			return false;
	}
	pvg_hash_update(hash, "}\n", 2);
	return true;
}

static void count_seed(struct log_summary *summary, uint64_t seed)
{
	if (summary->requests < LOG_MAX_SEEDS) {
		summary->seeds = g_renew(uint64_t, summary->seeds, summary->requests + 1);
		summary->seeds[summary->requests] = seed;
	}
	summary->requests++;
}

static void count_request(struct log_summary *summary, const struct line *line)
{
	uint64_t seed = 0;

	pvg_token_u64(&seed, &line->found[SEED].value);
	count_seed(summary, seed);
	summary->last_id = found_string(&line->found[ID]);
}

void log_summary_add(struct log_summary *summary, const struct log_summary *later)
{
	for (uint64_t i = 0; i < later->requests; i++)
		count_seed(summary, i < LOG_MAX_SEEDS ? later->seeds[i] : 0);
	if (later->requests)
		summary->last_id = later->last_id;
}

/* Without a @hash, it stops at the first request that is not verbatim. */
static bool read_lines(struct log_summary *summary, const pvg_view *log, pvg_hash *hash,
		       pvg_error **err)
{
	const char *at = log->bytes, *const end = at + log->length;
	struct line line;

	for (uint64_t number = 1; at < end; number++) {
		at = cut_line(&line, at, end);
		if (!parse_line(&line, !hash, err) ||
		    (line.request &&
		     !(hash ? hash_request(hash, &line, err) : is_verbatim(&line)))) {
			if (err && *err)
				(*err)->line = number;
			if (line.end == end && line.end[-1] != '}')
				pvg_error_hint(
					err,
					"the last line is torn, as after an interrupted append: "
					"remove it, or restore the file");
			return false;
		}
		if (line.request)
			count_request(summary, &line);
	}
	return true;
}

bool log_read(struct log_summary *summary, const pvg_view *log, pvg_hash *hash, pvg_error **err)
{
	return read_lines(summary, log, hash, err);
}

bool log_is_verbatim(struct log_summary *summary, const pvg_view *log)
{
	return read_lines(summary, log, NULL, NULL);
}

pvg_view log_slice(const pvg_view *log, size_t from)
{
	const char *const start = log->bytes + from, *newline = NULL;
	const size_t left = log->length - from;

	if (left > 2 * SLICE)
		newline = memchr(start + SLICE, '\n', SHORT_LINE);
	return (pvg_view){ start, newline ? (size_t)(newline + 1 - start) : left };
}

/* Hashes the rest of a line, and returns where the next one starts. */
static const char *hash_rest(pvg_hash *hash, const char *at, const char *end,
			     const atomic_bool *in_vain)
{
	struct line rest;

	/* A window's last byte waits, since it may be the CR of a CRLF. */
	while (end - at > HASH_WINDOW && !memchr(at, '\n', HASH_WINDOW)) {
		if (*in_vain)
			return end;
		pvg_hash_update(hash, at, HASH_WINDOW - 1);
		at += HASH_WINDOW - 1;
	}
	at = cut_line(&rest, at, end);
	pvg_hash_update(hash, rest.start, rest.end - rest.start);
	pvg_hash_update(hash, "\n", 1);
	return at;
}

void log_hash_verbatim(pvg_hash *hash, const pvg_view *log, const atomic_bool *in_vain)
{
	struct line other;

	for (const char *at = log->bytes, *const end = at + log->length; at < end && !*in_vain;) {
		if ((size_t)(end - at) >= TAG_LENGTH && memcmp(at, REQUEST_TAG, TAG_LENGTH) == 0) {
			pvg_hash_update(hash, "{", 1);
			at = hash_rest(hash, at + TAG_LENGTH, end, in_vain);
		} else {
			at = cut_line(&other, at, end);
		}
	}
}
