/* The hidden operation `sign.signers`: which of a policy's trusted signers signed each bundle. */
#include "../keyless/keyless.h"
#include "sign.h"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <string.h>

struct trusted_key {
	EVP_PKEY *key;
	const char *name;
	char *id;
	char *cosign_hint; /* cosign names a key by the base64 of the digest of its DER */
};

/* One set of a policy's options, with its files read. */
typedef struct trust {
	GArray *keys;		 /* of struct trusted_key, all distinct */
	X509_STORE *roots;	 /* NULL if the policy has none; never the system's */
	json_object *subjects;	 /* NULL for any */
	json_object *identities; /* NULL for none */
	GPtrArray *trusted_roots;
	bool logged;
} trust;

/* One bundle under one set. */
typedef struct inquiry {
	const trust *trust;
	json_object *bundle; /* see sigstore_bundle */
	GPtrArray *certificates;
	struct ecdsa_message message;
	json_object *signers, *rejected;
} inquiry;

static void clear_key(void *data)
{
	struct trusted_key *trusted = data;
	EVP_PKEY_free(trusted->key);
	g_free(trusted->id);
	g_free(trusted->cosign_hint);
}

static void trust_clear(trust *self)
{
	g_array_unref(self->keys);
	X509_STORE_free(self->roots);
	g_ptr_array_unref(self->trusted_roots);
	/* What libcrypto queued on this thread must not be taken for the next caller's fault. */
	ERR_clear_error();
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(trust, trust_clear)

static const struct trusted_key *find_key(const trust *self, const char *hint)
{
	for (size_t i = 0; hint && i < self->keys->len; i++) {
		const struct trusted_key *key = &g_array_index(self->keys, struct trusted_key, i);
		if (g_str_equal(hint, key->id) || g_str_equal(hint, key->cosign_hint))
			return key;
	}
	return NULL;
}

static char *cosign_hint_of(EVP_PKEY *key)
{
	g_autoptr(GBytes) der = public_key_encode(key);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	SHA256(g_bytes_get_data(der, NULL), g_bytes_get_size(der), digest);
	return g_base64_encode(digest, sizeof digest);
}

static bool add_keys(trust *self, const char *name, const char *text, pvg_error **err)
{
	g_autoptr(GPtrArray) keys = public_keys_new();
	if (!public_keys_add_pem(keys, text, err))
		return false;
	if (keys->len == 0) {
		pvg_error_set(err, PVG_EUSAGE,
			      "holds no public key in PEM form (BEGIN PUBLIC KEY)");
		return pvg_hint(err, "give a certificate as a root, not as a key");
	}
	for (size_t i = 0; i < keys->len; i++) {
		g_autofree char *id = key_id(keys->pdata[i]);
		if (find_key(self, id))
			continue;
		struct trusted_key trusted = { keys->pdata[i], name, pvg_steal(&id),
					       cosign_hint_of(keys->pdata[i]) };
		EVP_PKEY_up_ref(trusted.key);
		g_array_append_val(self->keys, trusted);
	}
	return true;
}

static bool add_roots(trust *self, const char *name, const char *text, pvg_error **err)
{
	g_autoptr(GPtrArray) roots = certificates_new();
	if (!certificates_add_pem(roots, text, err))
		return false;
	if (!self->roots)
		self->roots = X509_STORE_new();
	for (size_t i = 0; i < roots->len; i++)
		if (!self->roots || !X509_STORE_add_cert(self->roots, roots->pdata[i]))
			return pvg_fail(err, PVG_EIO, "libcrypto cannot hold the root");
	return true;
}

static bool add_trusted_roots(trust *self, const char *name, const char *text, pvg_error **err)
{
	return trusted_roots_add(self->trusted_roots, text, err);
}

static bool read_files(trust *self, json_object *files,
		       bool (*add)(trust *, const char *, const char *, pvg_error **),
		       pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(files); i++) {
		const char *name = pvg_json_string(pvg_json_at(files, i), "name");
		const char *text = pvg_json_string(pvg_json_at(files, i), "text");
		/* The text would be stored with the policy, for every reader of the audit trail. */
		if (text && strstr(text, "PRIVATE KEY-----")) {
			pvg_error_set(err, PVG_EUSAGE, "%s: holds a private key", name);
			return pvg_hint(err, "give its public half: openssl pkey -in FILE -pubout");
		}
		if (!add(self, name, text ? text : "", err))
			return pvg_prefix(err, "%s: ", name);
	}
	return true;
}

static json_object *add_signer(inquiry *self, const char *id)
{
	json_object *found = pvg_json_append(self->signers, json_object_new_object());
	pvg_json_set_string(found, "key", id);
	return found;
}

static PVG_PRINTF(3, 4) json_object *reject(inquiry *self, const char *code, const char *format,
					    ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *why = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	json_object *rejection = pvg_json_append(self->rejected, json_object_new_object());
	pvg_json_set_string(rejection, "code", code);
	pvg_json_set_string(rejection, "message", why);
	return rejection;
}

static void reject_for(inquiry *self, const pvg_error *error)
{
	json_object *rejection =
		reject(self, error->name ? error->name : "malformed", "%s", error->message);
	pvg_json_set_string(rejection, "hint", error->hint);
}

static bool parse_member(json_object **out, json_object *bundle, const char *name, pvg_error **err)
{
	const char *text = pvg_json_string(bundle, name);
	return !text || pvg_json_parse(out, text, strlen(text), PVG_JSON_BOUNDED, err);
}

/* Checks the logs and timestamps of a good signature; @item lacks only those. */
static bool check_logs(const inquiry *self, struct signed_item item, pvg_error **err)
{
	PVG_AUTO(json_object) entries = NULL;
	PVG_AUTO(json_object) timestamps = NULL;
	if (!parse_member(&entries, self->bundle, "entries", err) ||
	    !parse_member(&timestamps, self->bundle, "timestamps", err) ||
	    !log_check_form(entries, err) || !timestamps_check_form(timestamps, err))
		return false;
	item.payload = self->message.payload;
	item.entries = entries;
	item.timestamps = timestamps;
	return keyless_check(self->trust->trusted_roots, &item, self->trust->logged, err);
}

static bool check_keyless(json_object *found, inquiry *self, pvg_error **err)
{
	json_object *signatures = pvg_json_get(self->bundle, "signatures");
	if (pvg_json_count(signatures) != 1)
		return pvg_fail(err, PVG_EINVALID,
				"a keyless bundle must have exactly one signature");
	for (size_t i = 0; i < self->certificates->len; i++)
		if (X509_self_signed(self->certificates->pdata[i], 0) == 1)
			return pvg_fail(err, PVG_EINVALID,
					"a keyless bundle must not hold a self-signed certificate");
	X509 *leaf = self->certificates->pdata[0];
	EVP_PKEY *key = X509_get0_pubkey(leaf);
	if (!ecdsa_check_key(key, NULL))
		return keyless_refuse(err, "unsupported_key",
				      "its certificate's key is unsupported: only ECDSA on P-256, "
				      "P-384 and P-521 is read");

	g_autoptr(GBytes) der = base64_member(pvg_json_at(signatures, 0), "sig");
	self->message.sha256_too = true;
	const struct ecdsa_digest *digest = ecdsa_verify(key, &self->message, der);
	if (!digest)
		return keyless_refuse(err, "bad_signature",
				      "the signature is bad: its certificate's key did not sign %s",
				      self->message.payload ? "this statement" : "this file");
	g_autoptr(GBytes) encoded = base64_member(
		pvg_json_at(pvg_json_get(self->bundle, "certificates"), 0), "rawBytes");
	struct signed_item item = {
		.signature = der, .digest = digest, .leaf = leaf, .signer = encoded
	};
	g_autofree char *id = key_id(key);
	pvg_json_set_string(found, "key", id);
	return check_logs(self, item, err) && leaf_describe(found, leaf, err) &&
	       keyless_check_identity(self->trust->identities, found, err);
}

static void try_keyless(inquiry *self)
{
	PVG_AUTO(json_object) found = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;
	if (!self->trust->identities)
		pvg_json_set_string(
			reject(self, "keyless",
			       "is a keyless Sigstore signature, and no identity is expected"),
			"hint", "give --identity and --issuer, or set `identities` in the policy");
	else if (check_keyless(found, self, &error))
		pvg_json_append(self->signers, pvg_steal(&found));
	else
		reject_for(self, error);
}

/* Why @leaf does not lead to a root today, or NULL. */
static const char *path_fault(const inquiry *self, X509 *leaf)
{
	STACK_OF(X509) *others = certificates_as_stack(self->certificates);
	PVG_AUTO(X509_STORE_CTX) path = X509_STORE_CTX_new();
	const char *fault = NULL;
	if (!path || X509_STORE_CTX_init(path, self->trust->roots, leaf, others) != 1)
		fault = "libcrypto failed";
	else if (X509_verify_cert(path) != 1)
		fault = X509_verify_cert_error_string(X509_STORE_CTX_get_error(path));
	sk_X509_free(others);
	return fault;
}

static bool allows_subject(const trust *self, const char *subject)
{
	for (size_t i = 0; i < pvg_json_count(self->subjects); i++)
		if (pvg_json_is(pvg_json_at(self->subjects, i), "", subject))
			return true;
	return !self->subjects;
}

static bool try_certificate(inquiry *self, X509 *leaf)
{
	g_autofree char *subject = certificate_subject(leaf);
	const char *fault = certificate_fault(leaf);
	const char *broken = fault ? NULL : path_fault(self, leaf);
	if (fault) {
		reject(self, "unfit_certificate", "the certificate of \"%s\" %s", subject, fault);
	} else if (broken) {
		reject(self, "untrusted_certificate",
		       "the certificate of \"%s\" has no valid path to a trusted root: %s", subject,
		       broken);
	} else if (!allows_subject(self->trust, subject)) {
		reject(self, "untrusted_subject", "\"%s\" is not one of the policy's `subjects`",
		       subject);
	} else {
		g_autofree char *id = key_id(X509_get0_pubkey(leaf));
		pvg_json_set_string(add_signer(self, id), "subject", subject);
		return true;
	}
	return false;
}

/* A trusted root beside keys, and no identities, can only mean that their signatures be logged. */
static bool keys_need_log(const trust *self)
{
	for (size_t i = 0; !self->identities && i < self->trusted_roots->len; i++)
		if (((const trusted_root *)self->trusted_roots->pdata[i])->logs->len > 0)
			return self->logged;
	return false;
}

/* Whether a trusted key made @der. It then counts, or is rejected with the reason. */
static bool try_keys(inquiry *self, GBytes *der)
{
	const char *hint = pvg_json_string(self->bundle, "hint");
	const struct trusted_key *named = find_key(self->trust, hint);
	/* A bundle has room for one hint, so it says nothing where several have signed. */
	bool binding = hint && pvg_json_count(pvg_json_get(self->bundle, "signatures")) == 1;
	self->message.sha256_too |= named && g_str_equal(hint, named->cosign_hint);
	for (size_t i = 0; i < self->trust->keys->len; i++) {
		const struct trusted_key *trusted =
			&g_array_index(self->trust->keys, struct trusted_key, i);
		if (binding && trusted != named)
			continue;
		struct signed_item item = {
			.signature = der, .digest = ecdsa_verify(trusted->key, &self->message, der)
		};
		if (!item.digest)
			continue;
		PVG_AUTO(pvg_error) error = NULL;
		g_autoptr(GBytes) encoded = item.signer =
			keys_need_log(self->trust) ? public_key_encode(trusted->key) : NULL;
		if (encoded && !check_logs(self, item, &error)) {
			pvg_error_hint(&error,
				       "without a trusted root, a key's signature needs no log");
			reject_for(self, error);
		} else {
			pvg_json_set_string(add_signer(self, trusted->id), "name", trusted->name);
		}
		return true;
	}
	return false;
}

static void reject_unknown(inquiry *self, size_t index)
{
	const char *hint = index == 0 ? pvg_json_string(self->bundle, "hint") : NULL;
	const struct trusted_key *named = find_key(self->trust, hint);
	if (self->trust->keys->len == 0 && !self->trust->roots)
		reject(self, KEYLESS_IDENTITY,
		       "is not a keyless signature, so it has no identity, and no key is trusted");
	else if (named)
		reject(self, "bad_signature",
		       "names the key %s, but the signature is bad: the %s or the signature was "
		       "changed",
		       named->name, self->message.payload ? "statement" : "file");
	else if (hint)
		reject(self, "untrusted_key", "names the key %.64s, which is not trusted", hint);
	else
		reject(self, "untrusted_key", "signature %zu is bad, or its key is not trusted",
		       index + 1);
}

/* A signature counts for one signer at most. */
static void try_signature(inquiry *self, size_t index)
{
	g_autoptr(GBytes) der =
		base64_member(pvg_json_at(pvg_json_get(self->bundle, "signatures"), index), "sig");
	bool certified = false;
	for (size_t i = 0; self->trust->roots && i < self->certificates->len; i++) {
		X509 *leaf = self->certificates->pdata[i];
		if (!ecdsa_verify(X509_get0_pubkey(leaf), &self->message, der))
			continue;
		if (try_certificate(self, leaf))
			return;
		certified = true;
	}
	if (!try_keys(self, der) && !certified)
		reject_unknown(self, index);
}

static void read_digests(struct ecdsa_message *message, json_object *digests)
{
	static const char *const names[HASH_COUNT] = { "SHA2_256", "SHA2_384", "SHA2_512" };
	for (size_t i = 0; i < HASH_COUNT; i++) {
		g_autoptr(GBytes) bytes = base64_member(digests, names[i]);
		size_t length = MIN(g_bytes_get_size(bytes), sizeof message->digests[i].bytes);
		if (length > 0)
			memcpy(message->digests[i].bytes, g_bytes_get_data(bytes, NULL), length);
		message->digests[i].length = length;
	}
	message->sha256_too = true;
}

/* Nothing signs `messageDigest`, so it is only compared with the file's real digest. */
static void check_message_digest(inquiry *self)
{
	json_object *stated = pvg_json_get(self->bundle, "message_digest");
	if (!stated || pvg_json_count(self->signers) == 0)
		return;
	g_autoptr(GBytes) actual = base64_member(pvg_json_get(self->bundle, "digests"),
						 pvg_json_string(stated, "algorithm"));
	g_autoptr(GBytes) claimed = base64_member(stated, "digest");
	if (g_bytes_equal(actual, claimed))
		return;
	json_object_array_del_idx(self->signers, 0, pvg_json_count(self->signers));
	reject(self, "malformed", "its messageDigest is not the digest of the file that it signs");
}

static json_object *examine(const trust *trusted, json_object *bundle)
{
	json_object *answer = json_object_new_object(), *text = pvg_json_get(bundle, "payload");
	g_autoptr(GBytes) payload = text ? g_bytes_new_static(json_object_get_string(text),
							      json_object_get_string_len(text))
					 : NULL;
	g_autoptr(GPtrArray) certificates = certificates_new();
	inquiry self = {
		.trust = trusted,
		.bundle = bundle,
		.certificates = certificates,
		.message = { payload },
		.signers = pvg_json_set(answer, "signers", json_object_new_array()),
		.rejected = pvg_json_set(answer, "rejected", json_object_new_array()),
	};
	if (!payload)
		read_digests(&self.message, pvg_json_get(bundle, "digests"));

	PVG_AUTO(pvg_error) error = NULL;
	if (!certificates_add_encoded(certificates, pvg_json_get(bundle, "certificates"), &error))
		reject_for(&self, error);
	else if (pvg_json_true(bundle, "keyless") && certificates->len > 0)
		try_keyless(&self);
	else
		for (size_t i = 0; i < pvg_json_count(pvg_json_get(bundle, "signatures")); i++)
			try_signature(&self, i);
	check_message_digest(&self);
	return answer;
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	const char *text = pvg_json_string(call->input, "trust");
	PVG_AUTO(json_object) options = NULL;
	if (!pvg_json_parse(&options, text, strlen(text), 0, err))
		return false;
	g_auto(trust) trusted = {
		.keys = g_array_new(false, false, sizeof(struct trusted_key)),
		.subjects = pvg_json_get(options, "subjects"),
		.identities = pvg_json_get(options, "identities"),
		.trusted_roots = trusted_roots_new(),
		.logged = !pvg_json_is(options, "logs", "none"),
	};
	g_array_set_clear_func(trusted.keys, clear_key);
	if (!read_files(&trusted, pvg_json_get(options, "keys"), add_keys, err) ||
	    !read_files(&trusted, pvg_json_get(options, "roots"), add_roots, err) ||
	    !read_files(&trusted, pvg_json_get(options, "trusted_root"), add_trusted_roots, err))
		return false;
	if (trusted.identities && trusted.trusted_roots->len == 0) {
		pvg_error_set(
			err, PVG_EUSAGE,
			"a keyless signer needs a Sigstore trusted root: give --trusted-root FILE "
			"with --identity, or set `trusted_root` in the policy or under "
			"[signature] in the configuration");
		return pvg_hint(err, FETCH_ROOT_HINT);
	}

	call->output = json_object_new_object();
	json_object *ids = pvg_json_set(call->output, "keys", json_object_new_array());
	for (size_t i = 0; i < trusted.keys->len; i++)
		pvg_json_append(ids,
				json_object_new_string(
					g_array_index(trusted.keys, struct trusted_key, i).id));
	json_object *answers = pvg_json_set(call->output, "bundles", json_object_new_array());
	json_object *bundles = pvg_json_get(call->input, "bundles");
	for (size_t i = 0; i < pvg_json_count(bundles); i++)
		pvg_json_append(answers, examine(&trusted, pvg_json_at(bundles, i)));
	return true;
}

/* The output has `keys`, the ids of the distinct trusted keys, and for each of `bundles` its
 * `signers` and why any signature was `rejected`. */
const struct pvg_operation signers_operation = {
	.size = sizeof signers_operation,
	.name = "sign.signers",
	.summary = "find the trusted signers of bundles, for signature.signer",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("trust", PVG_TEXT, .required = true,
			      .help = "one set of the options of signature.signer, as JSON text"),
		PVG_PARAMETER("bundles", PVG_VALUE,
			      .help = "the parts of each bundle, with its `payload` or else the "
				      "`digests` of the file")),
	.run = run,
};
