/* Entries of a transparency log (Rekor): the time that the log signed, and the proof that the entry
 * is in the tree of a checkpoint that the log signed. */
#include "keyless.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#define MAX_ENTRIES 32
#define MAX_PROOF_HASHES 64
#define MAX_NOTE_LINES 100
#define KEY_HINT_SIZE 4
#define SIGNATURE_LINE_START "\xe2\x80\x94 " /* U+2014 */

/* Protocol buffers write a 64-bit integer as a string, and may leave a zero out. */
static bool read_number(uint64_t *out, json_object *value)
{
	const char *text = pvg_json_string(value, "");
	*out = 0;
	if (!value)
		return true;
	if (text)
		return g_ascii_string_to_unsigned(text, 10, 0, INT64_MAX, out, NULL);
	return pvg_json_u64(out, value, "") && *out <= INT64_MAX;
}

static bool check_number(json_object *value, pvg_error **err)
{
	uint64_t number;
	if (!read_number(&number, value))
		return pvg_fail(err, PVG_EINVALID, "must be a whole number that is not negative");
	return true;
}

static uint64_t number_at(json_object *object, const char *path)
{
	uint64_t number;
	read_number(&number, pvg_json_get(object, path));
	return number;
}

#define NUMBER .type = PVG_ANY, .optional = true, .check = check_number
#define BYTES .type = PVG_STRING, .check = base64_check

static const struct pvg_field proof_fields[] = {
	{ "logIndex", NUMBER },
	{ "treeSize", NUMBER },
	{ "rootHash", BYTES, .optional = true },
	{ "hashes", PVG_ARRAY, .optional = true, .max = MAX_PROOF_HASHES,
	  .each = &(const struct pvg_field){ BYTES } },
	{ "checkpoint", .optional = true,
	  OPEN_OBJECT({ "envelope", PVG_STRING, .optional = true, .max = 1 << 20 }) },
	{ 0 },
};

static const struct pvg_field entries_shape = { LIST_OF(
	0, MAX_ENTRIES, { "logIndex", NUMBER }, { "integratedTime", NUMBER },
	{ "logId", OPEN_OBJECT({ "keyId", BYTES }) },
	{ "kindVersion", OPEN_OBJECT({ "kind", PVG_STRING }, { "version", PVG_STRING }) },
	{ "canonicalizedBody", BYTES },
	{ "inclusionPromise", .optional = true,
	  OPEN_OBJECT({ "signedEntryTimestamp", BYTES, .optional = true }) },
	{ "inclusionProof", PVG_OBJECT, .optional = true, .open = true, .fields = proof_fields }) };

bool log_check_form(json_object *entries, pvg_error **err)
{
	if (entries && !pvg_shape_check(entries, &entries_shape, err))
		return pvg_prefix(err, "tlogEntries: ");
	return true;
}

static bool is_entry_of(const struct log_key *log, json_object *entry)
{
	g_autoptr(GBytes) id = base64_member(entry, "logId/keyId");
	return g_bytes_equal(id, log->id);
}

static bool is_known(const trusted_root *root, json_object *entry)
{
	for (size_t i = 0; i < root->logs->len; i++)
		if (is_entry_of(root->logs->pdata[i], entry))
			return true;
	return false;
}

static bool has_promise(json_object *entry)
{
	const char *promise = pvg_json_string(entry, "inclusionPromise/signedEntryTimestamp");
	return promise && *promise;
}

static int64_t promised_time(json_object *entry)
{
	return MIN(number_at(entry, "integratedTime"), INT64_MAX / G_USEC_PER_SEC) * G_USEC_PER_SEC;
}

/* A root may list one log several times, each with its own window. */
static const struct log_key *find_log(const trusted_root *root, json_object *entry,
				      const int64_t *times, size_t count)
{
	for (size_t i = 0; i < root->logs->len; i++) {
		const struct log_key *log = root->logs->pdata[i];
		bool fits = is_entry_of(log, entry);
		for (size_t j = 0; j < count; j++)
			fits &= window_holds(&log->window, times[j]);
		if (fits)
			return log;
	}
	return NULL;
}

static bool is_promise_good(const struct log_key *log, json_object *entry)
{
	g_autoptr(GBytes) body = base64_member(entry, "canonicalizedBody");
	g_autofree char *encoded = base64_encode(body);
	g_autofree char *id =
		hex_encode(g_bytes_get_data(log->id, NULL), g_bytes_get_size(log->id));
	g_autofree char *text = g_strdup_printf("{\"body\":\"%s\",\"integratedTime\":%" PRIu64
						",\"logID\":\"%s\",\"logIndex\":%" PRIu64 "}",
						encoded, number_at(entry, "integratedTime"), id,
						number_at(entry, "logIndex"));
	g_autoptr(GBytes) signature = base64_member(entry, "inclusionPromise/signedEntryTimestamp");
	return key_signed_bytes(log->key, text, strlen(text), g_bytes_get_data(signature, NULL),
				g_bytes_get_size(signature));
}

bool log_add_times(GArray *times, const trusted_root *root, json_object *entries, pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(entries); i++) {
		json_object *entry = pvg_json_at(entries, i);
		/* Without the promise, nothing signs `integratedTime`. */
		if (!has_promise(entry) || !is_known(root, entry))
			continue;
		int64_t time = promised_time(entry);
		const struct log_key *log = find_log(root, entry, &time, 1);
		if (!log)
			return keyless_refuse(err, KEYLESS_TIME,
					      "the time of its log entry is outside the period for "
					      "which the trusted root lists that log");
		if (!is_promise_good(log, entry))
			return keyless_refuse(err, KEYLESS_TIME,
					      "the log's signed entry timestamp (SET) does not "
					      "verify, so the entry's time is unproven");
		g_array_append_val(times, time);
	}
	return true;
}

/* Whether @line, of a signed note, is @log's signature of the note's @text. */
static bool is_signature_of(const struct log_key *log, const char *line, const char *name,
			    const char *text, size_t length)
{
	if (!g_str_has_prefix(line, SIGNATURE_LINE_START))
		return false;
	g_auto(GStrv) words = g_strsplit(line + strlen(SIGNATURE_LINE_START), " ", 2);
	if (g_strv_length(words) != 2 || (name && !g_str_equal(words[0], name)))
		return false;
	g_autoptr(GBytes) decoded = base64_decode(words[1]);
	if (!decoded || g_bytes_get_size(decoded) <= KEY_HINT_SIZE ||
	    g_bytes_get_size(log->checkpoint_id) < KEY_HINT_SIZE)
		return false;
	const uint8_t *bytes = g_bytes_get_data(decoded, NULL);
	if (memcmp(bytes, g_bytes_get_data(log->checkpoint_id, NULL), KEY_HINT_SIZE) != 0)
		return false;
	return key_signed_bytes(log->key, text, length, bytes + KEY_HINT_SIZE,
				g_bytes_get_size(decoded) - KEY_HINT_SIZE);
}

/* A checkpoint is the lines of origin, tree size and root hash, a blank line, and signatures. */
static const char *checkpoint_fault(const struct log_key *log, json_object *proof, bool version_2)
{
	const char *note = pvg_json_string(proof, "checkpoint/envelope");
	if (!note || !*note)
		return "the inclusion proof has no checkpoint";
	const char *blank = strstr(note, "\n\n");
	g_autofree char *text = g_strndup(note, blank ? blank + 1 - note : 0);
	g_auto(GStrv) lines = g_strsplit(text, "\n", 4);
	if (g_strv_length(lines) < 4 || !*lines[0])
		return "the checkpoint is malformed";
	if (version_2 && !g_str_equal(lines[0], log->host))
		return "the checkpoint's origin is not the log's host";

	/* Witnesses sign too, and may come first. */
	g_auto(GStrv) signatures = g_strsplit(blank + 2, "\n", MAX_NOTE_LINES);
	bool signed_by_log = false;
	for (char **line = signatures; *line && !signed_by_log; line++)
		signed_by_log = is_signature_of(log, *line, version_2 ? lines[0] : NULL, text,
						strlen(text));
	if (!signed_by_log)
		return "the checkpoint has no good signature by the log";

	uint64_t size;
	g_autoptr(GBytes) signed_hash = base64_decode(lines[2]);
	g_autoptr(GBytes) proved_hash = base64_member(proof, "rootHash");
	if (!g_ascii_string_to_unsigned(lines[1], 10, 0, INT64_MAX, &size, NULL) || !signed_hash)
		return "the checkpoint is malformed";
	if (size != number_at(proof, "treeSize") || !g_bytes_equal(signed_hash, proved_hash))
		return "the checkpoint is of another tree than the inclusion proof";
	return NULL;
}

static void hash_node(uint8_t *out, uint8_t prefix, const void *left, size_t left_length,
		      const void *right, size_t right_length)
{
	g_autoptr(GByteArray) node = g_byte_array_new();
	g_byte_array_append(node, &prefix, 1);
	g_byte_array_append(node, left, left_length);
	g_byte_array_append(node, right, right_length);
	SHA256(node->data, node->len, out);
}

/* Climbs the Merkle tree of RFC 6962 from the entry to the root. */
static bool leads_to_root(json_object *proof, GBytes *body)
{
	uint64_t index = number_at(proof, "logIndex"), size = number_at(proof, "treeSize");
	if (index >= size)
		return false;
	uint8_t hash[SHA256_DIGEST_LENGTH];
	hash_node(hash, 0, g_bytes_get_data(body, NULL), g_bytes_get_size(body), NULL, 0);

	json_object *hashes = pvg_json_get(proof, "hashes");
	size_t used = 0;
	for (uint64_t last = size - 1; last > 0; index /= 2, last /= 2) {
		/* The last node of a level may have no sibling. */
		if (index % 2 == 0 && index == last)
			continue;
		g_autoptr(GBytes) next = base64_member(pvg_json_at(hashes, used++), "");
		if (g_bytes_get_size(next) != sizeof hash)
			return false;
		const uint8_t *sibling = g_bytes_get_data(next, NULL);
		if (index % 2 == 1)
			hash_node(hash, 1, sibling, sizeof hash, hash, sizeof hash);
		else
			hash_node(hash, 1, hash, sizeof hash, sibling, sizeof hash);
	}
	g_autoptr(GBytes) root = base64_member(proof, "rootHash");
	return used == pvg_json_count(hashes) && bytes_are(root, hash, sizeof hash);
}

static const char *inclusion_fault(const trusted_root *root, json_object *entry, GBytes *body,
				   const GArray *times)
{
	const int64_t promised = promised_time(entry);
	const struct log_key *log =
		has_promise(entry) ? find_log(root, entry, &promised, 1)
				   : find_log(root, entry, (int64_t *)times->data, times->len);
	if (!log)
		return "it was made outside the period for which the trusted root lists the log";
	/* Version 0.1 of the bundle needs no proof, but nothing signs a bundle's version. */
	json_object *proof = pvg_json_get(entry, "inclusionProof");
	if (!proof)
		return "the entry has no inclusion proof";

	bool version_2 = pvg_json_is(entry, "kindVersion/kind", "hashedrekord") &&
			 pvg_json_is(entry, "kindVersion/version", "0.0.2");
	const char *fault = checkpoint_fault(log, proof, version_2);
	if (fault)
		return fault;
	if (version_2 && number_at(entry, "logIndex") != number_at(proof, "logIndex"))
		return "the inclusion proof is for another index than the entry's";
	if (!leads_to_root(proof, body))
		return "the inclusion proof does not lead to the checkpoint's root hash";
	return NULL;
}

bool log_check_entries(const trusted_root *root, const struct signed_item *item,
		       const GArray *times, bool proofs, pvg_error **err)
{
	size_t known = 0;
	for (size_t i = 0; i < pvg_json_count(item->entries); i++) {
		json_object *entry = pvg_json_at(item->entries, i);
		if (!is_known(root, entry))
			continue;
		g_autoptr(GBytes) body = base64_member(entry, "canonicalizedBody");
		const char *fault = proofs ? inclusion_fault(root, entry, body, times) : NULL;
		if (fault)
			return keyless_refuse(err, KEYLESS_LOG,
					      "is not shown to be in the transparency log: %s",
					      fault);
		/* Even a time alone must not come from the entry of some other signature. */
		if (!log_check_body(entry, body, item, err))
			return false;
		known++;
	}
	if (proofs && known == 0)
		return keyless_refuse(err, KEYLESS_LOG,
				      "has no entry in a transparency log of the trusted root");
	return true;
}
