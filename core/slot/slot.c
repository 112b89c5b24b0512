/* Naming and opening a slot. */
#include <string.h>

#include "slot.h"

#define MAX_SLOT_NAME 63
#define UNLOCKED_TRIES 50
#define UNLOCKED_PAUSE_US 10000

const struct pvg_parameter pvg_slot_parameter = {
	"slot",		  PVG_TEXT,	     .positional = true,
	.required = true, .metavar = "SLOT", .help = "the slot's name, such as prod",
};
const struct pvg_parameter pvg_any_slot_parameter = {
	"slot",
	PVG_TEXT,
	.positional = true,
	.metavar = "SLOT",
	.help = "one slot; all if left out",
};

bool pvg_slot_check_name(const char *name, pvg_error **err)
{
	const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");
	if (g_ascii_isalnum(name[0]) && !name[length] && length <= MAX_SLOT_NAME)
		return true;
	pvg_error_set(err, PVG_EUSAGE, "`%s` is not a valid slot name", name);
	pvg_error_hint(
		err, "use up to %d of a-z, 0-9, `.`, `_` and `-`, starting with a letter or digit",
		MAX_SLOT_NAME);
	return pvg_named(err, "invalid_slot_name");
}

bool pvg_slot_new(pvg_slot **out, pvg_context *context, const char *name, pvg_error **err)
{
	const char *home = pvg_slot_check_name(name, err) ? pvg_context_home(context, err) : NULL;
	pvg_store *store = home ? pvg_context_store(context, err) : NULL;
	if (!store)
		return false;
	const char *runtime = pvg_config_section(context, "slot", name, "runtime");
	*out = g_new(pvg_slot, 1);
	**out = (pvg_slot){ .context = context,
			    .store = store,
			    .home = home,
			    .name = g_strdup(name),
			    .prefix = g_strconcat(PVG_SLOT_KEYS, name, "/", NULL),
			    .section = runtime ? runtime : "",
			    .binding = pvg_config_section(context, "slot", name, "policy"),
			    .lock = -1 };
	return true;
}

void pvg_slot_free(pvg_slot *slot)
{
	if (!slot)
		return;
	pvg_close(&slot->lock);
	pvg_event_clear(&slot->head);
	g_free(slot->checkout);
	g_free(slot->name);
	g_free(slot->prefix);
	g_free(slot);
}

bool pvg_slot_settle(pvg_slot *slot, pvg_error **err)
{
	struct pvg_mark served;
	bool broken = false;
	if (!pvg_slot_lock(slot, err) || !pvg_log_find_head(slot, err) ||
	    !pvg_slot_needs_mending(&broken, &served, slot, err))
		return false;
	if (!broken)
		return true;
	slot->mended = true;
	return pvg_link_prepare(slot, served.checkout, err) &&
	       pvg_link_switch(slot, served.checkout, err) && pvg_link_flush(slot, err);
}

/* A reader's home may be read-only. Leaves the slot unlocked. */
static void try_to_remember(pvg_slot *slot)
{
	const pvg_event *head = &slot->head;
	struct pvg_mark seen;
	if (pvg_mark_read(&seen, slot, PVG_MARK_HEAD, NULL) && seen.sequence < head->sequence &&
	    pvg_slot_lock(slot, NULL))
		pvg_slot_remember(slot, head, NULL);
	pvg_close(&slot->lock);
}

/* Whether this home has begun a switch that the link does not show. */
static bool is_switching(const pvg_slot *slot)
{
	struct pvg_mark served;
	return pvg_mark_read(&served, slot, PVG_MARK_SERVED, NULL) &&
	       served.sequence >= slot->head.sequence;
}

static bool read_link_and_head(bool *broken, pvg_slot *slot, pvg_error **err)
{
	struct pvg_mark served;
	g_free(slot->checkout);
	slot->checkout = pvg_slot_checkout(slot);
	return pvg_log_find_head(slot, err) && pvg_slot_needs_mending(broken, &served, slot, err);
}

/* Most of the time the link and the log agree, and no lock is needed. If they do not, a switch may
 * be under way, and only the slot's lock gives a state that held at one moment. A reader who cannot
 * take the lock, in a home that is mounted read-only, waits for the switch instead. */
static bool read_state(pvg_slot *slot, pvg_error **err)
{
	bool broken = false;
	for (int tries = 0;; tries++) {
		if (!read_link_and_head(&broken, slot, err))
			return false;
		if (!broken && (pvg_slot_in_step(slot) || !is_switching(slot)))
			return true;
		if (pvg_slot_lock(slot, NULL))
			break;
		if (tries == UNLOCKED_TRIES)
			return true;
		g_usleep(UNLOCKED_PAUSE_US);
	}
	if (!pvg_slot_settle(slot, err))
		return false;
	g_free(slot->checkout);
	slot->checkout = pvg_slot_checkout(slot);
	return true;
}

bool pvg_slot_has_moved(const pvg_slot *slot)
{
	g_autofree char *checkout = pvg_slot_checkout(slot);
	struct pvg_mark seen;
	return !g_str_equal(checkout, slot->checkout) ||
	       (pvg_mark_read(&seen, slot, PVG_MARK_HEAD, NULL) &&
		seen.sequence > slot->head.sequence);
}

bool pvg_slot_check_binding(const pvg_slot *slot, pvg_error **err)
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

bool pvg_slot_open(pvg_slot **out, pvg_context *context, const char *name, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	if (!pvg_slot_new(&slot, context, name, err) || !read_state(slot, err))
		return false;
	try_to_remember(slot);
	*out = pvg_steal(&slot);
	return true;
}

bool pvg_fail_no_slot(pvg_error **err, const char *name)
{
	pvg_error_set(err, PVG_ENOTFOUND, "there is no slot %s", name);
	pvg_error_hint(err, "`provgate slot list` shows the slots; `provgate activate` makes one");
	return pvg_named(err, "slot_not_found");
}

bool pvg_slot_open_existing(pvg_slot **out, const struct pvg_call *call, pvg_error **err)
{
	return pvg_slot_open(out, call->context, pvg_json_string(call->input, "slot"), err) &&
	       ((*out)->head.sequence || pvg_fail_no_slot(err, (*out)->name));
}

bool pvg_slot_live_event(pvg_event *out, const pvg_slot *slot, pvg_error **err)
{
	if (pvg_event_active(&slot->head))
		return pvg_log_last_change(out, slot, slot->head.sequence, err);
	pvg_error_set(err, PVG_ENOTFOUND, "nothing is live on the slot %s", slot->name);
	return pvg_named(err, "slot_not_active");
}

bool pvg_slot_open_served(pvg_slot **out, pvg_event *event, const struct pvg_call *call,
			  pvg_error **err)
{
	if (!pvg_slot_open_existing(out, call, err))
		return false;
	if (pvg_slot_in_step(*out))
		return pvg_slot_live_event(event, *out, err);
	pvg_error_set(err, PVG_EINVALID,
		      "this machine does not serve what the log of the slot %s has live",
		      (*out)->name);
	pvg_error_hint(err, "run `provgate slot sync %s`", (*out)->name);
	return pvg_named(err, "slot_not_synced");
}
