/* --help, for the program, a group of commands or one command. */
#include <string.h>

#include "cli.h"

#define LABEL_WIDTH 26

static void print_heading(const struct pvg_printer *printer, const char *heading)
{
	fputc('\n', printer->file);
	pvg_print(printer, PVG_STRONG, "%s", heading);
	fputc('\n', printer->file);
}

static void print_row(const struct pvg_printer *printer, const char *label, const char *text)
{
	if (strlen(label) >= LABEL_WIDTH) {
		pvg_print_line(printer, "  %s", label);
		label = "";
	}
	pvg_print_line(printer, "  %-*s%s", LABEL_WIDTH, label, text ? text : "");
}

static char *label_of(const struct pvg_parameter *parameter)
{
	const char *value = parameter->metavar ? parameter->metavar : "VALUE";
	if (parameter->positional)
		return g_strconcat(value, parameter->kind == PVG_LIST ? "..." : "", NULL);
	g_autofree char *option = cli_option_name(parameter);
	return g_strconcat(option, parameter->kind == PVG_FLAG ? NULL : " ", value, NULL);
}

static void print_parameter(const struct pvg_printer *printer,
			    const struct pvg_parameter *parameter)
{
	g_autofree char *label = label_of(parameter);
	if (!parameter->hidden)
		print_row(printer, label, parameter->help);
}

static void print_common(const struct pvg_printer *printer)
{
	print_heading(printer, "Options of every command:");
	for (const struct pvg_parameter *each = cli_common_parameters; each->name; each++)
		print_parameter(printer, each);
}

static void print_usage(const struct pvg_printer *printer, const char *name,
			const struct pvg_parameter *parameters)
{
	g_autofree char *words = cli_words(name);
	pvg_print(printer, PVG_STRONG, "Usage:");
	pvg_print(printer, PVG_PLAIN, " provgate %s", words);
	for (const struct pvg_parameter *each = parameters; each->name; each++) {
		g_autofree char *label = label_of(each);
		if (!each->hidden && (each->positional || each->required))
			pvg_print(printer, PVG_PLAIN, each->required ? " %s" : " [%s]", label);
	}
	pvg_print_line(printer, " [OPTION...]");
}

static bool help_command(const struct pvg_printer *printer, pvg_context *context,
			 const struct pvg_operation *operation, pvg_error **err)
{
	g_autofree struct pvg_parameter *parameters =
		pvg_operation_parameters(context, operation, err);
	if (!parameters)
		return false;
	print_usage(printer, operation->name, parameters);
	fputc('\n', printer->file);
	pvg_print_line(printer, "%s", operation->summary ? operation->summary : "");
	if (parameters->name)
		print_heading(printer, "Arguments and options:");
	for (const struct pvg_parameter *each = parameters; each->name; each++)
		print_parameter(printer, each);
	if (operation->gated)
		print_parameter(printer, &cli_output_parameter);

	g_autoptr(GString) formats = g_string_new("text, json");
	for (const struct pvg_format *each = operation->formats; each && each->name; each++)
		if (strcmp(each->name, "text") != 0)
			g_string_append_printf(formats, ", %s", each->name);
	print_common(printer);
	print_heading(printer, "Formats:");
	pvg_print_line(printer, "  %s", formats->str);
	if (operation->example) {
		print_heading(printer, "Example:");
		pvg_print_line(printer, "  %s", operation->example);
	}
	return true;
}

static bool help_group(const struct pvg_printer *printer, pvg_context *context, const char *name,
		       pvg_error **err)
{
	g_autofree char *group = *name ? g_strndup(name, strcspn(name, ".")) : NULL;
	g_autofree const struct pvg_operation **list = pvg_operation_list(context, group, err);
	if (!list)
		return false;
	g_autofree char *words = cli_words(name);
	pvg_print(printer, PVG_STRONG, "Usage:");
	pvg_print_line(printer, " provgate %s%sCOMMAND [ARGUMENT...]", words, group ? " " : "");
	if (!group)
		fputs("\nDecides whether a model or adapter may go live.\n", printer->file);

	const char *example = NULL;
	print_heading(printer, "Commands:");
	for (size_t i = 0; list[i]; i++) {
		if (list[i]->hidden || !g_str_has_prefix(list[i]->name, name))
			continue;
		g_autofree char *label = cli_words(list[i]->name);
		print_row(printer, label, list[i]->summary);
		example = example ? example : list[i]->example;
	}
	print_common(printer);
	print_heading(printer, "Exit status:");
	pvg_print_line(printer,
		       "  0 passed or done, 1 refused or not found, 2 wrong call or policy, "
		       "3 could not tell");
	print_heading(printer, "Example:");
	pvg_print_line(printer, "  %s", example ? example : "provgate COMMAND --help");
	return true;
}

bool cli_help(const struct pvg_printer *printer, pvg_context *context,
	      const struct cli_command *command, pvg_error **err)
{
	return command->operation ? help_command(printer, context, command->operation, err)
				  : help_group(printer, context, command->name, err);
}
