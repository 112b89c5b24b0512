/* Kiln's text rule, the framing of its preimages, and the order in which it prints records. */
#include <provgate/formats/kiln.h>

#include <glib.h>
#include <provgate/json.h>
#include <string.h>

/* Unicode's White_Space property. g_unichar_isspace() lacks U+000B and U+0085. */
static bool is_space_at(const char *text, const char *end)
{
	gunichar c = g_utf8_get_char_validated(text, end - text);

	return c == 0x0b || c == 0x85 || (g_unichar_validate(c) && g_unichar_isspace(c));
}

void pvg_kiln_trim(const char **text, size_t *length)
{
	const char *start = *text, *end = start + *length, *last;

	while (start < end && is_space_at(start, end))
		start = g_utf8_next_char(start);
	while ((last = g_utf8_find_prev_char(start, end)) && g_utf8_next_char(last) == end &&
	       is_space_at(last, end))
		end = last;
	*text = start;
	*length = (size_t)(end - start);
}

char *pvg_kiln_trimmed(const char *text)
{
	if (!text)
		return NULL;
	size_t length = strlen(text);
	pvg_kiln_trim(&text, &length);
	return g_strndup(text, length);
}

bool pvg_kiln_is_blank(const char *text, size_t length)
{
	pvg_kiln_trim(&text, &length);
	return length == 0;
}

bool pvg_kiln_is_text(const char *text, size_t length)
{
	size_t trimmed = length;

	pvg_kiln_trim(&text, &trimmed);
	if (!length || trimmed != length || !g_utf8_validate_len(text, length, NULL))
		return false;
	for (const char *at = text; at < text + length; at = g_utf8_next_char(at))
		if (g_unichar_iscntrl(g_utf8_get_char(at)))
			return false;
	return true;
}

bool pvg_kiln_check_text(json_object *value, pvg_error **err)
{
	if (pvg_kiln_is_text(json_object_get_string(value),
			     (size_t)json_object_get_string_len(value)))
		return true;
	return pvg_fail(err, PVG_EINVALID,
			"must not be empty, hold a control character, or start or end with white "
			"space");
}

bool pvg_kiln_check_not_blank(json_object *value, pvg_error **err)
{
	if (pvg_kiln_is_blank(json_object_get_string(value),
			      (size_t)json_object_get_string_len(value)))
		return pvg_fail(err, PVG_EINVALID, "must not be blank");
	return true;
}

pvg_hash *pvg_kiln_hash_new(pvg_context *context, const char *domain)
{
	pvg_hash *hash = pvg_sha256_new(context);

	pvg_hash_update(hash, domain, strlen(domain) + 1);
	return hash;
}

void pvg_kiln_hash_u64(pvg_hash *hash, uint64_t value)
{
	value = GUINT64_TO_LE(value);
	pvg_hash_update(hash, &value, sizeof value);
}

void pvg_kiln_hash_sized(pvg_hash *hash, const void *bytes, size_t length)
{
	pvg_kiln_hash_u64(hash, length);
	pvg_hash_update(hash, bytes, length);
}

pvg_digest pvg_kiln_hash_json(pvg_context *context, json_object *value, uint32_t flags)
{
	size_t length;
	g_autofree char *text = pvg_json_print(&length, value, flags);

	return pvg_sha256(context, text, length);
}

bool pvg_kiln_check_digest(json_object *record, const char *path, const pvg_digest *actual,
			   pvg_error **err)
{
	const char *recorded = pvg_json_string(record, path);

	if (!g_strcmp0(recorded, PVG_DIGEST_TEXT(actual)))
		return true;
	pvg_error_set(err, PVG_EINVALID, "%s is %s, but what it covers hashes to %s", path,
		      recorded ? recorded : "missing", PVG_DIGEST_TEXT(actual));
	return pvg_hint(err, "the record was edited after it was written; restore the original");
}

bool pvg_kiln_number(double *out, json_object *value, const char *path)
{
	json_object *number = pvg_json_get(value, path);

	if (!json_object_is_type(number, json_type_int) &&
	    !json_object_is_type(number, json_type_double))
		return false;
	*out = json_object_get_double(number);
	return true;
}

static int by_text(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static json_object *order_map(json_object *value, const struct pvg_field *each)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new();
	json_object *copy = json_object_new_object();
	struct json_object_iter member;

	json_object_object_foreachC(value, member)
		g_ptr_array_add(keys, member.key);
	g_ptr_array_sort(keys, by_text);
	for (size_t i = 0; i < keys->len; i++)
		pvg_json_set(copy, keys->pdata[i],
			     pvg_kiln_ordered(json_object_object_get(value, keys->pdata[i]), each));
	return copy;
}

static json_object *order_record(json_object *value, const struct pvg_field *fields)
{
	json_object *copy = json_object_new_object();

	for (const struct pvg_field *field = fields; field->name; field++) {
		json_object *member = json_object_object_get(value, field->name);

		if (member)
			pvg_json_set(copy, field->name, pvg_kiln_ordered(member, field));
	}
	return copy;
}

json_object *pvg_kiln_ordered(json_object *value, const struct pvg_field *shape)
{
	const struct pvg_field *each = shape ? shape->each : NULL;

	if (json_object_is_type(value, json_type_object))
		return shape && shape->fields ? order_record(value, shape->fields)
					      : order_map(value, each);
	if (!json_object_is_type(value, json_type_array))
		return json_object_get(value);
	json_object *copy = json_object_new_array();
	for (size_t i = 0; i < pvg_json_count(value); i++)
		pvg_json_append(copy, pvg_kiln_ordered(pvg_json_at(value, i), each));
	return copy;
}

/* The text after @form, in which `0` stands for any digit; NULL if @text does not start so. */
static const char *after(const char *text, const char *form)
{
	for (; text && *form; text++, form++)
		if (*form == '0' ? !g_ascii_isdigit(*text) : g_ascii_toupper(*text) != *form)
			return NULL;
	return text;
}

bool pvg_kiln_check_time(json_object *value, pvg_error **err)
{
	/* GLib checks the ranges, but also takes forms of ISO 8601 that RFC 3339 leaves out. */
	const char *text = pvg_json_string(value, ""), *at = after(text, "0000-00-00");

	at = at && (*at == ' ' || after(at, "T")) ? after(at + 1, "00:00:00") : NULL;
	if (at && after(at, ".0"))
		at += 1 + strspn(at + 1, G_CSET_DIGITS);
	at = at && (*at == '+' || *at == '-') ? after(at + 1, "00:00") : after(at, "Z");
	g_autofree char *upper = at && !*at ? g_ascii_strup(text, -1) : NULL;
	g_autoptr(GDateTime) time = upper ? g_date_time_new_from_iso8601(upper, NULL) : NULL;
	return time || pvg_fail(err, PVG_EINVALID,
				"must be an RFC 3339 time, such as 2026-07-16T12:00:00Z");
}
