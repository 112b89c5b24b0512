/* Listing the objects and trees that a stored document pins, and finding their bytes. */
#include <string.h>

#include "contents.h"

#define SPARE_ROOM (4 << 20)

/* One object to look for. */
struct wanted {
	const struct pvg_expansion *expansion;
	struct pvg_pin pin;
	bool repeated;
	pvg_error *error;
};

static bool is_in_checkout(const struct pvg_expansion *expansion, const struct pvg_pin *pin)
{
	return pin->served && expansion->target->stored->checkout;
}

static bool find_object(struct pvg_blob **out, const struct pvg_expansion *expansion,
			const pvg_digest *digest, pvg_error **err)
{
	const struct pvg_stored_options *options = expansion->options;
	struct pvg_pool *pool = expansion->target->pool;
	const pvg_store *store = expansion->store;
	g_autofree char *key = pvg_object_key("objects", digest);
	if (!store->mirror)
		return pvg_blob_find(out, pool, store->storage, key, err);
	if (options->prefer_mirror || options->mirror_only) {
		if (!pvg_blob_find(out, pool, store->mirror, key, err))
			return false;
		if (*out || options->mirror_only)
			return true;
	}
	if (!pvg_blob_find(out, pool, store->storage, key, err))
		return false;
	struct pvg_blob *mirrored = NULL;
	if (*out && expansion->short_of_room &&
	    pvg_blob_find(&mirrored, pool, store->mirror, key, NULL) && mirrored)
		*out = mirrored;
	return true;
}

static void look_up(void *data, size_t index)
{
	struct wanted *wanted = (struct wanted *)data + index;
	const struct pvg_expansion *expansion = wanted->expansion;
	const pvg_target *target = expansion->target;
	pvg_store *store = expansion->store;
	struct pvg_pin *pin = &wanted->pin;
	bool found = false;
	if (is_in_checkout(expansion, pin))
		found = pvg_blob_find(&pin->blob, target->pool, target->stored->checkout,
				      pin->place, &wanted->error);
	else if (!wanted->repeated && !pin->derived)
		found = find_object(&pin->blob, expansion, &pin->digest, &wanted->error);
	if (!found || !pin->blob)
		return;
	pin->blob->snapshot =
		target->snapshot && store->mirror && pin->blob->storage == store->storage;
	if (target->offline)
		pvg_blob_expect(pin->blob, &pin->digest);
	else
		pvg_store_prepare_blob(store, pin->blob, &pin->digest);
}

/* A rollback must work on a full disk. */
static void check_room(struct pvg_expansion *expansion, uint64_t bytes)
{
	const pvg_store *store = expansion->store;
	if (expansion->target->snapshot && store->mirror &&
	    pvg_free_space(store->local_root) < bytes + SPARE_ROOM)
		expansion->short_of_room = true;
}

/* Finds the bytes of each wanted pin, several at a time, and adds the pins to the target. */
static bool add_pins(struct pvg_expansion *expansion, struct wanted *wanted, size_t count,
		     pvg_error **err)
{
	pvg_target *target = expansion->target;
	for (size_t i = 0; i < count; i++) {
		const struct pvg_pin *pin = &wanted[i].pin;
		wanted[i].expansion = expansion;
		if (is_in_checkout(expansion, pin) || pin->derived)
			continue;
		wanted[i].repeated = g_hash_table_contains(expansion->objects, &pin->digest);
		if (!wanted[i].repeated)
			g_hash_table_insert(expansion->objects,
					    g_memdup2(&pin->digest, sizeof pin->digest), NULL);
	}
	pvg_parallel(pvg_store_threads(expansion->store, count), count, look_up, wanted);

	bool found = true;
	for (size_t i = 0; i < count; i++) {
		struct pvg_pin *pin = &wanted[i].pin;
		if (wanted[i].error)
			found = pvg_forward(err, &wanted[i].error);
		if (wanted[i].repeated)
			pin->blob = g_hash_table_lookup(expansion->objects, &pin->digest);
		else if (!is_in_checkout(expansion, pin) && !pin->derived)
			g_hash_table_insert(expansion->objects,
					    g_memdup2(&pin->digest, sizeof pin->digest), pin->blob);
		g_array_append_val(target->stored->pins, *pin);
	}
	return found;
}

static struct wanted want(const struct pvg_expansion *expansion, const char *place,
			  const pvg_digest *digest, bool served)
{
	const char *kept = g_string_chunk_insert(expansion->target->texts, place);
	return (struct wanted){ .pin = { .place = kept,
					 .digest = *digest,
					 .served = served,
					 .evidence = expansion->in_evidence } };
}

void pvg_expansion_fault(const struct pvg_expansion *expansion, const char *place,
			 pvg_error **error)
{
	pvg_error_locate(error, *place ? place : NULL, 0);
	g_ptr_array_add(expansion->target->stored->faults, pvg_steal(error));
}

bool pvg_expansion_read(pvg_view **out, struct pvg_expansion *expansion, const char *place,
			const pvg_digest *digest, pvg_error **err)
{
	struct wanted wanted = want(expansion, place, digest, false);
	wanted.pin.essential = true;
	check_room(expansion, 0);
	if (!add_pins(expansion, &wanted, 1, err))
		return false;
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!wanted.pin.blob)
		return true;
	if (!pvg_blob_view(&view, wanted.pin.blob, PVG_MAX_DOCUMENT, &error)) {
		if (error->code == PVG_EIO)
			return pvg_forward(err, &error);
		pvg_expansion_fault(expansion, place, &error);
		return true;
	}
	const pvg_digest actual = pvg_sha256(expansion->target->context, view->bytes, view->length);
	if (pvg_digest_equal(&actual, digest)) {
		GArray *pins = expansion->target->stored->pins;
		g_array_index(pins, struct pvg_pin, pins->len - 1).read_intact = true;
		*out = pvg_steal(&view);
	}
	return true;
}

pvg_context *pvg_expansion_context(const pvg_expansion *expansion)
{
	return expansion->target->context;
}

bool pvg_expansion_pin(pvg_expansion *expansion, const char *place, const pvg_digest *digest,
		       bool served, pvg_error **err)
{
	struct wanted wanted = want(expansion, place, digest, served);
	return add_pins(expansion, &wanted, 1, err);
}

bool pvg_expansion_follow(json_object **out, pvg_expansion *expansion, const char *place,
			  const pvg_digest *digest, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	*out = NULL;
	if (!pvg_expansion_read(&view, expansion, place, digest, err))
		return false;
	if (view && pvg_json_parse(out, view->bytes, view->length, 0, &error) && !*out)
		pvg_error_set(&error, PVG_EINVALID, "the document is null");
	if (error)
		pvg_expansion_fault(expansion, place, &error);
	return true;
}

bool pvg_expansion_serve(pvg_expansion *expansion, const char *path, json_object *value,
			 pvg_error **err)
{
	g_autofree char *text = NULL;
	pvg_digest digest;
	if (!pvg_json_canonical(&text, NULL, &digest, expansion->target->context, value, err))
		return false;
	struct wanted wanted = want(expansion, path, &digest, true);
	wanted.pin.derived = g_string_chunk_insert(expansion->target->texts, text);
	return add_pins(expansion, &wanted, 1, err);
}

typedef void (*file_adder)(pvg_target *target, const char *path, struct pvg_blob *blob);

static void mark_missing(struct pvg_listed *listed)
{
	if (!listed->blob)
		listed->file.problem = "is missing from the store";
}

static void add_tree_file(pvg_target *target, const char *path, struct pvg_blob *blob)
{
	mark_missing(pvg_target_add(target, path, blob));
}

static void add_evidence_file(pvg_target *target, const char *path, struct pvg_blob *blob)
{
	if (g_str_has_prefix(path, PVG_EVIDENCE_SIBLINGS)) {
		mark_missing(
			pvg_target_add_sibling(target, path + strlen(PVG_EVIDENCE_SIBLINGS), blob));
		return;
	}
	if (g_str_equal(path, PVG_EVIDENCE_ORIGIN)) {
		/* The gate reports one that is missing among the objects. */
		if (blob)
			target->origin_file = &pvg_target_attach(target, path, blob)->file;
		return;
	}
	/* Evidence is never a file of the tree, whatever a stored document says. */
	const char *name = pvg_evidence_own_name(path);
	if (name && !strchr(name, '/') && pvg_tree_leaves_out(name)) {
		struct pvg_listed *listed = pvg_target_add(target, name, blob);
		target->is_file |= g_str_has_prefix(path, PVG_EVIDENCE_BESIDE);
		listed->file.left_out = true;
		mark_missing(listed);
	}
}

/* Pins the files of the tree in @view below @place and, with a target @into, lists them there. */
static bool add_files(struct pvg_expansion *expansion, const char *place, const pvg_view *view,
		      bool served, pvg_target *into, file_adder add, pvg_error **err)
{
	PVG_AUTO(pvg_tree) tree = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (expansion->options->documents_only)
		return true;
	if (!pvg_tree_parse(&tree, expansion->target->context, view, &error)) {
		pvg_expansion_fault(expansion, place, &error);
		return true;
	}
	g_autofree struct wanted *wanted = g_new(struct wanted, tree->count);
	uint64_t bytes = 0;
	for (size_t i = 0; i < tree->count; i++) {
		g_autofree char *path = pvg_path_below(place, tree->entries[i].path);
		wanted[i] = want(expansion, path, &tree->entries[i].digest, served);
		bytes += tree->entries[i].size;
	}
	check_room(expansion, bytes);
	if (!add_pins(expansion, wanted, tree->count, err))
		return false;
	for (size_t i = 0; into && i < tree->count; i++)
		add(into, tree->entries[i].path, wanted[i].pin.blob);
	return true;
}

static bool add_evidence(struct pvg_expansion *expansion, const pvg_digest *evidence,
			 pvg_target *into, pvg_error **err)
{
	const pvg_tree *combined = expansion->target->evidence_tree;
	PVG_AUTO(pvg_view) view = NULL;
	bool added = true;
	expansion->in_evidence = true;
	if (combined)
		added = add_files(expansion, "evidence",
				  &(pvg_view){ combined->text, combined->length }, false, into,
				  add_evidence_file, err);
	else if (evidence)
		added = pvg_expansion_read(&view, expansion, "evidence", evidence, err);
	if (view)
		added = add_files(expansion, "evidence", view, false, into, add_evidence_file, err);
	expansion->in_evidence = false;
	return added;
}

bool pvg_expansion_tree(pvg_expansion *expansion, const char *place, const pvg_digest *digest,
			const struct pvg_part *given, pvg_error **err)
{
	const struct pvg_part part = given ? *given : (struct pvg_part){ 0 };
	pvg_target *container = expansion->target, *into = NULL;
	PVG_AUTO(pvg_view) view = NULL;
	if (!pvg_expansion_read(&view, expansion, place, digest, err))
		return false;
	if (view && part.verifiers) {
		into = pvg_target_new(container->context, place, container, container->snapshot);
		into->verifiers = g_string_chunk_insert(into->texts, part.verifiers);
		into->has_pinned = true;
		into->pinned = *digest;
		into->offline = container->offline;
		g_ptr_array_add(container->stored->parts, into);
	}
	if ((view && !add_files(expansion, place, view, part.served, into, add_tree_file, err)) ||
	    !add_evidence(expansion, part.evidence, into, err))
		return false;
	if (into)
		pvg_target_index(into);
	return true;
}

/* Makes the target the tree in @view without its excluded files, if it has any. */
static bool leave_out_excluded(const struct pvg_expansion *expansion, const pvg_view *view,
			       pvg_error **err)
{
	pvg_target *target = expansion->target;
	PVG_AUTO(pvg_tree) whole = NULL;
	/* A malformed tree is reported when its files are added. */
	if (!expansion->exclude || !*expansion->exclude ||
	    !pvg_tree_parse(&whole, target->context, view, NULL))
		return true;
	g_autoptr(GArray) kept = g_array_new(false, false, sizeof(struct pvg_tree_entry));
	for (size_t i = 0; i < whole->count; i++) {
		if (pvg_path_excluded(whole->entries[i].path, expansion->exclude))
			pvg_target_add(target, whole->entries[i].path, NULL)->file.excluded = true;
		else
			g_array_append_val(kept, whole->entries[i]);
	}
	if (kept->len == whole->count)
		return true;
	if (!pvg_tree_new(&target->stored->smaller, target->context, (void *)kept->data, kept->len,
			  err))
		return pvg_prefix(err, "without the excluded files, ");
	target->stored->id.fingerprint = target->stored->smaller->fingerprint;
	return true;
}

bool pvg_expansion_own_tree(struct pvg_expansion *expansion, const pvg_view *view,
			    const pvg_digest *evidence, pvg_error **err)
{
	pvg_target *target = expansion->target;
	if (!leave_out_excluded(expansion, view, err))
		return false;
	const pvg_tree *smaller = target->stored->smaller;
	const pvg_view text = smaller ? (pvg_view){ smaller->text, smaller->length } : *view;
	return add_files(expansion, "", &text, true, target, add_tree_file, err) &&
	       add_evidence(expansion, evidence, target, err);
}

void pvg_expansion_list_pins(const struct pvg_expansion *expansion)
{
	const GArray *pins = expansion->target->stored->pins;
	for (guint i = 0; i < pins->len; i++) {
		const struct pvg_pin *pin = &g_array_index(pins, struct pvg_pin, i);
		if (*pin->place && !pin->derived)
			add_tree_file(expansion->target, pin->place, pin->blob);
	}
}
