/* RFC 3161 timestamps: an authority's word that a signature existed at a given time. */
#include "keyless.h"

#include <openssl/ts.h>
#include <string.h>

#define MAX_TIMESTAMPS 32

PVG_DEFINE_AUTO(TS_RESP, TS_RESP_free)

/* Some clients wrap a token's base64 in lines. */
static bool check_token(json_object *value, pvg_error **err)
{
	g_autoptr(GBytes) der = base64_decode_lines(json_object_get_string(value));
	if (!der)
		return pvg_fail(err, PVG_EINVALID, "is not base64");
	return true;
}

static const struct pvg_field timestamps_shape = { OPEN_OBJECT(
	{ "rfc3161Timestamps", .optional = true,
	  LIST_OF(0, MAX_TIMESTAMPS,
		  { "signedTimestamp", PVG_STRING, .max = 65536, .check = check_token }) }) };

bool timestamps_check_form(json_object *timestamps, pvg_error **err)
{
	if (timestamps && !pvg_shape_check(timestamps, &timestamps_shape, err))
		return pvg_prefix(err, "timestampVerificationData: ");
	return true;
}

static bool is_about(TS_TST_INFO *info, GBytes *signature)
{
	TS_MSG_IMPRINT *imprint = TS_TST_INFO_get_msg_imprint(info);
	const ASN1_OBJECT *algorithm;
	X509_ALGOR_get0(&algorithm, NULL, NULL, TS_MSG_IMPRINT_get_algo(imprint));
	int id = OBJ_obj2nid(algorithm);
	if (id != NID_sha256 && id != NID_sha384 && id != NID_sha512)
		return false;

	struct ecdsa_digest digest;
	if (!EVP_Digest(g_bytes_get_data(signature, NULL), g_bytes_get_size(signature),
			digest.bytes, &digest.length, EVP_get_digestbynid(id), NULL))
		return false;
	const ASN1_OCTET_STRING *stamped = TS_MSG_IMPRINT_get_msg(imprint);
	return ASN1_STRING_length(stamped) == (int)digest.length &&
	       memcmp(ASN1_STRING_get0_data(stamped), digest.bytes, digest.length) == 0;
}

/* libcrypto finds the certificate that really signed, and demands timeStamping of that one. */
static bool is_signed_by(struct authority *authority, PKCS7 *token, int64_t time)
{
	const GPtrArray *chain = authority_chain(authority);
	if (!chain)
		return false;
	PVG_AUTO(X509_STORE) store = anchor_store(chain, time);
	STACK_OF(X509) *certificates = certificates_as_stack(chain);
	PVG_AUTO(X509) signer = NULL;
	bool verified = TS_RESP_verify_signature(token, certificates, store, &signer) == 1;
	sk_X509_free(certificates);
	if (!verified)
		return false;
	/* Two authorities may share an anchor, and neither may borrow the other's window. A root
	 * that leaves the signer's certificate to the token starts with its issuer. */
	X509 *first = chain->pdata[0];
	if (chain->len == 1 || X509_cmp(signer, first) == 0)
		return true;
	return X509_verify(signer, X509_get0_pubkey(first)) == 1;
}

static const char *read_time(int64_t *out, const trusted_root *root, GBytes *der, GBytes *signature)
{
	const uint8_t *bytes = g_bytes_get_data(der, NULL);
	PVG_AUTO(TS_RESP) response =
		bytes ? d2i_TS_RESP(NULL, &bytes, g_bytes_get_size(der)) : NULL;
	TS_TST_INFO *info = response ? TS_RESP_get_tst_info(response) : NULL;
	struct tm stamped;
	if (!info || TS_TST_INFO_get_version(info) != 1 ||
	    ASN1_TIME_to_tm(TS_TST_INFO_get_time(info), &stamped) != 1)
		return "its timestamp is not an RFC 3161 token";
	if (!is_about(info, signature))
		return "its timestamp is that of another signature";

	*out = (int64_t)timegm(&stamped) * G_USEC_PER_SEC;
	for (size_t i = 0; i < root->timestamp_authorities->len; i++) {
		struct authority *authority = root->timestamp_authorities->pdata[i];
		if (window_holds(&authority->window, *out) &&
		    is_signed_by(authority, TS_RESP_get_token(response), *out))
			return NULL;
	}
	return "its timestamp is not by an authority of the trusted root that was valid at that "
	       "time";
}

const char *timestamps_add_times(GArray *times, const trusted_root *root,
				 const struct signed_item *item)
{
	json_object *tokens = pvg_json_get(item->timestamps, "rfc3161Timestamps");
	const char *last_fault = NULL;
	for (size_t i = 0; i < pvg_json_count(tokens); i++) {
		g_autoptr(GBytes) der = base64_decode_lines(
			pvg_json_string(pvg_json_at(tokens, i), "signedTimestamp"));
		int64_t time = 0;
		const char *fault = read_time(&time, root, der, item->signature);
		if (fault)
			last_fault = fault;
		else
			g_array_append_val(times, time);
	}
	return last_fault;
}
