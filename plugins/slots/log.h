/* Logs in the store. A log is a chain of events under numbered write-once keys, each of which holds
 * the fingerprint of the one before. Every slot has one, and the revocations are another. */
#pragma once

#include <glib.h>
#include <provgate.h>

/** The directory of the home that holds its locks, and what it remembers of each log. */
#define HOME_STATE "state"

typedef struct log_event {
	uint64_t sequence; /* 0 stands for the empty log */
	pvg_digest fingerprint;
	json_object *json;
} log_event;

void event_clear(log_event *event);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(log_event, event_clear)
/** Replaces *@to, and leaves *@from empty. */
void event_move(log_event *to, log_event *from);
/** The event with its `fingerprint`, for output. */
json_object *event_describe(const log_event *event);
GDateTime *event_time(const log_event *event);
/** The same since 1970. */
int64_t event_microseconds(const log_event *event);
/** For the `time` member in the shape of an event. */
bool event_check_time(json_object *value, pvg_error **err);
/** Reads an RFC 3339 time, or a date: its first instant in UTC, or its last with @end_of_day. */
PVG_MUST_USE bool time_parse(GDateTime **out, const char *text, bool end_of_day, pvg_error **err);
/** Checks the `reason` of an operation's @input. With @needed_by, such as "an override", it must be
 *  there and not blank. */
PVG_MUST_USE bool check_reason(json_object *input, const char *needed_by, pvg_error **err);

struct event_log {
	pvg_context *context;
	pvg_store *store;
	const char *prefix; /* of its keys */
	const char *type;
	const struct pvg_field *shape;
	const char *slot;  /* the `slot` member of its events, or NULL */
	const char *title; /* such as "the log of revocations" */
};

/** Fails with PVG_EINVALID: the log is not as it was written. */
PVG_PRINTF(3, 4)
bool fail_log(pvg_error **err, const struct event_log *log, const char *format, ...);

/** Makes the event that would follow @head, from @fields and what the log knows. Without an @actor
 *  it is the local user's. */
PVG_MUST_USE bool event_new(log_event *out, const struct event_log *log, const log_event *head,
			    json_object *fields, const char *actor, pvg_error **err);
/** Fails with PVG_EINVALID unless @text is the event @sequence of @log. */
PVG_MUST_USE bool event_parse(log_event *out, const struct event_log *log, uint64_t sequence,
			      const char *text, size_t length, pvg_error **err);

/** Replaces *@out by the event @sequence. */
PVG_MUST_USE bool log_fetch(log_event *out, const struct event_log *log, uint64_t sequence,
			    pvg_error **err);
PVG_MUST_USE bool log_has(bool *out, const struct event_log *log, uint64_t sequence,
			  pvg_error **err);
/** Moves *@last, which exists or is 0, to the end of the log. */
PVG_MUST_USE bool log_find_end(uint64_t *last, const struct event_log *log, pvg_error **err);
/** Fails with PVG_EEXISTS if another writer was first. A write can fail after it took effect: that
 *  is a success, and *@unconfirmed then says what went wrong. */
PVG_MUST_USE bool log_append(pvg_error **unconfirmed, const struct event_log *log,
			     const log_event *event, pvg_error **err);

typedef bool (*event_visit)(void *data, const log_event *event, pvg_error **err);
/** Visits in order the events that follow @after, or all with NULL, and checks their chain. */
PVG_MUST_USE bool log_walk(const struct event_log *log, const log_event *after, event_visit visit,
			   void *data, pvg_error **err);

/** What a home has gathered from a log, so that it reads each event once. It is a file of this
 *  machine's own, and one that is lost or damaged is made again. */
typedef struct log_index {
	const struct event_log *log;
	char *path;	     /* NULL without a home */
	log_event head;	     /* the last event in it, without its JSON */
	GByteArray *records; /* whatever @add makes of the events */
	void (*add)(GByteArray *records, const log_event *event);
	uint64_t unsaved; /* how many events the file lacks */
} log_index;

/** Reads @name in the state directory. Asks the store nothing. */
void index_open(log_index *out, const struct event_log *log, const char *name,
		void (*add)(GByteArray *records, const log_event *event));
/** Fails unless the log still holds the index's last event. */
PVG_MUST_USE bool index_check(const log_index *index, pvg_error **err);
/** Adds the events that have come since. */
PVG_MUST_USE bool index_update(log_index *index, pvg_error **err);
/** A home may be read-only, so a failure only costs time. */
void index_save(log_index *index, bool durable);
void index_reset(log_index *index);
void index_clear(log_index *index);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(log_index, index_clear)

PVG_MUST_USE bool store_has_key(bool *out, const pvg_store *store, const char *key,
				pvg_error **err);
/** Whether the store is a directory, in which a request costs next to nothing. */
bool store_is_local(const pvg_store *store);
/** The directory of this home's notes on the store's logs. */
char *state_directory(pvg_context *context, const pvg_store *store, const char *home);
/** Fails with PVG_EUSAGE unless a slot, and so its log, can have this name. */
PVG_MUST_USE bool slot_check_name(const char *name, pvg_error **err);
