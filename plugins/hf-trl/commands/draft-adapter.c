/* Copies an installed adapter into a new export, to train on from. */
#include <provgate/json.h>

#include "adapter/directory/directory.h"
#include "draft.h"
#include "hf-trl/format/documents.h"
#include "writer.h"

#define MANIFEST_MAX_SIZE (UINT64_C(16) << 20)
#define COPY_STEP (128 << 10)

static bool check_no_link(const char *path, pvg_error **err)
{
	return !g_file_test(path, G_FILE_TEST_IS_SYMLINK) ||
	       pvg_fail(err, PVG_EINVALID, "%s is a symbolic link", path);
}

static bool check_name(const pvg_view *text, const char *name, pvg_error **err)
{
	PVG_AUTO(json_object) manifest = NULL;

	return pvg_json_parse(&manifest, text->bytes, text->length, PVG_JSON_BOUNDED, err) &&
	       (pvg_json_is(manifest, "adapter_name", name) ||
		pvg_fail(err, PVG_EINVALID, "its adapter_name is not \"%s\"", name));
}

/* Small pieces pass through the writer's buffer, so the bytes that are hashed are those that are
 * written, whatever happens to the adapter. */
static bool write_copy(writer *copy, const pvg_view *source, pvg_error **err)
{
	for (size_t at = 0; at < source->length; at += COPY_STEP) {
		row_put(copy->pending, source->bytes + at, MIN(source->length - at, COPY_STEP));
		if (!writer_spill(copy, err))
			return false;
	}
	return pvg_view_check(source, err);
}

static bool copy_file(const struct draft *draft, const char *adapter, const char *member,
		      const char *name, pvg_error **err)
{
	g_autofree char *from = g_build_filename(adapter, name, NULL);
	g_autofree char *path = g_build_filename(INPUT_ADAPTER, name, NULL);
	bool is_manifest = g_str_equal(name, PVG_ADAPTER_MANIFEST);
	PVG_AUTO(pvg_view) source = NULL;
	PVG_AUTO(writer) copy = NULL;

	if (!check_no_link(from, err))
		return false;
	if (is_manifest && !g_file_test(from, G_FILE_TEST_EXISTS))
		return true;
	return (pvg_view_open(&source, from, is_manifest ? MANIFEST_MAX_SIZE : UINT64_MAX, err) &&
		(!is_manifest || check_name(source, draft->request->input_adapter, err)) &&
		writer_open(&copy, draft->context, draft->directory, path, err) &&
		write_copy(copy, source, err) &&
		writer_declare(copy, pvg_json_get(draft->manifest, "input_adapter"), member,
			       err)) ||
	       pvg_locate(err, from, 0);
}

bool draft_add_input_adapter(const struct draft *draft, const struct pvg_call *call,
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
	    !adapter_dir_find(&adapter, adapters, name, err) || !check_no_link(adapter, err))
		return false;
	pvg_json_set_string(
		pvg_json_set(draft->manifest, "input_adapter", json_object_new_object()), "name",
		name);
	return pvg_make_directory(copy, err) &&
	       copy_file(draft, adapter, "config", PVG_ADAPTER_CONFIG, err) &&
	       copy_file(draft, adapter, "model", PVG_ADAPTER_WEIGHTS, err) &&
	       copy_file(draft, adapter, "kiln_manifest", PVG_ADAPTER_MANIFEST, err);
}
