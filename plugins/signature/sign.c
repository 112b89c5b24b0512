/* `provgate sign`: writes model.sig, or joins those who have signed the same files. */
#include "sign.h"

#include <openssl/err.h>
#include <provgate/formats/weights.h>
#include <provgate/plugin.h>
#include <string.h>

typedef struct signing {
	pvg_context *context;
	bool replace;
	const char **exclude;
	char *path; /* of the signature */
	int lock;
	sign_identity *identity;
	pvg_target *target;
	const pvg_tree *tree;
	oms_signature *earlier; /* NULL if there is none that can be read */
} signing;

static void signing_clear(signing *self)
{
	oms_signature_free(self->earlier);
	pvg_target_free(self->target);
	sign_identity_free(self->identity);
	pvg_close(&self->lock);
	g_free(self->path);
	g_free(self->exclude);
	ERR_clear_error();
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(signing, signing_clear)

static bool open_target(signing *self, json_object *input, pvg_error **err)
{
	const char *name = pvg_json_string(input, "target");
	bool directory = g_file_test(name, G_FILE_TEST_IS_DIR);
	if (!directory && !g_file_test(name, G_FILE_TEST_IS_REGULAR))
		return pvg_fail(err, PVG_EUSAGE, "%s is not a directory or a file on this machine",
				name);
	g_autofree char *place = directory ? g_strdup(name) : g_path_get_dirname(name);
	self->path = g_build_filename(place, PVG_SIGNATURE_FILE, NULL);

	struct pvg_target_options options = { .size = sizeof options, .exclude = self->exclude };
	g_autofree char *last = g_path_get_basename(name);
	if (!directory && g_str_equal(last, PVG_SIGNATURE_FILE))
		return pvg_fail(err, PVG_EUSAGE, "%s is a signature; sign its directory", name);
	/* Without the lock, one of two who sign at once would overwrite the other. */
	if (!pvg_lock(&self->lock, place, false, err) ||
	    !pvg_target_open(&self->target, self->context, name, &options, err))
		return false;
	if (directory || pvg_target_is_file(self->target))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "%s is an archive", name);
	return pvg_hint(err, "sign the directory, then pack it with its " PVG_SIGNATURE_FILE);
}

static const pvg_file *file_of(const signing *self, const struct oms_part *part)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);
	if (pvg_target_is_file(self->target) && g_str_equal(part->path, OMS_SINGLE_FILE))
		return count == 1 ? files[0] : NULL;
	const pvg_file *file = pvg_target_find(self->target, part->path);
	return file && !file->directory ? file : NULL;
}

/* A file's signature lies beside it, where that of its directory or its neighbour may be. */
static bool check_place_is_free(const signing *self, pvg_error **err)
{
	if (!self->earlier || self->replace || !pvg_target_is_file(self->target))
		return true;
	g_autofree char *name = compose_subject_name(self->target);
	json_object *subjects = pvg_json_get(self->earlier->statement, "subject");
	if (pvg_json_is(pvg_json_at(subjects, 0), "name", name) && self->earlier->parts->len == 1 &&
	    file_of(self, oms_part_at(self->earlier, 0)))
		return true;
	pvg_error_set(err, PVG_EEXISTS, "%s is the signature of something else", self->path);
	return pvg_hint(err, "sign the whole directory, or give --replace");
}

static bool read_earlier(signing *self, pvg_error **err)
{
	const pvg_file *file = pvg_target_find(self->target, PVG_SIGNATURE_FILE);
	PVG_AUTO(pvg_error) error = NULL;
	if (file && !oms_signature_read(&self->earlier, self->context, file, &error) &&
	    error->code != PVG_EINVALID)
		return pvg_forward(err, &error);

	for (size_t i = 0; self->earlier && i < self->earlier->parts->len; i++) {
		const pvg_file *listed = file_of(self, oms_part_at(self->earlier, i));
		pvg_digest digest;
		if (listed && oms_file_digest(&digest, self->earlier, i))
			oms_offer_hints(self->earlier, &digest, listed);
	}
	return check_place_is_free(self, err);
}

static bool hash_files(signing *self, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);
	for (size_t i = 0; i < count; i++)
		if (!pvg_weights_check_format(files[i], err))
			return false;
	if (!pvg_target_tree(&self->tree, self->target, err))
		return false;

	for (size_t i = 0; i < count; i++) {
		if (!pvg_digest_equal(pvg_file_digest(files[i]), &self->identity->key_file))
			continue;
		pvg_error_set(err, PVG_EUSAGE, "is the private key, and would ship with the model");
		pvg_error_hint(err, "move it out of the directory");
		return pvg_locate(err, files[i]->path, 0);
	}
	return true;
}

/* Whether the earlier signature lists exactly the present files, and has room for another. */
static bool can_join(const signing *self)
{
	if (!self->earlier || self->earlier->envelope->keyless ||
	    self->earlier->parts->len != self->tree->count)
		return false;
	for (size_t i = 0; i < self->tree->count; i++) {
		const pvg_file *file = file_of(self, oms_part_at(self->earlier, i));
		const pvg_digest *actual = file ? pvg_file_digest(file) : NULL;
		pvg_digest listed;
		if (!actual || !oms_file_digest(&listed, self->earlier, i) ||
		    !pvg_digest_equal(&listed, actual))
			return false;
	}
	return true;
}

/* To join a statement is also to agree that the paths which it ignores may hold anything. */
static bool check_ignored(const signing *self, pvg_error **err)
{
	g_autoptr(GList) paths = g_hash_table_get_keys(self->earlier->ignored);
	for (const GList *path = paths; path; path = path->next) {
		if (pvg_tree_leaves_out(path->data) || pvg_path_excluded(path->data, self->exclude))
			continue;
		pvg_error_set(err, PVG_EINVALID, "%s lets \"%s\" hold anything", self->path,
			      (const char *)path->data);
		return pvg_hint(err, "agree to that with --exclude, or drop the other signatures "
				     "with --replace");
	}
	return true;
}

static bool write_bundle(const signing *self, json_object *bundle, pvg_error **err)
{
	size_t length;
	g_autofree char *text = pvg_json_print(&length, bundle, 0);
	if (length >= OMS_MAX_SIZE)
		return pvg_fail(err, PVG_EINVALID, "%s would be larger than the limit of %d MiB",
				self->path, (int)(OMS_MAX_SIZE >> 20));
	if (!oms_bundle_check(bundle, err))
		return pvg_prefix(err, "%s would be past a limit: ", self->path);
	text[length] = '\n';
	return pvg_write_file(self->path, text, length + 1, err);
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	g_auto(signing) self = { .context = call->context,
				 .replace = pvg_json_true(call->input, "replace"),
				 .exclude = pvg_json_strings(call->input, "exclude"),
				 .lock = -1 };
	if (!sign_identity_load(&self.identity, call->context, call->input, err) ||
	    !open_target(&self, call->input, err) || !read_earlier(&self, err) ||
	    !hash_files(&self, err))
		return false;

	const oms_envelope *earlier = self.earlier ? self.earlier->envelope : NULL;
	PVG_AUTO(json_object) others = self.earlier ? compose_others(self.identity, earlier) : NULL;
	size_t count = pvg_json_count(others);
	bool join = count > 0 && !self.replace && can_join(&self);
	if (join && !check_ignored(&self, err))
		return false;

	g_autoptr(GBytes) payload =
		join ? g_bytes_ref(earlier->payload) : compose_statement(self.target);
	PVG_AUTO(json_object) bundle = NULL;
	if (!compose_bundle(&bundle, self.identity, payload, join ? earlier : NULL, err) ||
	    !write_bundle(&self, bundle, err))
		return false;

	g_autofree char *hint = ecdsa_key_hint(self.identity->key);
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "signature", self.path);
	pvg_json_set_digest(call->output, "fingerprint", &self.tree->fingerprint);
	pvg_json_set_u64(call->output, "files", self.tree->count);
	pvg_json_set_string(call->output, "key", hint);
	pvg_json_set_u64(call->output, "kept", join ? count : 0);
	pvg_json_set_u64(call->output, "dropped", join ? 0 : count);
	return true;
}

static void print_count(const struct pvg_printer *printer, json_object *output, const char *verb)
{
	uint64_t count;
	if (pvg_json_u64(&count, output, verb) && count > 0)
		pvg_print_line(printer, "%s %u signature%s by others", verb, (unsigned int)count,
			       count == 1 ? "" : "s");
}

static void print_text(const struct pvg_printer *printer, json_object *output)
{
	if (!printer->quiet) {
		pvg_print_line(printer, "signed %s in %s", pvg_json_string(output, "fingerprint"),
			       pvg_json_string(output, "signature"));
		print_count(printer, output, "kept");
	}
	print_count(printer, output, "dropped");
}

static const struct pvg_operation sign_operation = {
	.size = sizeof sign_operation,
	.name = "sign",
	.summary = "Sign a directory's files in model.sig (OpenSSF Model Signing)",
	.example = "provgate sign my-lora --key release.pem",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .local = true, .metavar = "DIR",
			      .help = "the directory, or one file, to sign"),
		PVG_PARAMETER("key", PVG_TEXT, .required = true, .local = true, .metavar = "FILE",
			      .help = "the private key (PEM); $PROVGATE_KEY_PASSWORD decrypts it"),
		PVG_PARAMETER(
			"certificate", PVG_TEXT, .local = true, .metavar = "FILE",
			.help = "the key's certificate (PEM), for verifiers that trust a root"),
		PVG_PARAMETER("chain", PVG_LIST, .local = true, .metavar = "FILE",
			      .help = "intermediate certificates (PEM)"),
		PVG_PARAMETER("exclude", PVG_LIST, .metavar = "GLOB",
			      .help = "leave these files unsigned"),
		PVG_PARAMETER("replace", PVG_FLAG,
			      .help = "drop what others have signed, instead of joining them")),
	.formats = PVG_FORMATS({ "text", print_text }),
	.run = run,
};

PVG_PLUGIN(.description = "signs models, and checks signatures for signature.signer",
	   .operations = PVG_OPERATIONS(&sign_operation, &signers_operation));
