/* From the command line to an operation and its input. */
#include <string.h>

#include "cli.h"

const struct pvg_parameter cli_common_parameters[] = {
	{ "format", PVG_TEXT, .metavar = "FORMAT",
	  .help = "text or json; some commands have more" },
	{ "home", PVG_TEXT, .metavar = "DIR", .help = "where the store and the slots are" },
	{ "config", PVG_TEXT, .metavar = "FILE", .help = "the configuration file" },
	{ "jobs", PVG_COUNT, .metavar = "N", .help = "how many threads to use" },
	{ "hasher", PVG_TEXT, .metavar = "NAME", .help = "the hashing backend" },
	{ "no_cache", PVG_FLAG, .help = "neither read nor write cached hints" },
	{ "quiet", PVG_FLAG, .help = "print only what went wrong" },
	{ "help", PVG_FLAG, .help = "describe the command" },
	{ "version", PVG_FLAG, .help = "print the version" },
	{ NULL },
};

const struct pvg_parameter cli_output_parameter = {
	"output", PVG_TEXT, .metavar = "FILE", .help = "write the report to FILE, in --format"
};

char *cli_option_name(const struct pvg_parameter *parameter)
{
	return g_strdelimit(g_strconcat("--", parameter->name, NULL), "_", '-');
}

/* Whether @argument is `--name` or `--name=value`. */
static bool names(const char *argument, const struct pvg_parameter *parameter)
{
	g_autofree char *name = cli_option_name(parameter);
	return !parameter->positional && !parameter->hidden && g_str_has_prefix(argument, name) &&
	       strchr("=", argument[strlen(name)]);
}

const struct pvg_parameter *cli_find_option(const struct pvg_parameter *parameters,
					    const char *argument)
{
	for (; parameters && parameters->name; parameters++)
		if (names(argument, parameters))
			return parameters;
	return NULL;
}

static bool convert(json_object **out, const struct pvg_parameter *parameter, const char *text,
		    pvg_error **err)
{
	guint64 count = 0;
	switch (parameter->kind) {
	case PVG_FLAG:
		*out = json_object_new_boolean(true);
		return true;
	case PVG_COUNT:
		if (!g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, &count, NULL))
			return pvg_fail(err, PVG_EUSAGE, "`%s` is not a whole number", text);
		*out = json_object_new_uint64(count);
		return true;
	case PVG_VALUE:
		return pvg_json_parse(out, text, strlen(text), 0, err) ||
		       pvg_recode(err, PVG_EUSAGE);
	default:
		*out = json_object_new_string(text);
		return true;
	}
}

static bool store(json_object *input, const struct pvg_parameter *parameter, const char *text,
		  pvg_error **err)
{
	json_object *earlier = pvg_json_get(input, parameter->name), *value = NULL;
	if (earlier && parameter->kind != PVG_LIST && parameter->kind != PVG_FLAG)
		return pvg_fail(err, PVG_EUSAGE, "it is given twice");
	if (!convert(&value, parameter, text, err))
		return false;
	if (parameter->kind != PVG_LIST)
		pvg_json_set(input, parameter->name, value);
	else
		pvg_json_append(
			earlier ? earlier
				: pvg_json_set(input, parameter->name, json_object_new_array()),
			value);
	return true;
}

/* Stores the option at *@index, and leaves *@index at its last argument. */
static bool take_option(json_object *input, const struct pvg_parameter *parameter,
			const GPtrArray *arguments, guint *index, pvg_error **err)
{
	g_autofree char *name = cli_option_name(parameter);
	const char *value = strchr(arguments->pdata[*index], '=');
	if (value && parameter->kind == PVG_FLAG)
		return pvg_fail(err, PVG_EUSAGE, "%s takes no value", name);
	if (value)
		value++;
	else if (parameter->kind == PVG_FLAG)
		value = "";
	else if (++*index < arguments->len)
		value = arguments->pdata[*index];
	else
		return pvg_fail(err, PVG_EUSAGE, "%s needs a value", name);
	return store(input, parameter, value, err) || pvg_prefix(err, "%s: ", name);
}

static const char *kept_text(json_object *given, const char *name)
{
	return g_intern_string(pvg_json_string(given, name));
}

bool cli_take_options(struct cli_options *out, GPtrArray *arguments, pvg_error **err)
{
	PVG_AUTO(json_object) given = json_object_new_object();
	for (guint i = 0; i < arguments->len && strcmp(arguments->pdata[i], "--") != 0;) {
		const char *argument = arguments->pdata[i];
		argument = strcmp(argument, "-h") == 0 ? "--help" : argument;
		argument = strcmp(argument, "-q") == 0 ? "--quiet" : argument;
		const struct pvg_parameter *parameter =
			cli_find_option(cli_common_parameters, argument);
		guint last = i;
		if (!parameter)
			i++;
		else if (take_option(given, parameter, arguments, &last, err))
			g_ptr_array_remove_range(arguments, i, last - i + 1);
		else
			return false;
	}

	uint64_t jobs = 0;
	if (pvg_json_u64(&jobs, given, "jobs") && jobs == 0)
		return pvg_fail(err, PVG_EUSAGE, "--jobs must be at least 1");
	out->context.jobs = (uint32_t)MIN(jobs, UINT32_MAX);
	out->context.home = kept_text(given, "home");
	out->context.config = kept_text(given, "config");
	out->context.hasher = kept_text(given, "hasher");
	out->context.no_cache = pvg_json_true(given, "no_cache");
	out->format = kept_text(given, "format");
	out->quiet = pvg_json_true(given, "quiet");
	out->help = pvg_json_true(given, "help");
	out->version = pvg_json_true(given, "version");
	/* An empty value is most often a shell variable that is not set. */
	if (pvg_json_is(given, "home", "") || pvg_json_is(given, "config", ""))
		return pvg_fail(err, PVG_EUSAGE, "--home and --config cannot be empty");
	return true;
}

GPtrArray *cli_option_names(const struct cli_command *command,
			    const struct pvg_parameter *parameters)
{
	GPtrArray *known = g_ptr_array_new_null_terminated(16, g_free, true);
	const struct pvg_parameter *const lists[] = { parameters, cli_common_parameters };
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		for (const struct pvg_parameter *each = lists[i]; each && each->name; each++)
			if (!each->positional && !each->hidden)
				g_ptr_array_add(known, cli_option_name(each));
	if (command->operation && command->operation->gated)
		g_ptr_array_add(known, cli_option_name(&cli_output_parameter));
	return known;
}

static bool fail_option(const struct cli_command *command, const struct pvg_parameter *parameters,
			const char *argument, pvg_error **err)
{
	g_autoptr(GPtrArray) known = cli_option_names(command, parameters);
	g_autofree char *name = g_strndup(argument, strcspn(argument, "="));
	return pvg_fail_unknown(err, "option", name, (const char *const *)known->pdata);
}

static bool take_positional(json_object *input, const struct pvg_parameter *parameters,
			    const char *argument, pvg_error **err)
{
	for (const struct pvg_parameter *each = parameters; each->name; each++)
		if (each->positional &&
		    (each->kind == PVG_LIST || !pvg_json_get(input, each->name)))
			return store(input, each, argument, err);
	return pvg_fail(err, PVG_EUSAGE, "unexpected argument `%s`", argument);
}

static bool check_required(json_object *input, const struct pvg_parameter *parameters,
			   pvg_error **err)
{
	for (const struct pvg_parameter *each = parameters; each->name; each++) {
		if (!each->required || pvg_json_get(input, each->name))
			continue;
		g_autofree char *option = cli_option_name(each);
		return pvg_fail(err, PVG_EUSAGE, "%s is missing",
				each->positional && each->metavar ? each->metavar : option);
	}
	return true;
}

bool cli_parse_input(struct cli_command *command, pvg_context *context, const GPtrArray *arguments,
		     pvg_error **err)
{
	g_autofree struct pvg_parameter *parameters =
		pvg_operation_parameters(context, command->operation, err);
	if (!parameters)
		return false;
	PVG_AUTO(json_object) own = json_object_new_object();
	command->input = json_object_new_object();
	bool options_ended = false;
	for (guint i = 0; i < arguments->len; i++) {
		const char *argument = arguments->pdata[i];
		const struct pvg_parameter *option = cli_find_option(parameters, argument);
		bool taken = true;
		if (options_ended || argument[0] != '-' || !argument[1])
			taken = take_positional(command->input, parameters, argument, err);
		else if (strcmp(argument, "--") == 0)
			options_ended = true;
		else if (option)
			taken = take_option(command->input, option, arguments, &i, err);
		else if (command->operation->gated && names(argument, &cli_output_parameter))
			taken = take_option(own, &cli_output_parameter, arguments, &i, err);
		else
			taken = fail_option(command, parameters, argument, err);
		if (!taken)
			return false;
	}
	command->report_file = kept_text(own, cli_output_parameter.name);
	return check_required(command->input, parameters, err);
}
