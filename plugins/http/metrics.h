/* The process's counters, for Prometheus. Any thread may call these. */
#pragma once

#include <provgate/route.h>

void metrics_begin(void);
/** @route is NULL for a request that reached none, and must outlive the counters. */
void metrics_end(const struct pvg_route *route, unsigned status, int64_t microseconds);
void metrics_note_reload(bool succeeded);
void metrics_note_certificate(int64_t expires);
void metrics_clear(void);

extern const struct pvg_operation metrics_operation;
