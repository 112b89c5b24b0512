/* `store check`: which objects are damaged or missing, and which releases and slots
 * that affects. */
#include <inttypes.h>

#include "inventory.h"
#include "operations.h"

#define REPAIR_HINT "add, pack or activate the original again: that repairs the store"

struct survey {
	json_object *damaged, *missing;
	GHashTable *faults; /* struct object -> its entry in one of the two lists */
	const inventory *inventory;
};

static json_object *add_fault(const struct survey *survey, json_object *list,
			      const pvg_digest *digest)
{
	json_object *fault = pvg_json_append(list, json_object_new_object());
	pvg_json_set_digest(fault, "expected", digest);
	pvg_json_set(fault, "releases", json_object_new_array());
	pvg_json_set(fault, "slots", json_object_new_array());
	struct object *object = g_hash_table_lookup(survey->inventory->objects, digest);
	if (object) {
		g_hash_table_insert(survey->faults, object, fault);
		pvg_json_set_string(fault, "log", object->logged_by);
	}
	return fault;
}

static void note_damage(void *data, const pvg_digest *expected, const pvg_digest *actual)
{
	const struct survey *survey = data;
	pvg_json_set_digest(add_fault(survey, survey->damaged, expected), "actual", actual);
}

static void add_once(json_object *list, const char *text)
{
	for (size_t i = 0; i < pvg_json_count(list); i++)
		if (pvg_json_is(pvg_json_at(list, i), "", text))
			return;
	pvg_json_append(list, json_object_new_string(text));
}

static void blame(json_object *fault, const struct object *release)
{
	const GArray *tenures = release->document->tenures;
	pvg_json_append(pvg_json_get(fault, "releases"),
			json_object_new_string(PVG_DIGEST_TEXT(&release->digest)));
	for (guint i = 0; i < tenures->len; i++)
		if (!g_array_index(tenures, struct tenure, i).until)
			add_once(pvg_json_get(fault, "slots"),
				 g_array_index(tenures, struct tenure, i).slot);
}

/* Everything that @release needs, each once. */
static GHashTable *needs_of(struct object *release)
{
	GHashTable *needs = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	g_ptr_array_add(pending, release);
	while (pending->len) {
		struct object *next = g_ptr_array_remove_index_fast(pending, pending->len - 1);
		if (!g_hash_table_add(needs, next) || !next->document)
			continue;
		g_ptr_array_extend(pending, next->document->pins, NULL, NULL);
		g_ptr_array_extend(pending, next->document->evidence, NULL, NULL);
	}
	return needs;
}

/* A command that lost its race with a pruning can leave a release behind that never was whole. */
static bool was_pruned_from(const struct object *object, const struct object *release)
{
	return object->listed_at && !object_is_live(release) &&
	       object->listed_at >= object_last_used(release);
}

static void check_release(const struct survey *survey, struct object *release)
{
	g_autoptr(GHashTable) needs = needs_of(release);
	GHashTableIter each;
	g_hash_table_iter_init(&each, needs);
	for (void *key = NULL; g_hash_table_iter_next(&each, &key, NULL);) {
		const struct object *object = key;
		json_object *fault = g_hash_table_lookup(survey->faults, object);
		if (!object->present && was_pruned_from(object, release))
			continue;
		if (!fault && !object->present)
			fault = add_fault(survey, survey->missing, &object->digest);
		if (fault)
			blame(fault, release);
	}
}

/* The listing was made at one moment. What an activation has stored since is not missing. */
static bool look_again(const inventory *all, pvg_error **err)
{
	GHashTableIter each;
	g_hash_table_iter_init(&each, all->objects);
	for (void *key = NULL; g_hash_table_iter_next(&each, &key, NULL);) {
		struct object *object = key;
		if (object->present || object->leftover || object_is_pruned(object))
			continue;
		g_autofree char *name = pvg_object_key("objects", &object->digest);
		PVG_AUTO(pvg_error) error = NULL;
		struct pvg_entry entry;
		object->present =
			pvg_storage_stat(&entry, pvg_store_storage(all->store), name, &error);
		if (error && error->code == PVG_EIO)
			return pvg_forward(err, &error);
	}
	return true;
}

static uint64_t find_missing(const struct survey *survey)
{
	g_autoptr(GPtrArray) releases = inventory_releases(survey->inventory);
	uint64_t pruned = 0;
	for (guint i = 0; i < releases->len; i++) {
		if (object_is_pruned(releases->pdata[i]))
			pruned++;
		else
			check_release(survey, releases->pdata[i]);
	}
	GHashTableIter each;
	g_hash_table_iter_init(&each, survey->inventory->objects);
	for (void *key = NULL; g_hash_table_iter_next(&each, &key, NULL);) {
		const struct object *object = key;
		if (object->permanent && !object->present &&
		    !g_hash_table_contains(survey->faults, object))
			add_fault(survey, survey->missing, &object->digest);
	}
	return pruned;
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(inventory) all = NULL;
	if (!inventory_take(&all, call->context, err) || !look_again(all, err) ||
	    !inventory_date_prunings(all, err))
		return false;
	g_autoptr(GHashTable) faults = g_hash_table_new(NULL, NULL);
	json_object *output = call->output = json_object_new_object();
	struct survey survey = { pvg_json_set(output, "damaged", json_object_new_array()), NULL,
				 faults, all };
	survey.missing = pvg_json_set(output, "missing", json_object_new_array());
	uint64_t objects = 0, bytes = 0;
	if (!pvg_store_hash_all(&objects, &bytes, all->store, note_damage, &survey, err))
		return false;
	pvg_json_set_u64(output, "objects", objects);
	pvg_json_set_u64(output, "bytes", bytes);
	pvg_json_set_u64(output, "pruned_releases", find_missing(&survey));
	if (all->broken_log)
		output_warn(output, "not every release is known", all->broken_log);
	if (pvg_json_count(survey.damaged) || pvg_json_count(survey.missing) || all->broken_log)
		call->status = PVG_REFUSED;
	return true;
}

static void print_fault(const struct pvg_printer *printer, const char *what, json_object *fault)
{
	pvg_print(printer, PVG_BAD, "%s", what);
	pvg_print(printer, PVG_PLAIN, " %s", pvg_json_string(fault, "expected"));
	if (g_str_equal(what, "damaged"))
		pvg_print(printer, PVG_PLAIN, ": its bytes are %s",
			  pvg_json_string(fault, "actual") ?: "unreadable");
	fputc('\n', printer->file);
	static const char *const lists[][2] = { { "releases", "in the release" },
						{ "slots", "live in the slot" } };
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		json_object *list = pvg_json_get(fault, lists[i][0]);
		for (size_t j = 0; j < pvg_json_count(list); j++)
			pvg_print_line(printer, "  %s %s", lists[i][1],
				       json_object_get_string(pvg_json_at(list, j)));
	}
	if (pvg_json_string(fault, "log"))
		pvg_print_line(printer,
			       "  named by the log of the slot %s; restore it from a backup",
			       pvg_json_string(fault, "log"));
}

static void print_check(const struct pvg_printer *printer, json_object *output)
{
	size_t counts[2];
	const char *const *kinds = PVG_WORDS("damaged", "missing");
	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
		json_object *faults = pvg_json_get(output, kinds[i]);
		counts[i] = pvg_json_count(faults);
		for (size_t j = 0; j < counts[i]; j++)
			print_fault(printer, kinds[i], pvg_json_at(faults, j));
	}
	if (counts[0] || counts[1])
		pvg_print_line(printer, "  to do: " REPAIR_HINT);
	if (pvg_json_string(output, "warning"))
		pvg_print_line(printer, "warning: %s", pvg_json_string(output, "warning"));
	if (printer->quiet)
		return;
	const uint64_t pruned = json_object_get_uint64(pvg_json_get(output, "pruned_releases"));
	g_autofree char *size =
		g_format_size(json_object_get_uint64(pvg_json_get(output, "bytes")));
	pvg_print(printer, PVG_PLAIN, "read %" PRIu64 " objects (%s); %zu damaged, %zu missing",
		  json_object_get_uint64(pvg_json_get(output, "objects")), size, counts[0],
		  counts[1]);
	if (pruned)
		pvg_print(printer, PVG_PLAIN, "; %" PRIu64 " release%s pruned", pruned,
			  pruned == 1 ? " was" : "s were");
	fputc('\n', printer->file);
}

const struct pvg_operation store_check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "store.check",
	.summary = "Read every stored object, and name what is damaged or missing",
	.example = "provgate store check",
	.formats = PVG_FORMATS({ "text", print_check }),
	.run = run_check,
};
