/* Verifiers that go by what a file holds: whole weights, a Git LFS pointer or a pickle. */
#include <provgate/formats/inventory.h>
#include <provgate/formats/weights.h>

#include "files.h"

/* Codes for what only a file's content shows. */
#define POINTER_BY_CONTENT "lfs_pointer_by_content"
#define PICKLE_BY_CONTENT "pickle_by_content"
#define IMPORTS_SHOWN 3

static bool start_inventory(pvg_check *check, pvg_error **err)
{
	const pvg_inventory *inventory;
	return pvg_inventory_start(&inventory, check, err);
}

static void report_pointer(pvg_check *check, const struct pvg_inventory_item *item)
{
	const pvg_digest *recorded = pvg_file_recorded_digest(item->file);
	const bool names_it = item->oid && recorded && pvg_digest_equal(item->oid, recorded);
	const struct pvg_finding finding = {
		.code = pvg_weights_is_weights(item->file->path) ? "lfs_pointer"
								 : POINTER_BY_CONTENT,
		.path = item->file->path,
		.hint = PVG_WEIGHTS_POINTER_HINT,
	};
	pvg_check_report(check, &finding, PVG_WEIGHTS_POINTER_MESSAGE "%s",
			 names_it ? "; its oid is the recorded digest, so it names the right file"
				  : "");
}

static bool check_format(pvg_check *check, pvg_error **err)
{
	const pvg_inventory *inventory;
	size_t count;
	if (!pvg_inventory_get(&inventory, check, err))
		return false;
	const struct pvg_inventory_item *const *items = pvg_inventory_items(&count, inventory);
	for (size_t i = 0; i < count; i++) {
		const pvg_error *fault = items[i]->fault;
		if (items[i]->pointer)
			report_pointer(check, items[i]);
		else if (fault && items[i]->format == PVG_INVENTORY_SAFETENSORS)
			pvg_check_report(check,
					 &(const struct pvg_finding){ .code = "invalid_safetensors",
								      .path = items[i]->file->path,
								      .hint = fault->hint },
					 "%s", fault->message);
	}
	return true;
}

/* The pickles that Hugging Face's Trainer writes beside a model; see policies/trainer.yaml. */
static bool is_trainers(const char *path)
{
	return pvg_path_excluded(path, PVG_WORDS("checkpoint-[0-9]*", "training_args.bin",
						 "optimizer.pt", "optimizer.bin", "scheduler.pt",
						 "scheduler.bin", "scaler.pt", "rng_state*.pth"));
}

static char *describe_pickle(const pvg_pickle *pickle)
{
	GString *text = g_string_new("holds a Python pickle, which runs code when it is loaded");
	for (size_t i = 0; i < IMPORTS_SHOWN && pickle->imports[i]; i++)
		g_string_append_printf(text, "%s%s", i ? ", " : "; it imports ",
				       pickle->imports[i]);
	if (g_strv_length((char **)pickle->imports) > IMPORTS_SHOWN)
		g_string_append(text, " and more");
	return g_string_free(text, false);
}

static bool check_no_pickle(pvg_check *check, pvg_error **err)
{
	const pvg_inventory *inventory;
	size_t count, items, next = 0;
	if (!pvg_inventory_get(&inventory, check, err))
		return false;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	const struct pvg_inventory_item *const *known = pvg_inventory_items(&items, inventory);
	for (size_t i = 0; i < count; i++) {
		const char *path = files[i]->path;
		const pvg_pickle *pickle = next < items && known[next]->file == files[i]
						   ? known[next++]->pickle
						   : NULL;
		const bool named = pvg_weights_is_pickle(path);
		if (!pickle && !named)
			continue;
		/* Every `.bin` once counted by its name, so such a one is no new fault. */
		const struct pvg_finding finding = {
			.code = named || g_str_has_suffix(path, ".bin") ? "pickle"
									: PICKLE_BY_CONTENT,
			.path = path,
			.hint = is_trainers(path)
					? "Trainer left it, and serving does not need it: give "
					  "--policy trainer, or remove or --exclude it"
					: "save it as safetensors, or remove or --exclude it",
			.figures = "",
		};
		g_autofree char *message = named ? NULL : describe_pickle(pickle);
		pvg_check_report(
			check, &finding, "%s",
			named ? "is named like a Python pickle, which runs code when it is loaded"
			      : message);
	}
	return true;
}

const struct pvg_verifier files_format = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.format",
	.description = "weights are whole, and no Git LFS pointers",
	.claim = start_inventory,
	.check = check_format,
	.added_codes = PVG_WORDS(POINTER_BY_CONTENT),
	.refuses_recording = PVG_WORDS("*"),
};

const struct pvg_verifier files_no_pickle = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.no-pickle",
	.description = "no file is a Python pickle",
	.claim = start_inventory,
	.check = check_no_pickle,
	.added_codes = PVG_WORDS(PICKLE_BY_CONTENT),
};
