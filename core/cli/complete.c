/* `provgate __complete WORD...`, which the shell's completion calls. It reads the operations'
 * descriptions, so a plugin's commands complete like the others. It runs no operation. */
#include <string.h>

#include "cli.h"

static void offer(const char *const *words, const char *typed)
{
	const struct pvg_printer printer = { .file = stdout };
	for (; words && *words; words++)
		if (g_str_has_prefix(*words, typed))
			pvg_print_line(&printer, "%s", *words);
}

static void offer_all(const GPtrArray *words, const char *typed)
{
	offer(words ? (const char *const *)words->pdata : NULL, typed);
}

/* This machine's links, and not the store's logs: a key press must not wait for a bucket. */
static void offer_slots(pvg_context *context, const char *typed)
{
	const char *home = pvg_context_home(context, NULL);
	g_autofree char *path = home ? g_build_filename(home, "slots", NULL) : NULL;
	g_autoptr(GDir) slots = path ? g_dir_open(path, 0, NULL) : NULL;
	for (const char *name; slots && (name = g_dir_read_name(slots));)
		if (*name != '.')
			offer(PVG_WORDS(name), typed);
}

static void offer_value(pvg_context *context, const struct cli_command *command,
			const struct pvg_parameter *parameter, const char *typed)
{
	if (g_str_equal(parameter->name, "format") && !parameter->positional) {
		g_autoptr(GPtrArray) formats = cli_format_names(command->operation);
		offer_all(formats, typed);
	} else if (g_str_equal(parameter->name, "slot")) {
		offer_slots(context, typed);
	}
}

/* The option that @argument names, if its value is the next argument. */
static const struct pvg_parameter *awaiting_value(const struct pvg_parameter *parameters,
						  const char *argument)
{
	const struct pvg_parameter *option = cli_find_option(parameters, argument);
	return option && option->kind != PVG_FLAG && !strchr(argument, '=') ? option : NULL;
}

/* The parameter that the argument after @arguments would go to, or NULL. */
static const struct pvg_parameter *next_parameter(const struct pvg_parameter *parameters,
						  const GPtrArray *arguments)
{
	size_t taken = 0;
	for (guint i = 0; i < arguments->len; i++) {
		const char *argument = arguments->pdata[i];
		const struct pvg_parameter *option = awaiting_value(parameters, argument);
		if (option && ++i == arguments->len)
			return option;
		taken += argument[0] != '-';
	}
	for (const struct pvg_parameter *each = parameters; each && each->name; each++)
		if (each->positional && (each->kind == PVG_LIST || taken-- == 0))
			return each;
	return NULL;
}

static bool complete(struct cli_command *command, pvg_context *context, GPtrArray *arguments,
		     const char *typed, pvg_error **err)
{
	const char *last = arguments->len ? arguments->pdata[arguments->len - 1] : "";
	const struct pvg_parameter *common = awaiting_value(cli_common_parameters, last);
	if (common)
		g_ptr_array_remove_index(arguments, arguments->len - 1);
	/* A --config on the line is passed over: it could load plugins before Enter is pressed. */
	struct cli_options ignored = { 0 };
	if (!cli_take_options(&ignored, arguments, err) ||
	    !cli_take_words(command, context, arguments, err))
		return false;
	g_autofree struct pvg_parameter *parameters =
		command->operation ? pvg_operation_parameters(context, command->operation, NULL)
				   : NULL;
	const struct pvg_parameter *next = common ? common : next_parameter(parameters, arguments);
	g_autoptr(GPtrArray) words = NULL;
	if (typed[0] == '-' && (!next || next->positional))
		words = cli_option_names(command, parameters);
	else if (next)
		offer_value(context, command, next, typed);
	else if (!arguments->len)
		words = cli_next_words(context, command->name, NULL);
	offer_all(words, typed);
	return true;
}

bool cli_complete(GPtrArray *arguments, pvg_error **err)
{
	const char *typed = g_ptr_array_steal_index(arguments, arguments->len - 1);
	if (arguments->len && g_str_equal(arguments->pdata[0], "help"))
		g_ptr_array_remove_index(arguments, 0);
	PVG_AUTO(pvg_context) context = NULL;
	if (!pvg_context_new(&context, NULL, err))
		return false;
	struct cli_command command = { 0 };
	const bool done = complete(&command, context, arguments, typed, err);
	g_free(command.name);
	return done;
}
