/* export.create.sft and export.create.grpo: assembles an export and puts it in the registry. */
#include "common/adapter-dir.h"
#include "common/kiln.h"
#include "draft.h"
#include "handoff.h"
#include "operations.h"
#include "registry.h"
#include "resident.h"
#include "shapes.h"

#define MAX_EXPORTS 256

static bool add_split_manifest(const struct draft *draft, pvg_error **err)
{
	size_t length;
	g_autofree char *text = pvg_json_print(&length, draft->request->split_manifest,
					       PVG_JSON_PRETTY | PVG_JSON_SORTED);
	pvg_digest digest = pvg_sha256(draft->context, text, length);

	pvg_json_set(draft->data, "split_manifest",
		     documents_file_new(SPLIT_MANIFEST, length, &digest));
	return file_write(draft->directory, SPLIT_MANIFEST, text, length, err);
}

static bool check_adapter_manifest(const pvg_view *text, const char *name, pvg_error **err)
{
	PVG_AUTO(json_object) manifest = NULL;

	return pvg_json_parse(&manifest, text->bytes, text->length, 0, err) &&
	       (pvg_json_is(manifest, "adapter_name", name) ||
		pvg_fail(err, PVG_EINVALID, "its adapter_name is not \"%s\"", name));
}

/* The copy is what is hashed, so the manifest is true whatever happens to the adapter. */
static bool copy_adapter_file(const struct draft *draft, const char *adapter, const char *member,
			      const char *name, pvg_error **err)
{
	g_autofree char *from = g_build_filename(adapter, name, NULL);
	g_autofree char *path = g_build_filename(INPUT_ADAPTER, name, NULL);
	g_autofree char *to = g_build_filename(draft->directory, path, NULL);
	bool is_manifest = g_str_equal(name, ADAPTER_MANIFEST);
	PVG_AUTO(pvg_view) source = NULL;
	PVG_AUTO(pvg_view) copy = NULL;

	if (g_file_test(from, G_FILE_TEST_IS_SYMLINK))
		return pvg_fail(err, PVG_EINVALID, "%s is a symbolic link", from);
	if (is_manifest && !g_file_test(from, G_FILE_TEST_EXISTS))
		return true;
	if (!pvg_view_open(&source, from, UINT64_MAX, err) ||
	    !file_write(draft->directory, path, source->bytes, source->length, err) ||
	    !pvg_view_check(source, err) || !pvg_view_open(&copy, to, UINT64_MAX, err))
		return pvg_locate(err, from, 0);
	if (is_manifest && !check_adapter_manifest(copy, draft->request->input_adapter, err))
		return pvg_locate(err, from, 0);

	pvg_digest digest = pvg_sha256(draft->context, copy->bytes, copy->length);
	pvg_json_set(pvg_json_get(draft->manifest, "input_adapter"), member,
		     documents_file_new(path, copy->length, &digest));
	return true;
}

static bool add_input_adapter(const struct draft *draft, const struct pvg_call *call,
			      pvg_error **err)
{
	g_autofree char *copy = g_build_filename(draft->directory, INPUT_ADAPTER, NULL);
	const char *name = draft->request->input_adapter;
	PVG_AUTO(adapter_dir) adapters = NULL;
	g_autofree char *adapter = NULL;
	PVG_AUTO_FD lock = -1;

	if (!name)
		return true;
	if (!adapter_dir_open(&adapters, call, err) ||
	    !adapter_dir_lock(&lock, adapters, true, err) ||
	    !adapter_dir_find(&adapter, adapters, name, err))
		return false;
	if (g_file_test(adapter, G_FILE_TEST_IS_SYMLINK))
		return pvg_fail(err, PVG_EINVALID, "%s is a symbolic link", adapter);
	pvg_json_set_string(
		pvg_json_set(draft->manifest, "input_adapter", json_object_new_object()), "name",
		name);
	return pvg_make_directory(copy, err) &&
	       copy_adapter_file(draft, adapter, "config", ADAPTER_CONFIG, err) &&
	       copy_adapter_file(draft, adapter, "model", ADAPTER_WEIGHTS, err) &&
	       copy_adapter_file(draft, adapter, "kiln_manifest", ADAPTER_MANIFEST, err) &&
	       pvg_sync_path(copy, err);
}

static bool add_model_files(const struct draft *draft, const resident *model, pvg_error **err)
{
	for (const struct handoff_file *file = handoff_files; file->path; file++) {
		const GString *content = g_hash_table_lookup(model->files, file->path);

		if (content &&
		    !file_write(draft->directory, file->path, content->str, content->len, err))
			return false;
	}
	return true;
}

/* The records within it are in their own order already, which kiln_wire() does not know. */
static json_object *in_wire_order(json_object *manifest)
{
	json_object *ordered = kiln_wire(manifest, &export_shape);

	pvg_json_set(ordered, "source_execution_provenance",
		     json_object_get(pvg_json_get(manifest, "source_execution_provenance")));
	pvg_json_set(pvg_json_get(ordered, "model"), "base_weight_shard_manifest",
		     json_object_get(pvg_json_get(manifest, "model/base_weight_shard_manifest")));
	return ordered;
}

/* The rows were checked, and the files hashed, as they were written. That leaves the manifest. */
static bool add_manifest(const struct draft *draft, pvg_error **err)
{
	size_t length;

	pvg_json_set_u64(draft->manifest, "schema_version", 1);
	pvg_json_set_string(draft->manifest, "manifest_type", EXPORT_TYPE);
	pvg_json_set_string(draft->manifest, "task", draft->request->sft ? "sft" : "grpo");
	documents_seal(draft->context, draft->manifest, "export_sha256");
	if (!documents_check_export(draft->context, draft->manifest, err))
		return pvg_prefix(err, "the export would not verify: ");

	PVG_AUTO(json_object) ordered = in_wire_order(draft->manifest);
	g_autofree char *text = pvg_json_print(&length, ordered, PVG_JSON_PRETTY);
	return file_write(draft->directory, EXPORT_MANIFEST, text, length, err);
}

static bool check_capacity(const shelf *registry, pvg_error **err)
{
	g_autoptr(GPtrArray) names = NULL;

	if (!shelf_names(&names, registry, err))
		return false;
	if (names->len < MAX_EXPORTS)
		return true;
	pvg_error_set(err, PVG_EINVALID, "there are %d exports, which is the limit", MAX_EXPORTS);
	pvg_error_hint(err, "delete those that have been downloaded");
	return pvg_named(err, "hf_trl_export_capacity");
}

/* A rollout names the input adapter, so for GRPO that comes before the rows. */
static bool fill(const struct draft *draft, const struct pvg_call *call, const shelf *registry,
		 const pvg_view *source, const char *path, pvg_error **err)
{
	bool sft = draft->request->sft;

	return (sft || add_input_adapter(draft, call, err)) &&
	       draft_add_rows(draft, source, path, err) && check_capacity(registry, err) &&
	       (!sft || add_input_adapter(draft, call, err)) &&
	       (!draft->request->split_manifest || add_split_manifest(draft, err)) &&
	       add_manifest(draft, err);
}

static bool publish(const shelf *registry, const char *staged, const char *name, pvg_error **err)
{
	PVG_AUTO_FD lock = -1;

	return shelf_lock(&lock, registry, false, err) && shelf_check_free(registry, name, err) &&
	       check_capacity(registry, err) && shelf_publish(registry, staged, name, err);
}

static bool check_template(const resident *model, pvg_error **err)
{
	const GString *template = g_hash_table_lookup(model->files, TRL_TEMPLATE);

	if (handoff_check_template(template->str, template->len, err))
		return true;
	pvg_error_recode(err, PVG_EUSAGE);
	return pvg_named(err, EXPORT_FAILED);
}

static bool create(struct pvg_call *call, bool sft, pvg_error **err)
{
	PVG_AUTO(request) asked = NULL;
	PVG_AUTO(shelf) registry = NULL;
	PVG_AUTO(resident) model = NULL;
	PVG_AUTO(pvg_view) source = NULL;
	PVG_AUTO(pvg_scratch) scratch = NULL;
	g_autofree char *path = NULL, *staged = NULL;

	if (!request_read(&asked, call, sft, err) ||
	    !shelf_open(&registry, &registry_kind, call, err) ||
	    !shelf_check_free(registry, asked->name, err) ||
	    !resident_open(&model, call, true, err) || (sft && !check_template(model, err)))
		return false;
	if (!request_open_source(&source, &path, asked, call, err))
		return name_fault(err, INVALID_REQUEST);
	if (!shelf_stage(&scratch, &staged, registry, asked->name, err))
		return false;

	struct draft draft = { call->context, asked, staged, model->manifest,
			       pvg_json_set(model->manifest, "data", json_object_new_object()) };
	if (!fill(&draft, call, registry, source, path, err) ||
	    !add_model_files(&draft, model, err) || !publish(registry, staged, asked->name, err))
		return name_fault(err, EXPORT_FAILED);
	call->output = registry_summary(asked->name, draft.manifest);
	/* The API's reply is closed, but at a terminal skipped rows must not go unsaid. */
	uint64_t rejected = 0;
	if (!call->remote && pvg_json_u64(&rejected, draft.data, "sft_selection/rows_rejected") &&
	    rejected > 0)
		pvg_json_set_u64(call->output, "rows_rejected", rejected);
	return true;
}

bool export_create_sft(struct pvg_call *call, pvg_error **err)
{
	return create(call, true, err);
}

bool export_create_grpo(struct pvg_call *call, pvg_error **err)
{
	return create(call, false, err);
}
