/* `slot run`: checks a slot, then becomes a command that reads one fixed release of it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gc.h"
#include "operations.h"

/* Shells give the descriptors below this one to redirections. */
#define FIRST_QUIET_FD 100

/* Where the model lies in the checkout: "" for a tree, and its place for a container. */
static char *model_place(const slot_candidate *candidate, pvg_error **err)
{
	const slot_handle *slot = candidate->slot;
	PVG_AUTO(json_object) stamp = NULL;
	struct pvg_object object;
	pvg_digest model;
	if (!pvg_target_type(candidate->target))
		return g_strdup("");
	PVG_AUTO(pvg_error) error = NULL;
	if (!release_stamp(&stamp, slot->context, event_active(&candidate->past),
			   slot->outage != NULL, &error) &&
	    error->code != PVG_ENOTFOUND) {
		pvg_error_move(err, &error);
		return NULL;
	}
	const bool has_model = pvg_json_digest(&model, stamp, "model_fingerprint");
	for (size_t i = 0; has_model && pvg_target_object(&object, candidate->target, i); i++) {
		g_autofree char *path = g_build_filename(slot->home, PVG_HOME_CHECKOUTS,
							 slot->checkout, object.place, NULL);
		if (pvg_digest_equal(&object.digest, &model) &&
		    g_file_test(path, G_FILE_TEST_IS_DIR))
			return g_strdup(object.place);
	}
	return g_strdup("");
}

/* Runs in a copy of this process, with only the calls that are safe after a fork. */
static _Noreturn void hold_until_ended(int hold, int process)
{
	/* It leaves a grandchild, so that the command has no child that it did not start. */
	if (fork() != 0)
		_exit(0);
	setsid();
	hold = fcntl(hold, F_DUPFD, 2);
	process = fcntl(process, F_DUPFD, 2);
	dup2(hold, 0);
	dup2(process, 1);
	closefrom(2);
	struct pollfd ended = { .fd = 1, .events = POLLIN };
	TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
	_exit(0);
}

/* The command and its children inherit the lock. Some programs close what they inherit, so another
 * process also holds it, for as long as this one lives. */
static bool pass_hold_on(int hold, pvg_error **err)
{
	PVG_AUTO_FD process = (int)syscall(SYS_pidfd_open, getpid(), 0);
	const pid_t child = process >= 0 ? fork() : -1;
	if (child == 0)
		hold_until_ended(hold, process);
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (fcntl(hold, F_DUPFD, FIRST_QUIET_FD) < 0 && fcntl(hold, F_SETFD, 0) != 0)
		return pvg_fail(err, PVG_EIO, "cannot hand the checkout's lock on: %m");
	return true;
}

/* Returns only if that fails. */
static bool become(json_object *command, const char *model, const log_event *event, pvg_error **err)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	for (size_t i = 0; i < pvg_json_count(command); i++) {
		g_autoptr(GString) word =
			g_string_new(json_object_get_string(pvg_json_at(command, i)));
		g_string_replace(word, "{}", model, 0);
		g_strv_builder_add(builder, word->str);
	}
	g_auto(GStrv) arguments = g_strv_builder_end(builder);
	g_auto(GStrv) environment = g_get_environ();
	environment = g_environ_setenv(environment, "PROVGATE_MODEL", model, true);
	environment =
		g_environ_setenv(environment, "PROVGATE_FINGERPRINT", event_active(event), true);
	environment = g_environ_setenv(environment, "PROVGATE_LABEL",
				       pvg_json_string(event->json, "label") ?: "", true);
	execvpe(arguments[0], arguments, environment);
	return pvg_fail(err, errno == ENOENT ? PVG_EUSAGE : PVG_EIO, "cannot run %s: %m",
			arguments[0]);
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(slot_handle) slot = NULL;
	g_auto(slot_candidate) candidate = { 0 };
	if (!slot_check(&slot, &candidate, pvg_json_string(call->input, "slot"), call, err))
		return false;
	call->status = candidate_status(&candidate);
	if (call->status != PVG_OK)
		return candidate_report(&call->output, &candidate, err);
	if (slot->outage)
		pvg_print_line(&(const struct pvg_printer){ .file = stderr },
			       "provgate: warning: the store cannot be reached, so the slot was "
			       "checked against what the home holds: %s",
			       slot->outage->message);

	PVG_AUTO_FD hold = -1;
	g_autofree char *place = model_place(&candidate, err);
	if (!place || !checkout_hold(&hold, slot->home, slot->checkout, err) ||
	    !pass_hold_on(hold, err))
		return false;
	g_autofree char *model =
		g_build_filename(slot->home, PVG_HOME_CHECKOUTS, slot->checkout, place, NULL);
	return become(pvg_json_get(call->input, "command"), model, &candidate.past, err);
}

const struct pvg_operation slot_run_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "slot.run",
	.summary = "Check a slot, then run a command on a fixed copy of its model",
	.example = "provgate slot run prod -- vllm serve {}",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		&slot_parameter,
		PVG_PARAMETER("command", PVG_LIST, .positional = true, .required = true,
			      .local = true, .metavar = "COMMAND",
			      .help = "after --; {} and $PROVGATE_MODEL are the model's directory"),
		PVG_WITH_PARAMETER),
	.formats = PVG_REPORT_FORMATS,
	.run = run,
};
