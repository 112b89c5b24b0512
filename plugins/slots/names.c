/* Finding the names of all slots. */
#include <string.h>

#include "slot.h"

/* A listing that has met this many events of one slot starts again behind them. */
#define LONGEST_RUN 256

static void add_name(GTree *names, const char *name)
{
	if (slot_check_name(name, NULL))
		g_tree_insert(names, g_strdup(name), NULL);
}

struct listing {
	GTree *names;
	GString *prefix; /* of the keys of the slot that was met last */
	size_t run;
};

static enum pvg_walk take_name(void *data, const struct pvg_entry *entry)
{
	struct listing *listing = data;
	const char *start = entry->key + strlen(SLOT_KEYS);
	if (!entry->directory && !strchr(start, '/'))
		return PVG_WALK_ON;
	if (listing->run && g_str_has_prefix(entry->key, listing->prefix->str))
		return ++listing->run < LONGEST_RUN ? PVG_WALK_ON : PVG_WALK_STOP;
	g_autofree char *name = g_strndup(start, strcspn(start, "/"));
	add_name(listing->names, name);
	g_string_printf(listing->prefix, SLOT_KEYS "%s/", name);
	listing->run = 1;
	return entry->directory ? PVG_WALK_SKIP : PVG_WALK_ON;
}

static bool add_stored_names(GTree *names, const pvg_store *store, pvg_error **err)
{
	g_autoptr(GString) prefix = g_string_new(NULL);
	for (;;) {
		struct listing listing = { names, prefix, 0 };
		g_autofree char *after = g_strdup(prefix->str);
		if (!pvg_storage_list(pvg_store_storage(store), SLOT_KEYS, after, take_name,
				      &listing, err))
			return false;
		if (listing.run < LONGEST_RUN)
			return true;
		prefix->str[prefix->len - 1] = '/' + 1;
		if (strcmp(prefix->str, after) <= 0)
			return pvg_fail(err, PVG_EIO,
					"the store %s does not list its keys in order",
					pvg_store_url(store));
	}
}

static void add_remembered_names(GTree *names, const char *path)
{
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	for (const char *file; directory && (file = g_dir_read_name(directory));) {
		if (!g_str_has_suffix(file, "." MARK_HEAD))
			continue;
		g_autofree char *name = g_strndup(file, strlen(file) - strlen("." MARK_HEAD));
		add_name(names, name);
	}
}

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

static GPtrArray *to_list(GTree *names)
{
	GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
	for (GTreeNode *node = g_tree_node_first(names); node; node = g_tree_node_next(node))
		g_ptr_array_add(list, g_strdup(g_tree_node_key(node)));
	return list;
}

GPtrArray *slot_names(pvg_context *context, const char *only, pvg_error **err)
{
	const char *home = pvg_context_home(context, err);
	const pvg_store *store = home ? pvg_context_store(context, err) : NULL;
	g_autoptr(GTree) names = g_tree_new_full(compare_names, NULL, g_free, NULL);
	if (!store)
		return NULL;
	if (only) {
		add_name(names, only);
		return slot_check_name(only, err) ? to_list(names) : NULL;
	}
	g_autofree char *state = state_directory(context, store, home);
	add_remembered_names(names, state);
	return add_stored_names(names, store, err) ? to_list(names) : NULL;
}

GPtrArray *slot_names_served(const char *home)
{
	g_autoptr(GTree) names = g_tree_new_full(compare_names, NULL, g_free, NULL);
	g_autofree char *path = home ? g_build_filename(home, HOME_SLOTS, NULL) : NULL;
	g_autoptr(GDir) directory = path ? g_dir_open(path, 0, NULL) : NULL;
	for (const char *name; directory && (name = g_dir_read_name(directory));)
		add_name(names, name);
	return to_list(names);
}
