/* A keyless signer's short-lived certificate: its chain, the certificate log's promise to publish
 * it (the SCT), and what it says of its holder. */
#include "keyless.h"

#include <openssl/ct.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <string.h>

#define FULCIO_OID "1.3.6.1.4.1.57264.1."
#define USERNAME_OID FULCIO_OID "7"

PVG_DEFINE_AUTO(ASN1_OBJECT, ASN1_OBJECT_free)
PVG_DEFINE_AUTO(ASN1_UTF8STRING, ASN1_UTF8STRING_free)
PVG_DEFINE_AUTO(GENERAL_NAMES, GENERAL_NAMES_free)

static const char *usage_fault(X509 *leaf)
{
	/* libcrypto takes an absent extension to allow everything. */
	uint32_t flags = X509_get_extension_flags(leaf);
	if (flags & EXFLAG_CA)
		return "is that of a certificate authority";
	if (!(flags & EXFLAG_KUSAGE) || !(X509_get_key_usage(leaf) & KU_DIGITAL_SIGNATURE))
		return "lacks the key usage digitalSignature";
	if (!(flags & EXFLAG_XKUSAGE) || !(X509_get_extended_key_usage(leaf) & XKU_CODE_SIGN))
		return "lacks the extended key usage codeSigning";
	return NULL;
}

/* As in libcrypto, the very second of notAfter counts as expired. */
static bool are_valid_at(const GPtrArray *path, const GArray *times)
{
	for (size_t i = 0; i < path->len; i++) {
		const X509 *link = path->pdata[i];
		for (size_t j = 0; j < times->len; j++) {
			time_t time = g_array_index(times, int64_t, j) / G_USEC_PER_SEC;
			if (X509_cmp_time(X509_get0_notBefore(link), &time) != -1 ||
			    X509_cmp_time(X509_get0_notAfter(link), &time) != 1)
				return false;
		}
	}
	return true;
}

/* Stands in for the step of X509_verify_cert() that checks signatures and dates; the path and its
 * constraints are still libcrypto's work. All above the leaf come from the trusted root, so their
 * signatures of one another prove nothing more, and each costs a millisecond on P-384. The dates
 * are left to are_valid_at(). */
static int check_leaf_signature(X509_STORE_CTX *search)
{
	STACK_OF(X509) *path = X509_STORE_CTX_get0_chain(search);
	X509 *issuer = sk_X509_value(path, 1);
	if (issuer && X509_verify(sk_X509_value(path, 0), X509_get0_pubkey(issuer)) == 1)
		return 1;
	X509_STORE_CTX_set_error(search, X509_V_ERR_CERT_SIGNATURE_FAILURE);
	return 0;
}

static const char *path_fault(struct authority *authority, const struct signed_item *item,
			      const GArray *times)
{
	const GPtrArray *chain = authority_chain(authority);
	if (!chain)
		return "a certificate of the trusted root is not X.509";
	PVG_AUTO(X509_STORE) anchor = anchor_store(chain, g_array_index(times, int64_t, 0));
	X509_STORE_set_verify(anchor, check_leaf_signature);
	const char *fault = certificate_find_path(item->path, item->leaf, chain, anchor);
	if (fault)
		return fault;
	if (!are_valid_at(item->path, times))
		return "a certificate has expired, or is not yet valid, at one of the signed times";
	return NULL;
}

static bool find_path(const trusted_root *root, const struct signed_item *item, const GArray *times,
		      pvg_error **err)
{
	const int64_t *time = (const int64_t *)times->data;
	const char *other_issuer =
		X509_verify_cert_error_string(X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY);
	const char *fault = NULL;
	for (size_t i = 0; i < root->certificate_authorities->len; i++) {
		struct authority *authority = root->certificate_authorities->pdata[i];
		bool listed = true;
		for (size_t j = 0; j < times->len; j++)
			listed &= window_holds(&authority->window, time[j]);
		if (!listed)
			continue;
		const char *own_fault = path_fault(authority, item, times);
		if (!own_fault)
			return true;
		/* The authority that issued it knows best what is wrong. */
		if (!fault || g_str_equal(fault, other_issuer))
			fault = own_fault;
	}
	return keyless_refuse(
		err, KEYLESS_CHAIN,
		"its certificate has no valid chain to the trusted root at the time of "
		"signing: %s",
		fault ? fault : "the trusted root lists no authority for that time");
}

static void append_number(GByteArray *out, uint64_t value, size_t bytes)
{
	uint64_t big_endian = GUINT64_TO_BE(value);
	g_byte_array_append(out, (uint8_t *)&big_endian + sizeof big_endian - bytes, bytes);
}

/* What a certificate log saw of @leaf: the hash of its issuer's key, and all but the promises. */
static GByteArray *precertificate_of(X509 *leaf, X509 *issuer)
{
	uint8_t *key = NULL, *body = NULL, key_hash[SHA256_DIGEST_LENGTH];
	int key_length = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(issuer), &key);
	SHA256(key, MAX(key_length, 0), key_hash);
	OPENSSL_free(key);

	/* The extension is taken out and put back, since a copy would be decoded all over again. */
	int index = X509_get_ext_by_NID(leaf, NID_ct_precert_scts, -1);
	X509_EXTENSION *promises = X509_delete_ext(leaf, index);
	int body_length = i2d_re_X509_tbs(leaf, &body);
	X509_add_ext(leaf, promises, index);
	X509_EXTENSION_free(promises);

	GByteArray *out = g_byte_array_append(g_byte_array_new(), key_hash, sizeof key_hash);
	append_number(out, MAX(body_length, 0), 3);
	g_byte_array_append(out, body, MAX(body_length, 0));
	OPENSSL_free(body);
	return out;
}

/* The signed bytes are those of RFC 6962, section 3.2. */
static bool is_promise_of(const struct log_key *log, const SCT *sct,
			  const GByteArray *precertificate)
{
	if (SCT_get_version(sct) != SCT_VERSION_V1)
		return false;
	uint8_t *id, *extensions, *signature;
	size_t id_length = SCT_get0_log_id(sct, &id);
	uint64_t milliseconds = SCT_get_timestamp(sct);
	if (!bytes_are(log->id, id, id_length) ||
	    !window_holds(&log->window, MIN(milliseconds, INT64_MAX / 1000) * 1000))
		return false;

	size_t extensions_length = SCT_get0_extensions(sct, &extensions);
	g_autoptr(GByteArray) text = g_byte_array_new();
	append_number(text, 0, 2); /* version 1, and a certificate's timestamp */
	append_number(text, milliseconds, 8);
	append_number(text, CT_LOG_ENTRY_TYPE_PRECERT, 2);
	g_byte_array_append(text, precertificate->data, precertificate->len);
	append_number(text, extensions_length, 2);
	g_byte_array_append(text, extensions, extensions_length);
	size_t signature_length = SCT_get0_signature(sct, &signature);
	return key_signed_bytes(log->key, text->data, text->len, signature, signature_length);
}

static bool check_promise(const trusted_root *root, X509 *leaf, X509 *issuer, pvg_error **err)
{
	STACK_OF(SCT) *promises = X509_get_ext_d2i(leaf, NID_ct_precert_scts, NULL, NULL);
	if (!promises) {
		pvg_error_set(err, PVG_EINVALID,
			      "its certificate has no signed certificate timestamp (SCT)");
		pvg_error_hint(err, "GitHub logs nothing for a private repository: for that, give "
				    "the policy GitHub's `trusted_root` and `logs: none`");
		return pvg_named(err, KEYLESS_SCT);
	}
	g_autoptr(GByteArray) precertificate = precertificate_of(leaf, issuer);
	bool promised = false;
	for (int i = 0; i < sk_SCT_num(promises) && !promised; i++)
		for (size_t j = 0; j < root->certificate_logs->len && !promised; j++)
			promised = is_promise_of(root->certificate_logs->pdata[j],
						 sk_SCT_value(promises, i), precertificate);
	SCT_LIST_free(promises);
	if (!promised)
		return keyless_refuse(
			err, KEYLESS_SCT,
			"no signed certificate timestamp (SCT) of its certificate "
			"verifies under a certificate log that the trusted root lists "
			"for that time");
	return true;
}

bool leaf_check(const trusted_root *root, const struct signed_item *item, const GArray *times,
		bool logged, pvg_error **err)
{
	const char *fault = usage_fault(item->leaf);
	if (fault)
		return keyless_refuse(err, KEYLESS_CHAIN, "its certificate %s", fault);
	if (!find_path(root, item, times, err))
		return false;
	return !logged || check_promise(root, item->leaf, item->path->pdata[1], err);
}

/* NULL unless it is UTF-8 without U+0000, which would let a longer name pass for a shorter one. */
static char *text_of(const ASN1_STRING *string)
{
	const char *bytes = string ? (const char *)ASN1_STRING_get0_data(string) : NULL;
	if (!bytes || !g_utf8_validate(bytes, ASN1_STRING_length(string), NULL))
		return NULL;
	return g_strndup(bytes, ASN1_STRING_length(string));
}

static char *identity_of(X509 *leaf)
{
	PVG_AUTO(GENERAL_NAMES) names = X509_get_ext_d2i(leaf, NID_subject_alt_name, NULL, NULL);
	if (sk_GENERAL_NAME_num(names) != 1)
		return NULL;
	const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, 0);
	if (name->type == GEN_EMAIL || name->type == GEN_URI)
		return text_of(name->d.ia5);

	PVG_AUTO(ASN1_OBJECT) username = OBJ_txt2obj(USERNAME_OID, 1);
	if (name->type != GEN_OTHERNAME || OBJ_cmp(name->d.otherName->type_id, username) != 0 ||
	    name->d.otherName->value->type != V_ASN1_UTF8STRING)
		return NULL;
	return text_of(name->d.otherName->value->value.utf8string);
}

static const ASN1_OCTET_STRING *find_extension(X509 *leaf, int number)
{
	g_autofree char *name = g_strdup_printf(FULCIO_OID "%d", number);
	PVG_AUTO(ASN1_OBJECT) id = OBJ_txt2obj(name, 1);
	int index = X509_get_ext_by_OBJ(leaf, id, -1);
	return index < 0 ? NULL : X509_EXTENSION_get_data(X509_get_ext(leaf, index));
}

/* The DER string in the extension @number or, without that, the bare text in the @older one. */
static char *extension_text(X509 *leaf, int number, int older)
{
	const ASN1_OCTET_STRING *value = find_extension(leaf, number);
	if (!value)
		return older ? text_of(find_extension(leaf, older)) : NULL;
	const uint8_t *der = ASN1_STRING_get0_data(value);
	PVG_AUTO(ASN1_UTF8STRING) string =
		d2i_ASN1_UTF8STRING(NULL, &der, ASN1_STRING_length(value));
	return text_of(string);
}

bool leaf_describe(json_object *signer, X509 *leaf, pvg_error **err)
{
	static const struct {
		const char *name;
		int number, older;
	} extensions[] = {
		{ "issuer", 8, 1 },	   { "workflow", 9 },
		{ "workflow_commit", 10 }, { "runner", 11 },
		{ "repository", 12 },	   { "commit", 13, 3 },
		{ "ref", 14, 6 },	   { "repository_id", 15 },
		{ "owner", 16 },	   { "owner_id", 17 },
		{ "caller_workflow", 18 }, { "caller_workflow_commit", 19 },
		{ "trigger", 20, 2 },	   { "run", 21 },
		{ "visibility", 22 },	   { "environment", 23 },
	};
	g_autofree char *identity = identity_of(leaf);
	if (!identity)
		return keyless_refuse(err, KEYLESS_IDENTITY,
				      "its certificate does not name exactly one identity");
	pvg_json_set_string(signer, "identity", identity);
	for (size_t i = 0; i < G_N_ELEMENTS(extensions); i++) {
		g_autofree char *text =
			extension_text(leaf, extensions[i].number, extensions[i].older);
		if (text)
			pvg_json_set_string(signer, extensions[i].name, text);
	}
	if (!pvg_json_get(signer, "issuer"))
		return keyless_refuse(err, KEYLESS_IDENTITY,
				      "its certificate does not name the issuer of its identity");
	return true;
}
