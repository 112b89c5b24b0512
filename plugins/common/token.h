/* Bearer tokens. Faults are PVG_EUSAGE, and no message shows the token. */
#pragma once

#include <provgate/base.h>

/** The token in @text, without a byte-order mark or the white space around it. */
PVG_MUST_USE bool token_parse(char **out, const char *text, size_t length, pvg_error **err);
/** The same for the file at @path. */
PVG_MUST_USE bool token_read(char **out, const char *path, pvg_error **err);
