/* Builds the resident model's files and identity from its directory and the [server] settings. */
#include "resident.h"

#include <provgate.h>
#include <sys/utsname.h>

#include "adapter/directory/settings.h"
#include "hf-trl/format/documents.h"
#include "hf-trl/format/lines.h"
#include <provgate/formats/execution.h>
#include <provgate/formats/kiln.h>

#define GIVEN_MAX_SIZE (UINT64_C(16) << 20)

/* Takes @content over. */
static void add_file(resident *self, json_object *parent, const char *member, const char *name,
		     GString *content)
{
	pvg_digest digest = pvg_sha256(self->context, content->str, content->len);

	pvg_json_set(parent, member, documents_file_new(name, content->len, &digest));
	g_hash_table_insert(self->files, (char *)name, content);
}

static bool check_text(const char *text, size_t length, pvg_error **err)
{
	return (length > 0 && g_utf8_validate_len(text, length, NULL)) ||
	       pvg_fail(err, PVG_EINVALID, "must be UTF-8 text that is not empty");
}

static bool sort_model_config(GString *text, resident *self, pvg_error **err)
{
	PVG_AUTO(json_object) config = NULL;

	if (!pvg_json_parse(&config, text->str, text->len, PVG_JSON_BOM, err))
		return false;
	if (!json_object_is_type(config, json_type_object))
		return pvg_fail(err, PVG_EINVALID, "must be a JSON object");

	g_autofree char *sorted = pvg_json_print(NULL, config, PVG_JSON_SORTED);
	const char *dtype = pvg_json_string(config, "dtype");
	g_string_assign(text, sorted);
	self->dtype = g_ascii_strdown(dtype ? dtype : "unknown", -1);
	return true;
}

/* Adds the file that the setting @key names, or else the model directory's file @name. */
static bool add_given(resident *self, json_object *parent, const char *member, const char *name,
		      const char *key, pvg_error **err)
{
	g_autofree char *path = server_path(self->context, key);
	PVG_AUTO(pvg_view) view = NULL;
	g_autofree char *saved = NULL;

	if (!path)
		path = g_build_filename(self->directory, name, NULL);
	if (!pvg_view_open(&view, path, GIVEN_MAX_SIZE, err))
		return pvg_hint(err, "put %s in the model's directory, or set %s in [server]", name,
				key);
	if (!pvg_text_decode(&saved, view->bytes, view->length, err))
		return pvg_locate(err, path, 0);

	/* UTF-8 keeps its mark: an import compares the digest of these bytes with its export's. */
	g_autoptr(GString) text = g_string_new(saved);
	g_string_prepend_len(text, view->bytes, pvg_bom_length(view->bytes, view->length));
	if (!pvg_view_check(view, err) || !check_text(text->str, text->len, err) ||
	    (g_str_equal(name, MODEL_CONFIG) && !sort_model_config(text, self, err)))
		return pvg_locate(err, path, 0);
	add_file(self, parent, member, name, pvg_steal(&text));
	return true;
}

static bool add_tokenizer(resident *self, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(self->target, TOKENIZER);
	g_autoptr(GString) text = g_string_new(NULL);
	PVG_AUTO(pvg_view) view = NULL;
	struct pvg_vocabulary vocabulary;

	if (!file)
		return pvg_fail(err, PVG_EINVALID, "the base model lacks this file");
	if (!pvg_file_view(&view, file, PVG_TOKENIZER_MAX_SIZE, err) ||
	    !tokenizer_print(text, view->bytes, view->length, err) || !pvg_view_check(view, err) ||
	    !pvg_vocabulary_digest(&vocabulary, self->context, text->str, text->len, NULL, err))
		return false;
	pvg_json_set_digest(self->model, "tokenizer_vocab_sha256", &vocabulary.plain);
	add_file(self, self->model, "tokenizer", TOKENIZER, pvg_steal(&text));
	return true;
}

static bool add_chat_template(resident *self, pvg_error **err)
{
	g_autofree char *text = NULL;
	size_t length;

	if (!pvg_base_model_template(&text, &length, self->base, err))
		return false;
	if (!text)
		return pvg_fail(err, PVG_EINVALID,
				"is missing, and tokenizer_config.json has no chat_template");
	if (!check_text(text, length, err))
		return false;
	add_file(self, self->model, "chat_template", CHAT_TEMPLATE, g_string_new_len(text, length));
	return true;
}

/* Git on Windows checks a template out with CRLF. */
static bool is_line(const struct line *line, const char *text)
{
	size_t length = line->length - (line->length > 0 && line->text[line->length - 1] == '\r');

	return length == strlen(text) && memcmp(line->text, text, length) == 0;
}

/* Kiln's own renderer does not know TRL's two tags. */
static void add_native_template(resident *self)
{
	const GString *trl = g_hash_table_lookup(self->files, TRL_TEMPLATE);
	struct lines lines = { trl->str, trl->str + trl->len };
	GString *native = g_string_new(NULL);
	struct line line;

	while (lines_next(&line, &lines))
		if (!is_line(&line, "        {%- generation %}") &&
		    !is_line(&line, "        {%- endgeneration %}"))
			g_string_append_len(native, line.text, line.length + line.ended);
	add_file(self, self->model, "native_training_chat_template", NATIVE_TEMPLATE, native);
}

static bool locate_in(pvg_base_model *base, const char *name, pvg_error **err)
{
	g_autofree char *path = pvg_base_model_path(base, name);

	return pvg_locate(err, path, 0);
}

static bool add_model_files(resident *self, pvg_error **err)
{
	if (!add_given(self, self->model, "model_config", MODEL_CONFIG, "kiln_model_config", err))
		return false;
	if (!add_tokenizer(self, err))
		return locate_in(self->base, TOKENIZER, err);
	if (!add_chat_template(self, err))
		return locate_in(self->base, CHAT_TEMPLATE, err);
	if (!add_given(self, self->model, "trl_training_chat_template", TRL_TEMPLATE,
		       "training_chat_template", err))
		return false;
	add_native_template(self);
	return true;
}

static json_object *add_object(json_object *parent, const char *name)
{
	return pvg_json_set(parent, name, json_object_new_object());
}

static void set_digest_of(json_object *object, const char *name, pvg_context *context,
			  const char *text)
{
	pvg_digest digest = pvg_sha256(context, text, strlen(text));

	pvg_json_set_digest(object, name, &digest);
}

static bool describe_build(json_object *build, pvg_context *context, const char *machine,
			   pvg_error **err)
{
	g_autofree char *target = g_strconcat("linux-", machine, NULL);
	PVG_AUTO(pvg_view) program = NULL;

	if (!pvg_view_open(&program, "/proc/self/exe", UINT64_MAX, err))
		return pvg_recode(err, PVG_EIO);

	pvg_digest digest = pvg_sha256(context, program->bytes, program->length);
	pvg_json_set_string(build, "package_version", pvg_version());
	pvg_json_set_string(build, "target", target);
	pvg_json_set_digest(build, "executable_sha256", &digest);
	return true;
}

/* The record describes this process, which runs no model, and says so. */
static bool add_provenance(resident *self, pvg_error **err)
{
	PVG_AUTO(json_object) parts = json_object_new_object();
	json_object *backend = add_object(parts, "backend"), *record;
	json_object *precision = add_object(parts, "precision");
	json_object *kernels = add_object(parts, "kernels");
	json_object *configuration = add_object(parts, "configuration");
	pvg_digest settings = pvg_kiln_hash_json(self->context, self->manifest, PVG_JSON_SORTED);
	struct utsname system;

	uname(&system);
	g_autofree char *runtime =
		g_strjoin(" ", system.sysname, system.release, system.machine, NULL);
	pvg_json_set_string(backend, "name", "provgate");
	pvg_json_set_string(backend, "device", "none");
	set_digest_of(backend, "numerical_runtime_sha256", self->context, runtime);
	pvg_json_set(parts, "model", documents_model_digests(self->model));
	pvg_json_set_string(precision, "inference_dtype", self->dtype);
	pvg_json_set_string(precision, "training_policy", "external");
	pvg_json_set_string(add_object(kernels, "versions"), "provgate", pvg_version());
	pvg_json_set(kernels, "compiled_features", json_object_new_array());
	pvg_json_set_digest(configuration, "effective_server_config_sha256", &settings);
	set_digest_of(configuration, "effective_environment_sha256", self->context, "{}");
	if (!describe_build(add_object(parts, "build"), self->context, system.machine, err) ||
	    !pvg_execution_build(&record, self->context, parts, err))
		return false;
	pvg_json_set(self->manifest, "source_execution_provenance", record);
	return true;
}

static bool load_model(resident *self, pvg_error **err)
{
	if (!pvg_target_open(&self->target, self->context, self->directory, NULL, err) ||
	    !pvg_base_model_open(&self->base, self->target, err) || !add_model_files(self, err))
		return false;
	return !self->for_export || (add_given(self, self->manifest, "reference_script",
					       REFERENCE_SCRIPT, "train_script", err) &&
				     add_given(self, self->manifest, "environment_lock",
					       ENVIRONMENT_LOCK, "requirements_lock", err));
}

static bool check_settings(const char *directory, const char *id, pvg_error **err)
{
	if (directory && id && strlen(id) <= 512 && pvg_kiln_is_text(id, strlen(id)))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "%s",
		      !directory ? "no base model is configured"
		      : !id	 ? "the base model has no served_model_id"
				 : "served_model_id must be 1 to 512 bytes of plain, trimmed text");
	return pvg_hint(err, "set base_model_dir and served_model_id in [server], or give "
			     "--base-model and --served-model-id");
}

static void free_content(void *content)
{
	g_string_free(content, true);
}

static bool fail_unavailable(pvg_error **err)
{
	if ((*err)->code != PVG_EIO)
		pvg_error_recode(err, PVG_EUSAGE);
	return pvg_named(err, "hf_trl_unavailable");
}

bool resident_open(resident **out, const struct pvg_call *call, bool for_export, pvg_error **err)
{
	const char *given = pvg_json_string(call->input, "base_model");
	const char *id = pvg_json_string(call->input, "served_model_id");
	PVG_AUTO(resident) self = g_new(resident, 1);

	*self = (resident){
		.manifest = json_object_new_object(),
		.files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_content),
		.context = call->context,
		.for_export = for_export,
		.directory = given ? g_strdup(given) : server_path(call->context, "base_model_dir"),
	};
	id = id ? id : server_text(call->context, "served_model_id");
	self->model = add_object(self->manifest, "model");
	pvg_json_set_string(self->model, "served_model_id", id);
	if (!check_settings(self->directory, id, err) || !load_model(self, err))
		return fail_unavailable(err);
	*out = pvg_steal(&self);
	return true;
}

bool resident_hash(resident *self, pvg_error **err)
{
	json_object *shards;

	if (!pvg_base_model_manifest(&shards, self->base, err))
		return fail_unavailable(err);
	pvg_json_set(self->model, "base_weight_shard_manifest", shards);
	return !self->for_export || add_provenance(self, err) || fail_unavailable(err);
}

void resident_free(resident *self)
{
	if (!self)
		return;
	json_object_put(self->manifest);
	g_hash_table_unref(self->files);
	pvg_base_model_free(self->base);
	pvg_target_free(self->target);
	g_free(self->directory);
	g_free(self->dtype);
	g_free(self);
}
