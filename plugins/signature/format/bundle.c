/* Reads the outer layers of a signature: the Sigstore bundle and its DSSE envelope. */
#include "format.h"

#include <string.h>

#define MAX_CERTIFICATES 96
#define MAX_LOG_TEXT (4 << 20)
#define MAX_SIGNATURE_TEXT 4096
#define DER_SEQUENCE 0x30

static bool has_one_mode(json_object *material, pvg_error **err)
{
	int modes = !!pvg_json_get(material, "publicKey") +
		    !!pvg_json_get(material, "certificate") +
		    !!pvg_json_get(material, "x509CertificateChain");
	if (modes != 1)
		return pvg_fail(
			err, PVG_EINVALID,
			"must have exactly one of publicKey, x509CertificateChain and certificate");
	return true;
}

static bool has_one_content(json_object *bundle, pvg_error **err)
{
	if (!pvg_json_get(bundle, "messageSignature") == !pvg_json_get(bundle, "dsseEnvelope"))
		return pvg_fail(err, PVG_EINVALID,
				"must have exactly one of dsseEnvelope and messageSignature, which "
				"`cosign sign-blob` writes");
	return true;
}

#define CERTIFICATE_FIELD                                                   \
	{                                                                   \
		"rawBytes", PVG_STRING, .max = 65536, .check = base64_check \
	}
#define SIGNATURE_TEXT PVG_STRING, .min = 1, .max = MAX_SIGNATURE_TEXT, .check = base64_check

static const struct pvg_field material_fields[] = {
	{ "publicKey", .optional = true, OPEN_OBJECT({ "hint", PVG_STRING, .optional = true }) },
	{ "certificate", .optional = true, OPEN_OBJECT(CERTIFICATE_FIELD) },
	{ "x509CertificateChain", .optional = true,
	  OPEN_OBJECT({ "certificates", LIST_OF(1, MAX_CERTIFICATES, CERTIFICATE_FIELD) }) },
	/* Only a policy that asks for a log reads these two. */
	{ "tlogEntries", PVG_ANY, .optional = true },
	{ "timestampVerificationData", PVG_ANY, .optional = true },
	{ 0 },
};

static const struct pvg_field envelope_fields[] = {
	{ "payloadType", PVG_STRING, .one_of = PVG_WORDS(PAYLOAD_TYPE) },
	{ "payload", PVG_STRING, .check = base64_check },
	{ "signatures", LIST_OF(1, MAX_SIGNATURES, { "sig", SIGNATURE_TEXT },
				{ "keyid", PVG_STRING, .optional = true }) },
	{ 0 },
};

static const struct pvg_field message_fields[] = {
	{ "signature", SIGNATURE_TEXT },
	{ "messageDigest", .optional = true,
	  OPEN_OBJECT({ "algorithm", PVG_STRING,
			.one_of = PVG_WORDS("SHA2_256", "SHA2_384", "SHA2_512") },
		      { "digest", PVG_STRING, .max = 128, .check = base64_check }) },
	{ 0 },
};

static const struct pvg_field envelope_shape = { .type = PVG_OBJECT,
						 .open = true,
						 .fields = envelope_fields };

static const struct pvg_field bundle_fields[] = {
	{ "mediaType", PVG_STRING,
	  .one_of = PVG_WORDS(BUNDLE_MEDIA_TYPE, BUNDLE_TYPE "+json;version=0.3",
			      BUNDLE_TYPE "+json;version=0.2", BUNDLE_TYPE "+json;version=0.1") },
	{ "verificationMaterial", PVG_OBJECT, .open = true, .fields = material_fields,
	  .check = has_one_mode },
	{ "messageSignature", PVG_OBJECT, .optional = true, .open = true,
	  .fields = message_fields },
	{ "dsseEnvelope", PVG_OBJECT, .optional = true, .open = true, .fields = envelope_fields },
	/* These tell other formats from a bundle that lacks its mediaType. */
	{ "payloadType", PVG_ANY, .optional = true },
	{ "base64Signature", PVG_STRING, .optional = true },
	{ "predicateType", PVG_ANY, .optional = true },
	{ "cert", PVG_STRING, .optional = true },
	{ 0 },
};

static const struct pvg_field bundle_shape = {
	.type = PVG_OBJECT, .open = true, .fields = bundle_fields, .check = has_one_content
};

bool bundle_check(json_object *bundle, pvg_error **err)
{
	return pvg_shape_check(bundle, &bundle_shape, err);
}

static void copy_member(json_object *parts, const char *name, json_object *from, const char *path)
{
	json_object *value = pvg_json_get(from, path);
	if (value)
		pvg_json_set(parts, name, json_object_get(value));
}

static bool copy_text(json_object *parts, const char *name, json_object *material,
		      const char *member, const char *text, size_t length, pvg_error **err)
{
	struct pvg_scanner scanner;
	struct pvg_token value;
	if (!outline_seek(&scanner, material, member, text, length))
		return true;
	struct pvg_scanner probe = scanner;
	if (pvg_scanner_take(&probe, PVG_TOKEN_ARRAY) &&
	    pvg_scanner_take(&probe, PVG_TOKEN_ARRAY_END))
		return true;
	if (!pvg_scanner_skip(&value, &scanner, err))
		return false;
	if (value.length > MAX_LOG_TEXT)
		return pvg_fail(err, PVG_EINVALID, "%s: is larger than the limit of %d MiB", member,
				MAX_LOG_TEXT >> 20);
	pvg_json_set(parts, name, json_object_new_string_len(value.text, (int)value.length));
	return true;
}

static bool read_material(json_object *parts, json_object *bundle, const char *text, size_t length,
			  pvg_error **err)
{
	json_object *material = pvg_json_get(bundle, "verificationMaterial");
	const char *hint = pvg_json_string(material, "publicKey/hint");
	if (hint && *hint)
		pvg_json_set_string(parts, "hint", hint);

	/* Before version 0.3, a keyless signer's certificate came as a chain. */
	json_object *leaf = pvg_json_get(material, "certificate");
	bool early = !strstr(pvg_json_string(bundle, "mediaType"), "0.3");
	copy_member(parts, "certificates", material, "x509CertificateChain/certificates");
	pvg_json_set_bool(parts, "keyless", leaf || (early && pvg_json_get(parts, "certificates")));
	if (leaf)
		pvg_json_append(pvg_json_set(parts, "certificates", json_object_new_array()),
				json_object_get(leaf));
	return copy_text(parts, "entries", material, "tlogEntries", text, length, err) &&
	       copy_text(parts, "timestamps", material, "timestampVerificationData", text, length,
			 err);
}

static void read_envelope(sigstore_bundle *out, json_object *envelope)
{
	copy_member(out->parts, "signatures", envelope, "signatures");
	out->payload = base64_member(envelope, "payload");
}

static void add_signature(sigstore_bundle *out, const char *encoded)
{
	json_object *signatures = pvg_json_set(out->parts, "signatures", json_object_new_array());
	pvg_json_set_string(pvg_json_append(signatures, json_object_new_object()), "sig", encoded);
}

static void read_message(sigstore_bundle *out, json_object *message)
{
	add_signature(out, pvg_json_string(message, "signature"));
	copy_member(out->parts, "message_digest", message, "messageDigest");
}

/* Whether @text is the base64 of a DER sequence, as `cosign sign-blob
 * --output-signature` writes. */
static bool read_bare_signature(sigstore_bundle *out, const char *text)
{
	if (!text || strnlen(text, MAX_SIGNATURE_TEXT) == MAX_SIGNATURE_TEXT)
		return false;
	g_autoptr(GBytes) der = base64_decode_lines(text);
	if (!der || g_bytes_get_size(der) == 0 ||
	    *(const uint8_t *)g_bytes_get_data(der, NULL) != DER_SEQUENCE)
		return false;
	g_autofree char *encoded = base64_encode(der);
	add_signature(out, encoded);
	return true;
}

/* Its `cert` is the PEM of a keyless signer's certificate, or else of the key. */
static bool read_early_bundle(sigstore_bundle *out, json_object *bundle, pvg_error **err)
{
	g_autoptr(GBytes) pem = base64_member(bundle, "cert");
	bool keyless = g_bytes_get_size(pem) > 0 &&
		       g_strstr_len(g_bytes_get_data(pem, NULL), (gssize)g_bytes_get_size(pem),
				    "BEGIN CERTIFICATE");
	if (!keyless && read_bare_signature(out, pvg_json_string(bundle, "base64Signature")))
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "is in the older format of cosign, in which only a file's signature by key "
		      "is read");
	return pvg_hint(err, "sign again with cosign 3, or with --new-bundle-format");
}

bool bundle_read(sigstore_bundle *out, const char *text, pvg_error **err)
{
	PVG_AUTO(json_object) bundle = NULL;
	const size_t length = strlen(text);
	out->parts = json_object_new_object();
	if (read_bare_signature(out, text))
		return true;
	if (!outline_read(&bundle, text, length, &bundle_shape, err))
		return false;
	if (pvg_json_get(bundle, "base64Signature"))
		return read_early_bundle(out, bundle, err);
	if (pvg_json_get(bundle, "predicateType") && !pvg_json_get(bundle, "mediaType") &&
	    !pvg_json_get(bundle, "payloadType")) {
		pvg_error_set(err, PVG_EINVALID, "is an in-toto statement that nobody signed");
		return pvg_hint(err, "give the bundle or the DSSE envelope that holds it");
	}
	if (pvg_json_get(bundle, "payloadType") && !pvg_json_get(bundle, "mediaType")) {
		PVG_AUTO(json_object) envelope = NULL;
		if (!outline_read(&envelope, text, length, &envelope_shape, err) ||
		    !pvg_shape_check(envelope, &envelope_shape, err))
			return false;
		read_envelope(out, envelope);
		return true;
	}

	if (pvg_json_get(bundle, "dsseEnvelope") && !has_one_content(bundle, err))
		return false;
	if (!bundle_check(bundle, err) || !read_material(out->parts, bundle, text, length, err))
		return false;
	if (pvg_json_get(bundle, "dsseEnvelope"))
		read_envelope(out, pvg_json_get(bundle, "dsseEnvelope"));
	else
		read_message(out, pvg_json_get(bundle, "messageSignature"));
	return true;
}
