/* Reads and names public keys and certificates. */
#include "crypto.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define MAX_POINT_SIZE 133 /* on P-521 */

PVG_DEFINE_AUTO(X509_PUBKEY, X509_PUBKEY_free)

/* One key has one encoding here, however its file spelt the point and the curve. i2d_PUBKEY() would
 * do, but starts all of libcrypto's encoders, which takes longer than checking a signature. */
GBytes *public_key_encode(EVP_PKEY *key)
{
	char curve[64];
	size_t length = 0;
	uint8_t *point = OPENSSL_malloc(MAX_POINT_SIZE), *der = NULL;
	PVG_AUTO(X509_PUBKEY) encoded = X509_PUBKEY_new();
	EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
				       OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED);
	if (!EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) ||
	    !EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, point,
					     MAX_POINT_SIZE, &length) ||
	    !X509_PUBKEY_set0_param(encoded, OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
				    OBJ_nid2obj(OBJ_sn2nid(curve)), point, (int)length))
		abort(); /* out of memory */
	int der_length = i2d_X509_PUBKEY(encoded, &der);
	GBytes *bytes = g_bytes_new(der, MAX(der_length, 0));
	OPENSSL_free(der);
	return bytes;
}

char *key_id(EVP_PKEY *key)
{
	g_autoptr(GBytes) der = public_key_encode(key);
	PVG_AUTO(BIO) pem = BIO_new(BIO_s_mem());
	if (!pem || !PEM_write_bio(pem, PEM_STRING_PUBLIC, "", g_bytes_get_data(der, NULL),
				   g_bytes_get_size(der)))
		abort(); /* out of memory */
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
		const uint8_t *der = bytes;
		EVP_PKEY *key = d2i_PUBKEY(NULL, &der, length);
		OPENSSL_free(bytes);
		if (!key)
			return pvg_fail(err, PVG_EUSAGE, "holds a damaged public key");
		g_ptr_array_add(list, key);
		if (!ecdsa_check_key(key, err))
			return false;
	}
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return pvg_fail(err, PVG_EUSAGE, "holds a damaged public key");
	return true;
}

static void free_certificate(void *certificate)
{
	X509_free(certificate);
}

GPtrArray *certificates_new(void)
{
	return g_ptr_array_new_with_free_func(free_certificate);
}

bool certificates_add_pem(GPtrArray *list, const char *text, pvg_error **err)
{
	PVG_AUTO(BIO) pem = BIO_new_mem_buf(text, -1);
	size_t before = list->len;
	for (X509 *next; (next = PEM_read_bio_X509(pem, NULL, NULL, (void *)""));)
		g_ptr_array_add(list, next);
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return pvg_fail(err, PVG_EUSAGE, "holds a damaged certificate");
	if (list->len == before)
		return pvg_fail(err, PVG_EUSAGE,
				"holds no certificate in PEM form (BEGIN CERTIFICATE)");
	return true;
}

bool certificates_add_encoded(GPtrArray *list, json_object *encoded, pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(encoded); i++) {
		g_autoptr(GBytes) der = base64_member(pvg_json_at(encoded, i), "rawBytes");
		const uint8_t *bytes = g_bytes_get_data(der, NULL);
		X509 *certificate = bytes ? d2i_X509(NULL, &bytes, g_bytes_get_size(der)) : NULL;
		if (!certificate)
			return pvg_fail(err, PVG_EINVALID, "certificate %zu is not X.509", i + 1);
		g_ptr_array_add(list, certificate);
	}
	return true;
}

STACK_OF(X509) * certificates_as_stack(const GPtrArray *list)
{
	STACK_OF(X509) *stack = sk_X509_new_null();
	for (size_t i = 0; i < list->len; i++)
		sk_X509_push(stack, (X509 *)list->pdata[i]);
	return stack;
}

char *certificate_subject(X509 *certificate)
{
	PVG_AUTO(BIO) out = BIO_new(BIO_s_mem());
	X509_NAME_print_ex(out, X509_get_subject_name(certificate), 0,
			   XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
	char *text;
	long length = BIO_get_mem_data(out, &text);
	return g_utf8_make_valid(length > 0 ? text : "", MAX(length, 0));
}

const char *certificate_fault(X509 *certificate)
{
	if (X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0)
		return "has expired";
	if (X509_cmp_current_time(X509_get0_notBefore(certificate)) >= 0)
		return "is not valid yet";
	/* libcrypto takes an absent extension to allow everything; the format does not. */
	uint32_t present = X509_get_extension_flags(certificate);
	if (((present & EXFLAG_KUSAGE) &&
	     (X509_get_key_usage(certificate) & KU_DIGITAL_SIGNATURE)) ||
	    ((present & EXFLAG_XKUSAGE) &&
	     (X509_get_extended_key_usage(certificate) & XKU_CODE_SIGN)))
		return NULL;
	return "has neither the key usage digitalSignature nor the extended key usage codeSigning";
}
