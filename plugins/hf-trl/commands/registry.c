/* export.list, export.show, export.download and export.delete. */
#include "registry.h"

#include "adapter/directory/transfer.h"
#include "hf-trl/format/handoff.h"
#include "operations.h"

const struct collection_kind registry_kind = { ".hf_trl_exports", EXPORT_SUFFIX, "export",
					       "hf_trl_export_not_found", "hf_trl_export_exists" };

bool is_simple_name(const char *name, const char *others)
{
	if (!name || !g_ascii_isalnum(*name) || strlen(name) > 128)
		return false;
	while (g_ascii_isalnum(*name) || (*name && strchr(others, *name)))
		name++;
	return !*name;
}

bool registry_check_name(const char *name, pvg_error **err)
{
	if (is_simple_name(name, "_-"))
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"an export's name is a letter or digit, then up to 127 letters, digits, _ or -");
	return pvg_named(err, INVALID_REQUEST);
}

json_object *registry_summary(const char *name, json_object *manifest)
{
	static const char *const members[][2] = {
		{ "task", "task" },
		{ "export_sha256", "export_sha256" },
		{ "source_name", "data/source_name" },
		{ "row_count", "data/row_count" },
		{ "ordered_corpus_sha256", "data/ordered_corpus_sha256" },
		{ "input_adapter", "input_adapter/name" },
	};
	g_autofree char *bundle = g_strconcat(name, EXPORT_SUFFIX, NULL);
	g_autofree char *url = g_strconcat("/v1/train/hf/exports/", name, "/download", NULL);
	json_object *summary = json_object_new_object();

	pvg_json_set_string(summary, "name", name);
	for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
		pvg_json_set(summary, members[i][0],
			     json_object_get(pvg_json_get(manifest, members[i][1])));
	pvg_json_set_string(summary, "bundle_filename", bundle);
	pvg_json_set_string(summary, "download_url", url);
	return summary;
}

/* Checks the manifest alone, or with @whole everything. */
static bool read_manifest(json_object **out, pvg_context *context, const collection *registry,
			  const char *name, bool whole, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(handoff) export = NULL;
	g_autofree char *path = collection_path(registry, name), *still = NULL;

	if (pvg_target_open(&target, context, path, NULL, &error) &&
	    (whole ? handoff_verify(&export, target, HANDOFF_EXPORT, &error)
		   : handoff_open(&export, target, &error))) {
		*out = json_object_get(export->export);
		return true;
	}
	/* It was never there, or was deleted while it was read. */
	if (!collection_find(&still, registry, name, err))
		return false;

	g_autofree char *cause = pvg_error_text(error);
	pvg_error_set(err, error->code == PVG_EIO ? PVG_EIO : PVG_EINVALID,
		      "the export \"%s\" does not verify: %s", name, cause);
	pvg_error_hint(err, "delete it and create it again");
	return pvg_named(err, EXPORT_FAILED);
}

static bool open_named(collection **registry, const char **name, const struct pvg_call *call,
		       pvg_error **err)
{
	*name = pvg_json_string(call->input, "name");
	return registry_check_name(*name, err) &&
	       collection_open(registry, &registry_kind, call, err);
}

bool export_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) output = json_object_new_object();
	json_object *data = pvg_json_set(output, "data", json_object_new_array());
	PVG_AUTO(collection) registry = NULL;
	g_autoptr(GPtrArray) names = NULL;
	PVG_AUTO_FD lock = -1;

	if (!collection_open(&registry, &registry_kind, call, err) ||
	    !collection_lock(&lock, registry, true, err) ||
	    !collection_names(&names, registry, err))
		return false;
	for (guint i = 0; i < names->len; i++) {
		PVG_AUTO(json_object) manifest = NULL;

		if (!registry_check_name(names->pdata[i], NULL))
			continue;
		if (!read_manifest(&manifest, call->context, registry, names->pdata[i], false, err))
			return false;
		pvg_json_append(data, registry_summary(names->pdata[i], manifest));
	}
	call->output = pvg_steal(&output);
	return true;
}

static void announce(struct pvg_call *call, json_object *manifest)
{
	if (call->head)
		pvg_json_set_string(call->head, "export_sha256",
				    pvg_json_string(manifest, "export_sha256"));
}

bool export_show(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(collection) registry = NULL;
	json_object *manifest;
	const char *name;

	if (!open_named(&registry, &name, call, err) ||
	    !read_manifest(&manifest, call->context, registry, name, true, err))
		return false;
	announce(call, manifest);
	call->output = json_object_new_object();
	pvg_json_set(call->output, "summary", registry_summary(name, manifest));
	pvg_json_set(call->output, "manifest", manifest);
	return true;
}

bool export_download(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) manifest = NULL;
	PVG_AUTO(collection) registry = NULL;
	const char *name;

	if (!open_named(&registry, &name, call, err) ||
	    !read_manifest(&manifest, call->context, registry, name, true, err))
		return false;
	announce(call, manifest);

	g_autofree char *path = collection_path(registry, name);
	g_autofree char *top = g_path_get_basename(path);
	return transfer_send(call, path, top, err) ||
	       ((*err)->code == PVG_ENOTFOUND && pvg_named(err, registry_kind.not_found));
}

/* HTTP wants the quotes of an entity tag; a shell would take them off. */
static bool read_if_match(pvg_digest *out, const struct pvg_call *call, pvg_error **err)
{
	const char *text = pvg_json_string(call->input, "if_match");
	size_t length = text ? strlen(text) : 0;
	bool quoted = length >= 2 && text[0] == '"' && text[length - 1] == '"';

	if (text && (quoted || !call->remote) &&
	    pvg_digest_parse(out, text + quoted, length - 2 * quoted))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "If-Match must be one \"sha256:…\" digest%s",
		      call->remote ? ", in quotes" : "");
	return pvg_named(err, INVALID_REQUEST);
}

static bool check_match(pvg_context *context, const collection *registry, const char *name,
			const pvg_digest *wanted, pvg_error **err)
{
	PVG_AUTO(json_object) manifest = NULL;

	if (!read_manifest(&manifest, context, registry, name, false, err))
		return false;
	if (pvg_json_is(manifest, "export_sha256", PVG_DIGEST_TEXT(wanted)))
		return true;
	pvg_error_set(err, PVG_EINVALID, "the export \"%s\" is %s, not %s", name,
		      pvg_json_string(manifest, "export_sha256"), PVG_DIGEST_TEXT(wanted));
	pvg_error_hint(err, "it is not the export that you saw; show it before you delete it");
	return pvg_named(err, "hf_trl_export_precondition_failed");
}

bool export_delete(struct pvg_call *call, pvg_error **err)
{
	bool conditional = pvg_json_get(call->input, "if_match") != NULL;
	PVG_AUTO(collection) registry = NULL;
	PVG_AUTO_FD lock = -1;
	pvg_digest wanted;
	const char *name;

	return open_named(&registry, &name, call, err) &&
	       (!conditional || read_if_match(&wanted, call, err)) &&
	       collection_lock(&lock, registry, false, err) &&
	       (!conditional || check_match(call->context, registry, name, &wanted, err)) &&
	       collection_remove(&call->output, registry, name, err);
}

bool export_prepare(struct pvg_call *call, pvg_error **err)
{
	static const struct collection_kind *const kinds[] = { &registry_kind, &dataset_kind };

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		PVG_AUTO(collection) entries = NULL;

		if (!collection_open(&entries, kinds[i], call, err))
			return false;
		collection_sweep(entries);
	}
	call->output = json_object_new_object();
	return true;
}
