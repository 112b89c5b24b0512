/* Which files of a release are its weights, for a revocation to refuse them in any other. */
#include "slot.h"

static bool matches_any(const char *name, const char *const *globs)
{
	for (; *globs; globs++)
		if (g_pattern_match_simple(*globs, name))
			return true;
	return false;
}

#define WEIGHTS_FILES                                                                          \
	PVG_WORDS("*.safetensors", "*.gguf", "*.ggml", "*.onnx", "*.onnx_data", "*.onnx.data", \
		  "*.ort", "*.bin", "*.pt", "*.pt2", "*.pte", "*.pth", "*.ckpt", "*.distcp",   \
		  "*.nemo", "*.h5", "*.hdf5", "*.keras", "*.pb", "*.data-*-of-*", "*.tflite",  \
		  "*.msgpack", "*.npz", "*.npy", "*.pkl", "*.pickle", "*.joblib", "*.skops",   \
		  "*.ubj", "*.cbm", "*.mlmodel", "*.engine", "*.plan", "*.pdparams")
/* Trainers leave these beside the weights. Dropping one must not get a release past
 * its revocation. */
#define TRAINER_FILES                                                                    \
	PVG_WORDS("training_args*", "optimizer*", "scheduler*", "scaler*", "rng_state*", \
		  "random_states*", "*optim_states*", "tokenizer*", "vocab*")
/* The same goes for the earlier states of a run, which a policy may exclude. */
#define TRAINER_DIRECTORIES \
	PVG_WORDS("checkpoint-[0-9]*", "tmp-checkpoint-[0-9]*", "global_step[0-9]*")
/* LightGBM and XGBoost, for two, keep a model as text. */
#define OTHER_MODELS PVG_WORDS("model.*", "weights.*")

static void add_files_like(json_object *weights, const pvg_tree *tree, const char *const *globs,
			   const char *const *not_in)
{
	for (size_t i = 0; i < tree->count; i++) {
		g_autofree char *base = g_path_get_basename(tree->entries[i].path);
		g_autofree char *name = g_ascii_strdown(base, -1);
		g_autofree char *directory = g_path_get_dirname(tree->entries[i].path);
		if (tree->entries[i].size && matches_any(name, globs) &&
		    !matches_any(name, TRAINER_FILES) && !pvg_path_excluded(directory, not_in))
			pvg_json_append(weights, json_object_new_string(PVG_DIGEST_TEXT(
							 &tree->entries[i].digest)));
	}
}

/* A tree is its own model, and a container's stamp names its. */
static bool read_model(pvg_tree **out, pvg_context *context, const pvg_digest *release,
		       pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	PVG_AUTO(json_object) stamp = NULL;
	pvg_digest model;
	if (!store || pvg_store_tree(out, store, release, NULL))
		return store != NULL;
	return release_stamp(&stamp, context, PVG_DIGEST_TEXT(release), false, err) &&
	       pvg_json_digest(&model, stamp, "model_fingerprint") &&
	       pvg_store_tree(out, store, &model, err);
}

bool release_weights(json_object *weights, pvg_context *context, const pvg_digest *release,
		     pvg_error **err)
{
	PVG_AUTO(pvg_tree) tree = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	if (!read_model(&tree, context, release, &error))
		return !error || error->code != PVG_EIO || pvg_forward(err, &error);
	add_files_like(weights, tree, WEIGHTS_FILES, TRAINER_DIRECTORIES);
	if (!pvg_json_count(weights))
		add_files_like(weights, tree, WEIGHTS_FILES, NULL);
	if (!pvg_json_count(weights))
		add_files_like(weights, tree, OTHER_MODELS, NULL);
	return true;
}
