/* Running a program that prints credentials. */
#pragma once

#include <provgate/base.h>

/** Runs @argv, found on $PATH and with no shell, with @input on its standard input. Gives what it
 *  printed, and its exit status. Its standard error is dropped, since that may show a secret. Fails
 *  with PVG_EIO if it cannot start, takes over a minute or prints over 1 MiB. */
PVG_MUST_USE bool program_run(char **output, int *status, const char *const *argv,
			      const char *input, pvg_error **err);
