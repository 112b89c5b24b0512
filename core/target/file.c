/* Reading and hashing the files of a target. */
#include "target.h"

bool pvg_file_is_fault(const pvg_file *file)
{
	return file->problem && !file->left_out && !file->excluded;
}

bool pvg_file_check(const pvg_file *file, pvg_error **err)
{
	if (PVG_LISTED(file)->blob && !file->problem)
		return true;
	const char *other = file->directory ? "is a directory, not a file" : "is excluded";
	pvg_error_set(err, PVG_EINVALID, "%s", file->problem ? file->problem : other);
	if (file->link)
		pvg_error_hint(err, "replace the link by a copy of what it means, or --exclude it");
	return pvg_locate(err, file->path, 0);
}

bool pvg_file_read(const pvg_file *file, void *buffer, size_t length, uint64_t offset,
		   pvg_error **err)
{
	((struct pvg_listed *)file)->was_read = true;
	return pvg_file_check(file, err) &&
	       (pvg_blob_read(PVG_LISTED(file)->blob, buffer, length, offset, err) ||
		pvg_locate(err, file->path, 0));
}

bool pvg_file_view(pvg_view **out, const pvg_file *file, uint64_t limit, pvg_error **err)
{
	((struct pvg_listed *)file)->was_read = true;
	return pvg_file_check(file, err) &&
	       (pvg_blob_view(out, PVG_LISTED(file)->blob, limit, err) ||
		pvg_locate(err, file->path, 0));
}

/* A server may answer this read with other bytes than those that were hashed. */
static bool copy_by_reading(const pvg_file *file, int fd, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = pvg_sha256_new(PVG_LISTED(file)->blob->pool->context);
	g_autofree char *buffer = g_malloc(MIN(file->size, PVG_REMOTE_CHUNK));
	for (uint64_t at = 0; at < file->size; at += PVG_REMOTE_CHUNK) {
		const size_t length = MIN(file->size - at, PVG_REMOTE_CHUNK);
		if (!pvg_file_read(file, buffer, length, at, err) ||
		    !pvg_write_all(fd, buffer, length, err))
			return false;
		pvg_hash_update(hash, buffer, length);
	}
	const pvg_digest copied = pvg_sha256_finish(hash), *hashed = pvg_file_digest(file);
	if (!hashed || pvg_digest_equal(&copied, hashed))
		return true;
	pvg_error_set(err, PVG_EIO, "has other bytes now than when it was hashed");
	return pvg_locate(err, file->path, 0);
}

bool pvg_file_copy(const pvg_file *file, int fd, pvg_error **err)
{
	if (!pvg_file_check(file, err))
		return false;
	struct pvg_blob *blob = PVG_LISTED(file)->blob;
	if (pvg_blob_is_far(blob))
		return copy_by_reading(file, fd, err);
	PVG_AUTO_FD from = -1;
	uint64_t offset = 0;
	if (!pvg_blob_open(&from, &offset, blob, err) ||
	    !pvg_copy_range(fd, from, offset, blob->size, err))
		return pvg_locate(err, file->path, 0);
	return true;
}

bool pvg_file_json(json_object **out, const pvg_file *file, uint64_t limit, uint32_t flags,
		   pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) value = NULL;
	if (!pvg_file_view(&view, file, limit, err) ||
	    !pvg_json_parse(&value, view->bytes, view->length, flags, err) ||
	    !pvg_view_check(view, err))
		return pvg_locate(err, file->path, 0);
	*out = pvg_steal(&value);
	return true;
}

bool pvg_blob_check_hashed(const struct pvg_blob *blob, const char *path, pvg_error **err)
{
	if (!blob->error)
		return true;
	pvg_error_set(err, blob->error->code, "%s", blob->error->message);
	if (blob->error->hint)
		pvg_error_hint(err, "%s", blob->error->hint);
	return pvg_locate(err, path, 0);
}

bool pvg_files_hash(const pvg_file *const *files, size_t count, pvg_error **err)
{
	g_autofree struct pvg_blob **blobs = g_new(struct pvg_blob *, count);
	for (size_t i = 0; i < count; i++) {
		if (!pvg_file_check(files[i], err))
			return false;
		blobs[i] = PVG_LISTED(files[i])->blob;
	}
	if (count)
		pvg_blobs_hash(blobs[0]->pool->context, blobs, count);
	for (size_t i = 0; i < count; i++)
		if (!pvg_blob_check_hashed(blobs[i], files[i]->path, err) ||
		    !pvg_origin_check_hashed(files[i], err))
			return false;
	return true;
}

void pvg_file_observe(const pvg_file *file, const struct pvg_observer *observer)
{
	if (pvg_file_check(file, NULL))
		pvg_blob_observe(PVG_LISTED(file)->blob, observer);
}

void pvg_file_stop_observing(const pvg_file *file, const void *data)
{
	struct pvg_blob *blob = PVG_LISTED(file)->blob;
	if (!blob || !blob->observers)
		return;
	uint32_t kept = 0;
	for (uint32_t i = 0; i < blob->observer_count; i++)
		if (blob->observers[i].data != data)
			blob->observers[kept++] = blob->observers[i];
	blob->observer_count = kept;
	if (!kept)
		g_free(pvg_steal(&blob->observers));
}

const pvg_digest *pvg_file_recorded_digest(const pvg_file *file)
{
	const struct pvg_blob *blob = PVG_LISTED(file)->blob;
	return blob && blob->has_likely ? &blob->likely : NULL;
}

void pvg_file_take_hash(const pvg_file *file, pvg_hash *hash)
{
	if (pvg_file_check(file, NULL))
		pvg_blob_take_hash(PVG_LISTED(file)->blob, hash);
}

const pvg_digest *pvg_file_digest(const pvg_file *file)
{
	const struct pvg_blob *blob = PVG_LISTED(file)->blob;
	return blob && blob->hashed ? &blob->digest : NULL;
}

const pvg_hints *pvg_file_hints(const pvg_file *file)
{
	const struct pvg_blob *blob = PVG_LISTED(file)->blob;
	return blob ? blob->hints : NULL;
}

void pvg_file_offer_hints(const pvg_file *file, pvg_hints *hints)
{
	struct pvg_blob *blob = PVG_LISTED(file)->blob;
	if (blob && !blob->offered)
		blob->offered = hints;
	else
		pvg_hints_free(hints);
}
