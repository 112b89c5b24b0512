/* Groups of threads, and noticing that a thread waits. */
#include "threads.h"

#include <glib.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Each waiting thread may hold a descriptor, and loops nest and run side by side. */
#define PROCESS_WAITING_MAX (2 * PVG_MAX_WAITING)
#define DESCRIPTOR_SHARE 8

/* Measuring takes two system calls, so short calls are measured only now and then. */
#define SAMPLE_EVERY 1000
#define LONG_CALL 200
/* A contended lock also puts a thread to sleep, but not several times in a row and for long. */
#define ENOUGH_SLEEPS 3
#define ENOUGH_TIME_ASLEEP 500

static atomic_size_t process_waiting;

static void read_usage(int64_t *cpu, int64_t *sleeps)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	*cpu = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * G_USEC_PER_SEC +
	       usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
	*sleeps = usage.ru_nvcsw;
}

void pvg_wait_watch_begin(struct pvg_wait_watch *watch)
{
	watch->began = g_get_monotonic_time();
	watch->measuring = watch->sleeps || watch->was_long ||
			   watch->began - watch->measured_at >= SAMPLE_EVERY;
	if (watch->measuring)
		read_usage(&watch->cpu_before, &watch->sleeps_before);
}

bool pvg_wait_watch_end(struct pvg_wait_watch *watch)
{
	const int64_t now = g_get_monotonic_time();
	int64_t cpu, sleeps;

	watch->was_long = now - watch->began >= LONG_CALL;
	if (!watch->measuring)
		return false;
	watch->measured_at = now;
	read_usage(&cpu, &sleeps);
	if (sleeps == watch->sleeps_before) {
		watch->sleeps = watch->time_asleep = 0;
		return false;
	}
	watch->sleeps += sleeps - watch->sleeps_before;
	watch->time_asleep += (now - watch->began) - (cpu - watch->cpu_before);
	return watch->sleeps >= ENOUGH_SLEEPS && watch->time_asleep >= ENOUGH_TIME_ASLEEP;
}

/* A kernel that packs work on few CPUs leaves a new thread behind its busy creator for some 10 ms,
 * as long as hashing a whole adapter takes. This moves it once, and binds it to nothing. */
static void move_to_another_cpu(pthread_t thread)
{
	const int here = sched_getcpu();
	cpu_set_t allowed;

	/* A filter of system calls, such as systemd's `~@resources`, may kill for the attempt. */
	if (here < 0 || prctl(PR_GET_SECCOMP) != 0 ||
	    sched_getaffinity(0, sizeof allowed, &allowed) != 0)
		return;
	cpu_set_t others = allowed;
	CPU_CLR(here, &others);
	if (pthread_setaffinity_np(thread, sizeof others, &others) == 0)
		pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

void pvg_threads_start(struct pvg_threads *threads, size_t count)
{
	pthread_mutex_lock(&threads->lock);
	threads->started = g_renew(pthread_t, threads->started, threads->count + count);
	for (; count > 0; count--) {
		if (pthread_create(&threads->started[threads->count], NULL, threads->run,
				   threads->data) != 0)
			break;
		if (!threads->waiting)
			move_to_another_cpu(threads->started[threads->count]);
		threads->count++;
	}
	pthread_mutex_unlock(&threads->lock);
}

void pvg_threads_start_waiting(struct pvg_threads *threads, size_t count)
{
	if (atomic_exchange(&threads->waiting, true))
		return;
	const size_t limit =
		(size_t)CLAMP(sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE, 0, PROCESS_WAITING_MAX);
	size_t taken = process_waiting, granted;
	do
		granted = MIN(count, limit - MIN(limit, taken));
	while (!atomic_compare_exchange_weak(&process_waiting, &taken, taken + granted));
	threads->borrowed = granted;
	pvg_threads_start(threads, granted);
}

void pvg_threads_join(struct pvg_threads *threads)
{
	pthread_mutex_lock(&threads->lock);
	for (size_t joined = 0; joined < threads->count; joined++) {
		const pthread_t thread = threads->started[joined];

		pthread_mutex_unlock(&threads->lock);
		pthread_join(thread, NULL);
		pthread_mutex_lock(&threads->lock);
	}
	pthread_mutex_unlock(&threads->lock);
	process_waiting -= threads->borrowed;
	g_free(threads->started);
}
