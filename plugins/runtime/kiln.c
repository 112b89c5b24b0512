/* Kiln, which serves one adapter from a directory of its own and tells what it has loaded. */
#include "runtime.h"

#include <fcntl.h>
#include <glib.h>
#include <provgate/formats/lora.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/target.h>
#include <unistd.h>

enum { SLOWEST_BYTES_PER_SECOND = 1 << 20 };

static const char scratch_prefix[] = ".runtime-";

static bool pack(off_t *size, const runtime *self, const struct handover *adapter, const char *path,
		 pvg_error **err)
{
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	PVG_AUTO(json_object) input = json_object_new_object();
	const struct pvg_sink sink = pvg_fd_sink(&fd);
	struct pvg_call call = { sizeof call, self->context, input, .out = &sink };

	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	pvg_json_set_string(input, "directory", adapter->next.directory);
	pvg_json_set_string(input, "top", adapter->next.name);
	if (!pvg_operation_run(&call, "archive.create", err))
		return false;
	json_object_put(call.output);
	*size = lseek(fd, 0, SEEK_CUR);
	return true;
}

static bool upload(const runtime *self, const struct handover *adapter, pvg_error **err)
{
	const char *home = pvg_context_home(self->context, err);
	PVG_AUTO(pvg_scratch) scratch = NULL;
	PVG_AUTO(json_object) fields = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;
	off_t size = 0;
	int status;

	if (!home || !pvg_scratch_stage(&scratch, home, scratch_prefix, err))
		return false;
	g_autofree char *path = g_build_filename(scratch->path, "adapter.tar.gz", NULL);
	if (!pack(&size, self, adapter, path, err))
		return false;
	pvg_json_set_string(fields, "name", adapter->next.name);
	const struct http_request request = { "/v1/adapters/upload", fields, .file_part = "archive",
					      .file = path,
					      .seconds = size / SLOWEST_BYTES_PER_SECOND };
	/* Another machine of the fleet may have been quicker. The load shows what it sent. */
	return runtime_send(&status, NULL, self, request, &error) || status == 409 ||
	       pvg_forward(err, &error);
}

static bool deliver(const runtime *self, const struct handover *adapter, pvg_error **err)
{
	g_autofree char *detail = g_strdup_printf("/v1/adapters/%s/detail", adapter->next.name);
	PVG_AUTO(pvg_error) error = NULL;
	int status;

	if (runtime_send(&status, NULL, self, (struct http_request){ detail }, &error))
		return true;
	return status ? upload(self, adapter, err) : pvg_forward(err, &error);
}

static bool select_adapter(int *status, json_object **answer, const runtime *self, const char *name,
			   bool override, pvg_error **err)
{
	PVG_AUTO(json_object) body = json_object_new_object();

	pvg_json_set_string(body, "name", name);
	pvg_json_set_bool(body, "reload", true);
	if (override)
		pvg_json_set_bool(body, "allow_quarantined", true);
	return runtime_send(status, answer, self,
			    (struct http_request){ "/v1/adapters/load", body }, err);
}

/* Kiln's load has already put a replaced adapter out. */
static bool unload(const runtime *self, const char *name, bool replaced, pvg_error **err)
{
	PVG_AUTO(json_object) body = json_object_new_object();

	return replaced || runtime_send(NULL, NULL, self,
					(struct http_request){ "/v1/adapters/unload", body }, err);
}

/* Kiln may still finish a load whose answer never came, or for which a proxy gave up. It takes
 * loads in turn, so a request that is sent now has the last word. */
static bool cancel_late_load(const runtime *self, const struct handover *adapter, int status)
{
	if ((status && status != 502 && status != 504) ||
	    g_strcmp0(adapter->previous.name, adapter->next.name) == 0)
		return true;
	return adapter->previous.name
		       ? select_adapter(NULL, NULL, self, adapter->previous.name, true, NULL)
		       : unload(self, adapter->next.name, false, NULL);
}

/* Takes unverified bytes out of service again, and says how that went. */
static const char *withdraw(const runtime *self, const struct handover *adapter)
{
	if (adapter->previous.name && !g_str_equal(adapter->previous.name, adapter->next.name) &&
	    select_adapter(NULL, NULL, self, adapter->previous.name, true, NULL))
		return "the adapter before it was loaded again";
	return unload(self, adapter->next.name, false, NULL) ? "it was unloaded"
							     : "it could not be unloaded";
}

static bool load(const runtime *self, const struct handover *adapter, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	PVG_AUTO(json_object) answer = NULL;
	pvg_digest revision;
	int status;

	if (!pvg_target_open(&target, self->context, adapter->next.directory, NULL, err) ||
	    !pvg_lora_target_revision(&revision, target, err) || !deliver(self, adapter, err))
		return false;
	if (!select_adapter(&status, &answer, self, adapter->next.name, adapter->override, err))
		return !cancel_late_load(self, adapter, status) &&
		       pvg_hint(err, "Kiln did not confirm that it went back either; once it "
				     "answers, run `provgate slot sync`");

	const char *verified = PVG_DIGEST_HEX(&revision);
	const char *loaded = pvg_json_string(answer, "content_revision");
	if (g_strcmp0(loaded, verified) == 0)
		return true;
	pvg_error_set(err, PVG_EIO, "it loaded content_revision %.64s, not the verified %s; %s",
		      loaded ?: "(none)", verified, withdraw(self, adapter));
	return pvg_hint(err, "delete the adapter `%s` in Kiln, and try again", adapter->next.name);
}

static bool undo(const runtime *self, const struct handover *adapter)
{
	const char *previous = adapter->previous.name;

	if (previous && select_adapter(NULL, NULL, self, previous, true, NULL))
		return true;
	return unload(self, adapter->next.name, false, NULL) && !previous;
}

static bool lacks(const runtime *self, const char *name)
{
	PVG_AUTO(json_object) answer = NULL;

	return runtime_send(NULL, &answer, self, (struct http_request){ "/v1/adapters" }, NULL) &&
	       pvg_json_get(answer, "available") && !pvg_json_is(answer, "active", name);
}

const struct driver kiln_driver = { "kiln", pvg_lora_variant, load, undo, unload, lacks };
