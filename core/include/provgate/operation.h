/* Operations: JSON in, JSON out, typed errors. The command line and the HTTP routes are two views
 * of them, and plugins call one another only through them. The operation `a.b` is the command
 * `provgate a b` and lives in `commands-a.so`, which is loaded when it is first called. An
 * operation may run on several threads at once. */
#ifndef PROVGATE_OPERATION_H
#define PROVGATE_OPERATION_H

#include <provgate/io.h>
#include <provgate/text.h>

enum pvg_parameter_kind {
	PVG_TEXT,  /* a string */
	PVG_FLAG,  /* a boolean */
	PVG_COUNT, /* an unsigned integer */
	PVG_LIST,  /* an array of strings: a repeated option, or the remaining arguments */
	PVG_VALUE, /* any JSON; JSON text on the command line */
};

/** A member of the input. `if_active` is `--if-active` on the command line. */
struct pvg_parameter {
	const char *name;
	enum pvg_parameter_kind kind;
	bool positional;
	bool required;
	bool local;  /* names a file of this machine, or is otherwise not for a remote caller */
	bool hidden; /* for other operations only; not on the command line */
	const char *metavar;
	const char *help;
	PVG_RESERVED;
};

/** A list of parameters, each given as `&(const struct pvg_parameter){...}` or PVG_PARAMETER. */
#define PVG_PARAMETERS(...) ((const struct pvg_parameter *const[]){ __VA_ARGS__, NULL })
#define PVG_PARAMETER(...) (&(const struct pvg_parameter){ __VA_ARGS__ })

/** Start with `.size = sizeof call`. */
struct pvg_call {
	uint32_t size;
	pvg_context *context;
	json_object *input; /* borrowed; checked against the parameters before `run` */
	/** The caller is across a network: `local` parameters are refused, and the operation must
	 *  take no other path from the input either. */
	bool remote;
	const struct pvg_stream *in; /* bulk input or NULL; standard input for a command */
	const struct pvg_sink *out;  /* bulk output or NULL; standard output for a command */

	/* Set by the operation. */
	json_object *output;	/* the caller's to put; NULL if the result went to @out */
	enum pvg_status status; /* not PVG_OK when the output tells of a refusal */

	/* Set by the caller, and borrowed; see provgate/route.h. */
	const struct pvg_view *document; /* bulk input that has arrived whole, or NULL */
	/** NULL, or an object to which the operation adds what the caller must know beside
	 *  the output, such as the values of reply headers; before any write to @out. */
	json_object *head;
	/** NULL, or where the caller would print the output's `text` format. An operation whose
	 *  output has no bound may print there as it goes, and leave @output NULL. */
	const struct pvg_printer *text;
	/** Who asks, for the audit log: the name of a server's token. NULL stands for the local
	 *  user. An operation that calls another on its own thread hands this on. */
	const char *actor;

	/** Set by the operation once it has made a change that a second call would add to. A
	 * failure to deliver the output must then not look like a failure of the call. */
	bool committed;
};

/** A way to print the output, chosen by `--format`. "json" is built in, and so is a
 *  plain "text". */
struct pvg_format {
	const char *name;
	void (*print)(const struct pvg_printer *printer, json_object *output);
};

#define PVG_FORMATS(...) ((const struct pvg_format[]){ __VA_ARGS__, { NULL, NULL } })

struct pvg_operation {
	uint32_t size; /* sizeof(struct pvg_operation) */
	const char *name;
	const char *summary; /* one line */
	const char *example; /* one command line */
	bool hidden;	     /* not a command */
	bool gated;	     /* also takes each verifier option's `flag`, as a local PVG_LIST */
	const struct pvg_parameter *const *parameters; /* may be NULL */
	const struct pvg_format *formats;	       /* may be NULL */
	bool (*run)(struct pvg_call *call, pvg_error **err);
};

/** Finds the operation, loading its plugin. Fails with PVG_EUSAGE if there is none. */
PVG_API const struct pvg_operation *pvg_operation_find(pvg_context *context, const char *name,
						       pvg_error **err);
/** The operations whose first word is @group, or with NULL all of them. The array ends with NULL
 *  and is the caller's to free(). */
PVG_API const struct pvg_operation **pvg_operation_list(pvg_context *context, const char *group,
							pvg_error **err);
/** All that @operation takes. The array ends with a NULL name and is the caller's to free(). */
PVG_API struct pvg_parameter *pvg_operation_parameters(pvg_context *context,
						       const struct pvg_operation *operation,
						       pvg_error **err);
/** Checks the input (PVG_EUSAGE, named "invalid_request") and runs the operation. A member that is
 *  null counts as absent. */
PVG_API PVG_MUST_USE bool pvg_operation_run(struct pvg_call *call, const char *name,
					    pvg_error **err);
/** The same for a local call without bulk data. Fails, with PVG_EINVALID, also when the output
 *  tells of a refusal. @output may be NULL. */
PVG_API PVG_MUST_USE bool pvg_operation_call(json_object **output, pvg_context *context,
					     const char *name, json_object *input, pvg_error **err);

#endif
