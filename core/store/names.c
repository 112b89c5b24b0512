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

/* A tree can be stored again with new evidence, such as a signature. The last entry counts. */
struct evidence_log {
	char prefix[sizeof "evidence//" + 64];
	uint64_t last;
};

static bool read_log(struct evidence_log *log, struct pvg_stored *id, pvg_store *store,
		     pvg_error **err)
{
	g_snprintf(log->prefix, sizeof log->prefix, "evidence/%s/",
		   PVG_DIGEST_HEX(&id->fingerprint));
	log->last = 0;
	if (!pvg_store_last_sequence(&log->last, store, log->prefix, err))
		return false;
	g_autofree char *key = pvg_sequence_key(log->prefix, log->last);
	id->has_evidence = log->last > 0;
	return !id->has_evidence || pvg_store_lookup(&id->evidence, store, key, err);
}

bool pvg_store_find_evidence(struct pvg_stored *id, pvg_store *store, pvg_error **err)
{
	struct evidence_log log;
	return read_log(&log, id, store, err);
}

bool pvg_store_note_evidence(pvg_store *store, const struct pvg_stored *id, pvg_error **err)
{
	struct evidence_log log;
	struct pvg_stored known = *id;
	if (!read_log(&log, &known, store, err))
		return false;
	if (known.has_evidence && pvg_digest_equal(&known.evidence, &id->evidence))
		return true;
	/* Of two that race, either may be the last. */
	g_autofree char *key = pvg_sequence_key(log.prefix, log.last + 1);
	pvg_digest evidence = id->evidence;
	return pvg_store_name(&evidence, store, key, err);
}
