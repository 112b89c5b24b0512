/* `bundle diff`: follows the pins that differ down to the member or the file. */
#include "commands.h"
#include "outline.h"

#include <string.h>

enum { SHOWN_FOR_A_PIN = 50, VALUE_CHARACTERS = 100 };

struct diff {
	pvg_context *context;
	json_object *changes;
	const char *pin; /* the place of the pin that is being followed */
};

/* One side of a comparison. JSON's null is NULL, so absence needs a word of its own. */
struct side {
	bool present;
	json_object *value;
};

static struct side member_of(json_object *object, const char *key)
{
	struct side side = { 0 };
	side.present = json_object_object_get_ex(object, key, &side.value);
	return side;
}

static void record(struct diff *diff, const char *place, struct side a, struct side b)
{
	json_object *change = pvg_json_append(diff->changes, json_object_new_object());
	pvg_json_set_string(change, "pin", diff->pin);
	pvg_json_set_string(change, "place", place);
	pvg_json_set_string(change, "change",
			    !a.present ? "added" : (b.present ? "changed" : "removed"));
	if (a.present)
		pvg_json_set(change, "from", json_object_get(a.value));
	if (b.present)
		pvg_json_set(change, "to", json_object_get(b.value));
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The keys of both, ascending. Either may be NULL. */
static GPtrArray *all_keys(json_object *a, json_object *b)
{
	GPtrArray *keys = g_ptr_array_new();
	json_object *const objects[] = { a, b };
	for (size_t i = 0; i < 2; i++) {
		if (!objects[i])
			continue;
		json_object_object_foreach(objects[i], key, unused) {
			(void)unused;
			if (i == 0 || !member_of(a, key).present)
				g_ptr_array_add(keys, key);
		}
	}
	g_ptr_array_sort(keys, compare_keys);
	return keys;
}

static void diff_values(struct diff *diff, const char *place, struct side a, struct side b);

static void diff_objects(struct diff *diff, const char *place, json_object *a, json_object *b)
{
	g_autoptr(GPtrArray) keys = all_keys(a, b);
	for (guint i = 0; i < keys->len; i++) {
		g_autofree char *below = pointer_below(place, keys->pdata[i]);
		diff_values(diff, below, member_of(a, keys->pdata[i]),
			    member_of(b, keys->pdata[i]));
	}
}

static void diff_arrays(struct diff *diff, const char *place, json_object *a, json_object *b)
{
	/* With the common tail set aside, one insertion is one change, not a shift of all
	 * after it. */
	size_t a_end = pvg_json_count(a), b_end = pvg_json_count(b);
	for (; a_end && b_end; a_end--, b_end--)
		if (!json_object_equal(pvg_json_at(a, a_end - 1), pvg_json_at(b, b_end - 1)))
			break;
	for (size_t i = 0; i < MAX(a_end, b_end); i++) {
		g_autofree char *below = g_strdup_printf("%s/%zu", place, i);
		diff_values(diff, below, (struct side){ i < a_end, pvg_json_at(a, i) },
			    (struct side){ i < b_end, pvg_json_at(b, i) });
	}
}

static void diff_values(struct diff *diff, const char *place, struct side a, struct side b)
{
	enum json_type type = json_object_get_type(a.value);
	bool alike = a.present && b.present && type == json_object_get_type(b.value);
	if (alike && type == json_type_object)
		diff_objects(diff, place, a.value, b.value);
	else if (alike && type == json_type_array)
		diff_arrays(diff, place, a.value, b.value);
	else if (a.present != b.present || !json_object_equal(a.value, b.value))
		record(diff, place, a, b);
}

static json_object *files_of(const pvg_tree *tree)
{
	json_object *files = json_object_new_object();
	for (size_t i = 0; i < tree->count; i++)
		pvg_json_set_digest(files, tree->entries[i].path, &tree->entries[i].digest);
	return files;
}

static void diff_trees(struct diff *diff, const char *place, const pvg_tree *a, const pvg_tree *b)
{
	PVG_AUTO(json_object) a_files = files_of(a);
	PVG_AUTO(json_object) b_files = files_of(b);
	g_autoptr(GPtrArray) paths = all_keys(a_files, b_files);
	for (guint i = 0; i < paths->len; i++) {
		g_autofree char *below = place_below(place, paths->pdata[i]);
		diff_values(diff, below, member_of(a_files, paths->pdata[i]),
			    member_of(b_files, paths->pdata[i]));
	}
}

static bool diff_stored(struct diff *diff, const char *place, stored *a, stored *b,
			pvg_error **err);

static bool follow(struct diff *diff, const char *place, struct side a, struct side b,
		   enum pin_kind kind, pvg_error **err)
{
	pvg_digest a_digest, b_digest;
	size_t before = pvg_json_count(diff->changes);
	if (pvg_json_digest(&a_digest, a.value, "") && pvg_json_digest(&b_digest, b.value, "")) {
		g_auto(stored) a_object = { 0 }, b_object = { 0 };
		if (!stored_read(&a_object, diff->context, &a_digest, kind, err) ||
		    !stored_read(&b_object, diff->context, &b_digest, kind, err))
			return pvg_prefix(err, "%s: ", place);
		if (!diff_stored(diff, place, &a_object, &b_object, err))
			return false;
	}
	/* A pin that differs is never passed over, even if nothing below it can be named. */
	diff->pin = place;
	if (pvg_json_count(diff->changes) == before)
		record(diff, place, a, b);
	return true;
}

static bool diff_pin(struct diff *diff, const char *place, struct side a, struct side b,
		     enum pin_kind kind, pvg_error **err)
{
	if (json_object_equal(a.value, b.value))
		return true;
	diff->pin = place;
	if (!json_object_is_type(a.value ? a.value : b.value, json_type_object)) {
		if (kind != PIN_VALUE)
			return follow(diff, place, a, b, kind, err);
		record(diff, place, a, b);
		return true;
	}
	/* An empty mapping is left out of a document, so its first entry is what was added. */
	g_autoptr(GPtrArray) keys = all_keys(a.value, b.value);
	for (guint i = 0; i < keys->len; i++) {
		g_autofree char *below = place_below(place, keys->pdata[i]);
		if (!diff_pin(diff, below, member_of(a.value, keys->pdata[i]),
			      member_of(b.value, keys->pdata[i]),
			      kind == PIN_VALUE ? kind : PIN_DEFINITION, err))
			return false;
	}
	return true;
}

/* False of what is no plain document, or too large to parse. */
static bool parse_to_compare(stored *object)
{
	return !object->tree && !object->format && object->text->length <= PARSED_LIMIT &&
	       stored_parse(object, NULL);
}

static bool diff_stored(struct diff *diff, const char *place, stored *a, stored *b, pvg_error **err)
{
	if (a->tree && b->tree) {
		diff_trees(diff, place, a->tree, b->tree);
	} else if (parse_to_compare(a) && parse_to_compare(b)) {
		diff_values(diff, place, (struct side){ true, a->document },
			    (struct side){ true, b->document });
	}

	for (const struct pin *pin = a->format ? a->format->pins : NULL; pin && pin->name; pin++) {
		g_autofree char *below = place_below(place, pin->name);
		if (!diff_pin(diff, below, member_of(a->document, pin->member),
			      member_of(b->document, pin->member), pin->kind, err))
			return false;
	}
	return true;
}

static bool run_diff(struct pvg_call *call, pvg_error **err)
{
	g_auto(stored) a = { 0 }, b = { 0 };
	if (!stored_open(&a, call->context, pvg_json_string(call->input, "a"), err) ||
	    !stored_open(&b, call->context, pvg_json_string(call->input, "b"), err))
		return false;
	if (a.format != b.format)
		return pvg_fail(err, PVG_EUSAGE, "cannot compare a %s with a %s", a.format->noun,
				b.format->noun);

	PVG_AUTO(json_object) output = json_object_new_object();
	pvg_json_set_digest(output, "a", &a.fingerprint);
	pvg_json_set_digest(output, "b", &b.fingerprint);
	pvg_json_set_bool(output, "identical", pvg_digest_equal(&a.fingerprint, &b.fingerprint));
	struct diff diff = { call->context,
			     pvg_json_set(output, "changes", json_object_new_array()), "" };
	if (!diff_stored(&diff, "", &a, &b, err))
		return false;
	call->output = pvg_steal(&output);
	return true;
}

/* Long texts are cut to a window that starts a little before their first difference. */
static void print_window(const struct pvg_printer *printer, enum pvg_style style, const char *text,
			 const char *other)
{
	glong length = g_utf8_strlen(text, -1), same = 0;
	for (const char *a = text, *b = other; *a && g_utf8_get_char(a) == g_utf8_get_char(b);
	     same++) {
		a = g_utf8_next_char(a);
		b = g_utf8_next_char(b);
	}
	glong start = length > VALUE_CHARACTERS ? MAX(0, same - VALUE_CHARACTERS / 4) : 0;
	glong end = MIN(length, start + VALUE_CHARACTERS);
	g_autofree char *window = g_utf8_substring(text, start, end);
	pvg_print(printer, style, "%s%s%s", start ? "..." : "", window, end < length ? "..." : "");
}

static void print_change(const struct pvg_printer *printer, json_object *change)
{
	pvg_print(printer, PVG_PLAIN, "%s: ", pvg_json_string(change, "place"));
	if (!pvg_json_is(change, "change", "changed")) {
		pvg_print_line(printer, "%s", pvg_json_string(change, "change"));
		return;
	}
	g_autofree char *from = value_text(pvg_json_get(change, "from"));
	g_autofree char *to = value_text(pvg_json_get(change, "to"));
	print_window(printer, PVG_BAD, from, to);
	pvg_print(printer, PVG_PLAIN, " -> ");
	print_window(printer, PVG_GOOD, to, from);
	pvg_print_line(printer, "");
}

/* Each pin gets its share of lines, so that many changed files cannot hide a changed seed. */
static void print_diff(const struct pvg_printer *printer, json_object *output)
{
	json_object *changes = pvg_json_get(output, "changes");
	size_t count = pvg_json_count(changes);
	if (!count && !printer->quiet)
		pvg_print_line(printer, "no differences");
	for (size_t first = 0, i = 0; first < count; first = i) {
		const char *pin = pvg_json_string(pvg_json_at(changes, first), "pin");
		for (; i < count && pvg_json_is(pvg_json_at(changes, i), "pin", pin); i++)
			if (i - first < SHOWN_FOR_A_PIN)
				print_change(printer, pvg_json_at(changes, i));
		if (i - first > SHOWN_FOR_A_PIN)
			pvg_print_line(printer, "%s: and %zu more, which --format json lists", pin,
				       i - first - SHOWN_FOR_A_PIN);
	}
}

const struct pvg_operation diff_operation = {
	.size = sizeof diff_operation,
	.name = "bundle.diff",
	.summary = "Show how two bundles, or two datasets, differ",
	.example = "provgate bundle diff sha256:e2ae4489 sha256:7c01b5d2",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER(.name = "a", .kind = PVG_TEXT, .positional = true, .required = true,
			      .metavar = "A",
			      .help = "the earlier one's fingerprint, or a unique prefix"),
		PVG_PARAMETER(.name = "b", .kind = PVG_TEXT, .positional = true, .required = true,
			      .metavar = "B", .help = "the later one's")),
	.formats = PVG_FORMATS({ "text", print_diff }),
	.run = run_diff,
};
