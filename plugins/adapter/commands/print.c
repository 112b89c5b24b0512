/* The text forms of the adapter commands. */
#include <provgate/json.h>

#include "commands.h"

static char *size_text(json_object *value)
{
	uint64_t size = 0;

	pvg_json_u64(&size, value, "size_bytes");
	return g_format_size_full(size, G_FORMAT_SIZE_IEC_UNITS);
}

static const char *shown(json_object *value, const char *path)
{
	json_object *member = pvg_json_get(value, path);

	return member ? json_object_get_string(member) : "-";
}

static void print_entry(const struct pvg_printer *printer, json_object *entry, int width)
{
	static const char *const troubles[] = { "error", "canary_failure_reason",
						"adapter_manifest_error", "last_load_error" };
	const char *status = shown(entry, "status");
	enum pvg_style style = g_str_equal(status, "loaded") ? PVG_GOOD : PVG_BAD;
	g_autofree char *size = size_text(entry);

	pvg_print(printer, PVG_STRONG, "%-*s  ", width, shown(entry, "name"));
	pvg_print(printer, g_str_equal(status, "available") ? PVG_PLAIN : style, "%-11s  ", status);
	pvg_print_line(printer, "%4s  %10s  %s", shown(entry, "rank"), size,
		       shown(entry, "base_model_name_or_path"));
	for (size_t i = 0; i < G_N_ELEMENTS(troubles); i++)
		if (pvg_json_get(entry, troubles[i]))
			pvg_print_line(printer, "    %s", shown(entry, troubles[i]));
}

void print_list(const struct pvg_printer *printer, json_object *output)
{
	json_object *entries = pvg_json_get(output, "available");
	size_t count = pvg_json_count(entries), width = strlen("NAME");

	for (size_t i = 0; i < count; i++)
		width = MAX(width, MIN(strlen(shown(pvg_json_at(entries, i), "name")), 48));
	if (!printer->quiet && !count)
		pvg_print_line(printer, "no adapters in %s", shown(output, "adapter_dir"));
	else if (!printer->quiet)
		pvg_print_line(printer, "%-*s  %-11s  RANK  %10s  BASE MODEL", (int)width, "NAME",
			       "STATUS", "SIZE");
	for (size_t i = 0; i < count; i++) {
		if (printer->quiet)
			pvg_print_line(printer, "%s", shown(pvg_json_at(entries, i), "name"));
		else
			print_entry(printer, pvg_json_at(entries, i), (int)width);
	}
}

void print_detail(const struct pvg_printer *printer, json_object *output)
{
	json_object *files = pvg_json_get(output, "files");
	g_autofree char *total = size_text(output);

	pvg_print_line(printer, "%s: %s, %s", shown(output, "name"),
		       pvg_json_true(output, "is_active") ? "loaded" : "not loaded", total);
	for (size_t i = 0; i < pvg_json_count(files); i++) {
		g_autofree char *size = size_text(pvg_json_at(files, i));

		pvg_print_line(printer, "  %10s  %s", size, shown(pvg_json_at(files, i), "name"));
	}
	if (pvg_json_get(output, "lineage")) {
		pvg_print_line(printer, "lineage.json:");
		pvg_print_value(printer, pvg_json_get(output, "lineage"));
	}
}

void print_upload(const struct pvg_printer *printer, json_object *output)
{
	g_autofree char *size = size_text(output);

	if (!printer->quiet)
		pvg_print_line(printer, "installed %s: %s files, %s", shown(output, "name"),
			       shown(output, "files"), size);
}

void print_status(const struct pvg_printer *printer, json_object *output)
{
	if (printer->quiet)
		return;
	pvg_print(printer, PVG_GOOD, "%s", shown(output, "status"));
	if (pvg_json_get(output, "name"))
		pvg_print(printer, PVG_PLAIN, " %s", shown(output, "name"));
	if (pvg_json_get(output, "content_revision"))
		pvg_print(printer, PVG_FAINT, ", content revision %s",
			  shown(output, "content_revision"));
	pvg_print_line(printer, "");
}
