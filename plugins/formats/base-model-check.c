/* What the verifiers of `--with base-model=DIR` share: the recorded weights against real ones. */
#include <glib.h>
#include <provgate/json.h>

#include <provgate/formats/base-model.h>
#include <provgate/formats/weights.h>

#define KEPT "formats.base-model"
#define NOTES "formats.base-model-notes"

static void release(void *model)
{
	pvg_base_model_free(model);
}

bool pvg_base_model_with(pvg_base_model **out, pvg_check *check, pvg_error **err)
{
	pvg_target *target = pvg_check_with(check, "base-model");

	*out = pvg_check_kept(check, KEPT);
	if (!target)
		pvg_check_absent(check);
	if (!target || *out)
		return true;
	if (!pvg_base_model_open(out, target, err))
		return false;
	pvg_check_keep(check, KEPT, *out, release);
	return true;
}

bool pvg_base_model_record(json_object **out, const struct pvg_call *call,
			   const char *const *exclude, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	json_object *globs = pvg_json_set(input, "exclude", json_object_new_array());

	*out = NULL;
	if (!pvg_json_count(pvg_json_get(call->input, "with")))
		return true;
	pvg_json_set(input, "target", json_object_get(pvg_json_get(call->input, "target")));
	pvg_json_set(input, "with", json_object_get(pvg_json_get(call->input, "with")));
	for (; exclude && *exclude; exclude++)
		pvg_json_append(globs, json_object_new_string(*exclude));
	return pvg_operation_call(out, call->context, "adapter.bind", input, err);
}

static void release_notes(void *notes)
{
	json_object_put(notes);
}

bool pvg_base_model_note(pvg_check *check, const char *evidence, json_object *manifest,
			 pvg_error **err)
{
	if (!pvg_shards_manifest_check(pvg_check_context(check), manifest, err))
		return pvg_prefix(err, "the record of the base model: ");
	if (!pvg_base_model_notes(check))
		pvg_check_keep(check, NOTES, json_object_new_array(), release_notes);
	json_object *note = pvg_json_append(pvg_base_model_notes(check), json_object_new_object());
	pvg_json_set_string(note, "evidence", evidence);
	pvg_json_set(note, "manifest", json_object_get(manifest));
	return true;
}

void pvg_base_model_publish(pvg_check *check, json_object *manifest)
{
	pvg_check_fact(check, "adapter.base_weights",
		       json_object_get(pvg_json_get(manifest, "aggregate_sha256")));
}

json_object *pvg_base_model_notes(const pvg_check *check)
{
	return pvg_check_kept(check, NOTES);
}

/* The recorded shard that @file probably is: the one of its name, or else of its size. */
static const struct pvg_shard *counterpart(const pvg_file *file, const struct pvg_shard *shards,
					   size_t count)
{
	const struct pvg_shard *found = NULL;

	for (size_t i = 0; i < count; i++) {
		if (g_str_equal(shards[i].filename, file->path))
			return &shards[i];
		if (shards[i].size == file->size)
			found = &shards[i];
	}
	return found;
}

void pvg_base_model_want(pvg_check *check, pvg_base_model *model, json_object *recorded)
{
	size_t count, known;
	const pvg_file *const *files = pvg_base_model_shards(&count, model);
	g_autofree struct pvg_shard *shards = pvg_shards_of_manifest(&known, recorded);

	for (size_t i = 0; i < count; i++) {
		const struct pvg_shard *likely = counterpart(files[i], shards, known);

		pvg_check_want(check, files[i], likely ? &likely->digest : NULL);
	}
}

static bool has_content(const struct pvg_shard *shards, size_t count, const struct pvg_shard *shard)
{
	for (size_t i = 0; i < count; i++)
		if (pvg_digest_equal(&shards[i].digest, &shard->digest))
			return true;
	return false;
}

static void report_shards(pvg_check *check, const pvg_base_model *model,
			  const struct pvg_shard *actual, size_t count, json_object *recorded)
{
	size_t known;
	g_autofree struct pvg_shard *shards = pvg_shards_of_manifest(&known, recorded);

	for (size_t i = 0; i < known; i++) {
		if (has_content(actual, count, &shards[i]))
			continue;
		const pvg_file *file =
			pvg_target_find(pvg_base_model_target(model), shards[i].filename);
		const pvg_digest *digest = file ? pvg_file_digest(file) : NULL;
		g_autofree char *path = pvg_base_model_path(model, shards[i].filename);
		struct pvg_digest_text found =
			pvg_digest_format(digest ? digest : &shards[i].digest);

		pvg_check_report(
			check,
			&(struct pvg_finding){ .code = "other_shard",
					       .path = path,
					       .expected = PVG_DIGEST_TEXT(&shards[i].digest),
					       .actual = digest ? found.text : NULL },
			digest ? "this shard differs from the recorded one"
			       : "no shard of the base model is this recorded one");
	}
}

/* A loader may prefer such a file to the shards: Transformers takes model.safetensors first. */
static void warn_of_other_weights(pvg_check *check, const pvg_base_model *model)
{
	g_autoptr(GHashTable) shards = g_hash_table_new(NULL, NULL);
	size_t count;
	const pvg_file *const *files = pvg_base_model_shards(&count, model);

	for (size_t i = 0; i < count; i++)
		g_hash_table_add(shards, (void *)files[i]);
	files = pvg_target_files(&count, pvg_base_model_target(model));
	for (size_t i = 0; i < count; i++) {
		if (strchr(files[i]->path, '/') || !pvg_weights_is_weights(files[i]->path) ||
		    g_hash_table_contains(shards, files[i]) ||
		    g_str_equal(files[i]->path, "training_args.bin"))
			continue;
		g_autofree char *path = pvg_base_model_path(model, files[i]->path);
		pvg_check_report(
			check,
			&(struct pvg_finding){
				.code = "weights_not_compared",
				.path = path,
				.hint = "remove it, so that no runtime can load it instead",
				.warning = true },
			"these weights are no shard of the base model and were not compared");
	}
}

bool pvg_base_model_compare(pvg_check *check, pvg_base_model *model, const char *evidence,
			    const pvg_digest *aggregate, json_object *recorded, pvg_error **err)
{
	g_autofree struct pvg_shard *shards = NULL;
	size_t count;

	if (!pvg_base_model_hash(&shards, &count, model, err))
		return false;
	pvg_digest actual = pvg_shards_aggregate(pvg_check_context(check), shards, count);
	if (!pvg_digest_equal(aggregate, &actual)) {
		pvg_check_report(
			check,
			&(struct pvg_finding){ .code = "other_base_weights",
					       .path = evidence,
					       .expected = PVG_DIGEST_TEXT(aggregate),
					       .actual = PVG_DIGEST_TEXT(&actual),
					       .hint = "use the base model that it was made with" },
			"the base model %s has other weights than the recorded shard "
			"aggregate",
			pvg_target_name(pvg_base_model_target(model)));
		report_shards(check, model, shards, count, recorded);
	}
	warn_of_other_weights(check, model);
	return true;
}
