/* Reads certificates, and finds the path from one to an authority. */
#include "crypto.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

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

bool certificates_add_der(GPtrArray *list, GBytes *der)
{
	const uint8_t *bytes = g_bytes_get_data(der, NULL);
	X509 *certificate = bytes ? d2i_X509(NULL, &bytes, g_bytes_get_size(der)) : NULL;
	if (certificate)
		g_ptr_array_add(list, certificate);
	return certificate != NULL;
}

bool certificates_add_encoded(GPtrArray *list, json_object *encoded, pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(encoded); i++) {
		g_autoptr(GBytes) der = base64_member(pvg_json_at(encoded, i), "rawBytes");
		if (!certificates_add_der(list, der))
			return pvg_fail(err, PVG_EINVALID, "certificate %zu is not X.509", i + 1);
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

const char *certificate_find_path(GPtrArray *path, X509 *leaf, const GPtrArray *others,
				  X509_STORE *anchors)
{
	STACK_OF(X509) *stack = certificates_as_stack(others);
	PVG_AUTO(X509_STORE_CTX) search = X509_STORE_CTX_new();
	const char *fault = NULL;
	if (!search || X509_STORE_CTX_init(search, anchors, leaf, stack) != 1)
		fault = "libcrypto failed";
	else if (X509_verify_cert(search) != 1)
		fault = X509_verify_cert_error_string(X509_STORE_CTX_get_error(search));
	g_ptr_array_set_size(path, 0);
	for (int i = 0; !fault && i < sk_X509_num(X509_STORE_CTX_get0_chain(search)); i++) {
		X509 *link = sk_X509_value(X509_STORE_CTX_get0_chain(search), i);
		X509_up_ref(link);
		g_ptr_array_add(path, link);
	}
	sk_X509_free(stack);
	return fault;
}

void certificate_name_authorities(json_object *signer, const GPtrArray *path)
{
	json_object *keys = pvg_json_set(signer, "certified_by", json_object_new_array());
	for (size_t i = 1; i < path->len; i++) {
		g_autofree char *id = key_id(X509_get0_pubkey(path->pdata[i]));
		pvg_json_append(keys, json_object_new_string(id));
	}
}
