/* Which files each form of a handoff holds, and the documents that declare them. */
#include "handoff.h"

#include <glib.h>
#include <provgate/json.h>

#include <provgate/formats/vocabulary.h>

#define MiB (UINT64_C(1) << 20)
#define CORPUS HANDOFF_WITH_CORPUS
#define MODEL (CORPUS | HANDOFF_ENVELOPE)
#define RESULT HANDOFF_WITH_RESULT

const struct handoff_file handoff_files[] = {
	{ EXPORT_MANIFEST, MODEL | HANDOFF_IMPORTED, 8 * MiB },
	{ MODEL_CONFIG, MODEL, 512 * MiB, "model/model_config" },
	{ TOKENIZER, MODEL, 512 * MiB, "model/tokenizer" },
	{ CHAT_TEMPLATE, MODEL, 512 * MiB, "model/chat_template" },
	{ NATIVE_TEMPLATE, MODEL, 512 * MiB, "model/native_training_chat_template" },
	{ TRL_TEMPLATE, MODEL, 512 * MiB, "model/trl_training_chat_template" },
	{ DATASET, CORPUS, 0, "data/dataset" },
	{ REFERENCE_SCRIPT, CORPUS, 0, "reference_script" },
	{ ENVIRONMENT_LOCK, CORPUS, 0, "environment_lock" },
	{ INGESTION_RECEIPT, CORPUS, 0, "data/sft_selection/ingestion_receipt" },
	{ SPLIT_MANIFEST, CORPUS, 0, "data/split_manifest" },
	{ INPUT_ADAPTER "/" PVG_ADAPTER_CONFIG, CORPUS, 0, "input_adapter/config" },
	{ INPUT_ADAPTER "/" PVG_ADAPTER_WEIGHTS, CORPUS, 0, "input_adapter/model" },
	{ INPUT_ADAPTER "/" PVG_ADAPTER_MANIFEST, CORPUS, 0, "input_adapter/kiln_manifest" },
	{ RESULT_MANIFEST, RESULT, 8 * MiB },
	{ EXECUTED_SCRIPT, RESULT, 16 * MiB, "trainer/script", true },
	{ PVG_ADAPTER_CONFIG, RESULT, 1 * MiB, "output_adapter/config", true },
	{ PVG_ADAPTER_WEIGHTS, RESULT, 4096 * MiB, "output_adapter/model", true },
	{ IMPORT_RECEIPT, HANDOFF_IMPORTED },
	{ NULL },
};

static const struct form {
	const char *name, *noun;
} forms[] = {
	[HANDOFF_EXPORT] = { "export", "an export" },
	[HANDOFF_COMPLETED] = { "completed", "a completed run" },
	[HANDOFF_ENVELOPE] = { "envelope", "an envelope" },
	[HANDOFF_IMPORTED] = { "imported", "an imported adapter" },
};

const char *handoff_kind_name(enum handoff_kind kind)
{
	return forms[kind].name;
}

bool handoff_check_kind(const handoff *self, enum handoff_kind kind, pvg_error **err)
{
	return self->kind == kind ||
	       pvg_fail(err, PVG_EINVALID, "its files are those of %s, not %s",
			forms[self->kind].noun, forms[kind].noun);
}

enum handoff_kind handoff_kind_of(const pvg_target *target)
{
	if (pvg_target_find(target, IMPORT_RECEIPT))
		return HANDOFF_IMPORTED;
	if (!pvg_target_find(target, RESULT_MANIFEST))
		return HANDOFF_EXPORT;
	return pvg_target_find(target, DATASET) ? HANDOFF_COMPLETED : HANDOFF_ENVELOPE;
}

const pvg_file *handoff_find(const handoff *self, const char *path, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(self->target, path);

	if (!file) {
		pvg_error_set(err, PVG_EINVALID, "this file of %s is missing",
			      forms[self->kind].noun);
		pvg_error_hint(err, "copy or download the whole directory again");
		pvg_error_locate(err, path, 0);
	}
	return file;
}

static bool read_document(json_object **out, const handoff *self, const char *path, pvg_error **err)
{
	const pvg_file *file = handoff_find(self, path, err);

	return file && pvg_file_json(out, file, DOCUMENT_MAX_SIZE, PVG_JSON_BOUNDED, err);
}

bool handoff_open(handoff **out, pvg_target *target, pvg_error **err)
{
	PVG_AUTO(handoff) self = g_new(handoff, 1);

	*self = (handoff){ target, pvg_target_context(target), handoff_kind_of(target) };
	if (!read_document(&self->export, self, EXPORT_MANIFEST, err) ||
	    !documents_check_export(self->context, self->export, err))
		return pvg_locate(err, EXPORT_MANIFEST, 0);
	*out = pvg_steal(&self);
	return true;
}

bool handoff_read_result(handoff *self, pvg_error **err)
{
	PVG_AUTO(json_object) result = NULL;

	if (self->result)
		return true;
	if (!read_document(&result, self, RESULT_MANIFEST, err) ||
	    !documents_check_result(self->context, result, self->export, err))
		return pvg_locate(err, RESULT_MANIFEST, 0);
	self->result = pvg_steal(&result);
	return true;
}

bool handoff_read_receipt(handoff *self, pvg_error **err)
{
	return handoff_read_result(self, err) &&
	       ((read_document(&self->receipt, self, IMPORT_RECEIPT, err) &&
		 documents_check_receipt(self->context, self->receipt, self->result, self->export,
					 err)) ||
		pvg_locate(err, IMPORT_RECEIPT, 0));
}

void handoff_free(handoff *self)
{
	if (!self)
		return;
	if (self->reading)
		pthread_join(self->reader, NULL);
	pvg_error_free(self->corpus_error);
	json_object_put(self->export);
	json_object_put(self->result);
	json_object_put(self->receipt);
	g_free(self);
}

bool handoff_declares(pvg_digest *digest, uint64_t *size, const handoff *self,
		      const struct handoff_file *file)
{
	if (!file->member || !(file->kinds & self->kind))
		return false;

	json_object *entry =
		pvg_json_get(file->of_result ? self->result : self->export, file->member);
	return pvg_json_digest(digest, entry, "sha256") && pvg_json_u64(size, entry, "size_bytes");
}

static bool holds(const handoff *self, const char *path)
{
	for (const struct handoff_file *file = handoff_files; file->path; file++)
		if (g_str_equal(file->path, path))
			return (file->kinds & self->kind) &&
			       (!file->member || file->of_result ||
				pvg_json_get(self->export, file->member));
	return g_str_equal(path, PVG_LOCK_FILE) || g_str_equal(path, PVG_SIGNATURE_FILE);
}

static bool is_stray(const handoff *self, const pvg_file *entry)
{
	if (entry->excluded)
		return false;
	if (entry->link || entry->problem)
		return true;
	/* What a left-out directory holds is not listed, so it cannot be taken for empty. */
	if (entry->directory)
		return entry->left_out || self->kind == HANDOFF_IMPORTED;
	return !holds(self, entry->path);
}

static const char *advice_on(const handoff *self, const pvg_file *entry)
{
	g_autofree char *name = g_path_get_basename(entry->path);

	if (entry->link || entry->problem)
		return "put a copy of the file in its place, as cp -L does";
	if (g_str_has_prefix(name, "._"))
		return "a Mac added it: remove it, and pack archives with COPYFILE_DISABLE=1";
	if (self->kind == HANDOFF_EXPORT &&
	    (g_str_has_prefix(entry->path, "adapter_") || g_str_equal(name, EXECUTED_SCRIPT)))
		return "if a trainer wrote it, the run did not finish: " RESULT_MANIFEST
		       " is missing";
	return "remove it: the set of files is closed";
}

static bool fail_stray(const handoff *self, const pvg_file *entry, size_t others, pvg_error **err)
{
	g_autofree char *more = others ? g_strdup_printf(" (and %zu more)", others) : g_strdup("");
	const char *fault = entry->link ? "is a symbolic link" : entry->problem;

	pvg_error_set(err, PVG_EINVALID, "%s%shas no place in %s%s", fault ? fault : "",
		      fault ? ", which " : "", forms[self->kind].noun, more);
	pvg_error_hint(err, "%s", advice_on(self, entry));
	return pvg_locate(err, entry->path, 0);
}

bool handoff_check_layout(const handoff *self, pvg_error **err)
{
	size_t count, strays = 0;
	const pvg_file *const *listing = pvg_target_listing(&count, self->target);
	const pvg_file *first = NULL;

	if (pvg_target_is_link(self->target)) {
		pvg_error_set(err, PVG_EINVALID, "%s is a symbolic link, which %s may not be",
			      pvg_target_name(self->target), forms[self->kind].noun);
		return pvg_hint(err, "name the directory that it leads to");
	}
	for (size_t i = 0; i < count; i++)
		if (is_stray(self, listing[i]) && strays++ == 0)
			first = listing[i];
	return !first || fail_stray(self, first, strays - 1, err);
}

bool handoff_check_vocabulary(const handoff *self, pvg_error **err)
{
	const char *recorded = pvg_json_string(self->export, "model/tokenizer_vocab_sha256");
	struct pvg_vocabulary vocabulary;

	if (!(self->kind & MODEL))
		return true;

	const pvg_file *file = handoff_find(self, TOKENIZER, err);
	if (!file || !pvg_vocabulary_digest_file(&vocabulary, self->context, file, NULL, err))
		return false;
	if (g_str_equal(recorded, PVG_DIGEST_TEXT(&vocabulary.plain)))
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "its vocabulary has the digest %s, but tokenizer_vocab_sha256 is %s",
		      PVG_DIGEST_TEXT(&vocabulary.plain), recorded);
	return pvg_locate(err, TOKENIZER, 0);
}
