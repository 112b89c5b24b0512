/* Checks GGUF files beyond their own headers: what llama.cpp would reject, and split models. */
#include <inttypes.h>

#include "model.h"

#define SPLIT_AGAIN "copy or download all parts under their own names, or split the model again"

struct part {
	uint64_t number, count; /* @number is from 0; a merged file keeps a @count of 0 */
};

static struct part part_of(const pvg_gguf *header)
{
	struct part part = { 0 };

	pvg_json_u64(&part.number, header->metadata, "split.no");
	pvg_json_u64(&part.count, header->metadata, "split.count");
	return part;
}

static char *part_suffix(uint64_t number, uint64_t count)
{
	return g_strdup_printf("-%05" PRIu64 "-of-%05" PRIu64 ".gguf", number + 1, count);
}

/* The path of part @number of the model that @item belongs to; NULL if @item is misnamed. */
static char *path_of_part(const struct pvg_inventory_item *item, uint64_t number)
{
	const struct part part = part_of(item->gguf);
	g_autofree char *own = part_suffix(part.number, part.count);
	g_autofree char *other = part_suffix(number, part.count);
	const char *path = item->file->path;

	if (part.number >= part.count || part.count > UINT16_MAX || !g_str_has_suffix(path, own))
		return NULL;
	return g_strdup_printf("%.*s%s", (int)(strlen(path) - strlen(own)), path, other);
}

static const struct pvg_inventory_item *find_part(const model *self, const char *path)
{
	const pvg_file *file = path ? model_resolve(NULL, self->target, "", path) : NULL;

	return file ? pvg_inventory_find(self->inventory, file) : NULL;
}

GPtrArray *gguf_parts(const model *self, const struct pvg_inventory_item *item)
{
	const struct part part = part_of(item->gguf);
	g_autoptr(GPtrArray) parts = g_ptr_array_new();

	if (part.count > 1 && part.number)
		return NULL;
	g_ptr_array_add(parts, (void *)item);
	for (uint64_t i = 1; i < part.count; i++) {
		g_autofree char *path = path_of_part(item, i);
		const struct pvg_inventory_item *other = find_part(self, path);

		if (!other || !other->gguf)
			return NULL;
		g_ptr_array_add(parts, (void *)other);
	}
	return pvg_steal(&parts);
}

static void check_whole(model *self, const GPtrArray *parts)
{
	const struct pvg_inventory_item *first = parts->pdata[0];
	g_autoptr(GTree) names = g_tree_new_with_data(model_compare_texts, NULL);
	struct pvg_finding finding = { .code = "gguf_parts_differ", .hint = SPLIT_AGAIN };
	uint64_t total = 0, recorded;

	for (guint i = 0; i < parts->len; i++) {
		const struct pvg_inventory_item *item = parts->pdata[i];

		finding.path = item->file->path;
		if (part_of(item->gguf).count != parts->len) {
			model_report(self, self->structure, finding,
				     "is named as one of %u parts, but its split.count is %" PRIu64,
				     parts->len, part_of(item->gguf).count);
			return;
		}
		for (size_t j = 0; j < item->gguf->count; j++, total++) {
			g_tree_insert(names, (void *)item->gguf->tensors[j].name, NULL);
			if ((uint64_t)g_tree_nnodes(names) == total) {
				model_report(self, self->structure, finding,
					     "has the tensor %.300s, which an earlier part has too",
					     item->gguf->tensors[j].name);
				return;
			}
		}
	}
	finding.path = first->file->path;
	if (pvg_json_u64(&recorded, first->gguf->metadata, "split.tensors.count") &&
	    recorded != total)
		model_report(self, self->structure, finding,
			     "split.tensors.count is %" PRIu64 ", but the %u parts hold %" PRIu64
			     " tensors",
			     recorded, parts->len, total);
}

/* One finding tells of all missing parts, since a header may claim 65,535. */
static void check_all_present(model *self, const struct pvg_inventory_item *item, uint64_t count)
{
	g_autofree char *first = NULL;
	uint64_t missing = 0;

	for (uint64_t i = 0; i < count && missing < 100; i++) {
		g_autofree char *path = path_of_part(item, i);

		if (!find_part(self, path) && !missing++)
			first = pvg_steal(&path);
	}
	if (!missing)
		return;
	const struct pvg_finding finding = {
		.code = "gguf_part_missing",
		.path = first,
		.hint = pvg_target_is_file(self->target) ? "give the directory with all the parts"
							 : SPLIT_AGAIN,
	};
	model_report(self, self->structure, finding,
		     "is missing%s, though %s is one of %" PRIu64 " parts",
		     missing > 1 ? ", as are more" : "", basename(item->file->path), count);
}

/* @models has the first part's path of each split model that has had its turn. */
static void check_split(model *self, const struct pvg_inventory_item *item, GTree *models)
{
	const struct part part = part_of(item->gguf);
	g_autofree char *first = path_of_part(item, 0);

	if (!first) {
		g_autofree char *suffix = part_suffix(part.number, part.count);

		model_report(self, self->structure,
			     (struct pvg_finding){ .code = "gguf_part_misnamed",
						   .path = item->file->path,
						   .hint = SPLIT_AGAIN },
			     "is a part of a split model, so its name must end in %s", suffix);
		return;
	}
	if (g_tree_lookup_node(models, first))
		return;
	g_tree_insert(models, pvg_steal(&first), NULL);
	check_all_present(self, item, part.count);
	g_autoptr(GPtrArray) parts = gguf_parts(self, item);
	if (parts)
		check_whole(self, parts);
}

static void check_quirks(model *self, const struct pvg_inventory_item *item)
{
	const pvg_gguf *header = item->gguf;
	struct pvg_finding finding = { .path = item->file->path,
				       .hint = "convert the model again",
				       .warning = true };

	finding.code = "gguf_version";
	if (header->version != 2 && header->version != 3)
		model_report(self, self->structure, finding,
			     "has GGUF version %" PRIu32 ", and is not checked; llama.cpp reads "
			     "versions 2 and 3",
			     header->version);
	finding.code = "gguf_nested_arrays";
	if (header->nested_arrays)
		model_report(self, self->structure, finding,
			     "has nested arrays in its metadata, which llama.cpp rejects");
	finding.code = "gguf_trailing_bytes";
	finding.hint = "copy or download the file again";
	if (header->trailing)
		model_report(self, self->structure, finding,
			     "has %" PRIu64 " trailing bytes after its last tensor",
			     header->trailing);
}

void gguf_check_parts(model *self)
{
	g_autoptr(GTree) models = g_tree_new_full(model_compare_texts, NULL, g_free, NULL);
	size_t count;
	const struct pvg_inventory_item *const *items =
		pvg_inventory_items(&count, self->inventory);

	for (size_t i = 0; i < count; i++) {
		if (!items[i]->gguf)
			continue;
		check_quirks(self, items[i]);
		if (part_of(items[i]->gguf).count > 1)
			check_split(self, items[i], models);
	}
}
