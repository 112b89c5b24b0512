/* The text forms of the export commands. */
#include "operations.h"

static const char *shown(json_object *value, const char *path)
{
	json_object *member = pvg_json_get(value, path);

	return member ? json_object_get_string(member) : "-";
}

struct column {
	const char *heading, *member;
};

/* With --quiet, only the names. */
static void print_table(const struct pvg_printer *printer, json_object *rows,
			const struct column *columns, size_t count)
{
	g_autofree int *widths = g_new0(int, count);
	size_t shown_columns = printer->quiet ? 1 : count;

	for (size_t column = 0; column + 1 < shown_columns; column++) {
		size_t width = strlen(columns[column].heading);

		for (size_t i = 0; i < pvg_json_count(rows); i++)
			width = MAX(width,
				    strlen(shown(pvg_json_at(rows, i), columns[column].member)));
		widths[column] = (int)MIN(width, 48);
	}
	for (size_t line = printer->quiet; line <= pvg_json_count(rows); line++) {
		for (size_t column = 0; column < shown_columns; column++)
			pvg_print(printer, line == 0 ? PVG_STRONG : PVG_PLAIN, "%s%-*s",
				  column > 0 ? "  " : "", widths[column],
				  line == 0 ? columns[column].heading
					    : shown(pvg_json_at(rows, line - 1),
						    columns[column].member));
		pvg_print_line(printer, "");
	}
}

void print_exports(const struct pvg_printer *printer, json_object *output)
{
	static const struct column columns[] = { { "NAME", "name" },
						 { "TASK", "task" },
						 { "ROWS", "row_count" },
						 { "INPUT ADAPTER", "input_adapter" },
						 { "DIGEST", "export_sha256" } };

	print_table(printer, pvg_json_get(output, "data"), columns, G_N_ELEMENTS(columns));
}

void print_datasets(const struct pvg_printer *printer, json_object *output)
{
	static const struct column columns[] = { { "NAME", "name" },
						 { "FORMAT", "format" },
						 { "ROWS", "num_rows" },
						 { "BYTES", "size_bytes" },
						 { "UPDATED", "updated_at" } };

	print_table(printer, pvg_json_get(output, "datasets"), columns, G_N_ELEMENTS(columns));
}

static void print_rejected(const struct pvg_printer *printer, json_object *counts)
{
	uint64_t rejected;

	if (pvg_json_u64(&rejected, counts, "rows_rejected") && rejected > 0)
		pvg_print_line(printer, "  rejected  %s rows, which sft_ingestion.json lists",
			       shown(counts, "rows_rejected"));
}

void print_summary(const struct pvg_printer *printer, json_object *summary)
{
	if (printer->quiet) {
		pvg_print_line(printer, "%s", shown(summary, "export_sha256"));
		return;
	}
	pvg_print(printer, PVG_STRONG, "%s", shown(summary, "name"));
	pvg_print_line(printer, ": %s, %s rows from %s", shown(summary, "task"),
		       shown(summary, "row_count"), shown(summary, "source_name"));
	pvg_print_line(printer, "  export    %s", shown(summary, "export_sha256"));
	pvg_print_line(printer, "  corpus    %s", shown(summary, "ordered_corpus_sha256"));
	if (pvg_json_get(summary, "input_adapter"))
		pvg_print_line(printer, "  adapter   %s", shown(summary, "input_adapter"));
	print_rejected(printer, summary);
}

void print_detail(const struct pvg_printer *printer, json_object *output)
{
	json_object *model = pvg_json_get(output, "manifest/model");

	print_summary(printer, pvg_json_get(output, "summary"));
	if (printer->quiet)
		return;
	pvg_print_line(printer, "  model     %s", shown(model, "served_model_id"));
	pvg_print_line(printer, "  weights   %s",
		       shown(model, "base_weight_shard_manifest/aggregate_sha256"));
	print_rejected(printer, pvg_json_get(output, "manifest/data/sft_selection"));
}
