/* Opens the sources of a merge. Each must pass the gate as it would to be loaded: else merging an
 * altered, quarantined or revoked adapter would give a copy of it with a clean record. */
#include <fcntl.h>
#include <provgate/gate.h>
#include <provgate/json.h>
#include <provgate/plugin.h>

#include "merge.h"

#define MAX_THREADS 8

struct opening {
	const struct merge *merge;
	const pvg_policy *policy;
};

static bool changed(const struct merge_source *source, const char *file, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID, "%s of \"%s\" changed during the merge", file,
		      source->name);
	return pvg_hint(err, "wait until nothing is writing to it, then try again");
}

static const char *aggregate(json_object *document, const struct embedding *where)
{
	return pvg_json_string(pvg_json_get(document, where->shards), "aggregate_sha256");
}

/* The gate's @result lacks the fact where the policy turns its verifier off. An earlier merge has
 * neither file, but its @record tells what its own sources said. */
static char *recorded_base_weights(const char *directory, const pvg_result *result,
				   json_object *record)
{
	size_t parts = 0;
	const char *found =
		pvg_json_string(pvg_result_parts(&parts, result)[0]->facts, "adapter.base_weights");
	PVG_AUTO(json_object) manifest = NULL;
	PVG_AUTO(json_object) receipt = NULL;

	if (!found && directory_json(&manifest, directory, PVG_ADAPTER_MANIFEST, NULL))
		found = aggregate(manifest, &manifest_embedding);
	if (!found && directory_receipt(&receipt, directory, NULL))
		found = aggregate(receipt, &receipt_embedding);
	return g_strdup(found ?: pvg_json_string(record, "origin/base_weights"));
}

static bool pass_gate(pvg_target *target, const struct opening *opening,
		      struct merge_source *source, pvg_error **err)
{
	struct pvg_gate_options options = { .size = sizeof options, .activating = true };
	PVG_AUTO(json_object) record = NULL;
	PVG_AUTO(pvg_result) result = NULL;
	pvg_digest installed_as;

	if (!adapter_record_read(&record, opening->merge->dir, source->name, err))
		return false;
	if (adapter_record_expect(&installed_as, record, pvg_target_context(target), source->path,
				  opening->policy))
		options.expect = &installed_as;
	if (!pvg_gate_check(&result, target, opening->policy, &options, err))
		return false;
	pvg_plugins_review(result, target);
	source->base_weights = recorded_base_weights(source->path, result, record);
	if (pvg_result_status(result) == PVG_OK)
		return true;
	g_autofree char *summary = pvg_result_summary(result);
	if (pvg_result_status(result) != PVG_REFUSED)
		return pvg_fail(err, PVG_EIO, "\"%s\" could not be checked: %s", source->name,
				summary);
	pvg_error_set(err, PVG_EINVALID, "\"%s\" was refused: %s", source->name, summary);
	pvg_error_hint(err, "install it again, or pin a directory that was put there by hand");
	pvg_error_name(err, "adapter_policy_refused");
	return adapter_record_explain(record, err);
}

/* Parses the very bytes that the gate hashed. */
static bool read_config(struct merge_source *source, pvg_target *target, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(target, PVG_ADAPTER_CONFIG);
	PVG_AUTO(pvg_view) view = NULL;

	if (!pvg_file_view(&view, file, RECORD_MAX_SIZE, err))
		return false;
	pvg_digest digest = pvg_sha256(pvg_target_context(target), view->bytes, view->length);
	if (!pvg_digest_equal(pvg_file_digest(file), &digest))
		return changed(source, PVG_ADAPTER_CONFIG, err);
	return pvg_json_parse(&source->config, view->bytes, view->length, PVG_JSON_BOUNDED, err) ||
	       pvg_locate(err, PVG_ADAPTER_CONFIG, 0);
}

static bool open_source(void *data, size_t index, pvg_error **err)
{
	const struct opening *opening = data;
	struct merge_source *source = &opening->merge->sources[index];
	struct pvg_target_options options = { .size = sizeof options,
					      .exclude = pvg_policy_exclude(opening->policy) };
	g_autofree char *weights = g_build_filename(source->path, PVG_ADAPTER_WEIGHTS, NULL);
	PVG_AUTO(pvg_target) target = NULL;
	struct stat gated;

	if (!directory_check_layout(source->path, source->name, err))
		return false;
	if (directory_is_quarantined(source->path)) {
		pvg_error_set(err, PVG_EINVALID, "\"%s\" is quarantined", source->name);
		pvg_error_hint(err, "train it again, or leave it out of the merge");
		return pvg_named(err, "adapter_quarantined");
	}
	/* Held from before the gate, so that the source may be deleted once the lock
	 * is released. */
	source->fd = open(weights, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (source->fd < 0 || fstat(source->fd, &source->opened) != 0)
		return pvg_fail(err, PVG_EIO, "cannot open %s: %m", weights);
	if (!pvg_target_open(&target, opening->merge->dir->context, source->path, &options, err) ||
	    !pass_gate(target, opening, source, err))
		return false;
	if (!pvg_lora_target_revision(&source->revision, target, err) ||
	    !read_config(source, target, err) ||
	    !pvg_safetensors_read(&source->header, pvg_target_find(target, PVG_ADAPTER_WEIGHTS),
				  err))
		return pvg_prefix(err, "\"%s\": ", source->name);
	source->weights = *pvg_file_digest(pvg_target_find(target, PVG_ADAPTER_WEIGHTS));
	return (stat(weights, &gated) == 0 &&
		pvg_file_version(&gated) == pvg_file_version(&source->opened)) ||
	       changed(source, PVG_ADAPTER_WEIGHTS, err);
}

bool merge_open_sources(struct merge *merge, pvg_error **err)
{
	pvg_context *context = merge->dir->context;
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO_FD lock = -1;

	if (!adapter_dir_lock(&lock, merge->dir, true, err))
		return false;
	for (size_t i = 0; i < merge->count; i++)
		if (!adapter_dir_find(&merge->sources[i].path, merge->dir, merge->sources[i].name,
				      err))
			return false;
	return pvg_policy_load_for_slot(&policy, context, merge->dir->slot, err) &&
	       pvg_parallel_try(MIN(pvg_context_jobs(context), MAX_THREADS), merge->count,
				open_source, &(struct opening){ merge, policy }, err);
}

static bool has_gated_bytes(const struct merge *merge, const struct merge_source *source)
{
	PVG_AUTO(pvg_view) view = NULL;

	if (!pvg_view_new(&view, source->fd, 0, (uint64_t)source->opened.st_size, NULL))
		return false;
	pvg_digest digest = pvg_sha256(merge->dir->context, view->bytes, view->length);
	return pvg_view_check(view, NULL) && pvg_digest_equal(&digest, &source->weights);
}

bool merge_check_unchanged(const struct merge *merge, pvg_error **err)
{
	for (size_t i = 0; i < merge->count; i++) {
		const struct merge_source *source = &merge->sources[i];
		struct stat now;

		if (fstat(source->fd, &now) != 0)
			return pvg_fail(err, PVG_EIO, "cannot look at %s: %m", source->path);
		if (pvg_file_version(&now) == pvg_file_version(&source->opened))
			continue;
		/* Deleting or linking a source moves its change time too: then its bytes decide. */
		if (now.st_nlink == source->opened.st_nlink || !has_gated_bytes(merge, source))
			return changed(source, PVG_ADAPTER_WEIGHTS, err);
	}
	return true;
}
