/* Whether a log entry describes this signature. Anyone can copy a genuine entry of another one. */
#include "keyless.h"

#include <openssl/pem.h>
#include <openssl/sha.h>
#include <string.h>

enum hashed { OF_FILE, OF_PAYLOAD, OF_WHAT_IS_SIGNED };

/* Where each kind of entry keeps the digest, the signature and the signer, below `spec`. */
static const struct kind {
	const char *name, *version;
	enum hashed hashed;
	const char *hash;
	const char *signatures; /* an object, or a list of one; the next two are its members */
	const char *signature, *signer;
	bool encoded_twice;
} kinds[] = {
	{ "hashedrekord", "0.0.1", OF_FILE, "data/hash", "signature", "content",
	  "publicKey/content" },
	{ "dsse", "0.0.1", OF_PAYLOAD, "payloadHash", "signatures", "signature", "verifier" },
	{ "intoto", "0.0.2", OF_PAYLOAD, "content/payloadHash", "content/envelope/signatures",
	  "sig", "publicKey", .encoded_twice = true },
	/* Rekor v2, which writes base64 for hex and DER for PEM. */
	{ "hashedrekord", "0.0.2", OF_WHAT_IS_SIGNED, "hashedRekordV002/data",
	  "hashedRekordV002/signature", "content", "verifier" },
};

static const struct kind *find_kind(json_object *body)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (pvg_json_is(body, "kind", kinds[i].name) &&
		    pvg_json_is(body, "apiVersion", kinds[i].version))
			return &kinds[i];
	return NULL;
}

static bool has_digest(const struct kind *kind, json_object *hash, const struct signed_item *item)
{
	struct ecdsa_digest digest = *item->digest;
	if ((kind->hashed == OF_FILE && item->payload) ||
	    (kind->hashed == OF_PAYLOAD && !item->payload))
		return false;
	if (kind->hashed == OF_PAYLOAD) {
		SHA256(g_bytes_get_data(item->payload, NULL), g_bytes_get_size(item->payload),
		       digest.bytes);
		digest.length = SHA256_DIGEST_LENGTH;
	}

	bool version_2 = kind->hashed == OF_WHAT_IS_SIGNED;
	g_autofree char *algorithm =
		g_strdup_printf("%s%u", version_2 ? "SHA2_" : "sha", 8 * digest.length);
	if (!pvg_json_is(hash, "algorithm", algorithm))
		return false;
	if (version_2) {
		g_autoptr(GBytes) logged = base64_member(hash, "digest");
		return bytes_are(logged, digest.bytes, digest.length);
	}
	g_autofree char *hex = hex_encode(digest.bytes, digest.length);
	const char *logged = pvg_json_string(hash, "value");
	return logged && g_ascii_strcasecmp(logged, hex) == 0;
}

static bool has_signature(const struct kind *kind, json_object *logged, GBytes *signature)
{
	g_autoptr(GBytes) once = base64_member(logged, kind->signature);
	if (!kind->encoded_twice)
		return g_bytes_equal(once, signature);
	g_autofree char *text = g_strndup(g_bytes_get_data(once, NULL), g_bytes_get_size(once));
	g_autoptr(GBytes) twice = text ? base64_decode(text) : NULL;
	return twice && g_bytes_equal(twice, signature);
}

static bool has_signer(const struct kind *kind, json_object *logged, const struct signed_item *item)
{
	json_object *signer = pvg_json_get(logged, kind->signer);
	if (kind->hashed == OF_WHAT_IS_SIGNED) {
		g_autoptr(GBytes) der = base64_member(
			signer, item->leaf ? "x509Certificate/rawBytes" : "publicKey/rawBytes");
		return g_bytes_equal(der, item->signer);
	}

	g_autoptr(GBytes) text = base64_member(signer, "");
	if (g_bytes_get_size(text) == 0)
		return false;
	PVG_AUTO(BIO) pem = BIO_new_mem_buf(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
	uint8_t *der;
	long length;
	if (!PEM_bytes_read_bio(&der, &length, NULL,
				item->leaf ? PEM_STRING_X509 : PEM_STRING_PUBLIC, pem, NULL,
				(void *)""))
		return false;
	bool same = bytes_are(item->signer, der, length);
	OPENSSL_free(der);
	return same;
}

static const char *body_fault(json_object *entry, json_object *body, const struct signed_item *item)
{
	const struct kind *kind = find_kind(body);
	if (!kind)
		return "it is of an unsupported kind";
	if (!pvg_json_is(entry, "kindVersion/kind", kind->name) ||
	    !pvg_json_is(entry, "kindVersion/version", kind->version))
		return "its body is of another kind than kindVersion says";

	json_object *spec = pvg_json_get(body, "spec");
	json_object *logged = pvg_json_get(spec, kind->signatures);
	if (kind->hashed == OF_PAYLOAD) {
		if (pvg_json_count(logged) != 1)
			return "it does not record exactly one signature";
		logged = pvg_json_at(logged, 0);
	}
	if (!has_digest(kind, pvg_json_get(spec, kind->hash), item))
		return "its body records another digest";
	if (!has_signature(kind, logged, item->signature))
		return "its body records another signature";
	if (!has_signer(kind, logged, item))
		return "its body records another certificate or key";
	return NULL;
}

bool log_check_body(json_object *entry, GBytes *body, const struct signed_item *item,
		    pvg_error **err)
{
	PVG_AUTO(json_object) parsed = NULL;
	size_t length;
	const char *text = g_bytes_get_data(body, &length);
	const char *fault = "its body is not JSON";
	if (text && pvg_json_parse(&parsed, text, length, PVG_JSON_BOUNDED, NULL))
		fault = body_fault(entry, parsed, item);
	if (fault)
		return keyless_refuse(err, KEYLESS_BODY,
				      "the log entry does not describe this signature: %s", fault);
	return true;
}
