/* Running a program so that nothing of it outlives the run.
 *
 * A process group is not enough, since a child can leave one. So the program runs under a
 * supervisor, to which the kernel hands every orphan among its descendants, and which ends them
 * all. The supervisor is a fork of a process with threads, so it makes only system calls. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "programs.h"

#define MAX_OUTPUT (16 << 20)
/* For helpers that end when they see the program go, such as that of Python's multiprocessing. */
#define GRACE_SECONDS 1

/* The supervisor's descriptors. The program gets the first three. */
enum { INPUT, OUTPUT, ERRORS, NEWS, DESCRIPTORS };

/* What is written to NEWS. The first counts. */
struct news {
	int start_error; /* an errno, or 0 if it started */
	int wait_status;
	bool left_processes;
};

static _Noreturn void tell_and_exit(struct news news)
{
	_exit(write(NEWS, &news, sizeof news) == sizeof news ? 0 : 1);
}

static _Noreturn void become_program(char *const *arguments, const char *directory)
{
	sigset_t none;
	sigemptyset(&none);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (chdir(directory) == 0)
		execvp(arguments[0], arguments);
	tell_and_exit((struct news){ .start_error = errno });
}

static pid_t number_at(const char *text)
{
	pid_t number = 0;
	for (; *text >= '0' && *text <= '9'; text++)
		number = number * 10 + (*text - '0');
	return number;
}

/* /proc/PID/stat is "PID (NAME) STATE PARENT ...", where NAME may hold anything. */
static pid_t parent_of(int proc, const char *pid)
{
	char text[256] = "";
	PVG_AUTO_FD directory = openat(proc, pid, O_RDONLY | O_DIRECTORY);
	PVG_AUTO_FD fd = openat(directory, "stat", O_RDONLY);
	if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
		return 0;
	const char *end = strrchr(text, ')');
	return end && strlen(end) > strlen(") S ") ? number_at(end + strlen(") S ")) : 0;
}

/* Returns whether there were any. Their ids cannot be reused before they are waited for. */
static bool kill_children(void)
{
	_Alignas(struct dirent64) char entries[4096];
	PVG_AUTO_FD proc = open("/proc", O_RDONLY | O_DIRECTORY);
	bool killed = false;
	for (ssize_t length; (length = getdents64(proc, entries, sizeof entries)) > 0;) {
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			const pid_t pid = number_at(entry->d_name);
			if (pid && parent_of(proc, entry->d_name) == getpid())
				killed |= kill(pid, SIGKILL) == 0;
			at += entry->d_reclen;
		}
	}
	return killed;
}

/* Collects the children that have ended, and returns whether any is left. */
static bool has_children(void)
{
	pid_t ended = 0;
	while ((ended = waitpid(-1, NULL, WNOHANG)) > 0)
		continue;
	return ended == 0;
}

/* Returns false if it is told to stop, or @limit passes. */
static bool await_child(const struct timespec *limit)
{
	sigset_t wanted;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGCHLD);
	sigaddset(&wanted, SIGTERM);
	const int number = sigtimedwait(&wanted, NULL, limit);
	return number == SIGCHLD || (number < 0 && errno == EINTR);
}

/* Returns whether it ended by itself. */
static bool await_program(int *status, pid_t program)
{
	while (waitpid(program, status, WNOHANG) == 0) {
		if (await_child(NULL))
			continue;
		kill(-program, SIGKILL);
		return false;
	}
	return true;
}

static bool await_the_rest(void)
{
	struct timespec start, now;
	clock_gettime(CLOCK_MONOTONIC, &start);
	while (has_children()) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		if (now.tv_sec > start.tv_sec + GRACE_SECONDS ||
		    !await_child(&(const struct timespec){ GRACE_SECONDS }))
			return false;
	}
	return true;
}

/* Leaves @fds at 0 to NEWS, and closes all else: the caller's locks must not be held from here. */
static bool take_descriptors(const int fds[DESCRIPTORS], int limit)
{
	int spare[DESCRIPTORS];
	for (int i = 0; i < DESCRIPTORS; i++)
		spare[i] = fcntl(fds[i], F_DUPFD, DESCRIPTORS);
	for (int i = 0; i < DESCRIPTORS; i++)
		if (dup3(spare[i], i, i == NEWS ? O_CLOEXEC : 0) < 0)
			return false;
	if (close_range(DESCRIPTORS, ~0U, 0) != 0)
		for (int fd = DESCRIPTORS; fd < limit; fd++)
			close(fd);
	return true;
}

struct start {
	char *const *arguments;
	const char *directory;
	int fds[DESCRIPTORS];
	pid_t parent;
	int descriptor_limit;
};

/* It starts with every signal blocked. SIGTERM, which it also gets if its parent dies, stops it. */
static _Noreturn void supervise(const struct start *start)
{
	setsid();
	signal(SIGCHLD, SIG_DFL);
	if (!take_descriptors(start->fds, start->descriptor_limit))
		_exit(1);
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 ||
	    getppid() != start->parent)
		tell_and_exit((struct news){ .start_error = errno ? errno : ECHILD });
	const pid_t program = _Fork();
	if (program < 0)
		tell_and_exit((struct news){ .start_error = errno });
	if (program == 0)
		become_program(start->arguments, start->directory);

	struct news news = { 0 };
	news.left_processes = !await_program(&news.wait_status, program) || !await_the_rest();
	while (has_children() && kill_children())
		waitpid(-1, NULL, 0);
	tell_and_exit(news);
}

static pid_t start_supervisor(const struct start *start)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const pid_t supervisor = _Fork();
	if (supervisor == 0)
		supervise(start);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return supervisor;
}

/* Reads until the supervisor has gone and the pipes are empty. */
static bool collect(GString *const texts[DESCRIPTORS], const int fds[DESCRIPTORS], double timeout,
		    pvg_error **err)
{
	const gint64 deadline = g_get_monotonic_time() + (gint64)(timeout * G_USEC_PER_SEC);
	struct pollfd polled[DESCRIPTORS] = { [INPUT] = { .fd = -1 } };
	for (int i = OUTPUT; i < DESCRIPTORS; i++)
		polled[i] = (struct pollfd){ fds[i], POLLIN };
	for (;;) {
		const gint64 left = deadline - g_get_monotonic_time();
		const bool running = polled[NEWS].fd >= 0;
		if (running && left <= 0)
			return pvg_fail(err, PVG_EIO, "ran out of time, after %g s", timeout);
		const int ready = poll(polled, DESCRIPTORS, running ? (int)(left / 1000 + 1) : 0);
		if (ready < 0 && errno != EINTR)
			return pvg_fail(err, PVG_EIO, "cannot be waited for: %m");
		if (!ready && !running)
			return true;
		for (int i = OUTPUT; ready > 0 && i < DESCRIPTORS; i++) {
			char buffer[65536];
			if (!polled[i].revents)
				continue;
			const ssize_t got = TEMP_FAILURE_RETRY(read(fds[i], buffer, sizeof buffer));
			if (got < 0)
				return pvg_fail(err, PVG_EIO, "cannot be read from: %m");
			if (got == 0)
				polled[i].fd = -1;
			g_string_append_len(texts[i], buffer, got);
			if (texts[i]->len > MAX_OUTPUT)
				return pvg_fail(err, PVG_EIO, "printed more than %d MiB",
						MAX_OUTPUT >> 20);
		}
	}
}

static bool read_news(int *exit_status, const GString *text, pvg_error **err)
{
	struct news news;
	if (text->len < sizeof news)
		return pvg_fail(err, PVG_EIO, "lost its supervisor");
	memcpy(&news, text->str, sizeof news);
	if (news.start_error)
		return pvg_fail(err, PVG_EIO, "cannot start: %s", g_strerror(news.start_error));
	if (WIFSIGNALED(news.wait_status))
		return pvg_fail(err, PVG_EIO, "was killed by signal %d",
				WTERMSIG(news.wait_status));
	if (news.left_processes)
		return pvg_fail(err, PVG_EIO, "left a process running, which was ended");
	*exit_status = WEXITSTATUS(news.wait_status);
	return true;
}

/* Standard input is a file, so a program that ignores it blocks nobody. */
static bool open_descriptors(int ours[DESCRIPTORS], int theirs[DESCRIPTORS], const char *input,
			     pvg_error **err)
{
	theirs[INPUT] = memfd_create("input", MFD_CLOEXEC);
	if (theirs[INPUT] < 0)
		return pvg_fail(err, PVG_EIO, "cannot start: %m");
	if (!pvg_write_all(theirs[INPUT], input, strlen(input), err))
		return false;
	lseek(theirs[INPUT], 0, SEEK_SET);
	for (int i = OUTPUT; i < DESCRIPTORS; i++) {
		int ends[2];
		if (pipe2(ends, O_CLOEXEC) != 0)
			return pvg_fail(err, PVG_EIO, "cannot start: %m");
		ours[i] = ends[0];
		theirs[i] = ends[1];
	}
	return true;
}

static void close_all(int fds[DESCRIPTORS])
{
	for (int i = 0; i < DESCRIPTORS; i++)
		pvg_close(&fds[i]);
}

bool process_run(process_result *out, char *const *arguments, const char *directory,
		 const char *input, double timeout, pvg_error **err)
{
	*out = (process_result){ .out = g_string_new(NULL), .errors = g_string_new(NULL) };
	g_autoptr(GString) news = g_string_new(NULL);
	GString *const texts[DESCRIPTORS] = { NULL, out->out, out->errors, news };
	int ours[DESCRIPTORS] = { -1, -1, -1, -1 };
	struct start start = {
		arguments, directory, { -1, -1, -1, -1 }, getpid(), getdtablesize()
	};
	pid_t supervisor = -1;
	if (open_descriptors(ours, start.fds, input, err) &&
	    (supervisor = start_supervisor(&start)) < 0)
		pvg_error_set(err, PVG_EIO, "cannot start: %m");
	close_all(start.fds);

	const bool collected = supervisor > 0 && collect(texts, ours, timeout, err);
	if (supervisor > 0) {
		if (!collected) {
			kill(supervisor, SIGTERM);
			kill(supervisor, SIGCONT);
		}
		TEMP_FAILURE_RETRY(waitpid(supervisor, NULL, 0));
	}
	close_all(ours);
	return collected && read_news(&out->exit_status, news, err);
}

void process_result_clear(process_result *result)
{
	if (result->out) {
		g_string_free(result->out, true);
		g_string_free(result->errors, true);
	}
}
