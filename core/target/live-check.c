/* Noticing that a target has changed since it was listed. */
#include "live.h"

struct comparison {
	const pvg_target *target;
	bool *seen; /* by index in the listing */
	char *changed;
};

static enum pvg_walk compare_entry(void *data, const struct pvg_entry *entry)
{
	struct comparison *comparison = data;
	const pvg_target *target = comparison->target;
	const pvg_file *file = pvg_target_find(target, entry->key);
	if (file ? file->left_out
		 : pvg_tree_leaves_out(entry->key) ||
			    pvg_path_excluded(entry->key,
					      (const char *const *)target->live->exclude))
		return PVG_WALK_SKIP;
	if (!file || file->size != entry->size || PVG_LISTED(file)->version != entry->version ||
	    file->directory != entry->directory) {
		comparison->changed = g_strdup(entry->key);
		return PVG_WALK_STOP;
	}
	comparison->seen[PVG_LISTED(file)->index] = true;
	return PVG_WALK_ON;
}

bool pvg_live_check_unchanged(const pvg_target *target, pvg_error **err)
{
	g_autofree bool *seen = g_new0(bool, target->listing->len);
	struct comparison comparison = { target, seen, NULL };
	const bool walked = pvg_live_walk(target->live, compare_entry, &comparison, err);
	g_autofree char *changed = comparison.changed;
	for (guint i = 0; walked && !changed && i < target->files->len; i++) {
		const struct pvg_listed *listed = target->files->pdata[i];
		if (!seen[listed->index])
			changed = g_strdup(listed->file.path);
	}
	if (walked && changed) {
		pvg_fail_changed(err);
		return pvg_locate(err, changed, 0);
	}
	return walked;
}
