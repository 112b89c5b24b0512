/* Running a program that prints credentials. */
#include "program.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <provgate/io.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_SECONDS 60
#define MAX_OUTPUT (1 << 20)
#define POLL_MS 10

/* Adds what is there now. At the end of the output it closes *@fd, which poll() then ignores. */
static bool read_some(GString *output, int *fd, int milliseconds)
{
	char bytes[4096];
	if (poll(&(struct pollfd){ .fd = *fd, .events = POLLIN }, 1, milliseconds) <= 0)
		return false;
	const ssize_t got = read(*fd, bytes, sizeof bytes);
	if (got > 0)
		g_string_append_len(output, bytes, got);
	else if (got == 0 || errno != EINTR)
		pvg_close(fd);
	return got > 0;
}

/* It waits for the exit, not for the end of the output: an agent left running may hold the pipe. */
static const char *collect(GString *output, int *status, GPid child, int *fd)
{
	const int64_t deadline = g_get_monotonic_time() + MAX_SECONDS * G_USEC_PER_SEC;
	while (waitpid(child, status, WNOHANG) == 0) {
		read_some(output, fd, *fd < 0 ? 1 : POLL_MS);
		if (output->len <= MAX_OUTPUT && g_get_monotonic_time() < deadline)
			continue;
		kill(child, SIGKILL);
		waitpid(child, status, 0);
		return output->len > MAX_OUTPUT ? "printed over 1 MiB" : "took over a minute";
	}
	while (output->len <= MAX_OUTPUT && read_some(output, fd, 0))
		continue;
	return NULL;
}

bool program_run(char **output, int *status, const char *const *argv, const char *input,
		 pvg_error **err)
{
	PVG_AUTO_FD in = memfd_create("input", MFD_CLOEXEC);
	if (in < 0 || pwrite(in, input, strlen(input), 0) < 0)
		return pvg_fail(err, PVG_EIO, "cannot run %s: %m", argv[0]);

	PVG_AUTO_FD out = -1;
	GPid child;
	g_autoptr(GError) error = NULL;
	const GSpawnFlags flags =
		G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL;
	if (!g_spawn_async_with_pipes_and_fds(NULL, argv, NULL, flags, NULL, NULL, in, -1, -1, NULL,
					      NULL, 0, &child, NULL, &out, NULL, &error))
		return pvg_fail(err, PVG_EIO, "%s", error->message);

	g_autoptr(GString) text = g_string_new(NULL);
	int how = 0;
	const char *fault = collect(text, &how, child, &out);
	if (fault)
		return pvg_fail(err, PVG_EIO, "%s %s", argv[0], fault);
	*status = WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how);
	*output = g_string_free(pvg_steal(&text), false);
	return true;
}
