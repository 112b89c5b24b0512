/* Signatures that name digests and no paths: an in-toto statement, and the signature of one file.
 * They cover the files that have those digests, and everything if one is a fingerprint. */
#include "verify.h"

#include <provgate/store.h>
#include <string.h>

#define CHUNK (1 << 20)

static const struct algorithm {
	const char *name, *in_bundle;
	GChecksumType type;
	size_t longest_signature; /* in DER, on the curve that uses it */
} algorithms[] = {
	{ "sha256", "SHA2_256", G_CHECKSUM_SHA256, 72 },
	{ "sha384", "SHA2_384", G_CHECKSUM_SHA384, 104 },
	{ "sha512", "SHA2_512", G_CHECKSUM_SHA512, 139 },
};

static GBytes *finish(GChecksum *hash)
{
	uint8_t digest[PVG_HASH_MAX];
	size_t length = sizeof digest;
	g_checksum_get_digest(hash, digest, &length);
	return g_bytes_new(digest, length);
}

/* The digest engine gives SHA-256. The other two are rare, and cost a second read. */
static GBytes *digest_of(const pvg_file *file, const struct algorithm *algorithm, pvg_error **err)
{
	if (algorithm->type == G_CHECKSUM_SHA256)
		return pvg_files_hash(&file, 1, err)
			       ? g_bytes_new(pvg_file_digest(file), sizeof(pvg_digest))
			       : NULL;
	g_autoptr(GChecksum) hash = g_checksum_new(algorithm->type);
	g_autofree uint8_t *buffer = g_malloc(MIN(CHUNK, file->size));
	for (uint64_t at = 0; at < file->size; at += CHUNK) {
		size_t length = MIN(CHUNK, file->size - at);
		if (!pvg_file_read(file, buffer, length, at, err))
			return NULL;
		g_checksum_update(hash, buffer, (gssize)length);
	}
	return finish(hash);
}

static char *subject_of(const struct algorithm *algorithm, GBytes *digest)
{
	g_autofree char *hex = hex_encode(g_bytes_get_data(digest, NULL), g_bytes_get_size(digest));
	return g_strconcat(algorithm->name, ":", hex, NULL);
}

/* Fills `by_digest`, which leads from `sha256:HEX` to the indexes of the files with that digest. */
static bool index_files(evidence *all, size_t which, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, all->target);
	if (all->indexed & (1U << which))
		return true;
	if (!pvg_files_hash(files, count, err))
		return false;
	all->indexed |= 1U << which;
	for (guint i = 0; i < count; i++) {
		g_autofree char *subject = NULL;
		if (algorithms[which].type == G_CHECKSUM_SHA256) {
			subject = g_strdup(PVG_DIGEST_TEXT(pvg_file_digest(files[i])));
		} else {
			g_autoptr(GBytes) digest = digest_of(files[i], &algorithms[which], err);
			if (!digest)
				return false;
			subject = subject_of(&algorithms[which], digest);
		}
		GArray *same = g_hash_table_lookup(all->by_digest, subject);
		if (!same) {
			same = g_array_new(false, false, sizeof(guint));
			g_hash_table_insert(all->by_digest, pvg_steal(&subject), same);
		}
		g_array_append_val(same, i);
	}
	return true;
}

static bool cover_files(candidate *self, evidence *all, const char *subject, pvg_error **err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(algorithms); i++)
		if (g_str_has_prefix(subject, algorithms[i].name) && !index_files(all, i, err))
			return false;
	const GArray *same = g_hash_table_lookup(all->by_digest, subject);
	if (same)
		g_array_append_vals(self->covered, same->data, same->len);
	return true;
}

static bool is_fingerprint_of(pvg_target *target, const char *subject)
{
	const pvg_tree *tree;
	/* A directory that is no tree has no fingerprint, and the gate says why. */
	if (!pvg_target_fingerprint(target) && !pvg_target_tree(&tree, target, NULL))
		return false;
	return g_str_equal(subject, PVG_DIGEST_TEXT(pvg_target_fingerprint(target)));
}

/* The tree with that @fingerprint, or NULL. It may have been pruned since the target was cut from
 * it, so the target's evidence has a copy. */
static pvg_tree *find_whole_tree(pvg_target *target, const pvg_digest *fingerprint)
{
	pvg_context *context = pvg_target_context(target);
	const pvg_file *const *copies;
	size_t count;
	if (!pvg_target_evidence(&copies, &count, target, PVG_WHOLE_TREE_FILE, NULL))
		count = 0;
	for (size_t i = 0; i < count; i++) {
		PVG_AUTO(pvg_view) view = NULL;
		PVG_AUTO(pvg_tree) tree = NULL;
		struct pvg_scanner scanner;
		if (!pvg_file_view(&view, copies[i], PVG_MAX_DOCUMENT, NULL))
			continue;
		pvg_scanner_init(&scanner, view->bytes, view->length);
		if (pvg_tree_read(&tree, context, &scanner, NULL) &&
		    pvg_digest_equal(&tree->fingerprint, fingerprint))
			return pvg_steal(&tree);
	}
	pvg_store *store = pvg_context_store(context, NULL);
	pvg_tree *stored = NULL;
	return store && pvg_store_tree(&stored, store, fingerprint, NULL) ? stored : NULL;
}

/* Whether @subject is a stored tree that is the target, but for the files that are excluded. */
static bool is_tree_before_excludes(pvg_check *check, const char *subject)
{
	pvg_target *target = pvg_check_target(check);
	pvg_digest fingerprint;
	if (!pvg_digest_parse(&fingerprint, subject, strlen(subject)))
		return false;
	PVG_AUTO(pvg_tree) tree = find_whole_tree(target, &fingerprint);
	if (!tree)
		return false;

	size_t count, found = 0;
	pvg_target_files(&count, target);
	for (size_t i = 0; i < tree->count; i++) {
		const pvg_file *file = pvg_target_find(target, tree->entries[i].path);
		if (!file && pvg_check_excludes(check, tree->entries[i].path))
			continue;
		const pvg_digest *actual = file ? pvg_file_digest(file) : NULL;
		if (!actual || !pvg_digest_equal(actual, &tree->entries[i].digest))
			return false;
		found++;
	}
	return found == count;
}

/* Covers everything if @subject is the fingerprint of the release or of this part of it. */
static bool cover_fingerprint(candidate *self, pvg_check *check, const char *subject)
{
	pvg_target *target = pvg_check_target(check);
	self->covers_release = is_fingerprint_of(pvg_check_release(check), subject);
	bool whole = self->covers_release || is_fingerprint_of(target, subject);
	if (!whole && g_strcmp0(self->signature->predicate_type, RELEASE_PREDICATE_TYPE) == 0)
		whole = is_tree_before_excludes(check, subject);
	if (whole)
		candidate_cover_all(self, target);
	return whole;
}

static void set_digest(candidate *self, const struct algorithm *algorithm, GBytes *digest)
{
	g_autofree char *text = base64_encode(digest);
	if (!self->digests)
		self->digests = json_object_new_object();
	pvg_json_set_string(self->digests, algorithm->in_bundle, text);
}

void candidate_try_on(candidate *self, GBytes *bytes)
{
	for (size_t i = 0; i < G_N_ELEMENTS(algorithms); i++) {
		g_autoptr(GChecksum) hash = g_checksum_new(algorithms[i].type);
		g_checksum_update(hash, g_bytes_get_data(bytes, NULL),
				  (gssize)g_bytes_get_size(bytes));
		g_autoptr(GBytes) digest = finish(hash);
		set_digest(self, &algorithms[i], digest);
	}
}

static bool add_digest(candidate *self, const pvg_file *file, const struct algorithm *algorithm,
		       pvg_error **err)
{
	g_autoptr(GBytes) digest = digest_of(file, algorithm, err);
	if (digest)
		set_digest(self, algorithm, digest);
	return digest != NULL;
}

/* For a signature that states no digest. Its length tells its curve, which fixes the hash. */
static const struct algorithm *algorithm_of_curve(const struct signature *of)
{
	g_autoptr(GBytes) der =
		base64_member(pvg_json_at(pvg_json_get(of->bundle.parts, "signatures"), 0), "sig");
	for (size_t i = 0; i < G_N_ELEMENTS(algorithms); i++)
		if (g_bytes_get_size(der) <= algorithms[i].longest_signature)
			return &algorithms[i];
	return &algorithms[0];
}

/* Nothing signs the digest that the bundle states, so it only chooses the file to try. */
static bool compare_message(candidate *self, evidence *all, pvg_check *check, pvg_error **err)
{
	json_object *message = pvg_json_get(self->signature->bundle.parts, "message_digest");
	const struct algorithm *algorithm = &algorithms[0];
	for (size_t i = 0; i < G_N_ELEMENTS(algorithms); i++)
		if (pvg_json_is(message, "algorithm", algorithms[i].in_bundle))
			algorithm = &algorithms[i];
	g_autoptr(GBytes) stated = base64_member(message, "digest");
	g_autofree char *subject = subject_of(algorithm, stated);
	if (!cover_files(self, all, subject, err))
		return false;
	if (message && self->covered->len == 0 && !cover_fingerprint(self, check, subject)) {
		g_autoptr(GPtrArray) subjects = g_ptr_array_new();
		g_ptr_array_add(subjects, subject);
		if (!archive_compare(self, subjects, all, check, err))
			return false;
		/* No digest of a file in the archive may then stand in for its own. */
		if (self->covered->len > 0) {
			set_digest(self, algorithm, stated);
			return true;
		}
	}
	if (self->covered->len > 0)
		set_digest(self, algorithm, stated);

	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, all->target);
	if (!message && count != 1) {
		pvg_error_set(err, PVG_EINVALID,
			      "states no digest, so it can sign only a target that is one file, "
			      "and no directory or archive");
		return pvg_hint(err, "sign with `cosign sign-blob --bundle FILE`, in cosign 3 or "
				     "with --new-bundle-format");
	}
	if (self->covered->len == 0 && count == 1)
		candidate_cover_all(self, all->target);
	else if (self->covered->len == 0 || algorithm == &algorithms[0])
		return true;

	const pvg_file *file = files[g_array_index(self->covered, guint, 0)];
	if (!add_digest(self, file, &algorithms[0], err))
		return false;
	const struct algorithm *of_curve = algorithm_of_curve(self->signature);
	return message || of_curve == &algorithms[0] || add_digest(self, file, of_curve, err);
}

bool subjects_compare(candidate *self, evidence *all, pvg_check *check, pvg_error **err)
{
	const GPtrArray *subjects = self->signature->subjects;
	if (!subjects)
		return compare_message(self, all, check, err);
	g_autoptr(GHashTable) tried = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) others = g_ptr_array_new();
	for (size_t i = 0; i < subjects->len; i++) {
		if (!g_hash_table_add(tried, subjects->pdata[i]))
			continue;
		guint before = self->covered->len;
		if (!cover_files(self, all, subjects->pdata[i], err))
			return false;
		if (self->covered->len > before)
			continue;
		if (cover_fingerprint(self, check, subjects->pdata[i]))
			return true;
		g_ptr_array_add(others, subjects->pdata[i]);
	}

	/* A build may name some of the files beside the archive or the image that holds
	 * them all. */
	size_t count;
	pvg_target_files(&count, all->target);
	if (self->covered->len < count && !archive_compare(self, others, all, check, err))
		return false;
	return self->covered->len >= count || others->len == 0 ||
	       registry_compare(self, others, all, check, err);
}
