/* The scanner, the builder, the printer and both canonicalisers must agree with one another. */
#include "fuzz.h"

static bool append(void *text, const void *bytes, size_t length, pvg_error **err)
{
	g_string_append_len(text, bytes, (gssize)length);
	return true;
}

/* NULL if the text is refused. */
static GString *canonical(const char *text, size_t length, enum pvg_dialect dialect)
{
	g_autoptr(GString) out = g_string_new(NULL);
	PVG_AUTO(pvg_error) error = NULL;
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, text, length);
	if (pvg_scanner_canonicalize(&scanner, dialect, &(struct pvg_sink){ append, out },
				     &error) &&
	    pvg_scanner_finish(&scanner, &error))
		return pvg_steal(&out);
	g_assert_true(error && error->code == PVG_EINVALID);
	return NULL;
}

static bool is_same(const GString *ours, const char *text, size_t length)
{
	return ours && ours->len == length && memcmp(ours->str, text, length) == 0;
}

static void check_dialect(const char *text, size_t length, bool valid, enum pvg_dialect dialect)
{
	g_autoptr(GString) once = canonical(text, length, dialect);
	struct pvg_scanner scanner;
	struct pvg_token value;

	/* Only the dialect of fingerprints refuses more than the grammar does. */
	g_assert_true(once ? valid : !valid || dialect == PVG_CANONICAL);
	pvg_scanner_init(&scanner, text, length);
	if (pvg_scanner_skip_canonical(&value, &scanner, dialect) &&
	    pvg_scanner_finish(&scanner, NULL))
		g_assert_true(is_same(once, value.text, value.length));
	g_autoptr(GString) twice = once ? canonical(once->str, once->len, dialect) : NULL;
	g_assert_true(!once || is_same(twice, once->str, once->len));
}

void fuzz_json(const char *text, size_t length)
{
	PVG_AUTO(json_object) value = NULL;
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, text, length);
	const bool valid =
		pvg_scanner_skip(NULL, &scanner, NULL) && pvg_scanner_finish(&scanner, NULL);

	check_dialect(text, length, valid, PVG_KILN);
	check_dialect(text, length, valid, PVG_CANONICAL);
	if (!pvg_json_parse(&value, text, length, PVG_JSON_LAST_WINS, NULL))
		return;
	size_t size;
	g_autofree char *printed = pvg_json_print(&size, value, PVG_JSON_SORTED);
	g_autoptr(GString) streamed = canonical(text, length, PVG_KILN);
	g_assert_true(is_same(streamed, printed, size));
}
