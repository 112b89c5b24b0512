/* A home's index of a log. The file is a header and the records, in this machine's byte order. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "log.h"

/* Changes with the layout of any record. */
#define INDEX_VERSION UINT64_C(0x7076676978000001)

struct header {
	uint64_t checksum; /* of all that follows */
	uint64_t version, sequence;
	pvg_digest head;
};

/* The home's own store goes by no URL, so that the home can be moved. */
char *state_directory(pvg_context *context, const pvg_store *store, const char *home)
{
	if (!pvg_store_mirror(store))
		return g_build_filename(home, HOME_STATE, "own", NULL);
	const pvg_digest url =
		pvg_sha256(context, pvg_store_url(store), strlen(pvg_store_url(store)));
	return g_strdup_printf("%s/" HOME_STATE "/%.16s", home, PVG_DIGEST_HEX(&url));
}

/* Against torn writes and rot, and several times as fast as a digest. Records are whole words. */
static uint64_t checksum(const uint8_t *bytes, size_t length)
{
	uint64_t sum = length;
	for (size_t at = sizeof sum; at + sizeof sum <= length; at += sizeof sum) {
		uint64_t word = 0;
		memcpy(&word, bytes + at, sizeof word);
		sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		sum ^= sum >> 32;
	}
	return sum;
}

void index_open(log_index *out, const struct event_log *log, const char *name,
		void (*add)(GByteArray *records, const log_event *event))
{
	*out = (log_index){ .log = log, .records = g_byte_array_new(), .add = add };
	const char *home = pvg_context_home(log->context, NULL);
	if (!home)
		return;
	g_autofree char *directory = state_directory(log->context, log->store, home);
	out->path = g_build_filename(directory, name, NULL);

	/* Read and not mapped, so that the bytes which are summed are the ones which are used. */
	char *bytes = NULL;
	size_t length = 0;
	struct header header;
	if (!g_file_get_contents(out->path, &bytes, &length, NULL))
		return;
	g_autoptr(GByteArray) file = g_byte_array_new_take((uint8_t *)bytes, length);
	if (length < sizeof header)
		return;
	memcpy(&header, bytes, sizeof header);
	if (header.version != INDEX_VERSION || header.checksum != checksum(file->data, length))
		return;
	out->head = (log_event){ header.sequence, header.head, NULL };
	g_byte_array_unref(out->records);
	out->records = g_byte_array_remove_range(pvg_steal(&file), 0, sizeof header);
}

bool index_check(const log_index *index, pvg_error **err)
{
	const log_event *head = &index->head;
	g_auto(log_event) stored = { 0 };
	if (!head->sequence)
		return true;
	if (!log_fetch(&stored, index->log, head->sequence, err))
		return false;
	if (pvg_digest_equal(&stored.fingerprint, &head->fingerprint))
		return true;
	return fail_log(err, index->log, "event %" PRIu64 " is %s, where this home saw %s",
			head->sequence, PVG_DIGEST_TEXT(&stored.fingerprint),
			PVG_DIGEST_TEXT(&head->fingerprint));
}

static bool add_event(void *data, const log_event *event, pvg_error **err)
{
	log_index *index = data;
	index->add(index->records, event);
	index->head = (log_event){ event->sequence, event->fingerprint, NULL };
	index->unsaved++;
	return true;
}

bool index_update(log_index *index, pvg_error **err)
{
	return log_walk(index->log, &index->head, add_event, index, err);
}

void index_save(log_index *index, bool durable)
{
	if (!index->path || !index->unsaved)
		return;
	struct header header = { 0, INDEX_VERSION, index->head.sequence, index->head.fingerprint };
	g_autoptr(GByteArray) file = g_byte_array_sized_new(sizeof header + index->records->len);
	g_byte_array_append(file, (const uint8_t *)&header, sizeof header);
	g_byte_array_append(file, index->records->data, index->records->len);
	header.checksum = checksum(file->data, file->len);
	memcpy(file->data, &header, sizeof header);

	g_autofree char *directory = g_path_get_dirname(index->path);
	index->unsaved = 0;
	if (!pvg_make_directory(directory, NULL))
		return;
	if (durable) {
		PVG_AUTO(pvg_error) ignored = NULL;
		if (!pvg_write_file(index->path, file->data, file->len, &ignored))
			index->unsaved = 1;
		return;
	}
	unlink(index->path);
	PVG_AUTO_FD fd = pvg_create_file(index->path, O_WRONLY, 0666);
	if (fd >= 0 && !pvg_write_all(fd, file->data, file->len, NULL))
		unlink(index->path);
}

void index_reset(log_index *index)
{
	index->head = (log_event){ 0 };
	g_byte_array_set_size(index->records, 0);
}

void index_clear(log_index *index)
{
	g_clear_pointer(&index->records, g_byte_array_unref);
	g_clear_pointer(&index->path, g_free);
}
