/* Reads and names public keys. */
#include "crypto.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#define MAX_POINT_SIZE 133 /* on P-521 */
#define EC_ALGORITHM "\x06\x07\x2a\x86\x48\xce\x3d\x02\x01"
#define HEAD(bytes) bytes, sizeof bytes - 1

/* The DER of a key of these kinds is a fixed head and then its point. libcrypto's general decoder
 * and encoder take longer to start than a signature takes to check, so only other keys get them. */
static const struct {
	const char *type, *curve;
	size_t point_size;
	const char *head;
	size_t head_size;
} kinds[] = {
	{ "EC", SN_X9_62_prime256v1, 65,
	  HEAD("\x30\x59\x30\x13" EC_ALGORITHM
	       "\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00") },
	{ "EC", SN_secp384r1, 97,
	  HEAD("\x30\x76\x30\x10" EC_ALGORITHM "\x06\x05\x2b\x81\x04\x00\x22\x03\x62\x00") },
	{ "EC", SN_secp521r1, MAX_POINT_SIZE,
	  HEAD("\x30\x81\x9b\x30\x10" EC_ALGORITHM
	       "\x06\x05\x2b\x81\x04\x00\x23\x03\x81\x86\x00") },
	{ "ED25519", "", 32, HEAD("\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00") },
};

bool key_is_on_curve(EVP_PKEY *key, const char *curve)
{
	char name[64];
	return key && EVP_PKEY_get_group_name(key, name, sizeof name, NULL) &&
	       g_str_equal(name, curve);
}

EVP_PKEY *public_key_decode(const uint8_t *der, size_t length)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (length != kinds[i].head_size + kinds[i].point_size ||
		    memcmp(der, kinds[i].head, kinds[i].head_size) != 0)
			continue;
		OSSL_PARAM parameters[] = {
			OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY,
						(void *)(der + kinds[i].head_size),
						kinds[i].point_size),
			OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (void *)kinds[i].curve,
					       strlen(kinds[i].curve)),
			OSSL_PARAM_END,
		};
		PVG_AUTO(EVP_PKEY_CTX) making =
			EVP_PKEY_CTX_new_from_name(NULL, kinds[i].type, NULL);
		EVP_PKEY *key = NULL;
		if (!making || EVP_PKEY_fromdata_init(making) != 1 ||
		    EVP_PKEY_fromdata(making, &key, EVP_PKEY_PUBLIC_KEY, parameters) != 1)
			return NULL;
		return key;
	}
	return length > 0 ? d2i_PUBKEY(NULL, &der, (long)length) : NULL;
}

/* One key has one encoding here, however its file spelt the point and the curve. */
GBytes *public_key_encode(EVP_PKEY *key)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		uint8_t point[MAX_POINT_SIZE];
		size_t length = 0;
		if (!key_is_on_curve(key, kinds[i].curve))
			continue;
		EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
					       OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED);
		if (!EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, point,
						     sizeof point, &length))
			break;
		GByteArray *der = g_byte_array_new();
		g_byte_array_append(der, (const uint8_t *)kinds[i].head, kinds[i].head_size);
		return g_byte_array_free_to_bytes(g_byte_array_append(der, point, length));
	}
	uint8_t *der = NULL;
	int length = i2d_PUBKEY(key, &der);
	GBytes *bytes = g_bytes_new(der, MAX(length, 0));
	OPENSSL_free(der);
	return bytes;
}

char *key_id(EVP_PKEY *key)
{
	g_autoptr(GBytes) der = public_key_encode(key);
	PVG_AUTO(BIO) pem = BIO_new(BIO_s_mem());
	if (!pem)
		abort(); /* out of memory */
	PEM_write_bio(pem, PEM_STRING_PUBLIC, "", g_bytes_get_data(der, NULL),
		      g_bytes_get_size(der));
	char *text;
	long length = BIO_get_mem_data(pem, &text);
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, length);
}

static void free_key(void *key)
{
	EVP_PKEY_free(key);
}

GPtrArray *public_keys_new(void)
{
	return g_ptr_array_new_with_free_func(free_key);
}

bool public_keys_add_pem(GPtrArray *list, const char *text, pvg_error **err)
{
	PVG_AUTO(BIO) pem = BIO_new_mem_buf(text, -1);
	uint8_t *bytes;
	long length;
	while (PEM_bytes_read_bio(&bytes, &length, NULL, PEM_STRING_PUBLIC, pem, NULL,
				  (void *)"")) {
		EVP_PKEY *key = public_key_decode(bytes, length);
		OPENSSL_free(bytes);
		if (!key)
			return pvg_fail(err, PVG_EUSAGE, "holds a damaged public key");
		g_ptr_array_add(list, key);
	}
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return pvg_fail(err, PVG_EUSAGE, "holds a damaged public key");
	return true;
}
