/* The ordered parallel fold. No thread waits for a turn: it leaves its item, and does whatever else
 * can be done. So a slow serial step never stands still while there are items ready for it. */
#include "threads.h"

#include <glib.h>
#include <provgate/fold.h>

struct slot {
	void *item; /* NULL until the slot is first used */
	bool used, busy;
	uint32_t step; /* the next one */
	const void *sequence;
	struct slot *before, *after; /* its neighbours in its sequence, while those are under way */
	pvg_error *error;	     /* from computing it */
};

struct run {
	const struct pvg_fold *fold;
	void *data;
	uint32_t threads;
	struct pvg_threads others;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct slot *slots;
	size_t count, used;
	bool all_taken;
	pvg_error *error;
};

static bool has_turn(const struct slot *slot)
{
	return slot->used && !slot->busy && (!slot->before || slot->before->step > slot->step);
}

/* The thread's @own slot comes first, since its item is in this core's cache. Then the latest step
 * does, which frees a slot soonest. */
static struct slot *find_turn(const struct run *run, struct slot *own)
{
	struct slot *best = NULL;

	if (own && has_turn(own))
		return own;
	for (struct slot *slot = run->slots; slot < run->slots + run->count; slot++)
		if (has_turn(slot) && (!best || slot->step > best->step))
			best = slot;
	return best;
}

static struct slot *take_item(struct run *run, struct slot *own)
{
	if (run->all_taken || run->used == run->count)
		return NULL;
	struct slot *slot = own && !own->used ? own : run->slots;
	while (slot->used)
		slot++;
	if (!slot->item)
		slot->item = g_malloc0(run->fold->item_size);
	if (!run->fold->take(slot->item, run->data)) {
		run->all_taken = true;
		return NULL;
	}
	const void *sequence = run->fold->sequence ? run->fold->sequence(slot->item) : NULL;
	*slot = (struct slot){ .item = slot->item, .sequence = sequence };
	for (struct slot *other = run->slots; other < run->slots + run->count; other++) {
		if (other->used && !other->after && other->sequence == sequence) {
			other->after = slot;
			slot->before = other;
		}
	}
	slot->used = true;
	run->used++;
	return slot;
}

/* Lets go of the lock for the work on @slot, and wakes another thread to look for more. */
static void begin_work(struct run *run, struct slot *slot)
{
	slot->busy = true;
	pthread_mutex_unlock(&run->lock);
	pthread_cond_signal(&run->changed);
}

static void end_work(struct run *run, struct slot *slot)
{
	pthread_mutex_lock(&run->lock);
	slot->busy = false;
}

static void compute_item(struct run *run, struct slot *slot, struct pvg_wait_watch *watch)
{
	const uint32_t most = run->fold->waiting_threads;
	const bool may_grow = most > run->threads && !run->others.waiting;

	begin_work(run, slot);
	if (may_grow)
		pvg_wait_watch_begin(watch);
	if (!run->fold->compute(slot->item, run->data, &slot->error))
		pvg_error_set(&slot->error, PVG_EIO, "an item failed and gave no reason");
	if (may_grow && pvg_wait_watch_end(watch)) {
		pthread_mutex_lock(&run->lock);
		run->count = MAX(run->count, most);
		pthread_mutex_unlock(&run->lock);
		pvg_threads_start_waiting(&run->others, most - run->threads);
	}
	end_work(run, slot);
}

static void fold_item(struct run *run, struct slot *slot)
{
	PVG_AUTO(pvg_error) error = pvg_steal(&slot->error);

	begin_work(run, slot);
	if (!error && !run->fold->fold(slot->item, slot->step, run->data, &error))
		pvg_error_set(&error, PVG_EIO, "an item failed and gave no reason");
	end_work(run, slot);
	if (!run->error)
		run->error = pvg_steal(&error);
	if (++slot->step < run->fold->steps)
		return;
	if (slot->after)
		slot->after->before = NULL;
	slot->used = false;
	run->used--;
}

static void *work(void *data)
{
	struct run *run = data;
	struct slot *own = NULL, *slot;
	struct pvg_wait_watch watch = { 0 };

	pthread_mutex_lock(&run->lock);
	while (!run->error) {
		if ((slot = find_turn(run, own)))
			fold_item(run, own = slot);
		else if ((slot = take_item(run, own)))
			compute_item(run, own = slot, &watch);
		else if (run->used)
			pthread_cond_wait(&run->changed, &run->lock);
		else
			break;
	}
	pthread_cond_broadcast(&run->changed);
	pthread_mutex_unlock(&run->lock);
	return NULL;
}

bool pvg_fold_run(const struct pvg_fold *fold, void *data, pvg_error **err)
{
	const uint32_t threads = MAX(fold->threads, 1), count = MAX(fold->items, threads);
	g_autofree struct slot *slots = g_new0(struct slot, MAX(count, fold->waiting_threads));
	struct run run = { .fold = fold,
			   .data = data,
			   .threads = threads,
			   .count = count,
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .changed = PTHREAD_COND_INITIALIZER,
			   .slots = slots };

	run.others = PVG_THREADS_INIT(work, &run);
	pvg_threads_start(&run.others, threads - 1);
	work(&run);
	pvg_threads_join(&run.others);
	for (size_t i = 0; i < run.count; i++) {
		if (slots[i].item && fold->clear)
			fold->clear(slots[i].item, data);
		g_free(slots[i].item);
		pvg_error_free(slots[i].error);
	}
	return !run.error || pvg_forward(err, &run.error);
}
