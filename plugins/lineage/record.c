/* `provgate lineage record`: a trainer's request or outcome becomes a line of the log. */
#include "commands.h"
#include "writer.h"
#include <provgate/io.h>

#include <provgate.h>
#include <string.h>

/* Which options go with which record. */
static const struct {
	const char *name, *with;
	bool required;
} options[] = {
	{ "kind", "request", true },   { "seed", "request", true },    { "base_model", "request" },
	{ "revision", "request" },     { "config_digest", "request" }, { "parent", "request" },
	{ "commit", "request" },       { "submitted_at", "request" },  { "final_loss", "outcome" },
	{ "elapsed_secs", "outcome" }, { "error", "outcome" },
};

/* The options that end up in the seal. */
static const struct {
	const char *name;
	enum seal_member member;
} sealed_options[] = {
	{ "base_model", BASE_ID },
	{ "revision", BASE_REVISION },
	{ "config_digest", BASE_CONFIG_DIGEST },
	{ "parent", PARENT_NAME },
};

static bool misuse(const char *option, const char *problem, pvg_error **err)
{
	g_autofree char *flag = g_strdelimit(g_strdup(option), "_", '-');

	return pvg_fail(err, PVG_EUSAGE, "--%s %s", flag, problem);
}

static bool check_options(json_object *input, pvg_error **err)
{
	const bool request = pvg_json_get(input, "request");

	if (request == !!pvg_json_get(input, "outcome"))
		return pvg_fail(err, PVG_EUSAGE, "give either --request FILE or --outcome STATUS");
	for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
		const bool given = pvg_json_get(input, options[i].name);
		const bool wanted = pvg_json_get(input, options[i].with);

		if (given && !wanted)
			return misuse(options[i].name,
				      request ? "goes with --outcome" : "goes with --request", err);
		if (!given && wanted && options[i].required)
			return misuse(options[i].name, "is needed with --request", err);
	}
	if (request)
		return pvg_json_is(input, "kind", "sft") || pvg_json_is(input, "kind", "grpo") ||
		       misuse("kind", "must be sft or grpo", err);
	return pvg_json_is(input, "outcome", "completed") ||
	       pvg_json_is(input, "outcome", "failed") ||
	       misuse("outcome", "must be completed or failed", err);
}

static void copy_text(json_object *to, const char *key, json_object *input, const char *option)
{
	if (pvg_json_get(input, option))
		pvg_json_set(to, key, json_object_get(pvg_json_get(input, option)));
}

/* A number that is not finite prints as null, as in Kiln. */
static bool copy_number(json_object *to, json_object *input, const char *option, pvg_error **err)
{
	const char *text = pvg_json_string(input, option);
	char *end;

	if (!text)
		return true;
	pvg_json_set(to, option, json_object_new_double(g_ascii_strtod(text, &end)));
	return (*text && !*end) || misuse(option, "must be a number", err);
}

static json_object *new_record(const char *type, json_object *input)
{
	json_object *record = json_object_new_object();

	pvg_json_set_string(record, "type", type);
	pvg_json_set(record, "request_id", json_object_get(pvg_json_get(input, "request_id")));
	return record;
}

static bool new_outcome(json_object **out, json_object *input, pvg_error **err)
{
	*out = new_record("outcome", input);
	copy_text(*out, "status", input, "outcome");
	if (!copy_number(*out, input, "final_loss", err) ||
	    !copy_number(*out, input, "elapsed_secs", err))
		return false;
	copy_text(*out, "error", input, "error");
	return true;
}

/* All of a request but its body, which is too large for an object. */
static json_object *new_request(json_object *input)
{
	g_autofree char *id = g_uuid_string_random();
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%f+00:00");
	g_autofree char *version = g_strconcat("provgate-", pvg_version(), NULL);
	json_object *request = new_record("request", input);

	if (!pvg_json_get(request, "request_id"))
		pvg_json_set_string(request, "request_id", id);
	copy_text(request, "kind", input, "kind");
	pvg_json_set(request, "request_body", NULL);
	copy_text(request, "seed", input, "seed");
	pvg_json_set_string(request, "kiln_commit", version);
	copy_text(request, "kiln_commit", input, "commit");
	pvg_json_set_string(request, "submitted_at", time);
	copy_text(request, "submitted_at", input, "submitted_at");
	return request;
}

static bool read_body(GString *body, const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	struct pvg_scanner scanner;

	if (!pvg_text_open(&text, pvg_json_string(call->input, "request"), call->in, UINT64_MAX,
			   err))
		return err && (*err)->code == PVG_EIO ? false : pvg_recode(err, PVG_EUSAGE);
	pvg_scanner_init(&scanner, text->bytes, text->length);
	return (pvg_scanner_canonicalize(&scanner, PVG_KILN, PVG_STRING_SINK(body), err) &&
		pvg_scanner_finish(&scanner, err) && pvg_text_check(text, err)) ||
	       pvg_locate(err, text->name, 0);
}

/* Puts the record around @line, which holds a request's body or nothing. Inside a string a quote
 * is escaped, so only the key itself can match the search. */
static void wrap(GString *line, json_object *record)
{
	static const char key[] = ",\"request_body\":";
	g_autofree char *text = pvg_json_print(NULL, record, 0);
	const char *body = strstr(text, key);

	if (body)
		g_string_prepend_len(line, text, body + strlen(key) - text);
	g_string_append(line, body ? body + strlen(key) + strlen("null") : text);
	g_string_append_c(line, '\n');
}

/* Kiln copies the parent's hash unchecked. A chain that is broken from the start is of no use. */
static bool link_parent(json_object *seal, const writer *self, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(self->root, name, NULL);
	const struct source source = source_of_directory(path, self->root, name);

	if (!is_sibling_name(&(struct text){ (char *)name, strlen(name) }) ||
	    strcmp(name, self->name) == 0)
		return misuse("parent", "must be the name of another directory beside the adapter",
			      err);
	PVG_AUTO(chain) parents = chain_collect(&source, SIZE_MAX);
	if (!chain_fault(parents))
		chain_check(parents, self->context);
	if (chain_fault(parents)) {
		link_explain(parents, chain_fault(parents), err);
		return pvg_prefix(err, "the parent's lineage does not verify: ");
	}
	json_object *parent = pvg_json_set(seal, "parent_lora", json_object_new_object());
	pvg_json_set_string(parent, "name", name);
	pvg_json_set(parent, "replay_hash", text_json(&parents->leaf->seal.texts[REPLAY_HASH]));
	return true;
}

static bool start_seal(writer *self, json_object *input, json_object *request, pvg_error **err)
{
	const char *parent = pvg_json_string(input, "parent");
	PVG_AUTO(json_object) seal = json_object_new_object();

	if (!pvg_json_get(input, "request"))
		return pvg_fail(err, PVG_ENOTFOUND, "%s is missing: record a request first",
				self->seal_path);
	if (!pvg_json_get(input, "base_model"))
		return misuse("base_model", "is needed with an adapter's first request", err);
	pvg_json_set_u64(seal, "schema_version", 1);
	pvg_json_set_string(seal, "adapter_name", self->name);

	json_object *base = pvg_json_set(seal, "base_model", json_object_new_object());
	copy_text(base, "id", input, "base_model");
	copy_text(base, "revision", input, "revision");
	copy_text(base, "config_digest", input, "config_digest");
	if (parent && !link_parent(seal, self, parent, err))
		return false;
	copy_text(seal, "kiln_commit", request, "kiln_commit");
	copy_text(seal, "created_at", request, "submitted_at");
	pvg_json_set_string(seal, "replay_hash", "");
	return writer_adopt(self, seal, err);
}

static bool check_against_seal(const writer *self, json_object *input, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sealed_options); i++) {
		const char *given = pvg_json_string(input, sealed_options[i].name);

		if (given && !text_equals(&self->seal.texts[sealed_options[i].member], given,
					  strlen(given))) {
			misuse(sealed_options[i].name,
			       "differs from what the adapter's lineage records", err);
			pvg_error_hint(err, "leave it out, or train into a new directory");
			return pvg_locate(err, self->seal_path,
					  self->seal.lines[sealed_options[i].member]);
		}
	}
	return true;
}

/* An outcome is the last request's unless it names another. */
static bool name_request(json_object *outcome, const struct log_summary *summary, pvg_error **err)
{
	if (pvg_json_get(outcome, "request_id"))
		return true;
	if (!summary->requests)
		return misuse("request_id", "is needed, since the log holds no request", err);

	g_autofree char *id = g_malloc(summary->last_id.length + 1);
	const struct text text = { id, pvg_token_decode(id, &summary->last_id) };
	pvg_json_set(outcome, "request_id", text_json(&text));
	return true;
}

static bool append_record(struct pvg_call *call, writer *self, json_object *record, GString *line,
			  pvg_error **err)
{
	pvg_digest sealed;

	if (!(self->has_seal ? check_against_seal(self, call->input, err)
			     : start_seal(self, call->input, record, err)) ||
	    !writer_check(self, pvg_json_true(call->input, "reseal"), err) ||
	    !name_request(record, &self->summary, err))
		return false;
	wrap(line, record);
	if (!writer_append(&sealed, self, line, pvg_json_is(record, "type", "request"), err))
		return false;
	call->output = json_object_new_object();
	copy_text(call->output, "recorded", record, "type");
	copy_text(call->output, "request_id", record, "request_id");
	pvg_json_set_string(call->output, "replay_hash", PVG_DIGEST_HEX(&sealed));
	return true;
}

/* Only a first request makes the directory, so that a mistyped name leaves nothing behind. */
static bool find_directory(const char *directory, json_object *input, pvg_error **err)
{
	if (g_file_test(directory, G_FILE_TEST_IS_DIR))
		return true;
	if (pvg_json_get(input, "base_model"))
		return pvg_make_directory(directory, err);
	pvg_error_set(err, PVG_EUSAGE, "there is no directory %s", directory);
	return pvg_hint(err, "start an adapter with --request and --base-model");
}

static bool run_record(struct pvg_call *call, pvg_error **err)
{
	const char *directory = pvg_json_string(call->input, "directory");
	g_autoptr(GString) line = g_string_new(NULL);
	PVG_AUTO(json_object) record = NULL;
	PVG_AUTO(writer) self = NULL;

	if (!check_options(call->input, err))
		return false;
	if (pvg_json_get(call->input, "request"))
		record = new_request(call->input);
	if (!(record ? read_body(line, call, err) : new_outcome(&record, call->input, err)))
		return false;
	return find_directory(directory, call->input, err) &&
	       writer_open(&self, call->context, directory, err) &&
	       append_record(call, self, record, line, err);
}

/* The id alone, for a script to pass to the outcome. */
static void print_id(const struct pvg_printer *printer, json_object *output)
{
	if (pvg_json_is(output, "recorded", "request"))
		pvg_print_line(printer, "%s",
			       json_object_get_string(pvg_json_get(output, "request_id")));
}

#define TEXT(name, word, text) PVG_PARAMETER(name, PVG_TEXT, .metavar = word, .help = text)

const struct pvg_operation lineage_record = {
	.size = sizeof lineage_record,
	.name = "lineage.record",
	.summary = "Append a training request or its outcome to an adapter's log, and reseal it",
	.example =
		"provgate lineage record adapters/my-lora --request job.json --kind sft --seed 7 "
		"--base-model Qwen/Qwen3.5-4B",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("directory", PVG_TEXT, .positional = true, .required = true,
			      .local = true, .metavar = "DIR",
			      .help = "the adapter's directory, made if need be"),
		PVG_PARAMETER("request", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "record a request with this JSON body; - is standard input"),
		TEXT("kind", "KIND", "of the request: sft or grpo"),
		PVG_PARAMETER("seed", PVG_COUNT, .metavar = "N",
			      .help = "the seed that training uses"),
		TEXT("base_model", "ID", "the base model; needed with the first request"),
		TEXT("revision", "TEXT", "the base model's revision"),
		TEXT("config_digest", "DIGEST", "the digest of the base model's configuration"),
		TEXT("parent", "NAME", "the adapter beside this one that training starts from"),
		TEXT("commit", "TEXT", "the trainer's version (default: provgate's)"),
		TEXT("submitted_at", "TIME", "when the request was made (default: now)"),
		TEXT("request_id", "ID",
		     "default: a new UUID, or for an outcome the last request's"),
		TEXT("outcome", "STATUS", "record an outcome: completed or failed"),
		TEXT("final_loss", "NUMBER", "the outcome's loss"),
		TEXT("elapsed_secs", "NUMBER", "how long training took"),
		TEXT("error", "TEXT", "why training failed"),
		PVG_PARAMETER("reseal", PVG_FLAG,
			      .help = "accept a log that does not match its seal")),
	.formats = PVG_FORMATS({ "text", print_id }),
	.run = run_record,
};
