/* Reads a GGUF header and checks it against the size of its file. */
#include <inttypes.h>
#include <math.h>
#include <provgate/formats/gguf.h>
#include <provgate/json.h>

#include "cursor.h"
#include "tensors.h"

#define MAX_RANK 4
#define DEFAULT_ALIGNMENT 32
#define UNKNOWN_TYPE "unknown"

enum value_type { U8, I8, U16, I16, U32, I32, F32, BOOLEAN, STRING, ARRAY, U64, I64, F64, TYPES };

static const uint8_t value_widths[TYPES] = { 1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8 };

static const struct tensor_type {
	const char *name;
	uint32_t elements, bytes; /* of one block */
} tensor_types[] = {
	[0] = { "F32", 1, 4 },	       [1] = { "F16", 1, 2 },	      [2] = { "Q4_0", 32, 18 },
	[3] = { "Q4_1", 32, 20 },      [6] = { "Q5_0", 32, 22 },      [7] = { "Q5_1", 32, 24 },
	[8] = { "Q8_0", 32, 34 },      [9] = { "Q8_1", 32, 36 },      [10] = { "Q2_K", 256, 84 },
	[11] = { "Q3_K", 256, 110 },   [12] = { "Q4_K", 256, 144 },   [13] = { "Q5_K", 256, 176 },
	[14] = { "Q6_K", 256, 210 },   [15] = { "Q8_K", 256, 292 },   [16] = { "IQ2_XXS", 256, 66 },
	[17] = { "IQ2_XS", 256, 74 },  [18] = { "IQ3_XXS", 256, 98 }, [19] = { "IQ1_S", 256, 50 },
	[20] = { "IQ4_NL", 32, 18 },   [21] = { "IQ3_S", 256, 110 },  [22] = { "IQ2_S", 256, 82 },
	[23] = { "IQ4_XS", 256, 136 }, [24] = { "I8", 1, 1 },	      [25] = { "I16", 1, 2 },
	[26] = { "I32", 1, 4 },	       [27] = { "I64", 1, 8 },	      [28] = { "F64", 1, 8 },
	[29] = { "IQ1_M", 256, 56 },   [30] = { "BF16", 1, 2 },	      [34] = { "TQ1_0", 256, 54 },
	[35] = { "TQ2_0", 256, 66 },   [39] = { "MXFP4", 32, 17 },    [40] = { "NVFP4", 64, 36 },
	[41] = { "Q1_0", 128, 18 },    [42] = { "Q2_0", 64, 18 },
};

struct header {
	pvg_gguf public;
	GStringChunk *names;
	struct pvg_tensor *tensors;
	uint64_t (*shapes)[MAX_RANK];
};

struct reading {
	struct header *header;
	cursor *in;
	uint64_t alignment;
};

size_t pvg_gguf_block_size(const char *dtype)
{
	for (size_t i = 0; i < G_N_ELEMENTS(tensor_types); i++)
		if (g_strcmp0(tensor_types[i].name, dtype) == 0)
			return tensor_types[i].bytes;
	return 0;
}

const char *pvg_gguf_file_type_name(uint64_t file_type)
{
	static const char *const names[] = {
		"F32",	  "F16",    "Q4_0",	    "Q4_1",   [7] = "Q8_0", "Q5_0",   "Q5_1",
		"Q2_K",	  "Q3_K_S", "Q3_K_M",	    "Q3_K_L", "Q4_K_S",	    "Q4_K_M", "Q5_K_S",
		"Q5_K_M", "Q6_K",   "IQ2_XXS",	    "IQ2_XS", "Q2_K_S",	    "IQ3_XS", "IQ3_XXS",
		"IQ1_S",  "IQ4_NL", "IQ3_S",	    "IQ3_M",  "IQ2_S",	    "IQ2_M",  "IQ4_XS",
		"IQ1_M",  "BF16",   [36] = "TQ1_0", "TQ2_0",  "MXFP4_MOE",  "NVFP4",  "Q1_0",
	};

	return file_type < G_N_ELEMENTS(names) ? names[file_type] : NULL;
}

/* The cursor ends at the header's limit, or at the end of a smaller file. */
static bool fail_short(const struct reading *reading, pvg_error **err)
{
	const uint64_t size = reading->in->file->size;

	if (size > PVG_GGUF_MAX_HEADER)
		return pvg_fail(err, PVG_EINVALID,
				"the GGUF header claims more than the limit of %d bytes",
				PVG_GGUF_MAX_HEADER);
	return pvg_fail(err, PVG_EINVALID,
			"the file is cut short: its %" PRIu64 " bytes end within the GGUF header",
			size);
}

static inline bool read_number(uint64_t *out, struct reading *reading, size_t width,
			       pvg_error **err)
{
	*out = 0;
	if (!cursor_number(out, reading->in, width))
		return fail_short(reading, err);
	if (reading->header->public.big_endian)
		*out = GUINT64_SWAP_LE_BE(*out) >> (64 - 8 * width);
	return true;
}

static bool read_name(const char **out, struct reading *reading, const char *what, pvg_error **err)
{
	uint64_t length;

	if (!read_number(&length, reading, 8, err))
		return false;
	if (length > PVG_GGUF_MAX_NAME)
		return pvg_fail(err, PVG_EINVALID,
				"%s claims %" PRIu64 " bytes, more than the limit of %d", what,
				length, PVG_GGUF_MAX_NAME);
	const char *text = (const char *)cursor_take(reading->in, length);
	if (!text)
		return fail_short(reading, err);
	if (memchr(text, '\0', length))
		return pvg_fail(err, PVG_EINVALID, "%s holds U+0000", what);
	*out = g_string_chunk_insert_len(reading->header->names, text, (gssize)length);
	return true;
}

static bool read_type(uint64_t *out, struct reading *reading, pvg_error **err)
{
	if (!read_number(out, reading, 4, err))
		return false;
	if (*out >= TYPES)
		return pvg_fail(err, PVG_EINVALID, "unknown value type %" PRIu64, *out);
	return true;
}

static bool skip_array(struct reading *reading, unsigned depth, pvg_error **err)
{
	uint64_t type, count, length;

	if (depth == PVG_GGUF_MAX_NESTING)
		return pvg_fail(err, PVG_EINVALID, "arrays nest deeper than the limit of %d",
				PVG_GGUF_MAX_NESTING);
	if (!read_type(&type, reading, err) || !read_number(&count, reading, 8, err))
		return false;
	if (count > cursor_left(reading->in) / (value_widths[type] ? value_widths[type] : 8))
		return fail_short(reading, err);
	if (value_widths[type])
		return cursor_skip(reading->in, count * value_widths[type]);

	reading->header->public.nested_arrays |= type == ARRAY;
	for (uint64_t i = 0; i < count; i++) {
		if (type == ARRAY) {
			if (!skip_array(reading, depth + 1, err))
				return false;
		} else if (!read_number(&length, reading, 8, err)) {
			return false;
		} else if (!cursor_skip(reading->in, length)) {
			return fail_short(reading, err);
		}
	}
	return true;
}

static bool read_string(json_object **out, struct reading *reading, pvg_error **err)
{
	uint64_t length;

	if (!read_number(&length, reading, 8, err))
		return false;
	if (length > cursor_left(reading->in))
		return fail_short(reading, err);
	if (length > PVG_GGUF_MAX_STRING)
		return cursor_skip(reading->in, length);
	const char *bytes = (const char *)cursor_take(reading->in, length);
	if (!bytes)
		return fail_short(reading, err);
	g_autofree char *text = g_utf8_make_valid(bytes, (gssize)length);
	*out = json_object_new_string(text);
	return true;
}

/* JSON has no NaN, so such a value becomes null. */
static json_object *scalar_value(enum value_type type, uint64_t bits)
{
	const union {
		uint32_t bits;
		float value;
	} narrow = { (uint32_t)bits };
	const union {
		uint64_t bits;
		double value;
	} wide = { bits };
	const unsigned unused = 64 - 8 * value_widths[type];

	switch (type) {
	case BOOLEAN:
		return json_object_new_boolean(bits != 0);
	case F32:
		return isfinite(narrow.value) ? json_object_new_double(narrow.value) : NULL;
	case F64:
		return isfinite(wide.value) ? json_object_new_double(wide.value) : NULL;
	case I8:
	case I16:
	case I32:
	case I64:
		return json_object_new_int64((int64_t)(bits << unused) >> unused);
	default:
		return json_object_new_uint64(bits);
	}
}

static bool read_value(json_object **out, struct reading *reading, const char *key, pvg_error **err)
{
	uint64_t type, bits = 0;

	if (!read_type(&type, reading, err))
		return false;
	if (value_widths[type] && !read_number(&bits, reading, value_widths[type], err))
		return false;
	if (g_str_equal(key, "general.alignment")) {
		if (type != U32 || !bits || (bits & (bits - 1)))
			return pvg_fail(err, PVG_EINVALID, "it must be a 32-bit power of two");
		reading->alignment = bits;
	}
	if (type == STRING)
		return read_string(out, reading, err);
	if (type == ARRAY)
		return skip_array(reading, 0, err);
	*out = scalar_value((enum value_type)type, bits);
	return true;
}

static bool read_pairs(struct reading *reading, uint64_t count, pvg_error **err)
{
	json_object *metadata = reading->header->public.metadata;

	for (uint64_t i = 0; i < count; i++) {
		json_object *value = NULL;
		const char *key;

		if (!read_name(&key, reading, "a key", err))
			return false;
		if (json_object_object_get_ex(metadata, key, NULL))
			return pvg_fail(err, PVG_EINVALID, "the key %.300s is repeated", key);
		if (!read_value(&value, reading, key, err))
			return pvg_prefix(err, "key %.300s: ", key);
		pvg_json_set(metadata, key, value);
	}
	return true;
}

static bool find_size(struct pvg_tensor *tensor, uint64_t type_id, pvg_error **err)
{
	const struct tensor_type *type =
		type_id < G_N_ELEMENTS(tensor_types) ? &tensor_types[type_id] : NULL;
	uint64_t elements = 1;
	bool overflow = false;

	for (size_t i = 0; i < tensor->dimensions; i++)
		overflow |= __builtin_mul_overflow(elements, tensor->shape[i], &elements);
	tensor->dtype = UNKNOWN_TYPE;
	if (type && type->name) {
		const uint64_t row = tensor->dimensions ? tensor->shape[0] : 1;

		if (row % type->elements)
			return pvg_fail(err, PVG_EINVALID,
					"a row of %" PRIu64 " is no whole number of %s blocks", row,
					type->name);
		tensor->dtype = type->name;
		overflow |= __builtin_mul_overflow(elements / type->elements, type->bytes,
						   &tensor->size);
	}
	if (overflow)
		return pvg_fail(err, PVG_EINVALID, "its size overflows 64 bits");
	return true;
}

/* The offset counts from the start of the data until place_tensors(). */
static bool read_record(struct pvg_tensor *tensor, uint64_t *shape, struct reading *reading,
			pvg_error **err)
{
	uint64_t rank, type;

	if (!read_number(&rank, reading, 4, err))
		return false;
	if (rank > MAX_RANK)
		return pvg_fail(err, PVG_EINVALID, "it has %" PRIu64 " dimensions; GGUF allows %d",
				rank, MAX_RANK);
	tensor->shape = shape;
	tensor->dimensions = rank;
	for (size_t i = 0; i < rank; i++)
		if (!read_number(&shape[i], reading, 8, err))
			return false;
	if (!read_number(&type, reading, 4, err) || !read_number(&tensor->offset, reading, 8, err))
		return false;
	if (tensor->offset & (reading->alignment - 1))
		return pvg_fail(err, PVG_EINVALID,
				"its offset %" PRIu64 " is not aligned to %" PRIu64, tensor->offset,
				reading->alignment);
	return find_size(tensor, type, err);
}

/* A table small enough for the cache, since sorting the names would cost more than all the rest.
 * The hash is json-c's, whose seed is random: a file could choose names that collide in GLib's. */
static const char *find_repeated_name(const struct pvg_tensor *tensors, size_t count)
{
	struct lh_table *hasher = lh_kchar_table_new(1, NULL);
	const size_t mask = ((size_t)2 << g_bit_storage(count)) - 1;
	g_autofree uint32_t *slots = g_new0(uint32_t, mask + 1); /* an index plus one */
	g_autofree uint32_t *hashes = g_new(uint32_t, count);

	for (size_t i = 0; i < count; i++)
		hashes[i] = (uint32_t)lh_get_hash(hasher, tensors[i].name);
	lh_table_free(hasher);
	for (size_t i = 0; i < count; i++) {
		size_t at = hashes[i] & mask;

		for (; slots[at]; at = (at + 1) & mask)
			if (hashes[slots[at] - 1] == hashes[i] &&
			    g_str_equal(tensors[slots[at] - 1].name, tensors[i].name))
				return tensors[i].name;
		slots[at] = (uint32_t)i + 1;
	}
	return NULL;
}

static bool read_records(struct reading *reading, size_t count, pvg_error **err)
{
	enum { SHORTEST_RECORD = 24 };
	struct header *header = reading->header;

	if (count > cursor_left(reading->in) / SHORTEST_RECORD)
		return fail_short(reading, err);
	header->tensors = g_new0(struct pvg_tensor, count);
	header->shapes = g_malloc_n(count, sizeof *header->shapes);
	for (size_t i = 0; i < count; i++) {
		struct pvg_tensor *tensor = &header->tensors[i];

		tensor->file = reading->in->file;
		if (!read_name(&tensor->name, reading, "a tensor's name", err))
			return false;
		if (!read_record(tensor, header->shapes[i], reading, err))
			return pvg_prefix(err, "tensor %.300s: ", tensor->name);
	}
	header->public.tensors = header->tensors;
	header->public.count = count;
	const char *repeated = find_repeated_name(header->tensors, count);
	if (repeated)
		return pvg_fail(err, PVG_EINVALID, "the tensor name %.300s is repeated", repeated);
	return true;
}

static uint64_t round_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

static bool place_tensors(struct reading *reading, pvg_error **err)
{
	struct pvg_tensor *tensors = reading->header->tensors;
	const size_t count = reading->header->public.count;
	const uint64_t size = reading->in->file->size;
	const uint64_t data = round_up(reading->in->at, reading->alignment);
	uint64_t end = data;

	tensors_order_by_span(tensors, count);
	for (struct pvg_tensor *tensor = tensors; count && tensor < tensors + count; tensor++) {
		uint64_t needed;

		if (__builtin_add_overflow(tensor->offset, data, &tensor->offset) ||
		    __builtin_add_overflow(tensor->offset, tensor->size, &needed))
			needed = UINT64_MAX;
		if (needed > size)
			return pvg_fail(err, PVG_EINVALID,
					"the file is cut short: it has %" PRIu64
					" bytes, but tensor %.300s ends at %" PRIu64,
					size, tensor->name, needed);
		if (tensor->offset < end)
			return pvg_fail(err, PVG_EINVALID, "tensor %.300s overlaps tensor %.300s",
					tensor->name, tensor[-1].name);
		end = needed;
	}
	end = round_up(end, reading->alignment);
	if (size > end && !(count && g_str_equal(tensors[count - 1].dtype, UNKNOWN_TYPE)))
		reading->header->public.trailing = size - end;
	return true;
}

static bool read_header(struct reading *reading, pvg_error **err)
{
	pvg_gguf *result = &reading->header->public;
	uint64_t version, tensors, pairs;

	if (!cursor_left(reading->in))
		return pvg_fail(err, PVG_EINVALID, "the file is empty");
	const size_t known = MIN(cursor_left(reading->in), 4);
	const uint8_t *start = cursor_take(reading->in, known);
	if (start && memcmp(start, "GGUF", known) != 0)
		return pvg_fail(err, PVG_EINVALID, "it is no GGUF file: it lacks the magic `GGUF`");
	start = cursor_peek(reading->in, 4);
	result->big_endian = start && !start[0] && !start[1];
	if (!read_number(&version, reading, 4, err))
		return false;
	result->version = (uint32_t)version;
	if (!version)
		return pvg_fail(err, PVG_EINVALID, "the GGUF version is 0");
	if (version != 2 && version != 3)
		return true;

	if (!read_number(&tensors, reading, 8, err) || !read_number(&pairs, reading, 8, err))
		return false;
	if (tensors > PVG_GGUF_MAX_TENSORS || pairs > PVG_GGUF_MAX_PAIRS)
		return pvg_fail(err, PVG_EINVALID,
				"the GGUF header claims %" PRIu64 " tensors and %" PRIu64
				" keys; the limits are %d and %d",
				tensors, pairs, PVG_GGUF_MAX_TENSORS, PVG_GGUF_MAX_PAIRS);
	return read_pairs(reading, pairs, err) && read_records(reading, tensors, err) &&
	       place_tensors(reading, err);
}

bool pvg_gguf_read(pvg_gguf **out, const pvg_file *file, pvg_error **err)
{
	struct header *header = g_new0(struct header, 1);
	PVG_AUTO(pvg_gguf) result = &header->public;
	PVG_AUTO(pvg_error) fault = NULL;
	g_auto(cursor) in = cursor_of_file(file);
	struct reading reading = { header, &in, DEFAULT_ALIGNMENT };

	in.end = MIN(in.end, PVG_GGUF_MAX_HEADER);
	header->names = g_string_chunk_new(16 << 10);
	result->metadata = json_object_new_object();
	const bool parsed = read_header(&reading, &fault);
	pvg_error_hint(&fault, "copy or download the file again, or convert the model again");
	if (!cursor_finish(&in, parsed, &fault, err))
		return false;
	*out = pvg_steal(&result);
	return true;
}

void pvg_gguf_free(pvg_gguf *self)
{
	struct header *header = (struct header *)self;

	if (!header)
		return;
	json_object_put(self->metadata);
	g_string_chunk_free(header->names);
	g_free(header->tensors);
	g_free(header->shapes);
	g_free(header);
}
