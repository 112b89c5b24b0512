/* commands-revoke.so: revoking a release or a key, lifting that, and listing what is in force. */
#include <inttypes.h>
#include <string.h>

#include "operations.h"
#include "prunings.h"

/* Writing to the log */

/* Writes the event of @fields unless that would change nothing, and adds it to the output. */
static bool record(struct pvg_call *call, revocations *revoked, json_object *fields,
		   pvg_error **err)
{
	const bool undo = pvg_json_is(fields, "action", "undo");
	const bool has_weights = pvg_json_count(pvg_json_get(fields, "weights")) > 0;
	pvg_digest subject;
	pvg_json_digest(&subject, fields, "subject");
	for (;;) {
		const struct revocation *known =
			revocations_find(revoked, &subject, pvg_json_is(fields, "kind", "key"));
		if (undo && !known) {
			pvg_error_set(err, PVG_ENOTFOUND, "%s itself is not revoked",
				      pvg_json_string(fields, "subject"));
			pvg_error_hint(err, "`provgate revoke --list` shows what is");
			return pvg_named(err, "revocation_not_found");
		}
		if (!undo && known && (known->weights_count || !has_weights)) {
			pvg_json_append(pvg_json_get(call->output, "already"),
					revocation_describe(revoked, known));
			return true;
		}

		g_auto(log_event) event = { 0 };
		PVG_AUTO(pvg_error) unconfirmed = NULL;
		PVG_AUTO(pvg_error) error = NULL;
		bool moved = false;
		if (!event_new(&event, &revoked->log, &revoked->index.head, fields, call->actor,
			       err))
			return false;
		const bool written = log_append(&unconfirmed, &revoked->log, &event, &error);
		if (!written && error->code != PVG_EEXISTS)
			return pvg_forward(err, &error);
		if (written)
			pvg_json_append(pvg_json_get(call->output, "events"),
					event_describe(&event));
		if (unconfirmed)
			output_warn(call->output,
				    "the event is in the log, but the store did not confirm it",
				    unconfirmed);
		call->committed |= written;
		if (!revocations_refresh(&moved, revoked, err))
			return false;
		if (written)
			return true;
		if (!moved)
			return pvg_fail(err, PVG_EIO,
					"the store has revocation %" PRIu64 " but does not show it",
					event.sequence);
	}
}

static json_object *new_fields(json_object *input, const char *kind, const char *subject)
{
	json_object *fields = json_object_new_object();
	pvg_json_set_string(fields, "action", pvg_json_true(input, "undo") ? "undo" : "revoke");
	pvg_json_set_string(fields, "kind", kind);
	pvg_json_set_string(fields, "subject", subject);
	pvg_json_set_string(fields, "reason", pvg_json_string(input, "reason") ?: "");
	return fields;
}

static bool revoke_release(struct pvg_call *call, revocations *revoked, pvg_error **err)
{
	pvg_digest release;
	if (!release_resolve(&release, call->context, pvg_json_string(call->input, "fingerprint"),
			     err))
		return false;
	PVG_AUTO(json_object) fields =
		new_fields(call->input, "release", PVG_DIGEST_TEXT(&release));
	if (pvg_json_true(call->input, "undo") || pvg_json_true(call->input, "exact"))
		return record(call, revoked, fields, err);

	json_object *weights = pvg_json_set(fields, "weights", json_object_new_array());
	if (!release_weights(weights, call->context, &release, err))
		return false;
	/* A damaged log of prunings must not stand in the way of a revocation. */
	PVG_AUTO(pvg_error) error = NULL;
	if (!pvg_json_count(weights) &&
	    !prunings_recall_weights(weights, call->context, &release, &error) &&
	    error->code == PVG_EIO)
		return pvg_forward(err, &error);
	if (!pvg_json_count(weights))
		pvg_json_set_string(call->output, "warning",
				    "the store knows no weights files of it, so only this "
				    "fingerprint is refused, and whatever pins it; if you have its "
				    "files, run `provgate store add` on them and revoke it again");
	return record(call, revoked, fields, err);
}

static bool revoke_keys(struct pvg_call *call, revocations *revoked, pvg_error **err)
{
	const char *file = pvg_json_string(call->input, "key"),
		   *id = pvg_json_string(call->input, "key_id");
	PVG_AUTO(json_object) question = json_object_new_object();
	PVG_AUTO(json_object) answer = NULL;
	pvg_json_set_string(question, "file", file);
	if (file && !pvg_operation_call(&answer, call->context, "sign.keys", question, err))
		return false;
	g_autofree const char **in_file = file ? pvg_json_strings(answer, "keys") : NULL;
	for (const char *const *key = file ? in_file : PVG_WORDS(id); *key; key++) {
		g_autofree char *subject =
			g_strconcat(g_str_has_prefix(*key, "sha256:") ? "" : "sha256:", *key, NULL);
		PVG_AUTO(json_object) fields = new_fields(call->input, "key", subject);
		pvg_digest digest;
		if (!pvg_fingerprint_parse(&digest, subject, "--key-id", err) ||
		    !record(call, revoked, fields, err))
			return false;
	}
	return true;
}

/* Where it is live */

struct survey {
	pvg_context *context;
	const GPtrArray *names;
	GPtrArray *revocations; /* those of this call: one release, or some keys */
	struct {
		bool affected;
		pvg_error *error;
	} * slots;
};

static bool is_affected(bool *out, const struct survey *survey, const char *name, pvg_error **err)
{
	const struct revocation *first = survey->revocations->pdata[0];
	PVG_AUTO(slot_handle) slot = NULL;
	PVG_AUTO(json_object) report = NULL;
	g_auto(log_event) live = { 0 };
	if (!slot_new(&slot, survey->context, name, err) || !slot_find_head(slot, err))
		return false;
	if (!event_active(&slot->head))
		return true;
	if (!first->is_key)
		return revocation_refuses_stored(out, first, survey->context,
						 event_active(&slot->head), err);
	if (!slot_live_event(&live, slot, err) ||
	    !event_document(&report, slot, &live, "report", err))
		return false;
	for (guint i = 0; i < survey->revocations->len; i++)
		*out |= revocation_names_signer(survey->revocations->pdata[i], report);
	return true;
}

static void survey_slot(void *data, size_t index)
{
	const struct survey *survey = data;
	is_affected(&survey->slots[index].affected, survey, survey->names->pdata[index],
		    &survey->slots[index].error);
}

static void add_in_force(GPtrArray *list, const revocations *revoked, json_object *events)
{
	for (size_t i = 0; i < pvg_json_count(events); i++) {
		json_object *event = pvg_json_at(events, i);
		pvg_digest subject = { 0 };
		pvg_json_digest(&subject, event, "subject");
		const struct revocation *revocation =
			revocations_find(revoked, &subject, pvg_json_is(event, "kind", "key"));
		if (revocation)
			g_ptr_array_add(list, (void *)revocation);
	}
}

/* The revocation is in force by now, so a slot that cannot be read is only a warning. */
static void name_live_slots(struct pvg_call *call, const revocations *revoked)
{
	json_object *live = pvg_json_set(call->output, "live", json_object_new_array());
	PVG_AUTO(pvg_error) error = NULL;
	g_autoptr(GPtrArray) names = slot_names(call->context, NULL, &error);
	if (!names) {
		output_warn(call->output, "the slots could not be listed", error);
		return;
	}
	g_autoptr(GPtrArray) own = g_ptr_array_new();
	add_in_force(own, revoked, pvg_json_get(call->output, "events"));
	add_in_force(own, revoked, pvg_json_get(call->output, "already"));
	if (!own->len)
		return;
	struct survey survey = { call->context, names, own };
	survey.slots = g_malloc0_n(names->len + 1, sizeof *survey.slots);
	pvg_parallel(pvg_store_threads(revoked->log.store, names->len), names->len, survey_slot,
		     &survey);
	for (guint i = 0; i < names->len; i++) {
		if (survey.slots[i].affected)
			pvg_json_append(live, json_object_new_string(names->pdata[i]));
		if (survey.slots[i].error)
			output_warn(call->output, "not every slot could be read",
				    survey.slots[i].error);
		pvg_error_free(survey.slots[i].error);
	}
	g_free(survey.slots);
}

/* The commands */

struct listing {
	GHashTable *in_force; /* their sequences */
	json_object *list;
};

static bool list_if_in_force(void *data, const log_event *event, pvg_error **err)
{
	const struct listing *listing = data;
	if (g_hash_table_contains(listing->in_force, &event->sequence))
		pvg_json_append(listing->list, event_describe(event));
	return true;
}

static bool run_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(revocations) revoked = NULL;
	if (!revocations_open(&revoked, call->context, REVOCATIONS_READ_ONLY, err))
		return false;
	g_autoptr(GHashTable) in_force = g_hash_table_new(g_int64_hash, g_int64_equal);
	for (const struct revocation *each = NULL; (each = revocations_next(revoked, each));)
		g_hash_table_add(in_force, (void *)&each->sequence);
	call->output = json_object_new_object();
	struct listing listing = { in_force, pvg_json_set(call->output, "revocations",
							  json_object_new_array()) };
	return log_walk(&revoked->log, NULL, list_if_in_force, &listing, err);
}

static bool check_call(json_object *input, pvg_error **err)
{
	const bool list = pvg_json_true(input, "list"), undo = pvg_json_true(input, "undo");
	const bool is_release = pvg_json_get(input, "fingerprint") != NULL;
	if (list + is_release + !!pvg_json_get(input, "key") + !!pvg_json_get(input, "key_id") != 1)
		pvg_error_set(err, PVG_EUSAGE,
			      "give one of FINGERPRINT, --key, --key-id and --list");
	else if (pvg_json_true(input, "exact") && (!is_release || undo))
		pvg_error_set(err, PVG_EUSAGE, "--exact is for revoking a release");
	else if (list && undo)
		pvg_error_set(err, PVG_EUSAGE, "--undo needs a FINGERPRINT or a key");
	else
		return check_reason(input, list || undo ? NULL : "a revocation", err);
	return pvg_named(err, "invalid_request");
}

static bool run_revoke(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(revocations) revoked = NULL;
	if (!check_call(call->input, err))
		return false;
	if (pvg_json_true(call->input, "list"))
		return run_list(call, err);
	if (!revocations_open(&revoked, call->context, 0, err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set(call->output, "events", json_object_new_array());
	pvg_json_set(call->output, "already", json_object_new_array());
	if (pvg_json_get(call->input, "fingerprint") ? !revoke_release(call, revoked, err)
						     : !revoke_keys(call, revoked, err))
		return false;
	if (!pvg_json_true(call->input, "undo"))
		name_live_slots(call, revoked);
	return true;
}

static void print_events(const struct pvg_printer *printer, json_object *events, const char *verb)
{
	for (size_t i = 0; i < pvg_json_count(events) && !printer->quiet; i++) {
		json_object *event = pvg_json_at(events, i);
		pvg_print_line(printer, "%s %s%s (revocation %" PRIu64 ")",
			       pvg_json_is(event, "action", "undo") ? "no longer revoked:" : verb,
			       pvg_json_is(event, "kind", "key") ? "the key " : "",
			       pvg_json_string(event, "subject"),
			       json_object_get_uint64(pvg_json_get(event, "sequence")));
	}
}

static void print_revoke(const struct pvg_printer *printer, json_object *output)
{
	json_object *listed = pvg_json_get(output, "revocations"),
		    *live = pvg_json_get(output, "live");
	for (size_t i = 0; i < pvg_json_count(listed); i++)
		event_print(printer, pvg_json_at(listed, i));
	if (listed && !pvg_json_count(listed) && !printer->quiet)
		pvg_print_line(printer, "nothing is revoked");
	print_events(printer, pvg_json_get(output, "events"), "revoked");
	print_events(printer, pvg_json_get(output, "already"), "already revoked:");
	if (pvg_json_string(output, "warning"))
		pvg_print_line(printer, "warning: %s", pvg_json_string(output, "warning"));

	json_object *first = pvg_json_at(pvg_json_get(output, "events"), 0)
				     ?: pvg_json_at(pvg_json_get(output, "already"), 0);
	for (size_t i = 0; i < pvg_json_count(live); i++) {
		const char *slot = json_object_get_string(pvg_json_at(live, i));
		if (pvg_json_is(first, "kind", "key"))
			pvg_print_line(printer,
				       "it signed what is live in %s: run `provgate slot check %s`",
				       slot, slot);
		else
			pvg_print_line(printer,
				       "%s still serves what is revoked: run `provgate slot "
				       "rollback %s`",
				       slot, slot);
	}
}

static const struct pvg_operation revoke_operation = {
	.size = sizeof revoke_operation,
	.name = "revoke",
	.summary = "Refuse a release or a signer from now on, under every policy",
	.example = "provgate revoke sha256:839df283 --reason 'trained on leaked labels'",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("fingerprint", PVG_TEXT, .positional = true, .metavar = "FINGERPRINT",
			      .help = "a release; of a stored one, a unique prefix will do"),
		PVG_PARAMETER("key", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "a signer's public key, in place of a release"),
		PVG_PARAMETER("key_id", PVG_TEXT, .metavar = "HEX",
			      .help = "the same by its identity, as reports give it"),
		&reason_parameter,
		PVG_PARAMETER("exact", PVG_FLAG,
			      .help = "spare other releases that hold the same weights"),
		PVG_PARAMETER("undo", PVG_FLAG, .help = "lift the revocation"),
		PVG_PARAMETER("list", PVG_FLAG, .help = "show what is revoked")),
	.formats = PVG_FORMATS({ "text", print_revoke }),
	.run = run_revoke,
};

static const struct pvg_operation list_operation = {
	.size = sizeof list_operation,
	.name = "revoke.list",
	.summary = "List the revocations that are in force",
	.hidden = true,
	.run = run_list,
};

/* Whoever runs the gate reads the revocations too, and says so if the store cannot be reached. */
static bool run_keys(struct pvg_call *call, pvg_error **err)
{
	g_autofree const char **keys = pvg_json_strings(call->input, "keys");
	PVG_AUTO(revocations) revoked = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	call->output = json_object_new_object();
	json_object *list = pvg_json_set(call->output, "revoked", json_object_new_array());
	if (!revocations_open(&revoked, call->context,
			      REVOCATIONS_OR_REMEMBERED | REVOCATIONS_READ_ONLY, &error))
		return pvg_error_status(error) != PVG_REFUSED || pvg_forward(err, &error);
	for (const char **key = keys; key && *key; key++) {
		pvg_digest digest;
		const struct revocation *revocation =
			pvg_digest_parse_hex(&digest, *key, strlen(*key))
				? revocations_find(revoked, &digest, true)
				: NULL;
		if (!revocation)
			continue;
		PVG_AUTO(json_object) event = revocation_describe(revoked, revocation);
		json_object *entry = pvg_json_append(list, json_object_new_object());
		pvg_json_set_string(entry, "key", *key);
		pvg_json_set_string(entry, "reason", pvg_json_string(event, "reason") ?: "");
	}
	return true;
}

static const struct pvg_operation keys_operation = {
	.size = sizeof keys_operation,
	.name = "revoke.keys",
	.summary = "Tell which of some keys are revoked",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("keys", PVG_LIST)),
	.run = run_keys,
};

PVG_PLUGIN(.description = "revokes releases and signers",
	   .operations = PVG_OPERATIONS(&revoke_operation, &list_operation, &keys_operation));
