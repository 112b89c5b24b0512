/* Puts an input where a user's file would lie, and runs the product's own reader on it. Policies
 * and recipes are read but not applied, since they name other directories and buckets. */
#include <stdlib.h>
#include <zlib.h>

#include "bundle/recipe.h"
#include "fuzz.h"

#define SUBJECT "subject"

static pvg_context *context;
static pvg_policy *default_policy;

/* GLib 2.74 does not truncate a file that it rewrites in place, so the old one goes first. */
void fuzz_put(const char *path, const char *bytes, size_t length)
{
	remove(path);
	g_assert_true(g_file_set_contents_full(path, bytes, (gssize)length,
					       G_FILE_SET_CONTENTS_NONE, 0644, NULL));
}

/* Shortens *@length to the part before the first NUL, and returns the part after it. */
static struct pvg_span split(const char *bytes, size_t *length)
{
	const char *end = bytes + *length, *nul = memchr(bytes, '\0', *length);
	const char *rest = nul ? nul + 1 : end;
	*length = (nul ? nul : end) - bytes;
	return (struct pvg_span){ rest, end - rest };
}

/* Whatever an artifact holds, the gate passes or refuses it, and its report is JSON. */
static void judge(const char *name)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(json_object) result = NULL;
	PVG_AUTO(json_object) again = NULL;
	size_t length;

	if (!pvg_target_open(&target, context, name, NULL, &error)) {
		g_assert_true(pvg_error_status(error) == PVG_REFUSED);
		return;
	}
	g_assert_true(pvg_gate_run(&result, target, default_policy, NULL, &error));
	g_assert_true(pvg_report_status(result) <= PVG_REFUSED);
	g_autofree char *report = pvg_json_print(&length, result, PVG_JSON_SAFE);
	g_assert_true(pvg_json_parse(&again, report, length, 0, &error));
}

static void fuzz_file(const char *path, const char *bytes, size_t length)
{
	g_autofree char *name = g_strndup(path, strcspn(path, "/"));
	fuzz_put(path, bytes, length);
	judge(name);
}

static void fuzz_text(const char *path, const char *bytes, size_t length)
{
	fuzz_json(bytes, length);
}

static void fuzz_policy(const char *path, const char *bytes, size_t length)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	fuzz_put(path, bytes, length);
	g_assert_true(pvg_policy_load(&policy, context, path, &error) || error->code == PVG_EUSAGE);
}

static void fuzz_recipe(const char *path, const char *bytes, size_t length)
{
	PVG_AUTO(pvg_document) document = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	pvg_digest streamed, built;

	fuzz_put(path, bytes, length);
	if (!pvg_document_load(&document, path, &error)) {
		g_assert_true(error->code == PVG_EINVALID);
		return;
	}
	g_assert_true(pvg_document_check(document, &bundle_recipe, &error) ||
		      error->code == PVG_EINVALID);
	if (pvg_document_fingerprint(&streamed, context, path, NULL, NULL))
		g_assert_true(
			pvg_json_canonical(NULL, NULL, &built, context, document->root, NULL) &&
			pvg_digest_equal(&streamed, &built));
}

/* A header, a NUL and the data. An input that starts otherwise is the file itself. */
static void fuzz_safetensors(const char *path, const char *bytes, size_t length)
{
	g_autoptr(GString) file = g_string_new_len(bytes, (gssize)length);
	if (length && *bytes == '{') {
		const struct pvg_span data = split(bytes, &length);
		const uint64_t prefix = GUINT64_TO_LE(length);
		g_string_append_len(g_string_truncate(file, length), data.bytes, data.length);
		g_string_prepend_len(file, (const char *)&prefix, sizeof prefix);
	}
	fuzz_file(path, file->str, file->len);
}

/* No hints change a digest. */
static void fuzz_hints(const char *path, const char *bytes, size_t length)
{
	static pvg_digest truth;
	static bool known;
	PVG_AUTO(json_object) value = NULL;
	PVG_AUTO(pvg_target) target = NULL;

	if (known && !pvg_json_parse(&value, bytes, length, 0, NULL))
		return;
	g_assert_true(pvg_target_open(&target, context, SUBJECT, NULL, NULL));
	const pvg_file *file = pvg_target_find(target, path);
	pvg_file_offer_hints(file, pvg_hints_from_json(value));
	g_assert_true(pvg_files_hash(&file, 1, NULL));
	if (!known)
		truth = *pvg_file_digest(file);
	known = true;
	g_assert_true(pvg_digest_equal(pvg_file_digest(file), &truth));
}

/* The seal, a NUL and the log. */
static void fuzz_lineage(const char *path, const char *bytes, size_t length)
{
	const struct pvg_span log = split(bytes, &length);
	fuzz_put(SUBJECT "/replay.jsonl", log.bytes, log.length);
	fuzz_file(path, bytes, length);
}

/* An input that starts like an identity gets a true digest, to reach the rules behind that. */
static void fuzz_teacher(const char *path, const char *bytes, size_t length)
{
	if (!length || *bytes != '{') {
		fuzz_file(path, bytes, length);
		return;
	}
	const pvg_digest digest = pvg_sha256(context, bytes, length);
	g_autofree char *encoded = g_base64_encode((const guchar *)bytes, length);
	g_strdelimit(g_strdelimit(g_strdelimit(encoded, "+", '-'), "/", '_'), "=", '\0');
	g_autofree char *text =
		g_strconcat("kiln-teacher-v1.", encoded, ".", PVG_DIGEST_HEX(&digest), NULL);
	fuzz_file(path, text, strlen(text));
}

/* A bundle, a NUL and a statement, which takes the place of the word PAYLOAD. */
static void fuzz_signature(const char *path, const char *bytes, size_t length)
{
	const struct pvg_span statement = split(bytes, &length);
	g_autofree char *payload = g_base64_encode(statement.bytes, statement.length);
	g_autoptr(GString) bundle = g_string_new_len(bytes, (gssize)length);
	g_string_replace(bundle, "PAYLOAD", payload, 1);
	fuzz_file(path, bundle->str, bundle->len);
}

/* The seeds lay out a signed file, its bundle and a trusted root, and one of the last two is
 * replaced. Log entries and timestamps lie outside the signature, so changes to them get far. */
static void fuzz_keyless(const char *path, const char *bytes, size_t length)
{
	static const char request[] =
		"{\"targets\":[\"signed.dat\"],\"signature\":[\"bundle.json\"],"
		"\"trusted_root\":[\"root.json\"],\"identity\":[\"ana@example.com\"],"
		"\"issuer\":\"https://example.com\"}";
	PVG_AUTO(json_object) input = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	fuzz_put(path, bytes, length);
	g_assert_true(pvg_json_parse(&input, request, strlen(request), 0, NULL));
	struct pvg_call call = { .size = sizeof call, .context = context, .input = input };
	if (pvg_operation_run(&call, "verify", &error))
		g_assert_true(call.status <= PVG_REFUSED);
	else
		g_assert_true(error->code == PVG_EUSAGE && g_str_equal(path, "root.json"));
	json_object_put(call.output);
}

/* A tar. Each block that looks like a header gets its true checksum, to reach the rules behind
 * that. */
static char *with_true_checksums(const char *bytes, size_t length)
{
	enum { BLOCK = 512, SUM_AT = 148, SUM_SIZE = 8, MAGIC_AT = 257 };
	char *tar = g_memdup2(bytes, length);
	for (size_t at = 0; at + BLOCK <= length; at += BLOCK) {
		uint32_t sum = 0;
		if (memcmp(tar + at + MAGIC_AT, "ustar", 5) != 0)
			continue;
		memset(tar + at + SUM_AT, ' ', SUM_SIZE);
		for (size_t i = 0; i < BLOCK; i++)
			sum += (uint8_t)tar[at + i];
		g_snprintf(tar + at + SUM_AT, SUM_SIZE - 1, "%06o", sum);
	}
	return tar;
}

static void fuzz_archive(const char *path, const char *bytes, size_t length)
{
	g_autofree char *tar = with_true_checksums(bytes, length);
	gzFile file = gzopen(path, "wb0");
	g_assert_true(file && gzwrite(file, tar, length) == (int)length && gzclose(file) == Z_OK);
	judge(path);
}

static void fuzz_tar_layer(const char *path, const char *bytes, size_t length)
{
	g_autofree char *tar = with_true_checksums(bytes, length);
	fuzz_layer(context, length ? tar : "", length);
}

static const struct fuzz_target {
	const char *name;
	void (*run)(const char *path, const char *bytes, size_t length);
	const char *path;
} targets[] = {
	{ "json", fuzz_text },
	{ "policy", fuzz_policy, "./policy.yaml" },
	{ "config", fuzz_config, "provgate.ini" },
	{ "form", fuzz_form },
	{ "recipe", fuzz_recipe, "recipe.yaml" },
	{ "safetensors", fuzz_safetensors, SUBJECT "/adapter_model.safetensors" },
	{ "lock", fuzz_file, SUBJECT "/" PVG_LOCK_FILE },
	{ "hints", fuzz_hints, "large.bin" },
	{ "lineage", fuzz_lineage, SUBJECT "/lineage.json" },
	{ "teacher", fuzz_teacher, SUBJECT "/teacher_fingerprint.txt" },
	{ "signature", fuzz_signature, SUBJECT "/" PVG_SIGNATURE_FILE },
	{ "keyless", fuzz_keyless, "bundle.json" },
	{ "trusted_root", fuzz_keyless, "root.json" },
	{ "receipt", fuzz_file, SUBJECT "/train_receipt.json" },
	{ "rollouts", fuzz_file, SUBJECT "/train.jsonl" },
	{ "gguf", fuzz_file, SUBJECT "/m-00001-of-00002.gguf" },
	{ "onnx", fuzz_file, SUBJECT "/model.onnx" },
	{ "pickle", fuzz_file, SUBJECT "/model.keras" },
	{ "model_config", fuzz_file, SUBJECT "/config.json" },
	{ "model_index", fuzz_file, SUBJECT "/model.safetensors.index.json" },
	{ "model_tokenizer", fuzz_file, SUBJECT "/tokenizer.json" },
	{ "model_card", fuzz_file, SUBJECT "/README.md" },
	{ "manifest", fuzz_manifest },
	{ "layer", fuzz_tar_layer },
	{ "words", fuzz_words },
	{ "download", fuzz_file, SUBJECT "/.cache/huggingface/trees/" FUZZ_COMMIT ".json" },
	{ "archive", fuzz_archive, SUBJECT ".tar.gz" },
};

static const struct fuzz_target *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const struct pvg_context_options options = {
		.size = sizeof options, .jobs = 1, .config = "/dev/null", .no_cache = true
	};
	for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
		if (g_strcmp0(targets[i].name, getenv("PROVGATE_FUZZ")) == 0)
			chosen = &targets[i];
	g_assert_true(chosen);
	/* This loads the verifiers, whose coverage counts only if they are there from the start. */
	g_assert_true(pvg_context_new(&context, &options, NULL) &&
		      pvg_policy_load(&default_policy, context, "default", NULL));
	chosen->run(chosen->path, "", 0);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	chosen->run(chosen->path, length ? (const char *)bytes : "", length);
	return 0;
}
