/* ECDSA over a DSSE payload or a file's digest, on the three curves of the format. */
#include "crypto.h"

#include <openssl/err.h>
#include <string.h>

PVG_DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)

/* The curve fixes the hash. */
static const struct {
	const char *name;
	const EVP_MD *(*hash)(void);
} curves[HASH_COUNT] = {
	[HASH_SHA256] = { SN_X9_62_prime256v1, EVP_sha256 },
	[HASH_SHA384] = { SN_secp384r1, EVP_sha384 },
	[HASH_SHA512] = { SN_secp521r1, EVP_sha512 },
};

static int curve_of(EVP_PKEY *key)
{
	for (int i = 0; i < HASH_COUNT; i++)
		if (key_is_on_curve(key, curves[i].name))
			return i;
	return -1;
}

bool ecdsa_check_key(EVP_PKEY *key, pvg_error **err)
{
	if (curve_of(key) >= 0)
		return true;
	pvg_error_set(err, PVG_EUSAGE,
		      "is not an ECDSA key on P-256, P-384 or P-521, as model signatures require");
	return pvg_hint(err, "make one with `openssl genpkey -algorithm EC -pkeyopt "
			     "ec_paramgen_curve:P-256`");
}

/* An envelope's signature is over DSSE's pre-authentication encoding of the payload. */
static const struct ecdsa_digest *digest_of(struct ecdsa_message *message, int hash_index)
{
	struct ecdsa_digest *digest = &message->digests[hash_index];
	if (digest->length > 0)
		return digest;
	if (!message->payload)
		return NULL;

	size_t length;
	const void *payload = g_bytes_get_data(message->payload, &length);
	g_autofree char *head =
		g_strdup_printf("DSSEv1 %zu %s %zu ", strlen(PAYLOAD_TYPE), PAYLOAD_TYPE, length);
	PVG_AUTO(EVP_MD_CTX) hash = EVP_MD_CTX_new();
	bool done = hash && EVP_DigestInit(hash, curves[hash_index].hash()) &&
		    EVP_DigestUpdate(hash, head, strlen(head)) &&
		    EVP_DigestUpdate(hash, payload, length) &&
		    EVP_DigestFinal(hash, digest->bytes, &digest->length);
	return done ? digest : NULL;
}

const struct ecdsa_digest *ecdsa_digest_for(struct ecdsa_message *message, EVP_PKEY *key)
{
	int curve = curve_of(key);
	return curve < 0 ? NULL : digest_of(message, curve);
}

bool ecdsa_sign(GBytes **out, EVP_PKEY *key, struct ecdsa_message *message, pvg_error **err)
{
	const struct ecdsa_digest *digest = ecdsa_digest_for(message, key);
	size_t length = EVP_PKEY_get_size(key);
	g_autofree uint8_t *der = g_malloc(length);
	PVG_AUTO(EVP_PKEY_CTX) signing = EVP_PKEY_CTX_new(key, NULL);
	if (!digest || !signing || EVP_PKEY_sign_init(signing) != 1 ||
	    EVP_PKEY_sign(signing, der, &length, digest->bytes, digest->length) != 1) {
		const char *reason = ERR_reason_error_string(ERR_peek_last_error());
		return pvg_fail(err, PVG_EIO, "libcrypto cannot sign: %s",
				reason ? reason : "no reason given");
	}
	*out = g_bytes_new(der, length);
	return true;
}

static bool signed_digest(EVP_PKEY *key, const struct ecdsa_digest *digest, GBytes *signature)
{
	PVG_AUTO(EVP_PKEY_CTX) checking = digest ? EVP_PKEY_CTX_new(key, NULL) : NULL;
	if (!checking || g_bytes_get_size(signature) == 0 || EVP_PKEY_verify_init(checking) != 1)
		return false;
	return EVP_PKEY_verify(checking, g_bytes_get_data(signature, NULL),
			       g_bytes_get_size(signature), digest->bytes, digest->length) == 1;
}

const struct ecdsa_digest *ecdsa_verify(EVP_PKEY *key, struct ecdsa_message *message,
					GBytes *signature)
{
	int curve = curve_of(key);
	if (curve < 0)
		return NULL;
	if (signed_digest(key, digest_of(message, curve), signature))
		return &message->digests[curve];
	if (message->sha256_too && curve != HASH_SHA256 &&
	    signed_digest(key, digest_of(message, HASH_SHA256), signature))
		return &message->digests[HASH_SHA256];
	return NULL;
}

bool key_signed_bytes(EVP_PKEY *key, const void *bytes, size_t length, const uint8_t *signature,
		      size_t signature_length)
{
	PVG_AUTO(EVP_MD_CTX) checking = EVP_MD_CTX_new();
	const EVP_MD *hash = EVP_PKEY_is_a(key, "ED25519") ? NULL : EVP_sha256();
	if (!checking || signature_length == 0 ||
	    EVP_DigestVerifyInit(checking, NULL, hash, NULL, key) != 1)
		return false;
	return EVP_DigestVerify(checking, signature, signature_length, bytes, length) == 1;
}
