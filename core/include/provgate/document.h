/* Documents that people write, in JSON or YAML 1.2 (core schema): policies, recipes, reports. A
 * byte-order mark and CRLF are fine. Faults are PVG_EINVALID and name the file and the line. */
#ifndef PROVGATE_DOCUMENT_H
#define PROVGATE_DOCUMENT_H

#include <provgate/digest.h>
#include <provgate/shape.h>

typedef struct pvg_document {
	const char *path;
	json_object *root;
} pvg_document;

/** Reads a file of settings, of at most 1 MiB, and keeps the line of every value. A name that ends
 *  in `.json` is strict JSON; any other is YAML. A missing file is PVG_ENOTFOUND. */
PVG_API PVG_MUST_USE bool pvg_document_load(pvg_document **out, const char *path, pvg_error **err);
PVG_API void pvg_document_free(pvg_document *document);
PVG_DEFINE_AUTO(pvg_document, pvg_document_free)

/** The line of the value at the JSON Pointer @pointer, or else of its nearest ancestor. */
PVG_API uint64_t pvg_document_line(const pvg_document *document, const char *pointer);
/** pvg_shape_check() on the root, with the file and line in the error. */
PVG_API PVG_MUST_USE bool pvg_document_check(const pvg_document *document,
					     const struct pvg_field *shape, pvg_error **err);

/** Whether @path ends in `.json`, `.yaml` or `.yml`. */
PVG_API bool pvg_is_document(const char *path);
/** Streams the canonical bytes of a document of any size to @sink, if given, and gives their
 *  digest. After a failure, discard what was written. */
PVG_API PVG_MUST_USE bool pvg_document_fingerprint(pvg_digest *out, pvg_context *context,
						   const char *path, const struct pvg_sink *sink,
						   pvg_error **err);

#endif
