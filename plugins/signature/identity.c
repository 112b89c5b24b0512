/* Reads certificates, and the private key and chain of whoever signs. */
#include "sign.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#define MAX_PEM_SIZE (1 << 20)
#define PASSWORD_VARIABLE "PROVGATE_KEY_PASSWORD"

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
	return list->len > before ||
	       pvg_fail(err, PVG_EUSAGE, "holds no certificate in PEM form (BEGIN CERTIFICATE)");
}

bool certificates_add_encoded(GPtrArray *list, json_object *encoded, pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(encoded); i++) {
		g_autoptr(GBytes) der = oms_decode(pvg_json_at(encoded, i), "rawBytes");
		const uint8_t *bytes = g_bytes_get_data(der, NULL);
		X509 *certificate = bytes ? d2i_X509(NULL, &bytes, g_bytes_get_size(der)) : NULL;
		if (!certificate) {
			pvg_error_set(err, PVG_EINVALID, "certificate %zu is not X.509", i + 1);
			return pvg_locate(err, PVG_SIGNATURE_FILE, 0);
		}
		g_ptr_array_add(list, certificate);
	}
	return true;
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

typedef struct pem_text {
	char *bytes; /* as saved */
	size_t length;
	char *text;
} pem_text;

static void pem_text_clear(pem_text *text)
{
	if (text->bytes)
		OPENSSL_cleanse(text->bytes, text->length);
	if (text->text)
		OPENSSL_cleanse(text->text, strlen(text->text));
	g_free(text->bytes);
	g_free(text->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pem_text, pem_text_clear)

/* It may be a pipe, so that a secret from a vault need not touch the disk. */
static bool read_pem(pem_text *out, const char *path, pvg_error **err)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return pvg_fail(err, errno == ENOENT ? PVG_EUSAGE : PVG_EIO, "cannot open it: %m");
	out->bytes = g_malloc(MAX_PEM_SIZE + 1);
	out->length = fread(out->bytes, 1, MAX_PEM_SIZE + 1, file);
	bool done = !ferror(file) ||
		    pvg_fail(err, errno == EISDIR ? PVG_EUSAGE : PVG_EIO, "cannot read it: %m");
	fclose(file);
	if (!done)
		return false;
	if (out->length > MAX_PEM_SIZE)
		return pvg_fail(err, PVG_EUSAGE, "is larger than the limit of 1 MiB");
	if (pvg_text_decode(&out->text, out->bytes, out->length, NULL))
		return true;
	/* The text around the blocks may be in a code page, as a name from a .pfx often is. */
	out->text = g_strndup(out->bytes, out->length);
	if (strstr(out->text, "-----BEGIN "))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "is not PEM text");
	return pvg_hint(err,
			"convert DER with `openssl pkey` or `openssl x509`, and a .pfx or .p12 "
			"with `openssl pkcs12`");
}

static int give_password(char *buffer, int capacity, int writing, void *asked)
{
	*(bool *)asked = true;
	const char *password = getenv(PASSWORD_VARIABLE);
	size_t length = password ? g_strlcpy(buffer, password, capacity) : SIZE_MAX;
	return length < (size_t)capacity ? (int)length : -1;
}

static bool read_key(sign_identity *identity, pvg_context *context, const char *path,
		     pvg_error **err)
{
	g_auto(pem_text) text = { 0 };
	if (!read_pem(&text, path, err))
		return false;
	identity->key_file = pvg_sha256(context, text.bytes, text.length);
	PVG_AUTO(BIO) pem = BIO_new_mem_buf(text.text, -1);
	bool encrypted = false;
	identity->key = PEM_read_bio_PrivateKey(pem, NULL, give_password, &encrypted);
	if (identity->key)
		return ecdsa_check_key(identity->key, err);
	if (encrypted)
		return pvg_fail(err, PVG_EUSAGE,
				"is encrypted, and $" PASSWORD_VARIABLE
				" does not hold its password");
	return pvg_fail(err, PVG_EUSAGE, "holds no private key in PEM form (BEGIN PRIVATE KEY)");
}

static bool read_certificates(sign_identity *identity, const char *path, pvg_error **err)
{
	g_auto(pem_text) text = { 0 };
	return (read_pem(&text, path, err) &&
		certificates_add_pem(identity->chain, text.text, err)) ||
	       pvg_locate(err, path, 0);
}

static bool check_leaf(const sign_identity *identity, pvg_error **err)
{
	X509 *leaf = identity->chain->pdata[0];
	if (X509_check_private_key(leaf, identity->key) != 1)
		return pvg_fail(err, PVG_EUSAGE, "is not the certificate of the signing key");
	const char *fault = certificate_fault(leaf);
	return !fault || pvg_fail(err, PVG_EUSAGE, "the certificate %s", fault);
}

bool sign_identity_load(sign_identity **out, pvg_context *context, json_object *input,
			pvg_error **err)
{
	const char *key = pvg_json_string(input, "key");
	const char *leaf = pvg_json_string(input, "certificate");
	json_object *chain = pvg_json_get(input, "chain");
	if (!leaf && pvg_json_count(chain) > 0)
		return pvg_fail(err, PVG_EUSAGE, "--chain needs --certificate");

	PVG_AUTO(sign_identity) identity = g_new0(sign_identity, 1);
	identity->chain = certificates_new();
	if (!read_key(identity, context, key, err))
		return pvg_locate(err, key, 0);
	if (leaf && !(read_certificates(identity, leaf, err) && check_leaf(identity, err)))
		return pvg_locate(err, leaf, 0);
	for (size_t i = 0; i < pvg_json_count(chain); i++)
		if (!read_certificates(identity, json_object_get_string(pvg_json_at(chain, i)),
				       err))
			return false;
	*out = pvg_steal(&identity);
	return true;
}

void sign_identity_free(sign_identity *identity)
{
	if (!identity)
		return;
	EVP_PKEY_free(identity->key);
	g_ptr_array_unref(identity->chain);
	g_free(identity);
}
