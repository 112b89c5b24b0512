/* What an inventory says of a release, and `store list`. */
#include <string.h>

#include "inventory.h"
#include "operations.h"

static const struct tenure *tenure_at(const struct document *document, size_t index)
{
	return &g_array_index(document->tenures, struct tenure, index);
}

bool object_is_release(const struct object *object)
{
	const struct document *document = object->document;
	if (!document)
		return false;
	if (document->tenures->len)
		return true;
	if (document->kind == DOCUMENT_CONTAINER)
		return true;
	/* A part of a bundle is a release as well if it was also stored by itself. */
	if (document->kind == DOCUMENT_TREE)
		return document->stored_at || !(object->pinned || object->permanent);
	return document->kind == DOCUMENT_UNREADABLE &&
	       (document->stored_at || document->pruned_at);
}

bool object_is_live(const struct object *object)
{
	for (guint i = 0; object->document && i < object->document->tenures->len; i++)
		if (!tenure_at(object->document, i)->until)
			return true;
	return false;
}

int64_t object_last_used(const struct object *object)
{
	const struct document *document = object->document;
	int64_t last = document->stored_at;
	for (guint i = 0; i < document->tenures->len; i++)
		last = MAX(last, MAX(tenure_at(document, i)->from, tenure_at(document, i)->until));
	return last;
}

bool object_is_pruned(const struct object *object)
{
	const struct document *document = object->document;
	return !object->present && document && document->pruned_at && !object_is_live(object) &&
	       document->pruned_at >= object_last_used(object);
}

uint64_t object_bytes(const struct object *object)
{
	const struct document *document = object->document;
	if (!document || document->kind == DOCUMENT_PLAIN)
		return object->size;
	if (document->kind == DOCUMENT_TREE)
		return document->file_bytes;
	/* A container names the pins of the containers in it as well. */
	uint64_t bytes = 0;
	for (guint i = 0; i < document->pins->len; i++) {
		const struct object *pin = document->pins->pdata[i];
		if (!pin->document || pin->document->kind != DOCUMENT_CONTAINER)
			bytes += object_bytes(pin);
	}
	return bytes;
}

void object_mark(struct object *object, uint8_t mark)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	g_ptr_array_add(pending, object);
	while (pending->len) {
		struct object *next = g_ptr_array_remove_index_fast(pending, pending->len - 1);
		if (next->document && !(next->marks & mark))
			g_ptr_array_extend(pending, next->document->pins, NULL, NULL);
		next->marks |= mark;
	}
}

static int last_used_first(const void *a, const void *b)
{
	const struct object *first = *(const struct object *const *)a;
	const struct object *second = *(const struct object *const *)b;
	if (object_is_live(first) != object_is_live(second))
		return object_is_live(first) ? -1 : 1;
	if (object_last_used(first) != object_last_used(second))
		return object_last_used(first) > object_last_used(second) ? -1 : 1;
	return memcmp(&first->digest, &second->digest, sizeof first->digest);
}

GPtrArray *inventory_releases(const inventory *self)
{
	GPtrArray *releases = g_ptr_array_new();
	for (guint i = 0; i < self->documents->len; i++)
		if (object_is_release(self->documents->pdata[i]))
			g_ptr_array_add(releases, self->documents->pdata[i]);
	g_ptr_array_sort(releases, last_used_first);
	return releases;
}

static void set_time(json_object *object, const char *key, int64_t microseconds)
{
	g_autoptr(GDateTime) time =
		microseconds ? g_date_time_new_from_unix_utc(microseconds / G_USEC_PER_SEC) : NULL;
	g_autofree char *text = time ? g_date_time_format(time, "%Y-%m-%dT%H:%M:%SZ") : NULL;
	pvg_json_set_string(object, key, text);
}

static const char *state_of(const struct object *release)
{
	if (object_is_pruned(release))
		return "pruned";
	return release->document->kind == DOCUMENT_UNREADABLE ? "unreadable" : "stored";
}

json_object *release_describe(const struct object *release)
{
	const struct document *document = release->document;
	json_object *row = json_object_new_object();
	pvg_json_set_digest(row, "fingerprint", &release->digest);
	pvg_json_set_string(row, "type",
			    document->kind == DOCUMENT_TREE ? PVG_TREE_TYPE : document->type);
	pvg_json_set_string(row, "state", state_of(release));
	pvg_json_set_u64(row, "bytes", object_bytes(release));
	set_time(row, "last_used", object_last_used(release));
	json_object *labels = pvg_json_set(row, "labels", json_object_new_array_ext(1));
	for (guint i = 0; i < document->labels->len; i++)
		pvg_json_append(labels, json_object_new_string(document->labels->pdata[i]));
	json_object *live = pvg_json_set(row, "live", json_object_new_array_ext(1));
	json_object *was_live = pvg_json_set(row, "was_live", json_object_new_array_ext(1));
	for (guint i = 0; i < document->tenures->len; i++) {
		const struct tenure *tenure = tenure_at(document, i);
		pvg_json_append(tenure->until ? was_live : live,
				json_object_new_string(tenure->slot));
	}
	return row;
}

static void print_words(const struct pvg_printer *printer, enum pvg_style style, const char *before,
			json_object *words)
{
	for (size_t i = 0; i < pvg_json_count(words); i++)
		pvg_print(printer, style, "%s%s", i ? ", " : before,
			  json_object_get_string(pvg_json_at(words, i)));
}

void release_print(const struct pvg_printer *printer, json_object *release)
{
	/* `provgate.bundle.v1` is shown as `bundle`. */
	g_auto(GStrv) type = g_strsplit(pvg_json_string(release, "type") ?: "", ".", 0);
	const guint parts = g_strv_length(type);
	const char *kind =
		parts ? type[parts > 2 ? parts - 2 : 0] : pvg_json_string(release, "state");
	g_autofree char *size =
		g_format_size(json_object_get_uint64(pvg_json_get(release, "bytes")));
	pvg_print(printer, PVG_PLAIN, "%s  %-7s", pvg_json_string(release, "fingerprint"), kind);
	if (parts)
		pvg_print(printer, PVG_PLAIN, "  %s", size);
	print_words(printer, PVG_STRONG, "  ", pvg_json_get(release, "labels"));
	print_words(printer, PVG_GOOD, "  live in ", pvg_json_get(release, "live"));
	print_words(printer, PVG_FAINT, "  was in ", pvg_json_get(release, "was_live"));
	fputc('\n', printer->file);
}

static bool run_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(inventory) all = NULL;
	if (!inventory_take(&all, call->context, err))
		return false;
	if (all->broken_log)
		return pvg_forward(err, &all->broken_log);
	g_autoptr(GPtrArray) releases = inventory_releases(all);
	call->output = json_object_new_object();
	json_object *rows = pvg_json_set(call->output, "releases", json_object_new_array());
	for (guint i = 0; i < releases->len; i++)
		if (pvg_json_true(call->input, "pruned") || !object_is_pruned(releases->pdata[i]))
			pvg_json_append(rows, release_describe(releases->pdata[i]));
	return true;
}

static void print_list(const struct pvg_printer *printer, json_object *output)
{
	json_object *rows = pvg_json_get(output, "releases");
	for (size_t i = 0; i < pvg_json_count(rows); i++)
		release_print(printer, pvg_json_at(rows, i));
}

const struct pvg_operation store_list_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.list",
	.summary = "List the stored releases, and where each is or was live",
	.example = "provgate store list",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("pruned", PVG_FLAG, .help = "also list those that were pruned")),
	.formats = PVG_FORMATS({ "text", print_list }),
	.run = run_list,
};
