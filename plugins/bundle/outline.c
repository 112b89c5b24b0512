/* Walks the pins into a tree of nodes, and draws it. */
#include "outline.h"

#include <string.h>

enum { FILES_SHOWN = 20 };

struct walk {
	pvg_context *context;
	bool whole;
};

static json_object *add_node(json_object *parent, const char *name)
{
	json_object *pins = pvg_json_get(parent, "pins");
	if (!pins)
		pins = pvg_json_set(parent, "pins", json_object_new_array());
	json_object *node = pvg_json_append(pins, json_object_new_object());
	g_autofree char *place = place_below(pvg_json_string(parent, "place"), name);
	pvg_json_set_string(node, "name", name);
	pvg_json_set_string(node, "place", place);
	return node;
}

static void add_files(json_object *parent, const pvg_tree *tree)
{
	uint64_t size = 0;
	for (size_t i = 0; i < tree->count; i++) {
		json_object *node = add_node(parent, tree->entries[i].path);
		pvg_json_set_digest(node, "fingerprint", &tree->entries[i].digest);
		pvg_json_set_u64(node, "size", tree->entries[i].size);
		size += tree->entries[i].size;
	}
	pvg_json_set_u64(parent, "files", tree->count);
	pvg_json_set_u64(parent, "size", size);
}

static bool add_pins(struct walk *walk, json_object *parent, const stored *object, pvg_error **err);

static bool add_pin(struct walk *walk, json_object *parent, const char *name, json_object *value,
		    enum pin_kind kind, pvg_error **err)
{
	json_object *node = add_node(parent, name);
	if (json_object_is_type(value, json_type_object)) {
		json_object_object_foreach(value, key, member)
			if (!add_pin(walk, node, key, member,
				     kind == PIN_VALUE ? kind : PIN_DEFINITION, err))
				return false;
		return true;
	}
	pvg_digest digest;
	bool pinned = kind != PIN_VALUE && pvg_json_digest(&digest, value, "");
	pvg_json_set(node, pinned ? "fingerprint" : "value", json_object_get(value));
	if (!pinned)
		return true;

	g_auto(stored) object = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	if (stored_read(&object, walk->context, &digest, kind, &error))
		return add_pins(walk, node, &object, err);
	if (pvg_error_status(error) != PVG_REFUSED)
		return pvg_forward(err, &error);
	pvg_json_set_string(node, "problem", error->message);
	walk->whole = false;
	return true;
}

static bool add_pins(struct walk *walk, json_object *parent, const stored *object, pvg_error **err)
{
	if (object->tree)
		add_files(parent, object->tree);
	for (const struct pin *pin = object->format ? object->format->pins : NULL; pin && pin->name;
	     pin++) {
		json_object *value = pvg_json_get(object->document, pin->member);
		if (value && !add_pin(walk, parent, pin->name, value, pin->kind, err))
			return false;
	}
	return true;
}

bool outline_new(json_object **out, bool *whole, pvg_context *context, const stored *root,
		 pvg_error **err)
{
	struct walk walk = { context, true };
	PVG_AUTO(json_object) outline = json_object_new_object();
	pvg_json_set_string(outline, "name", root->format->noun);
	pvg_json_set_string(outline, "place", "");
	pvg_json_set_digest(outline, "fingerprint", &root->fingerprint);
	pvg_json_set(outline, "document", json_object_get(root->document));
	if (!add_pins(&walk, outline, root, err))
		return false;
	*whole = walk.whole;
	*out = pvg_steal(&outline);
	return true;
}

char *value_text(json_object *value)
{
	const char *word = pvg_json_string(value, "");
	bool plain = word && g_ascii_isalpha(*word) &&
		     !g_strv_contains(PVG_WORDS("true", "false", "null"), word) &&
		     !word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-/:")];
	return plain ? g_strdup(word) : pvg_json_print(NULL, value, 0);
}

static void print_label(const struct pvg_printer *printer, json_object *node)
{
	json_object *value = pvg_json_get(node, "value");
	g_autofree char *text =
		value ? value_text(value) : g_strdup(pvg_json_string(node, "fingerprint"));
	uint64_t size, files;

	pvg_print(printer, PVG_STRONG, "%s", pvg_json_string(node, "name"));
	if (text)
		pvg_print(printer, PVG_PLAIN, "  %s", text);
	if (pvg_json_u64(&size, node, "size")) {
		g_autofree char *amount = g_format_size_full(size, G_FORMAT_SIZE_IEC_UNITS);
		pvg_print(printer, PVG_FAINT, "  %s", amount);
	}
	if (pvg_json_u64(&files, node, "files"))
		pvg_print(printer, PVG_FAINT, " in %" G_GUINT64_FORMAT " file%s", files,
			  files == 1 ? "" : "s");
	if (pvg_json_get(node, "problem"))
		pvg_print(printer, PVG_BAD, "  %s", pvg_json_string(node, "problem"));
	pvg_print_line(printer, "");
}

static void print_node(const struct pvg_printer *printer, json_object *node, const char *indent)
{
	json_object *pins = pvg_json_get(node, "pins");
	size_t count = pvg_json_count(pins);
	size_t shown = pvg_json_get(node, "files") ? MIN(count, FILES_SHOWN) : count;

	print_label(printer, node);
	for (size_t i = 0; i < shown; i++) {
		bool last = i + 1 == count;
		g_autofree char *deeper = g_strconcat(indent, last ? "    " : "│   ", NULL);
		pvg_print(printer, PVG_PLAIN, "%s%s", indent, last ? "└── " : "├── ");
		print_node(printer, pvg_json_at(pins, i), deeper);
	}
	if (shown < count)
		pvg_print_line(printer, "%s└── and %zu more, which --format json lists", indent,
			       count - shown);
}

void outline_print(const struct pvg_printer *printer, json_object *outline)
{
	print_node(printer, outline, "");
}
