/* `archive.digests`: the digest of an archive and those of its files, from one reading. */
#include "operations.h"
#include "reader.h"
#include "source.h"

#include <provgate.h>

typedef struct reading {
	pvg_context *context;
	tar_source *source;
	pvg_hash *of_archive;
	const struct tar_member *member; /* the one that is being read, or NULL */
	pvg_hash *of_member;
	GHashTable *digests; /* from a member to its pvg_digest */
} reading;

static void reading_clear(reading *self)
{
	tar_source_free(self->source);
	pvg_hash_free(self->of_archive);
	pvg_hash_free(self->of_member);
	g_hash_table_unref(self->digests);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(reading, reading_clear)

static bool read_archive(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	const reading *self = data;
	const struct pvg_stream in = tar_source_stream(self->source);
	if (!in.read(got, in.data, buffer, capacity, err))
		return false;
	pvg_hash_update(self->of_archive, buffer, *got);
	return true;
}

static void end_member(reading *self)
{
	if (!self->member)
		return;
	const pvg_digest digest = pvg_sha256_finish(self->of_member);
	g_hash_table_insert(self->digests, (void *)self->member, g_memdup2(&digest, sizeof digest));
	pvg_hash_free(pvg_steal(&self->of_member));
}

static bool begin_member(void *data, struct tar_member *member, pvg_error **err)
{
	reading *self = data;
	end_member(self);
	self->member = member;
	self->of_member = pvg_sha256_new(self->context);
	return true;
}

static bool hash_content(void *data, const void *bytes, size_t length, pvg_error **err)
{
	pvg_hash_update(((const reading *)data)->of_member, bytes, length);
	return true;
}

bool archive_digests(struct pvg_call *call, pvg_error **err)
{
	g_auto(reading) self = { .context = call->context,
				 .of_archive = pvg_sha256_new(call->context),
				 .digests = g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	const struct tar_receiver receiver = { begin_member, { hash_content, &self } };
	/* Nothing is kept, and the caller has opened it as a target, within a target's limits. */
	const struct tar_rules rules = { TAR_MAX_FILES, UINT64_MAX, UINT64_MAX,
					 .may_be_plain = true };
	PVG_AUTO(tar_catalog) catalog = NULL;
	if (!tar_source_open(&self.source, call->context, pvg_json_string(call->input, "archive"),
			     err) ||
	    !tar_read(&catalog, &(const struct pvg_stream){ read_archive, &self }, &rules,
		      &receiver, err))
		return false;
	end_member(&self);

	call->output = json_object_new_object();
	const pvg_digest whole = pvg_sha256_finish(self.of_archive);
	pvg_json_set_digest(call->output, "digest", &whole);
	json_object *files = pvg_json_set(call->output, "files", json_object_new_object());
	for (guint i = 0; i < catalog->members->len; i++) {
		const struct tar_member *member = catalog->members->pdata[i];
		const pvg_digest *digest = g_hash_table_lookup(self.digests, member);
		g_autofree char *path = digest && member->key ? pvg_nfc(member->key) : NULL;
		if (path && !pvg_tree_leaves_out(path))
			pvg_json_set_digest(files, path, digest);
	}
	return true;
}
