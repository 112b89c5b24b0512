/* Install records: the fingerprint that an adapter was installed with, and where it came from. */
#include "adapter/directory/record.h"

#include <errno.h>
#include <glib.h>
#include <provgate/json.h>
#include <provgate/shape.h>
#include <unistd.h>

#include "adapter/format/records.h"

#define RECORDS ".provgate-installed"
#define RECORD_TYPE "provgate.install.v1"

static const struct pvg_field record_fields[] = {
	{ "type", PVG_STRING, .one_of = PVG_WORDS(RECORD_TYPE) },
	{ "fingerprint", PVG_DIGEST },
	{ 0 },
};

char *adapter_record_path(const adapter_dir *dir, const char *name)
{
	return g_build_filename(dir->path, RECORDS, name, NULL);
}

bool adapter_record_draft(const char *path, const char *name, const pvg_digest *tree,
			  json_object *origin, pvg_error **err)
{
	PVG_AUTO(json_object) record = json_object_new_object();
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format_iso8601(now);
	size_t length;

	pvg_json_set_string(record, "type", RECORD_TYPE);
	pvg_json_set_string(record, "name", name);
	pvg_json_set_digest(record, "fingerprint", tree);
	pvg_json_set_string(record, "installed_at", time);
	pvg_json_set(record, "origin", json_object_get(origin));
	g_autofree char *text = pvg_json_print(&length, record, PVG_JSON_PRETTY);
	return pvg_write_file(path, text, length, err);
}

bool adapter_record_remove(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *record = adapter_record_path(dir, name);
	g_autofree char *records = g_path_get_dirname(record);

	if (unlink(record))
		return errno == ENOENT || pvg_fail(err, PVG_EIO, "cannot remove %s: %m", record);
	rmdir(records); /* only succeeds after the last one */
	return true;
}

bool adapter_record_read(json_object **out, const adapter_dir *dir, const char *name,
			 pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = record_fields };
	g_autofree char *path = adapter_record_path(dir, name);
	PVG_AUTO(json_object) record = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(pvg_view) view = NULL;

	*out = NULL;
	if (!pvg_view_open(&view, path, RECORD_MAX_SIZE, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	if (!pvg_json_parse(&record, view->bytes, view->length, 0, err) ||
	    !pvg_shape_check(record, &shape, err)) {
		pvg_error_prefix(err, "the install record is damaged: ");
		pvg_error_hint(err, "delete the adapter and install it again");
		return pvg_locate(err, path, 0);
	}
	*out = pvg_steal(&record);
	return true;
}

/* A record covers every file, so it is evidence for some of them only if all are as they were. In
 * any other case @fingerprint stays, and the gate says what is wrong. */
static void leave_out(pvg_digest *fingerprint, pvg_context *context, const char *path,
		      const char *const *globs)
{
	g_autoptr(GArray) kept = g_array_new(false, false, sizeof(struct pvg_tree_entry));
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_tree) part = NULL;
	const pvg_tree *whole;
	size_t count, first = 0;

	if (!*globs || !pvg_target_open(&target, context, path, NULL, NULL))
		return;
	const pvg_file *const *files = pvg_target_files(&count, target);
	while (first < count && !pvg_path_excluded(files[first]->path, globs))
		first++;
	if (first == count || !pvg_target_tree(&whole, target, NULL) ||
	    !pvg_digest_equal(&whole->fingerprint, fingerprint))
		return;
	for (size_t i = 0; i < whole->count; i++)
		if (!pvg_path_excluded(whole->entries[i].path, globs))
			g_array_append_val(kept, whole->entries[i]);
	if (pvg_tree_new(&part, context, (void *)kept->data, kept->len, NULL))
		*fingerprint = part->fingerprint;
}

bool adapter_record_expect(pvg_digest *out, json_object *record, pvg_context *context,
			   const char *path, const pvg_policy *policy)
{
	if (pvg_json_get(record, "origin/conflict") || !pvg_json_digest(out, record, "fingerprint"))
		return false;
	leave_out(out, context, path, pvg_policy_exclude(policy));
	return true;
}

bool adapter_record_explain(json_object *record, pvg_error **err)
{
	const char *conflict = pvg_json_string(record, "origin/conflict");

	if (!conflict)
		return false;
	pvg_error_prefix(err, "nothing vouches for this merge, since %s; so ", conflict);
	return pvg_hint(err,
			"merge adapters of one base model; or, if this is meant, pin the result");
}
