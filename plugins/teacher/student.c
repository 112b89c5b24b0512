/* Compares teachers with the configured base model, and derives local teachers from it. */
#include "student.h"

#include <glib.h>
#include <inttypes.h>
#include <pthread.h>

#include "adapter/directory/settings.h"
#include "endpoint.h"
#include "identity.h"
#include <provgate/formats/base-model.h>
#include <provgate/formats/lora.h>

#define MAX_CONFIG_SIZE (16 << 20)

struct tokens {
	struct pvg_vocabulary vocabulary;
	uint64_t width;
};

struct student {
	pvg_context *context;
	char *directory; /* NULL if there is no student */
	/* Until it is read, each has neither a value nor a fault. */
	struct tokens tokens;
	json_object *base;
	pvg_error *tokens_fault, *base_fault;
};

/* A server lists teachers often, and hashing a tokenizer takes far less time than parsing it. */
static struct {
	pthread_mutex_t lock;
	pvg_digest sources;
	struct tokens tokens;
} last = { PTHREAD_MUTEX_INITIALIZER };

student *student_new(pvg_context *context)
{
	student *self = g_new(student, 1);
	*self = (student){ context, server_path(context, "base_model_dir") };
	return self;
}

void student_free(student *self)
{
	if (!self)
		return;
	g_free(self->directory);
	json_object_put(self->base);
	pvg_error_free(self->tokens_fault);
	pvg_error_free(self->base_fault);
	g_free(self);
}

static bool fail_again(const pvg_error *fault, pvg_error **err)
{
	g_autofree char *text = pvg_error_text(fault);
	pvg_error_set(err, fault->code, "%s", text);
	return fault->hint && pvg_hint(err, "%s", fault->hint);
}

/* A digest of the bytes of all the files that struct tokens comes from. */
static bool hash_sources(pvg_digest *out, const pvg_target *target, pvg_error **err)
{
	static const char *const names[] = { "tokenizer.json", "tokenizer_config.json",
					     "config.json" };
	pvg_digest digests[G_N_ELEMENTS(names)] = { 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const pvg_file *file = pvg_target_find(target, names[i]);
		if (file && !pvg_files_hash(&file, 1, err))
			return false;
		if (file)
			digests[i] = *pvg_file_digest(file);
	}
	*out = pvg_sha256(pvg_target_context(target), digests, sizeof digests);
	return true;
}

static bool read_tokens(student *self, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_base_model) model = NULL;
	pvg_digest sources;
	if (!pvg_target_open(&target, self->context, self->directory, NULL, err) ||
	    !hash_sources(&sources, target, err))
		return false;

	pthread_mutex_lock(&last.lock);
	struct tokens tokens = last.tokens;
	bool known = pvg_digest_equal(&sources, &last.sources) ||
		     (pvg_base_model_open(&model, target, err) &&
		      pvg_base_model_vocabulary(&tokens.vocabulary, model, err) &&
		      pvg_base_model_vocab_size(&tokens.width, model, err));
	if (known) {
		last.sources = sources;
		self->tokens = last.tokens = tokens;
	}
	pthread_mutex_unlock(&last.lock);
	return known;
}

uint64_t student_vocab_size(student *self)
{
	if (self->directory && !self->tokens.width && !self->tokens_fault)
		read_tokens(self, &self->tokens_fault);
	return self->tokens.width;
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

bool student_check_fit(student *self, json_object *identity, pvg_error **err)
{
	if (!self->directory)
		return true;
	if (!student_vocab_size(self)) {
		fail_again(self->tokens_fault, err);
		pvg_error_prefix(err, "cannot read the student model in `base_model_dir`: ");
		return pvg_named(err, "internal_error");
	}
	if (compare_tokens(&self->tokens, identity, err))
		return true;
	pvg_error_hint(err, "a teacher must give each token the id that its student does");
	return pvg_named(err, "teacher_identity_mismatch");
}

bool student_check_settings(const pvg_context *context, pvg_error **err)
{
	return server_check(context, err) &&
	       pvg_config_check(context, TEACHER_SECTION, PVG_WORDS("base_identity"), err);
}

static bool read_base(student *self, pvg_error **err)
{
	g_autofree char *path = pvg_config_path(self->context, TEACHER_SECTION, "base_identity");
	if (!path || !self->directory) {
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
	self->base = pvg_steal(&identity);
	return true;
}

json_object *student_base_identity(student *self, pvg_error **err)
{
	if (!self->base && (self->base_fault || !read_base(self, &self->base_fault)))
		fail_again(self->base_fault, err);
	return self->base;
}

static bool check_weights(const student *self, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_base_model) model = NULL;
	PVG_AUTO(json_object) manifest = NULL;
	if (!pvg_target_open(&target, self->context, self->directory, NULL, err) ||
	    !pvg_base_model_open(&model, target, err) ||
	    !pvg_base_model_manifest(&manifest, model, err))
		return false;
	pvg_digest claimed = identity_digest(self->base, "base_model_sha256"), actual;
	return (pvg_json_digest(&actual, manifest, "aggregate_sha256") &&
		pvg_digest_equal(&claimed, &actual)) ||
	       pvg_fail(err, PVG_EINVALID, "base_model_sha256 is %s, but the shards in %s have %s",
			PVG_DIGEST_HEX(&claimed), self->directory, PVG_DIGEST_HEX(&actual));
}

static bool describe_adapter(json_object *out, pvg_target *target, pvg_error **err)
{
	const pvg_file *config = pvg_target_find(target, PVG_ADAPTER_CONFIG);
	const pvg_file *weights = pvg_target_find(target, PVG_ADAPTER_WEIGHTS);
	if (!config || !weights)
		return pvg_fail(err, PVG_EINVALID, "there is no %s",
				config ? PVG_ADAPTER_WEIGHTS : PVG_ADAPTER_CONFIG);
	PVG_AUTO(json_object) settings = NULL;
	PVG_AUTO(pvg_safetensors) header = NULL;
	if (!pvg_file_json(&settings, config, MAX_CONFIG_SIZE,
			   PVG_JSON_BOM | PVG_JSON_LAST_WINS | PVG_JSON_BOUNDED, err))
		return false;
	if (!json_object_is_type(settings, json_type_object))
		return pvg_fail(err, PVG_EINVALID, PVG_ADAPTER_CONFIG " is not a JSON object");
	if (!pvg_safetensors_read(&header, weights, err) ||
	    !pvg_files_hash((const pvg_file *[]){ config, weights }, 2, err))
		return false;
	pvg_digest digest = pvg_lora_weights_identity(pvg_target_context(target),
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

bool student_local_identity(json_object **out, student *self, const adapter_dir *dir,
			    const char *adapter, pvg_error **err)
{
	json_object *base = student_base_identity(self, err);
	if (!base)
		return false;
	if (!student_check_fit(self, base, err) || !check_weights(self, err))
		return pvg_prefix(err, "`base_identity` does not describe `base_model_dir`: ");
	if (!adapter)
		return identity_with_adapter(out, base, NULL, err);
	return add_adapter(out, dir, base, adapter, err) ||
	       pvg_prefix(err, "adapter `%s`: ", adapter);
}
