/* The values of HTTP and MIME headers: `word; name=value; name="value"`. */
#pragma once

#include <stdbool.h>

/** Whether the word before any parameters is @word, in any case. @value may be NULL. */
bool header_is(const char *value, const char *word);
/** The parameter @name, unquoted; NULL if there is none. */
char *header_parameter(const char *value, const char *name);
