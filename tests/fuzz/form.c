/* A multipart body gives the same file, fields and verdict however the network cuts it up. */
#include "http/form.h"
#include "fuzz.h"

struct source {
	const char *bytes;
	size_t left, piece;
};

static bool read_piece(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	struct source *source = data;

	*got = MIN(MIN(source->left, source->piece), capacity);
	memcpy(buffer, source->bytes, *got);
	source->bytes += *got;
	source->left -= *got;
	return true;
}

/* The file and then the fields; NULL if the form is refused. */
static GBytes *read_form(struct source source)
{
	const struct pvg_operation upload = {
		.size = sizeof upload,
		.parameters = PVG_PARAMETERS(PVG_PARAMETER("name", PVG_TEXT),
					     PVG_PARAMETER("x", PVG_TEXT, .local = true)),
	};
	const struct pvg_stream body = { read_piece, &source };
	PVG_AUTO(json_object) fields = json_object_new_object();
	g_autoptr(GString) seen = g_string_new(NULL);
	form *reader = form_new(&body, "B", "archive", &upload, fields);
	const struct pvg_stream file = form_file(reader);
	bool sound = form_open(reader, NULL);

	for (size_t got = 1; sound && got;) {
		char buffer[61];

		sound = file.read(&got, file.data, buffer, sizeof buffer, NULL);
		g_string_append_len(seen, buffer, (gssize)got);
	}
	g_assert_true(sound == !form_fault(reader));
	form_free(reader);
	if (!sound)
		return NULL;
	g_assert_true(source.left == 0 && !pvg_json_get(fields, "x"));
	g_assert_null(memmem(seen->str, seen->len, "\r\n--B", strlen("\r\n--B")));
	g_autofree char *printed = pvg_json_print(NULL, fields, 0);
	g_string_append(seen, printed);
	return g_string_free_to_bytes(pvg_steal(&seen));
}

void fuzz_form(const char *path, const char *bytes, size_t length)
{
	g_autoptr(GBytes) at_once = read_form((struct source){ bytes, length, SIZE_MAX });
	g_autoptr(GBytes) in_pieces = read_form((struct source){ bytes, length, 1 + length % 7 });

	g_assert_true(!at_once == !in_pieces);
	g_assert_true(!at_once || g_bytes_equal(at_once, in_pieces));
}
