/* Where each verifier runs: on the target, on its parts, and in their subdirectories. */
#include <fnmatch.h>
#include <string.h>

#include "gate.h"

static void free_check(void *data)
{
	pvg_check *check = data;
	json_object_put(check->options);
	g_array_unref(check->claims);
	g_ptr_array_unref(check->wanted);
	g_clear_pointer(&check->parsed, g_ptr_array_unref);
	g_free(check->coverage);
	g_free(check);
}

static struct pvg_scope *add_scope(struct pvg_run *run, pvg_target *target, const char *place)
{
	struct pvg_scope *scope = g_new(struct pvg_scope, 1);
	*scope = (struct pvg_scope){ .run = run,
				     .tree = scope,
				     .target = target,
				     .place = place,
				     .directory = "",
				     .facts = pvg_result_add_part(run->result, place) };
	g_ptr_array_add(run->scopes, scope);
	return scope;
}

void pvg_run_add_tree(struct pvg_run *run, pvg_target *target)
{
	struct pvg_scope *tree = add_scope(run, target, target->is_part ? target->name : "");
	tree->checks = g_ptr_array_new_with_free_func(free_check);
	tree->exclusive = g_ptr_array_new();
	tree->coverage = g_new0(uint8_t, target->listing->len);
	tree->subdirectories = g_hash_table_new(g_str_hash, g_str_equal);
	g_ptr_array_add(run->trees, tree);
}

void pvg_scope_free(struct pvg_scope *scope)
{
	g_clear_pointer(&scope->kept, g_hash_table_unref);
	if (scope->tree == scope) {
		g_ptr_array_unref(scope->checks);
		g_ptr_array_unref(scope->exclusive);
		g_hash_table_unref(scope->subdirectories);
		g_free(scope->coverage);
	} else {
		pvg_target_free(scope->target);
	}
	g_free(scope);
}

static const char *path_at(const GPtrArray *listing, guint index)
{
	return ((const pvg_file *)listing->pdata[index])->path;
}

static guint first_from(const GPtrArray *listing, const char *path)
{
	guint low = 0;
	for (guint high = listing->len; low < high;) {
		const guint middle = low + (high - low) / 2;
		if (strcmp(path_at(listing, middle), path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* @path without as many parts as @prefix has. It may spell them in another Unicode form. */
static const char *without_parts_of(const char *path, const char *prefix)
{
	for (const char *slash = prefix; (slash = strchr(slash, '/')) && strchr(path, '/'); slash++)
		path = strchr(path, '/') + 1;
	return path;
}

/* The entries share their blobs with the tree's, so nothing is read twice. They also keep their
 * index, so that covering one covers the tree's. */
static pvg_target *view_of(const pvg_target *tree, const char *directory, const char *name)
{
	pvg_target *view = pvg_target_new(tree->context, name, tree, tree->snapshot);
	g_autofree char *prefix = g_strconcat(directory, "/", NULL);
	const guint first = first_from(tree->listing, prefix);
	for (guint i = first;
	     i < tree->listing->len && g_str_has_prefix(path_at(tree->listing, i), prefix); i++) {
		struct pvg_listed *entry = g_memdup2(tree->listing->pdata[i], sizeof *entry);
		entry->file.path += strlen(prefix);
		entry->file.source_path = without_parts_of(entry->file.source_path, prefix);
		g_ptr_array_add(view->listing, entry);
	}
	pvg_target_index(view);
	for (guint i = 0; i < view->listing->len; i++)
		((struct pvg_listed *)view->listing->pdata[i])->index += first;
	return view;
}

static struct pvg_scope *subdirectory(struct pvg_scope *tree, const char *directory)
{
	struct pvg_scope *scope = g_hash_table_lookup(tree->subdirectories, directory);
	if (scope)
		return scope;
	g_autofree char *place = pvg_path_below(tree->place, directory);
	pvg_target *view = view_of(tree->target, directory, place);
	scope = add_scope(tree->run, view, view->name);
	scope->tree = tree;
	scope->directory = g_string_chunk_insert(view->texts, directory);
	g_hash_table_insert(tree->subdirectories, (void *)scope->directory, scope);
	return scope;
}

static void add_check(struct pvg_scope *scope, const struct pvg_verifier *verifier,
		      struct pvg_outcome *outcome, json_object *options)
{
	pvg_check *check = g_new(pvg_check, 1);
	*check = (pvg_check){ .scope = scope,
			      .verifier = verifier,
			      .outcome = outcome,
			      .claims = g_array_new(false, false, sizeof(struct pvg_claim)),
			      .wanted = g_ptr_array_new() };
	/* A copy: threads may share the policy, and json-c counts references without a lock. */
	if (!options || json_object_deep_copy(options, &check->options, NULL) != 0)
		check->options = json_object_new_object();
	g_ptr_array_add(scope->tree->checks, check);
}

static bool is_glob(const char *pattern)
{
	return strpbrk(pattern, "*?[") != NULL;
}

/* Calls to this grow with files times patterns, so the usual kinds avoid fnmatch(). */
static void mark_matches(bool *matched, const GPtrArray *files, const char *pattern)
{
	const bool glob = is_glob(pattern), whole_path = strchr(pattern, '/') != NULL;
	const bool suffix = *pattern == '*' && !whole_path && !strpbrk(pattern + 1, "*?[\\");
	for (guint i = 0; i < files->len; i++) {
		const char *name = PVG_LISTED(files->pdata[i])->name;
		if (suffix)
			matched[i] |= g_str_has_suffix(name, pattern + 1);
		else if (glob)
			matched[i] |= fnmatch(pattern, whole_path ? path_at(files, i) : name,
					      FNM_PATHNAME) == 0;
		else
			matched[i] |= *name == *pattern && strcmp(pattern, name) == 0;
	}
}

static bool has_one_of(const pvg_target *target, const char *const *patterns, bool globs)
{
	for (const char *const *pattern = patterns; *pattern; pattern++) {
		if (pvg_target_find(target, *pattern))
			return true;
		if (!globs || !is_glob(*pattern) || !target->files->len)
			continue;
		g_autofree bool *matched = g_new0(bool, target->files->len);
		mark_matches(matched, target->files, *pattern);
		if (memchr(matched, true, target->files->len))
			return true;
	}
	return false;
}

static void add_checks_by_directory(struct pvg_scope *tree, const struct pvg_verifier *verifier,
				    struct pvg_outcome *outcome, json_object *options)
{
	const GPtrArray *files = tree->target->files;
	g_autofree bool *matched = g_new0(bool, files->len);
	for (const char *const *pattern = verifier->files; *pattern; pattern++)
		mark_matches(matched, files, *pattern);

	bool at_the_top = has_one_of(tree->target, verifier->files, false);
	for (guint i = 0; i < files->len; i++)
		at_the_top |= matched[i] && !strchr(path_at(files, i), '/');
	if (at_the_top)
		add_check(tree, verifier, outcome, options);

	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < files->len; i++) {
		const char *path = path_at(files, i);
		if (!matched[i] || !strchr(path, '/'))
			continue;
		g_autofree char *directory = g_path_get_dirname(path);
		struct pvg_scope *scope = subdirectory(tree, directory);
		if (g_hash_table_add(done, scope))
			add_check(scope, verifier, outcome, options);
	}
}

static bool is_of_its_kind(const struct pvg_verifier *verifier, const pvg_target *target)
{
	if (verifier->type || target->type)
		return g_strcmp0(verifier->type, target->type) == 0;
	if (!target->is_part || verifier->every_part)
		return true;
	return g_pattern_match_simple(target->verifiers, verifier->id);
}

void pvg_scope_add_checks(struct pvg_scope *tree, const struct pvg_verifier *verifier,
			  struct pvg_outcome *outcome, json_object *options)
{
	if (!is_of_its_kind(verifier, tree->target))
		return;
	const bool by_files = verifier->files && !verifier->type && !verifier->evidence_flag;
	if (by_files && verifier->subdirectories)
		add_checks_by_directory(tree, verifier, outcome, options);
	else if (!by_files || has_one_of(tree->target, verifier->files, true))
		add_check(tree, verifier, outcome, options);
}
