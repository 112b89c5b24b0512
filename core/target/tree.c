/* Trees: checking the entries, and printing the canonical text. */
#include <stdlib.h>
#include <string.h>

#include "../base/json/unicode.h"
#include "target.h"

struct tree {
	pvg_tree public;
	struct pvg_tree_entry *entries;
	GStringChunk *paths;
	GString *text;
};

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct pvg_tree_entry *)a)->path,
		      ((const struct pvg_tree_entry *)b)->path);
}

static const char *fault_in_path(const char *path)
{
	g_autofree char *normal = NULL;
	const char *problem = pvg_path_normalize(&normal, path);
	if (problem)
		return problem;
	if (normal)
		return "is not in Unicode's form NFC";
	return pvg_is_key(path) ? NULL : "is absolute, or has an empty, `.` or `..` part";
}

/* @files holds the earlier paths that start the previous one: only those can be above @path. */
static bool lies_below_a_file(GPtrArray *files, const char *path)
{
	while (files->len && !g_str_has_prefix(path, files->pdata[files->len - 1]))
		g_ptr_array_set_size(files, (int)files->len - 1);
	const bool below = files->len && path[strlen(files->pdata[files->len - 1])] == '/';
	g_ptr_array_add(files, (void *)path);
	return below;
}

static bool check_entries(const struct pvg_tree_entry *entries, size_t count, pvg_error **err)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	for (size_t i = 0; i < count; i++) {
		const char *path = entries[i].path, *fault = fault_in_path(path);
		if (!fault && i && strcmp(path, entries[i - 1].path) == 0)
			fault = "is listed twice";
		if (!fault && lies_below_a_file(files, path))
			fault = "lies below a file";
		if (fault)
			return pvg_fail(err, PVG_EINVALID, "the tree's path `%s` %s", path, fault);
	}
	return count || pvg_fail(err, PVG_EINVALID, "there is no file in it");
}

static void append_size(GString *text, uint64_t size)
{
	char digits[20], *start = digits + sizeof digits;
	do
		*--start = (char)('0' + size % 10);
	while (size /= 10);
	g_string_append_len(text, start, digits + sizeof digits - start);
}

/* Printed directly: a json-c object for each of 200,000 files would cost more than hashing them. */
static void print_text(GString *text, const pvg_tree *tree)
{
	g_string_append(text, "{\"files\":[");
	for (size_t i = 0; i < tree->count; i++) {
		const struct pvg_tree_entry *entry = &tree->entries[i];
		g_string_append(text, i ? ",{\"path\":\"" : "{\"path\":\"");
		pvg_string_escape(text, entry->path, strlen(entry->path));
		g_string_append(text, "\",\"sha256\":\"");
		g_string_append(text, PVG_DIGEST_TEXT(&entry->digest));
		g_string_append(text, "\",\"size\":");
		append_size(text, entry->size);
		g_string_append_c(text, '}');
	}
	g_string_append(text, "],\"type\":\"" PVG_TREE_TYPE "\"}");
}

bool pvg_tree_new(pvg_tree **out, pvg_context *context, const struct pvg_tree_entry *entries,
		  size_t count, pvg_error **err)
{
	struct tree *tree = g_new0(struct tree, 1);
	PVG_AUTO(pvg_tree) public = &tree->public;
	tree->entries = g_memdup2(entries, count * sizeof *entries);
	tree->paths = g_string_chunk_new(4096);
	tree->text = g_string_sized_new(count * 128);
	bool sorted = true;
	for (size_t i = 0; i < count; i++) {
		tree->entries[i].path = g_string_chunk_insert(tree->paths, entries[i].path);
		sorted = sorted && (!i || compare_entries(&entries[i - 1], &entries[i]) <= 0);
	}
	if (!sorted)
		qsort(tree->entries, count, sizeof *entries, compare_entries);
	public->entries = tree->entries;
	public->count = count;
	if (!check_entries(tree->entries, count, err))
		return false;
	print_text(tree->text, public);
	public->text = tree->text->str;
	public->length = tree->text->len;
	public->fingerprint = pvg_sha256(context, public->text, public->length);
	*out = pvg_steal(&public);
	return true;
}

void pvg_tree_free(pvg_tree *public)
{
	struct tree *tree = (struct tree *)public;
	if (!tree)
		return;
	g_free(tree->entries);
	g_string_chunk_free(tree->paths);
	g_string_free(tree->text, true);
	g_free(tree);
}
