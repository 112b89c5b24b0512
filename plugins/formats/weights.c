/* Tells weights and pickles by their names, and refuses weights that are not whole. */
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

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static const struct format *format_of(const char *path)
{
	const char *name = last_part(path), *dot = strrchr(name, '.');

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
	return format_of(path) || !g_ascii_strcasecmp(last_part(path), PVG_ADAPTER_CONFIG);
}

bool pvg_weights_is_pickle(const char *path)
{
	const struct format *format = format_of(path);

	return format && format->pickle;
}

bool pvg_weights_check_not_pointer(const pvg_file *file, pvg_error **err)
{
	char start[sizeof POINTER_START - 1];

	if (file->size < sizeof start || file->size >= POINTER_MAX_SIZE)
		return true;
	if (!pvg_file_read(file, start, sizeof start, 0, err))
		return false;
	if (memcmp(start, POINTER_START, sizeof start) != 0)
		return true;
	pvg_error_set(err, PVG_EINVALID, "this is a Git LFS pointer, not the file that it names");
	pvg_error_hint(err, "run git lfs pull");
	return pvg_locate(err, file->path, 0);
}

bool pvg_weights_check_format(const pvg_file *file, pvg_error **err)
{
	const struct format *format = format_of(file->path);
	PVG_AUTO(pvg_safetensors) header = NULL;

	if (format && g_str_equal(format->extension, "safetensors"))
		return pvg_safetensors_read(&header, file, err);
	return !pvg_weights_is_weights(file->path) || pvg_weights_check_not_pointer(file, err);
}
