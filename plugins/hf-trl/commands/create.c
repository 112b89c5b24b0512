/* export.create.sft and export.create.grpo: assembles an export and puts it in the registry. */
#include "draft.h"
#include "hf-trl/format/handoff.h"
#include "hf-trl/format/shapes.h"
#include "operations.h"
#include "registry.h"
#include "resident.h"
#include "writer.h"
#include <provgate/formats/kiln.h>

#define MAX_EXPORTS 256

static bool add_model_files(const struct draft *draft, const resident *model, pvg_error **err)
{
	for (const struct handoff_file *file = handoff_files; file->path; file++) {
		const GString *content = g_hash_table_lookup(model->files, file->path);

		if (content &&
		    !writer_whole(draft->directory, file->path, content->str, content->len, err))
			return false;
	}
	return true;
}

/* The records within it are in their own order already, which pvg_kiln_ordered() does not know. */
static json_object *in_wire_order(json_object *manifest)
{
	json_object *ordered = pvg_kiln_ordered(manifest, &export_shape);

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
	pvg_json_set(draft->manifest, "data", json_object_get(draft->data));
	documents_set_digest(draft->context, draft->manifest, "export_sha256");
	if (!documents_check_export(draft->context, draft->manifest, err))
		return pvg_prefix(err, "the export would not verify: ");

	PVG_AUTO(json_object) ordered = in_wire_order(draft->manifest);
	g_autofree char *text = pvg_json_print(&length, ordered, PVG_JSON_PRETTY);
	return writer_whole(draft->directory, EXPORT_MANIFEST, text, length, err);
}

static bool check_capacity(const collection *registry, pvg_error **err)
{
	g_autoptr(GPtrArray) names = NULL;

	if (!collection_names(&names, registry, err))
		return false;
	if (names->len < MAX_EXPORTS)
		return true;
	pvg_error_set(err, PVG_EINVALID, "there are %d exports, which is the limit", MAX_EXPORTS);
	pvg_error_hint(err, "delete those that have been downloaded");
	return pvg_named(err, "hf_trl_export_capacity");
}

static bool add_sources(const struct draft *draft, const struct pvg_call *call, resident *model,
			pvg_error **err)
{
	return resident_hash(model, err) && draft_add_input_adapter(draft, call, err);
}

/* A rollout names the weights and the input adapter, so for GRPO those come before the rows. */
static bool fill(const struct draft *draft, const struct pvg_call *call, const collection *registry,
		 resident *model, pvg_error **err)
{
	bool sft = draft->request->sft;

	return (sft || add_sources(draft, call, model, err)) && draft_add_rows(draft, err) &&
	       check_capacity(registry, err) && (!sft || add_sources(draft, call, model, err)) &&
	       draft_add_split_manifest(draft, err) && add_model_files(draft, model, err) &&
	       add_manifest(draft, err);
}

static bool publish(const collection *registry, pvg_scratch *staged, const char *name,
		    pvg_error **err)
{
	PVG_AUTO_FD lock = -1;

	return pvg_scratch_sync(staged, err) && collection_lock(&lock, registry, false, err) &&
	       collection_check_free(registry, name, err) && check_capacity(registry, err) &&
	       collection_publish(registry, staged, name, err);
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
	PVG_AUTO(collection) registry = NULL;
	PVG_AUTO(resident) model = NULL;
	PVG_AUTO(pvg_scratch) scratch = NULL;
	PVG_AUTO(json_object) data = json_object_new_object();
	g_autofree char *staged = NULL;

	if (!request_read(&asked, call, sft, err) ||
	    !collection_open(&registry, &registry_kind, call, err) ||
	    !collection_check_free(registry, asked->name, err) ||
	    !resident_open(&model, call, true, err) || (sft && !check_template(model, err)))
		return false;
	if (!request_open_source(asked, call, err) ||
	    !collection_stage(&scratch, &staged, registry, asked->name, err) ||
	    !request_convert_source(asked, scratch->path, err))
		return name_fault(err, INVALID_REQUEST);

	const struct draft draft = { call->context, asked, staged, model->manifest, data };
	if (!fill(&draft, call, registry, model, err) ||
	    !publish(registry, scratch, asked->name, err))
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
