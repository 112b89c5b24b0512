/* A sink that appends to a GString, which no installed header may name. */
#pragma once

#include <glib.h>
#include <provgate/base.h>

static inline bool string_sink_write(void *text, const void *bytes, size_t length, pvg_error **err)
{
	g_string_append_len(text, bytes, (gssize)length);
	return true;
}

#define STRING_SINK(text) (&(const struct pvg_sink){ string_sink_write, (text) })
