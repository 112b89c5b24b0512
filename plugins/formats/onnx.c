/* Walks the protobuf messages of an ONNX model that can lead to a tensor. */
#include <inttypes.h>
#include <provgate/formats/onnx.h>

#include "cursor.h"

#define MAX_NAME 1024 /* the rest of a longer name is dropped */

enum wire_type { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 };
enum message { MODEL, GRAPH, FUNCTION, NODE, ATTRIBUTE, SPARSE, TENSOR };

/* The numbers of fields, from onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { DIMS = 1, DATA_TYPE = 2, NAME = 8, RAW_DATA = 9, EXTERNAL_DATA = 13, DATA_LOCATION = 14 };
enum { FLOAT_DATA = 4, DOUBLE_DATA = 10 }; /* packed, they lie as raw data does */
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

static const struct child {
	enum message parent;
	uint64_t field;
	enum message message;
} children[] = {
	{ MODEL, MODEL_GRAPH, GRAPH }, { MODEL, 25, FUNCTION },	 { GRAPH, 1, NODE },
	{ GRAPH, 5, TENSOR },	       { GRAPH, 15, SPARSE },	 { FUNCTION, 7, NODE },
	{ NODE, 5, ATTRIBUTE },	       { ATTRIBUTE, 5, TENSOR }, { ATTRIBUTE, 10, TENSOR },
	{ ATTRIBUTE, 6, GRAPH },       { ATTRIBUTE, 11, GRAPH }, { ATTRIBUTE, 22, SPARSE },
	{ ATTRIBUTE, 23, SPARSE },     { SPARSE, 1, TENSOR },	 { SPARSE, 2, TENSOR },
};

static const struct data_type {
	const char *name;
	uint64_t bits;
} data_types[] = {
	{ "unknown", 0 },     { "F32", 32 },	{ "U8", 8 },	      { "I8", 8 },
	{ "U16", 16 },	      { "I16", 16 },	{ "I32", 32 },	      { "I64", 64 },
	{ "STRING", 0 },      { "BOOL", 8 },	{ "F16", 16 },	      { "F64", 64 },
	{ "U32", 32 },	      { "U64", 64 },	{ "C64", 64 },	      { "C128", 128 },
	{ "BF16", 16 },	      { "F8_E4M3", 8 }, { "F8_E4M3FNUZ", 8 }, { "F8_E5M2", 8 },
	{ "F8_E5M2FNUZ", 8 }, { "U4", 4 },	{ "I4", 4 },	      { "F4", 4 },
	{ "F8_E8M0", 8 },
};

struct model {
	pvg_onnx public;
	GArray *tensors, *extents;
	GStringChunk *texts;
};

struct reading {
	struct model *model;
	cursor *in; /* it ends where the present message does */
	bool has_graph, has_opset;
};

struct field {
	uint64_t number, wire_type;
	uint64_t value; /* a varint, or the length of the bytes at which the cursor stands */
};

/* One tensor while it is read. Its texts are kept only if it is. */
struct draft {
	uint64_t shape[PVG_ONNX_MAX_RANK], type;
	size_t rank;
	char name[MAX_NAME + 1], location[PVG_ONNX_MAX_LOCATION + 1];
	uint64_t raw_offset, raw_size, list_offset, list_size, offset, length;
	bool external, has_length;
};

static bool fail_overrun(const cursor *in, pvg_error **err)
{
	if (in->end == in->file->size)
		return pvg_fail(err, PVG_EINVALID,
				"the file is cut short, or is no ONNX model: a field at offset "
				"%" PRIu64 " runs past its %" PRIu64 " bytes",
				in->at, in->end);
	return pvg_fail(err, PVG_EINVALID,
			"invalid ONNX model: a field at offset %" PRIu64 " overruns its message",
			in->at);
}

static bool read_varint(uint64_t *out, cursor *in, pvg_error **err)
{
	*out = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		const uint8_t *byte = cursor_take(in, 1);

		if (!byte)
			return fail_overrun(in, err);
		*out |= (uint64_t)(*byte & 0x7f) << shift;
		if (*byte < 0x80)
			return true;
	}
	return pvg_fail(err, PVG_EINVALID,
			"invalid ONNX model: the number before offset %" PRIu64 " is too long",
			in->at);
}

/* Passes over all of the field but the content of BYTES. */
static bool read_field(struct field *out, cursor *in, pvg_error **err)
{
	const uint64_t start = in->at;
	uint64_t tag;

	if (!read_varint(&tag, in, err))
		return false;
	*out = (struct field){ tag >> 3, tag & 7 };
	const bool fixed = out->wire_type == FIXED_64 || out->wire_type == FIXED_32;
	if (!out->number || tag > UINT32_MAX ||
	    !(fixed || out->wire_type == VARINT || out->wire_type == BYTES))
		return pvg_fail(err, PVG_EINVALID,
				"invalid ONNX model: no field starts at offset %" PRIu64, start);
	if (fixed)
		return cursor_skip(in, out->wire_type == FIXED_64 ? 8 : 4) || fail_overrun(in, err);
	if (!read_varint(&out->value, in, err))
		return false;
	if (out->wire_type == BYTES && out->value > cursor_left(in))
		return fail_overrun(in, err);
	return true;
}

/* What is done with a field. For BYTES, the cursor spans just their content. */
typedef bool field_reader(struct reading *reading, const struct field *field, void *data,
			  pvg_error **err);

static bool read_fields(struct reading *reading, field_reader *read, void *data, pvg_error **err)
{
	cursor *in = reading->in;
	const uint64_t end = in->end;
	struct field field;

	while (cursor_left(in)) {
		if (!read_field(&field, in, err))
			return false;
		const uint64_t next = in->at + (field.wire_type == BYTES ? field.value : 0);
		in->end = next;
		if (!read(reading, &field, data, err))
			return false;
		in->at = next;
		in->end = end;
	}
	return true;
}

/* Copies the content of a field, cut to @most bytes. */
static void copy_text(char *out, cursor *in, size_t most)
{
	const size_t length = MIN(cursor_left(in), most);
	const uint8_t *bytes = cursor_take(in, length);

	if (bytes)
		memcpy(out, bytes, length);
	out[bytes ? length : 0] = '\0';
}

struct entry {
	char key[16], value[PVG_ONNX_MAX_LOCATION + 1];
};

static bool read_entry_field(struct reading *reading, const struct field *field, void *data,
			     pvg_error **err)
{
	struct entry *entry = data;

	if (field->wire_type == BYTES && field->number == ENTRY_KEY)
		copy_text(entry->key, reading->in, sizeof entry->key - 1);
	if (field->wire_type != BYTES || field->number != ENTRY_VALUE)
		return true;
	if (field->value > PVG_ONNX_MAX_LOCATION)
		return pvg_fail(err, PVG_EINVALID,
				"an entry of external data is longer than the limit of %d bytes",
				PVG_ONNX_MAX_LOCATION);
	copy_text(entry->value, reading->in, PVG_ONNX_MAX_LOCATION);
	return true;
}

static bool read_entry(struct reading *reading, struct draft *draft, pvg_error **err)
{
	struct entry entry;

	entry.key[0] = entry.value[0] = '\0';
	if (!read_fields(reading, read_entry_field, &entry, err))
		return false;
	if (g_str_equal(entry.key, "location"))
		g_strlcpy(draft->location, entry.value, sizeof draft->location);
	const bool is_length = g_str_equal(entry.key, "length");
	if (!is_length && !g_str_equal(entry.key, "offset"))
		return true;
	draft->has_length |= is_length;
	if (!g_ascii_string_to_unsigned(entry.value, 10, 0, INT64_MAX,
					is_length ? &draft->length : &draft->offset, NULL))
		return pvg_fail(err, PVG_EINVALID,
				"the %s of a tensor's external data is `%.40s`, not a number",
				entry.key, entry.value);
	return true;
}

static bool add_dimension(struct draft *draft, uint64_t extent, pvg_error **err)
{
	if (draft->rank == PVG_ONNX_MAX_RANK)
		return pvg_fail(err, PVG_EINVALID,
				"a tensor has more dimensions than the limit of %d",
				PVG_ONNX_MAX_RANK);
	draft->shape[draft->rank++] = extent;
	return true;
}

static bool read_tensor_field(struct reading *reading, const struct field *field, void *data,
			      pvg_error **err)
{
	struct draft *draft = data;
	cursor *in = reading->in;

	if (field->wire_type == VARINT) {
		if (field->number == DATA_TYPE)
			draft->type = field->value;
		if (field->number == DATA_LOCATION)
			draft->external = field->value == 1;
		return field->number != DIMS || add_dimension(draft, field->value, err);
	}
	if (field->wire_type != BYTES)
		return true;
	switch (field->number) {
	case DIMS:
		for (uint64_t extent; cursor_left(in);)
			if (!read_varint(&extent, in, err) || !add_dimension(draft, extent, err))
				return false;
		return true;
	case NAME:
		copy_text(draft->name, in, MAX_NAME);
		return true;
	case RAW_DATA:
		draft->raw_offset = in->at;
		draft->raw_size = field->value;
		return true;
	case FLOAT_DATA:
	case DOUBLE_DATA:
		draft->list_offset = in->at;
		draft->list_size = field->value;
		return true;
	case EXTERNAL_DATA:
		return read_entry(reading, draft, err);
	default:
		return true;
	}
}

/* The bytes that the shape needs; 0 if that is not known. */
static uint64_t size_by_shape(const struct draft *draft, const struct data_type *type)
{
	uint64_t bits = type->bits;

	for (size_t i = 0; i < draft->rank; i++)
		if (__builtin_mul_overflow(bits, draft->shape[i], &bits))
			return 0;
	return bits / 8 + (bits % 8 != 0);
}

/* The shape is set once all are read, since their array moves as it grows. */
static bool read_tensor(struct reading *reading, bool initializer, pvg_error **err)
{
	struct model *model = reading->model;
	struct draft draft;

	draft.type = draft.rank = draft.raw_offset = draft.raw_size = draft.offset = 0;
	draft.list_offset = draft.list_size = 0;
	draft.name[0] = draft.location[0] = '\0';
	draft.external = draft.has_length = false;
	if (!read_fields(reading, read_tensor_field, &draft, err))
		return false;
	if (!initializer && !draft.external)
		return true;
	if (model->tensors->len == PVG_ONNX_MAX_TENSORS)
		return pvg_fail(err, PVG_EINVALID, "it has more tensors than the limit of %d",
				PVG_ONNX_MAX_TENSORS);

	const struct data_type *type =
		&data_types[draft.type < G_N_ELEMENTS(data_types) ? draft.type : 0];
	const uint64_t needed = size_by_shape(&draft, type);
	/* A list may come in several runs, of which only the last is known here. */
	if (!draft.raw_size && draft.list_size == needed) {
		draft.raw_offset = draft.list_offset;
		draft.raw_size = draft.list_size;
	}
	struct pvg_onnx_tensor kept = {
		.tensor = { .name = g_string_chunk_insert(model->texts, draft.name),
			    .dtype = type->name,
			    .dimensions = draft.rank,
			    .offset = draft.external ? draft.offset : draft.raw_offset,
			    .size = draft.raw_size,
			    .file = draft.external ? NULL : reading->in->file },
		.initializer = initializer,
	};
	if (draft.external) {
		kept.location = g_string_chunk_insert(model->texts, draft.location);
		kept.tensor.size = draft.has_length && draft.length ? draft.length : needed;
	}
	if (kept.tensor.size && kept.tensor.size < needed)
		return pvg_fail(err, PVG_EINVALID,
				"tensor %.300s has %" PRIu64 " bytes, but its shape needs %" PRIu64,
				draft.name, kept.tensor.size, needed);
	g_array_append_val(model->tensors, kept);
	g_array_append_vals(model->extents, draft.shape, draft.rank);
	return true;
}

struct place {
	enum message message;
	unsigned depth;
};

static bool read_child(struct reading *reading, const struct field *field, void *data,
		       pvg_error **err)
{
	const struct place *place = data;

	if (place->message == MODEL && field->wire_type == VARINT &&
	    field->number == MODEL_IR_VERSION)
		reading->model->public.ir_version = field->value;
	if (field->wire_type != BYTES)
		return true;
	reading->has_graph |= place->message == MODEL && field->number == MODEL_GRAPH;
	reading->has_opset |= place->message == MODEL && field->number == MODEL_OPSET;
	for (size_t i = 0; i < G_N_ELEMENTS(children); i++) {
		if (children[i].parent != place->message || children[i].field != field->number)
			continue;
		if (place->depth == PVG_ONNX_MAX_DEPTH)
			return pvg_fail(err, PVG_EINVALID,
					"its messages nest deeper than the limit of %d",
					PVG_ONNX_MAX_DEPTH);
		if (children[i].message == TENSOR)
			return read_tensor(reading, place->message == GRAPH, err);
		return read_fields(reading, read_child,
				   &(struct place){ children[i].message, place->depth + 1 }, err);
	}
	return true;
}

static bool read_model(struct model *model, cursor *in, pvg_error **err)
{
	struct reading reading = { model, in };

	if (!cursor_left(in))
		return pvg_fail(err, PVG_EINVALID, "the file is empty");
	if (cursor_left(in) > PVG_ONNX_MAX_FILE)
		return pvg_fail(err, PVG_EINVALID,
				"it is larger than protobuf's limit of 2 GiB, so its weights must "
				"be external data");
	if (!read_fields(&reading, read_child, &(struct place){ MODEL }, err))
		return false;
	/* A file that is cut between two fields still parses. */
	if (!reading.has_graph || (model->public.ir_version >= 3 && !reading.has_opset))
		return pvg_fail(err, PVG_EINVALID,
				"the file is cut short, or is no ONNX model: it has no %s",
				reading.has_graph ? "opset" : "graph");

	struct pvg_onnx_tensor *tensors = (void *)model->tensors->data;
	const uint64_t *extents = (void *)model->extents->data;
	for (size_t i = 0; i < model->tensors->len; extents += tensors[i++].tensor.dimensions)
		tensors[i].tensor.shape = extents;
	model->public.tensors = tensors;
	model->public.count = model->tensors->len;
	return true;
}

bool pvg_onnx_read(pvg_onnx **out, const pvg_file *file, pvg_error **err)
{
	struct model *model = g_new0(struct model, 1);
	PVG_AUTO(pvg_onnx) result = &model->public;
	PVG_AUTO(pvg_error) fault = NULL;
	g_auto(cursor) in = cursor_of_file(file);

	model->tensors = g_array_new(false, false, sizeof(struct pvg_onnx_tensor));
	model->extents = g_array_sized_new(false, false, sizeof(uint64_t), 32);
	model->texts = g_string_chunk_new(16 << 10);
	const bool parsed = read_model(model, &in, &fault);
	pvg_error_hint(&fault, "copy or download the file again, or export the model again");
	if (!cursor_finish(&in, parsed, &fault, err))
		return false;
	*out = pvg_steal(&result);
	return true;
}

void pvg_onnx_free(pvg_onnx *self)
{
	struct model *model = (struct model *)self;

	if (!model)
		return;
	g_array_unref(model->tensors);
	g_array_unref(model->extents);
	g_string_chunk_free(model->texts);
	g_free(model);
}
