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

static bool read_text(const struct reader *reader, const char *expected, pvg_error **err)
{
	struct pvg_token token;
	if (!pvg_scanner_next(&token, reader->scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_STRING)
		return pvg_fail(err, PVG_EINVALID, "expected %s", expected);
	if (token.length > MAX_TEXT)
		return pvg_fail(err, PVG_EINVALID, "a text is longer than the limit of 64 KiB");
	g_string_set_size(reader->text, token.length);
	g_string_set_size(reader->text, pvg_token_decode(reader->text->str, &token));
	if (strlen(reader->text->str) != reader->text->len)
		return pvg_fail(err, PVG_EINVALID, "expected %s", expected);
	return true;
}

static bool read_entry(struct pvg_tree_entry *entry, const struct reader *reader, pvg_error **err)
{
	enum { PATH, SHA256, SIZE };
	static const char *const names[] = { "path", "sha256", "size", NULL };
	static const char a_digest[] = "`sha256:` and 64 lower-case hex digits";
	struct pvg_members members = PVG_MEMBERS_OF(reader->scanner, names, .required = 3);
	struct pvg_token token;

	for (size_t row; pvg_members_next(&row, &members, err);) {
		switch (row) {
		case PATH:
			if (!read_text(reader, "a path", err))
				return false;
			entry->path = g_string_chunk_insert(reader->paths, reader->text->str);
			break;
		case SHA256:
			if (!read_text(reader, a_digest, err))
				return false;
			if (!pvg_digest_parse(&entry->digest, reader->text->str, reader->text->len))
				return pvg_fail(err, PVG_EINVALID, "expected %s", a_digest);
			break;
		case SIZE:
			if (!pvg_scanner_next(&token, reader->scanner, err))
				return false;
			if (!pvg_token_u64(&entry->size, &token) || entry->size > INT64_MAX)
				return pvg_fail(err, PVG_EINVALID, "expected a size in bytes");
			break;
		default:
			return true;
		}
	}
	return false;
}

static bool read_files(const struct reader *reader, pvg_error **err)
{
	struct pvg_tree_entry entry = { 0 };

	if (!pvg_scanner_take(reader->scanner, PVG_TOKEN_ARRAY))
		return pvg_fail(err, PVG_EINVALID, "expected a list of files");
	while (!pvg_scanner_take(reader->scanner, PVG_TOKEN_ARRAY_END)) {
		if (reader->entries->len == PVG_MAX_ENTRIES)
			return pvg_fail(err, PVG_EINVALID,
					"expected at most %d files, which is the limit",
					PVG_MAX_ENTRIES);
		if (!read_entry(&entry, reader, err))
			return pvg_prefix(err, "files/%u: ", reader->entries->len);
		g_array_append_val(reader->entries, entry);
	}
	return true;
}

static bool read_type(const struct reader *reader, pvg_error **err)
{
	if (!read_text(reader, "the type " PVG_TREE_TYPE, err))
		return false;
	if (!g_str_equal(reader->text->str, PVG_TREE_TYPE))
		return pvg_fail(err, PVG_EINVALID, "expected the type " PVG_TREE_TYPE);
	return true;
}

bool pvg_tree_read(pvg_tree **out, pvg_context *context, struct pvg_scanner *scanner,
		   pvg_error **err)
{
	enum { FILES, TYPE };
	static const char *const names[] = { "files", "type", NULL };
	g_autoptr(GArray) entries = g_array_new(false, true, sizeof(struct pvg_tree_entry));
	g_autoptr(GStringChunk) paths = g_string_chunk_new(4096);
	g_autoptr(GString) text = g_string_new(NULL);
	const struct reader reader = { scanner, entries, paths, text };
	struct pvg_members members = PVG_MEMBERS_OF(scanner, names, .required = 2);

	for (size_t row; pvg_members_next(&row, &members, err);) {
		if (row == PVG_MEMBERS_END)
			return pvg_tree_new(out, context, (void *)entries->data, entries->len, err);
		if (!(row == FILES ? read_files(&reader, err) : read_type(&reader, err)))
			break;
	}
	uint64_t line = 1;
	for (const char *at = scanner->start; at < scanner->at; at++)
		line += *at == '\n';
	pvg_error_prefix(err, "not a valid tree: ");
	return pvg_locate(err, NULL, line);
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
