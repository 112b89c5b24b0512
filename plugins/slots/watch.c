/* `slot sync --watch`. Asking a bucket about one slot takes four requests, so a watcher of many
 * asks only about those that have a notice, and about one more in turn. */
#include <string.h>

#include "gc.h"
#include "operations.h"

#define DEFAULT_INTERVAL 2
#define MAX_INTERVAL 86400
/* How many polls to sit out, at most, before fetching a refused head again. */
#define MAX_PAUSE 64
/* Up to this many slots are all asked about at each poll. */
#define FEW_SLOTS 2
/* Without a notice, a new slot is found within this many polls. */
#define POLLS_PER_LISTING 30
/* How often it looks for checkouts to remove. */
#define CLEARING_SECONDS 10

/* What a watcher knows of one slot. */
struct watched {
	char *name;
	slot_handle *slot; /* as it was last read; NULL before that */
	uint64_t tried;	   /* the head that it last tried to serve */
	bool synced;
	uint32_t pause, waited;
};

struct watcher {
	const struct pvg_call *call;
	const char *only;
	GPtrArray *slots; /* of struct watched */
	GHashTable *by_name;
	uint64_t polls;
	int64_t next_clearing;
};

static void free_watched(void *data)
{
	struct watched *watched = data;
	slot_free(watched->slot);
	g_free(watched->name);
	g_free(watched);
}

static void watch_slot(struct watcher *self, const char *name)
{
	if (g_hash_table_contains(self->by_name, name))
		return;
	struct watched *watched = g_new0(struct watched, 1);
	watched->name = g_strdup(name);
	g_ptr_array_add(self->slots, watched);
	g_hash_table_insert(self->by_name, watched->name, watched);
}

static PVG_PRINTF(2, 3) void say(const struct pvg_call *call, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *escaped = pvg_escape(text, strlen(text));
	g_autofree char *line = g_strconcat(escaped, "\n", NULL);
	if (call->out)
		call->out->write(call->out->data, line, strlen(line), NULL);
}

static void say_error(const struct pvg_call *call, const pvg_error *error)
{
	g_autofree char *text = pvg_error_text(error);
	say(call, "%s; trying again", text);
}

/* Whether a runtime answers, and does not serve the slot's checkout: it has restarted. */
static bool runtime_has_lost(const slot_handle *slot)
{
	if (!pvg_config_get(slot->context, slot->section, "runtime") || !*slot->checkout)
		return false;
	g_autofree char *name = runtime_name(slot, slot->checkout);
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(json_object) output = NULL;
	pvg_json_set_string(input, "slot", slot->name);
	pvg_json_set_string(input, "name", name);
	return pvg_operation_call(&output, slot->context, "runtime.ask", input, NULL) &&
	       pvg_json_true(output, "lost");
}

/* Asks the store nothing. */
static bool is_served(struct watched *watched)
{
	slot_handle *slot = watched->slot;
	slot_read_link(slot);
	return watched->synced && slot_in_step(slot) && !runtime_in_doubt(slot) &&
	       !runtime_has_lost(slot);
}

static bool read_slot(struct watched *watched, const struct pvg_call *call, pvg_error **err)
{
	g_clear_pointer(&watched->slot, slot_free);
	return slot_open(&watched->slot, call->context, watched->name, err);
}

static bool poll_slot(struct watched *watched, bool ask, const struct pvg_call *call,
		      pvg_error **err)
{
	ask |= !watched->slot;
	if (ask && !read_slot(watched, call, err))
		return false;
	const uint64_t head = watched->slot->head.sequence;
	if (!head || is_served(watched))
		return true;
	if (head != watched->tried)
		watched->pause = 0;
	if (watched->waited++ < watched->pause)
		return true;
	watched->tried = head;
	watched->synced = false;
	watched->waited = 0;
	watched->pause = MIN(watched->pause * 2 + 1, MAX_PAUSE);

	PVG_AUTO(json_object) output = json_object_new_object();
	enum pvg_status status = PVG_FAILED;
	if (!ask && !read_slot(watched, call, err))
		return false;
	if (!slot_sync(&status, output, watched->slot, call, err)) {
		g_clear_pointer(&watched->slot, slot_free);
		return false;
	}
	g_autofree char *why =
		status == PVG_OK ? NULL : pvg_report_summary(pvg_json_get(output, "report"));
	say(call, "slot %s: %s %s%s%s", watched->name, sync_outcome(output),
	    pvg_json_string(output, "active") ?: "nothing", why ? ": " : "", why ?: "");
	if (pvg_json_string(output, "warning"))
		say(call, "warning: %s", pvg_json_string(output, "warning"));
	watched->synced = status == PVG_OK && !runtime_in_doubt(watched->slot);
	if (watched->synced)
		watched->pause = 0;
	return true;
}

static void clear_old_checkouts(struct watcher *self)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (g_get_real_time() < self->next_clearing)
		return;
	self->next_clearing = g_get_real_time() + (int64_t)CLEARING_SECONDS * G_USEC_PER_SEC;
	if (!home_collect(&(struct collected){ 0 }, self->call->context, false, &error))
		say_error(self->call, error);
}

static bool poll_all(struct watcher *self, pvg_error **err)
{
	pvg_context *context = self->call->context;
	pvg_store *store = pvg_context_store(context, err);
	if (!store)
		return false;
	const bool ask_all = store_is_local(store) || self->slots->len <= FEW_SLOTS;
	g_autoptr(GHashTable) noticed =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	if (!ask_all && !notices_read(noticed, store, err))
		return false;
	if (ask_all || self->polls % POLLS_PER_LISTING == 0) {
		g_autoptr(GPtrArray) names = slot_names(context, self->only, err);
		if (!names)
			return false;
		for (guint i = 0; i < names->len; i++)
			watch_slot(self, names->pdata[i]);
	}
	GHashTableIter each;
	g_hash_table_iter_init(&each, noticed);
	for (void *name = NULL; g_hash_table_iter_next(&each, &name, NULL);)
		watch_slot(self, name);

	/* Each slot's turn comes at least once in this many polls. */
	const guint round = MIN(self->slots->len, POLLS_PER_LISTING * 2);
	for (guint i = 0; i < self->slots->len; i++) {
		struct watched *watched = self->slots->pdata[i];
		const uint64_t *announced = g_hash_table_lookup(noticed, watched->name);
		const bool is_behind =
			announced && watched->slot && watched->slot->head.sequence < *announced;
		PVG_AUTO(pvg_error) error = NULL;
		if (!poll_slot(watched, ask_all || is_behind || i % round == self->polls % round,
			       self->call, &error))
			say_error(self->call, error);
	}
	self->polls++;
	clear_old_checkouts(self);
	return true;
}

static bool offer_metrics(const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call exporter = { sizeof exporter, call->context, input, .out = call->out };
	pvg_json_set_string(input, "listen", pvg_json_string(call->input, "metrics"));
	pvg_json_set_string(input, "slot", pvg_json_string(call->input, "slot"));
	return pvg_operation_run(&exporter, "serve.exporter", err);
}

bool slots_watch(const struct pvg_call *call, pvg_error **err)
{
	uint64_t interval = DEFAULT_INTERVAL;
	if (pvg_json_u64(&interval, call->input, "interval") &&
	    (!interval || interval > MAX_INTERVAL))
		return pvg_fail(err, PVG_EUSAGE, "--interval must be from 1 to %d seconds",
				MAX_INTERVAL);
	/* The exporter never stops, so a wrong call must show before it starts. */
	const bool exports = pvg_json_get(call->input, "metrics");
	if (exports) {
		PVG_AUTO(pvg_error) error = NULL;
		g_autoptr(GPtrArray) names =
			slot_names(call->context, pvg_json_string(call->input, "slot"), &error);
		if (!names && error->code == PVG_EUSAGE)
			return pvg_forward(err, &error);
		if (!offer_metrics(call, err))
			return false;
	}
	g_autoptr(GPtrArray) slots = g_ptr_array_new_with_free_func(free_watched);
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	struct watcher self = { call, pvg_json_string(call->input, "slot"), slots, by_name };
	for (;; g_usleep(interval * G_USEC_PER_SEC)) {
		PVG_AUTO(pvg_error) error = NULL;
		if (poll_all(&self, &error))
			continue;
		if (error->code == PVG_EUSAGE && !exports)
			return pvg_forward(err, &error);
		say_error(call, error);
	}
}
