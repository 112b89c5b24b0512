/* Writes the merged weights. Hashing them is serial and takes longest, so one thread at a time
 * hashes a batch of tensors while the others compute and write the batches that follow it. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "arithmetic.h"
#include "merge.h"

/* How many batches are in memory, and so how many threads have something to do. */
#define BATCHES 4
/* A batch takes tensors until it has this many bytes. */
#define BATCH_SIZE (UINT64_C(1) << 20)

struct batch {
	size_t first, end; /* its tensors */
	float *values;
	uint64_t size, capacity; /* in bytes */
	bool written;
};

struct output {
	const struct merge *merge;
	const uint64_t *offsets; /* see merge_lay_out() */
	uint64_t start;		 /* of the tensors' data in the file */
	pvg_hash *hash;
	int fd;
	pthread_mutex_t position; /* of the descriptor */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct batch ring[BATCHES];
	size_t begun, hashed; /* counts of batches */
	size_t next_tensor;
	bool hashing;
	pvg_error *error;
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

static bool produce(struct batch *batch, struct output *output, pvg_error **err)
{
	const uint64_t *offsets = output->offsets, begin = offsets[batch->first];
	const off_t place = (off_t)(output->start + begin);

	batch->size = offsets[batch->end] - begin;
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
	pthread_mutex_lock(&output->position);
	bool done = lseek(output->fd, place, SEEK_SET) < 0
			    ? pvg_fail(err, PVG_EIO, "cannot seek in the merged weights: %m")
			    : pvg_write_all(output->fd, batch->values, batch->size, err);
	pthread_mutex_unlock(&output->position);
	/* The disk works while the next batches are computed. */
	sync_file_range(output->fd, place, (off_t)batch->size, SYNC_FILE_RANGE_WRITE);
	return done;
}

/* The next two are called with the lock, and let go of it while they work. */

static void produce_next(struct output *output)
{
	struct batch *batch = &output->ring[output->begun++ % BATCHES];
	PVG_AUTO(pvg_error) error = NULL;

	batch->first = batch->end = output->next_tensor;
	while (batch->end < output->merge->sources->header->count &&
	       output->offsets[batch->end] - output->offsets[batch->first] < BATCH_SIZE)
		batch->end++;
	output->next_tensor = batch->end;
	pthread_mutex_unlock(&output->lock);
	bool written = produce(batch, output, &error);
	pthread_mutex_lock(&output->lock);
	batch->written = written;
	if (!output->error)
		output->error = pvg_steal(&error);
}

static void hash_next(struct output *output)
{
	struct batch *batch = &output->ring[output->hashed % BATCHES];

	output->hashing = true;
	pthread_mutex_unlock(&output->lock);
	pvg_hash_update(output->hash, batch->values, batch->size);
	pthread_mutex_lock(&output->lock);
	output->hashing = batch->written = false;
	output->hashed++;
}

static void work(void *data, size_t thread)
{
	struct output *output = data;
	const size_t tensors = output->merge->sources->header->count;

	pthread_mutex_lock(&output->lock);
	while (!output->error &&
	       (output->next_tensor < tensors || output->hashed < output->begun)) {
		if (!output->hashing && output->ring[output->hashed % BATCHES].written) {
			hash_next(output);
		} else if (output->next_tensor < tensors &&
			   output->begun - output->hashed < BATCHES) {
			produce_next(output);
		} else {
			pthread_cond_wait(&output->changed, &output->lock);
			continue;
		}
		pthread_cond_broadcast(&output->changed);
	}
	pthread_mutex_unlock(&output->lock);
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
	if (!merge_lay_out(header, offsets, merge, err) ||
	    !pvg_write_all(fd, header->str, header->len, err))
		return false;
	staging->weights = pvg_sha256_new_for_file(context, header->len + offsets[tensors]);
	pvg_hash_update(staging->weights, header->str, header->len);

	struct output output = { merge,
				 offsets,
				 header->len,
				 staging->weights,
				 fd,
				 .position = PTHREAD_MUTEX_INITIALIZER,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	const uint32_t threads = MIN(pvg_context_jobs(context), BATCHES);
	pvg_parallel(threads, threads, work, &output);
	for (size_t i = 0; i < BATCHES; i++)
		g_free(output.ring[i].values);
	return !output.error || pvg_forward(err, &output.error);
}
