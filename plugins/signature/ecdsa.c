/* ECDSA over a DSSE payload, on the three curves of the format. */
#include "sign.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

PVG_DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)
PVG_DEFINE_AUTO(EVP_PKEY_CTX, EVP_PKEY_CTX_free)

/* The curve fixes the hash. */
static const struct {
	const char *name;
	const EVP_MD *(*hash)(void);
} curves[] = {
	{ SN_X9_62_prime256v1, EVP_sha256 },
	{ SN_secp384r1, EVP_sha384 },
	{ SN_secp521r1, EVP_sha512 },
};

static int curve_of(EVP_PKEY *key)
{
	char name[64];
	if (!key || !EVP_PKEY_is_a(key, "EC") ||
	    !EVP_PKEY_get_group_name(key, name, sizeof name, NULL))
		return -1;
	for (size_t i = 0; i < G_N_ELEMENTS(curves); i++)
		if (g_str_equal(name, curves[i].name))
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

char *ecdsa_key_hint(EVP_PKEY *key)
{
	/* One key has one hint, however its file spelt the point and the curve. */
	EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
				       OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED);
	EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_ENCODING,
				       OSSL_PKEY_EC_ENCODING_GROUP);
	PVG_AUTO(BIO) pem = BIO_new(BIO_s_mem());
	if (!pem || !PEM_write_bio_PUBKEY(pem, key))
		abort();
	char *text;
	long length = BIO_get_mem_data(pem, &text);
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, length);
}

/* The digest of DSSE's pre-authentication encoding; NULL if libcrypto fails. */
static const struct ecdsa_digest *digest_for(struct ecdsa_message *message, EVP_PKEY *key)
{
	int curve = curve_of(key);
	if (curve < 0)
		return NULL;
	struct ecdsa_digest *digest = &message->digests[curve];
	if (digest->length > 0)
		return digest;

	size_t length;
	const void *payload = g_bytes_get_data(message->payload, &length);
	g_autofree char *head = g_strdup_printf("DSSEv1 %zu %s %zu ", strlen(OMS_PAYLOAD_TYPE),
						OMS_PAYLOAD_TYPE, length);
	PVG_AUTO(EVP_MD_CTX) hash = EVP_MD_CTX_new();
	bool done = hash && EVP_DigestInit(hash, curves[curve].hash()) &&
		    EVP_DigestUpdate(hash, head, strlen(head)) &&
		    EVP_DigestUpdate(hash, payload, length) &&
		    EVP_DigestFinal(hash, digest->bytes, &digest->length);
	return done ? digest : NULL;
}

bool ecdsa_sign(json_object **out, EVP_PKEY *key, struct ecdsa_message *message, pvg_error **err)
{
	const struct ecdsa_digest *digest = digest_for(message, key);
	size_t length = EVP_PKEY_get_size(key);
	g_autofree uint8_t *der = g_malloc(length);
	PVG_AUTO(EVP_PKEY_CTX) signing = EVP_PKEY_CTX_new(key, NULL);
	if (!digest || !signing || EVP_PKEY_sign_init(signing) != 1 ||
	    EVP_PKEY_sign(signing, der, &length, digest->bytes, digest->length) != 1) {
		const char *reason = ERR_reason_error_string(ERR_peek_last_error());
		return pvg_fail(err, PVG_EIO, "libcrypto cannot sign: %s",
				reason ? reason : "no reason given");
	}
	g_autofree char *text = g_base64_encode(der, length);
	*out = json_object_new_object();
	pvg_json_set_string(*out, "sig", text);
	pvg_json_set_string(*out, "keyid", "");
	return true;
}

bool ecdsa_verify(EVP_PKEY *key, struct ecdsa_message *message, json_object *signature)
{
	const struct ecdsa_digest *digest = digest_for(message, key);
	g_autoptr(GBytes) der = oms_decode(signature, "sig");
	PVG_AUTO(EVP_PKEY_CTX) checking = digest ? EVP_PKEY_CTX_new(key, NULL) : NULL;
	return checking && EVP_PKEY_verify_init(checking) == 1 &&
	       EVP_PKEY_verify(checking, g_bytes_get_data(der, NULL), g_bytes_get_size(der),
			       digest->bytes, digest->length) == 1;
}
