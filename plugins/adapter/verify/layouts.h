/* The rules that are particular to the library which saved an adapter. */
#pragma once

#include "evidence.h"

/* peft.c */

#define PEFT_CODES                                                                                \
	"skipped_name", "no_peft_prefix", "saved_module_absent", "unknown_option", "dora_is_off", \
		"not_gathered"

/** Reports names that PEFT passes over in silence, and saved modules that are absent. */
void peft_check_names(pvg_check *check, json_object *config, const pvg_safetensors *header);
/** Reports weights that were saved empty. With @lora, the pairs are left to their own rules. */
void peft_check_gathered(pvg_check *check, const pvg_safetensors *header, bool lora);
/** Warns of a LoRA option that is on and is not known. */
void peft_check_options(pvg_check *check, json_object *config);
/** The entries of `modules_to_save` that no tensor of the adapter is for; borrowed. */
GPtrArray *peft_unsaved_modules(json_object *config, const pvg_safetensors *header);
/** Whether PEFT takes the tensor @name to lie in a module that @entry of that list names. */
bool peft_lies_in(const char *name, const char *entry);

/* target-modules.c */

/** @pairs is NULL for other methods than LoRA. */
void target_modules_publish(pvg_check *check, json_object *config, const pvg_lora_pairs *pairs);

/* kiln.c */

/** The half of @pair that Kiln neither writes nor loads, or NULL. */
const struct pvg_tensor *kiln_foreign_half(const struct pvg_lora_pair *pair);
/** Whether Kiln applies every pair, each to its own module. @targets is the config's list of
 *  modules, or NULL if it has none. */
bool kiln_loads(json_object *config, GTree *targets, const pvg_lora_pairs *pairs);

/* mlx.c */

#define MLX_WEIGHTS "adapters.safetensors"

/** mlx-lm shares the name of PEFT's config, but not that of its weights. */
bool mlx_is_adapter(pvg_check *check);
PVG_MUST_USE bool mlx_check(pvg_check *check, pvg_error **err);

/* pair-shape.c */

/** The sizes of a pair's halves, wherever its layout puts them. */
struct pair_shape {
	uint64_t inputs, rank_of_a, rank_of_b, outputs;
};

/** Whether the rank @of_b of the pair's B half goes with the rank @of_a of its A half. */
bool pair_ranks_agree(const struct pvg_lora_pair *pair, uint64_t of_a, uint64_t of_b);
/** False if a half has too few dimensions. */
bool pair_shape_read(struct pair_shape *out, const struct pvg_lora_pair *pair, bool mlx);
/** Reports the first pair of the file @path that is empty or whose halves disagree on the rank.
 *  Returns the highest rank. */
uint64_t pairs_check_shapes(pvg_check *check, const char *path, const pvg_lora_pairs *pairs,
			    bool mlx);
