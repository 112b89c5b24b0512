/* What `pin` keeps of the lock that it replaces. */
#include <provgate/formats/shards.h>
#include <provgate/formats/weights.h>

#include "files.h"

/* The lock may be damaged, which is one reason to pin again. It then gives nothing. */
static bool read_earlier(pvg_tree **tree, json_object **base_model, pvg_context *context,
			 const pvg_view *view)
{
	enum { TREE, BASE_MODEL };
	const size_t mark = pvg_bom_length(view->bytes, view->length);
	struct pvg_scanner scanner, before_tree = { 0 };
	struct pvg_members members = PVG_MEMBERS_OF(&scanner, PVG_WORDS("tree", "base_model"),
						    .required = 2, .open = true);

	pvg_scanner_init(&scanner, view->bytes + mark, view->length - mark);
	for (size_t row; pvg_members_next(&row, &members, NULL);) {
		if (row == PVG_MEMBERS_END)
			return pvg_shards_manifest_check(context, *base_model, NULL) &&
			       pvg_tree_read(tree, context, &before_tree, NULL);
		if (row == TREE)
			before_tree = scanner;
		if (row == TREE ? !pvg_scanner_skip(NULL, &scanner, NULL)
				: !pvg_scanner_value(base_model, &scanner, PVG_JSON_BOUNDED, NULL))
			return false;
	}
	return false;
}

static bool has_no_new_weights(const pvg_tree *tree, const pvg_tree *earlier)
{
	const struct pvg_tree_entry *old = earlier->entries, *end = old + earlier->count;

	for (size_t i = 0; i < tree->count; i++) {
		const struct pvg_tree_entry *entry = &tree->entries[i];

		if (!pvg_weights_is_weights(entry->path))
			continue;
		while (old < end && strcmp(old->path, entry->path) < 0)
			old++;
		if (old == end || !pvg_digest_equal(&old->digest, &entry->digest))
			return false;
	}
	return true;
}

json_object *files_earlier_base_model(json_object *warnings, const pvg_target *target,
				      const pvg_tree *tree)
{
	const pvg_file *file = pvg_target_find(target, PVG_LOCK_FILE);
	PVG_AUTO(json_object) base_model = NULL;
	PVG_AUTO(pvg_tree) earlier = NULL;
	PVG_AUTO(pvg_view) view = NULL;

	if (!file || !pvg_file_view(&view, file, MAX_LOCK_SIZE, NULL) ||
	    !read_earlier(&earlier, &base_model, pvg_target_context(target), view))
		return NULL;
	if (has_no_new_weights(tree, earlier))
		return pvg_steal(&base_model);
	pvg_json_append(warnings, json_object_new_string(
					  "the adapter has changed, so the earlier lock's base "
					  "model is no longer recorded; to record it, pin with "
					  "--with base-model=DIR"));
	return NULL;
}
