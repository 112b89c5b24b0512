/* The fingerprints of a JSON value and of a document: the digests of their canonical text. */
#include "../base/json/canonical.h"

#include <glib.h>
#include <provgate/document.h>
#include <provgate/json.h>

#include "../base/base.h"

bool pvg_json_canonical(char **text, size_t *length, pvg_digest *fingerprint, pvg_context *context,
			json_object *value, pvg_error **err)
{
	size_t size = 0;
	g_autofree char *canonical = pvg_json_print_canonical(&size, value, err);

	if (!canonical)
		return false;
	if (fingerprint)
		*fingerprint = pvg_sha256(context, canonical, size);
	if (length)
		*length = size;
	if (text)
		*text = pvg_steal(&canonical);
	return true;
}

struct tee {
	pvg_hash *hash;
	const struct pvg_sink *sink;
};

static bool tee_write(void *data, const void *bytes, size_t length, pvg_error **err)
{
	const struct tee *tee = data;
	pvg_hash_update(tee->hash, bytes, length);
	return !tee->sink || tee->sink->write(tee->sink->data, bytes, length, err);
}

bool pvg_document_fingerprint(pvg_digest *out, pvg_context *context, const char *path,
			      const struct pvg_sink *sink, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(context);
	const struct pvg_sink both = { tee_write, &(struct tee){ hash, sink } };

	if (!pvg_document_canonicalize(path, &both, err))
		return false;
	*out = pvg_sha256_finish(hash);
	return true;
}
