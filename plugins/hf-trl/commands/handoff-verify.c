/* Every check on a directory, for the operations: no policy can switch one of them off. */
#include <glib.h>
#include <inttypes.h>

#include "hf-trl/format/handoff.h"

static bool check_file(const pvg_file *file, const pvg_digest *digest, uint64_t size,
		       pvg_error **err)
{
	if (file->size != size)
		pvg_error_set(err, PVG_EINVALID,
			      "has %" PRIu64 " bytes, but %" PRIu64 " are declared", file->size,
			      size);
	else if (!pvg_digest_equal(pvg_file_digest(file), digest))
		pvg_error_set(err, PVG_EINVALID, "has the digest %s, but %s is declared",
			      PVG_DIGEST_TEXT(pvg_file_digest(file)), PVG_DIGEST_TEXT(digest));
	else
		return true;
	pvg_error_hint(err, "the file changed after its manifest was written; restore it");
	return pvg_locate(err, file->path, 0);
}

static bool check_files(const handoff *self, pvg_error **err)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	pvg_digest digest;
	uint64_t size;

	for (const struct handoff_file *entry = handoff_files; entry->path; entry++) {
		if (!handoff_declares(&digest, &size, self, entry))
			continue;
		const pvg_file *file = handoff_find(self, entry->path, err);
		if (!file)
			return false;
		g_ptr_array_add(files, (void *)file);
	}
	if (!pvg_files_hash((const pvg_file *const *)files->pdata, files->len, err))
		return false;
	for (const struct handoff_file *entry = handoff_files; entry->path; entry++)
		if (handoff_declares(&digest, &size, self, entry) &&
		    !check_file(pvg_target_find(self->target, entry->path), &digest, size, err))
			return false;
	return handoff_check_vocabulary(self, err);
}

static bool check_content(handoff *self, pvg_error **err)
{
	if (!(self->kind & HANDOFF_WITH_CORPUS))
		return check_files(self, err);
	handoff_start_corpus(self);
	return check_files(self, err) && handoff_check_corpus(self, err);
}

bool handoff_verify(handoff **out, pvg_target *target, enum handoff_kind kind, pvg_error **err)
{
	PVG_AUTO(handoff) self = NULL;

	if (!handoff_open(&self, target, err) || !handoff_check_kind(self, kind, err) ||
	    !handoff_check_layout(self, err) ||
	    (kind != HANDOFF_EXPORT && !handoff_read_result(self, err)) ||
	    !check_content(self, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}
