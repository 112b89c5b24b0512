/* Reading ranges of a file: from its server, from the signed URL that the server redirects to, or,
 * where ranges are ignored, from one whole download. */
#include "remote.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <provgate/io.h>
#include <sys/stat.h>
#include <unistd.h>

/* With the remote locked. */
static bool open_spool(struct remote *remote, pvg_error **err)
{
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "provgate-XXXXXX", NULL);
	remote->spool = mkostemp(path, O_CLOEXEC);
	if (remote->spool >= 0 && unlink(path) == 0)
		return true;
	pvg_error_set(err, PVG_EIO, "cannot create a file in %s: %m", g_get_tmp_dir());
	return pvg_hint(err, "set TMPDIR to a directory with room for the model");
}

bool remote_reserve(uint64_t *offset, struct remote *remote, uint64_t size, pvg_error **err)
{
	pthread_mutex_lock(&remote->lock);
	const bool open = remote->spool >= 0 || open_spool(remote, err);
	*offset = remote->spool_end;
	remote->spool_end += size;
	pthread_mutex_unlock(&remote->lock);
	return open;
}

static bool fail_size(const remote_file *file, pvg_error **err)
{
	pvg_error_set(err, PVG_EINVALID,
		      "the source's copy does not have the %" PRIu64 " bytes that it lists",
		      file->size);
	return pvg_named(err, "size_mismatch");
}

/* For a request of the whole file. */
static bool check_whole(struct remote *remote, const remote_file *file, const http_reply *reply,
			pvg_error **err)
{
	if (reply->cut_status / 100 == 2)
		return fail_size(file, err);
	if (!remote_check(remote, reply, err))
		return false;
	if (reply->received == file->size)
		return true;
	return remote_check_length(reply, err) && fail_size(file, err);
}

/* With the file locked, so that the other readers wait for it. */
static bool spool_whole(struct remote *remote, remote_file *file, pvg_error **err)
{
	if (file->spooled)
		return true;
	if (!remote_reserve(&file->offset, remote, file->size, err))
		return false;
	PVG_AUTO(http_reply) reply =
		remote_fetch(remote, (struct http_request){ .url = file->url,
							    .spool = &remote->spool,
							    .offset = file->offset,
							    .length = file->size,
							    .redirects = HTTP_FOLLOW });
	file->spooled = check_whole(remote, file, reply, err);
	return file->spooled;
}

/* With the file locked. A failure here is met again, and reported, by the read itself. */
static void locate(struct remote *remote, remote_file *file)
{
	PVG_AUTO(http_reply) reply =
		remote_fetch(remote, (struct http_request){ .url = file->url,
							    .method = "HEAD",
							    .redirects = HTTP_FOLLOW_IN_ORIGIN });
	const char *location = http_header(reply, "location");
	if (!reply->failure && reply->status / 100 == 3 && location)
		file->signed_url = http_resolve(reply->url, location);
	file->located = true;
}

/* Each request to the server may count against a quota, so a signed URL is kept while it works. */
static char *signed_url_of(struct remote *remote, remote_file *file)
{
	pthread_mutex_lock(&file->lock);
	if (remote->locates_by_head && !file->located && file->signed_url_refusals < 2)
		locate(remote, file);
	char *url = g_strdup(file->signed_url);
	pthread_mutex_unlock(&file->lock);
	return url;
}

static void note_use(remote_file *file, const char *signed_url, bool refused)
{
	pthread_mutex_lock(&file->lock);
	if (!refused) {
		file->signed_url_refusals = 0;
	} else if (g_strcmp0(file->signed_url, signed_url) == 0) {
		g_clear_pointer(&file->signed_url, g_free);
		file->located = false;
		file->signed_url_refusals++;
	}
	pthread_mutex_unlock(&file->lock);
}

static http_reply *fetch_range(struct remote *remote, remote_file *file,
			       struct http_request request)
{
	for (int tries = 0; tries < 2; tries++) {
		g_autofree char *signed_url = signed_url_of(remote, file);
		if (!signed_url)
			break;
		request.url = signed_url;
		PVG_AUTO(http_reply) reply = remote_fetch(remote, request);
		/* File hosts differ in how they say that a URL has expired. */
		const bool refused =
			!reply->failure && reply->status / 100 == 4 && reply->status != 416;
		note_use(file, signed_url, refused);
		if (!refused)
			return pvg_steal(&reply);
	}

	request.url = file->url;
	http_reply *reply = remote_fetch(remote, request);
	pthread_mutex_lock(&file->lock);
	if (reply->status == 206 && !file->signed_url && file->signed_url_refusals < 2 &&
	    !http_same_origin(reply->url, remote->endpoint)) {
		file->signed_url = g_strdup(reply->url);
		file->located = true;
	}
	pthread_mutex_unlock(&file->lock);
	return reply;
}

static bool is_spooled(remote_file *file)
{
	pthread_mutex_lock(&file->lock);
	const bool spooled = file->spooled;
	pthread_mutex_unlock(&file->lock);
	return spooled;
}

static bool read_spooled(struct remote *remote, remote_file *file, void *buffer, size_t length,
			 uint64_t offset, pvg_error **err)
{
	pthread_mutex_lock(&file->lock);
	const bool spooled = spool_whole(remote, file, err);
	pthread_mutex_unlock(&file->lock);
	return spooled && pvg_read_at(remote->spool, buffer, length, file->offset + offset, err);
}

bool remote_file_open(int *fd, const struct remote *remote, const remote_file *file,
		      pvg_error **err)
{
	if (!file->local_path) {
		*fd = fcntl(remote->spool, F_DUPFD_CLOEXEC, 0);
		return *fd >= 0 || pvg_fail(err, PVG_EIO, "cannot open a temporary file: %m");
	}
	/* Opening a FIFO must not wait for a writer. */
	struct stat status;
	*fd = open(file->local_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (*fd < 0)
		return pvg_fail(err, errno == ENOENT ? PVG_ENOTFOUND : PVG_EIO,
				"cannot open %s: %m", file->local_path);
	if (fstat(*fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    (uint64_t)status.st_size == file->size)
		return true;
	pvg_close(fd);
	return fail_size(file, err);
}

static bool read_local(const struct remote *remote, const remote_file *file, void *buffer,
		       size_t length, uint64_t offset, pvg_error **err)
{
	PVG_AUTO_FD fd = -1;
	return remote_file_open(&fd, remote, file, err) &&
	       pvg_read_at(fd, buffer, length, offset, err);
}

bool remote_file_read(struct remote *remote, remote_file *file, void *buffer, size_t length,
		      uint64_t offset, pvg_error **err)
{
	if (offset > file->size || length > file->size - offset)
		return pvg_fail(err, PVG_EINVALID, "it ends after %" PRIu64 " bytes", file->size);
	if (file->local_path)
		return read_local(remote, file, buffer, length, offset, err);
	if (is_spooled(file))
		return read_spooled(remote, file, buffer, length, offset, err);

	const struct http_request request = { .url = file->url,
					      .buffer = buffer,
					      .length = length,
					      .ranged = length < file->size,
					      .offset = offset,
					      .redirects = HTTP_FOLLOW };
	PVG_AUTO(http_reply) reply =
		request.ranged ? fetch_range(remote, file, request) : remote_fetch(remote, request);
	if (!request.ranged)
		return check_whole(remote, file, reply, err);
	if (reply->status == 200 || reply->cut_status == 200)
		return read_spooled(remote, file, buffer, length, offset, err);
	if (reply->status == 416)
		return fail_size(file, err);

	uint64_t size;
	if (!remote_check(remote, reply, err))
		return false;
	if (!http_holds_range(&size, reply, &request))
		return pvg_fail(err, PVG_EIO, "the server sent other bytes than were asked for");
	return size == file->size || fail_size(file, err);
}
