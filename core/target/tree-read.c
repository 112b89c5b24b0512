/* Reading a tree back from JSON in any layout. */
#include <string.h>

#include "target.h"

/* Far more than a file system or a bucket takes as a path, even with every byte escaped. */
#define MAX_TEXT (64 << 10)

struct reader {
	struct pvg_scanner *scanner;
	GArray *entries;
	GStringChunk *paths;
	GString *text; /* the string that was read last */
};

static bool fail_shape(const struct reader *reader, const char *expected, pvg_error **err)
{
	uint64_t line = 1;
	for (const char *at = reader->scanner->start; at < reader->scanner->at; at++)
		line += *at == '\n';
	pvg_error_set(err, PVG_EINVALID, "not a valid tree: expected %s", expected);
	return pvg_locate(err, NULL, line);
}

static bool take(struct pvg_token *token, const struct reader *reader, enum pvg_token_kind kind,
		 const char *expected, pvg_error **err)
{
	return pvg_scanner_next(token, reader->scanner, err) &&
	       (token->kind == kind || fail_shape(reader, expected, err));
}

static bool take_text(const struct reader *reader, const char *expected, pvg_error **err)
{
	struct pvg_token token;
	if (!take(&token, reader, PVG_TOKEN_STRING, expected, err))
		return false;
	if (token.length > MAX_TEXT)
		return fail_shape(reader, "at most 64 KiB of text, which is the limit", err);
	g_string_set_size(reader->text, token.length);
	g_string_set_size(reader->text, pvg_token_decode(reader->text->str, &token));
	return strlen(reader->text->str) == reader->text->len || fail_shape(reader, expected, err);
}

typedef bool (*member_reader)(struct reader *reader, size_t member, pvg_error **err);

/* Reads an open object to its end. It must have each of @names once, and nothing else. */
static bool read_members(struct reader *reader, const char *const *names, member_reader read,
			 const char *expected, pvg_error **err)
{
	const size_t count = g_strv_length((char **)names);
	uint32_t seen = 0;
	for (struct pvg_token key; pvg_scanner_next(&key, reader->scanner, err);) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return seen == (1U << count) - 1 || fail_shape(reader, expected, err);
		size_t member = 0;
		while (member < count && !pvg_token_is(&key, names[member]))
			member++;
		if (member == count || seen & (1U << member))
			return fail_shape(reader, expected, err);
		seen |= 1U << member;
		if (!read(reader, member, err))
			return false;
	}
	return false;
}

enum { PATH, SHA256, SIZE };

static bool read_entry_member(struct reader *reader, size_t member, pvg_error **err)
{
	static const char a_digest[] = "`sha256:` and 64 lower-case hex digits";
	struct pvg_tree_entry *entry =
		&g_array_index(reader->entries, struct pvg_tree_entry, reader->entries->len - 1);
	struct pvg_token token;
	switch (member) {
	case PATH:
		if (!take_text(reader, "a path", err))
			return false;
		entry->path = g_string_chunk_insert(reader->paths, reader->text->str);
		return true;
	case SHA256:
		return take_text(reader, a_digest, err) &&
		       (pvg_digest_parse(&entry->digest, reader->text->str, reader->text->len) ||
			fail_shape(reader, a_digest, err));
	default:
		return pvg_scanner_next(&token, reader->scanner, err) &&
		       ((pvg_token_u64(&entry->size, &token) && entry->size <= INT64_MAX) ||
			fail_shape(reader, "a size in bytes", err));
	}
}

static bool read_files(struct reader *reader, pvg_error **err)
{
	static const char an_entry[] = "a file with exactly `path`, `sha256` and `size`";
	struct pvg_token token;
	if (!take(&token, reader, PVG_TOKEN_ARRAY, "a list of files", err))
		return false;
	while (pvg_scanner_next(&token, reader->scanner, err)) {
		if (token.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (token.kind != PVG_TOKEN_OBJECT)
			return fail_shape(reader, an_entry, err);
		if (reader->entries->len == PVG_MAX_ENTRIES)
			return fail_shape(reader,
					  "at most " G_STRINGIFY(
						  PVG_MAX_ENTRIES) " files, which is the limit",
					  err);
		g_array_set_size(reader->entries, reader->entries->len + 1);
		if (!read_members(reader, PVG_WORDS("path", "sha256", "size"), read_entry_member,
				  an_entry, err))
			return false;
	}
	return false;
}

enum { FILES, TYPE };

static bool read_tree_member(struct reader *reader, size_t member, pvg_error **err)
{
	static const char the_type[] = "the type " PVG_TREE_TYPE;
	if (member == FILES)
		return read_files(reader, err);
	return take_text(reader, the_type, err) &&
	       (strcmp(reader->text->str, PVG_TREE_TYPE) == 0 || fail_shape(reader, the_type, err));
}

bool pvg_tree_read(pvg_tree **out, pvg_context *context, struct pvg_scanner *scanner,
		   pvg_error **err)
{
	static const char a_tree[] = "an object with exactly `files` and `type`";
	g_autoptr(GArray) entries = g_array_new(false, true, sizeof(struct pvg_tree_entry));
	g_autoptr(GStringChunk) paths = g_string_chunk_new(4096);
	g_autoptr(GString) text = g_string_new(NULL);
	struct reader reader = { scanner, entries, paths, text };
	struct pvg_token token;
	return take(&token, &reader, PVG_TOKEN_OBJECT, a_tree, err) &&
	       read_members(&reader, PVG_WORDS("files", "type"), read_tree_member, a_tree, err) &&
	       pvg_tree_new(out, context, (void *)entries->data, entries->len, err);
}

bool pvg_tree_parse(pvg_tree **out, pvg_context *context, const pvg_view *view, pvg_error **err)
{
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, view->bytes, view->length);
	PVG_AUTO(pvg_tree) tree = NULL;
	if (!pvg_tree_read(&tree, context, &scanner, err) || !pvg_scanner_finish(&scanner, err))
		return false;
	*out = pvg_steal(&tree);
	return true;
}
