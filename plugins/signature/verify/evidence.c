/* Gathers a target's signatures, wherever they came from, and finds what each covers. */
#include "verify.h"

#include <provgate/store.h>
#include <string.h>

#define KEPT "signature.evidence"

static void source_free(void *data)
{
	source *self = data;
	g_clear_pointer(&self->signatures, g_ptr_array_unref);
	pvg_error_free(self->error);
	pvg_error_free(self->skipped);
	g_free(self);
}

static void candidate_free(void *data)
{
	candidate *self = data;
	match_clear(&self->match);
	g_clear_pointer(&self->covered, g_array_unref);
	json_object_put(self->digests);
	pvg_error_free(self->error);
	g_free(self);
}

static void evidence_free(void *data)
{
	evidence *self = data;
	g_ptr_array_unref(self->candidates);
	g_ptr_array_unref(self->sources);
	g_hash_table_unref(self->seen);
	g_hash_table_unref(self->by_digest);
	g_clear_pointer(&self->images, g_ptr_array_unref);
	json_object_put(self->archive);
	json_object_put(self->signers);
	g_free(self);
}

/* An image has no way to be one file but to hold only that. */
static bool is_from_image(pvg_target *target)
{
	PVG_AUTO(json_object) origins = NULL;
	if (!pvg_target_origins(&origins, target, NULL))
		return false;
	for (size_t i = 0; i < pvg_json_count(origins); i++)
		if (pvg_json_get(pvg_json_at(origins, i), "manifests"))
			return true;
	return false;
}

source *evidence_add(evidence *self, enum source_kind kind, const char *name, GPtrArray *signatures)
{
	source *from = g_new(source, 1);
	*from = (source){ kind, name, signatures };
	g_ptr_array_add(self->sources, from);
	/* Only a signature that lay beside it tells a stored file from a directory of one. */
	size_t count;
	pvg_target_files(&count, self->target);
	bool as_file = pvg_target_is_file(self->target) ||
		       (pvg_target_is_stored(self->target) && kind != SOURCE_OWN && count == 1);
	for (size_t i = 0; signatures && i < signatures->len; i++) {
		candidate *one = g_new(candidate, 1);
		*one = (candidate){ signatures->pdata[i], from };
		const oms_statement *model = one->signature->model;
		const bool of_file = model && count == 1 &&
				     g_str_equal(oms_part_at(model, 0)->path, OMS_SINGLE_FILE);
		if (model)
			one->match = match_of(model, self->target,
					      as_file || (of_file && is_from_image(self->target)));
		g_ptr_array_add(self->candidates, one);
	}
	return from;
}

static bool add_file(evidence *self, const pvg_file *file, pvg_error **err)
{
	enum source_kind kind = file->earlier ? SOURCE_STORED : SOURCE_GIVEN;
	if (file == pvg_target_find(self->target, SIGNATURE_FILE))
		kind = SOURCE_OWN;
	/* A target that is the signature itself is just a file. */
	if (kind == SOURCE_OWN && !file->left_out)
		return true;

	bool model_only = kind == SOURCE_OWN && !pvg_target_is_stored(self->target);
	PVG_AUTO(pvg_view) view = NULL;
	GPtrArray *signatures = NULL;
	pvg_error *error = NULL, *skipped = NULL;
	bool read = pvg_file_view(&view, file, MAX_SIGNATURE_SIZE, &error) &&
		    signatures_read(&signatures, &skipped, pvg_target_context(self->target), view,
				    model_only, &error);
	/* A disk that fails must not look like a signature that is missing. */
	if (!read && pvg_error_status(error) != PVG_REFUSED)
		return pvg_forward(err, &error);
	const char *name = kind == SOURCE_GIVEN ? file->source_path : SIGNATURE_FILE;
	source *added = evidence_add(self, kind, name, signatures);
	added->error = error;
	added->skipped = skipped;
	g_hash_table_add(self->seen, (void *)file);
	return true;
}

static bool add_files_of(evidence *self, pvg_target *holder, pvg_error **err)
{
	const pvg_file *const *files;
	size_t count;
	if (!pvg_target_evidence(&files, &count, holder, SIGNATURE_FILE, err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!g_hash_table_contains(self->seen, files[i]) && !add_file(self, files[i], err))
			return false;
	return true;
}

bool evidence_load(evidence **out, pvg_check *check, pvg_error **err)
{
	evidence *self = *out = pvg_check_kept(check, KEPT);
	if (!self) {
		self = *out = g_new(evidence, 1);
		*self = (evidence){
			.target = pvg_check_target(check),
			.archive = json_object_new_object(),
			.seen = g_hash_table_new(NULL, NULL),
			.sources = g_ptr_array_new_with_free_func(source_free),
			.candidates = g_ptr_array_new_with_free_func(candidate_free),
			.by_digest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							   (GDestroyNotify)g_array_unref),
		};
		pvg_check_keep(check, KEPT, self, evidence_free);
	}
	/* The signatures of a bundle are also those of its checkpoint. */
	pvg_target *release = pvg_check_release(check);
	if (!add_files_of(self, self->target, err))
		return false;
	return release == self->target || add_files_of(self, release, err);
}

static void want_listed(const match *files, pvg_check *check)
{
	for (struct listed_file listed = { 0 }; match_next(files, &listed);) {
		if (!listed.whole || !match_is_present(&listed))
			continue;
		oms_offer_hints(files->statement, &listed.digest, listed.file);
		pvg_check_want(check, listed.file, &listed.digest);
	}
}

/* What the signature of a lone file expects of it, by which the engine finds cached hints. */
static bool expected_digest(pvg_digest *out, const struct signature *of)
{
	if (of->subjects)
		return of->subjects->len == 1 && pvg_digest_parse(out, of->subjects->pdata[0],
								  strlen(of->subjects->pdata[0]));
	g_autoptr(GBytes) stated = base64_member(of->bundle.parts, "message_digest/digest");
	if (g_bytes_get_size(stated) != sizeof out->bytes)
		return false;
	memcpy(out->bytes, g_bytes_get_data(stated, NULL), sizeof out->bytes);
	return true;
}

void evidence_want_files(const evidence *self, pvg_check *check)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);
	bool wanted_all = false;
	for (size_t i = 0; i < self->candidates->len; i++) {
		const candidate *one = self->candidates->pdata[i];
		if (one->signature->model) {
			if (!one->match.foreign)
				want_listed(&one->match, check);
			continue;
		}
		pvg_digest likely;
		bool known = count == 1 && expected_digest(&likely, one->signature);
		for (size_t j = 0; j < count && !wanted_all; j++)
			pvg_check_want(check, files[j], known ? &likely : NULL);
		wanted_all = true;
	}
}

void candidate_cover_all(candidate *self, const pvg_target *target)
{
	size_t count;
	pvg_target_files(&count, target);
	g_array_set_size(self->covered, 0);
	for (guint i = 0; i < count; i++)
		g_array_append_val(self->covered, i);
}

bool evidence_check_listing(const evidence *self, pvg_check *check, json_object *listing,
			    const char *what, pvg_error **err)
{
	size_t count, found = 0;
	const pvg_file *const *files = pvg_target_files(&count, self->target);
	if (!pvg_files_hash(files, count, err))
		return false;
	json_object_object_foreach(listing, path, value) {
		const pvg_file *file = pvg_target_find(self->target, path);
		if (!file && pvg_check_excludes(check, path))
			continue;
		const pvg_digest *actual = file && !file->left_out ? pvg_file_digest(file) : NULL;
		if (actual && pvg_json_is(value, "", PVG_DIGEST_TEXT(actual))) {
			found += g_str_equal(path, file->path);
			continue;
		}
		pvg_error_set(err, PVG_EINVALID, "signs %s whose \"%s\" is changed or missing here",
			      what, path);
		if (!file)
			pvg_error_hint(err, "if it was left out when the release was stored, "
					    "--exclude it here too");
		return false;
	}
	if (found != count)
		return pvg_fail(err, PVG_EINVALID, "signs %s that lacks some of these files", what);
	return true;
}

/* An OMS statement is about the directory as a whole: it covers its list, or else nothing. */
static bool compare_model(candidate *self, pvg_check *check, pvg_error **err)
{
	if (self->match.foreign)
		return true;
	if (!match_hash_parts(&self->match, err))
		return false;
	if (!model_fits(&self->match, check, self->source->name, false))
		return true;

	/* Both lists ascend by path. */
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->match.target);
	guint index = 0;
	for (struct listed_file listed = { 0 }; match_next(&self->match, &listed);) {
		while (listed.file && index < count && files[index] != listed.file)
			index++;
		if (listed.file && index < count)
			g_array_append_val(self->covered, index);
	}
	return true;
}

bool evidence_compare(evidence **out, pvg_check *check, pvg_error **err)
{
	/* Only now, with its fingerprint known, does a directory get what is stored for it. */
	if (!evidence_load(out, check, err))
		return false;
	for (size_t i = 0; i < (*out)->candidates->len; i++) {
		candidate *one = (*out)->candidates->pdata[i];
		if (one->covered)
			continue;
		one->covered = g_array_new(false, false, sizeof(guint));
		bool compared = one->signature->model
					? compare_model(one, check, &one->error)
					: subjects_compare(one, *out, check, &one->error);
		if (!compared && pvg_error_status(one->error) != PVG_REFUSED) {
			pvg_error_set(err, one->error->code, "%s", one->error->message);
			return pvg_locate(err, one->error->path, 0);
		}
	}
	return true;
}

bool evidence_must_hold(const evidence *self, const source *from)
{
	if (from->kind != SOURCE_OWN || !pvg_target_is_stored(self->target))
		return from->kind <= SOURCE_GIVEN;
	/* A stored release may have come with a broken model.sig, and also with a sound one. */
	size_t count;
	pvg_target_files(&count, self->target);
	for (size_t i = 0; i < self->candidates->len; i++) {
		const candidate *other = self->candidates->pdata[i];
		size_t needed = other->signature->model ? 1 : count;
		if (other->source != from && other->signature->bundle.payload &&
		    other->covered->len >= needed)
			return false;
	}
	return true;
}

bool candidate_is_neighbour(const candidate *self)
{
	return self->match.foreign && self->source->kind == SOURCE_OWN;
}
