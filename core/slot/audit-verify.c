/* `audit verify`: the chain of each log, and the policies and reports that it names. */
#include <inttypes.h>

#include "slot.h"

#define OBJECT_BATCH 512

/* An object that the member @key of an event names. */
struct named {
	pvg_digest digest;
	uint64_t sequence;
	const char *key;
};

struct audit {
	const pvg_slot *slot;
	GHashTable *met; /* the digests of the policies and reports so far */
	GArray *unread;	 /* of struct named */
	const pvg_digest *witness;
	bool witnessed;
	pvg_event last;
};

static bool check_object(void *data, size_t index, pvg_error **err)
{
	const struct audit *audit = data;
	const struct named *named = &g_array_index(audit->unread, struct named, index);
	PVG_AUTO(pvg_view) view = NULL;
	return pvg_store_view(&view, audit->slot->store, &named->digest, PVG_MAX_DOCUMENT, err) ||
	       pvg_prefix(err, "the %s of event %" PRIu64 " of the slot %s: ", named->key,
			  named->sequence, audit->slot->name);
}

static bool check_objects(struct audit *audit, pvg_error **err)
{
	const size_t count = audit->unread->len;
	const bool intact = pvg_parallel_try(pvg_store_threads(audit->slot->store, count), count,
					     check_object, audit, err);
	g_array_set_size(audit->unread, 0);
	return intact;
}

static bool audit_event(void *data, const pvg_event *event, pvg_error **err)
{
	struct audit *audit = data;
	audit->witnessed |= audit->witness && pvg_digest_equal(audit->witness, &event->fingerprint);
	audit->last = (pvg_event){ event->sequence, event->fingerprint, NULL };
	for (const char *const *key = PVG_WORDS("policy", "report"); *key; key++) {
		struct named named = { .sequence = event->sequence, .key = *key };
		if (pvg_json_digest(&named.digest, event->json, *key) &&
		    g_hash_table_add(audit->met, g_memdup2(&named.digest, sizeof named.digest)))
			g_array_append_val(audit->unread, named);
	}
	return audit->unread->len < OBJECT_BATCH || check_objects(audit, err);
}

static bool audit_slot(json_object *slots, struct audit *audit, const struct pvg_call *call,
		       const char *name, pvg_error **err)
{
	PVG_AUTO(pvg_slot) slot = NULL;
	if (!pvg_slot_new(&slot, call->context, name, err))
		return false;
	audit->slot = slot;
	audit->last = (pvg_event){ 0 };
	if (!pvg_log_walk(slot, audit_event, audit, err) || !check_objects(audit, err))
		return false;
	if (!audit->last.sequence)
		return !pvg_json_get(call->input, "slot") || pvg_fail_no_slot(err, name);
	json_object *entry = pvg_json_append(slots, json_object_new_object());
	pvg_json_set_string(entry, "slot", name);
	pvg_json_set_u64(entry, "events", audit->last.sequence);
	pvg_json_set_digest(entry, "head", &audit->last.fingerprint);
	return true;
}

static bool run_verify(struct pvg_call *call, pvg_error **err)
{
	const char *head = pvg_json_string(call->input, "head");
	g_autoptr(GHashTable) met = pvg_digest_table_new();
	g_autoptr(GArray) unread = g_array_new(false, false, sizeof(struct named));
	g_autoptr(GPtrArray) names = NULL;
	pvg_digest witness;
	if ((head && !pvg_read_fingerprint(&witness, head, "--head", err)) ||
	    !(names = pvg_slot_names(call, err)))
		return false;
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	struct audit audit = { .met = met, .unread = unread, .witness = head ? &witness : NULL };
	for (guint i = 0; i < names->len; i++)
		if (!audit_slot(slots, &audit, call, names->pdata[i], err))
			return false;
	if (head && !audit.witnessed) {
		pvg_error_set(err, PVG_EINVALID,
			      "the log has no event %s: it was cut short or rewritten since that "
			      "was its head",
			      head);
		return pvg_named(err, "audit_log_broken");
	}
	/* Only now may this home take these heads for true. */
	PVG_EACH(entry, slots) {
		PVG_AUTO(pvg_slot) slot = NULL;
		if (!pvg_slot_open(&slot, call->context, pvg_json_string(entry, "slot"), err))
			return false;
	}
	return true;
}

static void print_verify(const struct pvg_printer *printer, json_object *output)
{
	json_object *slots = pvg_json_get(output, "slots");
	if (printer->quiet)
		return;
	if (!pvg_json_count(slots))
		pvg_print_line(printer, "there are no slots");
	PVG_EACH(slot, slots) {
		const uint64_t events = json_object_get_uint64(pvg_json_get(slot, "events"));
		pvg_print(printer, PVG_GOOD, "ok");
		pvg_print_line(printer, " %s: %" PRIu64 " event%s, head %s",
			       pvg_json_string(slot, "slot"), events, events == 1 ? "" : "s",
			       pvg_json_string(slot, "head"));
	}
}

const struct pvg_operation pvg_audit_verify_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.verify",
	.summary = "Check that no event was edited, removed or reordered",
	.example = "provgate audit verify prod",
	.parameters = PVG_PARAMETERS(
		&pvg_any_slot_parameter,
		PVG_PARAMETER("head", PVG_TEXT, .metavar = "FINGERPRINT",
			      .help = "an earlier head, which the log must still hold")),
	.formats = PVG_FORMATS({ "text", print_verify }),
	.run = run_verify,
};
