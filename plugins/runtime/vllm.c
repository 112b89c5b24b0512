/* vLLM, which reads an adapter from a path and keeps any number of them, each under a name. */
#include "runtime.h"

#include <glib.h>
#include <provgate/json.h>
#include <string.h>

/* @directory as vLLM's machine knows it. */
static char *remote_path(const runtime *self, const char *directory, pvg_error **err)
{
	const char *root = pvg_config_get(self->context, self->section, "runtime_root");
	const char *home = root ? pvg_context_home(self->context, NULL) : NULL;

	if (!root)
		return g_strdup(directory);
	if (home && g_str_has_prefix(directory, home) && directory[strlen(home)] == '/')
		return g_build_filename(root, directory + strlen(home), NULL);
	pvg_error_set(err, PVG_EIO, "runtime_root cannot apply: %s is outside the home", directory);
	return NULL;
}

/* The entry for @name in the list that *@models then holds; NULL if there is none. */
static json_object *find_model(json_object **models, const runtime *self, const char *name)
{
	if (!runtime_send(NULL, models, self, (struct http_request){ "/v1/models" }, NULL)) {
		json_object_put(pvg_steal(models));
		return NULL;
	}
	json_object *list = pvg_json_get(*models, "data");
	for (size_t i = 0; i < pvg_json_count(list); i++)
		if (pvg_json_is(pvg_json_at(list, i), "id", name))
			return pvg_json_at(list, i);
	return NULL;
}

static const char *advice(int status)
{
	switch (status) {
	case 401:
		return "name a file that holds vLLM's API key in runtime_token_file";
	case 404:
		return "start vLLM with VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 and --enable-lora; if "
		       "it sees the home under another path, set runtime_root";
	default:
		return "see vLLM's log; its --max-lora-rank must be at least the adapter's rank";
	}
}

static bool load(const runtime *self, const struct handover *adapter, pvg_error **err)
{
	PVG_AUTO(json_object) body = json_object_new_object();
	PVG_AUTO(json_object) models = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	g_autofree char *path = remote_path(self, adapter->directory, err);
	int status;

	if (!path)
		return false;
	pvg_json_set_string(body, "lora_name", adapter->name);
	pvg_json_set_string(body, "lora_path", path);
	if (runtime_send(&status, NULL, self,
			 (struct http_request){ "/v1/load_lora_adapter", body }, &error))
		return true;

	/* A name that is taken is 400, like other faults. Only its path shows that it is ours. */
	json_object *loaded = status == 400 ? find_model(&models, self, adapter->name) : NULL;
	if (pvg_json_is(loaded, "root", path))
		return true;
	if (loaded)
		pvg_error_hint(&error, "it has `%s` from a path other than %s; unload that there",
			       adapter->name, path);
	else if (status)
		pvg_error_hint(&error, "%s", advice(status));
	return pvg_forward(err, &error);
}

static bool unload(const runtime *self, const char *name, bool replaced, pvg_error **err)
{
	PVG_AUTO(json_object) body = json_object_new_object();
	PVG_AUTO(json_object) models = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	int status;

	pvg_json_set_string(body, "lora_name", name);
	if (runtime_send(&status, NULL, self,
			 (struct http_request){ "/v1/unload_lora_adapter", body }, &error))
		return true;
	if (status != 404)
		return pvg_forward(err, &error);
	/* 404 is a name that is not loaded, but also a vLLM that lacks the route, or a wrong URL.
	 * Only a list of models that lacks the name shows that it is gone. */
	const bool listed = find_model(&models, self, name) != NULL;
	if (!listed && json_object_is_type(pvg_json_get(models, "data"), json_type_array))
		return true;
	pvg_error_hint(&error, "check runtime_url, and that vLLM was started with "
			       "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1");
	return pvg_forward(err, &error);
}

const struct driver vllm_driver = { "vllm", load, unload };
