/* The fuzz targets. $PROVGATE_FUZZ names one, and it works in the current directory, which
 * seeds.py has laid out. A target aborts when one of its properties does not hold. */
#pragma once

#include <glib.h>
#include <provgate.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/** Makes these bytes the whole of the file @path. */
void fuzz_put(const char *path, const char *bytes, size_t length);

void fuzz_json(const char *text, size_t length);
void fuzz_config(const char *path, const char *bytes, size_t length);
void fuzz_form(const char *path, const char *bytes, size_t length);
void fuzz_manifest(const char *path, const char *bytes, size_t length);
void fuzz_layer(pvg_context *context, const char *bytes, size_t length);
void fuzz_words(const char *path, const char *bytes, size_t length);
#define FUZZ_COMMIT "cccccccccccccccccccccccccccccccccccccccc"

/* libFuzzer's entry points, which replay.c calls as well. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);
