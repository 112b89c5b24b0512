/* `provgate storage check`: runs the conformance suite under a fresh prefix, and cleans up. */
#include "conformance.h"

#include <provgate/io.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>
#include <string.h>

/* Past the size at which the S3 backend uploads in parts. */
#define DEFAULT_LARGE_MIB 17
#define MAX_LARGE_MIB 65536

static bool remove_key(const struct sandbox *sandbox, void *data, size_t index, pvg_error **err)
{
	return sandbox_remove(sandbox, ((GPtrArray *)data)->pdata[index], err);
}

/* The fs backend keeps directories that have become empty, since a writer may be about to use one.
 * Nobody else knows the suite's prefix. */
static bool remove_directories(const struct sandbox *sandbox, pvg_error **err)
{
	const char *path = sandbox->url;
	if (g_str_has_prefix(path, "file://") || g_str_has_prefix(path, "fs://"))
		path = strstr(path, "://") + strlen("://");
	else if (strstr(path, "://"))
		return true;
	g_autofree char *directory = g_build_filename(path, sandbox->prefix, NULL);
	return pvg_remove_tree(directory, err);
}

static bool clean_up(const struct sandbox *sandbox, pvg_error **err)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	return (sandbox_list(keys, sandbox, "", "", SIZE_MAX, err) &&
		sandbox_parallel(keys->len, remove_key, sandbox, keys, err) &&
		expect_listing(sandbox, "", "", (const char *const[]){ NULL }, err) &&
		remove_directories(sandbox, err)) ||
	       pvg_prefix(err, "keys may be left below %s: ", sandbox->prefix);
}

/* Adds a result to the output, and returns whether it is worth going on. */
static bool record(struct pvg_call *call, const char *claim, const pvg_error *error)
{
	static const char *const names[] = { "pass", "fail", "error", "error" };
	enum pvg_status status = error ? pvg_error_status(error) : PVG_OK;
	json_object *result =
		pvg_json_append(pvg_json_get(call->output, "cases"), json_object_new_object());
	pvg_json_set_string(result, "claim", claim);
	pvg_json_set_string(result, "status", names[status]);
	if (error) {
		g_autofree char *message = pvg_error_text(error);
		pvg_json_set_string(result, "message", message);
		pvg_json_set_string(result, "hint", error->hint);
	}
	call->status = MAX(call->status, status);
	return status <= PVG_REFUSED;
}

static void run_cases(struct pvg_call *call, const struct sandbox *suite)
{
	bool go_on = true;
	for (size_t i = 0; go_on && conformance_cases[i].run; i++) {
		g_autofree char *prefix = g_strdup_printf("%s%zu/", suite->prefix, i + 1);
		struct sandbox sandbox = *suite;
		sandbox.prefix = prefix;
		PVG_AUTO(pvg_error) error = NULL;
		conformance_cases[i].run(&sandbox, &error);
		go_on = record(call, conformance_cases[i].claim, error);
	}
	PVG_AUTO(pvg_error) error = NULL;
	clean_up(suite, &error);
	record(call, "the suite's keys are removed", error);
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	const char *url = pvg_json_string(call->input, "url");
	uint64_t large;
	if (!pvg_json_u64(&large, call->input, "large"))
		large = DEFAULT_LARGE_MIB;
	if (large > MAX_LARGE_MIB)
		return pvg_fail(err, PVG_EUSAGE, "--large is in MiB, and at most %d",
				MAX_LARGE_MIB);

	PVG_AUTO(pvg_storage) storage = NULL;
	PVG_AUTO(pvg_scratch) scratch = NULL;
	if (!pvg_storage_open(&storage, call->context, url, err) ||
	    !pvg_scratch_new(&scratch, g_get_tmp_dir(), "provgate-check-", err))
		return false;

	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *prefix = g_strdup_printf("conformance-%s/", unique);
	const struct sandbox suite = { .context = call->context,
				       .url = url,
				       .storage = storage,
				       .prefix = prefix,
				       .scratch = scratch->path,
				       .large = (large << 20) + 1 };
	/* A backend that cannot be reached at all is one error, not a table of them. */
	if (!expect_listing(&suite, "", "", (const char *const[]){ NULL }, err))
		return false;

	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "url", url);
	pvg_json_set(call->output, "cases", json_object_new_array());
	run_cases(call, &suite);
	pvg_json_set_bool(call->output, "conforms", call->status == PVG_OK);
	return true;
}

static void print_text(const struct pvg_printer *printer, json_object *output)
{
	json_object *cases = pvg_json_get(output, "cases");
	for (size_t i = 0; i < pvg_json_count(cases); i++) {
		json_object *result = pvg_json_at(cases, i);
		bool passed = pvg_json_is(result, "status", "pass");
		if (passed && printer->quiet)
			continue;
		pvg_print(printer, passed ? PVG_GOOD : PVG_BAD, "%-6s",
			  pvg_json_string(result, "status"));
		pvg_print_line(printer, "%s", pvg_json_string(result, "claim"));
		if (!passed)
			pvg_print_line(printer, "      %s", pvg_json_string(result, "message"));
		if (pvg_json_string(result, "hint"))
			pvg_print_line(printer, "      %s", pvg_json_string(result, "hint"));
	}
	if (!pvg_json_true(output, "conforms"))
		pvg_print_line(printer, "%s did not pass: keep no store there until it does",
			       pvg_json_string(output, "url"));
	else if (!printer->quiet)
		pvg_print_line(printer, "%s conforms", pvg_json_string(output, "url"));
}

static const struct pvg_operation check = {
	.size = sizeof check,
	.name = "storage.check",
	.summary = "Test that a directory or a bucket can safely hold a store",
	.example = "provgate storage check s3://models/provgate",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("url", PVG_TEXT, .positional = true, .required = true, .local = true,
			      .metavar = "URL", .help = "a storage URL, or a local directory"),
		PVG_PARAMETER("large", PVG_COUNT, .metavar = "MIB",
			      .help = "the size of the large objects (default 17)")),
	.formats = PVG_FORMATS({ "text", print_text }),
	.run = run,
};

PVG_PLUGIN(.description = "the conformance suite for storage backends",
	   .operations = PVG_OPERATIONS(&check));
