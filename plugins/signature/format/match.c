/* Compares a target's files with the list in an OMS statement. */
#include "format.h"

#include <provgate/context.h>
#include <string.h>

#define CHUNK (4 << 20)

/* Whether the statement is about one file, called @path or by the name for any single file. */
static bool lists_only(const oms_statement *statement, const char *path)
{
	const char *first = oms_part_at(statement, 0)->path;
	const char *last = oms_part_at(statement, statement->parts->len - 1)->path;
	return g_str_equal(first, last) &&
	       (g_str_equal(first, OMS_SINGLE_FILE) || g_str_equal(first, path));
}

match match_of(const oms_statement *statement, pvg_target *target, bool as_file)
{
	match self = { statement, target };
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, target);
	if (!as_file)
		return self;
	if (count == 1 && lists_only(statement, files[0]->path))
		self.single = files[0];
	else
		self.foreign = true;
	return self;
}

void match_clear(match *self)
{
	g_free(self->part_digests);
}

bool match_next(const match *self, struct listed_file *listed)
{
	const oms_statement *statement = self->statement;
	if (listed->end == statement->parts->len)
		return false;
	listed->first = listed->end++;
	while (listed->end < statement->parts->len &&
	       oms_part_at(statement, listed->end)->start > 0)
		listed->end++;
	listed->path =
		self->single ? self->single->path : oms_part_at(statement, listed->first)->path;
	listed->file = pvg_target_find(self->target, listed->path);
	listed->whole = oms_file_digest(&listed->digest, statement, listed->first);
	return true;
}

/* A directory or a FIFO has no bytes, so it would match an empty file. */
bool match_is_present(const struct listed_file *listed)
{
	return listed->file && !listed->file->directory && !listed->file->problem;
}

struct hashing {
	match *self;
	const pvg_file **files; /* by part; NULL where it is not to be hashed here */
};

static bool hash_part(void *data, size_t index, pvg_error **err)
{
	const struct hashing *job = data;
	const oms_statement *statement = job->self->statement;
	const struct oms_part *part = oms_part_at(statement, index);
	const pvg_file *file = job->files[index];
	PVG_AUTO(pvg_hash) hash = NULL;
	if (!file)
		return true;
	if (!pvg_hash_new(&hash, pvg_target_context(job->self->target), statement->algorithm, err))
		return false;

	uint64_t end = MIN(part->end, file->size);
	g_autofree char *buffer = g_malloc(MIN(CHUNK, end - MIN(part->start, end)));
	for (uint64_t at = part->start; at < end; at += CHUNK) {
		size_t length = MIN(CHUNK, end - at);
		if (!pvg_file_read(file, buffer, length, at, err))
			return false;
		pvg_hash_update(hash, buffer, length);
	}
	pvg_hash_finish(job->self->part_digests[index], hash);
	return true;
}

bool match_hash_parts(match *self, pvg_error **err)
{
	const oms_statement *statement = self->statement;
	pvg_context *context = pvg_target_context(self->target);
	if (self->part_digests ||
	    (!statement->sharded && g_str_equal(statement->algorithm, "sha256")))
		return true;
	PVG_AUTO(pvg_hash) available = NULL;
	if (!pvg_hash_new(&available, context, statement->algorithm, NULL)) {
		pvg_error_set(err, PVG_EINVALID, "the hash %s is unsupported",
			      statement->algorithm);
		pvg_error_hint(err, "have the model signed again with SHA-256");
		return pvg_named(err, "unsupported_hash");
	}

	size_t count = statement->parts->len;
	g_autofree const pvg_file **files = g_new0(const pvg_file *, count);
	for (struct listed_file listed = { 0 }; match_next(self, &listed);)
		for (size_t i = listed.first; i < listed.end; i++)
			files[i] = !listed.whole && match_is_present(&listed) ? listed.file : NULL;
	self->part_digests = g_malloc0_n(count, sizeof *self->part_digests);
	if (pvg_parallel_try(pvg_context_jobs(context), count, hash_part,
			     &(struct hashing){ self, files }, err))
		return true;
	g_free(pvg_steal(&self->part_digests));
	return false;
}

size_t match_first_difference(const match *self, const struct listed_file *listed)
{
	size_t i = listed->first;
	while (i < listed->end &&
	       memcmp(oms_part_at(self->statement, i)->digest, self->part_digests[i],
		      self->statement->digest_length) == 0)
		i++;
	return i;
}

bool match_is_unchanged(const match *self, const struct listed_file *listed)
{
	if (!match_is_present(listed))
		return false;
	if (self->statement->sharded &&
	    oms_part_at(self->statement, listed->end - 1)->end != listed->file->size)
		return false;
	if (!listed->whole)
		return match_first_difference(self, listed) == listed->end;
	const pvg_digest *actual = pvg_file_digest(listed->file);
	return actual && pvg_digest_equal(actual, &listed->digest);
}
