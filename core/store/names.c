/* Write-once keys whose value is a fingerprint. */
#include <string.h>

#include "store.h"

bool pvg_store_lookup(pvg_digest *out, pvg_store *store, const char *key, pvg_error **err)
{
	g_autofree char *text = NULL;
	if (!pvg_store_read_key(&text, NULL, store, key, err))
		return false;
	g_strstrip(text);
	return pvg_digest_parse(out, text, strlen(text)) ||
	       pvg_fail(err, PVG_EINVALID, "%s/%s does not hold a fingerprint", store->url, key);
}

bool pvg_store_name(pvg_digest *digest, pvg_store *store, const char *key, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (pvg_store_put_key(store, key, PVG_DIGEST_TEXT(digest), &error))
		return true;
	return error->code == PVG_EEXISTS ? pvg_store_lookup(digest, store, key, err)
					  : pvg_forward(err, &error);
}

bool pvg_store_forget(pvg_store *store, const char *key, pvg_error **err)
{
	return pvg_storage_remove(store->storage, key, err);
}
