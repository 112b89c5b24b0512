/* `audit verify`: the chain of each log, and the policies and reports that it names. */
#include <inttypes.h>

#include "operations.h"
#include "prunings.h"

#define OBJECT_BATCH 512

/* An object that the member @key of an event names. */
struct named {
	pvg_digest digest;
	uint64_t sequence;
	const char *key;
};

struct audit {
	const slot_handle *slot;
	GHashTable *met; /* the fingerprints of the policies and reports so far */
	GArray *unread;	 /* of struct named */
	const pvg_digest *witness;
	bool witnessed;
	log_event last;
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

static bool note_event(void *data, const log_event *event, pvg_error **err)
{
	struct audit *audit = data;
	audit->witnessed |= audit->witness && pvg_digest_equal(audit->witness, &event->fingerprint);
	audit->last = (log_event){ event->sequence, event->fingerprint, NULL };
	return true;
}

static bool audit_event(void *data, const log_event *event, pvg_error **err)
{
	struct audit *audit = data;
	note_event(audit, event, err);
	for (const char *const *key = PVG_WORDS("policy", "report"); *key; key++) {
		struct named named = { .sequence = event->sequence, .key = *key };
		if (pvg_json_digest(&named.digest, event->json, *key) &&
		    g_hash_table_add(audit->met, g_strdup(pvg_json_string(event->json, *key))))
			g_array_append_val(audit->unread, named);
	}
	return audit->unread->len < OBJECT_BATCH || check_objects(audit, err);
}

static bool audit_slot(json_object *slots, struct audit *audit, const struct pvg_call *call,
		       const char *name, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	if (!slot_new(&slot, call->context, name, err))
		return false;
	audit->slot = slot;
	audit->last = (log_event){ 0 };
	if (!slot_walk(slot, audit_event, audit, err) || !check_objects(audit, err))
		return false;
	if (!audit->last.sequence)
		return !pvg_json_get(call->input, "slot") || fail_no_slot(err, name);
	json_object *entry = pvg_json_append(slots, json_object_new_object());
	pvg_json_set_string(entry, "slot", name);
	pvg_json_set_u64(entry, "events", audit->last.sequence);
	pvg_json_set_digest(entry, "head", &audit->last.fingerprint);
	return true;
}

static bool audit_other_log(json_object *output, const char *name, log_walker walk,
			    struct audit *audit, pvg_context *context, pvg_error **err)
{
	audit->last = (log_event){ 0 };
	if (!walk(context, note_event, audit, err))
		return false;
	if (!audit->last.sequence)
		return true;
	json_object *entry = pvg_json_set(output, name, json_object_new_object());
	pvg_json_set_u64(entry, "events", audit->last.sequence);
	pvg_json_set_digest(entry, "head", &audit->last.fingerprint);
	return true;
}

static bool run_verify(struct pvg_call *call, pvg_error **err)
{
	const char *head = pvg_json_string(call->input, "head");
	g_autoptr(GHashTable) met = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) unread = g_array_new(false, false, sizeof(struct named));
	g_autoptr(GPtrArray) names = NULL;
	pvg_digest witness;
	if ((head && !pvg_fingerprint_parse(&witness, head, "--head", err)) ||
	    !(names = slot_names(call->context, pvg_json_string(call->input, "slot"), err)))
		return false;
	call->output = json_object_new_object();
	json_object *slots = pvg_json_set(call->output, "slots", json_object_new_array());
	struct audit audit = { .met = met, .unread = unread, .witness = head ? &witness : NULL };
	for (guint i = 0; i < names->len; i++)
		if (!audit_slot(slots, &audit, call, names->pdata[i], err))
			return false;
	if (!audit_other_log(call->output, "revocations", revocations_walk, &audit, call->context,
			     err) ||
	    !audit_other_log(call->output, "prunings", prunings_walk, &audit, call->context, err))
		return false;
	if (head && !audit.witnessed) {
		pvg_error_set(err, PVG_EINVALID,
			      "the log has no event %s: it was cut short or rewritten since that "
			      "was its head",
			      head);
		return pvg_named(err, "audit_log_broken");
	}
	/* Only now may this home take these heads for true. */
	for (size_t i = 0; i < pvg_json_count(slots); i++) {
		json_object *entry = pvg_json_at(slots, i);
		PVG_AUTO(slot_handle) slot = NULL;
		if (!slot_open(&slot, call->context, pvg_json_string(entry, "slot"), err))
			return false;
	}
	PVG_AUTO(revocations) revoked = NULL;
	return revocations_open(&revoked, call->context, 0, err);
}

static void print_log(const struct pvg_printer *printer, const char *name, json_object *log)
{
	const uint64_t events = json_object_get_uint64(pvg_json_get(log, "events"));
	pvg_print(printer, PVG_GOOD, "ok");
	pvg_print_line(printer, " %s: %" PRIu64 " event%s, head %s", name, events,
		       events == 1 ? "" : "s", pvg_json_string(log, "head"));
}

static void print_verify(const struct pvg_printer *printer, json_object *output)
{
	json_object *slots = pvg_json_get(output, "slots");
	if (printer->quiet)
		return;
	if (!pvg_json_count(slots))
		pvg_print_line(printer, "there are no slots");
	for (size_t i = 0; i < pvg_json_count(slots); i++)
		print_log(printer, pvg_json_string(pvg_json_at(slots, i), "slot"),
			  pvg_json_at(slots, i));
	if (pvg_json_get(output, "revocations"))
		print_log(printer, "(revocations)", pvg_json_get(output, "revocations"));
	if (pvg_json_get(output, "prunings"))
		print_log(printer, "(prunings)", pvg_json_get(output, "prunings"));
}

const struct pvg_operation audit_verify_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "audit.verify",
	.summary = "Check that no event was edited, removed or reordered",
	.example = "provgate audit verify prod",
	.parameters = PVG_PARAMETERS(
		&any_slot_parameter,
		PVG_PARAMETER("head", PVG_TEXT, .metavar = "FINGERPRINT",
			      .help = "an earlier head, which the log must still hold")),
	.formats = PVG_FORMATS({ "text", print_verify }),
	.run = run_verify,
};
