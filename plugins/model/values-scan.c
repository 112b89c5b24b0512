/* Without its sign, a float's bits order as its magnitude does, with Inf and then NaN on top. So
 * the largest of them tells all that is asked, and finding it costs far less than hashing. */
#include "values.h"

#define NO_SECOND SIZE_MAX

struct number_format {
	const char *dtype;
	size_t width;
	uint64_t mask, first_nan; /* of the bits, after @flip */
	bool has_inf;		  /* which is the value before @first_nan */
	uint8_t flip;
	/* For ggml's blocks: where their scales are. */
	bool blocks;
	size_t scale_at, second_at;
};

#define F32 4, 0x7fffffff, 0x7f800001, true
#define F16 2, 0x7fff, 0x7c01, true
#define E8M0 1, 0xff, 0xff, false
#define SCALES(first, second) .blocks = true, .scale_at = (first), .second_at = (second)
#define SCALE(at) SCALES(at, NO_SECOND)

static const struct number_format formats[] = {
	{ "BF16", 2, 0x7fff, 0x7f81, true },
	{ "F16", F16 },
	{ "F32", F32 },
	{ "C64", F32 },
	{ "F64", 8, INT64_MAX, 0x7ff0000000000001, true },
	{ "F8_E5M2", 1, 0x7f, 0x7d, true },
	{ "F8_E4M3", 1, 0x7f, 0x7f, false },
	{ "F8_E8M0", E8M0 },
	/* The one NaN of these two is 0x80, which the flip puts on top. */
	{ "F8_E4M3FNUZ", 1, 0xff, 0xff, false, 0x7f },
	{ "F8_E5M2FNUZ", 1, 0xff, 0xff, false, 0x7f },

	{ "Q4_0", F16, SCALE(0) },
	{ "Q4_1", F16, SCALES(0, 2) },
	{ "Q5_0", F16, SCALE(0) },
	{ "Q5_1", F16, SCALES(0, 2) },
	{ "Q8_0", F16, SCALE(0) },
	{ "Q2_K", F16, SCALES(80, 82) },
	{ "Q3_K", F16, SCALE(108) },
	{ "Q4_K", F16, SCALES(0, 2) },
	{ "Q5_K", F16, SCALES(0, 2) },
	{ "Q6_K", F16, SCALE(208) },
	{ "Q8_K", F32, SCALE(0) },
	{ "IQ2_XXS", F16, SCALE(0) },
	{ "IQ2_XS", F16, SCALE(0) },
	{ "IQ3_XXS", F16, SCALE(0) },
	{ "IQ1_S", F16, SCALE(0) },
	{ "IQ4_NL", F16, SCALE(0) },
	{ "IQ3_S", F16, SCALE(0) },
	{ "IQ2_S", F16, SCALE(0) },
	{ "IQ4_XS", F16, SCALE(0) },
	{ "TQ1_0", F16, SCALE(52) },
	{ "TQ2_0", F16, SCALE(64) },
	{ "MXFP4", E8M0, SCALE(0) },
	{ "Q1_0", F16, SCALE(0) },
	{ "Q2_0", F16, SCALE(0) },
};

/* Four maxima side by side keep the vector units busy. The loop is inlined once for each type and
 * each instruction set. */
#define DEFINE_LARGEST(type)                                                                    \
	static inline __attribute__((always_inline))                                            \
	type largest_##type(const uint8_t *bytes, size_t count, type mask, type flip)           \
	{                                                                                       \
		typedef type __attribute__((aligned(1), may_alias)) unaligned;                  \
		const unaligned *numbers = (const unaligned *)bytes;                            \
		const size_t quarter = count / 4;                                               \
		type a = 0, b = 0, c = 0, d = 0;                                                \
		_Pragma("omp simd reduction(max : a, b, c, d)") for (size_t i = 0; i < quarter; \
								     i++)                       \
		{                                                                               \
			const type w = (numbers[i] ^ flip) & mask;                              \
			const type x = (numbers[i + quarter] ^ flip) & mask;                    \
			const type y = (numbers[i + 2 * quarter] ^ flip) & mask;                \
			const type z = (numbers[i + 3 * quarter] ^ flip) & mask;                \
			a = MAX(a, w), b = MAX(b, x), c = MAX(c, y), d = MAX(d, z);             \
		}                                                                               \
		for (size_t i = 4 * quarter; i < count; i++)                                    \
			a = MAX(a, (type)((numbers[i] ^ flip) & mask));                         \
		return MAX(MAX(a, b), MAX(c, d));                                               \
	}
DEFINE_LARGEST(uint8_t)
DEFINE_LARGEST(uint16_t)
DEFINE_LARGEST(uint32_t)
DEFINE_LARGEST(uint64_t)

static inline __attribute__((always_inline)) uint64_t largest(const struct number_format *format,
							      const uint8_t *bytes, size_t count)
{
	switch (format->width) {
	case 1:
		return largest_uint8_t(bytes, count, (uint8_t)format->mask, format->flip);
	case 2:
		return largest_uint16_t(bytes, count, (uint16_t)format->mask, 0);
	case 4:
		return largest_uint32_t(bytes, count, (uint32_t)format->mask, 0);
	default:
		return largest_uint64_t(bytes, count, format->mask, 0);
	}
}

#ifdef __x86_64__
#include <sys/platform/x86.h>

__attribute__((target("avx2"))) static uint64_t largest_avx2(const struct number_format *format,
							     const uint8_t *bytes, size_t count)
{
	return largest(format, bytes, count);
}
#endif

/* Of @count numbers in a row, in this machine's byte order. */
static uint64_t largest_in_row(const struct number_format *format, const uint8_t *bytes,
			       size_t count)
{
#ifdef __x86_64__
	if (CPU_FEATURE_ACTIVE(AVX2))
		return largest_avx2(format, bytes, count);
#endif
	return largest(format, bytes, count);
}

static inline uint64_t magnitude(const value_scan *self, const struct number_format *format,
				 const uint8_t *bytes)
{
	uint64_t bits = 0;

	if (format->width == 2 && !self->big_endian)
		bits = (uint64_t)bytes[1] << 8 | bytes[0];
	else
		for (size_t i = 0; i < format->width; i++)
			bits = bits << 8 | bytes[self->big_endian ? i : format->width - 1 - i];
	return (bits ^ format->flip) & format->mask;
}

/* Threads share a tensor, so its flags are written only when there is news. */
static void add_flags(struct scanned_tensor *scanned, unsigned flags)
{
	if (flags & ~__atomic_load_n(&scanned->found, __ATOMIC_RELAXED))
		__atomic_fetch_or(&scanned->found, flags, __ATOMIC_RELAXED);
}

/* Whether a magnitude of 0 means that all of the tensor's bytes are a zero of either sign. */
static bool shows_zeros(const struct number_format *format)
{
	return format && !format->blocks && !format->flip;
}

static void judge(struct scanned_tensor *scanned, uint64_t largest_seen)
{
	const struct number_format *format = scanned->format;

	if (largest_seen >= format->first_nan)
		add_flags(scanned, HAS_NAN);
	else if (format->has_inf && largest_seen == format->first_nan - 1)
		add_flags(scanned, HAS_INF);
	if (largest_seen && shows_zeros(format))
		add_flags(scanned, HAS_NON_ZERO);
}

struct piece {
	const uint8_t *bytes;
	uint64_t start, end; /* in the file */
};

struct half {
	gint64 offset; /* of the number in the file */
	uint8_t bytes[8];
};

/* For the number at @offset, of which @piece has only a part. */
static void join_halves(value_scan *self, struct scanned_tensor *scanned, const struct piece *piece,
			uint64_t offset)
{
	const uint64_t from = MAX(offset, piece->start);
	const uint64_t to = MIN(offset + scanned->format->width, piece->end);
	const gint64 key = (gint64)offset;

	pthread_mutex_lock(&self->lock);
	struct half *half = g_hash_table_lookup(self->halves, &key);
	const bool second = half != NULL;
	if (!second) {
		half = g_new0(struct half, 1);
		half->offset = key;
		g_hash_table_add(self->halves, half);
	}
	memcpy(half->bytes + (from - offset), piece->bytes + (from - piece->start), to - from);
	if (second) {
		judge(scanned, magnitude(self, scanned->format, half->bytes));
		g_hash_table_remove(self->halves, &key);
	}
	pthread_mutex_unlock(&self->lock);
}

/* The numbers that lie @stride bytes apart, from @at bytes into the tensor. */
static void scan_numbers(value_scan *self, struct scanned_tensor *scanned,
			 const struct piece *piece, size_t at, size_t stride)
{
	const struct number_format *format = scanned->format;
	const size_t width = format->width;
	const uint64_t tensor_end = scanned->tensor->offset + scanned->tensor->size;
	const uint64_t end = MIN(piece->end, tensor_end);
	uint64_t offset = scanned->tensor->offset + at, largest_seen = 0;

	if (offset < piece->start) {
		offset += (piece->start - offset + stride - 1) / stride * stride;
		const uint64_t before_end = offset - stride + width;
		if (before_end > piece->start && before_end <= tensor_end)
			join_halves(self, scanned, piece, offset - stride);
	}
	if (stride == width && offset < end && self->big_endian == (G_BYTE_ORDER == G_BIG_ENDIAN)) {
		const size_t count = (end - offset) / width;

		largest_seen =
			largest_in_row(format, piece->bytes + (offset - piece->start), count);
		offset += count * width;
	}
	for (; offset + width <= end; offset += stride) {
		const uint64_t seen =
			magnitude(self, format, piece->bytes + (offset - piece->start));

		largest_seen = MAX(largest_seen, seen);
	}
	judge(scanned, largest_seen);
	if (offset < end && offset + width <= tensor_end)
		join_halves(self, scanned, piece, offset);
}

static void scan_tensor(value_scan *self, struct scanned_tensor *scanned, const struct piece *piece)
{
	const struct number_format *format = scanned->format;
	const struct pvg_tensor *tensor = scanned->tensor;

	if (!shows_zeros(format) &&
	    !(__atomic_load_n(&scanned->found, __ATOMIC_RELAXED) & HAS_NON_ZERO)) {
		const uint64_t from = MAX(piece->start, tensor->offset);
		const size_t length = MIN(piece->end, tensor->offset + tensor->size) - from;
		const uint8_t *bytes = piece->bytes + (from - piece->start);

		if (*bytes || memcmp(bytes, bytes + 1, length - 1) != 0)
			add_flags(scanned, HAS_NON_ZERO);
	}
	if (!format)
		return;
	scan_numbers(self, scanned, piece, format->scale_at, scanned->stride);
	if (format->blocks && format->second_at != NO_SECOND)
		scan_numbers(self, scanned, piece, format->second_at, scanned->stride);
}

static void see(void *data, const void *bytes, size_t length, uint64_t offset)
{
	value_scan *self = data;
	struct scanned_tensor *tensors = (void *)self->tensors->data;
	const struct piece piece = { bytes, offset, offset + length };
	size_t first = 0;

	for (size_t past = self->tensors->len; first < past;) {
		const size_t middle = first + (past - first) / 2;

		if (tensors[middle].tensor->offset + tensors[middle].tensor->size <= offset)
			first = middle + 1;
		else
			past = middle;
	}
	for (size_t i = first;
	     length && i < self->tensors->len && tensors[i].tensor->offset < piece.end; i++)
		scan_tensor(self, &tensors[i], &piece);
}

static void restart(void *data)
{
	value_scan *self = data;

	g_hash_table_remove_all(self->halves);
	for (guint i = 0; i < self->tensors->len; i++)
		g_array_index(self->tensors, struct scanned_tensor, i).found = 0;
}

value_scan *value_scan_new(const pvg_file *file)
{
	value_scan *self = g_new(value_scan, 1);

	*self = (value_scan){
		.file = file,
		.tensors = g_array_new(false, false, sizeof(struct scanned_tensor)),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.halves = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
	};
	return self;
}

void value_scan_free(value_scan *self)
{
	pvg_file_stop_observing(self->file, self);
	g_array_unref(self->tensors);
	g_hash_table_unref(self->halves);
	g_free(self);
}

static const struct number_format *find_format(const value_scan *self, const char *dtype)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (!g_str_equal(formats[i].dtype, dtype))
			continue;
		/* Writers differ on whether they swap the bytes of these. */
		if (self->big_endian && (formats[i].blocks || g_str_equal(dtype, "BF16")))
			return NULL;
		return &formats[i];
	}
	return NULL;
}

void value_scan_add(value_scan *self, const struct pvg_tensor *tensor)
{
	struct scanned_tensor scanned = { 0 };

	if (!tensor->size || tensor->offset > self->file->size ||
	    tensor->size > self->file->size - tensor->offset)
		return;
	if (self->tensors->len)
		scanned =
			g_array_index(self->tensors, struct scanned_tensor, self->tensors->len - 1);
	if (!scanned.tensor || scanned.tensor->dtype != tensor->dtype) {
		scanned.format = find_format(self, tensor->dtype);
		scanned.blocks = scanned.format && scanned.format->blocks;
		if (scanned.format)
			scanned.stride =
				(uint16_t)(scanned.blocks ? pvg_gguf_block_size(tensor->dtype)
							  : scanned.format->width);
	}
	scanned.tensor = tensor;
	g_array_append_val(self->tensors, scanned);
}

static int by_offset(const void *left, const void *right)
{
	const struct pvg_tensor *a = ((const struct scanned_tensor *)left)->tensor;
	const struct pvg_tensor *b = ((const struct scanned_tensor *)right)->tensor;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

void value_scan_start(value_scan *self)
{
	struct scanned_tensor *tensors = (void *)self->tensors->data;
	uint64_t end = 0;
	guint kept = 0;

	guint sorted = 1;
	while (sorted < self->tensors->len &&
	       by_offset(&tensors[sorted - 1], &tensors[sorted]) <= 0)
		sorted++;
	if (sorted < self->tensors->len)
		g_array_sort(self->tensors, by_offset);
	/* ONNX models may share external data. */
	for (guint i = 0; i < self->tensors->len; i++) {
		if (tensors[i].tensor->offset < end)
			continue;
		end = tensors[i].tensor->offset + tensors[i].tensor->size;
		tensors[kept++] = tensors[i];
	}
	g_array_set_size(self->tensors, kept);
	pvg_file_observe(self->file, &(struct pvg_observer){ see, restart, self });
}
