/* Slots. A slot is its log of events in the store; each home serves it through a link. */
#pragma once

#include "../report/report.h"
#include "../store/store.h"

#define PVG_EVENT_TYPE "provgate.event.v1"

/* The start of every event's key in the store. */
#define PVG_SLOT_KEYS "slots/"

/* Directories of the home. */
#define PVG_HOME_SLOTS "slots" /* a link for each slot */
#define PVG_HOME_STATE "state" /* what this home remembers of each log */

typedef struct pvg_event {
	uint64_t sequence; /* 0 stands for the empty log */
	pvg_digest fingerprint;
	json_object *json;
} pvg_event;

void pvg_event_clear(pvg_event *event);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pvg_event, pvg_event_clear)
/** Replaces *@to, and leaves *@from empty. */
void pvg_event_move(pvg_event *to, pvg_event *from);
/** The fingerprint that is live after @event, or NULL. */
const char *pvg_event_active(const pvg_event *event);
/** False for a refusal or an unbinding, which leave live what was, and for the empty event. */
bool pvg_event_is_change(const pvg_event *event);
/** The event with its `fingerprint`, for output. */
json_object *pvg_event_describe(const pvg_event *event);
GDateTime *pvg_event_time(const pvg_event *event);
/** Reads an RFC 3339 time, or a date: its first instant in UTC, or its last with @end_of_day. */
PVG_MUST_USE bool pvg_time_parse(GDateTime **out, const char *text, bool end_of_day,
				 pvg_error **err);

typedef struct pvg_slot {
	pvg_context *context;
	pvg_store *store;
	const char *home;
	char *name;
	char *prefix;	     /* of its events' keys */
	const char *section; /* of the configuration that names its runtime, or "" */
	const char *binding; /* the section that binds it to a policy, or NULL */
	bool mended;	     /* opening it finished a switch that was cut short */
	pvg_event head;
	char *checkout; /* what the link pointed to when the slot was opened */
	int lock;
} pvg_slot;

/** Reads nothing yet. */
PVG_MUST_USE bool pvg_slot_new(pvg_slot **out, pvg_context *context, const char *name,
			       pvg_error **err);
/** Also finds the head, and mends the link if a killed command left it behind. */
PVG_MUST_USE bool pvg_slot_open(pvg_slot **out, pvg_context *context, const char *name,
				pvg_error **err);
/** The same for a slot that must have a log. */
PVG_MUST_USE bool pvg_slot_open_existing(pvg_slot **out, const struct pvg_call *call,
					 pvg_error **err);
/** The same for a slot that this home serves; also gives its live event. */
PVG_MUST_USE bool pvg_slot_open_served(pvg_slot **out, pvg_event *event,
				       const struct pvg_call *call, pvg_error **err);
void pvg_slot_free(pvg_slot *slot);
PVG_DEFINE_AUTO(pvg_slot, pvg_slot_free)
/** The call's `slot`; without one, all that the store has or this home remembers, ascending. */
GPtrArray *pvg_slot_names(const struct pvg_call *call, pvg_error **err);
/** Locks the slot, finds its head and finishes a switch that was cut short. */
PVG_MUST_USE bool pvg_slot_settle(pvg_slot *slot, pvg_error **err);
/** Fails with PVG_EUSAGE if the log has the slot bound, and the configuration does not. */
PVG_MUST_USE bool pvg_slot_check_binding(const pvg_slot *slot, pvg_error **err);
/** Whether the log or the link has moved on since the slot was opened. */
bool pvg_slot_has_moved(const pvg_slot *slot);
bool pvg_fail_no_slot(pvg_error **err, const char *name);
/** The event that made live what is. Fails with PVG_ENOTFOUND if nothing is. */
PVG_MUST_USE bool pvg_slot_live_event(pvg_event *out, const pvg_slot *slot, pvg_error **err);

/* event.c */

/** The event that would follow the head. Completes @fields with what the log knows. */
PVG_MUST_USE bool pvg_event_new(pvg_event *out, const pvg_slot *slot, json_object *fields,
				const char *actor, pvg_error **err);
/** Fails with PVG_EINVALID unless @text is the event @sequence of @slot. */
PVG_MUST_USE bool pvg_event_parse(pvg_event *out, const pvg_slot *slot, uint64_t sequence,
				  const char *text, size_t length, pvg_error **err);
/** Reads the stored object that @event's member @key names. */
PVG_MUST_USE bool pvg_event_object(json_object **out, const pvg_slot *slot, const pvg_event *event,
				   const char *key, pvg_error **err);
/** Fails with PVG_EINVALID: the log is not as it was written. */
PVG_PRINTF(3, 4) bool pvg_fail_log(pvg_error **err, const pvg_slot *slot, const char *format, ...);

/* log.c, walk.c and history.c. Each function replaces the event in *@out. */

/** The head costs no request, and 0 gives the empty event. */
PVG_MUST_USE bool pvg_log_read(pvg_event *out, const pvg_slot *slot, uint64_t sequence,
			       pvg_error **err);
/** Always asks the store. Knowing the event's @size, else 0, saves a request. */
PVG_MUST_USE bool pvg_log_fetch(pvg_event *out, const pvg_slot *slot, uint64_t sequence,
				size_t size, pvg_error **err);
/** Sets @slot->head, and holds the log against the head that this home saw last. */
PVG_MUST_USE bool pvg_log_find_head(pvg_slot *slot, pvg_error **err);
/** Writes @event and makes it the head. Fails with PVG_EEXISTS if another writer was first. */
PVG_MUST_USE bool pvg_log_append(pvg_slot *slot, pvg_event *event, pvg_error **err);
/** Makes @event the head if the log holds it: a write can fail after it took effect. */
bool pvg_log_adopt(pvg_slot *slot, pvg_event *event);
typedef bool (*pvg_event_visit)(void *data, const pvg_event *event, pvg_error **err);
/** Visits every event in order, and checks the chain on the way. */
PVG_MUST_USE bool pvg_log_walk(const pvg_slot *slot, pvg_event_visit visit, void *data,
			       pvg_error **err);
/** The last event up to @sequence that was no refusal; the empty event if there is none. */
PVG_MUST_USE bool pvg_log_last_change(pvg_event *out, const pvg_slot *slot, uint64_t sequence,
				      pvg_error **err);
/** The same up to the time @at. */
PVG_MUST_USE bool pvg_log_change_at(pvg_event *out, const pvg_slot *slot, GDateTime *at,
				    pvg_error **err);
/** The same up to just before the present subject was first put there. */
PVG_MUST_USE bool pvg_log_previous(pvg_event *out, const pvg_slot *slot, pvg_error **err);
/** Sets `since` in the @fields of the event after the head, where that spares readers a long way.
 *  @restores is the event that a rollback goes to, else 0. */
void pvg_log_set_since(json_object *fields, const pvg_slot *slot, uint64_t restores);

/* notes.c */

/** An event that the home has noted. */
struct pvg_mark {
	uint64_t sequence; /* 0 if there is no note */
	pvg_digest fingerprint;
	char checkout[200]; /* "" for none */
};

/** The last head that was seen. */
#define PVG_MARK_HEAD "head"
/** The event that the link is about to follow, or does. */
#define PVG_MARK_SERVED "served"
/** No mark, but a line for each checkout that the runtime may hold; see runtime.c. */
#define PVG_NOTE_HANDOFF "handoff"

/** The directory of this home's notes on the store's logs. */
char *pvg_state_directory(const pvg_store *store, const char *home);
PVG_MUST_USE bool pvg_mark_load(struct pvg_mark *out, const char *path, pvg_error **err);
char *pvg_mark_path(const pvg_slot *slot, const char *kind);
PVG_MUST_USE bool pvg_mark_read(struct pvg_mark *out, const pvg_slot *slot, const char *kind,
				pvg_error **err);
PVG_MUST_USE bool pvg_mark_write(const pvg_slot *slot, const char *kind, const pvg_event *event,
				 const char *checkout, pvg_error **err);
PVG_MUST_USE bool pvg_note_write(const char *path, const char *text, pvg_error **err);
/** Fails if @event stands in the place of the head @seen and is another. */
PVG_MUST_USE bool pvg_mark_check(const struct pvg_mark *seen, const pvg_slot *slot,
				 const pvg_event *event, pvg_error **err);
/** Adds what to do about a log that lacks the head that was seen. Returns false. */
bool pvg_mark_explain(const pvg_slot *slot, pvg_error **err);
/** Notes @head, unless a later one is noted. With the slot locked. */
bool pvg_slot_remember(const pvg_slot *slot, const pvg_event *head, pvg_error **err);
/** Keeps this home's other writers off the slot, until it is freed or unlocked. */
PVG_MUST_USE bool pvg_slot_lock(pvg_slot *slot, pvg_error **err);
/** `store gc` holds this exclusively, and whoever lays a checkout out holds it shared. */
PVG_MUST_USE bool pvg_home_lock(int *fd, const char *home, bool shared, pvg_error **err);

/* link.c */

char *pvg_slot_link_path(const pvg_slot *slot);
/** The name of the checkout that the link points to, or "". */
char *pvg_link_checkout(const char *link);
char *pvg_slot_checkout(const pvg_slot *slot);
/** The three steps of pointing the link to @checkout, or removing it for "". With the slot locked.
 *  The first changes nothing that is served, and meets every failure that can be foreseen. */
PVG_MUST_USE bool pvg_link_prepare(const pvg_slot *slot, const char *checkout, pvg_error **err);
PVG_MUST_USE bool pvg_link_switch(const pvg_slot *slot, const char *checkout, pvg_error **err);
PVG_MUST_USE bool pvg_link_flush(const pvg_slot *slot, pvg_error **err);
/** Whether this home wrote or synced the event in *@served and the link does not follow it. */
PVG_MUST_USE bool pvg_slot_needs_mending(bool *out, struct pvg_mark *served, const pvg_slot *slot,
					 pvg_error **err);
/** Whether, when the slot was opened, the link led to what the head has live. */
bool pvg_slot_in_step(const pvg_slot *slot);

/* checkout.c */

char *pvg_checkout_path(const char *home, const char *checkout);
/** The fingerprint that @checkout serves; NULL for "". */
char *pvg_checkout_subject(const char *checkout);
/** Lays out what a target serves, once it is stored, and gives the checkout's name. */
PVG_MUST_USE bool pvg_checkout_make(char **out, const pvg_slot *slot, const pvg_target *target,
				    pvg_error **err);
/** Whether pvg_checkout_make() can have given @name. */
bool pvg_is_checkout_name(const char *name);
/** On a full disk, frees enough of the home's reserve to log and switch once. */
void pvg_home_make_room(const char *home);

/* runtime.c. Without a runtime there is nothing to do. */

/** The name under which a runtime serves @checkout. */
char *pvg_runtime_name(const pvg_slot *slot, const char *checkout);
/** Before the link is switched: has the runtime load @checkout, unless that is "". With @override
 *  it is to set its own objections aside. */
PVG_MUST_USE bool pvg_runtime_offer(const pvg_slot *slot, const char *checkout, bool override,
				    pvg_error **err);
/** Tries to undo that. */
void pvg_runtime_take_back(const pvg_slot *slot, const char *checkout);
/** Once the link is switched: has the runtime drop every other checkout that it may hold. */
PVG_MUST_USE bool pvg_runtime_finish(const pvg_slot *slot, pvg_error **err);
/** Whether a hand-off was begun and not finished. */
bool pvg_runtime_in_doubt(const pvg_slot *slot);
/** The checkouts in the note at @path; none if it is missing. */
GStrv pvg_handoff_load(const char *path, pvg_error **err);

/* Changing a slot: trial.c, override.c, change.c and switch.c, in the order in which they run. */

/** A target that went through the gate. */
typedef struct pvg_trial {
	pvg_policy *policy;
	pvg_request request;
	pvg_target *target; /* NULL if it could not be opened */
	json_object *report;
	json_object *result; /* borrowed from @report */
} pvg_trial;

void pvg_trial_clear(pvg_trial *trial);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pvg_trial, pvg_trial_clear)
/** Gates the caller's target under the slot's bound policy, or else the caller's. */
PVG_MUST_USE bool pvg_trial_of_target(pvg_trial *out, const pvg_slot *slot,
				      const struct pvg_call *call, pvg_error **err);

enum pvg_replay {
	PVG_REPLAY_ROLLBACK, /* the store's bytes; an override does not carry over */
	PVG_REPLAY_SYNC,     /* this home's bytes where it has them */
	PVG_REPLAY_REFETCH,  /* the store's bytes, because this home's are damaged */
	PVG_REPLAY_CHECK,    /* the bytes that are being served */
};

/** Gates again what @event made live, with its evidence, expectation and signers. */
PVG_MUST_USE bool pvg_trial_of_event(pvg_trial *out, const pvg_slot *slot, const pvg_event *event,
				     enum pvg_replay replay, const struct pvg_call *call,
				     pvg_error **err);

/** Whether the @input of a change asks for an override. */
bool pvg_override_is_asked(json_object *input);
/** Why the refusal in @trial cannot be overridden, or NULL. @only lists the verifiers that may be;
 *  with NULL, any. */
const char *pvg_override_obstacle(const pvg_trial *trial, json_object *only);
/** Whether @result has no refusing finding beyond those of the overridden result @earlier. */
bool pvg_override_covers(json_object *earlier, json_object *result);

/** Records the trial's outcome, and switches if it may. Sets the call's output and status. With
 *  @if_active, a fingerprint or "none", it refuses unless that is live. */
PVG_MUST_USE bool pvg_slot_change(struct pvg_call *call, pvg_slot *slot, const char *action,
				  pvg_trial *trial, const char *if_active, pvg_error **err);
PVG_MUST_USE bool pvg_slot_deactivate(struct pvg_call *call, pvg_slot *slot, pvg_error **err);
PVG_MUST_USE bool pvg_slot_unbind(struct pvg_call *call, pvg_slot *slot, pvg_error **err);
/** Sets the call's output as if it had just written the @event that is live. */
void pvg_slot_tell_done(struct pvg_call *call, const pvg_slot *slot, const pvg_event *event);
/** With the slot settled: tells the runtime and switches the link, for @event, which is in the
 * log or is written as the next. Adds to @output what went wrong once that could not be undone. */
PVG_MUST_USE bool pvg_slot_switch(json_object *output, pvg_slot *slot, pvg_event *event,
				  const char *checkout, pvg_error **err);
/** The same for an @event that changes nothing. */
PVG_MUST_USE bool pvg_slot_log_refusal(json_object *output, pvg_slot *slot, pvg_event *event,
				       pvg_error **err);

extern const struct pvg_parameter pvg_slot_parameter, pvg_any_slot_parameter;
