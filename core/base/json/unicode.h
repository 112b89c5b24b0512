/* The text of strings: UTF-8, escapes and normal form. */
#pragma once

#include "lexer.h"

/** Reads the character at @at, which is not ASCII. Returns its length, or 0 if it is invalid. */
HOT size_t read_utf8(uint32_t *out, const char *at, const char *end)
{
	const uint32_t lead = (uint8_t)at[0];
	const size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint32_t code = lead & (0x7f >> length);

	if (lead < 0xc2 || lead > 0xf4 || (size_t)(end - at) < length)
		return 0;
	for (size_t i = 1; i < length; i++) {
		const uint32_t next = (uint8_t)at[i] ^ 0x80;
		if (next > 0x3f)
			return 0;
		code = code << 6 | next;
	}
	*out = code;
	return code < least[length] || code > 0x10ffff || code >> 11 == 0x1b ? 0 : length;
}

HOT char *write_utf8(char *out, uint32_t code)
{
	if (code < 0x80) {
		*out = code;
		return out + 1;
	}
	if (code < 0x800) {
		*out++ = 0xc0 | code >> 6;
	} else if (code < 0x10000) {
		*out++ = 0xe0 | code >> 12;
		*out++ = 0x80 | (code >> 6 & 0x3f);
	} else {
		return out + g_unichar_to_utf8(code, out);
	}
	*out++ = 0x80 | (code & 0x3f);
	return out;
}

/** Appends @text as the inside of a JSON string. */
void pvg_string_escape(GString *out, const char *text, size_t length);
/** Replaces @out by the value of the key or string @raw in @dialect. It adds no final NUL. */
void pvg_string_resolve(GString *out, const char *raw, size_t length, enum pvg_dialect dialect);
/** The first place from @at on where a string's raw text can be cut in two that resolve alike, or
 *  @end. It looks five bytes back. */
const char *pvg_string_cut(const char *at, const char *end);

/** Whether NFC leaves what comes before the character as it would be without it. */
bool pvg_nfc_stands_apart(uint32_t code);
/** True only if @text is in NFC. It may say false of some text that is. */
bool pvg_surely_nfc(const char *text, size_t length);
/** Puts @text into NFC. It adds no final NUL. */
void pvg_make_nfc(GString *text);

/** Whether the key or string can be copied as it is written. */
HOT bool string_is_canonical(const struct lexeme *string, enum pvg_dialect dialect)
{
	if (dialect == PVG_KILN)
		return !(string->flags & RESPELT);
	return !(string->flags & (RESPELT | RETURNS)) &&
	       (!(string->flags & WIDE) || pvg_surely_nfc(string->text, string->length));
}
