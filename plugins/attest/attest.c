/* `provgate attest`: one decision of a slot's log, as a signed SLSA verification summary. */
#include <glib.h>
#include <provgate.h>
#include <string.h>

#define SUMMARY_TYPE "https://slsa.dev/verification_summary/v1"
#define OWN_URI "urn:provgate:"
#define MAX_SUBJECTS 1024 /* cosign refuses a statement with more */

static json_object *add_object(json_object *parent, const char *name)
{
	return pvg_json_set(parent, name, json_object_new_object());
}

static void add_subject(json_object *subjects, const char *name, const pvg_digest *digest)
{
	json_object *subject = pvg_json_append(subjects, json_object_new_object());
	pvg_json_set_string(subject, "name", name);
	pvg_json_set_string(add_object(subject, "digest"), "sha256", PVG_DIGEST_HEX(digest));
}

static int largest_first(const void *left, const void *right)
{
	const struct pvg_object *a = left, *b = right;
	return (a->size < b->size) - (a->size > b->size);
}

/* The files are subjects too, so that whoever holds only the weights can check them. */
static bool add_served_files(json_object *subjects, pvg_context *context, const pvg_digest *release,
			     pvg_error **err)
{
	const struct pvg_stored id = { *release };
	const struct pvg_stored_options options = { .size = sizeof options };
	PVG_AUTO(pvg_target) target = NULL;
	if (!pvg_target_open_stored(&target, context, &id, &options, err))
		return false;
	g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct pvg_object));
	struct pvg_object object;
	for (size_t i = 0; pvg_target_object(&object, target, i); i++)
		if (object.served && *object.place)
			g_array_append_val(files, object);
	g_array_sort(files, largest_first);
	for (size_t i = 0; i < files->len && pvg_json_count(subjects) < MAX_SUBJECTS; i++) {
		const struct pvg_object *file = &g_array_index(files, struct pvg_object, i);
		add_subject(subjects, file->place, &file->digest);
	}
	return true;
}

static json_object *summary_of(json_object *event, const pvg_digest *policy, bool passed,
			       json_object *input)
{
	json_object *summary = json_object_new_object();
	const char *id = pvg_json_string(input, "verifier_id");
	json_object *verifier = add_object(summary, "verifier");
	pvg_json_set_string(verifier, "id", id ? id : OWN_URI "gate");
	pvg_json_set_string(add_object(verifier, "version"), "provgate", pvg_version());
	pvg_json_set_string(summary, "timeVerified", pvg_json_string(event, "time"));

	const char *resource = pvg_json_string(input, "resource");
	g_autofree char *release_uri =
		g_strconcat(OWN_URI, pvg_json_string(event, "subject"), NULL);
	pvg_json_set_string(summary, "resourceUri", resource ? resource : release_uri);
	g_autofree char *policy_uri = g_strconcat(OWN_URI, PVG_DIGEST_TEXT(policy), NULL);
	json_object *described = add_object(summary, "policy");
	pvg_json_set_string(described, "uri", policy_uri);
	pvg_json_set_string(add_object(described, "digest"), "sha256", PVG_DIGEST_HEX(policy));

	pvg_json_set_string(summary, "verificationResult", passed ? "PASSED" : "FAILED");
	pvg_json_append(pvg_json_set(summary, "verifiedLevels", json_object_new_array()),
			json_object_new_string(passed ? "SLSA_BUILD_LEVEL_UNEVALUATED" : "FAILED"));
	pvg_json_set_string(summary, "slsaVersion", "1.0");

	/* SLSA lets a producer add members whose names are URIs. */
	json_object *logged = add_object(summary, OWN_URI "event");
	for (const char *const *name = PVG_WORDS("slot", "sequence", "action", "outcome", "actor",
						 "reason", "label", "report");
	     *name; name++)
		if (pvg_json_get(event, *name))
			pvg_json_set(logged, *name, json_object_get(pvg_json_get(event, *name)));
	return summary;
}

static bool statement_of(json_object *statement, const struct pvg_call *call, json_object *event,
			 pvg_error **err)
{
	pvg_digest release, policy;
	if (!pvg_json_digest(&release, event, "subject") ||
	    !pvg_json_digest(&policy, event, "policy")) {
		pvg_error_set(err, PVG_EUSAGE, "that event records no decision on a release");
		return pvg_hint(err, "`provgate audit log %s` lists the events",
				pvg_json_string(call->input, "slot"));
	}
	/* What went live by an override did not meet the policy. */
	bool passed = pvg_json_is(event, "outcome", "activated");
	pvg_json_set_string(statement, "_type", "https://in-toto.io/Statement/v1");
	json_object *subjects = pvg_json_set(statement, "subject", json_object_new_array());
	add_subject(subjects, PVG_DIGEST_TEXT(&release), &release);
	pvg_json_set_string(statement, "predicateType", SUMMARY_TYPE);
	pvg_json_set(statement, "predicate", summary_of(event, &policy, passed, call->input));
	/* After an override, what is served may differ from what the release lists. */
	return !passed || add_served_files(subjects, call->context, &release, err);
}

/* An input for another operation, with these members of the call's. */
static json_object *input_with(const struct pvg_call *call, const char *const *names)
{
	json_object *input = json_object_new_object();
	for (; *names; names++)
		if (pvg_json_get(call->input, *names))
			pvg_json_set(input, *names,
				     json_object_get(pvg_json_get(call->input, *names)));
	return input;
}

static bool check_uri(json_object *input, const char *name, pvg_error **err)
{
	const char *uri = pvg_json_string(input, name);
	if (uri && (!g_utf8_validate(uri, -1, NULL) || !g_uri_peek_scheme(uri)))
		return pvg_fail(err, PVG_EUSAGE,
				"`%s` is not a URI, such as https://example.com/gate", uri);
	return true;
}

/* Whoever trusts the summary would take it for a pass of today. */
static bool check_not_revoked(json_object *shown, pvg_error **err)
{
	json_object *revoked = pvg_json_get(shown, "revoked");
	if (!revoked)
		return true;
	const bool is_key = pvg_json_is(revoked, "kind", "key");
	pvg_error_set(err, PVG_EINVALID, "%s %s has since been revoked: %s",
		      is_key ? "the signer" : "the release", pvg_json_string(revoked, "subject"),
		      pvg_json_string(revoked, "reason") ?: "no reason given");
	pvg_error_hint(err, "activate %s, and attest that event",
		       is_key ? "the release again, with enough other signers" : "another release");
	return pvg_named(err, "revoked");
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) which = input_with(call, PVG_WORDS("slot", "sequence"));
	PVG_AUTO(json_object) shown = NULL;
	PVG_AUTO(json_object) statement = json_object_new_object();
	pvg_json_set_bool(which, "revocations", true);
	if (!check_uri(call->input, "verifier_id", err) ||
	    !check_uri(call->input, "resource", err) ||
	    !pvg_operation_call(&shown, call->context, "audit.show", which, err) ||
	    !check_not_revoked(shown, err) ||
	    !statement_of(statement, call, pvg_json_get(shown, "event"), err))
		return false;

	PVG_AUTO(json_object) signing =
		input_with(call, PVG_WORDS("key", "signer", "certificate", "chain"));
	g_autofree char *payload = pvg_json_print(NULL, statement, 0);
	pvg_json_set_string(signing, "statement", payload);
	PVG_AUTO(json_object) bundle = NULL;
	if (!pvg_operation_call(&bundle, call->context, "sign.statement", signing, err))
		return false;

	const char *path = pvg_json_string(call->input, "output");
	if (!path) {
		call->output = pvg_steal(&bundle);
		return true;
	}
	size_t length;
	g_autofree char *text = pvg_json_print(&length, bundle, 0);
	text[length] = '\n';
	return pvg_write_output(path, text, length + 1, err);
}

/* On one line, so that several can be appended to one file. */
static void print_bundle(const struct pvg_printer *printer, json_object *bundle)
{
	g_autofree char *text = pvg_json_print(NULL, bundle, PVG_JSON_SAFE);
	fprintf(printer->file, "%s\n", text);
}

static const struct pvg_operation attest = {
	.size = sizeof attest,
	.name = "attest",
	.summary = "Sign a slot's decision as a SLSA verification summary",
	.example = "provgate attest prod --key gate.pem --output prod.sigstore.json",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("slot", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "SLOT", .help = "the slot"),
		PVG_PARAMETER("sequence", PVG_COUNT, .positional = true, .metavar = "SEQUENCE",
			      .help = "the event's number; else the one that is live"),
		PVG_PARAMETER("key", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "the private key (PEM); with --signer, the public key"),
		PVG_PARAMETER("signer", PVG_TEXT, .local = true, .metavar = "COMMAND",
			      .help = "a shell command that holds the key, as for `sign`"),
		PVG_PARAMETER("certificate", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "the key's certificate (PEM)"),
		PVG_PARAMETER("chain", PVG_LIST, .local = true, .metavar = "FILE",
			      .help = "intermediate certificates (PEM)"),
		PVG_PARAMETER("verifier_id", PVG_TEXT, .metavar = "URI",
			      .help = "what the summary calls this gate"),
		PVG_PARAMETER("resource", PVG_TEXT, .metavar = "URI",
			      .help = "what the summary calls the model"),
		PVG_PARAMETER("output", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "write the Sigstore bundle here instead of printing it")),
	.formats = PVG_FORMATS({ "text", print_bundle }),
	.run = run,
};

PVG_PLUGIN(.description = "signs the gate's decisions", .operations = PVG_OPERATIONS(&attest));
