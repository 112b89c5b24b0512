/* `files.lock`: the directory is exactly the tree in its provgate.lock. */
#include <provgate/formats/base-model.h>
#include <string.h>

#include "files.h"

/* A lock can be large, so only its tree is built. */
typedef struct lock {
	struct pvg_token type, fingerprint;
	struct pvg_token hints; /* whatever JSON they are, they must not change the verdict */
	pvg_tree *tree;
	json_object *base_model;
} lock;

static void clear_lock(lock *read)
{
	pvg_tree_free(read->tree);
	json_object_put(read->base_model);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lock, clear_lock)

static bool read_text(struct pvg_token *out, struct pvg_scanner *scanner, pvg_error **err)
{
	return pvg_scanner_next(out, scanner, err) &&
	       (out->kind == PVG_TOKEN_STRING ||
		pvg_fail(err, PVG_EINVALID, "a lock's `type` and `fingerprint` must be strings"));
}

static bool read_members(lock *out, pvg_context *context, struct pvg_scanner *scanner,
			 pvg_error **err)
{
	enum { TYPE, FINGERPRINT, TREE, HINTS, BASE_MODEL };
	static const char *const names[] = { "type",  "fingerprint", "tree",
					     "hints", "base_model",  NULL };
	struct pvg_members members = PVG_MEMBERS_OF(scanner, names, .required = 3);

	for (size_t row; pvg_members_next(&row, &members, err);) {
		bool read;
		if (row == PVG_MEMBERS_END)
			return true;
		if (row == TREE)
			read = pvg_tree_read(&out->tree, context, scanner, err);
		else if (row == BASE_MODEL)
			read = pvg_scanner_value(&out->base_model, scanner, PVG_JSON_BOUNDED, err);
		else if (row == HINTS)
			read = pvg_scanner_skip(&out->hints, scanner, err);
		else
			read = read_text(row == TYPE ? &out->type : &out->fingerprint, scanner,
					 err);
		if (!read)
			return false;
	}
	return pvg_prefix(err, "not a valid lock: ");
}

static bool parse_lock(lock *out, pvg_context *context, const pvg_view *view, pvg_error **err)
{
	const size_t mark = pvg_bom_length(view->bytes, view->length);
	struct pvg_scanner scanner;
	pvg_scanner_init(&scanner, view->bytes + mark, view->length - mark);
	if (!read_members(out, context, &scanner, err) || !pvg_scanner_finish(&scanner, err) ||
	    !pvg_view_check(view, err))
		return false;
	if (!out->tree || !pvg_token_is(&out->type, LOCK_TYPE))
		return pvg_fail(err, PVG_EINVALID, "a lock must have the `type` " LOCK_TYPE);
	return pvg_token_is(&out->fingerprint, PVG_DIGEST_TEXT(&out->tree->fingerprint)) ||
	       pvg_fail(err, PVG_EINVALID,
			"the lock was edited: its fingerprint is not that of its tree, which is %s",
			PVG_DIGEST_TEXT(&out->tree->fingerprint));
}

/* Fills in @texts, which has a struct pvg_token under each digest whose hints are wanted. */
static void find_hints(GHashTable *texts, const struct pvg_token *hints)
{
	struct pvg_scanner scanner;
	struct pvg_token key;
	pvg_scanner_init(&scanner, hints->text, hints->length);
	if (!pvg_scanner_next(&key, &scanner, NULL))
		return;
	while (pvg_scanner_next(&key, &scanner, NULL) && key.kind == PVG_TOKEN_KEY) {
		g_autofree char *digest =
			g_strndup(key.text, MIN(key.length, sizeof(struct pvg_digest_text)));
		if (!pvg_scanner_skip(g_hash_table_lookup(texts, digest), &scanner, NULL))
			return;
	}
}

static const pvg_file *large_file(const pvg_target *target, const struct pvg_tree_entry *entry)
{
	const pvg_file *file =
		entry->size >= PVG_HINTS_MIN_SIZE ? pvg_target_find(target, entry->path) : NULL;
	return file && file->size == entry->size ? file : NULL;
}

static void offer_hints(const pvg_target *target, const lock *read)
{
	if (read->hints.kind != PVG_TOKEN_OBJECT)
		return;
	const struct pvg_tree_entry *entries = read->tree->entries;
	g_autoptr(GHashTable) texts =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	for (size_t i = 0; i < read->tree->count; i++)
		if (large_file(target, &entries[i]))
			g_hash_table_insert(texts, g_strdup(PVG_DIGEST_TEXT(&entries[i].digest)),
					    g_new0(struct pvg_token, 1));
	find_hints(texts, &read->hints);
	for (size_t i = 0; i < read->tree->count; i++) {
		const pvg_file *file = large_file(target, &entries[i]);
		const struct pvg_token *text =
			file ? g_hash_table_lookup(texts, PVG_DIGEST_TEXT(&entries[i].digest))
			     : NULL;
		PVG_AUTO(json_object) value = NULL;
		if (text && text->text && text->length <= PVG_HINTS_MAX_TEXT &&
		    pvg_json_parse(&value, text->text, text->length, PVG_JSON_LAST_WINS, NULL))
			pvg_file_offer_hints(file, pvg_hints_from_json(value));
	}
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
			.hint = "give the --policy or --exclude that `pin` was given, or remove "
				"the file; if it belongs there, run `provgate pin` again",
			.code = "added_file",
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
	if (!parse_lock(&read, pvg_check_context(check), view, err) ||
	    (read.base_model && !pvg_base_model_note(check, PVG_LOCK_FILE, read.base_model, err))) {
		pvg_error_hint(err,
			       "restore the lock, or run `provgate pin` on a copy that you trust");
		return pvg_locate(err, PVG_LOCK_FILE, 0);
	}
	for (size_t i = 0; i < read.tree->count; i++) {
		const struct pvg_tree_entry *entry = &read.tree->entries[i];
		pvg_check_claim(check, entry->path, &entry->digest, entry->size);
	}
	offer_hints(pvg_check_target(check), &read);
	report_added(check, read.tree);
	pvg_check_fact(check, "files.fingerprint",
		       json_object_new_string(PVG_DIGEST_TEXT(&read.tree->fingerprint)));
	return true;
}

/* No signature covers a lock, so once signers are checked, its word on the base model is
 * no fact. */
static bool publish_base_model(pvg_check *check, pvg_error **err)
{
	json_object *notes = pvg_base_model_notes(check);
	PVG_AUTO(json_object) facts = notes ? pvg_check_facts(check) : NULL;
	if (pvg_json_get(facts, "signature.signers"))
		return true;
	for (size_t i = 0; i < pvg_json_count(notes); i++)
		if (pvg_json_is(pvg_json_at(notes, i), "evidence", PVG_LOCK_FILE))
			pvg_base_model_publish(check,
					       pvg_json_get(pvg_json_at(notes, i), "manifest"));
	return true;
}

const struct pvg_verifier files_lock = {
	.size = sizeof(struct pvg_verifier),
	.id = "files.lock",
	.description = "the files are exactly those in provgate.lock",
	.caveat = "a lock shows that nothing changed since `pin`, not who pinned it",
	.files = PVG_WORDS(PVG_LOCK_FILE),
	.last = true,
	.claim = claim_lock,
	.check = publish_base_model,
};
