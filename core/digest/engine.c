/* The engine, and running a batch of jobs: the local ones on the lanes, then the remote ones. */
#include "task.h"

#include <unistd.h>

/* Of the descriptors that the process may have, a context takes a few to open files with, and holds
 * a small share. */
#define MAX_OPENING 16
#define MAX_HELD 512
#define HELD_SHARE 8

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
	sem_init(&engine->opening_files, 0, MAX_OPENING);
	sem_init(&engine->held_files, 0, CLAMP(sysconf(_SC_OPEN_MAX) / HELD_SHARE, 0, MAX_HELD));
	return engine;
}

void pvg_engine_free(pvg_engine *engine)
{
	if (!engine)
		return;
	sem_destroy(&engine->opening_files);
	sem_destroy(&engine->held_files);
	pthread_mutex_destroy(&engine->tuning);
	g_free(engine);
}

typedef void runner(struct pvg_batch *batch, struct pvg_task *tasks, size_t count);

static void run_some(pvg_context *context, struct pvg_job *jobs, size_t count, runner *run)
{
	struct pvg_batch batch = { .context = context, .engine = pvg_context_engine(context) };
	g_autofree struct pvg_task *tasks = g_new(struct pvg_task, count);
	size_t chosen = 0;

	for (size_t i = 0; i < count; i++)
		if (run == (jobs[i].source->open ? pvg_run_local : pvg_run_remote))
			pvg_task_start(&tasks[chosen++], &batch, &jobs[i]);
	if (chosen == 0)
		return;
	run(&batch, tasks, chosen);
	pvg_batch_report(&batch, batch.total);
}

void pvg_engine_run(pvg_context *context, struct pvg_job *jobs, size_t count)
{
	run_some(context, jobs, count, pvg_run_local);
	run_some(context, jobs, count, pvg_run_remote);
}
