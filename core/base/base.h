/* What the base offers the rest of the library, beyond the installed headers. */
#pragma once

#include <glib.h>
#include <provgate/io.h>
#include <provgate/text.h>

/** In a variadic function: its @format applied to its arguments, as new text. */
#define PVG_FORMATTED(format)                                       \
	__extension__({                                             \
		va_list arguments_;                                 \
		va_start(arguments_, format);                       \
		char *text_ = g_strdup_vprintf(format, arguments_); \
		va_end(arguments_);                                 \
		text_;                                              \
	})

/** Fails with a copy of an error that is kept to be given again. */
bool pvg_fail_again(pvg_error **err, const pvg_error *kept);

/** Removes the files of @directory that were last modified over @seconds ago. */
void pvg_remove_old_files(const char *directory, time_t seconds);

/** pvg_nearest(), or NULL if @word is too far from it to be a slip. */
const char *pvg_meant(const char *word, const char *const *words);

/** Writes the canonical text of the JSON or YAML file at @path. */
PVG_MUST_USE bool pvg_document_canonicalize(const char *path, const struct pvg_sink *sink,
					    pvg_error **err);
