/* Events: their form, and making one. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "slot.h"

bool pvg_fail_log(pvg_error **err, const pvg_slot *slot, const char *format, ...)
{
	g_autofree char *what = PVG_FORMATTED(format);
	pvg_error_set(err, PVG_EINVALID, "the log of the slot %s was altered: %s", slot->name,
		      what);
	pvg_error_hint(err, "restore %s/%s from a backup, and find out who wrote there",
		       slot->store->url, slot->prefix);
	return pvg_named(err, "audit_log_broken");
}

void pvg_event_clear(pvg_event *event)
{
	json_object_put(event->json);
	*event = (pvg_event){ 0 };
}

void pvg_event_move(pvg_event *to, pvg_event *from)
{
	pvg_event_clear(to);
	*to = *from;
	*from = (pvg_event){ 0 };
}

const char *pvg_event_active(const pvg_event *event)
{
	return pvg_json_string(event->json, "active");
}

bool pvg_event_is_change(const pvg_event *event)
{
	return event->sequence && !pvg_json_is(event->json, "outcome", "refused") &&
	       !pvg_json_is(event->json, "outcome", "unbound");
}

json_object *pvg_event_describe(const pvg_event *event)
{
	json_object *copy = json_object_new_object();
	json_object_object_foreach(event->json, key, value)
		pvg_json_set(copy, key, json_object_get(value));
	pvg_json_set_digest(copy, "fingerprint", &event->fingerprint);
	return copy;
}

static GDateTime *parse_time(const char *text)
{
	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	return text ? g_date_time_new_from_iso8601(text, utc) : NULL;
}

GDateTime *pvg_event_time(const pvg_event *event)
{
	return parse_time(pvg_json_string(event->json, "time"));
}

bool pvg_time_parse(GDateTime **out, const char *text, bool end_of_day, pvg_error **err)
{
	const bool is_date = strlen(text) == strlen("2027-01-02");
	g_autofree char *whole = g_strconcat(
		text, is_date ? end_of_day ? "T23:59:59.999999Z" : "T00:00:00Z" : "", NULL);
	*out = parse_time(whole);
	if (*out)
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"`%s` is not a time such as 2027-01-02T15:04:05Z, or a date such as 2027-01-02",
		text);
	return pvg_named(err, "invalid_request");
}

static bool check_time(json_object *value, pvg_error **err)
{
	g_autoptr(GDateTime) time = parse_time(pvg_json_string(value, ""));
	return time || pvg_fail(err, PVG_EINVALID, "is not an RFC 3339 time");
}

/* Open, so that a later release can add members and still share the log. */
static const struct pvg_field event_shape = {
	.type = PVG_OBJECT,
	.open = true,
	.fields =
		(const struct pvg_field[]){
			{ "type", PVG_STRING, .one_of = PVG_WORDS(PVG_EVENT_TYPE) },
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
			{ "time", PVG_STRING, .check = check_time },
			{ NULL },
		},
};

bool pvg_event_parse(pvg_event *out, const pvg_slot *slot, uint64_t sequence, const char *text,
		     size_t length, pvg_error **err)
{
	PVG_AUTO(json_object) json = NULL;
	uint64_t own = 0;
	if (!pvg_json_parse(&json, text, length, 0, err) ||
	    !pvg_shape_check(json, &event_shape, err))
		return false;
	if (!pvg_json_u64(&own, json, "sequence") || own != sequence ||
	    !pvg_json_is(json, "slot", slot->name))
		return pvg_fail(err, PVG_EINVALID,
				"event %" PRIu64
				" of the slot %s stands in the place of event %" PRIu64,
				own, json_object_get_string(pvg_json_get(json, "slot")), sequence);
	pvg_event_clear(out);
	*out = (pvg_event){ sequence, pvg_sha256(slot->context, text, length), pvg_steal(&json) };
	return true;
}

static char *actor_name(const char *given)
{
	const char *named = given ? given : getenv("PROVGATE_ACTOR");
	g_autofree char *own =
		named && *named ? NULL
				: g_strconcat(g_get_user_name(), "@", g_get_host_name(), NULL);
	return g_utf8_make_valid(own ? own : named, -1);
}

bool pvg_event_new(pvg_event *out, const pvg_slot *slot, json_object *fields, const char *actor,
		   pvg_error **err)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%fZ");
	g_autofree char *who = actor_name(actor), *text = NULL;
	size_t length = 0;
	out->sequence = slot->head.sequence + 1;
	pvg_json_set_string(fields, "type", PVG_EVENT_TYPE);
	pvg_json_set_string(fields, "slot", slot->name);
	pvg_json_set_u64(fields, "sequence", out->sequence);
	pvg_json_set_digest(fields, "previous",
			    slot->head.sequence ? &slot->head.fingerprint : NULL);
	pvg_json_set_string(fields, "actor", who);
	pvg_json_set_string(fields, "time", time);
	return pvg_json_canonical(&text, &length, &out->fingerprint, slot->context, fields, err) &&
	       (length <= PVG_MAX_KEY_SIZE ||
		pvg_fail(err, PVG_EUSAGE, "the event would be too long")) &&
	       pvg_json_parse(&out->json, text, length, 0, err);
}

bool pvg_event_object(json_object **out, const pvg_slot *slot, const pvg_event *event,
		      const char *key, pvg_error **err)
{
	pvg_digest digest;
	if (!pvg_json_digest(&digest, event->json, key))
		return pvg_fail_log(err, slot, "event %" PRIu64 " has no %s", event->sequence, key);
	return pvg_store_json(out, slot->store, &digest, err) ||
	       pvg_prefix(err, "the %s of event %" PRIu64 ": ", key, event->sequence);
}
