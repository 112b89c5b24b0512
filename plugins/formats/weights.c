/* Tells weights and pickles by their names, and Git LFS pointers by their content. */
#include <provgate/formats/weights.h>

#include <glib.h>

#include <provgate/formats/lora.h>

#define POINTER_START "version https://git-lfs.github.com/spec/"
#define POINTER_MAX_SIZE 1024 /* by the Git LFS specification */

static const struct format {
	const char *extension;
	bool pickle;
} formats[] = {
	{ "safetensors", false }, { "bin", true },	{ "pt", true },
	{ "pth", true },	  { "ckpt", true },	{ "pkl", true },
	{ "pickle", true },	  { "joblib", true },	{ "dill", true },
	{ "pdparams", true },	  { "distcp", true },	{ "nemo", true },
	{ "gguf", false },	  { "ggml", false },	{ "onnx", false },
	{ "onnx_data", false },	  { "ort", false },	{ "h5", false },
	{ "hdf5", false },	  { "keras", false },	{ "pb", false },
	{ "tflite", false },	  { "msgpack", false }, { "npy", false },
	{ "npz", false },	  { "mlmodel", false }, { "engine", false },
	{ "pte", false },	  { "pt2", false },	{ "caffemodel", false },
	{ "ot", false },	  { "sft", false },
};

static const struct format *format_of(const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');

	if (!dot || g_str_has_prefix(name, "._"))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if ((dot[1] | 0x20) == formats[i].extension[0] &&
		    !g_ascii_strcasecmp(dot + 1, formats[i].extension))
			return &formats[i];
	return NULL;
}

bool pvg_weights_is_weights(const char *path)
{
	return format_of(path) || !g_ascii_strcasecmp(basename(path), PVG_ADAPTER_CONFIG);
}

/* OpenVINO, CTranslate2, whisper.cpp and ONNX keep raw weights in other `.bin` files. */
static bool is_torch_bin(const char *name)
{
	static const char *const patterns[] = {
		"*pytorch*",   "adapter_model*",  "training_args*", "optimizer*",
		"scheduler*",  "learned_embeds*", "mm_projector*",  "non_lora_trainables*",
		"ip-adapter*", "consolidated*",
	};
	g_autofree char *lower = g_ascii_strdown(name, -1);

	for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
		if (g_pattern_match_simple(patterns[i], lower))
			return true;
	return false;
}

bool pvg_weights_is_pickle(const char *path)
{
	const struct format *format = format_of(path);

	if (!format || !format->pickle)
		return false;
	return !g_str_equal(format->extension, "bin") || is_torch_bin(basename(path));
}

const char *pvg_weights_shard_numbers(size_t *length, const char *path)
{
	const char *name = basename(path), *of = g_strrstr(name, "-of-");
	const size_t after = of ? strspn(of + 4, G_CSET_DIGITS) : 0;
	const char *start = of;

	while (after && start > name && g_ascii_isdigit(start[-1]))
		start--;
	if (start == of || start == name || *--start != '-')
		return NULL;
	if (length)
		*length = (size_t)(of + 4 + after - start);
	return start;
}

const char *pvg_weights_wrapper(const char *name)
{
	static const char *const wrappers[] = { "_orig_mod.", "_fsdp_wrapped_module.",
						"_checkpoint_wrapped_module." };

	if (g_str_has_prefix(name, "module."))
		return "module.";
	for (size_t i = 0; i < G_N_ELEMENTS(wrappers); i++)
		if (strstr(name, wrappers[i]))
			return wrappers[i];
	return NULL;
}

bool pvg_weights_is_pointer(pvg_digest *oid, bool *has_oid, const char *bytes, size_t length,
			    uint64_t size)
{
	static const char key[] = "\noid sha256:";
	enum { DIGITS = 2 * sizeof oid->bytes };

	if (size >= POINTER_MAX_SIZE || length < strlen(POINTER_START) ||
	    memcmp(bytes, POINTER_START, strlen(POINTER_START)) != 0)
		return false;
	if (oid) {
		const char *line = memmem(bytes, length, key, strlen(key));

		*has_oid = line && (size_t)(bytes + length - line) >= strlen(key) + DIGITS &&
			   pvg_digest_parse_hex(oid, line + strlen(key), DIGITS);
	}
	return true;
}

bool pvg_weights_check_not_pointer(const pvg_file *file, pvg_error **err)
{
	char start[sizeof POINTER_START - 1];

	if (file->size < sizeof start || file->size >= POINTER_MAX_SIZE)
		return true;
	if (!pvg_file_read(file, start, sizeof start, 0, err))
		return false;
	if (!pvg_weights_is_pointer(NULL, NULL, start, sizeof start, file->size))
		return true;
	pvg_error_set(err, PVG_EINVALID, PVG_WEIGHTS_POINTER_MESSAGE);
	pvg_error_hint(err, PVG_WEIGHTS_POINTER_HINT);
	return pvg_locate(err, file->path, 0);
}
