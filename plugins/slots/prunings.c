/* Reading the log of prunings, and claiming a release against them. */
#include "prunings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define HEX_LENGTH (2 * sizeof(pvg_digest))
#define LINE_LENGTH (sizeof "sha256:" + HEX_LENGTH)

/* Open, so that a later release can add members and still share the log. */
static const struct pvg_field pruning_shape = {
	.type = PVG_OBJECT,
	.open = true,
	.fields =
		(const struct pvg_field[]){
			{ "type", PVG_STRING, .one_of = PVG_WORDS(PRUNING_TYPE) },
			{ "sequence", PVG_U64 },
			{ "previous", PVG_DIGEST, .optional = true },
			{ "action", PVG_STRING,
			  .one_of = PVG_WORDS("prune", "finish", "interrupt") },
			{ "releases", PVG_DIGEST, .optional = true },
			{ "objects", PVG_DIGEST, .optional = true },
			{ "weights", PVG_DIGEST, .optional = true },
			{ "actor", PVG_STRING },
			{ "time", PVG_STRING, .check = event_check_time },
			{ NULL },
		},
};

struct event_log prunings_log(pvg_context *context, pvg_store *store)
{
	return (struct event_log){ .context = context,
				   .store = store,
				   .prefix = "prunings/",
				   .type = PRUNING_TYPE,
				   .shape = &pruning_shape,
				   .title = "the log of prunings" };
}

bool prunings_walk(pvg_context *context, event_visit visit, void *data, pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	const struct event_log log = prunings_log(context, store);
	return store && log_walk(&log, NULL, visit, data, err);
}

bool prunings_head(log_event *out, const struct event_log *log, pvg_error **err)
{
	uint64_t last = 0;
	event_clear(out);
	if (!pvg_store_last_sequence(&last, log->store, log->prefix, err))
		return false;
	return !last || log_fetch(out, log, last, err);
}

/* Names one file of one machine, until that starts again; NULL if it cannot. */
static char *lock_identity(int fd)
{
	g_autofree char *boot = NULL;
	struct stat status;
	if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL) ||
	    fstat(fd, &status) != 0)
		return NULL;
	return g_strdup_printf("%s %ju %ju", g_strstrip(boot), (uintmax_t)status.st_dev,
			       (uintmax_t)status.st_ino);
}

json_object *pruning_lock_describe(int fd, const char *path)
{
	g_autofree char *identity = lock_identity(fd);
	if (!identity || !g_utf8_validate(path, -1, NULL))
		return NULL;
	json_object *lock = json_object_new_object();
	pvg_json_set_string(lock, "path", path);
	pvg_json_set_string(lock, "identity", identity);
	return lock;
}

/* On the pruner's own machine, nobody need wait to learn that it was killed. */
static bool has_lost_its_lock(const log_event *event)
{
	const char *path = pvg_json_string(event->json, "lock/path");
	if (!path || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return false;
	PVG_AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	g_autofree char *identity = fd >= 0 ? lock_identity(fd) : NULL;
	return identity && pvg_json_is(event->json, "lock/identity", identity) &&
	       flock(fd, LOCK_SH | LOCK_NB) == 0;
}

bool pruning_is_under_way(const log_event *event)
{
	if (!pvg_json_is(event->json, "action", "prune") || has_lost_its_lock(event))
		return false;
	return (g_get_real_time() - event_microseconds(event)) / G_USEC_PER_SEC <
	       INT64_C(2) * PRUNING_SECONDS;
}

bool pruning_visit(const struct event_log *log, const log_event *event, const char *key,
		   void (*visit)(void *data, const pvg_digest *digest), void *data, pvg_error **err)
{
	PVG_AUTO(pvg_view) list = NULL;
	pvg_digest digest;
	if (!pvg_json_digest(&digest, event->json, key))
		return true;
	if (!pvg_store_view(&list, log->store, &digest, UINT64_MAX, err))
		return pvg_prefix(err, "the %s of pruning %" PRIu64 ": ", key, event->sequence);
	for (size_t at = 0; at + LINE_LENGTH <= list->length; at += LINE_LENGTH)
		if (pvg_digest_parse(&digest, list->bytes + at, LINE_LENGTH - 1))
			visit(data, &digest);
	return pvg_view_check(list, err);
}

static void add_to_set(void *set, const pvg_digest *digest)
{
	pvg_digest_table_add(set, digest);
}

struct gathering {
	const struct event_log *log;
	GHashTable *set;
};

static bool gather_event(void *data, const log_event *event, pvg_error **err)
{
	const struct gathering *self = data;
	return pruning_visit(self->log, event, "objects", add_to_set, self->set, err);
}

bool prunings_gather(GHashTable *set, pvg_context *context, pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	const struct event_log log = prunings_log(context, store);
	return store && log_walk(&log, NULL, gather_event, &(struct gathering){ &log, set }, err);
}

struct recall {
	const struct event_log *log;
	const pvg_digest *release;
	json_object *weights;
	size_t position; /* in the list */
	bool is_its;	 /* the next in the list */
};

static void recall_digest(void *data, const pvg_digest *digest)
{
	struct recall *self = data;
	if (self->position++ % 2 == 0)
		self->is_its = pvg_digest_equal(digest, self->release);
	else if (self->is_its)
		pvg_json_append(self->weights, json_object_new_string(PVG_DIGEST_TEXT(digest)));
}

static bool recall_event(void *data, const log_event *event, pvg_error **err)
{
	struct recall *self = data;
	self->position = 0;
	return pvg_json_count(self->weights) ||
	       pruning_visit(self->log, event, "weights", recall_digest, self, err);
}

bool prunings_recall_weights(json_object *weights, pvg_context *context, const pvg_digest *release,
			     pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	const struct event_log log = prunings_log(context, store);
	return store &&
	       log_walk(&log, NULL, recall_event, &(struct recall){ &log, release, weights }, err);
}

struct search {
	const struct event_log *log;
	pvg_digest release;
	bool listed;
	json_object *event; /* the last that lists it */
};

static void compare_release(void *data, const pvg_digest *digest)
{
	struct search *search = data;
	search->listed |= pvg_digest_equal(digest, &search->release);
}

static bool search_event(void *data, const log_event *event, pvg_error **err)
{
	struct search *search = data;
	search->listed = false;
	if (!pruning_visit(search->log, event, "releases", compare_release, search, err))
		return false;
	if (search->listed) {
		json_object_put(search->event);
		search->event = json_object_get(event->json);
	}
	return true;
}

bool release_check_not_pruned(pvg_context *context, const char *release, pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	const struct event_log log = prunings_log(context, store);
	struct search search = { &log };
	bool stored = false;
	if (!store || !pvg_fingerprint_parse(&search.release, release, "the release", err))
		return false;
	g_autofree char *key = pvg_object_key("objects", &search.release);
	if (!store_has_key(&stored, store, key, err))
		return false;
	const bool searched = stored || log_walk(&log, NULL, search_event, &search, err);
	PVG_AUTO(json_object) event = search.event;
	if (!searched || !event)
		return searched;
	pvg_error_set(err, PVG_ENOTFOUND, "%s was pruned at %s by %s", release,
		      pvg_json_string(event, "time"), pvg_json_string(event, "actor"));
	pvg_error_hint(err, "add the original to the store again, or choose another release from "
			    "`provgate store list`");
	return pvg_named(err, "release_pruned");
}

/* It need not outlast a crash: a claim dies with its command, and a release whose time is lost
 * counts as new. */
bool timed_key_put(char **out, pvg_store *store, const char *prefix, const pvg_digest *release,
		   pvg_error **err)
{
	const struct pvg_content empty = { .bytes = "", .deferred = true };
	for (int64_t time = g_get_real_time();; time++) {
		g_autofree char *key =
			g_strdup_printf("%s%s-%" PRId64, prefix, PVG_DIGEST_HEX(release), time);
		PVG_AUTO(pvg_error) error = NULL;
		if (pvg_storage_put(pvg_store_storage(store), key, &empty, &error)) {
			if (out)
				*out = pvg_steal(&key);
			return true;
		}
		if (error->code != PVG_EEXISTS)
			return pvg_forward(err, &error);
	}
}

bool timed_key_parse(pvg_digest *release, int64_t *time, const char *key, const char *prefix)
{
	const char *name = key + strlen(prefix);
	return strlen(name) > HEX_LENGTH && name[HEX_LENGTH] == '-' &&
	       pvg_digest_parse_hex(release, name, HEX_LENGTH) &&
	       g_ascii_string_to_signed(name + HEX_LENGTH + 1, 10, 0, INT64_MAX, time, NULL);
}

struct overlap {
	GHashTable *objects;
	bool found;
};

static void compare_object(void *data, const pvg_digest *digest)
{
	struct overlap *overlap = data;
	overlap->found |= g_hash_table_contains(overlap->objects, digest);
}

static bool fail_pruning(const pvg_digest *release, const char *what, const char *hint,
			 pvg_error **err)
{
	pvg_error_set(err, PVG_EIO, "objects of %s %s", PVG_DIGEST_TEXT(release), what);
	pvg_error_hint(err, "%s", hint);
	return pvg_named(err, "store_being_pruned");
}

/* The objects of a release, and whether the store has them all. Any other object is its own. */
static bool list_objects(GHashTable *objects, bool *whole, pvg_context *context,
			 const struct pvg_stored *release, pvg_error **err)
{
	const struct pvg_stored_options options = { .size = sizeof options };
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_object object;
	*whole = true;
	pvg_digest_table_add(objects, &release->fingerprint);
	if (!pvg_target_open_stored(&target, context, release, &options, &error))
		return error->code == PVG_EUSAGE || pvg_forward(err, &error);
	for (size_t i = 0; pvg_target_object(&object, target, i); i++) {
		pvg_digest_table_add(objects, &object.digest);
		if (object.missing)
			*whole = false;
	}
	return true;
}

/* After a claim, no pruning that begins will delete @release. This looks at those that began
 * before: *@whole says whether the ones that have ended left all of it. */
static bool check_prunings(bool *whole, pvg_context *context, pvg_store *store,
			   const struct pvg_stored *release, pvg_error **err)
{
	const struct event_log log = prunings_log(context, store);
	g_auto(log_event) head = { 0 };
	g_auto(log_event) later = { 0 };
	*whole = true;
	if (!prunings_head(&later, &log, err))
		return false;
	/* One that began meanwhile may have found the release unreadable, and not spared it. */
	while (later.sequence != head.sequence) {
		g_autoptr(GHashTable) objects = pvg_digest_table_new();
		struct overlap overlap = { objects };
		event_move(&head, &later);
		const bool under_way = pruning_is_under_way(&head);
		if (!list_objects(objects, whole, context, release, err))
			return false;
		if (under_way &&
		    !pruning_visit(&log, &head, "objects", compare_object, &overlap, err))
			return false;
		if (overlap.found)
			return fail_pruning(
				&release->fingerprint, "are being pruned",
				"try again once `provgate store prune` has ended; one that "
				"died on another machine counts as ended after 20 minutes",
				err);
		if (!prunings_head(&later, &log, err))
			return false;
	}
	return true;
}

static bool fail_just_pruned(const pvg_digest *release, pvg_error **err)
{
	return fail_pruning(release, "have just been pruned",
			    "add, pack or activate the original again", err);
}

bool release_store_claimed(struct pvg_stored *id, release_claim *claim, pvg_target *target,
			   pvg_error **err)
{
	pvg_context *context = pvg_target_context(target);
	pvg_store *store = claim->store = pvg_context_store(context, err);
	bool whole = false;
	if (!store || !pvg_store_add(id, store, target, err) ||
	    !timed_key_put(&claim->key, store, CLAIM_KEYS, &id->fingerprint, err))
		return false;
	/* No pruning deletes what it knows as evidence. But new evidence, such as a parent's
	 * lineage, may have the bytes of a file in a release that is being pruned. */
	const bool is_new = !pvg_target_is_stored(target);
	const struct pvg_stored needed = is_new ? *id : (struct pvg_stored){ id->fingerprint };
	if (!check_prunings(&whole, context, store, &needed, err))
		return false;
	/* A snapshot has its own copy of what was deleted. */
	if (!whole && is_new &&
	    (!pvg_store_add(id, store, target, err) ||
	     !check_prunings(&whole, context, store, id, err)))
		return false;
	return whole || fail_just_pruned(&id->fingerprint, err);
}

/* One that cannot be removed lapses. */
void release_claim_clear(release_claim *claim)
{
	G_GNUC_UNUSED const bool removed =
		claim->key && pvg_storage_remove(pvg_store_storage(claim->store), claim->key, NULL);
	g_free(claim->key);
	*claim = (release_claim){ 0 };
}

bool release_note_stored(pvg_context *context, const pvg_digest *release, pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	g_auto(release_claim) note = { store };
	bool whole = false;
	if (!store || !timed_key_put(&note.key, store, STORED_KEYS, release, err) ||
	    !check_prunings(&whole, context, store, &(struct pvg_stored){ *release }, err))
		return false;
	if (!whole)
		return fail_just_pruned(release, err);
	/* After a failure the note goes again: it would make a pruned release look lost. */
	g_clear_pointer(&note.key, g_free);
	return true;
}
