/* --help, for the program, a group of commands or one command. */
#include <string.h>

#include "cli.h"

#define OPTION_WIDTH 24
#define COMMAND_WIDTH 13

/* The main job, in the order in which one does it. */
#define MAIN_COMMANDS PVG_WORDS("pin", "sign", "verify", "activate")
/* The groups that belong to it come first. */
#define MAIN_GROUPS PVG_WORDS("slot", "audit")

static void print_heading(const struct pvg_printer *printer, const char *heading)
{
	fputc('\n', printer->file);
	pvg_print(printer, PVG_STRONG, "%s", heading);
	fputc('\n', printer->file);
}

static void print_row(const struct pvg_printer *printer, size_t width, const char *label,
		      const char *text)
{
	if (*label && strlen(label) >= width) {
		pvg_print_line(printer, "  %s", label);
		label = "";
	}
	pvg_print(printer, PVG_PLAIN, "  %-*s", (int)width, label);
	pvg_print_wrapped(printer, 2 + width, text ? text : "");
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
		print_row(printer, OPTION_WIDTH, label, parameter->help);
}

static void print_common(const struct pvg_printer *printer)
{
	print_heading(printer, "Options of every command:");
	for (const struct pvg_parameter *each = cli_common_parameters; each->name; each++)
		print_parameter(printer, each);
}

/* Below the top, their names are enough. */
static void name_common(const struct pvg_printer *printer)
{
	g_autoptr(GString) names = g_string_new(NULL);
	for (const struct pvg_parameter *each = cli_common_parameters; each->name; each++) {
		g_autofree char *name = cli_option_name(each);
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
	}
	print_heading(printer, "Options of every command (see `provgate --help`):");
	print_row(printer, 0, "", names->str);
}

static void print_example(const struct pvg_printer *printer, const char *example)
{
	if (!example)
		return;
	print_heading(printer, "Example:");
	pvg_print_line(printer, "  %s", example);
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
	pvg_print_wrapped(printer, 0, operation->summary ? operation->summary : "");
	print_heading(printer, "Arguments and options:");
	for (const struct pvg_parameter *each = parameters; each->name; each++)
		print_parameter(printer, each);
	if (operation->gated)
		print_parameter(printer, &cli_output_parameter);
	g_autoptr(GPtrArray) formats = cli_format_names(operation);
	g_autofree char *names = g_strjoinv(", ", (char **)formats->pdata);
	print_row(printer, OPTION_WIDTH, "--format FORMAT", names);
	name_common(printer);
	print_example(printer, operation->example);
	return true;
}

static bool help_group(const struct pvg_printer *printer, pvg_context *context, const char *name,
		       pvg_error **err)
{
	g_autofree const struct pvg_operation **list = cli_commands_below(context, name, err);
	if (!list)
		return false;
	g_autofree char *words = cli_words(name);
	pvg_print(printer, PVG_STRONG, "Usage:");
	pvg_print_line(printer, " provgate %s COMMAND [ARGUMENT...]", words);
	print_heading(printer, "Commands:");
	size_t width = 0;
	for (size_t i = 0; list[i]; i++)
		width = MAX(width, strlen(list[i]->name) - strlen(name) + 1);
	for (size_t i = 0; list[i]; i++) {
		g_autofree char *label = cli_words(list[i]->name + strlen(name) + 1);
		print_row(printer, width, label, list[i]->summary);
	}
	name_common(printer);
	print_example(printer, list[0] ? list[0]->example : NULL);
	return true;
}

static void print_single_commands(const struct pvg_printer *printer,
				  const struct pvg_operation *const *list)
{
	print_heading(printer, "The gate:");
	for (const char *const *name = MAIN_COMMANDS; *name; name++)
		for (size_t i = 0; list[i]; i++)
			if (g_str_equal(list[i]->name, *name))
				print_row(printer, COMMAND_WIDTH, *name, list[i]->summary);
	print_heading(printer, "Other commands:");
	for (size_t i = 0; list[i]; i++)
		if (!strchr(list[i]->name, '.') && !g_strv_contains(MAIN_COMMANDS, list[i]->name))
			print_row(printer, COMMAND_WIDTH, list[i]->name, list[i]->summary);
}

static bool print_groups(const struct pvg_printer *printer, pvg_context *context, pvg_error **err)
{
	g_autoptr(GPtrArray) groups = cli_next_words(context, "", err);
	if (!groups)
		return false;
	guint placed = 0, at = 0;
	for (const char *const *name = MAIN_GROUPS; *name; name++)
		if (g_ptr_array_find_with_equal_func(groups, *name, g_str_equal, &at))
			g_ptr_array_insert(groups, (gint)placed++,
					   g_ptr_array_steal_index(groups, at));
	print_heading(printer, "Groups of commands, as in `provgate slot rollback`:");
	for (guint i = 0; i < groups->len; i++) {
		g_autoptr(GPtrArray) words = cli_next_words(context, groups->pdata[i], err);
		if (!words)
			return false;
		g_autofree char *text = g_strjoinv(", ", (char **)words->pdata);
		if (words->len)
			print_row(printer, COMMAND_WIDTH, groups->pdata[i], text);
	}
	return true;
}

static bool help_program(const struct pvg_printer *printer, pvg_context *context, pvg_error **err)
{
	g_autofree const struct pvg_operation **list = cli_commands_below(context, "", err);
	if (!list)
		return false;
	pvg_print(printer, PVG_STRONG, "Usage:");
	fputs(" provgate COMMAND [ARGUMENT...]\n\n"
	      "Decides whether a model may go live: are these the bytes that its evidence\n"
	      "describes, and does that evidence satisfy your policy?\n",
	      printer->file);
	print_example(printer, "provgate pin my-model && provgate verify my-model");
	print_single_commands(printer, list);
	if (!print_groups(printer, context, err))
		return false;
	print_common(printer);
	print_heading(printer, "Exit status:");
	fputs("  0 passed or done, 1 refused or not found, 2 wrong call, 3 could not tell\n\n"
	      "For more, see `provgate COMMAND --help` and `man provgate`.\n",
	      printer->file);
	return true;
}

bool cli_help(const struct pvg_printer *printer, pvg_context *context,
	      const struct cli_command *command, pvg_error **err)
{
	if (command->operation)
		return help_command(printer, context, command->operation, err);
	return *command->name ? help_group(printer, context, command->name, err)
			      : help_program(printer, context, err);
}
