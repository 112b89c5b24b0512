/* commands-teacher.so: `provgate teacher`, the registry of teachers. */
#include <glib.h>
#include <provgate/plugin.h>
#include <stdatomic.h>

#include "adapter/directory/settings.h"
#include "entry.h"
#include "identity.h"
#include "probe.h"
#include "registry.h"
#include "routes.h"

#define MAX_RESOLVING 2

/* How many probes and hashings are under way in this process. */
static atomic_uint resolving;

static bool open_directory(adapter_dir **out, const struct pvg_call *call, pvg_error **err)
{
	return student_check_settings(call->context, err) && adapter_dir_open(out, call, err);
}

static bool start_resolving(pvg_error **err)
{
	for (unsigned count = resolving; count < MAX_RESOLVING;)
		if (atomic_compare_exchange_weak(&resolving, &count, count + 1))
			return true;
	pvg_error_set(err, PVG_EIO, "%d teachers are being probed or hashed already",
		      MAX_RESOLVING);
	pvg_error_hint(err, "try again in a few seconds");
	return pvg_named(err, "teacher_identity_probe_busy");
}

static bool resolve_remote(json_object **identity, pvg_context *context, student *pupil,
			   json_object *spec, const endpoint *where, pvg_error **err)
{
	if (!start_resolving(err))
		return false;
	bool probed =
		probe_teacher(identity, context, where, pvg_json_string(spec, "model_id"), err);
	resolving--;
	return probed ? student_check_fit(pupil, *identity, err)
		      : pvg_named(err, "teacher_identity_probe_failed");
}

static bool resolve_local(json_object **identity, const adapter_dir *dir, student *pupil,
			  json_object *spec, pvg_error **err)
{
	if (!student_base_identity(pupil, err))
		return pvg_named(err, REGISTRATION_INVALID);
	if (!start_resolving(err))
		return false;
	bool hashed =
		student_local_identity(identity, pupil, dir, pvg_json_string(spec, "adapter"), err);
	resolving--;
	return hashed ||
	       pvg_named(err, (*err)->code == PVG_EIO ? "internal_error" : REGISTRATION_INVALID);
}

/* Finds out what the teacher is now. A fixture has no identity. */
static bool resolve(json_object **identity, const adapter_dir *dir, student *pupil,
		    json_object *spec, const endpoint *where, pvg_error **err)
{
	if (where)
		return resolve_remote(identity, dir->context, pupil, spec, where, err);
	return !pvg_json_is(spec, "kind", "local") ||
	       resolve_local(identity, dir, pupil, spec, err);
}

static json_object *spec_from(json_object *request, json_object *identity)
{
	json_object *spec = registry_spec_new(request, identity);
	if (!identity)
		return spec;
	pvg_json_set_string(spec, "model_id", pvg_json_string(identity, "served_model_id"));
	pvg_json_set_u64(spec, "max_top_k", identity_number(identity, "max_top_k"));
	pvg_json_set_u64(spec, "vocab_size", identity_number(identity, "vocab_size"));
	pvg_json_set_bool(spec, "supports_full_vocab", false);
	pvg_json_set_string(spec, "tokenizer_hash",
			    pvg_json_string(identity, "tokenizer_vocab_sha256"));
	return spec;
}

/* A command's arguments can be any bytes, and such a registry would not parse again. */
static bool check_utf8(json_object *spec, pvg_error **err)
{
	json_object_object_foreach(spec, member, value) {
		const char *text = pvg_json_string(value, "");
		if (text && !g_utf8_validate(text, -1, NULL)) {
			pvg_error_set(err, PVG_EUSAGE, "`%s` is not UTF-8 text", member);
			return pvg_named(err, REGISTRATION_INVALID);
		}
	}
	return true;
}

static bool run_register(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(student) pupil = student_new(call->context);
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(endpoint) where = NULL;
	PVG_AUTO(json_object) identity = NULL;
	PVG_AUTO(json_object) request = registry_spec_new(call->input, NULL);
	if (!open_directory(&dir, call, err) || !check_utf8(request, err) ||
	    !entry_check_spec(&where, call, dir, request, err) ||
	    !registry_check_free(dir, pvg_json_string(request, "alias"), err) ||
	    !resolve(&identity, dir, pupil, request, where, err))
		return false;
	PVG_AUTO(json_object) spec = spec_from(request, identity);
	if (!registry_add(dir, spec, err))
		return false;
	call->output = entry_new(call, dir, pupil, spec);
	return true;
}

static bool run_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(student) pupil = student_new(call->context);
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(json_object) specs = NULL;
	if (!open_directory(&dir, call, err) || !registry_read(&specs, dir, err))
		return false;
	call->output = json_object_new_object();
	json_object *teachers = pvg_json_set(call->output, "teachers", json_object_new_array());
	json_object_iter each;
	json_object_object_foreachC(specs, each)
		pvg_json_append(teachers, entry_new(call, dir, pupil, each.val));
	return true;
}

static bool check_unchanged(json_object *registered, json_object *present, pvg_error **err)
{
	json_object_object_foreach(registered, member, before) {
		if (json_object_equal(before, pvg_json_get(present, member)))
			continue;
		g_autofree char *was = pvg_json_print(NULL, before, 0);
		g_autofree char *is = pvg_json_print(NULL, pvg_json_get(present, member), 0);
		pvg_error_set(err, PVG_EINVALID, "the teacher has changed: %s was %s and is now %s",
			      member, was, is);
		pvg_error_hint(err, "if that is intended, delete it and register again");
		return pvg_named(err, "teacher_identity_mismatch");
	}
	return true;
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(student) pupil = student_new(call->context);
	PVG_AUTO(adapter_dir) dir = NULL;
	PVG_AUTO(json_object) spec = NULL;
	if (!open_directory(&dir, call, err) ||
	    !registry_get(&spec, dir, pvg_json_string(call->input, "alias"), err))
		return false;
	call->output = entry_new(call, dir, pupil, spec);
	if (!pvg_json_true(call->output, "usable")) {
		call->status = PVG_REFUSED;
		return true;
	}
	PVG_AUTO(endpoint) where = NULL;
	PVG_AUTO(json_object) present = NULL;
	return entry_check_spec(&where, call, dir, spec, err) &&
	       resolve(&present, dir, pupil, spec, where, err) &&
	       (!present || check_unchanged(pvg_json_get(spec, "identity"), present, err));
}

static bool run_delete(struct pvg_call *call, pvg_error **err)
{
	const char *alias = pvg_json_string(call->input, "alias");
	PVG_AUTO(adapter_dir) dir = NULL;
	if (!open_directory(&dir, call, err) || !registry_remove(dir, alias, err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "status", "deleted");
	pvg_json_set_string(call->output, "alias", alias);
	return true;
}

/* A damaged registry does not keep the server from starting: only its own routes fail. */
static bool run_prepare(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = NULL;
	if (!open_directory(&dir, call, err) || !endpoint_check_credentials(call->context, err))
		return false;
	PVG_AUTO(json_object) specs = NULL;
	call->output = json_object_new_object();
	pvg_json_set_bool(call->output, "registry_intact", registry_read(&specs, dir, NULL));
	return true;
}

static void print_entry(const struct pvg_printer *printer, json_object *entry)
{
	bool usable = pvg_json_true(entry, "usable");
	if (usable && printer->quiet)
		return;
	pvg_print(printer, PVG_STRONG, "%s  ", pvg_json_string(entry, "spec/alias"));
	pvg_print(printer, usable ? PVG_GOOD : PVG_BAD, "%s", pvg_json_string(entry, "status"));
	pvg_print_line(printer, "  %s  %s", pvg_json_string(entry, "spec/kind"),
		       pvg_json_string(entry, "spec/model_id"));
	static const struct {
		const char *label, *path;
	} details[] = {
		{ "url", "spec/url" },
		{ "adapter", "spec/adapter" },
		{ "revision", "identity_revision" },
		{ "notes", "spec/notes" },
		{ "problem", "status_message" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(details); i++)
		if (pvg_json_string(entry, details[i].path))
			pvg_print_line(printer, "  %-9s %s", details[i].label,
				       pvg_json_string(entry, details[i].path));
}

static void print_list(const struct pvg_printer *printer, json_object *output)
{
	json_object *teachers = pvg_json_get(output, "teachers");
	const struct pvg_printer whole = { .file = printer->file, .colour = printer->colour };
	if (!pvg_json_count(teachers) && !printer->quiet)
		pvg_print_line(printer, "no teachers are registered");
	for (size_t i = 0; i < pvg_json_count(teachers); i++)
		print_entry(&whole, pvg_json_at(teachers, i));
}

static void print_deleted(const struct pvg_printer *printer, json_object *output)
{
	if (!printer->quiet)
		pvg_print_line(printer, "deleted %s", pvg_json_string(output, "alias"));
}

#define ALIAS_PARAMETER                                                                            \
	PVG_PARAMETER("alias", PVG_TEXT, .positional = true, .required = true, .metavar = "ALIAS", \
		      .help = "the teacher's name in the registry")

static const struct pvg_operation list_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "teacher.list",
	.summary = "List the registered teachers, and whether each is usable",
	.example = "provgate teacher list",
	.parameters = PVG_PARAMETERS(SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_list }),
	.run = run_list,
};

static const struct pvg_operation register_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "teacher.register",
	.summary = "Register a teacher under an alias, with the identity that it has now",
	.example = "provgate teacher register big --kind remote --provider vllm "
		   "--model-id Qwen3.5-27B --url http://127.0.0.1:8000",
	.parameters = PVG_PARAMETERS(
		ALIAS_PARAMETER,
		PVG_PARAMETER("kind", PVG_TEXT, .required = true, .metavar = "KIND",
			      .help = "fixture, local or remote"),
		PVG_PARAMETER("provider", PVG_TEXT, .metavar = "NAME", .help = "remote: vllm"),
		PVG_PARAMETER("model_id", PVG_TEXT, .metavar = "ID",
			      .help = "the model's name; a local teacher takes its identity's"),
		PVG_PARAMETER("url", PVG_TEXT, .metavar = "URL", .help = "remote: the server"),
		PVG_PARAMETER("credential_id", PVG_TEXT, .metavar = "HANDLE",
			      .help = "remote: a [teacher HANDLE] section of the configuration"),
		PVG_PARAMETER("notes", PVG_TEXT, .metavar = "TEXT", .help = "kept with the entry"),
		PVG_PARAMETER("adapter", PVG_TEXT, .metavar = "NAME",
			      .help = "local: an installed adapter"),
		SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_entry }),
	.run = run_register,
};

static const struct pvg_operation check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "teacher.check",
	.summary = "Probe or hash a teacher again, and compare with its registered identity",
	.example = "provgate teacher check big",
	.parameters = PVG_PARAMETERS(ALIAS_PARAMETER, SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_entry }),
	.run = run_check,
};

static const struct pvg_operation delete_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "teacher.delete",
	.summary = "Remove a teacher from the registry",
	.example = "provgate teacher delete big",
	.parameters = PVG_PARAMETERS(ALIAS_PARAMETER, SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_deleted }),
	.run = run_delete,
};

static const struct pvg_operation prepare_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "teacher.prepare",
	.summary = "Check the teacher settings and credentials before the server listens",
	.hidden = true,
	.run = run_prepare,
};

PVG_PLUGIN(.description = "the teacher registry and the vLLM probe",
	   .operations = PVG_OPERATIONS(&list_operation, &register_operation, &check_operation,
					&delete_operation, &prepare_operation),
	   .routes = teacher_routes);
