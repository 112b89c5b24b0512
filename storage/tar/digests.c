/* `archive.digests`: the digest of an archive and those of its files, from one reading. */
#include "operations.h"
#include "reader.h"
#include "source.h"

#include <provgate.h>

typedef struct reading {
	tar_source *source;
	pvg_hash *sha256;
	GChecksum *other; /* in its place, for the two that the digest engine lacks */
} reading;

static void reading_clear(reading *self)
{
	tar_source_free(self->source);
	pvg_hash_free(self->sha256);
	g_clear_pointer(&self->other, g_checksum_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(reading, reading_clear)

static bool read_archive(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	const reading *self = data;
	const struct pvg_stream in = tar_source_stream(self->source);
	if (!in.read(got, in.data, buffer, capacity, err))
		return false;
	if (self->other)
		g_checksum_update(self->other, buffer, (gssize)*got);
	else
		pvg_hash_update(self->sha256, buffer, *got);
	return true;
}

bool archive_digests(struct pvg_call *call, pvg_error **err)
{
	const char *algorithm = pvg_json_string(call->input, "algorithm");
	g_auto(reading) self = { .sha256 = pvg_sha256_new(call->context) };
	if (g_str_equal(algorithm, "sha384"))
		self.other = g_checksum_new(G_CHECKSUM_SHA384);
	else if (g_str_equal(algorithm, "sha512"))
		self.other = g_checksum_new(G_CHECKSUM_SHA512);
	/* Nothing is kept, and the caller has opened it as a target, within a target's limits. */
	const struct tar_rules rules = { TAR_MAX_FILES, UINT64_MAX, UINT64_MAX,
					 .may_be_plain = true };
	PVG_AUTO(tar_catalog) catalog = NULL;
	if (!tar_source_open(&self.source, call->context, pvg_json_string(call->input, "archive"),
			     err) ||
	    !tar_read(&catalog, &(const struct pvg_stream){ read_archive, &self }, &rules,
		      &(const struct tar_receiver){ .hashing = call->context }, err))
		return false;

	const pvg_digest sha256 = pvg_sha256_finish(self.sha256);
	g_autofree char *whole =
		self.other ? g_strconcat(algorithm, ":", g_checksum_get_string(self.other), NULL)
			   : g_strdup(PVG_DIGEST_TEXT(&sha256));
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "digest", whole);
	json_object *files = pvg_json_set(call->output, "files", json_object_new_object());
	for (guint i = 0; i < catalog->members->len; i++) {
		const struct tar_member *member = catalog->members->pdata[i];
		g_autofree char *path = member->digest && member->key ? pvg_nfc(member->key) : NULL;
		if (path && !pvg_tree_leaves_out(path))
			pvg_json_set_string(files, path, member->digest);
	}
	return true;
}
