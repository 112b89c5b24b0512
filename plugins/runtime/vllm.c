/* vLLM, which reads an adapter from a path and keeps any number of them, each under a name. */
#include "runtime.h"

#include <glib.h>
#include <math.h>
#include <provgate/formats/lora.h>
#include <provgate/json.h>
#include <provgate/shape.h>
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
	g_autofree char *path = remote_path(self, adapter->next.directory, err);
	int status;

	if (!path)
		return false;
	pvg_json_set_string(body, "lora_name", adapter->next.name);
	pvg_json_set_string(body, "lora_path", path);
	if (runtime_send(&status, NULL, self,
			 (struct http_request){ "/v1/load_lora_adapter", body }, &error))
		return true;

	/* A name that is taken is 400, like other faults. Only its path shows that it is ours. */
	json_object *loaded = status == 400 ? find_model(&models, self, adapter->next.name) : NULL;
	if (pvg_json_is(loaded, "root", path))
		return true;
	if (loaded)
		pvg_error_hint(&error, "it has `%s` from a path other than %s; unload that there",
			       adapter->next.name, path);
	else if (status)
		pvg_error_hint(&error, "%s", advice(status));
	return pvg_forward(err, &error);
}

static bool lacks(const runtime *self, const char *name)
{
	PVG_AUTO(json_object) models = NULL;

	return !find_model(&models, self, name) &&
	       json_object_is_type(pvg_json_get(models, "data"), json_type_array);
}

static bool unload(const runtime *self, const char *name, bool replaced, pvg_error **err)
{
	PVG_AUTO(json_object) body = json_object_new_object();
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
	if (lacks(self, name))
		return true;
	pvg_error_hint(&error, "check runtime_url, and that vLLM was started with "
			       "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1");
	return pvg_forward(err, &error);
}

static bool undo(const runtime *self, const struct handover *adapter)
{
	return unload(self, adapter->next.name, false, NULL);
}

/* The factor by which PEFT scales the modules that @key stands for in the patterns; with NULL,
 * the factor of all others. */
static double scale_of(json_object *config, const char *key)
{
	json_object *alpha = pvg_json_get(config, "lora_alpha"), *rank = pvg_json_get(config, "r");
	json_object *own = NULL;

	if (key && json_object_object_get_ex(pvg_json_get(config, "alpha_pattern"), key, &own))
		alpha = own;
	if (key && json_object_object_get_ex(pvg_json_get(config, "rank_pattern"), key, &own))
		rank = own;
	const double r = json_object_get_double(rank);
	return json_object_get_double(alpha) / (pvg_lora_sets(config, "use_rslora") ? sqrt(r) : r);
}

/* vLLM scales every module alike, which is right if the patterns give none another scale. */
static bool scales_alike(json_object *config, const char *pattern)
{
	const double usual = scale_of(config, NULL);

	if (!json_object_is_type(pvg_json_get(config, pattern), json_type_object))
		return false;
	json_object_object_foreach(pvg_json_get(config, pattern), key, value) {
		if (!value || !(fabs(scale_of(config, key) - usual) <= 1e-6 * fabs(usual)))
			return false;
	}
	return true;
}

/* vLLM reads a few options and drops the rest without a word (vllm/lora/peft_helper.py). */
static const char *misreads(json_object *config)
{
	PVG_AUTO(json_object) rest = json_object_new_object();

	json_object_object_foreach(config, key, value) {
		const bool is_pattern =
			g_str_equal(key, "alpha_pattern") || g_str_equal(key, "rank_pattern");
		/* It knows rsLoRA, and finds the parameters of experts by their tensors. */
		const bool is_known =
			g_strv_contains(PVG_WORDS("use_rslora", "target_parameters"), key);
		if (!is_known && !(is_pattern && scales_alike(config, key)))
			pvg_json_set(rest, key, json_object_get(value));
	}
	return g_intern_string(pvg_lora_variant(rest));
}

const struct driver vllm_driver = { "vllm", misreads, load, undo, unload, lacks };
