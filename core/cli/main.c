/* Runs one command, prints its output or its error, and gives the exit status. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

typedef void (*print_function)(const struct pvg_printer *printer, json_object *output);

static bool is_terminal(FILE *file)
{
	return isatty(fileno(file)) && g_strcmp0(getenv("TERM"), "dumb") != 0;
}

static struct pvg_printer printer_for(FILE *file, bool quiet)
{
	const char *no_colour = getenv("NO_COLOR");
	const bool colour = is_terminal(file) && !(no_colour && *no_colour);
	return (struct pvg_printer){ file, colour, quiet };
}

static void print_json(const struct pvg_printer *printer, json_object *output)
{
	g_autofree char *text = pvg_json_print(NULL, output, PVG_JSON_PRETTY | PVG_JSON_SAFE);
	fprintf(printer->file, "%s\n", text);
}

static void print_plain(const struct pvg_printer *printer, json_object *output)
{
	if (!printer->quiet)
		pvg_print_value(printer, output);
}

static const struct pvg_format built_in_formats[] = {
	{ .name = "text", .print = print_plain },
	{ .name = "json", .print = print_json },
	{ .name = NULL },
};

GPtrArray *cli_format_names(const struct pvg_operation *operation)
{
	const struct pvg_format *const lists[] = { built_in_formats,
						   operation ? operation->formats : NULL };
	GPtrArray *names = g_ptr_array_new_null_terminated(8, NULL, true);
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		for (const struct pvg_format *each = lists[i]; each && each->name; each++)
			if (!g_ptr_array_find_with_equal_func(names, each->name, g_str_equal, NULL))
				g_ptr_array_add(names, (void *)each->name);
	return names;
}

static print_function find_format(const struct pvg_operation *operation, const char *name,
				  pvg_error **err)
{
	const struct pvg_format *const lists[] = { operation->formats, built_in_formats };
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		for (const struct pvg_format *each = lists[i]; each && each->name; each++)
			if (strcmp(each->name, name ? name : "text") == 0)
				return each->print;
	g_autoptr(GPtrArray) known = cli_format_names(operation);
	pvg_fail_unknown(err, "format", name, (const char *const *)known->pdata);
	return NULL;
}

/* Before the work, so that no slot is switched by a command that then fails. It creates nothing,
 * since the path may lie in the target. */
static bool check_report_file(const char *path, pvg_error **err)
{
	g_autofree char *directory = g_path_get_dirname(path);
	if (g_file_test(path, G_FILE_TEST_IS_DIR))
		errno = EISDIR;
	else if (access(path, W_OK) == 0 ||
		 (errno == ENOENT && access(directory, W_OK | X_OK) == 0))
		return true;
	return pvg_fail(err, PVG_EIO, "cannot write the report to %s: %m", path);
}

static bool write_report(const char *path, print_function print, json_object *output,
			 pvg_error **err)
{
	/* Written in place, so that it may be a pipe or /dev/stdout. */
	const struct pvg_printer printer = { .file = fopen(path, "we") };
	if (!printer.file)
		return pvg_fail(err, PVG_EIO, "cannot write the report to %s: %m", path);
	print(&printer, output);
	const bool failed = ferror(printer.file);
	if (fclose(printer.file) != 0 || failed)
		return pvg_fail(err, PVG_EIO, "cannot write the report to %s: %m", path);
	return true;
}

static bool flush_output(pvg_error **err)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return pvg_fail(err, PVG_EIO, "cannot write to standard output: %m");
	return true;
}

static bool print_output(const struct pvg_printer *printer, const struct cli_command *command,
			 print_function print, json_object *output, pvg_error **err)
{
	if (!output)
		return true;
	if (!command->report_file) {
		print(printer, output);
		return true;
	}
	find_format(command->operation, NULL, NULL)(printer, output);
	return write_report(command->report_file, print, output, err);
}

/* The exit status must tell of the change, or a script would make it a second time. */
static void print_committed(const struct pvg_printer *printer, const struct cli_command *command,
			    print_function print, json_object *output)
{
	PVG_AUTO(pvg_error) error = NULL;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	const bool printed = print_output(printer, command, print, output, &error);
	if (!flush_output(printed ? &error : NULL) || !printed) {
		const struct pvg_printer errors = printer_for(stderr, false);
		pvg_print_line(&errors, "provgate: warning: the command took effect, but %s",
			       error->message);
		clearerr(stdout);
	}
}

static bool run_operation(enum pvg_status *status, pvg_context *context,
			  const struct cli_command *command, const struct cli_options *options,
			  pvg_error **err)
{
	print_function print = find_format(command->operation, options->format, err);
	if (!print || (command->report_file && !check_report_file(command->report_file, err)))
		return false;
	int in_fd = STDIN_FILENO, out_fd = STDOUT_FILENO;
	const struct pvg_stream in = pvg_fd_stream(&in_fd);
	const struct pvg_sink out = pvg_fd_sink(&out_fd);
	const struct pvg_printer printer = printer_for(stdout, options->quiet);
	const print_function print_text = find_format(command->operation, NULL, NULL);
	struct pvg_call call = { .size = sizeof call,
				 .context = context,
				 .input = command->input,
				 .in = &in,
				 .out = &out,
				 .text = print == print_text && !command->report_file ? &printer
										      : NULL };
	const bool ran = pvg_operation_run(&call, command->operation->name, err);
	cli_progress_clear();
	if (!ran)
		return false;

	PVG_AUTO(json_object) output = call.output;
	*status = call.status;
	if (!call.committed)
		return print_output(&printer, command, print, output, err);
	print_committed(&printer, command, print, output);
	return true;
}

static bool hint_usage(const struct cli_command *command, pvg_error **err)
{
	g_autofree char *words = cli_words(command->name);
	const char *example = command->operation ? command->operation->example : NULL;
	if (example)
		return pvg_hint(err, "see `provgate %s --help`; an example is `%s`", words,
				example);
	return pvg_hint(err, "see `provgate %s%s--help`", words, *words ? " " : "");
}

static bool dispatch(enum pvg_status *status, struct cli_command *command, pvg_context *context,
		     GPtrArray *arguments, const struct cli_options *options, pvg_error **err)
{
	const bool parsed = cli_take_words(command, context, arguments, err) &&
			    (options->help || !command->operation ||
			     cli_parse_input(command, context, arguments, err));
	if (!parsed)
		return !(*err)->hint && hint_usage(command, err);
	if (command->operation && !options->help)
		return run_operation(status, context, command, options, err);
	*status = options->help ? PVG_OK : PVG_USAGE;
	const struct pvg_printer printer = printer_for(options->help ? stdout : stderr, false);
	return cli_help(&printer, context, command, err);
}

static bool run(enum pvg_status *status, struct cli_options *options, GPtrArray *arguments,
		pvg_error **err)
{
	if (arguments->len > 1 && strcmp(arguments->pdata[0], "__complete") == 0) {
		g_ptr_array_remove_index(arguments, 0);
		*status = PVG_OK;
		return cli_complete(arguments, err);
	}
	if (!cli_take_options(options, arguments, err))
		return false;
	if (options->version) {
		printf("provgate %s\n", pvg_version());
		*status = PVG_OK;
		return true;
	}
	if (arguments->len && strcmp(arguments->pdata[0], "help") == 0) {
		g_ptr_array_remove_index(arguments, 0);
		options->help = true;
	}
	if (!options->quiet && is_terminal(stderr))
		options->context.progress = cli_progress;

	PVG_AUTO(pvg_context) context = NULL;
	if (!pvg_context_new(&context, &options->context, err))
		return false;
	struct cli_command command = { 0 };
	const bool done = dispatch(status, &command, context, arguments, options, err);
	json_object_put(command.input);
	g_free(command.name);
	return done;
}

static void print_error(const pvg_error *error, const struct cli_options *options)
{
	g_autofree char *text = pvg_error_text(error);
	const struct pvg_printer printer = printer_for(stderr, false);
	pvg_print(&printer, PVG_BAD, "provgate:");
	pvg_print_line(&printer, " %s", text);
	if (error->hint)
		pvg_print_line(&printer, "  to do: %s", error->hint);
	if (g_strcmp0(options->format, "json") != 0)
		return;

	PVG_AUTO(json_object) output = json_object_new_object();
	json_object *details = pvg_json_set(output, "error", json_object_new_object());
	pvg_json_set_string(details, "code", error->name);
	pvg_json_set_string(details, "message", text);
	pvg_json_set_string(details, "hint", error->hint);
	print_json(&(const struct pvg_printer){ .file = stdout }, output);
}

int main(int argc, char **argv)
{
	g_autoptr(GPtrArray) arguments = g_ptr_array_new();
	for (int i = 1; i < argc; i++)
		g_ptr_array_add(arguments, argv[i]);

	struct cli_options options = { .context.size = sizeof options.context };
	enum pvg_status status = PVG_FAILED;
	PVG_AUTO(pvg_error) error = NULL;
	if (run(&status, &options, arguments, &error) && flush_output(&error))
		return (int)status;
	print_error(error, &options);
	return (int)pvg_error_status(error);
}
