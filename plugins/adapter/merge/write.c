/* Writes the merged weights. Hashing them is serial and takes longest, so one thread at a time
 * hashes a batch of tensors while the others compute and write the batches that follow it. */
#include <fcntl.h>
#include <provgate/fold.h>

#include "arithmetic.h"
#include "merge.h"

/* How many batches are in memory, and so how many threads have something to do. */
#define BATCHES 4
/* A batch takes tensors until it has this many bytes. */
#define BATCH_SIZE (UINT64_C(1) << 20)

enum step { WRITE, HASH, STEPS };

struct batch {
	size_t first, end; /* its tensors */
	float *values;
	uint64_t size, capacity; /* in bytes */
};

struct output {
	const struct merge *merge;
	const uint64_t *offsets; /* see merge_lay_out() */
	uint64_t start;		 /* of the tensors' data in the file */
	uint64_t size;		 /* of the file */
	pvg_hash *hash;
	int fd;
	pvg_writeback *writeback;
	size_t next_tensor;
};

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

static bool combine(float *out, const struct merge *merge, const struct pvg_tensor *tensor,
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
	const struct pvg_tensor *model = &merge->sources->header->tensors[index];
	g_autoptr(GPtrArray) views = g_ptr_array_new_with_free_func(free_view);
	g_autofree struct operand *operands = g_new(struct operand, merge->count);

	for (size_t i = 0; i < merge->count; i++) {
		const struct merge_source *source = &merge->sources[i];
		const struct pvg_tensor *tensor = &source->header->tensors[index];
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

static bool take_batch(void *item, void *data)
{
	struct batch *batch = item;
	struct output *output = data;
	const uint64_t *offsets = output->offsets;

	batch->first = batch->end = output->next_tensor;
	while (batch->end < output->merge->sources->header->count &&
	       offsets[batch->end] - offsets[batch->first] < BATCH_SIZE)
		batch->end++;
	batch->size = offsets[batch->end] - offsets[batch->first];
	output->next_tensor = batch->end;
	return batch->end > batch->first;
}

static bool compute_batch(void *item, void *data, pvg_error **err)
{
	struct batch *batch = item;
	const struct output *output = data;
	const uint64_t *offsets = output->offsets, begin = offsets[batch->first];

	if (batch->size >= batch->capacity) {
		g_free(batch->values);
		batch->capacity = batch->size + 1;
		batch->values = g_try_malloc(batch->capacity);
	}
	if (!batch->values)
		return pvg_fail(err, PVG_EIO, "a merged tensor does not fit in memory");
	for (size_t i = batch->first; i < batch->end; i++)
		if (!compute(batch->values + (offsets[i] - begin) / sizeof(float), output->merge, i,
			     err))
			return false;
	return true;
}

static bool fold_batch(void *item, uint32_t step, void *data, pvg_error **err)
{
	const struct batch *batch = item;
	const struct output *output = data;

	if (step == HASH) {
		pvg_hash_update(output->hash, batch->values, batch->size);
		return true;
	}
	return pvg_writeback_append(output->writeback, output->fd, batch->values, batch->size,
				    output->start + output->offsets[batch->first], output->size,
				    err);
}

static void free_values(void *batch, void *data)
{
	g_free(((struct batch *)batch)->values);
}

bool merge_write_weights(const struct merge *merge, adapter_staging *staging, pvg_error **err)
{
	pvg_context *context = merge->dir->context;
	const size_t tensors = merge->sources->header->count;
	g_autofree char *path = g_build_filename(staging->path, PVG_ADAPTER_WEIGHTS, NULL);
	g_autofree uint64_t *offsets = g_new(uint64_t, tensors + 1);
	g_autoptr(GString) header = g_string_new(NULL);
	PVG_AUTO_FD fd = pvg_create_file(path, O_WRONLY, 0666);

	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	if (G_BYTE_ORDER != G_LITTLE_ENDIAN)
		return pvg_fail(err, PVG_EIO, "merging needs a little-endian machine");
	if (!merge_lay_out(header, offsets, merge, err))
		return false;
	const uint64_t size = header->len + offsets[tensors];
	staging->weights = pvg_sha256_new_for_file(context, size);
	pvg_hash_update(staging->weights, header->str, header->len);

	const struct pvg_fold fold = { .size = sizeof fold,
				       .threads = MIN(pvg_context_jobs(context), BATCHES),
				       .items = BATCHES,
				       .steps = STEPS,
				       .item_size = sizeof(struct batch),
				       .take = take_batch,
				       .compute = compute_batch,
				       .fold = fold_batch,
				       .clear = free_values };
	pvg_writeback *writeback = pvg_writeback_new();
	struct output output = {
		merge, offsets, header->len, size, staging->weights, fd, writeback
	};
	const bool written =
		pvg_writeback_append(writeback, fd, header->str, header->len, 0, size, err) &&
		pvg_fold_run(&fold, &output, err);
	return pvg_writeback_finish(writeback, err) && written;
}
