/* commands-release.so: the routes that describe a stored release, and compare two. */
#include "release.h"

#include <provgate/route.h>
#include <string.h>

enum { PAGE = 100, MAX_CHANGES = 200 };

static json_object *describe_file(const struct pvg_tree_entry *entry)
{
	json_object *file = json_object_new_object();

	pvg_json_set_string(file, "path", entry->path);
	pvg_json_set_u64(file, "size", entry->size);
	pvg_json_set_digest(file, "sha256", &entry->digest);
	return file;
}

static void add_files(json_object *output, const pvg_tree *tree, const char *after)
{
	json_object *files = pvg_json_set(output, "files", json_object_new_array());
	const char *last = NULL, *next = NULL;
	uint64_t bytes = 0;

	for (size_t i = 0; tree && i < tree->count; i++) {
		const struct pvg_tree_entry *entry = &tree->entries[i];

		bytes += entry->size;
		if (after && strcmp(entry->path, after) <= 0)
			continue;
		if (pvg_json_count(files) == PAGE) {
			next = last;
			continue;
		}
		pvg_json_append(files, describe_file(entry));
		last = entry->path;
	}
	pvg_json_set_string(output, "next", next);
	pvg_json_set_u64(output, "count", tree ? tree->count : 0);
	pvg_json_set_u64(output, "bytes", bytes);
}

/* Each pinned tree is a release of its own to page through, so its files are not repeated here. */
static void drop_files(json_object *node)
{
	if (pvg_json_get(node, "files"))
		json_object_object_del(node, "pins");
	json_object *pins = pvg_json_get(node, "pins");
	for (size_t i = 0; i < pvg_json_count(pins); i++)
		drop_files(pvg_json_at(pins, i));
}

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	g_auto(release) self = { 0 };

	if (!release_open(&self, call->context, pvg_json_string(call->input, "fingerprint"), err))
		return false;
	json_object *output = call->output = json_object_new_object();
	pvg_json_set_digest(output, "fingerprint", &self.fingerprint);
	pvg_json_set_string(output, "kind", pvg_json_string(self.outline, "name") ?: "tree");
	add_files(output, self.model, pvg_json_string(call->input, "after"));
	pvg_json_set(output, "metrics", release_metrics(&self));
	pvg_json_set(output, "lineage", release_lineage(&self));
	drop_files(self.outline);
	pvg_json_set(output, "pins", json_object_get(pvg_json_get(self.outline, "pins")));
	return true;
}

static void add_file_changes(json_object *output, const pvg_tree *a, const pvg_tree *b)
{
	json_object *changes = pvg_json_set(output, "files", json_object_new_array());
	const size_t a_count = a ? a->count : 0, b_count = b ? b->count : 0;
	uint64_t total = 0;

	for (size_t i = 0, j = 0; i < a_count || j < b_count;) {
		int order = i < a_count ? -1 : 1;

		if (i < a_count && j < b_count)
			order = strcmp(a->entries[i].path, b->entries[j].path);
		const struct pvg_tree_entry *from = order <= 0 ? &a->entries[i++] : NULL;
		const struct pvg_tree_entry *to = order >= 0 ? &b->entries[j++] : NULL;
		if (from && to && pvg_digest_equal(&from->digest, &to->digest))
			continue;
		if (++total > MAX_CHANGES)
			continue;
		json_object *change = pvg_json_append(changes, json_object_new_object());
		pvg_json_set(change, "from", from ? describe_file(from) : NULL);
		pvg_json_set(change, "to", to ? describe_file(to) : NULL);
	}
	pvg_json_set_u64(output, "files_changed", total);
}

/* The checkpoint's changes are in `files`, so this leaves them out. */
static bool add_pin_changes(json_object *output, const release *a, const release *b,
			    pvg_error **err)
{
	json_object *changes = pvg_json_set(output, "pins", json_object_new_array());
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(json_object) diff = NULL;
	uint64_t total = 0;

	pvg_json_set_digest(input, "a", &a->fingerprint);
	pvg_json_set_digest(input, "b", &b->fingerprint);
	if (a->outline && b->outline &&
	    !pvg_operation_call(&diff, a->context, "bundle.diff", input, err))
		return false;
	json_object *all = pvg_json_get(diff, "changes");
	for (size_t i = 0; i < pvg_json_count(all); i++) {
		json_object *change = pvg_json_at(all, i);

		if (!pvg_json_is(change, "pin", "checkpoint") && ++total <= MAX_CHANGES)
			pvg_json_append(changes, json_object_get(change));
	}
	pvg_json_set_u64(output, "pins_changed", total);
	return true;
}

static json_object *describe_side(const release *self)
{
	json_object *side = json_object_new_object();

	pvg_json_set_digest(side, "fingerprint", &self->fingerprint);
	pvg_json_set(side, "metrics", release_metrics(self));
	return side;
}

static bool run_diff(struct pvg_call *call, pvg_error **err)
{
	g_auto(release) a = { 0 }, b = { 0 };

	if (!release_open(&a, call->context, pvg_json_string(call->input, "a"), err) ||
	    !release_open(&b, call->context, pvg_json_string(call->input, "b"), err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set(call->output, "a", describe_side(&a));
	pvg_json_set(call->output, "b", describe_side(&b));
	add_file_changes(call->output, a.model, b.model);
	return add_pin_changes(call->output, &a, &b, err);
}

static const struct pvg_operation show = {
	.size = sizeof show,
	.name = "release.show",
	.summary = "A stored release's files, pins, metrics and lineage, unverified",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("fingerprint", PVG_TEXT, .required = true),
		PVG_PARAMETER("after", PVG_TEXT,
			      .help = "list the files after this path: an earlier reply's `next`")),
	.run = run_show,
};

static const struct pvg_operation diff = {
	.size = sizeof diff,
	.name = "release.diff",
	.summary = "How the stored release b differs from a, in files, pins and metrics",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("a", PVG_TEXT, .required = true),
				     PVG_PARAMETER("b", PVG_TEXT, .required = true)),
	.run = run_diff,
};

static const struct pvg_route_error errors[] = { { "object_not_found", 404 }, { NULL } };

PVG_PLUGIN(.description = "describes and compares stored releases",
	   .operations = PVG_OPERATIONS(&show, &diff),
	   .routes = PVG_ROUTES(PVG_ROUTE("GET", "/v1/gate/releases/{fingerprint}", "release.show",
					  .errors = errors),
				PVG_ROUTE("GET", "/v1/gate/releases/{a}/diff/{b}", "release.diff",
					  .errors = errors)));
