/* What the core knows of views beyond io.h. */
#pragma once

#include <provgate/io.h>

/** A view of up to this many bytes is a copy on the heap. */
#define PVG_VIEW_COPY_MAX (UINT64_C(64) << 10)

/** madvise() on the pages that hold the bytes @from to @to. Does nothing to a copy. */
void pvg_view_advise(const pvg_view *view, uint64_t from, uint64_t to, int advice);
