/* What the events of all logs have in common, and making one. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"

#define MAX_REASON 4096

void event_clear(log_event *event)
{
	json_object_put(event->json);
	*event = (log_event){ 0 };
}

void event_move(log_event *to, log_event *from)
{
	event_clear(to);
	*to = *from;
	*from = (log_event){ 0 };
}

json_object *event_describe(const log_event *event)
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

GDateTime *event_time(const log_event *event)
{
	return parse_time(pvg_json_string(event->json, "time"));
}

int64_t event_microseconds(const log_event *event)
{
	g_autoptr(GDateTime) time = event_time(event);
	return g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
}

bool event_check_time(json_object *value, pvg_error **err)
{
	g_autoptr(GDateTime) time = parse_time(pvg_json_string(value, ""));
	return time || pvg_fail(err, PVG_EINVALID, "is not an RFC 3339 time");
}

bool time_parse(GDateTime **out, const char *text, bool end_of_day, pvg_error **err)
{
	const bool is_date = strlen(text) == strlen("2027-01-02");
	const char *clock = end_of_day ? "T23:59:59.999999Z" : "T00:00:00Z";
	g_autofree char *whole = g_strconcat(text, is_date ? clock : "", NULL);
	*out = parse_time(whole);
	if (*out)
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"`%s` is not a time such as 2027-01-02T15:04:05Z, or a date such as 2027-01-02",
		text);
	return pvg_named(err, "invalid_request");
}

static bool is_blank(const char *text)
{
	for (; text && *text; text = g_utf8_next_char(text))
		if (g_unichar_isgraph(g_utf8_get_char(text)))
			return false;
	return true;
}

bool check_reason(json_object *input, const char *needed_by, pvg_error **err)
{
	const char *reason = pvg_json_string(input, "reason");
	if (reason && (strlen(reason) > MAX_REASON || !g_utf8_validate(reason, -1, NULL)))
		pvg_error_set(err, PVG_EUSAGE, "the reason must be UTF-8 text of at most %d bytes",
			      MAX_REASON);
	else if (needed_by && is_blank(reason))
		pvg_error_set(err, PVG_EUSAGE,
			      "%s needs a reason for the audit log: give --reason TEXT", needed_by);
	else
		return true;
	return pvg_named(err, "invalid_request");
}

bool event_parse(log_event *out, const struct event_log *log, uint64_t sequence, const char *text,
		 size_t length, pvg_error **err)
{
	PVG_AUTO(json_object) json = NULL;
	if (!pvg_json_parse(&json, text, length, 0, err) || !pvg_shape_check(json, log->shape, err))
		return false;
	const uint64_t own = json_object_get_uint64(pvg_json_get(json, "sequence"));
	const char *slot = pvg_json_string(json, "slot");
	if (own != sequence || g_strcmp0(slot, log->slot) != 0)
		return pvg_fail(err, PVG_EINVALID,
				"event %" PRIu64 "%s%s stands in the place of event %" PRIu64, own,
				slot ? " of the slot " : "", slot ? slot : "", sequence);
	event_clear(out);
	*out = (log_event){ sequence, pvg_sha256(log->context, text, length), pvg_steal(&json) };
	return true;
}

static char *actor_name(const char *given)
{
	const char *named = given ? given : getenv("PROVGATE_ACTOR");
	if (named && *named)
		return g_utf8_make_valid(named, -1);
	g_autofree char *own = g_strconcat(g_get_user_name(), "@", g_get_host_name(), NULL);
	return g_utf8_make_valid(own, -1);
}

bool event_new(log_event *out, const struct event_log *log, const log_event *head,
	       json_object *fields, const char *actor, pvg_error **err)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%fZ");
	g_autofree char *who = actor_name(actor), *text = NULL;
	size_t length = 0;
	event_clear(out);
	out->sequence = head->sequence + 1;
	pvg_json_set_string(fields, "type", log->type);
	if (log->slot)
		pvg_json_set_string(fields, "slot", log->slot);
	pvg_json_set_u64(fields, "sequence", out->sequence);
	pvg_json_set_digest(fields, "previous", head->sequence ? &head->fingerprint : NULL);
	pvg_json_set_string(fields, "actor", who);
	pvg_json_set_string(fields, "time", time);
	if (!pvg_json_canonical(&text, &length, &out->fingerprint, log->context, fields, err))
		return false;
	if (length > PVG_MAX_KEY_SIZE)
		return pvg_fail(err, PVG_EUSAGE, "the event would be too long");
	return pvg_json_parse(&out->json, text, length, 0, err);
}

bool slot_check_name(const char *name, pvg_error **err)
{
	if (pvg_is_short_name(name))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "`%s` is not a valid slot name", name);
	pvg_error_hint(err, "use " PVG_SHORT_NAME_RULE);
	return pvg_named(err, "invalid_slot_name");
}
