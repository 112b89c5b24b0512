/* Finding the names of all slots. */
#include <string.h>

#include "slot.h"

/* A listing that has met this many events of one slot starts again behind them. */
#define LONGEST_RUN 256

static void add_name(GTree *names, const char *name)
{
	if (pvg_slot_check_name(name, NULL))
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
	const char *start = entry->key + strlen(PVG_SLOT_KEYS);
	if (!entry->directory && !strchr(start, '/'))
		return PVG_WALK_ON;
	if (listing->run && g_str_has_prefix(entry->key, listing->prefix->str))
		return ++listing->run < LONGEST_RUN ? PVG_WALK_ON : PVG_WALK_STOP;
	g_autofree char *name = g_strndup(start, strcspn(start, "/"));
	add_name(listing->names, name);
	g_string_printf(listing->prefix, PVG_SLOT_KEYS "%s/", name);
	listing->run = 1;
	return entry->directory ? PVG_WALK_SKIP : PVG_WALK_ON;
}

static bool add_stored_names(GTree *names, const pvg_store *store, pvg_error **err)
{
	g_autoptr(GString) prefix = g_string_new(NULL);
	for (;;) {
		struct listing listing = { names, prefix, 0 };
		g_autofree char *after = g_strdup(prefix->str);
		if (!pvg_storage_list(store->storage, PVG_SLOT_KEYS, after, take_name, &listing,
				      err))
			return false;
		if (listing.run < LONGEST_RUN)
			return true;
		prefix->str[prefix->len - 1] = '/' + 1;
		if (strcmp(prefix->str, after) <= 0)
			return pvg_fail(err, PVG_EIO,
					"the store %s does not list its keys in order", store->url);
	}
}

static void add_remembered_names(GTree *names, const pvg_store *store, const char *home)
{
	g_autofree char *path = pvg_state_directory(store, home);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	for (const char *file; directory && (file = g_dir_read_name(directory));) {
		if (!g_str_has_suffix(file, "." PVG_MARK_HEAD))
			continue;
		g_autofree char *name = g_strndup(file, strlen(file) - strlen("." PVG_MARK_HEAD));
		add_name(names, name);
	}
}

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

GPtrArray *pvg_slot_names(const struct pvg_call *call, pvg_error **err)
{
	const char *only = pvg_json_string(call->input, "slot");
	const char *home = pvg_context_home(call->context, err);
	const pvg_store *store = home ? pvg_context_store(call->context, err) : NULL;
	g_autoptr(GTree) names = g_tree_new_full(compare_names, NULL, g_free, NULL);
	if (!store ||
	    !(only ? pvg_slot_check_name(only, err) : add_stored_names(names, store, err)))
		return NULL;
	if (only)
		add_name(names, only);
	else
		add_remembered_names(names, store, home);
	GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
	for (GTreeNode *node = g_tree_node_first(names); node; node = g_tree_node_next(node))
		g_ptr_array_add(list, g_strdup(g_tree_node_key(node)));
	return list;
}
