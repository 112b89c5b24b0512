/* The verifiers `signature.digests` and `signature.signer`. The cryptography is behind an operation
 * of commands-sign.so, so that libcrypto is loaded only when a policy names a signer. */
#include "match.h"

#include <inttypes.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>

static bool claim_digests(pvg_check *check, pvg_error **err)
{
	match *found;
	if (!match_load(&found, check, err))
		return false;
	if (!found || found->foreign) {
		pvg_check_absent(check);
		return true;
	}
	return match_claim(found, check, err);
}

static bool names_signers(json_object *options)
{
	return pvg_json_get(options, "keys") || pvg_json_get(options, "roots");
}

static uint64_t threshold_of(json_object *options)
{
	uint64_t threshold;
	return pvg_json_u64(&threshold, options, "threshold") ? threshold : 1;
}

/* @envelope may be NULL, to read the keys and roots alone. */
static bool find_signers(json_object **out, pvg_context *context, json_object *options,
			 const oms_envelope *envelope, pvg_error **err)
{
	/* Threads share the policy, and json-c's reference counts are not atomic. */
	g_autofree char *trust = pvg_json_print(NULL, options, 0);
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "trust", trust);
	if (envelope) {
		size_t length;
		const char *payload = g_bytes_get_data(envelope->payload, &length);
		pvg_json_set(input, "payload", json_object_new_string_len(payload, (int)length));
		pvg_json_set(input, "signatures", json_object_get(envelope->signatures));
		pvg_json_set(input, "certificates", json_object_get(envelope->certificates));
		pvg_json_set_string(input, "hint", envelope->hint);
	}
	return pvg_operation_call(out, context, "sign.signers", input, err);
}

static bool check_signer_options(pvg_context *context, json_object *options, pvg_error **err)
{
	bool roots = pvg_json_get(options, "roots") != NULL;
	if (pvg_json_get(options, "subjects") && !roots)
		return pvg_fail(err, PVG_EUSAGE, "`subjects` means nothing without `roots`");
	if (!names_signers(options))
		return !pvg_json_get(options, "threshold") ||
		       pvg_fail(err, PVG_EUSAGE, "`threshold` needs `keys` or `roots`");

	PVG_AUTO(json_object) found = NULL;
	uint64_t keys = 0;
	if (!find_signers(&found, context, options, NULL, err))
		return false;
	if (!roots && pvg_json_u64(&keys, found, "distinct_keys") && threshold_of(options) > keys)
		return pvg_fail(err, PVG_EUSAGE,
				"`threshold` is %" PRIu64
				", but the number of distinct `keys` is %" PRIu64,
				threshold_of(options), keys);
	return true;
}

static bool refuse_signature(const char *message, const char *hint, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "%s", message);
	pvg_error_hint(err, "%s", hint);
	return pvg_locate(err, PVG_SIGNATURE_FILE, 0);
}

static void report_too_few(pvg_check *check, json_object *found, uint64_t have, uint64_t need)
{
	struct pvg_finding finding = { .path = PVG_SIGNATURE_FILE };
	json_object *rejected = pvg_json_get(found, "rejected");
	for (size_t i = 0; i < pvg_json_count(rejected); i++)
		pvg_check_report(check, &finding, "%s",
				 pvg_json_string(pvg_json_at(rejected, i), ""));

	finding.hint = "have a trusted signer run `provgate sign`, or correct the keys and roots";
	if (need == 1)
		pvg_check_report(check, &finding, "has no signature by a trusted signer");
	else
		pvg_check_report(check, &finding,
				 "is signed by %" PRIu64 " of the %" PRIu64
				 " distinct trusted signers that the threshold requires",
				 have, need);
}

static bool claim_trusted(pvg_check *check, match *files, pvg_error **err)
{
	const char *ask = "have a trusted signer run `provgate sign`";
	if (!files)
		return refuse_signature("is missing, but a signer is required", ask, err);
	if (files->foreign)
		return refuse_signature("is not the signature of this file alone",
					"verify the directory that it signs", err);
	const oms_envelope *envelope = files->signature->envelope;
	if (envelope->keyless)
		return refuse_signature("is a keyless Sigstore signature, which is unsupported: it "
					"needs Sigstore's trust root and transparency log",
					ask, err);

	json_object *options = pvg_check_options(check);
	PVG_AUTO(json_object) found = NULL;
	if (!find_signers(&found, pvg_check_context(check), options, envelope, err))
		return false;
	json_object *signers = pvg_json_get(found, "signers");
	if (pvg_json_count(signers) < threshold_of(options)) {
		report_too_few(check, found, pvg_json_count(signers), threshold_of(options));
		return true;
	}
	pvg_check_fact(check, "signature.signers", json_object_get(signers));
	/* These claims are its own, so a policy that turns signature.digests off loses nothing. */
	pvg_check_cover_exclusively(check);
	return match_claim(files, check, err);
}

static bool claim_signer(pvg_check *check, pvg_error **err)
{
	match *files = NULL;
	if (names_signers(pvg_check_options(check)))
		return match_load(&files, check, err) && claim_trusted(check, files, err);

	/* With nobody to trust, a faulty signature is for signature.digests to report. */
	PVG_AUTO(pvg_error) error = NULL;
	if (!match_load(&files, check, &error) && error->code != PVG_EINVALID)
		return pvg_forward(err, &error);
	if (!files || files->foreign) {
		pvg_check_absent(check);
		return true;
	}
	struct pvg_finding finding = {
		.path = PVG_SIGNATURE_FILE,
		.hint = "give --key or --root, or set `keys` or `roots` in the policy",
		.warning = !pvg_check_is_required(check),
	};
	pvg_check_report(check, &finding, "the signer was not checked, so anyone may have signed");
	return true;
}

static const struct pvg_verifier digests = {
	.size = sizeof digests,
	.id = "signature.digests",
	.description = "the files are exactly those that model.sig lists",
	.caveat =
		"the digests in model.sig name no author; only signature.signer checks who signed",
	.files = PVG_WORDS(PVG_SIGNATURE_FILE),
	.claim = claim_digests,
};

static const struct pvg_field text_shape = { .type = PVG_STRING, .min = 1 };

static const struct pvg_option *const signer_options[] = {
	&(const struct pvg_option){
		.field = { "keys", PVG_ARRAY, .optional = true, .min = 1, .each = &text_shape },
		.files = true,
		.flag = "key",
		.help = "require a signature by this public key (PEM); any one of several will do",
	},
	&(const struct pvg_option){
		.field = { "roots", PVG_ARRAY, .optional = true, .min = 1, .each = &text_shape },
		.files = true,
		.flag = "root",
		.help = "require a signer whose certificate leads to this root certificate (PEM)",
	},
	&(const struct pvg_option){
		.field = { "subjects", PVG_ARRAY, .optional = true, .min = 1, .each = &text_shape },
		.help = "the subjects, in RFC 2253 form, of which a signer's certificate needs one",
	},
	&(const struct pvg_option){
		.field = { "threshold", PVG_U64, .optional = true, .min = 1,
			   .max = OMS_MAX_SIGNATURES },
		.help = "how many distinct trusted signers must have signed (default 1)",
	},
	NULL,
};

/* It names no files, so that it also runs where the signature was deleted. */
static const struct pvg_verifier signer = {
	.size = sizeof signer,
	.id = "signature.signer",
	.description = "enough trusted signers signed these files",
	.caveat = "a signature does not show that its key is unrevoked, or that the model is the "
		  "latest",
	.options = signer_options,
	.check_options = check_signer_options,
	.claim = claim_signer,
};

PVG_PLUGIN(.description = "OpenSSF model signatures", .verifiers = PVG_VERIFIERS(&digests, &signer),
	   .evidence = PVG_WORDS(PVG_SIGNATURE_FILE));
