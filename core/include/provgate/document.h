/* Documents that people write, in JSON or YAML 1.2 (core schema): policies, recipes, reports. A
 * byte-order mark, UTF-16 after one, and CRLF are fine. A file is YAML if its name ends in `.yaml`
 * or `.yml`; strict JSON if that ends in `.json` or its text starts with `{`; and else YAML.
 * Faults are PVG_EINVALID and name the file and the line. */
#ifndef PROVGATE_DOCUMENT_H
#define PROVGATE_DOCUMENT_H

#include <provgate/digest.h>
#include <provgate/shape.h>

/** A text file that a person saved, as UTF-8 with no byte-order mark. It is not checked, unless the
 *  mark says UTF-16, as PowerShell writes: then it is converted, on the heap. */
typedef struct pvg_text {
	const char *name; /* the path, or "standard input" */
	const char *bytes;
	size_t length;
} pvg_text;

/** pvg_view_open() for text. With @in, the @path `-` reads that stream. */
PVG_API PVG_MUST_USE bool pvg_text_open(pvg_text **out, const char *path,
					const struct pvg_stream *in, uint64_t limit,
					pvg_error **err);
/** As pvg_view_check(): call it after the last read. */
PVG_API PVG_MUST_USE bool pvg_text_check(const pvg_text *text, pvg_error **err);
PVG_API void pvg_text_free(pvg_text *text);
PVG_DEFINE_AUTO(pvg_text, pvg_text_free)

typedef struct pvg_document {
	const char *path;
	json_object *root;
} pvg_document;

#define PVG_SETTINGS_LIMIT (UINT64_C(1) << 20)

/** Reads a file of at most PVG_SETTINGS_LIMIT bytes, and keeps the line of every value. A missing
 *  file is PVG_ENOTFOUND. */
PVG_API PVG_MUST_USE bool pvg_document_load(pvg_document **out, const char *path, pvg_error **err);
/** The same for text at hand, which the caller may have filled in itself. */
PVG_API PVG_MUST_USE bool pvg_document_read(pvg_document **out, const pvg_text *text,
					    pvg_error **err);
/** The same for what a training or serving program wrote. Python's NaN and Infinity are read as
 *  null, and the limits of PVG_JSON_BOUNDED hold. */
PVG_API PVG_MUST_USE bool pvg_document_read_results(pvg_document **out, const pvg_text *text,
						    pvg_error **err);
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
