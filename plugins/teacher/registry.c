/* Reads and replaces teachers.json. */
#include "registry.h"

#include <glib.h>
#include <provgate/document.h>
#include <string.h>

#include "identity.h"

#define REGISTRY_FILE "teachers.json"
#define MAX_REGISTRY_SIZE (16 << 20)

/* Old versions of Kiln let a client name the variable that holds a secret. */
#define LEGACY_MEMBER "api_key_env"

/* In Kiln's order. */
static const struct pvg_field spec_fields[] = {
	{ "alias", PVG_STRING },
	{ "kind", PVG_STRING, .one_of = PVG_WORDS("fixture", "local", "remote") },
	{ "provider", PVG_STRING, .optional = true,
	  .one_of = PVG_WORDS("vllm", "sglang", "llama_cpp", "open_router", "together", "fireworks",
			      "deep_infra", "tgi") },
	{ "model_id", PVG_STRING },
	{ "max_top_k", PVG_U64, .optional = true },
	{ "vocab_size", PVG_U64, .optional = true },
	{ "supports_full_vocab", PVG_BOOL, .optional = true },
	{ "tokenizer_hash", PVG_STRING, .optional = true },
	{ "identity", PVG_OBJECT, .optional = true },
	{ "url", PVG_STRING, .optional = true },
	{ "credential_id", PVG_STRING, .optional = true },
	{ "notes", PVG_STRING, .optional = true },
	{ "adapter", PVG_STRING, .optional = true },
	{ NULL },
};

json_object *registry_spec_new(json_object *members, json_object *identity)
{
	json_object *spec = json_object_new_object();
	for (const struct pvg_field *field = spec_fields; field->name; field++) {
		bool is_identity = !strcmp(field->name, "identity");
		json_object *value = is_identity ? identity : pvg_json_get(members, field->name);
		if (value || !(is_identity || !strcmp(field->name, "credential_id")))
			pvg_json_set(spec, field->name, json_object_get(value));
	}
	return spec;
}

static bool read_spec(json_object **out, json_object *stored, const char *alias, pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = spec_fields };
	PVG_AUTO(json_object) identity = NULL;
	if (!pvg_shape_check(stored, &shape, err))
		return false;
	if (!pvg_json_is(stored, "alias", alias))
		return pvg_fail(err, PVG_EINVALID, "`alias` differs from the entry's key");
	if (pvg_json_get(stored, "identity") &&
	    !identity_new(&identity, pvg_json_get(stored, "identity"), err))
		return pvg_prefix(err, "identity: ");
	*out = registry_spec_new(stored, identity);
	return true;
}

static int by_text(gconstpointer a, gconstpointer b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static json_object *sorted_by_key(json_object *object)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new();
	json_object_iter each;
	json_object_object_foreachC(object, each)
		g_ptr_array_add(keys, each.key);
	g_ptr_array_sort(keys, by_text);
	json_object *sorted = json_object_new_object();
	for (guint i = 0; i < keys->len; i++)
		pvg_json_set(sorted, keys->pdata[i],
			     json_object_get(json_object_object_get(object, keys->pdata[i])));
	return sorted;
}

static bool parse(json_object **out, bool *legacy, const pvg_text *text, pvg_error **err)
{
	PVG_AUTO(json_object) stored = NULL;
	if (!pvg_json_parse(&stored, text->bytes, text->length, 0, err) ||
	    !pvg_shape_check(stored, &(const struct pvg_field){ .type = PVG_OBJECT }, err))
		return false;
	PVG_AUTO(json_object) specs = json_object_new_object();
	json_object_object_foreach(stored, alias, value) {
		json_object *spec = NULL;
		if (json_object_object_get_ex(value, LEGACY_MEMBER, NULL)) {
			json_object_object_del(value, LEGACY_MEMBER);
			*legacy = true;
		}
		if (!read_spec(&spec, value, alias, err))
			return pvg_prefix(err, "teacher `%s`: ", alias);
		pvg_json_set(specs, alias, spec);
	}
	*out = sorted_by_key(specs);
	return true;
}

static bool load(json_object **out, bool *legacy, const adapter_dir *dir, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, REGISTRY_FILE, NULL);
	PVG_AUTO(pvg_text) text = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_text_open(&text, path, NULL, MAX_REGISTRY_SIZE, &error) &&
	    parse(out, legacy, text, &error))
		return true;
	if (error->code == PVG_ENOTFOUND && !g_file_test(path, G_FILE_TEST_IS_SYMLINK)) {
		*out = json_object_new_object();
		return true;
	}
	pvg_error_locate(&error, path, 0);
	pvg_error_hint(&error, "the registry was left as it is; repair it, or move it aside");
	pvg_error_name(&error, "internal_error");
	return pvg_forward(err, &error);
}

/* The caller holds the lock. */
static bool save(const adapter_dir *dir, json_object *specs, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, REGISTRY_FILE, NULL);
	PVG_AUTO(json_object) sorted = sorted_by_key(specs);
	size_t length = 0;
	g_autofree char *text = pvg_json_print(&length, sorted, PVG_JSON_PRETTY);
	if (length > MAX_REGISTRY_SIZE) {
		pvg_error_set(err, PVG_EUSAGE, "the registry would be larger than %d MiB",
			      MAX_REGISTRY_SIZE >> 20);
		pvg_error_hint(err, "delete teachers that are no longer used");
		return pvg_named(err, "teacher_registration_invalid");
	}
	return pvg_write_file(path, text, length, err) || pvg_named(err, "internal_error");
}

static bool load_locked(json_object **out, int *lock, const adapter_dir *dir, pvg_error **err)
{
	bool legacy = false;
	return adapter_dir_lock(lock, dir, false, err) && load(out, &legacy, dir, err);
}

bool registry_read(json_object **out, const adapter_dir *dir, pvg_error **err)
{
	bool legacy = false;
	if (!load(out, &legacy, dir, err))
		return false;
	/* A reader that may not write gets its answer all the same. */
	PVG_AUTO_FD lock = -1;
	PVG_AUTO(json_object) present = NULL;
	if (legacy && load_locked(&present, &lock, dir, NULL))
		save(dir, present, NULL);
	return true;
}

static bool check_known(json_object *specs, const char *alias, pvg_error **err)
{
	if (json_object_object_get(specs, alias))
		return true;
	pvg_error_set(err, PVG_ENOTFOUND, "no teacher has the alias `%s`", alias);
	pvg_error_hint(err, "list the teachers to see their aliases");
	return pvg_named(err, "teacher_not_found");
}

static bool check_free(json_object *specs, const char *alias, pvg_error **err)
{
	if (!json_object_object_get(specs, alias))
		return true;
	pvg_error_set(err, PVG_EEXISTS, "a teacher already has the alias `%s`", alias);
	pvg_error_hint(err, "an entry never changes: delete it, then register again");
	return pvg_named(err, "teacher_alias_exists");
}

bool registry_get(json_object **spec, const adapter_dir *dir, const char *alias, pvg_error **err)
{
	PVG_AUTO(json_object) specs = NULL;
	if (!registry_read(&specs, dir, err) || !check_known(specs, alias, err))
		return false;
	*spec = json_object_get(json_object_object_get(specs, alias));
	return true;
}

bool registry_check_free(const adapter_dir *dir, const char *alias, pvg_error **err)
{
	PVG_AUTO(json_object) specs = NULL;
	return registry_read(&specs, dir, err) && check_free(specs, alias, err);
}

bool registry_add(const adapter_dir *dir, json_object *spec, pvg_error **err)
{
	const char *alias = pvg_json_string(spec, "alias");
	PVG_AUTO_FD lock = -1;
	PVG_AUTO(json_object) specs = NULL;
	if (!load_locked(&specs, &lock, dir, err) || !check_free(specs, alias, err))
		return false;
	pvg_json_set(specs, alias, json_object_get(spec));
	return save(dir, specs, err);
}

bool registry_remove(const adapter_dir *dir, const char *alias, pvg_error **err)
{
	PVG_AUTO_FD lock = -1;
	PVG_AUTO(json_object) specs = NULL;
	if (!load_locked(&specs, &lock, dir, err) || !check_known(specs, alias, err))
		return false;
	json_object_object_del(specs, alias);
	return save(dir, specs, err);
}
