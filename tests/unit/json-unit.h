/* What the JSON tests share. */
#pragma once

#include "unit.h"

static inline bool append_to_string(void *data, const void *bytes, size_t length, pvg_error **err)
{
	g_string_append_len(data, bytes, (gssize)length);
	return true;
}

/* NULL if @text is refused. It is read from a copy with no room to spare, for the sanitizer. */
static inline char *canonical(const char *text, enum pvg_dialect dialect, pvg_error **err)
{
	g_autofree char *copy = g_memdup2(text, strlen(text));
	GString *out = g_string_new(NULL);
	struct pvg_scanner scanner;

	pvg_scanner_init(&scanner, copy, strlen(text));
	return g_string_free(
		out, !pvg_scanner_canonicalize(&scanner, dialect,
					       &(struct pvg_sink){ append_to_string, out }, err) ||
			     !pvg_scanner_finish(&scanner, err));
}

static inline void assert_canonical(const char *text, enum pvg_dialect dialect,
				    const char *expected)
{
	g_autofree char *actual = canonical(text, dialect, NULL);

	if (g_strcmp0(actual, expected) != 0)
		fail_msg("%s gave %s, not %s", text, actual ? actual : "an error",
			 expected ? expected : "an error");
}
