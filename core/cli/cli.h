/* The provgate program: a view of the operations, generated from their descriptions. */
#pragma once

#include <glib.h>
#include <provgate.h>

/** The options that every command takes. */
struct cli_options {
	struct pvg_context_options context;
	const char *format;
	bool quiet, help, version;
};

/** One parsed command line. */
struct cli_command {
	const struct pvg_operation *operation; /* NULL if the words name only a group, or nothing */
	char *name;			       /* the words that were understood, joined by dots */
	json_object *input;
	const char *report_file; /* a gated operation's --output */
};

/** Ends with a NULL name. */
extern const struct pvg_parameter cli_common_parameters[];
extern const struct pvg_parameter cli_output_parameter;

/** Takes the common options out of @arguments, wherever they stand before a `--`. */
PVG_MUST_USE bool cli_take_options(struct cli_options *out, GPtrArray *arguments, pvg_error **err);
/** Takes the command's words out of @arguments. */
PVG_MUST_USE bool cli_take_words(struct cli_command *out, pvg_context *context,
				 GPtrArray *arguments, pvg_error **err);
/** Turns the remaining @arguments into the command's input. */
PVG_MUST_USE bool cli_parse_input(struct cli_command *command, pvg_context *context,
				  const GPtrArray *arguments, pvg_error **err);

/** `--if-active` for `if_active`. */
char *cli_option_name(const struct pvg_parameter *parameter);
/** The option among @parameters (which may be NULL) that @argument gives, or NULL. */
const struct pvg_parameter *cli_find_option(const struct pvg_parameter *parameters,
					    const char *argument);
/** The names of all the options of @command, whose own are @parameters. Ends with NULL. */
GPtrArray *cli_option_names(const struct cli_command *command,
			    const struct pvg_parameter *parameters);
/** What --format takes for @operation, which may be NULL. Ends with NULL. */
GPtrArray *cli_format_names(const struct pvg_operation *operation);
/** The commands whose names go on from @prefix (dotted; "" for all). Ends with NULL; free() it. */
const struct pvg_operation **cli_commands_below(pvg_context *context, const char *prefix,
						pvg_error **err);
/** The operation's name as the words that one types. */
char *cli_words(const char *name);
/** The words that may follow @prefix (dotted; "" at the start). Ends with NULL. */
GPtrArray *cli_next_words(pvg_context *context, const char *prefix, pvg_error **err);

PVG_MUST_USE bool cli_help(const struct pvg_printer *printer, pvg_context *context,
			   const struct cli_command *command, pvg_error **err);

/** Prints what the last of @arguments could become, a line each; nothing where a file name fits. */
PVG_MUST_USE bool cli_complete(GPtrArray *arguments, pvg_error **err);

/** Draws a bar on standard error, once the work has taken long enough to want one. */
void cli_progress(void *data, uint64_t done, uint64_t total);
void cli_progress_clear(void);
