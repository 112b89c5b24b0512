/* Compares teachers with the configured base model, and derives local teachers from it. */
#include "student.h"

#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/stat.h>

#include "common/base-model.h"
#include "common/lora.h"
#include "common/server.h"
#include "endpoint.h"
#include "identity.h"

#define MAX_CONFIG_SIZE (1 << 20)

struct tokens {
	struct vocabulary vocabulary;
	uint64_t width;
};

/* Every listing compares with the student, and a tokenizer has tens of megabytes. */
static struct {
	pthread_mutex_t lock;
	pvg_digest stamp;
	struct tokens tokens;
} last = { PTHREAD_MUTEX_INITIALIZER };

/* Changes whenever one of the files that struct tokens comes from does. */
static pvg_digest stamp_of(pvg_context *context, const char *directory)
{
	static const char *const names[] = { "tokenizer.json", "tokenizer_config.json",
					     "config.json" };
	g_autoptr(GString) text = g_string_new(directory);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *path = g_build_filename(directory, names[i], NULL);
		struct stat status = { 0 };
		stat(path, &status);
		g_string_append_printf(text, " %ju %jd %jd.%ld", (uintmax_t)status.st_ino,
				       (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
				       status.st_ctim.tv_nsec);
	}
	return pvg_sha256(context, text->str, text->len);
}

static bool read_tokens(struct tokens *out, pvg_context *context, const char *directory,
			pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(base_model) model = NULL;
	return pvg_target_open(&target, context, directory, NULL, err) &&
	       base_model_open(&model, target, err) &&
	       base_model_vocabulary(&out->vocabulary, model, err) &&
	       base_model_vocab_size(&out->width, model, err);
}

/* Leaves the width at 0 if there is no student. */
static bool student_tokens(struct tokens *out, pvg_context *context, pvg_error **err)
{
	*out = (struct tokens){ 0 };
	g_autofree char *directory = server_path(context, "base_model_dir");
	if (!directory)
		return true;
	pvg_digest stamp = stamp_of(context, directory);
	bool known = true;
	pthread_mutex_lock(&last.lock);
	if (pvg_digest_equal(&stamp, &last.stamp)) {
		*out = last.tokens;
	} else if ((known = read_tokens(out, context, directory, err))) {
		last.stamp = stamp;
		last.tokens = *out;
	}
	pthread_mutex_unlock(&last.lock);
	return known || pvg_prefix(err, "cannot read the student model in `base_model_dir`: ");
}

uint64_t student_vocab_size(pvg_context *context)
{
	struct tokens tokens;
	return student_tokens(&tokens, context, NULL) ? tokens.width : 0;
}

static bool compare_tokens(const struct tokens *tokens, json_object *identity, pvg_error **err)
{
	uint64_t width = identity_number(identity, "vocab_size");
	if (!identity_has_vocabulary(identity, &tokens->vocabulary))
		return pvg_fail(
			err, PVG_EINVALID,
			"the teacher's tokenizer_vocab_sha256 is %s, but the student's is %s",
			pvg_json_string(identity, "tokenizer_vocab_sha256"),
			PVG_DIGEST_HEX(&tokens->vocabulary.plain));
	return width == tokens->width ||
	       pvg_fail(err, PVG_EINVALID,
			"the teacher's vocab_size is %" PRIu64 ", but the student's is %" PRIu64,
			width, tokens->width);
}

bool student_check_fit(pvg_context *context, json_object *identity, pvg_error **err)
{
	struct tokens tokens;
	if (!student_tokens(&tokens, context, err))
		return pvg_named(err, "internal_error");
	if (!tokens.width || compare_tokens(&tokens, identity, err))
		return true;
	pvg_error_hint(err, "a teacher must give each token the id that its student does");
	return pvg_named(err, "teacher_identity_mismatch");
}

bool student_check_settings(const pvg_context *context, pvg_error **err)
{
	return server_check(context, err) &&
	       pvg_config_check(context, TEACHER_SECTION, PVG_WORDS("base_identity"), err);
}

bool student_base_identity(json_object **out, const pvg_context *context, pvg_error **err)
{
	g_autofree char *path = pvg_config_path(context, TEACHER_SECTION, "base_identity");
	if (!path || !server_text(context, "base_model_dir")) {
		pvg_error_set(err, PVG_EUSAGE,
			      "a local teacher needs a base identity, and none is configured");
		return pvg_hint(err, "set `base_identity` in [teacher] to a Kiln server's identity "
				     "file, and `base_model_dir` in [server] to its model");
	}
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) identity = NULL;
	if (!pvg_view_open(&view, path, IDENTITY_MAX_FILE_SIZE, err) ||
	    !identity_parse(&identity, view, err))
		return pvg_locate(err, path, 0);
	if (pvg_json_get(identity, "adapter"))
		return pvg_fail(err, PVG_EUSAGE, "%s: a base identity must have no adapter", path);
	*out = pvg_steal(&identity);
	return true;
}

static bool check_weights(pvg_context *context, json_object *base, pvg_error **err)
{
	g_autofree char *directory = server_path(context, "base_model_dir");
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(base_model) model = NULL;
	PVG_AUTO(json_object) manifest = NULL;
	if (!pvg_target_open(&target, context, directory, NULL, err) ||
	    !base_model_open(&model, target, err) || !base_model_manifest(&manifest, model, err))
		return false;
	pvg_digest claimed = identity_digest(base, "base_model_sha256"), actual;
	return (pvg_json_digest(&actual, manifest, "aggregate_sha256") &&
		pvg_digest_equal(&claimed, &actual)) ||
	       pvg_fail(err, PVG_EINVALID, "base_model_sha256 is %s, but the shards in %s have %s",
			PVG_DIGEST_HEX(&claimed), directory, PVG_DIGEST_HEX(&actual));
}

static bool describe_adapter(json_object *out, pvg_target *target, pvg_error **err)
{
	const pvg_file *config = pvg_target_find(target, ADAPTER_CONFIG);
	const pvg_file *weights = pvg_target_find(target, ADAPTER_WEIGHTS);
	if (!config || !weights)
		return pvg_fail(err, PVG_EINVALID, "there is no %s",
				config ? ADAPTER_WEIGHTS : ADAPTER_CONFIG);
	PVG_AUTO(json_object) settings = NULL;
	PVG_AUTO(safetensors) header = NULL;
	if (!pvg_file_json(&settings, config, MAX_CONFIG_SIZE, PVG_JSON_LAST_WINS, err))
		return false;
	if (!json_object_is_type(settings, json_type_object))
		return pvg_fail(err, PVG_EINVALID, ADAPTER_CONFIG " is not a JSON object");
	if (!safetensors_read(&header, weights, err) ||
	    !pvg_files_hash((const pvg_file *[]){ config, weights }, 2, err))
		return false;
	pvg_digest digest = lora_weights_identity(pvg_target_context(target),
						  pvg_file_digest(weights), weights->size);
	pvg_json_set_string(out, "weights_sha256", PVG_DIGEST_HEX(&digest));
	pvg_json_set_string(out, "config_sha256", PVG_DIGEST_HEX(pvg_file_digest(config)));
	return true;
}

static bool add_adapter(json_object **out, const adapter_dir *dir, json_object *base,
			const char *name, pvg_error **err)
{
	PVG_AUTO_FD lock = -1;
	g_autofree char *path = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(json_object) adapter = json_object_new_object();
	pvg_json_set_string(adapter, "name", name);
	return adapter_dir_lock(&lock, dir, true, err) && adapter_dir_find(&path, dir, name, err) &&
	       pvg_target_open(&target, dir->context, path, NULL, err) &&
	       describe_adapter(adapter, target, err) &&
	       identity_with_adapter(out, base, adapter, err);
}

bool student_local_identity(json_object **out, const adapter_dir *dir, json_object *base,
			    const char *adapter, pvg_error **err)
{
	if (!student_check_fit(dir->context, base, err) || !check_weights(dir->context, base, err))
		return pvg_prefix(err, "`base_identity` does not describe `base_model_dir`: ");
	if (!adapter)
		return identity_with_adapter(out, base, NULL, err);
	return add_adapter(out, dir, base, adapter, err) ||
	       pvg_prefix(err, "adapter `%s`: ", adapter);
}
