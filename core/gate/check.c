/* What a verifier can ask and tell during its run. Coverage and claims have files of their own. */
#include <string.h>

#include "gate.h"

struct kept {
	void *value;
	void (*release)(void *value);
};

static void free_kept(void *data)
{
	struct kept *kept = data;
	if (kept->release)
		kept->release(kept->value);
	g_free(kept);
}

pvg_context *pvg_check_context(const pvg_check *check)
{
	return check->scope->target->context;
}

pvg_target *pvg_check_target(const pvg_check *check)
{
	return check->scope->target;
}

const char *pvg_check_place(const pvg_check *check)
{
	return check->scope->directory;
}

pvg_target *pvg_check_release(const pvg_check *check)
{
	return check->scope->run->target;
}

void pvg_check_served(uint64_t *count, uint64_t *bytes, const pvg_check *check)
{
	const pvg_target *release = pvg_check_release(check);
	*count = *bytes = 0;
	for (guint i = 0; !release->type && i < release->files->len; i++) {
		*count += 1;
		*bytes += ((const pvg_file *)release->files->pdata[i])->size;
	}
	for (guint i = 0; release->type && i < release->stored->pins->len; i++) {
		const struct pvg_pin *pin =
			&g_array_index(release->stored->pins, struct pvg_pin, i);
		if (!pin->served)
			continue;
		*count += 1;
		if (pin->derived)
			*bytes += strlen(pin->derived);
		else if (pin->blob)
			*bytes += pin->blob->size;
	}
}

bool pvg_check_excludes(const pvg_check *check, const char *path)
{
	const struct pvg_run *run = check->scope->run;
	if (pvg_target_find(check->scope->target, path))
		return false;
	g_autofree char *in_tree = pvg_path_below(check->scope->directory, path);
	if (!in_tree)
		return false;
	g_autofree char *normal = g_utf8_validate(in_tree, -1, NULL) ? pvg_nfc(in_tree) : NULL;
	const char *const *own =
		run->target->location ? (const char *const *)run->target->location->exclude : NULL;
	for (const char *const *name = PVG_WORDS(in_tree, normal); *name; name++)
		if (pvg_path_excluded(*name, pvg_policy_exclude(run->policy)) ||
		    pvg_path_excluded(*name, own))
			return true;
	return false;
}

void *pvg_check_data(const pvg_check *check)
{
	return check->verifier->data;
}

pvg_target *pvg_check_with(const pvg_check *check, const char *name)
{
	return g_hash_table_lookup(check->scope->run->with, name);
}

json_object *pvg_check_options(const pvg_check *check)
{
	return check->options;
}

bool pvg_check_is_recording(const pvg_check *check)
{
	return check->scope->run->options.recording;
}

bool pvg_check_is_required(const pvg_check *check)
{
	return check->outcome->public.level == PVG_REQUIRED;
}

void pvg_check_keep(pvg_check *check, const char *key, void *value, void (*release)(void *value))
{
	struct pvg_scope *scope = check->scope;
	const struct kept kept = { value, release };
	if (!scope->kept)
		scope->kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_kept);
	g_hash_table_replace(scope->kept, g_strdup(key), g_memdup2(&kept, sizeof kept));
}

void *pvg_check_kept(const pvg_check *check, const char *key)
{
	GHashTable *all = check->scope->kept;
	const struct kept *kept = all ? g_hash_table_lookup(all, key) : NULL;
	return kept ? kept->value : NULL;
}

static struct pvg_recorded *note_scope(const pvg_check *check, struct pvg_recorded *finding)
{
	if (finding)
		finding->in_subdirectory = check->scope != check->scope->tree;
	return finding;
}

struct pvg_recorded *pvg_check_record(const pvg_check *check, const struct pvg_finding *finding,
				      const char *format, ...)
{
	g_autofree char *message = PVG_FORMATTED(format);
	return note_scope(check, pvg_outcome_report(check->outcome, check->scope->place, finding,
						    "%s", message));
}

struct pvg_recorded *pvg_check_record_error(const pvg_check *check, const pvg_error *error)
{
	return note_scope(check, pvg_outcome_error(check->outcome, check->scope->place, error));
}

void pvg_check_report(pvg_check *check, const struct pvg_finding *finding, const char *format, ...)
{
	g_autofree char *message = PVG_FORMATTED(format);
	pvg_check_record(check, finding, "%s", message);
}

void pvg_check_report_final(pvg_check *check, const struct pvg_finding *finding, const char *format,
			    ...)
{
	g_autofree char *message = PVG_FORMATTED(format);
	pvg_finding_set_final(pvg_check_record(check, finding, "%s", message));
}

bool pvg_check_absorb(pvg_check *check, pvg_error **error, pvg_error **err)
{
	if (pvg_error_status(*error) != PVG_REFUSED)
		return pvg_forward(err, error);
	pvg_check_record_error(check, *error);
	pvg_error_free(pvg_steal(error));
	return true;
}

void pvg_check_changed(pvg_check *check, const char *path)
{
	const struct pvg_finding finding = { .path = path,
					     .hint = "mend the verifier, which may only read",
					     .code = "changed_by_verifier" };
	pvg_finding_set_final(pvg_outcome_report(
		pvg_run_own_outcome(check->scope->run, PVG_CHECK_FILES, PVG_REQUIRED),
		check->scope->place, &finding, "was changed while %s ran", check->verifier->id));
}

void pvg_check_fact(pvg_check *check, const char *name, json_object *value)
{
	if (json_object_object_get_ex(check->scope->facts, name, NULL))
		json_object_put(value);
	else
		pvg_json_set(check->scope->facts, name, value);
}

json_object *pvg_check_facts(const pvg_check *check)
{
	return pvg_result_facts(check->scope->run->result, check->scope->facts);
}

void pvg_check_absent(pvg_check *check)
{
	check->absent = check->stopped = true;
}
