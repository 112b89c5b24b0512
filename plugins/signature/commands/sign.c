/* `provgate sign`, and the entry of commands-sign.so. */
#include "sign.h"

#include <provgate/formats/base-model.h>
#include <provgate/plugin.h>
#include <string.h>

static bool run_sign(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(signer) who = NULL;
	if (!signer_load(&who, call->context, call->input, err))
		return false;
	bool stored = g_str_has_prefix(pvg_json_string(call->input, "target"), "sha256:");
	if (stored && pvg_json_count(pvg_json_get(call->input, "with")))
		return pvg_fail(err, PVG_EUSAGE, "--with is for a directory, not a fingerprint");
	if (!(stored ? sign_release(call, who, err) : sign_directory(call, who, err)))
		return false;
	g_autofree char *id = key_id(who->key);
	pvg_json_set_string(call->output, "key", id);
	return true;
}

static void print_count(const struct pvg_printer *printer, json_object *output, const char *verb)
{
	uint64_t count;
	if (pvg_json_u64(&count, output, verb) && count > 0)
		pvg_print_line(printer, "%s %u signature%s by others", verb, (unsigned int)count,
			       count == 1 ? "" : "s");
}

static void print_text(const struct pvg_printer *printer, json_object *output)
{
	const char *path = pvg_json_string(output, "signature");
	if (!printer->quiet) {
		pvg_print_line(printer, "signed %s in %s", pvg_json_string(output, "fingerprint"),
			       path ? path : "the store");
		print_count(printer, output, "kept");
	}
	print_count(printer, output, "dropped");
}

static const struct pvg_operation sign_operation = {
	.size = sizeof sign_operation,
	.name = "sign",
	.summary = "Sign a directory in model.sig, or a stored release in the store",
	.example = "provgate sign my-lora --key release.pem",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .local = true, .metavar = "TARGET",
			      .help = "a directory, one file, or a stored fingerprint"),
		SIGNER_PARAMETERS,
		PVG_PARAMETER("exclude", PVG_LIST, .metavar = "GLOB",
			      .help = "leave these files unsigned"),
		PVG_PARAMETER("policy", PVG_TEXT, .local = true, .metavar = "NAME|FILE",
			      .help = "also leave unsigned what this policy excludes"),
		PVG_BASE_MODEL_PARAMETER,
		PVG_PARAMETER("output", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "write the signature here, for `verify --signature`"),
		PVG_PARAMETER("replace", PVG_FLAG,
			      .help = "drop what others have signed, instead of joining them")),
	.formats = PVG_FORMATS({ "text", print_text }),
	.run = run_sign,
};

static bool run_statement(struct pvg_call *call, pvg_error **err)
{
	const char *text = pvg_json_string(call->input, "statement");
	g_autoptr(GBytes) payload = g_bytes_new_static(text, strlen(text));
	PVG_AUTO(signer) who = NULL;
	g_autoptr(GBytes) bundle = NULL;
	if (!signer_load(&who, call->context, call->input, err) ||
	    !compose_bundle(&bundle, who, payload, NULL, err))
		return false;
	if (!pvg_json_parse(&call->output, g_bytes_get_data(bundle, NULL), g_bytes_get_size(bundle),
			    0, err))
		return false;
	/* cosign reads a chain of certificates only in a bundle of an earlier version. */
	if (who->chain->len > 0)
		pvg_json_set_string(call->output, "mediaType", BUNDLE_TYPE "+json;version=0.2");
	return true;
}

static const struct pvg_operation statement_operation = {
	.size = sizeof statement_operation,
	.name = "sign.statement",
	.summary = "sign an in-toto statement, and give its Sigstore bundle",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("statement", PVG_TEXT, .required = true,
						   .local = true, .help = "the JSON text to sign"),
				     SIGNER_PARAMETERS),
	.run = run_statement,
};

PVG_PLUGIN(.description = "signs models, and checks signatures for signature.signer",
	   .operations = PVG_OPERATIONS(&sign_operation, &statement_operation, &signers_operation,
					&keys_operation));
