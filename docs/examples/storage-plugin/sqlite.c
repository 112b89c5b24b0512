/* A storage plugin: the key space as one table of an SQLite file, at `sqlite://PATH`. SQLite
 * limits an object to 1 GB. Each call has a connection of its own, so threads share nothing. */
#include <errno.h>
#include <provgate.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WAIT_MS 60000
#define MAX_OBJECT 1000000000
/* No id is ever used twice, so it serves as the version. */
#define SCHEMA                                                                       \
	"CREATE TABLE IF NOT EXISTS objects (id INTEGER PRIMARY KEY AUTOINCREMENT, " \
	"key TEXT NOT NULL UNIQUE, bytes BLOB NOT NULL)"
#define SELECT "SELECT id, length(bytes), key FROM objects "

/* One statement on one connection, both closed when it leaves its scope. */
struct query {
	const char *path;
	sqlite3 *db;
	sqlite3_stmt *statement;
};

static void query_end(struct query *query)
{
	sqlite3_finalize(query->statement);
	sqlite3_close(query->db);
}
#define QUERY __attribute__((cleanup(query_end))) struct query

static bool query_fail(const struct query *query, pvg_error **err)
{
	const bool taken = sqlite3_extended_errcode(query->db) == SQLITE_CONSTRAINT_UNIQUE;
	return pvg_fail(err, taken ? PVG_EEXISTS : PVG_EIO, "%s: %s", query->path,
			sqlite3_errmsg(query->db));
}

/* Prepares @sql with @key as ?1. Only a put creates the file; until then the space is empty. */
static bool query_start(struct query *query, const char *sql, const char *key, bool create,
			pvg_error **err)
{
	const bool empty = !create && access(query->path, F_OK) != 0 && errno == ENOENT;
	if (sqlite3_open(empty ? ":memory:" : query->path, &query->db) ||
	    sqlite3_busy_timeout(query->db, WAIT_MS) ||
	    sqlite3_exec(query->db, SCHEMA, NULL, NULL, NULL) ||
	    sqlite3_prepare_v2(query->db, sql, -1, &query->statement, NULL) ||
	    sqlite3_bind_text(query->statement, 1, key, -1, SQLITE_STATIC))
		return query_fail(query, err);
	return true;
}

static struct pvg_entry query_entry(const struct query *query)
{
	return (struct pvg_entry){ .version = (uint64_t)sqlite3_column_int64(query->statement, 0),
				   .size = (uint64_t)sqlite3_column_int64(query->statement, 1) };
}

static bool find(struct pvg_entry *out, struct query *query, const char *key, pvg_error **err)
{
	if (!query_start(query, SELECT "WHERE key = ?1", key, false, err))
		return false;
	const int step = sqlite3_step(query->statement);
	if (step == SQLITE_DONE)
		return pvg_fail(err, PVG_ENOTFOUND, "%s has no key %s", query->path, key);
	if (step != SQLITE_ROW)
		return query_fail(query, err);
	*out = query_entry(query);
	return true;
}

static bool db_open(void **self, pvg_context *context, const char *location, pvg_error **err)
{
	if (*location != '/')
		return pvg_fail(err, PVG_EUSAGE, "sqlite://%s: the path must be absolute",
				location);
	*self = strdup(location);
	return *self || pvg_fail(err, PVG_EIO, "%m");
}

static bool db_stat(struct pvg_entry *out, void *self, const char *key, pvg_error **err)
{
	QUERY query = { .path = self };
	return find(out, &query, key, err);
}

/* One key at a time, so that the file is not locked while @visit runs. */
static bool db_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
		    pvg_error **err)
{
	QUERY query = { .path = self };
	if (!query_start(&query, SELECT "WHERE key >= max(?1, ?2) AND key != ?2 ORDER BY key",
			 prefix, false, err))
		return false;
	sqlite3_bind_text(query.statement, 2, after, -1, SQLITE_STATIC);
	int step;
	while ((step = sqlite3_step(query.statement)) == SQLITE_ROW) {
		struct pvg_entry entry = query_entry(&query);
		char *key = strdup((const char *)sqlite3_column_text(query.statement, 2));
		if (!key)
			return pvg_fail(err, PVG_EIO, "%m");
		entry.key = key;
		sqlite3_reset(query.statement);
		sqlite3_bind_text(query.statement, 2, key, -1, free);
		if (strncmp(key, prefix, strlen(prefix)) != 0 ||
		    visit(data, &entry) == PVG_WALK_STOP)
			return true;
	}
	return step == SQLITE_DONE || query_fail(&query, err);
}

static bool db_read(void *self, const char *key, void *buffer, size_t length, uint64_t offset,
		    pvg_error **err)
{
	QUERY query = { .path = self };
	struct pvg_entry entry;
	if (!find(&entry, &query, key, err))
		return false;
	if (offset > entry.size || length > entry.size - offset)
		return pvg_fail(err, PVG_EINVALID, "%s ends before the range that is read", key);
	sqlite3_blob *blob = NULL;
	const bool failed = sqlite3_blob_open(query.db, "main", "objects", "bytes",
					      (sqlite3_int64)entry.version, 0, &blob) ||
			    sqlite3_blob_read(blob, buffer, (int)length, (int)offset);
	if (failed)
		query_fail(&query, err);
	sqlite3_blob_close(blob);
	return !failed;
}

/* The UNIQUE constraint picks the one winner among racing writers. */
static bool db_put(void *self, const char *key, const struct pvg_content *content, pvg_error **err)
{
	if (content->size > MAX_OBJECT)
		return pvg_fail(err, PVG_EIO, "%s is larger than SQLite's limit of 1 GB", key);
	PVG_AUTO(pvg_view) file = NULL;
	QUERY query = { .path = self };
	if ((content->path && !pvg_view_open(&file, content->path, content->size, err)) ||
	    !query_start(&query, "INSERT INTO objects (key, bytes) VALUES (?1, ?2)", key, true,
			 err))
		return false;
	const void *bytes = !content->size ? "" : file ? file->bytes : content->bytes;
	if (sqlite3_bind_blob64(query.statement, 2, bytes, content->size, SQLITE_STATIC) ||
	    sqlite3_step(query.statement) != SQLITE_DONE)
		return query_fail(&query, err);
	return true;
}

static bool db_remove(void *self, const char *key, pvg_error **err)
{
	QUERY query = { .path = self };
	return query_start(&query, "DELETE FROM objects WHERE key = ?1", key, false, err) &&
	       (sqlite3_step(query.statement) == SQLITE_DONE || query_fail(&query, err));
}

static const struct pvg_backend backend = {
	.size = sizeof backend,
	.open = db_open,
	.close = free,
	.stat = db_stat,
	.list = db_list,
	.read = db_read,
	.put = db_put,
	.remove = db_remove,
};

PVG_PLUGIN(.description = "one SQLite file", .backend = &backend);
