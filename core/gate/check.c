/* What a verifier can ask and tell during its run. */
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

static void free_check(void *data)
{
	pvg_check *check = data;
	json_object_put(check->options);
	g_array_unref(check->claims);
	g_ptr_array_unref(check->wanted);
	g_free(check->coverage);
	g_free(check);
}

struct pvg_pass *pvg_pass_new(struct pvg_run *run, pvg_target *target)
{
	struct pvg_pass *pass = g_new(struct pvg_pass, 1);
	*pass = (struct pvg_pass){ run, target, g_ptr_array_new_with_free_func(free_check),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							 free_kept) };
	return pass;
}

void pvg_pass_free(struct pvg_pass *pass)
{
	g_hash_table_unref(pass->kept);
	g_ptr_array_unref(pass->checks);
	g_free(pass);
}

void pvg_pass_add_check(struct pvg_pass *pass, const struct pvg_verifier *verifier,
			struct pvg_outcome *outcome, json_object *options)
{
	pvg_check *check = g_new(pvg_check, 1);
	*check = (pvg_check){ .pass = pass,
			      .verifier = verifier,
			      .outcome = outcome,
			      .claims = g_array_new(false, false, sizeof(struct pvg_claim)),
			      .wanted = g_ptr_array_new() };
	/* A copy, since threads may share the policy and json-c counts references without a lock.
	 */
	if (!options || json_object_deep_copy(options, &check->options, NULL) != 0)
		check->options = json_object_new_object();
	g_ptr_array_add(pass->checks, check);
}

const char *pvg_pass_place(const struct pvg_pass *pass)
{
	return pass->target->is_part ? pass->target->name : "";
}

pvg_context *pvg_check_context(const pvg_check *check)
{
	return check->pass->target->context;
}

pvg_target *pvg_check_target(const pvg_check *check)
{
	return check->pass->target;
}

pvg_target *pvg_check_with(const pvg_check *check, const char *name)
{
	return g_hash_table_lookup(check->pass->run->with, name);
}

json_object *pvg_check_options(const pvg_check *check)
{
	return check->options;
}

bool pvg_check_is_required(const pvg_check *check)
{
	return check->outcome->level == PVG_REQUIRED;
}

void pvg_check_keep(pvg_check *check, const char *key, void *value, void (*release)(void *value))
{
	const struct kept kept = { value, release };
	g_hash_table_replace(check->pass->kept, g_strdup(key), g_memdup2(&kept, sizeof kept));
}

void *pvg_check_kept(const pvg_check *check, const char *key)
{
	const struct kept *kept = g_hash_table_lookup(check->pass->kept, key);
	return kept ? kept->value : NULL;
}

void pvg_check_claim(pvg_check *check, const char *path, const pvg_digest *digest, uint64_t size)
{
	pvg_target *target = check->pass->target;
	const pvg_file *file = pvg_target_find(target, path);
	const struct pvg_claim claim = {
		file, file ? file->path : g_string_chunk_insert(target->texts, path), *digest, size
	};
	if (file && PVG_LISTED(file)->blob)
		pvg_blob_expect(PVG_LISTED(file)->blob, digest);
	g_array_append_val(check->claims, claim);
}

void pvg_check_want(pvg_check *check, const pvg_file *file, const pvg_digest *likely)
{
	if (PVG_LISTED(file)->blob)
		pvg_blob_expect(PVG_LISTED(file)->blob, likely);
	g_ptr_array_add(check->wanted, (void *)file);
}

static enum pvg_coverage better(enum pvg_coverage a, enum pvg_coverage b)
{
	return a == PVG_COVERED || b == PVG_COVERED ? PVG_COVERED : MAX(a, b);
}

void pvg_check_cover_file(pvg_check *check, const pvg_file *file, enum pvg_coverage coverage)
{
	if (!check->coverage)
		check->coverage = g_new0(uint8_t, check->pass->target->listing->len);
	uint8_t *slot = &check->coverage[PVG_LISTED(file)->index];
	*slot = (uint8_t)better(*slot, coverage);
}

void pvg_check_cover(pvg_check *check, const char *path, enum pvg_coverage coverage)
{
	const pvg_file *file = pvg_target_find(check->pass->target, path);
	if (file)
		pvg_check_cover_file(check, file, coverage);
}

/* A verifier that may fail without consequence cannot shut the others out. */
void pvg_check_cover_exclusively(pvg_check *check)
{
	check->exclusive = check->outcome->level >= PVG_ENFORCE;
}

bool pvg_pass_is_exclusive(const struct pvg_pass *pass)
{
	for (guint i = 0; i < pass->checks->len; i++)
		if (((const pvg_check *)pass->checks->pdata[i])->exclusive)
			return true;
	return false;
}

enum pvg_coverage pvg_pass_coverage(const struct pvg_pass *pass, const pvg_file *file)
{
	enum pvg_coverage best = pass->run->vouched ? PVG_COVERED : PVG_UNCOVERED;
	bool exclusive = false;
	for (guint i = 0; i < pass->checks->len; i++) {
		const pvg_check *check = pass->checks->pdata[i];
		const enum pvg_coverage own =
			check->coverage ? check->coverage[PVG_LISTED(file)->index] : PVG_UNCOVERED;
		if (check->exclusive && own != PVG_COVERED)
			return own == PVG_DISPUTED ? own : PVG_UNCOVERED;
		exclusive = exclusive || check->exclusive;
		best = better(best, own);
	}
	if (best == PVG_UNCOVERED && !exclusive && pass->run->options.expect)
		return PVG_DISPUTED;
	return best;
}

enum pvg_coverage pvg_check_coverage(const pvg_check *check, const pvg_file *file)
{
	return pvg_pass_coverage(check->pass, file);
}

const char *pvg_check_coverage_hint(const pvg_check *check)
{
	const char *advice = pvg_pass_advice(check->pass);
	return advice ? advice
		      : "run `provgate pin` on a copy that you trust, or remove or --exclude the "
			"file";
}

void pvg_check_report(pvg_check *check, const struct pvg_finding *finding, const char *format, ...)
{
	g_autofree char *message = PVG_FORMATTED(format);
	pvg_outcome_report(check->outcome, pvg_pass_place(check->pass), finding, "%s", message);
}

bool pvg_check_absorb(pvg_check *check, pvg_error **error, pvg_error **err)
{
	if (pvg_error_status(*error) != PVG_REFUSED)
		return pvg_forward(err, error);
	pvg_outcome_error(check->outcome, pvg_pass_place(check->pass), *error);
	pvg_error_free(pvg_steal(error));
	return true;
}

/* The first to publish a name keeps it, so the facts of a container's first part win. */
void pvg_check_fact(pvg_check *check, const char *name, json_object *value)
{
	json_object *facts = check->pass->run->facts;
	if (json_object_object_get_ex(facts, name, NULL))
		json_object_put(value);
	else
		pvg_json_set(facts, name, value);
}

void pvg_check_absent(pvg_check *check)
{
	check->absent = check->stopped = true;
}
