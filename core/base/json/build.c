/* Builds json-c objects from the scanner's tokens. */
#include "lexer.h"
#include <provgate/json.h>
#include <provgate/text.h>

struct builder {
	struct pvg_scanner *scanner;
	uint32_t flags;
	GString *texts; /* a stack: the keys on the way to this value, then the string at hand */
	pvg_error **err;
	size_t values, objects; /* so far */
};

static bool build(json_object **out, struct builder *builder, const struct lexeme *first);

/* Decodes a key or string onto the stack, with a final NUL that counts. */
static bool push_text(struct builder *builder, const struct lexeme *lexeme)
{
	const struct pvg_token token = lexeme_token(lexeme);

	if (token.length >= INT_MAX)
		return refuse(builder->err, TOO_LONG, builder->scanner, lexeme_start(lexeme));
	char *room = reserve(builder->texts, token.length);
	builder->texts->len += pvg_token_decode(room, &token);
	put_byte(builder->texts, '\0');
	return true;
}

static bool build_string(json_object **out, struct builder *builder, const struct lexeme *string)
{
	GString *texts = builder->texts;
	const size_t mark = texts->len;

	if (!push_text(builder, string))
		return false;
	*out = json_object_new_string_len(texts->str + mark, (int)(texts->len - mark - 1));
	texts->len = mark;
	return true;
}

static bool build_number(json_object **out, struct builder *builder, const struct lexeme *number)
{
	const struct pvg_token token = lexeme_token(number);
	uint64_t natural;
	int64_t integer;
	double real;

	if (pvg_token_i64(&integer, &token))
		*out = json_object_new_int64(integer);
	else if (pvg_token_u64(&natural, &token))
		*out = json_object_new_uint64(natural);
	else if (!pvg_token_double(&real, &token))
		return refuse(builder->err, HUGE_NUMBER, builder->scanner, token.text);
	else if (token.integral && real != 0 && builder->flags & PVG_JSON_EXACT)
		return refuse(builder->err, HUGE_INTEGER, builder->scanner, token.text);
	else
		*out = json_object_new_double(real);
	return true;
}

static bool fill_array(json_object *array, struct builder *builder)
{
	struct lexeme next;

	while (pvg_lex(&next, builder->scanner, builder->err)) {
		json_object *element = NULL;

		if (next.kind == PVG_TOKEN_ARRAY_END)
			return true;
		if (!build(&element, builder, &next))
			return false;
		pvg_json_append(array, element);
	}
	return false;
}

static bool add_member(json_object *object, struct builder *builder, const struct lexeme *key)
{
	GString *texts = builder->texts;
	const size_t mark = texts->len;
	const int count = json_object_object_length(object);
	json_object *value = NULL;
	struct lexeme first;

	if (!push_text(builder, key))
		return false;
	if (key->flags & ESCAPED && strlen(texts->str + mark) != texts->len - mark - 1)
		return refuse(builder->err, NUL_IN_KEY, builder->scanner, lexeme_start(key));
	if (!pvg_lex(&first, builder->scanner, builder->err) || !build(&value, builder, &first))
		return false;
	pvg_json_set(object, texts->str + mark, value);
	texts->len = mark;
	return json_object_object_length(object) > count || builder->flags & PVG_JSON_LAST_WINS ||
	       refuse(builder->err, REPEATED_KEY, builder->scanner, lexeme_start(key));
}

static bool fill_object(json_object *object, struct builder *builder)
{
	struct lexeme key;

	while (pvg_lex(&key, builder->scanner, builder->err)) {
		if (key.kind == PVG_TOKEN_OBJECT_END)
			return true;
		if (!add_member(object, builder, &key))
			return false;
	}
	return false;
}

static bool build_container(json_object **out, struct builder *builder, bool object)
{
	PVG_AUTO(json_object) value =
		object ? json_object_new_object() : json_object_new_array_ext(4);

	if (!(object ? fill_object(value, builder) : fill_array(value, builder)))
		return false;
	*out = pvg_steal(&value);
	return true;
}

static bool build(json_object **out, struct builder *builder, const struct lexeme *first)
{
	builder->values++;
	builder->objects += first->kind == PVG_TOKEN_OBJECT;
	if (builder->flags & PVG_JSON_BOUNDED &&
	    (builder->values > PVG_JSON_MAX_VALUES || builder->objects > PVG_JSON_MAX_OBJECTS))
		return refuse(builder->err,
			      builder->values > PVG_JSON_MAX_VALUES ? MANY_VALUES : MANY_OBJECTS,
			      builder->scanner, lexeme_start(first));
	switch (first->kind) {
	case PVG_TOKEN_OBJECT:
	case PVG_TOKEN_ARRAY:
		return build_container(out, builder, first->kind == PVG_TOKEN_OBJECT);
	case PVG_TOKEN_STRING:
		return build_string(out, builder, first);
	case PVG_TOKEN_NUMBER:
		return build_number(out, builder, first);
	case PVG_TOKEN_TRUE:
	case PVG_TOKEN_FALSE:
		*out = json_object_new_boolean(first->kind == PVG_TOKEN_TRUE);
		return true;
	case PVG_TOKEN_NULL:
		*out = NULL;
		return true;
	default:
		return refuse(builder->err, WANT_VALUE, builder->scanner, lexeme_start(first));
	}
}

bool pvg_scanner_value(json_object **out, struct pvg_scanner *scanner, uint32_t flags,
		       pvg_error **err)
{
	g_autoptr(GString) texts = g_string_new(NULL);
	struct builder builder = { scanner, flags, texts, err };
	struct lexeme first;

	return pvg_lex(&first, scanner, err) && build(out, &builder, &first);
}

bool pvg_json_parse(json_object **out, const char *text, size_t length, uint32_t flags,
		    pvg_error **err)
{
	PVG_AUTO(json_object) value = NULL;
	struct pvg_scanner scanner;
	const size_t mark = flags & PVG_JSON_BOM ? pvg_bom_length(text, length) : 0;

	pvg_scanner_init(&scanner, text + mark, length - mark);
	if (!pvg_scanner_value(&value, &scanner, flags, err) || !pvg_scanner_finish(&scanner, err))
		return false;
	*out = pvg_steal(&value);
	return true;
}
