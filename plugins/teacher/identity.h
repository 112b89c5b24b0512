/* A teacher's identity, `kiln.teacher-identity.v1`, and its fingerprint form. An "identity" below
 * is a valid object with its members in canonical order. Faults are PVG_EINVALID. */
#pragma once

#include <provgate/json.h>
#include <provgate/shape.h>

#include <provgate/formats/vocabulary.h>

#define IDENTITY_MAX_FILE_SIZE (1 << 20)
#define IDENTITY_LAUNCHER_HINT "a stock vLLM has no identity: start it with Kiln's teacher launcher"

/** Checks @value, in any member order, and gives the identity that it holds. */
PVG_MUST_USE bool identity_new(json_object **out, json_object *value, pvg_error **err);
/** The same for the text of a file, in any layout. */
PVG_MUST_USE bool identity_parse(json_object **out, const pvg_view *view, pvg_error **err);
/** A copy of @identity whose `adapter` is @adapter, which is borrowed and may be NULL. */
PVG_MUST_USE bool identity_with_adapter(json_object **out, json_object *identity,
					json_object *adapter, pvg_error **err);

/** The SHA-256 of the canonical bytes. */
pvg_digest identity_revision(pvg_context *context, json_object *identity);
/** The digest at @path, such as "adapter/config_sha256". */
pvg_digest identity_digest(json_object *identity, const char *path);
uint64_t identity_number(json_object *identity, const char *member);
/** Kiln hashes the plain vocabulary and the vLLM launcher the extended one: either will do. */
bool identity_has_vocabulary(json_object *identity, const struct pvg_vocabulary *vocabulary);

/** Reads exactly a fingerprint, `kiln-teacher-v1.BASE64URL.HEX`. */
PVG_MUST_USE bool identity_from_fingerprint(json_object **out, pvg_context *context,
					    const char *text, size_t length, pvg_error **err);
