/* Turns rows as people save and send them into UTF-8 with one row on each line. */
#pragma once

#include <provgate/io.h>
#include <provgate/scanner.h>

/** Writes each element of the array whose `[` has been scanned, and an LF: as it is spelled, or if
 *  @compact as Kiln would print it. */
PVG_MUST_USE bool jsonl_from_array(const struct pvg_sink *sink, struct pvg_scanner *scanner,
				   bool compact, pvg_error **err);

/** If the file in *@text is UTF-16 with a byte-order mark, or is one JSON array, writes its rows as
 *  @name in @directory and views that instead. *@array, if given, says whether it was an array. */
PVG_MUST_USE bool jsonl_convert(pvg_view **text, bool *array, const char *directory,
				const char *name, bool compact, pvg_error **err);

/** What is wrong with a file as a whole, where that explains why its rows are; or NULL. */
const char *jsonl_advice(const char *text, size_t length);
