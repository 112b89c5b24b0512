/* Writes one gzip member, compressing on several threads. */
#pragma once

#include <provgate/base.h>

typedef struct gzip_writer gzip_writer;

/** @out must outlive the writer, and is called only on the caller's thread. */
gzip_writer *gzip_writer_new(const struct pvg_sink *out, uint32_t threads);
void gzip_writer_free(gzip_writer *self);
PVG_DEFINE_AUTO(gzip_writer, gzip_writer_free)

PVG_MUST_USE bool gzip_write(gzip_writer *self, const void *bytes, size_t length, pvg_error **err);
/** Writes the end. Without this call, no reader accepts what was written. */
PVG_MUST_USE bool gzip_finish(gzip_writer *self, pvg_error **err);
