/* Writes a merged adapter. Threads take one tensor each, so memory holds only a few at a time. */
#include <fcntl.h>
#include <math.h>
#include <provgate/json.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "merge-math.h"
#include "merge.h"

/* More would only wait for the file, which takes one write at a time. */
#define MAX_THREADS 4

struct output {
	const struct merge *merge;
	uint64_t *ends; /* of each tensor's data, from the end of the header */
	uint64_t start; /* of that data in the file */
	int fd;
	pthread_mutex_t lock; /* the descriptor's position, and the error */
	pvg_error *error;
	atomic_bool failed;
};

static uint64_t total_rank(const struct merge *merge)
{
	uint64_t rank = 0;

	for (size_t i = 0; i < merge->count; i++)
		rank += merge->sources[i].rank;
	return rank;
}

/* Keeps the first source's scale, and an integer where there was one. */
static void widen_config(json_object *config, const struct merge *merge)
{
	json_object *old = pvg_json_get(config, "lora_alpha");
	uint64_t rank = total_rank(merge);
	double alpha = json_object_get_double(old) * (double)rank / (double)merge->sources->rank;

	if (json_object_is_type(old, json_type_int) && fabs(alpha - round(alpha)) < 1e-9 &&
	    alpha < 0x1p64)
		pvg_json_set_u64(config, "lora_alpha", (uint64_t)round(alpha));
	else
		pvg_json_set(config, "lora_alpha", json_object_new_double(alpha));
	pvg_json_set_u64(config, "r", rank);
}

static bool write_config(const struct merge *merge, const char *directory, pvg_error **err)
{
	g_autofree char *path = g_build_filename(directory, ADAPTER_CONFIG, NULL);
	json_object *config = merge->sources->config;
	size_t length;

	if (merge->mode == MERGE_CONCAT)
		widen_config(config, merge);
	g_autofree char *text = pvg_json_print(&length, config, PVG_JSON_PRETTY | PVG_JSON_SORTED);
	return pvg_write_file(path, text, length, err);
}

/* Adds a tensor's entry to the header, and gives where its data ends. */
static uint64_t describe(json_object *header, const struct merge *merge,
			 const struct tensor *tensor, uint64_t begin)
{
	json_object *entry = pvg_json_set(header, tensor->name, json_object_new_object());
	size_t rank_axis = tensor_is_lora_a(tensor) ? 0 : 1;
	uint64_t size = sizeof(float);

	pvg_json_set_string(entry, "dtype", "F32");
	json_object *shape = pvg_json_set(entry, "shape", json_object_new_array());
	for (size_t axis = 0; axis < tensor->dimensions; axis++) {
		bool joined = merge->mode == MERGE_CONCAT && axis == rank_axis;
		uint64_t extent = joined ? total_rank(merge) : tensor->shape[axis];

		pvg_json_append(shape, json_object_new_uint64(extent));
		size *= extent;
	}
	json_object *offsets = pvg_json_set(entry, "data_offsets", json_object_new_array());
	pvg_json_append(offsets, json_object_new_uint64(begin));
	pvg_json_append(offsets, json_object_new_uint64(begin + size));
	return begin + size;
}

static bool write_header(struct output *output, pvg_error **err)
{
	const safetensors *model = output->merge->sources->header;
	PVG_AUTO(json_object) header = json_object_new_object();
	uint64_t end = 0;
	size_t length;

	for (size_t i = 0; i < model->count; i++)
		end = output->ends[i] = describe(header, output->merge, &model->tensors[i], end);
	g_autofree char *text = pvg_json_print(&length, header, 0);
	size_t padding = -length % 8;
	uint64_t prefix = GUINT64_TO_LE(length + padding);
	output->start = sizeof prefix + length + padding;
	return pvg_write_all(output->fd, &prefix, sizeof prefix, err) &&
	       pvg_write_all(output->fd, text, length, err) &&
	       pvg_write_all(output->fd, "       ", padding, err);
}

static struct operand operand_of(const struct merge_source *source, size_t index,
				 const pvg_view *view)
{
	const char *dtype = source->header->tensors[index].dtype;
	enum element element = g_str_equal(dtype, "F32")   ? ELEMENT_F32
			       : g_str_equal(dtype, "F16") ? ELEMENT_F16
							   : ELEMENT_BF16;

	return (struct operand){ view->bytes, element,
				 view->length / (element == ELEMENT_F32 ? 4 : 2), source->factor };
}

static bool combine(float *out, const struct merge *merge, const struct tensor *tensor,
		    struct operand *operands)
{
	if (merge->mode == MERGE_AVERAGE)
		return merge_average(out, operands, merge->count);
	if (merge->mode == MERGE_TIES)
		return merge_ties(out, operands, merge->count, merge->density);
	if (!tensor_is_lora_a(tensor))
		return merge_join(out, operands, merge->count, tensor->shape[0]);
	/* Stacking rows is joining the tensors as single rows. B alone takes the weight. */
	for (size_t i = 0; i < merge->count; i++)
		operands[i].weight = 1;
	return merge_join(out, operands, merge->count, 1);
}

static void free_view(void *view)
{
	pvg_view_free(view);
}

static bool compute(float *out, const struct merge *merge, size_t index, pvg_error **err)
{
	const struct tensor *model = &merge->sources->header->tensors[index];
	g_autoptr(GPtrArray) views = g_ptr_array_new_with_free_func(free_view);
	g_autofree struct operand *operands = g_new(struct operand, merge->count);

	for (size_t i = 0; i < merge->count; i++) {
		const struct merge_source *source = &merge->sources[i];
		const struct tensor *tensor = &source->header->tensors[index];
		pvg_view *view;

		if (!pvg_view_new(&view, source->fd, tensor->offset, tensor->size, err))
			return pvg_locate(err, source->path, 0);
		g_ptr_array_add(views, view);
		operands[i] = operand_of(source, index, view);
	}
	bool finite = combine(out, merge, model, operands);
	for (size_t i = 0; i < merge->count; i++) {
		if (!pvg_view_check(views->pdata[i], err))
			return pvg_locate(err, merge->sources[i].path, 0);
		if (!finite && !operand_is_finite(&operands[i]))
			return merge_invalid(
				err, "\"%s\" holds a NaN or an infinity in the tensor %.300s",
				merge->sources[i].name, model->name);
	}
	return finite || merge_invalid(err,
				       "the merged tensor %.300s would not be finite; use smaller "
				       "weights",
				       model->name);
}

static void write_tensor(void *data, size_t index)
{
	struct output *output = data;
	uint64_t begin = index ? output->ends[index - 1] : 0, size = output->ends[index] - begin;
	off_t offset = (off_t)(output->start + begin);
	PVG_AUTO(pvg_error) error = NULL;

	if (output->failed)
		return;
	g_autofree float *values = g_try_malloc(MAX(size, 1));
	bool done = values ? compute(values, output->merge, index, &error)
			   : pvg_fail(&error, PVG_EIO, "a merged tensor does not fit in memory");

	pthread_mutex_lock(&output->lock);
	if (done && lseek(output->fd, offset, SEEK_SET) < 0)
		pvg_error_set(&error, PVG_EIO, "cannot seek in the merged weights: %m");
	if ((error || !pvg_write_all(output->fd, values, size, &error)) && !output->failed) {
		output->error = pvg_steal(&error);
		output->failed = true;
	}
	pthread_mutex_unlock(&output->lock);
	/* The disk works while the next tensors are computed. */
	sync_file_range(output->fd, offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
}

bool merge_write(const struct merge *merge, const char *directory, pvg_error **err)
{
	size_t count = merge->sources->header->count;
	g_autofree char *path = g_build_filename(directory, ADAPTER_WEIGHTS, NULL);
	g_autofree uint64_t *ends = g_new(uint64_t, count);
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	struct output output = { merge, ends, .fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER };

	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	if (G_BYTE_ORDER != G_LITTLE_ENDIAN)
		return pvg_fail(err, PVG_EIO, "merging needs a little-endian machine");
	if (!write_config(merge, directory, err) || !write_header(&output, err))
		return false;
	pvg_parallel(MIN(pvg_context_jobs(merge->dir->context), MAX_THREADS), count, write_tensor,
		     &output);
	return !output.error || pvg_forward(err, &output.error);
}
