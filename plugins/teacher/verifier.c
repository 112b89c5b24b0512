/* verifier-teacher.so: a teacher's identity in its two forms, alone and against real files. */
#include <glib.h>
#include <inttypes.h>
#include <provgate/plugin.h>
#include <provgate/text.h>
#include <string.h>

#include "identity.h"
#include <provgate/formats/base-model.h>
#include <provgate/formats/kiln.h>
#include <provgate/formats/lora.h>

#define IDENTITY_FILE "teacher_identity.json"
#define FINGERPRINT_FILE "teacher_fingerprint.txt"
#define PICKLED_WEIGHTS "adapter_model.bin"

#define OTHER_FILES "check that this is the directory from which the teacher is served"

static bool parse_fingerprint_file(json_object **out, pvg_context *context, const pvg_view *view,
				   pvg_error **err)
{
	size_t length = view->length - (view->length && view->bytes[view->length - 1] == '\n');
	const char *trimmed = view->bytes;
	size_t trimmed_length = length;
	const char *fault = NULL;
	if (!g_utf8_validate_len(view->bytes, length, NULL))
		fault = "is not UTF-8 text";
	else if (pvg_bom_length(view->bytes, length))
		fault = "starts with a byte-order mark";
	else if (length && memchr(view->bytes, '\r', length))
		fault = "has a CR or CRLF line ending";
	else if (pvg_kiln_trim(&trimmed, &trimmed_length), trimmed_length != length)
		fault = "has white space or a blank line around the fingerprint";
	if (!fault)
		return identity_from_fingerprint(out, context, view->bytes, length, err);
	pvg_error_set(err, PVG_EINVALID, "the file %s", fault);
	return pvg_hint(err, "save the fingerprint alone, with at most one line feed after it");
}

static bool read_form(json_object **out, pvg_check *check, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	pvg_check_cover(check, path, PVG_EVIDENCE);
	if (!pvg_file_view(&view, pvg_target_find(pvg_check_target(check), path),
			   IDENTITY_MAX_FILE_SIZE, err))
		return false;
	bool parsed = strcmp(path, IDENTITY_FILE) == 0
			      ? identity_parse(out, view, err)
			      : parse_fingerprint_file(out, pvg_check_context(check), view, err);
	return parsed || pvg_locate(err, path, 0);
}

static void release_json(void *value)
{
	json_object_put(value);
}

/* The identity in @path, which is read once, so that all verifiers judge the same one. */
static json_object *load(pvg_check *check, const char *path, pvg_error **err)
{
	json_object *identity = pvg_check_kept(check, path);
	if (!identity && read_form(&identity, check, path, err))
		pvg_check_keep(check, path, identity, release_json);
	return identity;
}

static bool has_file(pvg_check *check, const char *path)
{
	return pvg_target_find(pvg_check_target(check), path);
}

static void publish(pvg_check *check, const char *path, json_object *identity)
{
	pvg_digest revision = identity_revision(pvg_check_context(check), identity);
	pvg_check_fact(check, "teacher.revision",
		       json_object_new_string(PVG_DIGEST_TEXT(&revision)));
	json_object_object_foreach(identity, member, value) {
		g_autofree char *fact = g_strconcat("teacher.", member, NULL);
		pvg_check_fact(check, fact, json_object_get(value));
	}
	pvg_check_cover(check, path, PVG_SELF_CHECKED);
}

static bool check_identity(pvg_check *check, pvg_error **err)
{
	json_object *identity = load(check, IDENTITY_FILE, err);
	if (identity)
		publish(check, IDENTITY_FILE, identity);
	return identity;
}

static bool check_fingerprint(pvg_check *check, pvg_error **err)
{
	json_object *identity = load(check, FINGERPRINT_FILE, err);
	if (!identity)
		return false;
	json_object *beside =
		has_file(check, IDENTITY_FILE) ? load(check, IDENTITY_FILE, err) : identity;
	if (!beside)
		return pvg_prefix(err, "cannot be compared with " FINGERPRINT_FILE ": ");
	json_object_object_foreach(identity, member, value) {
		json_object *other = pvg_json_get(beside, member);
		if (json_object_equal(value, other))
			continue;
		g_autofree char *expected = pvg_json_print(NULL, other, 0);
		g_autofree char *actual = pvg_json_print(NULL, value, 0);
		pvg_check_report(check,
				 &(struct pvg_finding){ .code = "records_differ",
							.path = FINGERPRINT_FILE,
							.expected = expected,
							.actual = actual,
							.hint = "take both from one teacher" },
				 "%s differs from that in " IDENTITY_FILE, member);
	}
	if (json_object_equal(identity, beside))
		publish(check, FINGERPRINT_FILE, identity);
	return true;
}

/* The form that is compared with real files. teacher.fingerprint sees that both agree. */
static const char *evidence_file(pvg_check *check)
{
	return has_file(check, IDENTITY_FILE) ? IDENTITY_FILE : FINGERPRINT_FILE;
}

static void report_mismatch(pvg_check *check, json_object *identity, const char *member,
			    const char *actual, const char *what)
{
	const struct pvg_finding finding = {
		.code = "other_model",
		.path = evidence_file(check),
		.expected = json_object_get_string(pvg_json_get(identity, member)),
		.actual = actual,
		.hint = OTHER_FILES,
	};
	pvg_check_report(check, &finding, "%s does not match %s", member, what);
}

static bool claim_base_model(pvg_check *check, pvg_error **err)
{
	pvg_base_model *model = NULL;
	if (!pvg_base_model_with(&model, check, err))
		return false;
	if (!model)
		return true;
	if (!load(check, evidence_file(check), err))
		return false;
	pvg_base_model_want(check, model, NULL);
	return true;
}

static bool check_base_model(pvg_check *check, pvg_error **err)
{
	json_object *identity = pvg_check_kept(check, evidence_file(check));
	pvg_digest aggregate = identity_digest(identity, "base_model_sha256");
	pvg_base_model *model = NULL;
	struct pvg_vocabulary vocabulary;
	uint64_t width = 0;
	if (!pvg_base_model_with(&model, check, err) ||
	    !pvg_base_model_compare(check, model, evidence_file(check), &aggregate, NULL, err) ||
	    !pvg_base_model_vocabulary(&vocabulary, model, err))
		return false;
	if (!identity_has_vocabulary(identity, &vocabulary))
		report_mismatch(check, identity, "tokenizer_vocab_sha256",
				PVG_DIGEST_HEX(&vocabulary.plain),
				"the vocabulary in the base model's tokenizer.json");
	if (!pvg_base_model_vocab_size(&width, model, err))
		return false;
	g_autofree char *actual = g_strdup_printf("%" PRIu64, width);
	if (width != identity_number(identity, "vocab_size"))
		report_mismatch(check, identity, "vocab_size", actual,
				"the width in the base model's config.json");
	return true;
}

/* The vLLM launcher also takes pickled weights, but never both kinds. */
static const pvg_file *adapter_weights(const pvg_target *adapter)
{
	const pvg_file *weights = pvg_target_find(adapter, PVG_ADAPTER_WEIGHTS);
	return weights ? weights : pvg_target_find(adapter, PICKLED_WEIGHTS);
}

static bool claim_adapter(pvg_check *check, pvg_error **err)
{
	const pvg_target *adapter = pvg_check_with(check, "adapter");
	if (!adapter) {
		pvg_check_absent(check);
		return true;
	}
	json_object *identity = load(check, evidence_file(check), err);
	if (!identity)
		return false;
	if (!pvg_json_get(identity, "adapter")) {
		pvg_error_set(
			err, PVG_EINVALID,
			"an adapter was given, but the identity is that of a bare base model");
		return pvg_locate(err, evidence_file(check), 0);
	}
	const pvg_file *config = pvg_target_find(adapter, PVG_ADAPTER_CONFIG);
	const pvg_file *weights = adapter_weights(adapter);
	if (!config || !weights)
		return pvg_fail(err, PVG_EINVALID, "the adapter %s has no %s",
				pvg_target_name(adapter),
				config ? PVG_ADAPTER_WEIGHTS : PVG_ADAPTER_CONFIG);
	if (pvg_target_find(adapter, PVG_ADAPTER_WEIGHTS) &&
	    pvg_target_find(adapter, PICKLED_WEIGHTS))
		return pvg_fail(err, PVG_EINVALID,
				"the adapter %s has both " PVG_ADAPTER_WEIGHTS
				" and " PICKLED_WEIGHTS ", and an identity covers only one",
				pvg_target_name(adapter));
	pvg_check_want(check, config, NULL);
	pvg_check_want(check, weights, NULL);
	return true;
}

static void compare_digest(pvg_check *check, json_object *identity, const char *member,
			   const pvg_digest *actual, const pvg_file *file)
{
	pvg_digest claimed = identity_digest(identity, member);
	g_autofree char *what = g_strconcat("the adapter's ", file->path, NULL);
	if (!pvg_digest_equal(&claimed, actual))
		report_mismatch(check, identity, member, PVG_DIGEST_HEX(actual), what);
}

static bool check_adapter(pvg_check *check, pvg_error **err)
{
	json_object *identity = pvg_check_kept(check, evidence_file(check));
	const pvg_target *adapter = pvg_check_with(check, "adapter");
	const pvg_file *config = pvg_target_find(adapter, PVG_ADAPTER_CONFIG);
	const pvg_file *weights = adapter_weights(adapter);
	pvg_digest actual = pvg_lora_file_identity(pvg_check_context(check), weights->path,
						   pvg_file_digest(weights), weights->size);
	compare_digest(check, identity, "adapter/weights_sha256", &actual, weights);
	compare_digest(check, identity, "adapter/config_sha256", pvg_file_digest(config), config);
	return true;
}

#define A_CLAIM "an identity is an unsigned claim: it does not show what a server really runs"

static const struct pvg_verifier identity_verifier = {
	.size = sizeof(struct pvg_verifier),
	.id = "teacher.identity",
	.description = "a teacher's identity is well formed",
	.caveat = A_CLAIM,
	.files = PVG_WORDS(IDENTITY_FILE),
	.check = check_identity,
};

static const struct pvg_verifier fingerprint_verifier = {
	.size = sizeof(struct pvg_verifier),
	.id = "teacher.fingerprint",
	.description = "a teacher's fingerprint holds a canonical identity and its digest",
	.caveat = A_CLAIM,
	.files = PVG_WORDS(FINGERPRINT_FILE),
	.check = check_fingerprint,
};

static const struct pvg_verifier base_model_verifier = {
	.size = sizeof(struct pvg_verifier),
	.id = "teacher.base-model",
	.description = "a teacher's weights, vocabulary and width are those of --with base-model",
	.caveat =
		"tokenizer_config_sha256 and inference_config_sha256 cannot be derived from files",
	.files = PVG_WORDS(IDENTITY_FILE, FINGERPRINT_FILE),
	.with = PVG_WORDS("base-model"),
	.claim = claim_base_model,
	.check = check_base_model,
};

static const struct pvg_verifier adapter_verifier = {
	.size = sizeof(struct pvg_verifier),
	.id = "teacher.adapter",
	.description = "a teacher's adapter is that of --with adapter",
	.files = PVG_WORDS(IDENTITY_FILE, FINGERPRINT_FILE),
	.with = PVG_WORDS("adapter"),
	.claim = claim_adapter,
	.check = check_adapter,
};

PVG_PLUGIN(.description = "teacher identities",
	   .verifiers = PVG_VERIFIERS(&identity_verifier, &fingerprint_verifier,
				      &base_model_verifier, &adapter_verifier));
