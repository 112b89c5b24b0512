/* `files.lock`: the directory is exactly the tree in its provgate.lock. */
#include <string.h>

#include "files.h"

#define MAX_LOCK_SIZE (UINT64_C(1) << 30)

typedef struct lock {
	json_object *type, *fingerprint, *hints;
	pvg_tree *tree;
} lock;

static void clear_lock(lock *read)
{
	json_object_put(read->type);
	json_object_put(read->fingerprint);
	json_object_put(read->hints);
	pvg_tree_free(read->tree);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lock, clear_lock)

/* Whatever JSON the hints are, they must not change the verdict. */
static bool read_hints(json_object **out, struct pvg_scanner *scanner, pvg_error **err)
{
	const struct pvg_scanner start = *scanner;
	json_object_put(pvg_steal(out));
	if (pvg_scanner_value(out, scanner, PVG_JSON_LAST_WINS, NULL))
		return true;
	*scanner = start;
	return pvg_scanner_skip(NULL, scanner, err);
}

static bool read_member(lock *out, pvg_context *context, struct pvg_scanner *scanner,
			const struct pvg_token *key, pvg_error **err)
{
	if (pvg_token_is(key, "tree") && !out->tree)
		return pvg_tree_read(&out->tree, context, scanner, err);
	if (pvg_token_is(key, "type") && !out->type)
		return pvg_scanner_value(&out->type, scanner, 0, err);
	if (pvg_token_is(key, "fingerprint") && !out->fingerprint)
		return pvg_scanner_value(&out->fingerprint, scanner, 0, err);
	if (pvg_token_is(key, "hints"))
		return read_hints(&out->hints, scanner, err);
	return pvg_fail(err, PVG_EINVALID, "the member `%.*s` is unknown or repeated",
			(int)MIN(key->length, 64), key->text);
}

static bool parse_lock(lock *out, pvg_context *context, const pvg_view *view, pvg_error **err)
{
	const size_t mark = pvg_bom_length(view->bytes, view->length);
	struct pvg_scanner scanner;
	struct pvg_token token;
	pvg_scanner_init(&scanner, view->bytes + mark, view->length - mark);
	if (!pvg_scanner_next(&token, &scanner, err))
		return false;
	if (token.kind != PVG_TOKEN_OBJECT)
		return pvg_fail(err, PVG_EINVALID, "a lock must be a JSON object");
	do {
		if (!pvg_scanner_next(&token, &scanner, err) ||
		    (token.kind == PVG_TOKEN_KEY &&
		     !read_member(out, context, &scanner, &token, err)))
			return false;
	} while (token.kind == PVG_TOKEN_KEY);
	if (!pvg_scanner_finish(&scanner, err) || !pvg_view_check(view, err))
		return false;

	pvg_digest recorded;
	if (!pvg_json_is(out->type, "", LOCK_TYPE) || !out->tree ||
	    !pvg_json_digest(&recorded, out->fingerprint, ""))
		return pvg_fail(err, PVG_EINVALID,
				"a lock must have the `type` " LOCK_TYPE
				", a `fingerprint` and a `tree`");
	return pvg_digest_equal(&recorded, &out->tree->fingerprint) ||
	       pvg_fail(err, PVG_EINVALID,
			"the lock was edited: its fingerprint is not that of its tree, which is %s",
			PVG_DIGEST_TEXT(&out->tree->fingerprint));
}

static void claim_entry(pvg_check *check, const struct pvg_tree_entry *entry, json_object *hints)
{
	pvg_check_claim(check, entry->path, &entry->digest, entry->size);
	if (entry->size < PVG_HINTS_MIN_SIZE)
		return;
	const pvg_file *file = pvg_target_find(pvg_check_target(check), entry->path);
	if (file)
		pvg_file_offer_hints(file, pvg_hints_from_json(pvg_json_get(
						   hints, PVG_DIGEST_TEXT(&entry->digest))));
}

static void report_added(pvg_check *check, const pvg_tree *tree)
{
	size_t count = 0, next = 0;
	const pvg_file *const *files = pvg_target_files(&count, pvg_check_target(check));
	for (size_t i = 0; i < count; i++) {
		while (next < tree->count && strcmp(tree->entries[next].path, files[i]->path) < 0)
			next++;
		const struct pvg_finding finding = {
			.path = files[i]->path,
			.hint = "remove or --exclude the file; if it belongs there, run `provgate "
				"pin` again",
		};
		if (next == tree->count || strcmp(tree->entries[next].path, files[i]->path) != 0)
			pvg_check_report(check, &finding, "was added: the lock does not list it");
	}
}

static bool claim_lock(pvg_check *check, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	g_auto(lock) read = { 0 };
	if (!pvg_file_view(&view, pvg_target_find(pvg_check_target(check), PVG_LOCK_FILE),
			   MAX_LOCK_SIZE, err))
		return false;
	if (!parse_lock(&read, pvg_check_context(check), view, err)) {
		pvg_error_hint(err,
			       "restore the lock, or run `provgate pin` on a copy that you trust");
		return pvg_locate(err, PVG_LOCK_FILE, 0);
	}
	for (size_t i = 0; i < read.tree->count; i++)
		claim_entry(check, &read.tree->entries[i], read.hints);
	report_added(check, read.tree);
	pvg_check_fact(check, "files.fingerprint", json_object_get(read.fingerprint));
	return true;
}

const struct pvg_verifier files_lock = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.lock",
	.description = "the files are exactly those in provgate.lock",
	.caveat = "a lock shows that nothing changed since `pin`, not who pinned it",
	.files = PVG_WORDS(PVG_LOCK_FILE),
	.claim = claim_lock,
};
