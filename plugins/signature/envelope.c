/* Reads the outer layers of a signature: the Sigstore bundle and its DSSE envelope. */
#include "oms.h"

#include <provgate/text.h>
#include <string.h>

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* GLib's decoder skips what it does not know, so two readers could see different payloads. */
static bool is_base64(json_object *value, pvg_error **err)
{
	const char *text = json_object_get_string(value);
	size_t length = json_object_get_string_len(value);
	size_t digits = strspn(text, BASE64), padding = strspn(text + digits, "=");
	return (length % 4 == 0 && padding <= 2 && digits + padding == length) ||
	       pvg_fail(err, PVG_EINVALID, "is not padded base64 on one line");
}

static bool has_one_mode(json_object *material, pvg_error **err)
{
	int modes = !!pvg_json_get(material, "publicKey") +
		    !!pvg_json_get(material, "certificate") +
		    !!pvg_json_get(material, "x509CertificateChain");
	return modes == 1 ||
	       pvg_fail(err, PVG_EINVALID,
			"must have exactly one of publicKey, x509CertificateChain and certificate");
}

static const struct pvg_field material_fields[] = {
	{ "certificate", PVG_ANY, .optional = true },
	{ "publicKey", .optional = true, OMS_OBJECT({ "hint", PVG_STRING, .optional = true }) },
	{ "x509CertificateChain", .optional = true,
	  OMS_OBJECT({ "certificates",
		       OMS_LIST(1, OMS_MAX_CERTIFICATES,
				{ "rawBytes", PVG_STRING, .max = 65536, .check = is_base64 }) }) },
	{ 0 },
};

static const struct pvg_field envelope_fields[] = {
	{ "payloadType", PVG_STRING, .one_of = PVG_WORDS(OMS_PAYLOAD_TYPE) },
	{ "payload", PVG_STRING, .check = is_base64 },
	{ "signatures", OMS_LIST(1, OMS_MAX_SIGNATURES,
				 { "sig", PVG_STRING, .min = 1, .max = 4096, .check = is_base64 },
				 { "keyid", PVG_STRING, .optional = true }) },
	{ 0 },
};

static const struct pvg_field bundle_shape = { OMS_OBJECT(
	{ "mediaType", PVG_STRING, .one_of = PVG_WORDS(OMS_MEDIA_TYPE) },
	{ "verificationMaterial", PVG_OBJECT, .open = true, .fields = material_fields,
	  .check = has_one_mode },
	{ "messageSignature", PVG_ANY, .optional = true },
	{ "dsseEnvelope", PVG_OBJECT, .open = true, .fields = envelope_fields }) };

GBytes *oms_decode(json_object *object, const char *member)
{
	size_t length;
	void *bytes = g_base64_decode(pvg_json_string(object, member), &length);
	return g_bytes_new_take(bytes, length);
}

bool oms_bundle_check(json_object *bundle, pvg_error **err)
{
	if (pvg_json_get(bundle, "messageSignature"))
		return pvg_fail(
			err, PVG_EINVALID,
			"is the signature of a blob, as `cosign sign-blob` writes, not of a "
			"model");
	return pvg_shape_check(bundle, &bundle_shape, err);
}

static bool read_bundle(json_object **out, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	g_autofree char *text = NULL;
	return pvg_file_view(&view, file, OMS_MAX_SIZE, err) &&
	       pvg_text_decode(&text, view->bytes, view->length, err) &&
	       oms_outline(out, text, strlen(text), &bundle_shape, err);
}

bool oms_envelope_read(oms_envelope **out, const pvg_file *file, pvg_error **err)
{
	PVG_AUTO(json_object) bundle = NULL;
	if (!read_bundle(&bundle, file, err) || !oms_bundle_check(bundle, err))
		return false;

	json_object *material = pvg_json_get(bundle, "verificationMaterial");
	const char *hint = pvg_json_string(material, "publicKey/hint");
	*out = g_new(oms_envelope, 1);
	**out = (oms_envelope){
		.signatures = json_object_get(pvg_json_get(bundle, "dsseEnvelope/signatures")),
		.certificates = json_object_get(
			pvg_json_get(material, "x509CertificateChain/certificates")),
		.hint = hint && *hint ? g_strdup(hint) : NULL,
		.keyless = pvg_json_get(material, "certificate") != NULL,
		.payload = oms_decode(bundle, "dsseEnvelope/payload"),
	};
	return true;
}

void oms_envelope_free(oms_envelope *envelope)
{
	if (!envelope)
		return;
	json_object_put(envelope->signatures);
	json_object_put(envelope->certificates);
	g_free(envelope->hint);
	g_bytes_unref(envelope->payload);
	g_free(envelope);
}
