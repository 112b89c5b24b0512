/* Looks for pickles in the containers that loaders open. */
#include <provgate/formats/pickle.h>
#include <provgate/formats/weights.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/shape.h>

#include "pickle-walk.h"
#include "zip.h"

#define MAX_NESTING 3 /* as in a gzip of a tar of torch's zips */
#define ZIP_BATCH 256
#define TAR_BLOCK 512
#define TAR_MAGIC_AT 257
#define NUMPY_MAGIC "\x93NUMPY"
#define NUMPY_MAX_HEADER (1 << 20)
#define OLD_TORCH_MAGIC "\x8a\x0a\x6c\xfc\x9c\x46" /* after the protocol header */
#define OLD_TORCH_PICKLES 5
#define OLD_JOBLIB_HEADER 21 /* `ZF` and a length in text */
/* Most compressed data shows in its first bytes that it is no pickle. */
#define FIRST_INFLATED 4096
#define KERAS_SEARCHED (4 << 20)

struct found {
	pvg_pickle public;
	GTree *imports;
};

struct search {
	pvg_context *context;
	struct pickle_walks walks;
	const char *format; /* NULL until a pickle is found */
	uint64_t members, inflated;
	bool cut_short;
	pvg_error *error; /* of the operation that decompresses */
};

static bool has_at(cursor *in, size_t offset, const char *magic, size_t length)
{
	const uint8_t *bytes = cursor_peek(in, offset + length);

	return bytes && !memcmp(bytes + offset, magic, length);
}
#define STARTS_WITH(in, magic) has_at(in, 0, magic, sizeof(magic) - 1)

static bool is_tar(cursor *in)
{
	return has_at(in, TAR_MAGIC_AT, "ustar", 5);
}

/* The `codec` of archive.decompress for the bytes at the cursor, or NULL. */
static const char *codec_of(cursor *in)
{
	const uint8_t *start = cursor_peek(in, 2);

	if (start && start[0] == 0x78 && (start[0] << 8 | start[1]) % 31 == 0)
		return "zlib";
	if (STARTS_WITH(in, "\x1f\x8b") || STARTS_WITH(in, "BZh") ||
	    STARTS_WITH(in, "\xfd"
			    "7zXZ") ||
	    STARTS_WITH(in, "\x5d\0\0") || STARTS_WITH(in, "\x04\x22\x4d\x18"))
		return "auto";
	return NULL;
}

static bool read_cursor(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	cursor *in = data;
	const size_t length = MIN(capacity, cursor_left(in));
	const uint8_t *bytes = cursor_take(in, length);

	/* A failed read stays in the cursor, and is reported when the search ends. */
	*got = bytes ? length : 0;
	if (*got)
		memcpy(buffer, bytes, length);
	return true;
}

static bool append_bytes(void *data, const void *bytes, size_t length, pvg_error **err)
{
	g_byte_array_append(data, bytes, (guint)length);
	return true;
}

/* Up to @most bytes of what the cursor's bytes decompress to. The cursor stays where it is. */
static GByteArray *decompress(struct search *search, cursor *in, const char *codec, size_t most)
{
	GByteArray *bytes = g_byte_array_new();
	PVG_AUTO(json_object) input = json_object_new_object();
	struct pvg_call call = { .size = sizeof call,
				 .context = search->context,
				 .input = input,
				 .in = &(struct pvg_stream){ read_cursor, in },
				 .out = &(struct pvg_sink){ append_bytes, bytes } };
	const uint64_t start = in->at;

	pvg_json_set_string(input, "codec", codec);
	pvg_json_set_u64(input, "max_bytes", most);
	if (!search->error && pvg_operation_run(&call, "archive.decompress", &search->error))
		json_object_put(call.output);
	in->at = start;
	return bytes;
}

/* The first format stands, since a container names itself before it looks inside. */
static void note(struct search *search, const char *format)
{
	if (!search->format)
		search->format = format;
}

static void note_unread(struct search *search, const char *format)
{
	note(search, format);
	search->walks.incomplete = true;
}

/* Bytes that may be only the start of something. */
struct piece {
	cursor *in;
	uint64_t beyond;
	unsigned nesting;
	bool expected; /* its name says that it is a pickle */
};

static void search_piece(struct search *search, struct piece piece);

static void search_pickles(struct search *search, struct piece piece)
{
	const bool old_torch = has_at(piece.in, 2, OLD_TORCH_MAGIC, strlen(OLD_TORCH_MAGIC));
	const bool header = pickle_has_header(piece.in);
	enum pickle_verdict verdict =
		pickle_walk(&search->walks, piece.in, piece.beyond, piece.expected);

	/* Without a header it may be any text: the `T` of "The" starts a string of a gigabyte. */
	if (verdict == PICKLE_UNDECIDED && header && piece.in->end >= PVG_PICKLE_MAX_INFLATED)
		note_unread(search, "pickle");
	if (verdict < PICKLE_PARTIAL)
		return;
	note(search, old_torch ? "torch" : "pickle");
	/* A program may load one pickle after another from a stream. In torch's, raw
	 * data follows. */
	for (unsigned count = 1; verdict == PICKLE_WHOLE && pickle_has_header(piece.in); count++) {
		if (old_torch && count == OLD_TORCH_PICKLES)
			break;
		verdict = pickle_walk(&search->walks, piece.in, piece.beyond, true);
	}
}

/* Whether the header that the cursor starts with gives an array of Python objects. The cursor
 * then stands at its pickle. */
static bool take_object_header(cursor *in)
{
	uint64_t version, length;

	if (!cursor_skip(in, strlen(NUMPY_MAGIC)) || !cursor_number(&version, in, 2) ||
	    !cursor_number(&length, in, (version & 0xff) == 1 ? 2 : 4))
		return false;
	if (length > NUMPY_MAX_HEADER)
		return true;
	const char *header = (const char *)cursor_take(in, length);
	if (!header)
		return false;
	/* A type follows a colon or a comma, and a field's name an opening bracket. */
	g_autofree char *text = g_strndup(header, length);
	for (const char *at = text; (at = strpbrk(at, ":,")); at++) {
		const char *type = at + 1 + strspn(at + 1, " \t\r\n");

		if (*type != '\'' && *type != '"')
			continue;
		type += 1 + strspn(type + 1, "|<>=");
		if ((*type == 'O' && type[1] && strchr("'\"48", type[1])) ||
		    g_str_has_prefix(type, "object"))
			return true;
	}
	return false;
}

static void search_numpy(struct search *search, struct piece piece)
{
	if (!take_object_header(piece.in))
		return;
	note(search, "numpy");
	pickle_walk(&search->walks, piece.in, piece.beyond, true);
}

static void search_compressed(struct search *search, struct piece piece, const char *codec)
{
	g_autoptr(GByteArray) bytes = decompress(search, piece.in, codec, FIRST_INFLATED);
	uint64_t beyond = bytes->len == FIRST_INFLATED ? UINT32_MAX : 0;

	if (!piece.expected && !pvg_pickle_may_start(bytes->data, bytes->len, bytes->len + beyond))
		return;
	if (beyond) {
		if (search->inflated >= 4 * PVG_PICKLE_MAX_INFLATED) {
			note_unread(search, "archive");
			return;
		}
		g_byte_array_unref(bytes);
		bytes = decompress(search, piece.in, codec, PVG_PICKLE_MAX_INFLATED);
		search->inflated += bytes->len;
		beyond = bytes->len == PVG_PICKLE_MAX_INFLATED ? UINT32_MAX : 0;
	}
	g_auto(cursor) inner = cursor_of_bytes(bytes->data, bytes->len);
	search_piece(search, (struct piece){ &inner, beyond, piece.nesting + 1, piece.expected });
}

static bool count_member(struct search *search)
{
	if (++search->members <= PVG_PICKLE_MAX_MEMBERS)
		return true;
	note_unread(search, "archive");
	return false;
}

static void search_zip_member(struct search *search, struct piece piece, struct zip *zip,
			      const struct zip_member *member)
{
	const bool named = g_str_has_suffix(member->name, ".pkl");

	if (!named && !g_str_has_suffix(member->name, ".npy") &&
	    !pvg_weights_is_pickle(member->name))
		return;
	if (g_str_equal(basename(member->name), "constants.pkl"))
		search->format = "torchscript";
	if (named)
		note(search, g_str_equal(basename(member->name), "data.pkl") ? "torch" : "archive");
	piece.beyond = 0;
	piece.expected = named;
	if (!zip_enter(zip, member, piece.in)) {
		search->walks.incomplete = true;
	} else if (zip_overlaps(zip) ||
		   (member->method != ZIP_DEFLATED && member->method != ZIP_STORED)) {
		note_unread(search, "archive");
	} else if (member->method == ZIP_DEFLATED) {
		search_compressed(search, piece, "deflate");
	} else {
		piece.nesting++;
		search_piece(search, piece);
	}
}

/* In batches, or the cursor would go from the directory to a member and back, with a read each. */
static void search_zip_directory(struct search *search, struct piece piece, struct zip *zip)
{
	g_autofree struct zip_member *members = g_new(struct zip_member, ZIP_BATCH);

	for (size_t count = ZIP_BATCH; count == ZIP_BATCH;) {
		for (count = 0; count < ZIP_BATCH; count++)
			if (!zip_next(&members[count], zip, piece.in) || !count_member(search))
				break;
		for (size_t i = 0; i < count; i++)
			search_zip_member(search, piece, zip, &members[i]);
	}
}

static void search_zip(struct search *search, struct piece piece)
{
	struct zip_member member;
	struct zip zip;

	if (zip_open(&zip, piece.in)) {
		search_zip_directory(search, piece, &zip);
	} else if (zip_first(&member, &zip, piece.in)) {
		search_zip_member(search, piece, &zip, &member);
		search->walks.incomplete = true;
		search->cut_short |=
			!piece.nesting && g_str_equal(basename(member.name), "data.pkl");
	}
}

static void search_tar(struct search *search, struct piece piece)
{
	enum { NAME_SIZE = 100, SIZE_AT = 124, SIZE_DIGITS = 12 };
	cursor *in = piece.in;
	const uint64_t end = in->end;

	for (const char *header;
	     is_tar(in) && (header = (const char *)cursor_take(in, TAR_BLOCK));) {
		g_autofree char *name = g_strndup(header, NAME_SIZE);
		g_autofree char *digits = g_strndup(header + SIZE_AT, SIZE_DIGITS);
		uint64_t size = g_ascii_strtoull(digits, NULL, 8);
		if (header[SIZE_AT] & 0x80) /* base 256, for 8 GiB and more */
			size = GUINT64_SWAP_LE_BE(
				little_endian((const uint8_t *)header + SIZE_AT + 4, 8));
		const uint64_t held = MIN(size, cursor_left(in)), start = in->at;
		const bool torch =
			g_strv_contains(PVG_WORDS("pickle", "tensors", "storages"), name);

		if (!count_member(search))
			return;
		if (torch || pvg_weights_is_pickle(name) || g_str_has_suffix(name, ".npy")) {
			in->end = start + held;
			search_piece(search, (struct piece){ in, size - held, piece.nesting + 1 });
			if (torch && search->format)
				search->format = "torch";
			/* `tensors` and `storages` have raw data between their pickles. */
			search->walks.incomplete |= torch;
		}
		in->end = end;
		in->at = MIN(start + (held + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK, end);
	}
	search->walks.incomplete |= piece.beyond != 0;
}

static void search_piece(struct search *search, struct piece piece)
{
	cursor *in = piece.in;
	const uint64_t start = in->at;

	if (STARTS_WITH(in, NUMPY_MAGIC)) {
		search_numpy(search, piece);
		return;
	}
	/* Python would load such bytes as a pickle, whatever else they look like. */
	const char *before = search->format;
	search_pickles(search, piece);
	if (search->format != before || piece.expected || piece.nesting >= MAX_NESTING)
		return;

	in->at = start;
	if (STARTS_WITH(in, "ZF0x"))
		cursor_skip(in, OLD_JOBLIB_HEADER + has_at(in, OLD_JOBLIB_HEADER, " ", 1));
	const char *codec = codec_of(in);
	if (STARTS_WITH(in, ZIP_MAGIC))
		search_zip(search, piece);
	else if (is_tar(in))
		search_tar(search, piece);
	else if (codec)
		search_compressed(search, piece, codec);
}

bool pvg_pickle_may_start(const void *bytes, size_t length, uint64_t size)
{
	g_auto(cursor) in = cursor_of_bytes(bytes, length);
	struct pickle_walks walks = { 0 };

	if (length < MIN(size, TAR_BLOCK))
		return true;
	if (STARTS_WITH(&in, NUMPY_MAGIC)) {
		const uint8_t *start = bytes;
		const bool whole = length >= 12 && 12 + little_endian(start + 8, 2) <= length &&
				   (start[6] == 1 || !little_endian(start + 10, 2));
		return !whole || take_object_header(&in);
	}
	if (STARTS_WITH(&in, ZIP_MAGIC) || STARTS_WITH(&in, "ZF0x") || is_tar(&in) || codec_of(&in))
		return true;
	return pickle_walk(&walks, &in, size - length, false) != PICKLE_NONE;
}

/* What torch 2.13 allows with weights_only=True. */
static bool is_allowed(const char *name)
{
	static const char pattern[] =
		"^(collections\\.(OrderedDict|Counter)|_codecs\\.encode|"
		"(builtins|__builtin__)\\.(set|bytearray|complex)|"
		"torch\\.(Size|Tensor|device|nn\\.parameter\\.Parameter|serialization\\._get_"
		"layout|"
		"_tensor\\._rebuild_from_type_v2|"
		"((cuda|storage|sparse|cuda\\.sparse)\\.)?[A-Z][A-Za-z0-9]*(Storage|Tensor)|"
		"bool|(b?float|complex|u?int|qu?int|bits)[0-9][a-z0-9_]*|"
		"per_(tensor|channel)_(affine|symmetric)(_float_qparams)?|"
		"_utils\\._rebuild_(tensor(_v[23])?|parameter(_with_state)?|qtensor|sparse_tensor|"
		"nested_tensor|wrapper_subclass|meta_tensor_no_storage|"
		"device_tensor_from_(numpy|cpu_tensor))))$";
	static GRegex *regex;

	if (g_once_init_enter(&regex))
		g_once_init_leave(&regex, g_regex_new(pattern, 0, 0, NULL));
	return g_regex_match(regex, name, 0, NULL);
}

static int by_text(gconstpointer a, gconstpointer b, gpointer unused)
{
	return strcmp(a, b);
}

static pvg_pickle *describe(const struct search *search)
{
	struct found *found = g_new(struct found, 1);
	const char **imports = g_new0(const char *, g_tree_nnodes(search->walks.imports) + 1);
	size_t count = 0;

	found->imports = g_tree_ref(search->walks.imports);
	found->public = (pvg_pickle){ .format = search->format,
				      .imports = imports,
				      .complete = !search->walks.incomplete,
				      .cut_short = search->cut_short };
	found->public.weights_only = found->public.complete && !search->walks.new_protocol &&
				     g_str_equal(search->format, "torch");
	for (GTreeNode *node = g_tree_node_first(found->imports); node;
	     node = g_tree_node_next(node)) {
		const char *name = imports[count++] = g_tree_node_key(node);

		if (found->public.weights_only)
			found->public.weights_only = is_allowed(name);
		if (g_str_has_prefix(name, "joblib.") && g_str_equal(search->format, "pickle"))
			found->public.format = "joblib";
	}
	return &found->public;
}

bool pvg_pickle_find(pvg_pickle **out, pvg_context *context, const pvg_file *file, pvg_error **err)
{
	g_autoptr(GTree) imports = g_tree_new_full(by_text, NULL, g_free, NULL);
	struct search search = { .context = context, .walks.imports = imports };
	g_auto(cursor) in = cursor_of_file(file);

	search_piece(&search, (struct piece){ &in });
	PVG_AUTO(pvg_error) error = search.error;
	if (!cursor_finish(&in, !error, &error, err))
		return false;
	*out = search.format ? describe(&search) : NULL;
	return true;
}

void pvg_pickle_free(pvg_pickle *self)
{
	struct found *found = (struct found *)self;

	if (!found)
		return;
	g_free((void *)self->imports);
	g_tree_unref(found->imports);
	g_free(found);
}

static bool mentions_lambda(const uint8_t *bytes, size_t length)
{
	static const char value[] = "\"__lambda__\"";

	return bytes && memmem(bytes, length, value, strlen(value));
}

/* An HDF5 file has its config near its start, since Keras writes that before the weights. */
bool pvg_pickle_find_keras_lambda(bool *out, pvg_context *context, const pvg_file *file,
				  pvg_error **err)
{
	struct search search = { .context = context };
	g_auto(cursor) in = cursor_of_file(file);
	g_autoptr(GByteArray) inflated = NULL;
	struct zip_member member = { .method = ZIP_STORED };
	struct zip zip;
	bool has_config = !STARTS_WITH(&in, ZIP_MAGIC);

	if (!has_config && zip_open(&zip, &in))
		while (!has_config && zip_next(&member, &zip, &in))
			has_config = g_str_equal(member.name, "config.json") &&
				     zip_enter(&zip, &member, &in);
	*out = false;
	if (has_config && member.method == ZIP_DEFLATED) {
		inflated = decompress(&search, &in, "deflate", PVG_PICKLE_MAX_INFLATED);
		*out = mentions_lambda(inflated->data, inflated->len);
	} else if (has_config) {
		const size_t length = MIN(cursor_left(&in), KERAS_SEARCHED);

		*out = mentions_lambda(cursor_peek(&in, length), length);
	}
	PVG_AUTO(pvg_error) error = search.error;
	return cursor_finish(&in, !error, &error, err);
}
