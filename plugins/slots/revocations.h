/* Revocations: one log for the whole store, and what it has in force. */
#pragma once

#include "log.h"

/** The check under which reports tell of a revocation. */
#define REVOKED_CHECK "gate.revoked"
#define REVOKED_RULE "the release is not revoked"

typedef struct revocations {
	struct event_log log;
	log_index index;
	pvg_error *outage; /* why only what the home remembers is known; or NULL */
} revocations;

enum {
	/** If the store cannot be reached, go by what the home remembers. */
	REVOCATIONS_OR_REMEMBERED = 1 << 0,
	/** Do not even try to reach it. */
	REVOCATIONS_REMEMBERED = 1 << 1,
	/** Write nothing to the home, unless that spares the next reader much. */
	REVOCATIONS_READ_ONLY = 1 << 2,
};

PVG_MUST_USE bool revocations_open(revocations **out, pvg_context *context, uint32_t flags,
				   pvg_error **err);
void revocations_free(revocations *self);
PVG_DEFINE_AUTO(revocations, revocations_free)
/** Reads what has come since they were opened, and sets *@moved if there was any. */
PVG_MUST_USE bool revocations_refresh(bool *moved, revocations *self, pvg_error **err);
/** Visits the whole log, and holds it against what this home saw. */
PVG_MUST_USE bool revocations_walk(pvg_context *context, event_visit visit, void *data,
				   pvg_error **err);

/** One revocation that is in force. */
struct revocation {
	pvg_digest subject; /* a release's fingerprint, or a key's */
	uint64_t sequence;  /* of its event */
	uint32_t is_key;
	uint32_t weights_count;
	pvg_digest weights[];
};

/** The first, or with @previous the next; NULL after the last. */
const struct revocation *revocations_next(const revocations *self,
					  const struct revocation *previous);
/** The last revocation of exactly this release or key, or NULL. */
const struct revocation *revocations_find(const revocations *self, const pvg_digest *subject,
					  bool is_key);
/** The revocation that refuses the stored @release, or NULL. It reads only documents. */
PVG_MUST_USE bool revocations_match_stored(const struct revocation **out, const revocations *self,
					   const char *release, pvg_error **err);
/** Whether this one @revocation refuses it. */
PVG_MUST_USE bool revocation_refuses_stored(bool *out, const struct revocation *revocation,
					    pvg_context *context, const char *release,
					    pvg_error **err);
/** Whether @revocation is of a key that the stored @report counted as a signer. */
bool revocation_names_signer(const struct revocation *revocation, json_object *report);
/** The first revocation that is, or NULL. */
const struct revocation *revocations_match_signer(const revocations *self, json_object *report);
/** The event of @revocation, or NULL for none. In an outage, only its sequence and subject. */
json_object *revocation_describe(const revocations *self, const struct revocation *revocation);
/** Refuses @result, for good, if @target is revoked. */
void revocations_judge(const revocations *self, pvg_result *result, pvg_target *target);
