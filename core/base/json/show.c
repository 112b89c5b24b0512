/* Prints a JSON value for people. */
#include <glib.h>
#include <provgate/json.h>
#include <provgate/text.h>

static bool has_entries(json_object *value)
{
	return json_object_is_type(value, json_type_object) ? json_object_object_length(value) > 0
							    : pvg_json_count(value) > 0;
}

static void print_nested(const struct pvg_printer *printer, json_object *value, int indent);

static void print_entry(const struct pvg_printer *printer, const char *label, json_object *value,
			int indent)
{
	pvg_print(printer, PVG_FAINT, "%*s%s", indent, "", label);
	if (has_entries(value)) {
		fputc('\n', printer->file);
		print_nested(printer, value, indent + 2);
	} else {
		fputc(' ', printer->file);
		print_nested(printer, value, 0);
	}
}

static void print_nested(const struct pvg_printer *printer, json_object *value, int indent)
{
	if (!has_entries(value)) {
		const char *text = pvg_json_string(value, "");
		g_autofree char *printed = text ? NULL : pvg_json_print(NULL, value, 0);
		pvg_print_line(printer, "%s", text ? text : printed);
	} else if (json_object_is_type(value, json_type_array)) {
		for (size_t i = 0; i < pvg_json_count(value); i++)
			print_entry(printer, "-", pvg_json_at(value, i), indent);
	} else {
		json_object_object_foreach(value, key, member) {
			g_autofree char *label = g_strconcat(key, ":", NULL);
			print_entry(printer, label, member, indent);
		}
	}
}

void pvg_print_value(const struct pvg_printer *printer, json_object *value)
{
	print_nested(printer, value, 0);
}

void pvg_print_fingerprint(const struct pvg_printer *printer, json_object *output)
{
	pvg_print_line(printer, "%s", pvg_json_string(output, "fingerprint"));
}
