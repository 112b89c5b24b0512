/* export.envelope and export.import: the way back, from a completed run to an installed adapter. */
#include <unistd.h>

#include "adapter/directory/directory.h"
#include "adapter/directory/transfer.h"
#include "hf-trl/format/handoff.h"
#include "operations.h"
#include "registry.h"
#include "resident.h"
#include "writer.h"

#define ENVELOPE_SUFFIX ".kiln-hf-import"
#define ENVELOPE_SCRATCH "provgate-envelope-"
#define MAX_ENTRIES 32
#define MAX_UNPACKED (UINT64_C(4) << 30)
#define MAX_PACKED (UINT64_C(2) << 30)

static bool check_name(const char *name, pvg_error **err)
{
	if (!adapter_name_check(name, err))
		return false;
	if (is_simple_name(name, "._-"))
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"an import's name is a letter or digit, then up to 127 letters, digits, ., _ or -");
	return pvg_named(err, INVALID_IMPORT);
}

static bool copy_envelope(const handoff *run, const char *directory, pvg_error **err)
{
	for (const struct handoff_file *entry = handoff_files; entry->path; entry++) {
		PVG_AUTO(pvg_view) view = NULL;
		PVG_AUTO(writer) copy = NULL;

		if (!(entry->kinds & HANDOFF_ENVELOPE))
			continue;
		const pvg_file *file = handoff_find(run, entry->path, err);
		if (!file || !pvg_file_view(&view, file, entry->limit, err) ||
		    !writer_open(&copy, NULL, directory, entry->path, err) ||
		    !writer_store(copy, view->bytes, view->length, err))
			return false;
	}
	return true;
}

/* The copy is verified again, since that is what is sent. */
bool export_envelope(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "name");
	const char *path = pvg_json_string(call->input, "run");
	g_autofree const char **exclude = pvg_json_strings(call->input, "exclude");
	const struct pvg_target_options options = { sizeof options, exclude };
	PVG_AUTO(pvg_scratch) scratch = NULL;
	PVG_AUTO(pvg_target) source = NULL;
	PVG_AUTO(pvg_target) copy = NULL;
	PVG_AUTO(handoff) run = NULL;
	PVG_AUTO(handoff) envelope = NULL;

	pvg_scratch_sweep(g_get_tmp_dir(), ENVELOPE_SCRATCH);
	if (!check_name(name, err) ||
	    !pvg_target_open(&source, call->context, path, &options, err) ||
	    !handoff_verify(&run, source, HANDOFF_COMPLETED, err) ||
	    !pvg_scratch_new(&scratch, g_get_tmp_dir(), ENVELOPE_SCRATCH, err) ||
	    !copy_envelope(run, scratch->path, err) ||
	    !pvg_target_open(&copy, call->context, scratch->path, NULL, err) ||
	    !handoff_verify(&envelope, copy, HANDOFF_ENVELOPE, err) ||
	    !handoff_check_peft(envelope, err))
		return false;

	g_autofree char *top = g_strconcat(name, ENVELOPE_SUFFIX, NULL);
	return transfer_send(call, scratch->path, top, err);
}

static bool unpack(const struct pvg_call *call, const char *name, const char *directory,
		   pvg_error **err)
{
	g_autofree char *top = g_strconcat(name, ENVELOPE_SUFFIX, NULL);
	PVG_AUTO(json_object) input = json_object_new_object();
	json_object *limits = pvg_json_set(input, "file_limits", json_object_new_object());
	struct pvg_stream stream;
	PVG_AUTO_FD fd = -1;

	if (!transfer_open(&stream, &fd, call, "archive", "an envelope as a .tar.gz", err))
		return pvg_hint(err, "make one with: provgate export envelope RUN %s", name);
	for (const struct handoff_file *file = handoff_files; file->path; file++)
		if (file->kinds & HANDOFF_ENVELOPE)
			pvg_json_set_u64(limits, file->path, file->limit);
	pvg_json_set_string(input, "directory", directory);
	pvg_json_set_string(input, "top", top);
	pvg_json_set_bool(input, "strict", true);
	pvg_json_set_u64(input, "max_files", MAX_ENTRIES);
	pvg_json_set_u64(input, "max_bytes", MAX_UNPACKED);
	pvg_json_set_u64(input, "max_archive_bytes", MAX_PACKED);

	struct pvg_call inner = { sizeof inner, call->context, input, .in = &stream };
	if (!pvg_make_directory(directory, err) ||
	    !pvg_operation_run(&inner, "archive.extract", err))
		return false;
	json_object_put(inner.output);
	return true;
}

static bool check_model(const handoff *envelope, const resident *model, pvg_error **err)
{
	if (documents_same_model(pvg_json_get(model->manifest, "model"),
				 pvg_json_get(envelope->export, "model"), err))
		return true;
	pvg_error_prefix(err, "the adapter was trained for another model: ");
	pvg_error_hint(err, "import it where the exported model is configured");
	return pvg_named(err, "hf_trl_import_identity_mismatch");
}

/* Moves five files of the envelope to @to, adds the receipt, and gives the reply. */
static bool assemble(json_object **reply, const handoff *envelope, const char *name, const char *to,
		     pvg_error **err)
{
	static const char *const echoed[] = { "task", "export_sha256", "result_sha256",
					      "import_sha256", "used_exported_reference_script" };
	PVG_AUTO(json_object) receipt =
		documents_receipt_new(envelope->context, name, envelope->result, envelope->export);
	g_autofree char *pretty = pvg_json_print(NULL, receipt, PVG_JSON_PRETTY);
	g_autofree char *text = g_strconcat(pretty, "\n", NULL);
	uint64_t size = strlen(text), count = 1;

	for (const struct handoff_file *file = handoff_files; file->path; file++) {
		if (!(file->kinds & HANDOFF_IMPORTED) || !(file->kinds & HANDOFF_ENVELOPE))
			continue;
		g_autofree char *old =
			g_build_filename(pvg_target_name(envelope->target), file->path, NULL);
		g_autofree char *new = g_build_filename(to, file->path, NULL);
		if (rename(old, new) != 0)
			return pvg_fail(err, PVG_EIO, "cannot rename %s to %s: %m", old, new);
		size += pvg_target_find(envelope->target, file->path)->size;
		count++;
	}

	pvg_digest revision = documents_revision(envelope->context,
						 pvg_json_get(envelope->result, "output_adapter"));
	*reply = json_object_new_object();
	pvg_json_set_string(*reply, "status", "imported");
	pvg_json_set_string(*reply, "name", name);
	for (size_t i = 0; i < G_N_ELEMENTS(echoed); i++)
		pvg_json_set(*reply, echoed[i], json_object_get(pvg_json_get(receipt, echoed[i])));
	pvg_json_set_string(*reply, "content_revision", PVG_DIGEST_HEX(&revision));
	pvg_json_set_u64(*reply, "size_bytes", size);
	pvg_json_set_u64(*reply, "files", count);
	return writer_whole(to, IMPORT_RECEIPT, text, strlen(text), err);
}

static bool publish(const adapter_dir *adapters, const adapter_staging *staging, const char *name,
		    json_object *reply, pvg_error **err)
{
	PVG_AUTO(json_object) origin = json_object_new_object();

	pvg_json_set_string(origin, "kind", "import");
	pvg_json_set_string(origin, "import_sha256", pvg_json_string(reply, "import_sha256"));
	return adapter_dir_publish(adapters, staging, name, origin, err);
}

bool export_import(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "name");
	PVG_AUTO(adapter_dir) adapters = NULL;
	PVG_AUTO(resident) model = NULL;
	PVG_AUTO(adapter_staging) staging = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(handoff) envelope = NULL;
	PVG_AUTO(json_object) reply = NULL;

	if (!check_name(name, err) || !adapter_dir_open(&adapters, call, err) ||
	    !resident_open(&model, call, false, err) ||
	    !adapter_dir_check_free(adapters, name, err) ||
	    !adapter_dir_stage(&staging, adapters, ".hf-peft-import-", err))
		return false;

	g_autofree char *unpacked = g_build_filename(staging->scratch->path, "envelope", NULL);
	if (!unpack(call, name, unpacked, err) ||
	    !pvg_target_open(&target, call->context, unpacked, NULL, err) ||
	    !handoff_verify(&envelope, target, HANDOFF_ENVELOPE, err) ||
	    !resident_hash(model, err) || !check_model(envelope, model, err) ||
	    !handoff_check_peft(envelope, err))
		return name_fault(err, INVALID_IMPORT);
	if (!assemble(&reply, envelope, name, staging->path, err) ||
	    !publish(adapters, staging, name, reply, err))
		return false;
	call->output = pvg_steal(&reply);
	return true;
}
