/* Verifiers that are programs, each described by a verifier-NAME.yaml in a plugin directory. */
#pragma once

#include <glib.h>
#include <provgate.h>

/** What one description says. */
struct program {
	pvg_document *description; /* owns the texts below */
	char *directory;	   /* of the description, where the program starts */
	char *prefix;		   /* of its id and its facts, with the dot */
	const char **command, **files;
	GPtrArray *options; /* of struct pvg_option */
	double timeout;	    /* in seconds */
};

/* The two phases of every such verifier, whose `data` is a struct program. */
bool program_claim(pvg_check *check, pvg_error **err);
bool program_check(pvg_check *check, pvg_error **err);

/** A private directory that holds exactly the files of a target. */
typedef struct files_copy files_copy;

PVG_MUST_USE bool files_copy_new(files_copy **out, const pvg_target *target, pvg_error **err);
void files_copy_free(void *data);
const char *files_copy_path(const files_copy *copy);
/** The first file or directory that is no longer as it was made, "." for the top; or NULL. */
const char *files_copy_changed(const files_copy *copy);

/** What a program that ran to its end has left. */
typedef struct process_result {
	int exit_status;
	GString *out, *errors;
} process_result;

void process_result_clear(process_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(process_result, process_result_clear)

/** Runs @arguments in @directory with @input on standard input. Fails with PVG_EIO if it cannot
 *  start, is killed, takes more than @timeout seconds, prints too much or leaves a process running.
 *  Whatever happens, every process that it started has ended when this returns, and *@out has what
 *  was printed. */
PVG_MUST_USE bool process_run(process_result *out, char *const *arguments, const char *directory,
			      const char *input, double timeout, pvg_error **err);
