/* Reads a safetensors header and checks it against the size of its file. */
#include <provgate/formats/safetensors.h>

#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>
#include <provgate/shape.h>
#include <sys/mman.h>

#include <provgate/formats/weights.h>

#include "tensors.h"

#define PREFIX_SIZE 8
#define MAX_DIMENSIONS 64 /* as in NumPy */
#define FETCH_AGAIN "copy or download the file again"

struct header {
	pvg_safetensors public;
	const pvg_file *file;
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
struct numbers {
	size_t count;
	uint64_t values[MAX_DIMENSIONS];
};

struct entry {
	const struct dtype *dtype;
	struct numbers shape, offsets;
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

static bool read_numbers(struct numbers *numbers, const char *member, struct pvg_scanner *scanner,
			 pvg_error **err)
{
	struct pvg_token token;

	numbers->count = 0;
	if (!pvg_scanner_next(&token, scanner, err))
		return false;
	for (bool fits = token.kind == PVG_TOKEN_ARRAY; fits;) {
		if (!pvg_scanner_next(&token, scanner, err))
			return false;
		if (token.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (numbers->count == MAX_DIMENSIONS)
			return pvg_fail(err, PVG_EINVALID, "%s is longer than the limit of %d",
					member, MAX_DIMENSIONS);
		fits = pvg_token_u64(&numbers->values[numbers->count++], &token);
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
		struct numbers *numbers = row == SHAPE ? &entry->shape : &entry->offsets;
		if (!(row == DTYPE ? read_dtype(entry, scanner, err)
				   : read_numbers(numbers, names[row], scanner, err)))
			return false;
	}
	if (entry->offsets.count != 2)
		return pvg_fail(err, PVG_EINVALID,
				"its entry needs a dtype, a shape and two data_offsets");
	/* An unknown member may repeat a key too. Only such an entry pays for a full parse. */
	PVG_AUTO(json_object) whole = NULL;
	return !members.unknown || pvg_scanner_value(&whole, &start, PVG_JSON_BOUNDED, err);
}

/* The next three take entries as writers spell them, in a third of the scanner's time. Any other
 * spelling, and every fault, is left to read_members(). A NUL follows the text. */

static inline bool take_text(const char **at, const char *text)
{
	const char *next = *at;

#pragma GCC unroll 16
	for (size_t i = 0; i < strlen(text); i++)
		if (*next++ != text[i])
			return false;
	*at = next + (*next == ' ' && strchr(":,", next[-1]));
	return true;
}

static inline bool take_numbers(struct numbers *numbers, const char **at)
{
	enum { SAFE_DIGITS = 19 };

	if (!take_text(at, "["))
		return false;
	numbers->count = 0;
	do {
		const char *first = *at, *next = first;
		uint64_t value = 0;

		for (; *next >= '0' && *next <= '9'; next++)
			value = value * 10 + (uint64_t)(*next - '0');
		if (next == first || next - first > SAFE_DIGITS ||
		    (*first == '0' && next - first > 1))
			return false;
		numbers->values[numbers->count++] = value;
		*at = next;
	} while (numbers->count < MAX_DIMENSIONS && take_text(at, ","));
	return take_text(at, "]");
}

/* Only if the dtype is that of the entry before, which @entry still has. */
static bool take_usual_entry(struct entry *entry, struct pvg_scanner *scanner)
{
	struct pvg_scanner inside = *scanner;

	if (!entry->dtype || !pvg_scanner_take(&inside, PVG_TOKEN_OBJECT))
		return false;
	const char *at = inside.at;
	if (!take_text(&at, "\"dtype\":") || !take_text(&at, "\""))
		return false;
	for (const char *letter = entry->dtype->name; *letter; letter++)
		if (*at++ != *letter)
			return false;
	if (!take_text(&at, "\",") || !take_text(&at, "\"shape\":") ||
	    !take_numbers(&entry->shape, &at) || !take_text(&at, ",") ||
	    !take_text(&at, "\"data_offsets\":") || !take_numbers(&entry->offsets, &at))
		return false;
	inside.at = at;
	if (entry->offsets.count != 2 || !pvg_scanner_take(&inside, PVG_TOKEN_OBJECT_END))
		return false;
	*scanner = inside;
	return true;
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
static bool read_tensor(struct header *header, const char *name, struct entry *entry,
			struct pvg_scanner *scanner, pvg_error **err)
{
	if (!take_usual_entry(entry, scanner) && !read_members(entry, scanner, err))
		return false;
	const uint64_t begin = entry->offsets.values[0], end = entry->offsets.values[1];
	if (end < begin)
		return pvg_fail(err, PVG_EINVALID, "its data ends before it begins");
	const struct pvg_tensor tensor = {
		.name = name,
		.dtype = entry->dtype->name,
		.shape = entry->shape.values,
		.dimensions = entry->shape.count,
		.offset = begin,
		.size = end - begin,
		.file = header->file,
	};
	g_array_append_vals(header->extents, tensor.shape, (guint)tensor.dimensions);
	g_array_append_val(header->tensors, tensor);
	return check_span(&tensor, entry->dtype, err);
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
	struct entry entry = { 0 };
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
		if (!read_tensor(header, name, &entry, &scanner, err))
			return pvg_prefix(err, "tensor %.300s: ", name);
		name += length + 1;
	}
	return false;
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

/* The tensors come in the order of their spans, which `by_offset` then keeps. The library's own
 * writer lays them out by name within each dtype, so this too seldom has to sort. */
static bool order_by_name(struct header *header, pvg_error **err)
{
	struct pvg_tensor *tensors = (void *)header->tensors->data;
	const size_t count = header->tensors->len;
	const struct pvg_tensor **places = header->by_offset =
		g_new(const struct pvg_tensor *, count);
	size_t ascending = 1;

	for (size_t i = 0; i < count; i++)
		places[i] = tensors + i;
	while (ascending < count && by_name(&tensors[ascending - 1], &tensors[ascending]) < 0)
		ascending++;
	if (ascending >= count)
		return true;

	g_autofree const struct pvg_tensor **sorted = g_memdup2(places, count * sizeof(void *));
	qsort(sorted, count, sizeof(void *), by_name_of_pointer);
	for (size_t i = 0; i < count; i++) {
		if (i && !by_name(sorted[i - 1], sorted[i]))
			return pvg_fail(err, PVG_EINVALID, "the tensor name %.300s is repeated",
					sorted[i]->name);
		places[sorted[i] - tensors] = tensors + i;
	}
	/* Moves each cycle of the permutation round, so that no second array is needed. */
	for (size_t start = 0; start < count; start++) {
		const struct pvg_tensor first = tensors[start];

		for (size_t to = start; sorted[to];) {
			const size_t from = (size_t)(pvg_steal(&sorted[to]) - tensors);

			tensors[to] = from == start ? first : tensors[from];
			to = from;
		}
	}
	return true;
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
	tensors_order_by_span(tensors, count);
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
	if (!order_by_name(header, err))
		return false;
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

/* Faulting in the megabytes of a large header page by page takes as long as reading it. */
static char *allocate(size_t size)
{
	enum { HUGE_PAGE = 2 << 20 };
	char *memory = g_malloc(size);
	const size_t lead = -(uintptr_t)memory % HUGE_PAGE;

	if (size >= lead + HUGE_PAGE)
		madvise(memory + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
	return memory;
}

static bool read_header(struct header *header, const pvg_file *file, pvg_error **err)
{
	if (!read_header_size(&header->public.header_size, file, err)) {
		if (err && (*err)->code == PVG_EINVALID && !(*err)->hint)
			pvg_error_hint(err, FETCH_AGAIN);
		return false;
	}
	size_t length = header->public.header_size;
	g_autofree char *text = allocate(length + 1);
	header->names = allocate(length + 1);
	text[length] = '\0';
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

	header->file = file;
	header->tensors = g_array_sized_new(false, false, sizeof(struct pvg_tensor), 16);
	header->extents = g_array_sized_new(false, false, sizeof(uint64_t), 32);
	if (!read_header(header, file, err))
		return pvg_locate(err, file->path, 0);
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
