/* A new file, written in order and hashed on the way. */
#pragma once

#include <glib.h>
#include <provgate/digest.h>

typedef struct writer {
	const char *path; /* below the directory; borrowed */
	int fd;
	GString *pending; /* append to it, and now and then call writer_spill() */
	pvg_hash *hash;
	uint64_t size; /* of what is written */
} writer;

/** With a NULL @context the file is not hashed, and cannot be declared. */
PVG_MUST_USE bool writer_open(writer **out, pvg_context *context, const char *directory,
			      const char *path, pvg_error **err);
void writer_free(writer *self);
PVG_DEFINE_AUTO(writer, writer_free)

/** Writes what is pending, if that is much; writer_flush() does in any case. */
PVG_MUST_USE bool writer_spill(writer *self, pvg_error **err);
PVG_MUST_USE bool writer_flush(writer *self, pvg_error **err);
/** As a sink's `write`, whose data is a writer. */
PVG_MUST_USE bool writer_write(void *data, const void *bytes, size_t length, pvg_error **err);
/** Its two halves, which two threads may run. Nothing may be pending. */
PVG_MUST_USE bool writer_hash(void *data, const void *bytes, size_t length, pvg_error **err);
PVG_MUST_USE bool writer_store(void *data, const void *bytes, size_t length, pvg_error **err);

/** Makes the file durable, and declares it as @member of a manifest's object @parent. */
PVG_MUST_USE bool writer_declare(writer *self, json_object *parent, const char *member,
				 pvg_error **err);
/** Writes a whole new file, and makes it durable. */
PVG_MUST_USE bool writer_whole(const char *directory, const char *path, const void *bytes,
			       size_t length, pvg_error **err);
