/* Writes a new export's split_manifest.json. That may name every row, so it is never built. */
#include "draft.h"
#include "hf-trl/format/documents.h"
#include "operations.h"
#include "writer.h"

/* Indentation could make a hundred times as much of a text that nests deeply. */
#define MAX_PRINTED (UINT64_C(1) << 30)

static void break_line(GString *out, size_t depth)
{
	ROW_PUT(out, "\n");
	while (depth-- > 0)
		ROW_PUT(out, "  ");
}

/* Gives compact JSON two spaces a level, as PVG_JSON_PRETTY does. */
static bool write_indented(writer *file, const GString *compact, pvg_error **err)
{
	GString *out = file->pending;
	struct pvg_scanner scanner;
	struct pvg_token token;
	bool opened = false, keyed = true; /* of the token before */
	size_t depth = 0;

	pvg_scanner_init(&scanner, compact->str, compact->len);
	do {
		if (!pvg_scanner_next(&token, &scanner, err) || !writer_spill(file, err))
			return false;
		if (file->size > MAX_PRINTED)
			return pvg_fail(err, PVG_EUSAGE,
					"split_manifest prints as more than the limit of 1 GiB");

		bool closes =
			token.kind == PVG_TOKEN_OBJECT_END || token.kind == PVG_TOKEN_ARRAY_END;
		bool quoted = token.kind == PVG_TOKEN_KEY || token.kind == PVG_TOKEN_STRING;
		depth -= closes;
		if (!closes && !opened && !keyed)
			ROW_PUT(out, ",");
		if (!keyed && !(closes && opened))
			break_line(out, depth);
		row_put(out, token.text - quoted, token.length + (quoted ? 2 : 0));
		opened = token.kind == PVG_TOKEN_OBJECT || token.kind == PVG_TOKEN_ARRAY;
		keyed = token.kind == PVG_TOKEN_KEY;
		depth += opened;
		if (keyed)
			ROW_PUT(out, ": ");
	} while (depth > 0);
	return true;
}

bool draft_add_split_manifest(const struct draft *draft, pvg_error **err)
{
	PVG_AUTO(writer) file = NULL;

	return !draft->request->split_manifest ||
	       (writer_open(&file, draft->context, draft->directory, SPLIT_MANIFEST, err) &&
		write_indented(file, draft->request->split_manifest, err) &&
		writer_declare(file, draft->data, "split_manifest", err)) ||
	       name_fault(err, INVALID_REQUEST);
}
