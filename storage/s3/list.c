/* Walks S3's paged listings: of keys, and of the uploads that killed writers left. */
#include "s3.h"

#include <string.h>

/* A younger upload may belong to a writer that is still at work on another machine. */
#define ABANDONED_AFTER G_TIME_SPAN_DAY
/* S3 gives empty pages while it passes over deleted keys, but not this many in a row. */
#define MAX_EMPTY_PAGES 1000

struct walk {
	const s3_bucket *bucket;
	const struct s3_request *request;
	const char *prefix; /* like @last, with the bucket's prefix */
	GString *last;
	pvg_visit visit;
	void *data;
	bool stopped;
};

/* The key of an item of @page. Encoded listings can carry what XML cannot; `+` is a space. */
static char *item_key(json_object *page, json_object *item)
{
	g_autofree char *key = g_strdup(pvg_json_string(item, "Key"));
	if (!key || !pvg_json_is(page, "EncodingType", "url"))
		return pvg_steal(&key);
	return g_uri_unescape_string(g_strdelimit(key, "+", ' '), NULL);
}

static bool visit_item(struct walk *walk, json_object *page, json_object *item, pvg_error **err)
{
	g_autofree char *key = item_key(page, item);
	const char *size = pvg_json_string(item, "Size");
	struct pvg_entry entry = { 0 };
	if (!key || !size || !g_str_has_prefix(key, walk->prefix) ||
	    !g_ascii_string_to_unsigned(size, 10, 0, INT64_MAX, &entry.size, NULL))
		return s3_fail(walk->bucket, walk->request, "the listing has a malformed entry",
			       err);
	/* Consoles leave an empty `dir/` to show a folder. */
	if (entry.size == 0 && g_str_has_suffix(key, "/"))
		return true;
	/* The head of a log is the last key, so a listing out of order must not be believed. */
	if (strcmp(key, walk->last->str) <= 0)
		return s3_fail(walk->bucket, walk->request,
			       "the server does not list keys in ascending order", err);
	g_string_assign(walk->last, key);

	entry.key = key + strlen(walk->bucket->prefix);
	entry.version = s3_version(walk->bucket, pvg_json_string(item, "ETag"));
	if (!pvg_is_key(entry.key))
		entry.problem = "has an empty, `.` or `..` part in its name";
	walk->stopped = walk->visit(walk->data, &entry) == PVG_WALK_STOP;
	return true;
}

/* Replaces *@marker by the @name of @page, which says where the next page starts. */
static bool advance(char **marker, json_object *page, const char *name)
{
	const char *next = pvg_json_string(page, name);
	bool moved = next && *next && g_strcmp0(next, *marker) != 0;
	g_free(*marker);
	*marker = g_strdup(next);
	return moved;
}

bool s3_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
	     pvg_error **err)
{
	s3_bucket *bucket = self;
	g_autofree char *whole_prefix = g_strconcat(bucket->prefix, prefix, NULL);
	g_autofree char *start = *after ? g_strconcat(bucket->prefix, after, NULL) : NULL;
	g_autofree char *token = NULL;
	g_autoptr(GString) last = g_string_new(start);
	struct s3_request request = { .action = "list",
				      .method = "GET",
				      .document = "ListBucketResult" };
	struct walk walk = { bucket, &request, whole_prefix, last, visit, data, false };

	for (uint32_t empty_pages = 0;;) {
		g_autoptr(GString) query = g_string_new(NULL);
		http_query_add(query, "continuation-token", token);
		http_query_add(query, "encoding-type", "url");
		http_query_add(query, "list-type", "2");
		http_query_add(query, "prefix", whole_prefix);
		http_query_add(query, "start-after", token ? NULL : start);
		request.query = query->str;
		g_auto(s3_reply) reply = { 0 };
		if (!s3_send(&reply, bucket, &request, err))
			return false;

		json_object *items = pvg_json_get(reply.document, "items");
		for (size_t i = 0; i < pvg_json_count(items) && !walk.stopped; i++)
			if (!visit_item(&walk, reply.document, pvg_json_at(items, i), err))
				return false;
		if (walk.stopped || pvg_json_is(reply.document, "IsTruncated", "false"))
			return true;
		empty_pages = pvg_json_count(items) ? 0 : empty_pages + 1;
		if (empty_pages == MAX_EMPTY_PAGES ||
		    !advance(&token, reply.document, "NextContinuationToken"))
			return s3_fail(bucket, &request, "the listing neither ends nor goes on",
				       err);
	}
}

static bool is_abandoned(json_object *upload)
{
	const char *text = pvg_json_string(upload, "Initiated");
	g_autoptr(GDateTime) began = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	return began && g_date_time_difference(now, began) > ABANDONED_AFTER;
}

static bool sweep_page(size_t *count, s3_bucket *bucket, json_object *page, const char *prefix,
		       pvg_error **err)
{
	json_object *items = pvg_json_get(page, "items");
	for (size_t i = 0; i < pvg_json_count(items); i++) {
		json_object *upload = pvg_json_at(items, i);
		const char *key = pvg_json_string(upload, "Key");
		const char *id = pvg_json_string(upload, "UploadId");
		if (!key || !id || !g_str_has_prefix(key, prefix) || !is_abandoned(upload))
			continue;
		if (!s3_abort(bucket, key + strlen(bucket->prefix), id, err))
			return false;
		++*count;
	}
	return true;
}

bool s3_sweep(size_t *count, void *self, pvg_error **err)
{
	s3_bucket *bucket = self;
	/* Only objects are large enough for parts, and other programs may share the bucket. */
	g_autofree char *prefix = g_strconcat(bucket->prefix, "objects/", NULL);
	g_autofree char *key = NULL;
	g_autofree char *upload = NULL;
	for (;;) {
		g_autoptr(GString) query = g_string_new(NULL);
		http_query_add(query, "key-marker", key);
		http_query_add(query, "prefix", prefix);
		http_query_add(query, "upload-id-marker", upload);
		http_query_add(query, "uploads", "");
		const struct s3_request request = { .action = "list the unfinished uploads of",
						    .method = "GET",
						    .query = query->str,
						    .document = "ListMultipartUploadsResult" };
		g_auto(s3_reply) reply = { 0 };
		if (!s3_send(&reply, bucket, &request, err) ||
		    !sweep_page(count, bucket, reply.document, prefix, err))
			return false;
		bool moved = advance(&key, reply.document, "NextKeyMarker");
		moved |= advance(&upload, reply.document, "NextUploadIdMarker");
		if (!moved || !pvg_json_is(reply.document, "IsTruncated", "true"))
			return true;
	}
}
