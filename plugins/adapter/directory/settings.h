/* The [server] section of the configuration. Its keys are the table in server.c. Each getter
 * that can fail first refuses, with PVG_EUSAGE, a section that has a key outside that table. */
#pragma once

#include <provgate/context.h>
#include <provgate/operation.h>

#define SERVER_SECTION "server"

/** `--adapter-dir DIR`, for every operation that works in the adapter directory. */
#define SERVER_ADAPTER_DIR_PARAMETER                                            \
	PVG_PARAMETER("adapter_dir", PVG_TEXT, .local = true, .metavar = "DIR", \
		      .help = "the adapter directory, in place of the configured one")

PVG_MUST_USE bool server_check(const pvg_context *context, pvg_error **err);

/** The value of @key, else its default, else NULL. */
const char *server_text(const pvg_context *context, const char *key);
/** The value of @key as an absolute path, or NULL. */
char *server_path(const pvg_context *context, const char *key);
/** The value of @key, or its default: digits, and perhaps `KiB`, `MiB`, `GiB` or `TiB`. */
PVG_MUST_USE bool server_number(uint64_t *out, const pvg_context *context, const char *key,
				pvg_error **err);

/** The absolute path of the adapter directory, which may not exist yet: the call's `adapter_dir`,
 *  else the configured one, else `adapters` in the home. */
PVG_MUST_USE bool server_adapter_dir(char **out, const struct pvg_call *call, pvg_error **err);
