/* The engine, and running a batch of jobs: as streams, or in place on the lanes. */
#include "task.h"

#include <unistd.h>

/* Of the descriptors that the process may have, a context takes a few and a small share. */
#define FEW_DESCRIPTORS 16
#define DESCRIPTOR_SHARE 8

const struct pvg_kernel *const *pvg_hasher_kernels(const struct pvg_hasher *hasher)
{
	const struct pvg_kernel *const *kernels = hasher->kernels ? hasher->kernels() : NULL;

	return kernels && kernels[0] && kernels[0]->lanes == 1 ? kernels : NULL;
}

pvg_engine *pvg_engine_new(const struct pvg_engine_settings *settings)
{
	pvg_engine *engine = g_new0(pvg_engine, 1);

	engine->settings = *settings;
	engine->kernels = pvg_hasher_kernels(settings->sha256);
	pthread_mutex_init(&engine->tuning, NULL);
	const long open_max = sysconf(_SC_OPEN_MAX);
	engine->max_descriptors = FEW_DESCRIPTORS + CLAMP(open_max, 0, INT_MAX) / DESCRIPTOR_SHARE;
	sem_init(&engine->descriptors, 0, engine->max_descriptors);
	return engine;
}

void pvg_engine_free(pvg_engine *engine)
{
	if (!engine)
		return;
	sem_destroy(&engine->descriptors);
	pthread_mutex_destroy(&engine->tuning);
	g_free(engine);
}

static bool is_in_place(const struct pvg_job *job)
{
	return job->source->open && !job->source->write;
}

static bool is_streamed(const struct pvg_job *job)
{
	return !is_in_place(job);
}

static bool is_unmappable(const struct pvg_job *job)
{
	return job->unmappable;
}

static void run_some(pvg_context *context, struct pvg_job *jobs, size_t count,
		     bool (*is_chosen)(const struct pvg_job *job),
		     void (*run)(struct pvg_batch *batch, struct pvg_task *tasks, size_t count))
{
	struct pvg_batch batch = { .context = context, .engine = pvg_context_engine(context) };
	g_autofree struct pvg_task *tasks = g_new(struct pvg_task, count);
	size_t chosen = 0;

	for (size_t i = 0; i < count; i++) {
		if (!is_chosen(&jobs[i]))
			continue;
		if (jobs[i].unmappable)
			pvg_error_free(jobs[i].error);
		pvg_task_start(&tasks[chosen++], &batch, &jobs[i]);
	}
	if (chosen == 0)
		return;
	run(&batch, tasks, chosen);
	pvg_batch_report(&batch, batch.total);
}

void pvg_engine_run(pvg_context *context, struct pvg_job *jobs, size_t count)
{
	/* Copies go first, so that the disk writes them while the other files are hashed. */
	run_some(context, jobs, count, is_streamed, pvg_run_streams);
	run_some(context, jobs, count, is_in_place, pvg_run_local);
	/* Some file systems cannot map a file, and `ulimit -v` may leave no room for one. */
	run_some(context, jobs, count, is_unmappable, pvg_run_streams);
}
