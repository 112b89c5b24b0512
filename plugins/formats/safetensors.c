/* Reads a safetensors header and checks it against the size of its file. */
#include <provgate/formats/safetensors.h>

#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>
#include <provgate/shape.h>

#include <provgate/formats/weights.h>

#define PREFIX_SIZE 8
#define MAX_DIMENSIONS 64 /* as in NumPy */
#define FETCH_AGAIN "copy or download the file again"

struct header {
	pvg_safetensors public;
	char *names; /* one after another; they cannot outgrow the text that they came from */
	GArray *tensors, *extents;
	const struct pvg_tensor **by_offset;
};

static const struct dtype {
	const char *name;
	uint64_t bits;
} dtypes[] = {
	{ "F32", 32 },	  { "BF16", 16 },	{ "F16", 16 },	      { "F4", 4 },
	{ "F6_E2M3", 6 }, { "F6_E3M2", 6 },	{ "BOOL", 8 },	      { "U8", 8 },
	{ "I8", 8 },	  { "F8_E5M2", 8 },	{ "F8_E4M3", 8 },     { "F8_E8M0", 8 },
	{ "I16", 16 },	  { "F8_E4M3FNUZ", 8 }, { "F8_E5M2FNUZ", 8 }, { "U16", 16 },
	{ "I32", 32 },	  { "U32", 32 },	{ "I64", 64 },	      { "U64", 64 },
	{ "F64", 64 },	  { "C64", 64 },
};

/* One tensor's entry while it is read. */
struct entry {
	const struct dtype *dtype;
	GArray *extents; /* of all tensors so far; this one's start at @first */
	size_t first;
	GArray *offsets;
};

static bool read_dtype(struct entry *entry, struct pvg_scanner *scanner, pvg_error **err)
{
	struct pvg_token token;

	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	for (size_t i = 0; token.kind == PVG_TOKEN_STRING && i < G_N_ELEMENTS(dtypes); i++) {
		if (pvg_token_is(&token, dtypes[i].name)) {
			entry->dtype = &dtypes[i];
			return true;
		}
	}
	return pvg_fail(err, PVG_EINVALID, "unknown dtype %.*s", (int)MIN(token.length, 40),
			token.text);
}

static bool read_numbers(GArray *numbers, const char *member, struct pvg_scanner *scanner,
			 pvg_error **err)
{
	const size_t before = numbers->len;
	struct pvg_token token;
	uint64_t number;

	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	for (bool fits = token.kind == PVG_TOKEN_ARRAY; fits;) {
		if (!pvg_scanner_next(&token, scanner, err))
			return false;
		if (token.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (numbers->len - before == MAX_DIMENSIONS)
			return pvg_fail(err, PVG_EINVALID, "%s is longer than the limit of %d",
					member, MAX_DIMENSIONS);
		fits = pvg_token_u64(&number, &token);
		if (fits)
			g_array_append_val(numbers, number);
	}
	return pvg_fail(err, PVG_EINVALID, "%s is not an array of unsigned integers", member);
}

static bool read_members(struct entry *entry, struct pvg_scanner *scanner, pvg_error **err)
{
	enum { DTYPE, SHAPE, OFFSETS };
	static const char *const names[] = { "dtype", "shape", "data_offsets", NULL };
	struct pvg_members members = PVG_MEMBERS_OF(scanner, names, .required = 3, .open = true);
	struct pvg_scanner start = *scanner;

	for (size_t row;;) {
		if (!pvg_members_next(&row, &members, err))
			return false;
		if (row == PVG_MEMBERS_END)
			break;
		GArray *numbers = row == SHAPE ? entry->extents : entry->offsets;
		if (!(row == DTYPE ? read_dtype(entry, scanner, err)
				   : read_numbers(numbers, names[row], scanner, err)))
			return false;
	}
	if (!entry->dtype || entry->offsets->len != 2)
		return pvg_fail(err, PVG_EINVALID,
				"its entry needs a dtype, a shape and two data_offsets");
	/* An unknown member may repeat a key too. Only such an entry pays for a full parse. */
	PVG_AUTO(json_object) whole = NULL;
	return !members.unknown || pvg_scanner_value(&whole, &start, PVG_JSON_BOUNDED, err);
}

static bool check_span(const struct pvg_tensor *tensor, const struct dtype *dtype, pvg_error **err)
{
	uint64_t bits = 1;
	bool overflow = false;

	for (size_t i = 0; i < tensor->dimensions; i++)
		overflow |= __builtin_mul_overflow(bits, tensor->shape[i], &bits);
	overflow |= __builtin_mul_overflow(bits, dtype->bits, &bits);
	if (!overflow && bits % 8 == 0 && bits / 8 == tensor->size)
		return true;
	g_autofree char *shape = pvg_tensor_shape_text(tensor);
	return pvg_fail(err, PVG_EINVALID,
			"the shape %s of %s does not fill its span of %" PRIu64 " bytes", shape,
			dtype->name, tensor->size);
}

/* The tensor's offset counts from the start of the data, and its shape is good only until the
 * next one is read; settle() mends both. */
static bool read_tensor(struct header *header, const char *name, GArray *offsets,
			struct pvg_scanner *scanner, pvg_error **err)
{
	struct entry entry = { .extents = header->extents,
			       .first = header->extents->len,
			       .offsets = g_array_set_size(offsets, 0) };

	if (!read_members(&entry, scanner, err))
		return false;
	uint64_t begin = g_array_index(offsets, uint64_t, 0);
	uint64_t end = g_array_index(offsets, uint64_t, 1);
	if (end < begin)
		return pvg_fail(err, PVG_EINVALID, "its data ends before it begins");
	struct pvg_tensor tensor = {
		.name = name,
		.dtype = entry.dtype->name,
		.shape = &g_array_index(entry.extents, uint64_t, entry.first),
		.dimensions = entry.extents->len - entry.first,
		.offset = begin,
		.size = end - begin,
	};
	g_array_append_val(header->tensors, tensor);
	return check_span(&tensor, entry.dtype, err);
}

/* Unlike a PVG_STRING, it may hold U+0000. */
static bool check_string(json_object *value, pvg_error **err)
{
	return json_object_is_type(value, json_type_string) ||
	       pvg_fail(err, PVG_EINVALID, "must be a string");
}

static bool read_metadata(struct pvg_scanner *scanner, pvg_error **err)
{
	static const struct pvg_field text = { .type = PVG_ANY, .check = check_string };
	static const struct pvg_field shape = { .type = PVG_OBJECT, .each = &text };
	PVG_AUTO(json_object) metadata = NULL;

	if (!pvg_scanner_value(&metadata, scanner, PVG_JSON_BOUNDED, err) ||
	    (metadata && !pvg_shape_check(metadata, &shape, err)))
		return pvg_prefix(err, "__metadata__: ");
	return true;
}

static bool read_entries(struct header *header, const char *text, pvg_error **err)
{
	g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint64_t));
	char *name = header->names;
	struct pvg_scanner scanner;
	struct pvg_token key;
	unsigned metadata = 0;

	pvg_scanner_init(&scanner, text, header->public.header_size);
	if (!pvg_scanner_next(&key, &scanner, err))
		return false;
	if (key.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "it is not a JSON object");
	while (pvg_scanner_next(&key, &scanner, err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return pvg_scanner_finish(&scanner, err);
		if (pvg_token_is(&key, "__metadata__")) {
			if (metadata++)
				return pvg_fail(err, PVG_EINVALID, "__metadata__ is repeated");
			if (!read_metadata(&scanner, err))
				return false;
			continue;
		}
		size_t length = pvg_token_decode(name, &key);
		name[length] = '\0';
		if (strlen(name) != length)
			return pvg_fail(err, PVG_EINVALID, "a tensor's name holds U+0000");
		if (!read_tensor(header, name, offsets, &scanner, err))
			return pvg_prefix(err, "tensor %.300s: ", name);
		name += length + 1;
	}
	return false;
}

static int by_span(const void *left, const void *right)
{
	const struct pvg_tensor *a = left, *b = right;

	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->size > b->size) - (a->size < b->size);
}

static int by_name(const void *left, const void *right)
{
	return strcmp(((const struct pvg_tensor *)left)->name,
		      ((const struct pvg_tensor *)right)->name);
}

static bool check_size(uint64_t size, uint64_t start, uint64_t data, pvg_error **err)
{
	uint64_t needed;

	if (__builtin_add_overflow(start, data, &needed))
		needed = UINT64_MAX;
	if (size == needed)
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "%s: it has %" PRIu64 " bytes, but its header describes %" PRIu64,
		      size < needed ? "the file is cut short"
				    : "trailing bytes follow the last tensor",
		      size, needed);
	return pvg_hint(err, FETCH_AGAIN);
}

static int by_name_of_pointer(const void *left, const void *right)
{
	return by_name(*(const void *const *)left, *(const void *const *)right);
}

/* Writers list tensors as they lay them out, so this seldom has to sort. */
static void order_by_span(struct pvg_tensor *tensors, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (by_span(&tensors[i - 1], &tensors[i]) > 0) {
			qsort(tensors, count, sizeof *tensors, by_span);
			return;
		}
	}
}

/* The tensors come in the order of their spans, which `by_offset` then keeps. */
static void order_by_name(struct header *header)
{
	g_autoptr(GArray) before = header->tensors;
	const struct pvg_tensor *first = (void *)before->data;
	const guint count = before->len;
	g_autofree const struct pvg_tensor **sorted = g_new(const struct pvg_tensor *, count + 1);

	for (guint i = 0; i < count; i++)
		sorted[i] = first + i;
	qsort(sorted, count, sizeof(void *), by_name_of_pointer);
	header->tensors = g_array_sized_new(false, false, sizeof *first, count + 1);
	g_array_set_size(header->tensors, count);
	header->by_offset = g_new(const struct pvg_tensor *, count);
	for (guint i = 0; i < count; i++) {
		struct pvg_tensor *place = &g_array_index(header->tensors, struct pvg_tensor, i);

		*place = *sorted[i];
		header->by_offset[sorted[i] - first] = place;
	}
}

/* Checks that the spans tile the data and that no name repeats, and puts the tensors in order. */
static bool settle(struct header *header, uint64_t size, pvg_error **err)
{
	struct pvg_tensor *tensors = (void *)header->tensors->data;
	const uint64_t *extents = (void *)header->extents->data;
	uint64_t start = PREFIX_SIZE + header->public.header_size, end = 0;
	size_t count = header->tensors->len;

	for (size_t i = 0; i < count; extents += tensors[i++].dimensions)
		tensors[i].shape = extents;
	order_by_span(tensors, count);
	for (size_t i = 0; i < count; i++) {
		if (tensors[i].offset != end)
			return pvg_fail(
				err, PVG_EINVALID,
				"tensor %.300s %s: its data begins at %" PRIu64 ", not at %" PRIu64,
				tensors[i].name,
				tensors[i].offset < end ? "overlaps another" : "follows a gap",
				tensors[i].offset, end);
		end += tensors[i].size;
		tensors[i].offset += start;
	}
	order_by_name(header);
	tensors = (void *)header->tensors->data;
	for (size_t i = 1; i < count; i++)
		if (!by_name(&tensors[i - 1], &tensors[i]))
			return pvg_fail(err, PVG_EINVALID, "the tensor name %.300s is repeated",
					tensors[i].name);
	header->public.tensors = tensors;
	header->public.by_offset = header->by_offset;
	header->public.count = count;
	return check_size(size, start, end, err);
}

static bool read_header_size(uint64_t *out, const pvg_file *file, pvg_error **err)
{
	if (file->size < PREFIX_SIZE && !file->problem && !file->directory)
		return pvg_fail(err, PVG_EINVALID,
				"the file is %s: it has %" PRIu64
				" bytes, but a safetensors file has at least %d",
				file->size ? "cut short" : "empty", file->size, PREFIX_SIZE);
	if (!pvg_weights_check_not_pointer(file, err) ||
	    !pvg_file_read(file, out, PREFIX_SIZE, 0, err))
		return false;
	*out = GUINT64_FROM_LE(*out);
	if (*out > PVG_SAFETENSORS_MAX_HEADER)
		return pvg_fail(err, PVG_EINVALID,
				"the safetensors header claims %" PRIu64
				" bytes, more than the limit of %d",
				*out, PVG_SAFETENSORS_MAX_HEADER);
	if (*out > file->size - PREFIX_SIZE)
		return pvg_fail(err, PVG_EINVALID,
				"the file is cut short: it has %" PRIu64
				" bytes, but its header alone ends at %" PRIu64,
				file->size, PREFIX_SIZE + *out);
	return true;
}

static bool read_header(struct header *header, const pvg_file *file, pvg_error **err)
{
	if (!read_header_size(&header->public.header_size, file, err)) {
		if (err && (*err)->code == PVG_EINVALID && !(*err)->hint)
			pvg_error_hint(err, FETCH_AGAIN);
		return false;
	}
	size_t length = header->public.header_size;
	g_autofree char *text = g_malloc(length + 1);
	header->names = g_malloc(length + 1);
	if (!pvg_file_read(file, text, length, PREFIX_SIZE, err))
		return false;
	if (!read_entries(header, text, err)) {
		if (err)
			(*err)->line = 0; /* a line of a binary file would mislead */
		pvg_error_prefix(err, "invalid safetensors header: ");
		return pvg_hint(err, "save the weights again, or " FETCH_AGAIN);
	}
	return settle(header, file->size, err);
}

bool pvg_safetensors_read(pvg_safetensors **out, const pvg_file *file, pvg_error **err)
{
	struct header *header = g_new0(struct header, 1);
	PVG_AUTO(pvg_safetensors) result = &header->public;

	header->tensors = g_array_sized_new(false, false, sizeof(struct pvg_tensor), 16);
	header->extents = g_array_sized_new(false, false, sizeof(uint64_t), 32);
	if (!read_header(header, file, err))
		return pvg_locate(err, file->path, 0);
	for (size_t i = 0; i < result->count; i++)
		g_array_index(header->tensors, struct pvg_tensor, i).file = file;
	*out = pvg_steal(&result);
	return true;
}

void pvg_safetensors_free(pvg_safetensors *self)
{
	struct header *header = (struct header *)self;

	if (!header)
		return;
	g_array_unref(header->tensors);
	g_array_unref(header->extents);
	g_free(header->by_offset);
	g_free(header->names);
	g_free(header);
}

const struct pvg_tensor *pvg_safetensors_find(const pvg_safetensors *header, const char *name)
{
	const struct pvg_tensor key = { .name = name };

	return bsearch(&key, header->tensors, header->count, sizeof key, by_name);
}

bool pvg_tensor_is_float(const struct pvg_tensor *tensor)
{
	return g_strv_contains(PVG_WORDS("F32", "F16", "BF16"), tensor->dtype);
}

char *pvg_tensor_shape_text(const struct pvg_tensor *tensor)
{
	enum { SHOWN = 16 };
	GString *text = g_string_new("[");

	for (size_t i = 0; i < MIN(tensor->dimensions, SHOWN); i++)
		g_string_append_printf(text, "%s%" PRIu64, i ? ", " : "", tensor->shape[i]);
	g_string_append(text, tensor->dimensions > SHOWN ? ", ...]" : "]");
	return g_string_free(text, false);
}
