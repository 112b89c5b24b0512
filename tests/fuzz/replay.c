/* Runs a fuzz target on the files that its arguments name, with any compiler and no libFuzzer. */
#include <stdio.h>

#include "fuzz.h"

int main(int argc, char **argv)
{
	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		g_autofree char *text = NULL;
		size_t length;
		g_assert_true(g_file_get_contents(argv[i], &text, &length, NULL));
		/* Without GLib's final NUL, which would hide a read past the end. */
		g_autofree uint8_t *exact = g_memdup2(text, length);
		fprintf(stderr, "Running: %s\n", argv[i]);
		LLVMFuzzerTestOneInput(exact, length);
	}
	return 0;
}
