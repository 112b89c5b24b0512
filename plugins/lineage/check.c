/* Checks the logs of a chain on every core. A link's hash starts from its parent's *recorded* hash,
 * so links do not wait for one another. A large log is several tasks: one thread hashes it as
 * if it were verbatim while others find out whether it is. */
#include "chain.h"

#include <provgate/context.h>

#define LARGE_LOG (1 << 20)

struct job {
	const chain *chain;
	pvg_context *context;
	struct link *link;
	pvg_view *log; /* a large one, between the two rounds */
	atomic_bool not_verbatim;
	pvg_digest if_verbatim;
};

struct task {
	struct job *job;
	pvg_view slice; /* to check; empty for the task that hashes */
	struct log_summary summary;
};

static void read_whole(struct job *job)
{
	struct link *link = job->link;
	PVG_AUTO(pvg_hash) hash = seal_hash_new(&link->seal, job->context);

	if (job->log && !log_read(&link->summary, job->log, hash, &link->error))
		link->fault = FAULT_LOG_PARSE;
	link->computed = pvg_sha256_finish(hash);
}

static void conclude(struct job *job)
{
	PVG_AUTO(pvg_view) log = pvg_steal(&job->log);
	struct link *link = job->link;
	pvg_error *lost = NULL;

	if (log && !pvg_view_check(log, &lost)) {
		pvg_error_free(link->error);
		link->error = lost;
		link->fault = FAULT_LOG_READ;
	}
	if (!link->fault &&
	    !text_equals(&link->seal.texts[REPLAY_HASH], PVG_DIGEST_HEX(&link->computed), 64))
		link->fault = FAULT_HASH;
}

static enum fault open_log(struct job *job)
{
	const struct source *source = &job->chain->source;
	struct link *link = job->link;
	const struct text *name = link_name(link), *recorded = &link->seal.texts[PARENT_HASH];
	bool opened;

	if (link->parent &&
	    !text_equals(&link->parent->seal.texts[REPLAY_HASH], recorded->bytes, recorded->length))
		return FAULT_PARENT_HASH;
	if (source->view(&job->log, &opened, source, name ? name->bytes : NULL, LOG_FILE,
			 &link->error))
		return NO_FAULT;
	if (opened || link->error->code != PVG_ENOTFOUND)
		return opened ? FAULT_LOG_READ : FAULT_LOG_OPEN;
	pvg_error_free(pvg_steal(&link->error)); /* a missing log is an empty one */
	return NO_FAULT;
}

static void check_unless_large(void *data, size_t index)
{
	struct job *job = (struct job *)data + index;

	job->link->fault = open_log(job);
	if (job->link->fault ||
	    (job->log && job->log->length >= LARGE_LOG && pvg_context_jobs(job->context) > 1))
		return;
	read_whole(job);
	conclude(job);
}

static void run_task(void *data, size_t index)
{
	struct task *task = (struct task *)data + index;
	struct job *job = task->job;

	if (!task->slice.length) {
		PVG_AUTO(pvg_hash) hash = seal_hash_new(&job->link->seal, job->context);
		log_hash_verbatim(hash, job->log, &job->not_verbatim);
		job->if_verbatim = pvg_sha256_finish(hash);
	} else if (!job->not_verbatim && !log_is_verbatim(&task->summary, &task->slice) &&
		   !atomic_exchange(&job->not_verbatim, true)) {
		read_whole(job);
	}
}

/* The hash comes after the first check, so that one that would be in vain is soon given up. */
static void add_tasks(GArray *tasks, struct job *job)
{
	for (size_t from = 0; from < job->log->length;) {
		const struct task both[] = { { job, log_slice(job->log, from) }, { job } };

		g_array_append_vals(tasks, both, from ? 1 : 2);
		from += both->slice.length;
	}
}

static int largest_first(const void *a, const void *b)
{
	const size_t first = (*(struct job *const *)a)->log->length;
	const size_t second = (*(struct job *const *)b)->log->length;

	return (first < second) - (first > second);
}

void chain_check(chain *self, pvg_context *context)
{
	const uint32_t threads = pvg_context_jobs(context);
	g_autofree struct job *jobs = g_new0(struct job, self->length);
	g_autoptr(GPtrArray) large = g_ptr_array_new();
	g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(struct task));
	struct link *link = self->root;

	for (size_t i = 0; i < self->length; i++, link = link->child)
		jobs[i] = (struct job){ .chain = self, .context = context, .link = link };
	pvg_parallel(threads, self->length, check_unless_large, jobs);

	for (size_t i = 0; i < self->length; i++)
		if (jobs[i].log)
			g_ptr_array_add(large, &jobs[i]);
	g_ptr_array_sort(large, largest_first);
	for (size_t i = 0; i < large->len; i++)
		add_tasks(tasks, large->pdata[i]);
	pvg_parallel(threads, tasks->len, run_task, tasks->data);

	for (size_t i = 0; i < tasks->len; i++) {
		const struct task *task = &g_array_index(tasks, struct task, i);

		if (!task->job->not_verbatim)
			log_summary_add(&task->job->link->summary, &task->summary);
		g_free(task->summary.seeds);
	}
	for (size_t i = 0; i < large->len; i++) {
		struct job *job = large->pdata[i];

		if (!job->not_verbatim)
			job->link->computed = job->if_verbatim;
		conclude(job);
	}
}
