/* Runs a batch of jobs: the local ones on the lanes, then the remote ones on the readers. */
#include "task.h"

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
	pvg_context_progress(context, batch.total, batch.total);
}

void pvg_engine_run(pvg_context *context, struct pvg_job *jobs, size_t count)
{
	run_some(context, jobs, count, pvg_run_local);
	run_some(context, jobs, count, pvg_run_remote);
}
