/* Gates a directory from a C program: gate DIRECTORY [POLICY]. Exits as `provgate verify` does. */
#include <provgate.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	if (argc < 2 || argc > 3) {
		fputs("usage: gate DIRECTORY [POLICY]\n", stderr);
		return PVG_USAGE;
	}

	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(pvg_context) context = NULL;
	PVG_AUTO(json_object) report = NULL;
	if (!pvg_context_new(&context, NULL, &error) ||
	    !pvg_verify(&report, context, argv[1], argv[2], &error)) {
		char *text = pvg_error_text(error);
		pvg_print_line(&(struct pvg_printer){ .file = stderr }, "gate: %s", text);
		free(text);
		return pvg_error_status(error);
	}

	/* A refusal is a report, not an error. Only PVG_OK may let a model through. */
	pvg_report_print(&(struct pvg_printer){ .file = stdout }, report);
	return pvg_report_status(report);
}
