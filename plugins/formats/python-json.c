/* Rewrites what only Python accepts, so that the one strict scanner can read the rest. */
#include <glib.h>
#include <provgate/formats/python-json.h>
#include <provgate/json.h>
#include <provgate/text.h>

#define FLAGS (PVG_JSON_LAST_WINS | PVG_JSON_BOUNDED)

/* Whether the escape at @text is a surrogate whose second hex digit is among @digits. */
static bool is_surrogate(const char *text, const char *digits)
{
	return text[0] == '\\' && text[1] == 'u' && (text[2] | 0x20) == 'd' && text[3] &&
	       strchr(digits, text[3]) && text[4] && text[5];
}

/* @text ends with NUL. Lines and columns stay as they are. */
static void make_strict(char *text)
{
	static const char *const words[] = { "-Infinity", "Infinity", "NaN" };
	static const char high[] = "89abAB", low[] = "cdefCDEF";
	bool quoted = false;

	for (char *at = text; *at; at++) {
		quoted ^= *at == '"';
		if (is_surrogate(at, high) && is_surrogate(at + 6, low))
			at += 6;
		else if (is_surrogate(at, high) || is_surrogate(at, low))
			memcpy(at + 2, (const char[]){ 'f', 'f', 'f', 'd' }, 4);
		if (*at == '\\' && at[1])
			at++;
		for (size_t i = 0; !quoted && i < G_N_ELEMENTS(words); i++) {
			if (*at == *words[i] && g_str_has_prefix(at, words[i]) && at > text &&
			    strchr(":,[ \t\r\n", at[-1])) {
				memset(at, ' ', strlen(words[i]));
				at[1] = '0';
			}
		}
	}
}

static bool parse(json_object **out, const char *text, size_t length, const char *const *members,
		  pvg_error **err)
{
	struct pvg_scanner scanner;

	if (!members)
		return pvg_json_parse(out, text, length, FLAGS, err);
	PVG_AUTO(json_object) object = json_object_new_object();
	struct pvg_members wanted =
		PVG_MEMBERS_OF(&scanner, members, .open = true, .repeats = true);
	pvg_scanner_init(&scanner, text, length);
	for (size_t row;;) {
		json_object *value = NULL;

		if (!pvg_members_next(&row, &wanted, err))
			return false;
		if (row == PVG_MEMBERS_END)
			break;
		if (!pvg_scanner_value(&value, &scanner, FLAGS, err))
			return false;
		pvg_json_set(object, members[row], value);
	}
	if (!pvg_scanner_finish(&scanner, err))
		return false;
	*out = pvg_steal(&object);
	return true;
}

bool pvg_python_json_check_start(const char *text, size_t length, pvg_error **err)
{
	const bool utf16 =
		length >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2));

	if (!utf16 && !pvg_bom_length(text, length))
		return true;
	pvg_error_set(err, PVG_EINVALID,
		      "it starts with a %s byte-order mark, which loaders refuse",
		      utf16 ? "UTF-16" : "UTF-8");
	return pvg_hint(err, "save it as UTF-8 without a byte-order mark");
}

bool pvg_python_json_read(json_object **out, const pvg_file *file, const char *const *members,
			  pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(json_object) value = NULL;

	if (!pvg_file_view(&view, file, PVG_PYTHON_JSON_MAX_SIZE, err))
		return false;
	if (!pvg_python_json_check_start(view->bytes, view->length, err))
		return pvg_locate(err, file->path, 0);
	if (!parse(&value, view->bytes, view->length, members, NULL)) {
		g_autofree char *text = g_malloc0(view->length + 1);

		memcpy(text, view->bytes, view->length);
		make_strict(text);
		if (!parse(&value, text, view->length, members, err))
			return pvg_locate(err, file->path, 0);
	}
	if (!pvg_view_check(view, err))
		return pvg_locate(err, file->path, 0);
	*out = pvg_steal(&value);
	return true;
}
