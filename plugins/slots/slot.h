/* Slots. A slot is its log of events in the store; each home serves it through a link. */
#pragma once

#include "revocations.h"

/* The start of every event's key in the store. */
#define SLOT_KEYS "slots/"

/* The directory of the home that has a link for each slot. */
#define HOME_SLOTS "slots"

/* slot.c */

typedef struct slot_handle {
	pvg_context *context;
	pvg_store *store;
	const char *home;
	char *name;
	struct event_log log;
	const char *section; /* of the configuration that names its runtime, or "" */
	const char *binding; /* the section that binds it to a policy, or NULL */

	log_event head;
	char *checkout; /* what the link pointed to when the slot was opened */
	bool mended;	/* opening it finished a switch that was cut short */
	int lock;

	/** Why the store could not be reached, or NULL. @head is then the event that this home
	 *  serves, and @kept the home's copy of that event's policy and report. */
	pvg_error *outage;
	json_object *kept;
} slot_handle;

/** Reads nothing yet. */
PVG_MUST_USE bool slot_new(slot_handle **out, pvg_context *context, const char *name,
			   pvg_error **err);
/** Also finds the head, and mends the link if a killed command left it behind. */
PVG_MUST_USE bool slot_open(slot_handle **out, pvg_context *context, const char *name,
			    pvg_error **err);
/** The same for a slot that must have a log. */
PVG_MUST_USE bool slot_open_existing(slot_handle **out, pvg_context *context, const char *name,
				     pvg_error **err);
/** The same, but if the store cannot be reached it goes by what the home holds. */
PVG_MUST_USE bool slot_open_or_fall_back(slot_handle **out, pvg_context *context, const char *name,
					 pvg_error **err);
/** The same for a slot that this home serves; also gives its live event. */
PVG_MUST_USE bool slot_open_served(slot_handle **out, log_event *event, pvg_context *context,
				   const char *name, pvg_error **err);
void slot_free(slot_handle *slot);
PVG_DEFINE_AUTO(slot_handle, slot_free)

/** Sets @slot->head, and holds the log against the head that this home saw last. */
PVG_MUST_USE bool slot_find_head(slot_handle *slot, pvg_error **err);
/** Locks the slot, finds its head and finishes a switch that was cut short. */
PVG_MUST_USE bool slot_lock_head(slot_handle *slot, pvg_error **err);
/** Whether the log or the link has moved on in this home since the slot was opened. */
bool slot_has_moved(const slot_handle *slot);
/** Fails with PVG_EUSAGE if the log has the slot bound, and the configuration does not. */
PVG_MUST_USE bool slot_check_binding(const slot_handle *slot, pvg_error **err);
/** The event that made live what is. Fails with PVG_ENOTFOUND if nothing is. */
PVG_MUST_USE bool slot_live_event(log_event *out, const slot_handle *slot, pvg_error **err);
bool fail_no_slot(pvg_error **err, const char *name);
bool fail_no_event(pvg_error **err, const slot_handle *slot, uint64_t sequence);

/* outage.c */

/** Turns to what the home holds, because of *@outage, which it takes. If the home holds too little,
 *  that error is the failure. */
PVG_MUST_USE bool slot_fall_back(slot_handle *slot, pvg_error **outage, pvg_error **err);
/** Keeps in the home what slot_fall_back() needs, if @event is being served. */
void slot_keep_for_outage(const slot_handle *slot, const log_event *event);

/* parameters.c */

extern const struct pvg_parameter slot_parameter, any_slot_parameter, limit_parameter;
extern const struct pvg_parameter allow_mismatch_parameter, reason_parameter, if_active_parameter,
	label_parameter;
/** Checks those four. */
PVG_MUST_USE bool change_check_input(json_object *input, pvg_error **err);
/** The call's `limit`, or else @usual. */
PVG_MUST_USE bool read_limit(uint64_t *out, const struct pvg_call *call, uint64_t usual,
			     pvg_error **err);
/** Reads a whole fingerprint, which need not be stored, or a unique prefix of one that is. */
PVG_MUST_USE bool release_resolve(pvg_digest *out, pvg_context *context, const char *text,
				  pvg_error **err);

/* names.c */

/** @only, once it is checked; with NULL, all that the store has or this home
 *  remembers, ascending. */
GPtrArray *slot_names(pvg_context *context, const char *only, pvg_error **err);
/** The slots to which this home has a link, ascending. Asks the store nothing. */
GPtrArray *slot_names_served(const char *home);

/* history.c. Each function replaces the event in *@out. */

/** The fingerprint that is live after @event, or NULL. */
const char *event_active(const log_event *event);
/** False for a refusal or an unbinding, which leave live what was, and for the empty event. */
bool event_is_change(const log_event *event);
/** Reads the stored object that @event's member @key names: its "policy" or its "report". */
PVG_MUST_USE bool event_document(json_object **out, const slot_handle *slot, const log_event *event,
				 const char *key, pvg_error **err);
/** The head costs no request, and 0 gives the empty event. */
PVG_MUST_USE bool slot_read(log_event *out, const slot_handle *slot, uint64_t sequence,
			    pvg_error **err);
/** Visits every event in order, and checks on the way that each follows from the one before. */
PVG_MUST_USE bool slot_walk(const slot_handle *slot, event_visit visit, void *data,
			    pvg_error **err);
/** The last change up to @sequence; the empty event if there is none. */
PVG_MUST_USE bool slot_last_change(log_event *out, const slot_handle *slot, uint64_t sequence,
				   pvg_error **err);
/** The same up to the time @at. */
PVG_MUST_USE bool slot_change_at(log_event *out, const slot_handle *slot, GDateTime *at,
				 pvg_error **err);
/** Replaces the change *@event by the last one before its release was first put there. */
PVG_MUST_USE bool slot_step_back(log_event *event, const slot_handle *slot, pvg_error **err);
/** Sets `since` in the @fields of the event after the head, where that spares readers a long way.
 *  @restores is the event that a rollback goes to, else 0. */
void slot_set_since(json_object *fields, const slot_handle *slot, uint64_t restores);

/* periods.c */

/** One change of a slot. It lasted until the next. */
struct period {
	uint64_t sequence;
	int64_t from; /* in microseconds since 1970 */
	uint64_t overridden;
	pvg_digest release; /* zeros if nothing was live */
};

/** Every change of @slot, oldest first, as a GArray of struct period. It comes from the home's
 *  index, which is held against the log if it has @release; with NULL, always. */
GArray *slot_periods(const slot_handle *slot, const pvg_digest *release, pvg_error **err);
/** The longest stretch for which @release was live in @slot without an override; -1 if never. */
PVG_MUST_USE bool slot_time_live(int64_t *seconds, const slot_handle *slot,
				 const pvg_digest *release, pvg_error **err);

/* notes.c */

/** An event that the home has noted. */
struct mark {
	uint64_t sequence; /* 0 if there is no note */
	pvg_digest fingerprint;
	char checkout[200]; /* "" for none */
};

/** The last head that was seen. */
#define MARK_HEAD "head"
/** The event that the link is about to follow, or does. */
#define MARK_SERVED "served"
/** No mark, but a line for each checkout that the runtime may hold; see runtime.c. */
#define NOTE_HANDOFF "handoff"

PVG_MUST_USE bool mark_load(struct mark *out, const char *path, pvg_error **err);
char *mark_path(const slot_handle *slot, const char *kind);
PVG_MUST_USE bool mark_read(struct mark *out, const slot_handle *slot, const char *kind,
			    pvg_error **err);
PVG_MUST_USE bool mark_write(const slot_handle *slot, const char *kind, const log_event *event,
			     const char *checkout, pvg_error **err);
/** The JSON in a note that can be done without; NULL if it is missing or damaged. */
json_object *note_read(const char *path);
PVG_MUST_USE bool note_write(const char *path, const char *text, pvg_error **err);
/** Fails if @event stands in the place of the head @seen and is another. */
PVG_MUST_USE bool mark_check(const struct mark *seen, const slot_handle *slot,
			     const log_event *event, pvg_error **err);
/** Adds what to do about a log that lacks the head that was seen. Returns false. */
bool mark_explain(const slot_handle *slot, pvg_error **err);
/** Notes @head, unless a later one is noted. With the slot locked. */
bool slot_remember(const slot_handle *slot, const log_event *head, pvg_error **err);
/** Keeps this home's other writers off the slot, until it is freed or unlocked. */
PVG_MUST_USE bool slot_lock(slot_handle *slot, pvg_error **err);
/** `store gc` holds this exclusively, and whoever lays a checkout out holds it shared. */
PVG_MUST_USE bool home_lock(int *fd, const char *home, bool shared, pvg_error **err);

/* link.c */

char *slot_link_path(const slot_handle *slot);
/** The name of the checkout that the link points to, or "". */
char *link_checkout(const char *link);
char *slot_checkout(const slot_handle *slot);
/** Brings @slot->checkout up to date. */
void slot_read_link(slot_handle *slot);
/** The three steps of pointing the link to @checkout, or removing it for "". With the slot locked.
 *  The first changes nothing that is served, and meets every failure that can be foreseen. */
PVG_MUST_USE bool link_prepare(const slot_handle *slot, const char *checkout, pvg_error **err);
PVG_MUST_USE bool link_switch(const slot_handle *slot, const char *checkout, pvg_error **err);
PVG_MUST_USE bool link_flush(const slot_handle *slot, pvg_error **err);
/** Whether this home wrote or synced the event in *@served and the link does not follow it. */
PVG_MUST_USE bool slot_needs_mending(bool *out, struct mark *served, const slot_handle *slot,
				     pvg_error **err);
/** Whether, when the slot was opened, the link led to what the head has live. */
bool slot_in_step(const slot_handle *slot);

/* checkout.c */

char *checkout_path(const char *home, const char *checkout);
/** The fingerprint that @checkout serves; NULL for "". */
char *checkout_subject(const char *checkout);
/** Lays out what a target serves, once it is stored, and gives the checkout's name. */
PVG_MUST_USE bool checkout_make(char **out, const slot_handle *slot, const pvg_target *target,
				pvg_error **err);
/** Whether checkout_make() can have given @name. */
bool is_checkout_name(const char *name);
/** On a full disk, frees enough of the home's reserve to log and switch once. */
void home_make_room(const char *home);

/* runtime.c. Without a runtime there is nothing to do. */

/** The name under which a runtime serves @checkout. */
char *runtime_name(const slot_handle *slot, const char *checkout);
/** Before the link is switched: has the runtime load @checkout, unless that is "". With @override
 *  it is to set its own objections aside. */
PVG_MUST_USE bool runtime_offer(const slot_handle *slot, const char *checkout, bool override,
				pvg_error **err);
/** Tries to undo that. */
void runtime_take_back(const slot_handle *slot, const char *checkout);
/** Once the link is switched: has the runtime drop every other checkout that it may hold. */
PVG_MUST_USE bool runtime_finish(const slot_handle *slot, pvg_error **err);
/** Whether a hand-off was begun and not finished. */
bool runtime_in_doubt(const slot_handle *slot);
/** The checkouts in the note at @path; none if it is missing. */
GStrv handoff_load(const char *path, pvg_error **err);

/* candidate.c */

/** A policy, and what it makes of a candidate. */
struct ruling {
	pvg_policy *policy;
	uint64_t stored_with; /* the event whose copy of the policy this is, or 0 */
	pvg_gate_request *request;
	pvg_result *result;
};

enum purpose {
	TO_ACTIVATE,
	TO_VERIFY, /* as TO_ACTIVATE, but nothing is copied or written */
	TO_PROMOTE,
	TO_ROLL_BACK, /* an override does not carry over */
	TO_SYNC,
	TO_CHECK, /* the bytes that are being served */
};

/** A release on its way through the gate of a slot. */
typedef struct slot_candidate {
	const slot_handle *slot;
	const struct pvg_call *call;
	enum purpose purpose;
	char *name;
	pvg_target *target; /* or else: */
	pvg_error *unopened;
	revocations *revocations;

	/** The slot's policy. For a past event with no binding: its stored policy, and today's. */
	struct ruling rulings[2];
	size_t count;
	bool overridden;     /* it passed only by the override that the call asks for */
	char *compared_with; /* what had to be live for the verdict to hold, or "none"; or NULL */
	json_object *compared_report; /* of that release's activation */

	/* Of the event that it comes from, if there is one. */
	log_event past;
	json_object *past_report, *past_policy;
	pvg_digest expect;
} slot_candidate;

void candidate_clear(slot_candidate *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(slot_candidate, candidate_clear)
/** Gates the target @name, under the slot's binding or else the caller's policy. */
PVG_MUST_USE bool candidate_of_target(slot_candidate *out, const slot_handle *slot,
				      const char *name, enum purpose purpose,
				      const struct pvg_call *call, pvg_error **err);
/** Gates again, with its evidence and expectation, what @event of the slot @from made live. */
PVG_MUST_USE bool candidate_of_event(slot_candidate *out, const slot_handle *slot,
				     const slot_handle *from, const log_event *event,
				     enum purpose purpose, const struct pvg_call *call,
				     pvg_error **err);
/** Gates it once more if anything has been revoked since, and then sets *@again. */
PVG_MUST_USE bool candidate_recheck(bool *again, slot_candidate *self, pvg_error **err);
enum pvg_status candidate_status(const slot_candidate *self);
/** Adds a finding of the slot's own check. Unless it is a warning, it refuses for good. */
void candidate_object(slot_candidate *self, const struct pvg_finding *finding, const char *message);
/** The policy that its report is headed with. */
const pvg_policy *candidate_policy(const slot_candidate *self);
PVG_MUST_USE bool candidate_report(json_object **out, const slot_candidate *self, pvg_error **err);
/** Whether the @input of a change asks for an override. */
bool override_is_asked(json_object *input);

/* change.c */

/** What a command wants on the record beside the verdict. Every member may be left out. */
struct change_request {
	const char *action;
	const char *if_active; /* refuse unless this fingerprint, or "none", is live */
	const char *label;
	const char *installed_as, *source; /* which adapter or directory of this machine it was */
	const char *promoted_from;	   /* a slot */
	uint64_t restores;		   /* the event that a rollback goes to */
};

/* The next three set the call's output and status. */
/** Records the verdict on @candidate, and switches to it if that is a pass. */
PVG_MUST_USE bool slot_change(struct pvg_call *call, slot_handle *slot, slot_candidate *candidate,
			      const struct change_request *request, pvg_error **err);
PVG_MUST_USE bool slot_deactivate(struct pvg_call *call, slot_handle *slot, pvg_error **err);
PVG_MUST_USE bool slot_unbind(struct pvg_call *call, slot_handle *slot, pvg_error **err);

/* change-output.c */

/** The output of a change that has no event yet. */
json_object *change_output_new(const slot_handle *slot);
void change_print(const struct pvg_printer *printer, json_object *output);
/** The first finding of @report that refuses, on a line; or NULL. Only for people to read. */
char *report_cause(json_object *report);

/* switch.c. With the slot locked. What goes wrong once it cannot be undone becomes the `warning` of
 * @output. */

/** Does all that can still be taken back, and then writes @event unless it is in the log. */
PVG_MUST_USE bool switch_begin(json_object *output, slot_handle *slot, log_event *event,
			       const char *checkout, pvg_error **err);
/** Points the link to @checkout, and has the runtime drop what was live before. */
PVG_MUST_USE bool switch_finish(json_object *output, const slot_handle *slot, const char *checkout,
				pvg_error **err);
/** Writes an @event that leaves this home's link as it is, and makes it the head. */
PVG_MUST_USE bool slot_append(json_object *output, slot_handle *slot, log_event *event,
			      pvg_error **err);
void output_warn(json_object *output, const char *what, const pvg_error *error);

/* sync.c and watch.c */

/** Verifies and serves what the head has live. @output gets its `report`, and more. */
PVG_MUST_USE bool slot_sync(enum pvg_status *status, json_object *output, slot_handle *slot,
			    const struct pvg_call *call, pvg_error **err);
/** Such as "now serves". */
const char *sync_outcome(json_object *output);
/** Runs until the process is stopped, which is safe at any point. Only a wrong call ends it. */
PVG_MUST_USE bool slots_watch(const struct pvg_call *call, pvg_error **err);

/* tallies.c */

/** Notes whether what the event @sequence made live has just passed a check on this machine. */
void last_check_note(const slot_handle *slot, uint64_t sequence, bool passed);
/** False if there is no such note. *@time is in seconds since 1970. */
bool last_check_read(bool *passed, uint64_t *time, const slot_handle *slot, uint64_t sequence);
/** For each verifier, in how many of the log's refusals it had a part. */
PVG_MUST_USE bool refusals_count(json_object **out, const slot_handle *slot, pvg_error **err);

/* notices.c */

/** Tells the watchers of a shared store that @slot is about to get the event @sequence. */
void notice_post(const slot_handle *slot, uint64_t sequence);
/** Fills @latest (name -> uint64_t) with the highest sequence lately announced for each slot. */
PVG_MUST_USE bool notices_read(GHashTable *latest, pvg_store *store, pvg_error **err);
/** Deletes those that no watcher reads any more, if this machine is allowed to. */
void notices_clear(pvg_store *store);

/* weights.c */

/** Appends the digests of @release's weights files to the array @weights. There are none if it is
 *  no model, or the store lacks it. */
PVG_MUST_USE bool release_weights(json_object *weights, pvg_context *context,
				  const pvg_digest *release, pvg_error **err);

/* stamp.c */

/** What a server puts on its scores while it serves @release. `model_fingerprint` is the tree that
 *  holds the model. */
PVG_MUST_USE bool release_stamp(json_object **out, pvg_context *context, const char *release,
				bool mirror_only, pvg_error **err);
