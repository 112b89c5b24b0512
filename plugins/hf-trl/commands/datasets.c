/* export.dataset.*: named files of rows, from which SFT exports can be made. */
#include <inttypes.h>
#include <provgate/shape.h>
#include <sys/stat.h>

#include "adapter/directory/settings.h"
#include "adapter/directory/transfer.h"
#include "hf-trl/format/lines.h"
#include "jsonl.h"
#include "operations.h"
#include "registry.h"
#include "writer.h"
#include <provgate/formats/kiln.h>

#define DATA "data.jsonl"
#define MANIFEST "manifest.json"
#define INVALID_DATASET "dataset_invalid"
#define MANIFEST_MAX_SIZE (UINT64_C(16) << 20)
#define BUFFER_SIZE (256 << 10)

const struct collection_kind dataset_kind = { ".eval/datasets", "", "dataset", "dataset_not_found",
					      "dataset_exists" };

static bool check_name(const char *name, pvg_error **err)
{
	bool plain = name && *name && strlen(name) <= 255 && g_utf8_validate(name, -1, NULL) &&
		     !g_str_equal(name, ".") && !strpbrk(name, "/\\") && !strstr(name, "..");

	for (const char *at = name; plain && *at; at++)
		plain = !g_ascii_iscntrl(*at);
	if (!plain)
		pvg_error_set(err, PVG_EUSAGE,
			      "a dataset's name is 1 to 255 bytes, with no /, \\, .. or control "
			      "character");
	else if (collection_is_scratch(name))
		pvg_error_set(err, PVG_EUSAGE, "names like \"%s\" are kept for temporary files",
			      name);
	else
		return true;
	return pvg_named(err, INVALID_DATASET);
}

/* What an upload is to be called, and how it is read. */
typedef struct description {
	char *name;
	const char *format;
} description;

static void description_clear(description *self)
{
	g_free(self->name);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(description, description_clear)

static bool describe(description *out, json_object *input, pvg_error **err)
{
	static const char *const formats[][2] = {
		{ "sft_chat", "sft_chat" }, { "sft", "sft_chat" }, { "grpo_groups", "grpo_groups" },
		{ "grpo", "grpo_groups" },  { "raw", "raw" },
	};
	g_autofree char *format = pvg_kiln_trimmed(pvg_json_string(input, "format"));

	g_free(out->name);
	out->name = pvg_kiln_trimmed(pvg_json_string(input, "name"));
	out->format = pvg_json_get(input, "format") ? NULL : "sft_chat";
	for (size_t i = 0; format && i < G_N_ELEMENTS(formats); i++)
		if (g_str_equal(format, formats[i][0]))
			out->format = formats[i][1];
	if (!out->format) {
		pvg_error_set(err, PVG_EUSAGE,
			      "a dataset's format is sft_chat, grpo_groups or raw");
		return pvg_named(err, INVALID_DATASET);
	}
	return check_name(out->name, err);
}

/* Fails unless @incoming more bytes leave the datasets within their cap, and gives what is left. */
static bool check_room(uint64_t *room, pvg_context *context, const collection *datasets,
		       uint64_t incoming, pvg_error **err)
{
	g_autoptr(GPtrArray) names = NULL;
	uint64_t cap, used = 0;

	if (!server_number(&cap, context, "max_disk_bytes", err) ||
	    !collection_names(&names, datasets, err))
		return false;
	for (guint i = 0; i < names->len; i++) {
		g_autofree char *path =
			g_build_filename(datasets->path, names->pdata[i], DATA, NULL);
		struct stat status;

		if (stat(path, &status) == 0)
			used += status.st_size;
	}
	*room = cap - MIN(used, cap);
	if (incoming <= *room)
		return true;
	pvg_error_set(err, PVG_EIO,
		      "datasets take %" PRIu64
		      " bytes, and this one would pass the cap of %" PRIu64,
		      used, cap);
	pvg_error_hint(err, "delete datasets, or raise max_disk_bytes in [server]");
	return pvg_named(err, "adapter_disk_quota_exceeded");
}

static bool receive(const struct pvg_call *call, const collection *datasets, const char *directory,
		    pvg_error **err)
{
	g_autofree char *buffer = g_malloc(BUFFER_SIZE);
	PVG_AUTO(writer) file = NULL;
	struct pvg_stream stream;
	PVG_AUTO_FD from = -1;
	uint64_t room = 0;
	size_t got;

	if (!transfer_open(&stream, &from, call, "file", "the dataset's rows", err))
		return name_fault(err, INVALID_DATASET);
	if (!writer_open(&file, NULL, directory, DATA, err))
		return false;
	do {
		if (!stream.read(&got, stream.data, buffer, BUFFER_SIZE, err) ||
		    (file->size + got > room &&
		     !check_room(&room, call->context, datasets, file->size + got, err)) ||
		    !writer_store(file, buffer, got, err))
			return false;
	} while (got > 0);
	return true;
}

static uint64_t count_rows(const pvg_view *text)
{
	struct lines lines = { text->bytes, text->bytes + text->length };
	struct line line;
	uint64_t rows = 0;

	while (lines_next(&line, &lines)) {
		line_trim(&line);
		rows += line.length > 0;
	}
	return rows;
}

static bool finish(json_object **out, const description *dataset, json_object *input,
		   const char *directory, pvg_error **err)
{
	g_autofree char *path = g_build_filename(directory, DATA, NULL);
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%fZ");
	PVG_AUTO(pvg_view) text = NULL;
	size_t length;

	if (!pvg_view_open(&text, path, UINT64_MAX, err) ||
	    (!g_str_equal(dataset->format, "raw") &&
	     !jsonl_convert(&text, NULL, directory, DATA, true, err)))
		return name_fault(err, INVALID_DATASET);
	*out = json_object_new_object();
	pvg_json_set_string(*out, "name", dataset->name);
	pvg_json_set_string(*out, "format", dataset->format);
	pvg_json_set(*out, "description", json_object_get(pvg_json_get(input, "description")));
	pvg_json_set_u64(*out, "num_rows", count_rows(text));
	pvg_json_set_u64(*out, "size_bytes", text->length);
	pvg_json_set_string(*out, "created_at", time);
	pvg_json_set_string(*out, "updated_at", time);

	g_autofree char *manifest = pvg_json_print(&length, *out, PVG_JSON_PRETTY | PVG_JSON_SAFE);
	return writer_whole(directory, MANIFEST, manifest, length, err);
}

bool dataset_upload(struct pvg_call *call, pvg_error **err)
{
	g_auto(description) dataset = { NULL };
	PVG_AUTO(json_object) manifest = NULL;
	PVG_AUTO(pvg_scratch) scratch = NULL;
	PVG_AUTO(collection) datasets = NULL;
	g_autofree char *staged = NULL;
	PVG_AUTO_FD lock = -1;
	uint64_t size, room;

	if (!collection_open(&datasets, &dataset_kind, call, err))
		return false;
	/* In a form, the name and the format may follow the file. */
	if ((!call->remote || pvg_json_get(call->input, "name")) &&
	    (!describe(&dataset, call->input, err) ||
	     !collection_check_free(datasets, dataset.name, err)))
		return false;
	if (!collection_stage(&scratch, &staged, datasets, "upload", err) ||
	    !receive(call, datasets, staged, err) || !describe(&dataset, call->input, err) ||
	    !finish(&manifest, &dataset, call->input, staged, err) ||
	    !collection_lock(&lock, datasets, false, err) ||
	    !pvg_json_u64(&size, manifest, "size_bytes") ||
	    !check_room(&room, call->context, datasets, size, err) ||
	    !collection_publish(datasets, scratch, dataset.name, err))
		return false;
	call->output = pvg_steal(&manifest);
	return true;
}

static bool read_manifest(json_object **out, const char *directory, pvg_error **err)
{
	static const struct pvg_field fields[] = { { "name", PVG_STRING },
						   { "updated_at", PVG_STRING },
						   { NULL } };
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = fields };
	g_autofree char *path = g_build_filename(directory, MANIFEST, NULL);
	PVG_AUTO(pvg_view) text = NULL;

	if (pvg_view_open(&text, path, MANIFEST_MAX_SIZE, err) &&
	    pvg_json_parse(out, text->bytes, text->length, 0, err) &&
	    pvg_shape_check(*out, &shape, err))
		return true;
	pvg_error_hint(err, "delete the dataset and upload it again");
	pvg_error_locate(err, path, 0);
	return pvg_named(err, "internal_error");
}

static int newest_first(const void *left, const void *right)
{
	return g_strcmp0(pvg_json_string(*(json_object *const *)right, "updated_at"),
			 pvg_json_string(*(json_object *const *)left, "updated_at"));
}

bool dataset_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) output = json_object_new_object();
	json_object *list = pvg_json_set(output, "datasets", json_object_new_array());
	PVG_AUTO(collection) datasets = NULL;
	g_autoptr(GPtrArray) names = NULL;
	PVG_AUTO_FD lock = -1;

	if (!collection_open(&datasets, &dataset_kind, call, err) ||
	    !collection_lock(&lock, datasets, true, err) ||
	    !collection_names(&names, datasets, err))
		return false;
	for (guint i = 0; i < names->len; i++) {
		g_autofree char *path = collection_path(datasets, names->pdata[i]);
		PVG_AUTO(json_object) manifest = NULL;

		if (!g_file_test(path, G_FILE_TEST_IS_DIR))
			continue;
		if (!read_manifest(&manifest, path, err))
			return false;
		pvg_json_append(list, pvg_steal(&manifest));
	}
	json_object_array_sort(list, newest_first);
	call->output = pvg_steal(&output);
	return true;
}

/* The lock lasts until *@lock is closed. */
static bool open_named(collection **datasets, int *lock, bool shared, const struct pvg_call *call,
		       const char *name, pvg_error **err)
{
	return check_name(name, err) && collection_open(datasets, &dataset_kind, call, err) &&
	       collection_lock(lock, *datasets, shared, err);
}

bool dataset_show(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "name");
	PVG_AUTO(json_object) manifest = NULL;
	PVG_AUTO(collection) datasets = NULL;
	g_autofree char *path = NULL;
	PVG_AUTO_FD lock = -1;

	if (!open_named(&datasets, &lock, true, call, name, err) ||
	    !collection_find(&path, datasets, name, err) || !read_manifest(&manifest, path, err))
		return false;
	call->output = pvg_steal(&manifest);
	return true;
}

bool dataset_delete(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "name");
	PVG_AUTO(collection) datasets = NULL;
	PVG_AUTO_FD lock = -1;

	return open_named(&datasets, &lock, false, call, name, err) &&
	       collection_remove(&call->output, datasets, name, err);
}

bool dataset_find(char **path, const struct pvg_call *call, const char *name, pvg_error **err)
{
	PVG_AUTO(collection) datasets = NULL;
	g_autofree char *directory = NULL;
	PVG_AUTO_FD lock = -1;

	if (!open_named(&datasets, &lock, true, call, name, err) ||
	    !collection_find(&directory, datasets, name, err))
		return false;
	*path = g_build_filename(directory, DATA, NULL);
	return true;
}
