/* Opening a slot: finding the head of its log, and whether this home's link follows it. */
#include "slot.h"

#include <inttypes.h>
#include <string.h>

#define UNLOCKED_TRIES 50
#define UNLOCKED_PAUSE_US 10000

#define EVENT_TYPE "provgate.event.v1"

/* Open, so that a later release can add members and still share the log. */
static const struct pvg_field event_shape = {
	.type = PVG_OBJECT,
	.open = true,
	.fields =
		(const struct pvg_field[]){
			{ "type", PVG_STRING, .one_of = PVG_WORDS(EVENT_TYPE) },
			{ "slot", PVG_STRING },
			{ "sequence", PVG_U64 },
			{ "previous", PVG_DIGEST, .optional = true },
			{ "since", PVG_U64, .optional = true },
			{ "action", PVG_STRING,
			  .one_of = PVG_WORDS("activate", "rollback", "deactivate", "unbind") },
			{ "outcome", PVG_STRING,
			  .one_of = PVG_WORDS("activated", "overridden", "refused", "deactivated",
					      "unbound") },
			{ "subject", PVG_DIGEST, .optional = true },
			{ "evidence", PVG_DIGEST, .optional = true },
			{ "active", PVG_DIGEST, .optional = true },
			{ "policy", PVG_DIGEST, .optional = true },
			{ "report", PVG_DIGEST, .optional = true },
			{ "bound", PVG_BOOL, .optional = true },
			{ "allow_mismatch", PVG_BOOL },
			{ "reason", PVG_STRING, .optional = true },
			{ "actor", PVG_STRING },
			{ "time", PVG_STRING, .check = event_check_time },
			{ NULL },
		},
};

bool slot_new(slot_handle **out, pvg_context *context, const char *name, pvg_error **err)
{
	const char *home = slot_check_name(name, err) ? pvg_context_home(context, err) : NULL;
	pvg_store *store = home ? pvg_context_store(context, err) : NULL;
	if (!store)
		return false;
	const char *runtime = pvg_config_section(context, "slot", name, "runtime");
	slot_handle *slot = *out = g_new(slot_handle, 1);
	*slot = (slot_handle){ .context = context,
			       .store = store,
			       .home = home,
			       .name = g_strdup(name),
			       .section = runtime ? runtime : "",
			       .binding = pvg_config_section(context, "slot", name, "policy"),
			       .lock = -1 };
	slot->log = (struct event_log){ .context = context,
					.store = store,
					.prefix = g_strconcat(SLOT_KEYS, name, "/", NULL),
					.type = EVENT_TYPE,
					.shape = &event_shape,
					.slot = slot->name,
					.title = g_strconcat("the log of the slot ", name, NULL) };
	return true;
}

void slot_free(slot_handle *slot)
{
	if (!slot)
		return;
	pvg_close(&slot->lock);
	event_clear(&slot->head);
	pvg_error_free(slot->outage);
	json_object_put(slot->kept);
	g_free(slot->checkout);
	g_free(slot->name);
	g_free((char *)slot->log.prefix);
	g_free((char *)slot->log.title);
	g_free(slot);
}

bool slot_find_head(slot_handle *slot, pvg_error **err)
{
	struct mark seen;
	event_clear(&slot->head);
	if (!mark_read(&seen, slot, MARK_HEAD, err))
		return false;
	if (!slot_read(&slot->head, slot, seen.sequence, err) ||
	    !mark_check(&seen, slot, &slot->head, err))
		return mark_explain(slot, err);
	uint64_t last = seen.sequence;
	return log_find_end(&last, &slot->log, err) &&
	       (last == seen.sequence || slot_read(&slot->head, slot, last, err));
}

/* The gate passed it before the kill, but nothing that is revoked may newly be served. Whether
 * enough signers are left without a revoked one is for the gate to say, in `slot sync`. */
static bool may_mend(bool *out, const slot_handle *slot, pvg_error **err)
{
	PVG_AUTO(revocations) revoked = NULL;
	PVG_AUTO(json_object) report = NULL;
	g_auto(log_event) live = { 0 };
	const struct revocation *revocation = NULL;
	*out = true;
	if (!event_active(&slot->head))
		return true;
	if (!revocations_open(&revoked, slot->context, 0, err) ||
	    !revocations_match_stored(&revocation, revoked, event_active(&slot->head), err) ||
	    !slot_live_event(&live, slot, err) ||
	    !event_document(&report, slot, &live, "report", err))
		return false;
	*out = !revocation && !revocations_match_signer(revoked, report);
	return true;
}

bool slot_lock_head(slot_handle *slot, pvg_error **err)
{
	struct mark served;
	bool mend = false;
	if (!slot_lock(slot, err) || !slot_find_head(slot, err) ||
	    !slot_needs_mending(&mend, &served, slot, err))
		return false;
	if (mend && !may_mend(&mend, slot, err))
		return false;
	if (!mend)
		return true;
	slot->mended = true;
	return link_prepare(slot, served.checkout, err) &&
	       link_switch(slot, served.checkout, err) && link_flush(slot, err);
}

/* Whether this home has begun to switch to the head, or past it. */
static bool is_switching(const slot_handle *slot)
{
	struct mark served;
	return mark_read(&served, slot, MARK_SERVED, NULL) &&
	       served.sequence >= slot->head.sequence;
}

/* Most of the time the link and the log agree, and no lock is needed. If they do not, a switch may
 * be under way, and only the slot's lock gives a state that held at one moment. A reader who cannot
 * take the lock, in a home that is mounted read-only, waits for the switch instead. */
static bool read_state(slot_handle *slot, pvg_error **err)
{
	for (int tries = 0;; tries++) {
		struct mark served;
		bool broken = false;
		slot_read_link(slot);
		if (!slot_find_head(slot, err) || !slot_needs_mending(&broken, &served, slot, err))
			return false;
		if (!broken && (slot_in_step(slot) || !is_switching(slot)))
			return true;
		if (slot_lock(slot, NULL))
			break;
		if (tries == UNLOCKED_TRIES)
			return true;
		g_usleep(UNLOCKED_PAUSE_US);
	}
	if (!slot_lock_head(slot, err))
		return false;
	slot_read_link(slot);
	return true;
}

static bool load(slot_handle *slot, pvg_error **err)
{
	struct mark seen;
	const bool read = read_state(slot, err);
	/* A reader's home may be read-only. */
	if (read && mark_read(&seen, slot, MARK_HEAD, NULL) &&
	    seen.sequence < slot->head.sequence && slot_lock(slot, NULL))
		slot_remember(slot, &slot->head, NULL);
	pvg_close(&slot->lock);
	return read;
}

bool slot_open(slot_handle **out, pvg_context *context, const char *name, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	if (!slot_new(&slot, context, name, err) || !load(slot, err))
		return false;
	*out = pvg_steal(&slot);
	return true;
}

bool fail_no_slot(pvg_error **err, const char *name)
{
	pvg_error_set(err, PVG_ENOTFOUND, "there is no slot %s", name);
	pvg_error_hint(err, "`provgate slot list` shows the slots; `provgate activate` makes one");
	return pvg_named(err, "slot_not_found");
}

bool slot_open_existing(slot_handle **out, pvg_context *context, const char *name, pvg_error **err)
{
	if (!slot_open(out, context, name, err))
		return false;
	return (*out)->head.sequence || fail_no_slot(err, name);
}

bool slot_live_event(log_event *out, const slot_handle *slot, pvg_error **err)
{
	if (event_active(&slot->head))
		return slot_last_change(out, slot, slot->head.sequence, err);
	pvg_error_set(err, PVG_ENOTFOUND, "nothing is live on the slot %s", slot->name);
	return pvg_named(err, "slot_not_active");
}

bool slot_open_or_fall_back(slot_handle **out, pvg_context *context, const char *name,
			    pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (!slot_new(out, context, name, err))
		return false;
	if (!load(*out, &error) && !slot_fall_back(*out, &error, err))
		return false;
	return (*out)->head.sequence || fail_no_slot(err, name);
}

bool slot_open_served(slot_handle **out, log_event *event, pvg_context *context, const char *name,
		      pvg_error **err)
{
	if (!slot_open_or_fall_back(out, context, name, err))
		return false;
	if (slot_in_step(*out))
		return slot_live_event(event, *out, err);
	pvg_error_set(err, PVG_EINVALID,
		      "this machine does not serve what the log of the slot %s has live", name);
	pvg_error_hint(err, "run `provgate slot sync %s`", name);
	return pvg_named(err, "slot_not_synced");
}

bool slot_has_moved(const slot_handle *slot)
{
	g_autofree char *checkout = slot_checkout(slot);
	struct mark seen;
	if (!g_str_equal(checkout, slot->checkout))
		return true;
	return !slot->outage && mark_read(&seen, slot, MARK_HEAD, NULL) &&
	       seen.sequence > slot->head.sequence;
}

bool slot_check_binding(const slot_handle *slot, pvg_error **err)
{
	if (slot->binding || !pvg_json_true(slot->head.json, "bound"))
		return true;
	pvg_error_set(err, PVG_EUSAGE,
		      "the slot %s was bound to a policy at its last event, and no [slot %s] of "
		      "this configuration binds it",
		      slot->name, slot->name);
	pvg_error_hint(err,
		       "check $PROVGATE_CONFIG or --config; to end the binding on purpose, run "
		       "`provgate slot unbind %s --reason TEXT`",
		       slot->name);
	return pvg_named(err, "slot_binding_missing");
}

bool fail_no_event(pvg_error **err, const slot_handle *slot, uint64_t sequence)
{
	pvg_error_set(err, PVG_ENOTFOUND,
		      "the slot %s has events 1 to %" PRIu64 ", and no event %" PRIu64, slot->name,
		      slot->head.sequence, sequence);
	return pvg_named(err, "event_not_found");
}
