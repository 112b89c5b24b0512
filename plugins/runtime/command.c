/* `runtime = command`: a program of the user's that makes any server serve a directory. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <provgate/io.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUOTED_BYTES = 400, POLL_MICROSECONDS = 2000 };

/* Each `{}` becomes the directory. Without one, the directory is the last argument. */
static GStrv make_arguments(const runtime *self, const char *directory)
{
	g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
	bool placed = false;

	for (char **word = self->command; *word; word++) {
		g_autoptr(GString) argument = g_string_new(*word);
		placed |= g_string_replace(argument, "{}", directory, 0) > 0;
		g_strv_builder_add(arguments, argument->str);
	}
	if (!placed)
		g_strv_builder_add(arguments, directory);
	return g_strv_builder_end(arguments);
}

static GStrv make_environment(const runtime *self, const struct release *release)
{
	const char *const variables[][2] = {
		{ "PROVGATE_ACTION", release->name ? "load" : "unload" },
		{ "PROVGATE_SLOT", self->slot },
		{ "PROVGATE_MODEL", release->directory ?: "" },
		{ "PROVGATE_FINGERPRINT", release->fingerprint ?: "" },
	};
	GStrv environment = g_get_environ();

	for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
		environment = g_environ_setenv(environment, variables[i][0], variables[i][1], true);
	return environment;
}

/* The program gets a session of its own, so that a server which it starts outlives this command,
 * and so that all of it can be stopped if it hangs. Returns an errno. */
static int start(pid_t *pid, const runtime *self, const struct release *release, int output)
{
	g_auto(GStrv) arguments = make_arguments(self, release->directory ?: "");
	g_auto(GStrv) environment = make_environment(self, release);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	const int error =
		posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error;
}

static bool wait_for(int *status, const runtime *self, pid_t pid, pvg_error **err)
{
	const int64_t deadline = g_get_monotonic_time() + (int64_t)self->seconds * G_USEC_PER_SEC;

	for (pid_t ended; (ended = waitpid(pid, status, WNOHANG)) != pid;) {
		if (ended < 0)
			return pvg_fail(err, PVG_EIO, "cannot wait for %s: %m", self->command[0]);
		if (g_get_monotonic_time() > deadline) {
			kill(-pid, SIGKILL);
			TEMP_FAILURE_RETRY(waitpid(pid, status, 0));
			pvg_error_set(err, PVG_EIO, "%s did not end within %u seconds",
				      self->command[0], self->seconds);
			return pvg_hint(err, "it must leave the server running in the background; "
					     "runtime_timeout sets the wait");
		}
		g_usleep(POLL_MICROSECONDS);
	}
	return true;
}

static char *last_words(int output)
{
	char text[QUOTED_BYTES + 1] = "";
	struct stat status;

	if (fstat(output, &status) != 0 ||
	    pread(output, text, QUOTED_BYTES, MAX(status.st_size - QUOTED_BYTES, 0)) < 0)
		return g_strdup("");
	return g_utf8_make_valid(g_strstrip(text), -1);
}

/* The output goes to a file with no name. A server that the program leaves running would keep a
 * pipe open, and be killed by a write to it later. */
static bool run(const runtime *self, const struct release *release, pvg_error **err)
{
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "provgate-XXXXXX", NULL);
	PVG_AUTO_FD output = g_mkstemp_full(path, O_RDWR | O_APPEND | O_CLOEXEC, 0600);
	pid_t pid;
	int status;

	if (output < 0 || unlink(path) != 0) {
		/* A full or read-only disk must not stop a rollback. */
		pvg_close(&output);
		output = open("/dev/null", O_RDWR | O_CLOEXEC);
	}
	errno = start(&pid, self, release, output);
	if (errno)
		return pvg_fail(err, PVG_EIO, "cannot run %s: %m", self->command[0]);
	if (!wait_for(&status, self, pid, err))
		return false;
	if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
		return true;
	g_autofree char *words = last_words(output);
	return pvg_fail(err, PVG_EIO, "%s %s %d%s%s", self->command[0],
			WIFEXITED(status) ? "exited with" : "was killed by signal",
			WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
			*words ? ": " : "", words);
}

static bool undo(const runtime *self, const struct handover *handover)
{
	return run(self, &handover->previous, NULL);
}

/* A program that fails may have stopped the old server first. */
static bool load(const runtime *self, const struct handover *handover, pvg_error **err)
{
	if (run(self, &handover->next, err))
		return true;
	if (handover->previous.name && !g_str_equal(handover->previous.name, handover->next.name) &&
	    !undo(self, handover))
		pvg_error_hint(err, "it failed for the release before it too; once it is mended, "
				    "run `provgate slot sync`");
	return false;
}

static bool unload(const runtime *self, const char *name, bool replaced, pvg_error **err)
{
	return replaced || run(self, &(struct release){ NULL }, err);
}

const struct driver command_driver = {
	.name = "command",
	.load = load,
	.undo = undo,
	.unload = unload,
};
