/* Checks the signatures of one bundle against one set of trusted signers. */
#include "trust.h"

#include <string.h>

/* One bundle under one set. */
typedef struct examination {
	const trust *trust;
	json_object *bundle; /* see sigstore_bundle */
	GPtrArray *certificates;
	struct ecdsa_message message;
	json_object *signers, *rejected;
} examination;

static json_object *add_signer(examination *self, const char *id)
{
	json_object *found = pvg_json_append(self->signers, json_object_new_object());
	pvg_json_set_string(found, "key", id);
	return found;
}

static PVG_PRINTF(3, 4) json_object *reject(examination *self, const char *code, const char *format,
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

static void reject_for(examination *self, const pvg_error *error)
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
static bool check_logs(const examination *self, struct signed_item item, pvg_error **err)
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

static bool check_keyless(json_object *found, examination *self, pvg_error **err)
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
	const struct ecdsa_digest *digest = ecdsa_verify(key, &self->message, der);
	if (!digest)
		return keyless_refuse(err, "bad_signature",
				      "the signature is bad: its certificate's key did not sign %s",
				      self->message.payload ? "this statement" : "this file");
	g_autoptr(GBytes) encoded = base64_member(
		pvg_json_at(pvg_json_get(self->bundle, "certificates"), 0), "rawBytes");
	g_autoptr(GPtrArray) path = certificates_new();
	struct signed_item item = {
		.signature = der, .digest = digest, .leaf = leaf, .path = path, .signer = encoded
	};
	if (!check_logs(self, item, err))
		return false;
	g_autofree char *id = key_id(key);
	pvg_json_set_string(found, "key", id);
	certificate_name_authorities(found, path);
	return leaf_describe(found, leaf, err) &&
	       keyless_check_identity(self->trust->identities, found, err);
}

static void try_keyless(examination *self)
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

static bool allows_subject(const trust *self, const char *subject)
{
	for (size_t i = 0; i < pvg_json_count(self->subjects); i++)
		if (pvg_json_is(pvg_json_at(self->subjects, i), "", subject))
			return true;
	return !self->subjects;
}

static bool try_certificate(examination *self, X509 *leaf)
{
	g_autofree char *subject = certificate_subject(leaf);
	const char *fault = certificate_fault(leaf);
	g_autoptr(GPtrArray) path = certificates_new();
	const char *broken =
		fault ? NULL
		      : certificate_find_path(path, leaf, self->certificates, self->trust->roots);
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
		json_object *found = add_signer(self, id);
		pvg_json_set_string(found, "subject", subject);
		certificate_name_authorities(found, path);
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
static bool try_keys(examination *self, GBytes *der)
{
	const char *hint = pvg_json_string(self->bundle, "hint");
	const struct trusted_key *named = trust_find_key(self->trust, hint);
	/* A bundle has room for one hint, so it says nothing where several have signed. */
	bool binding = hint && pvg_json_count(pvg_json_get(self->bundle, "signatures")) == 1;
	self->message.sha256_too |= named && g_strcmp0(hint, named->cosign_hint) == 0;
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

static void reject_unknown(examination *self, size_t index)
{
	const char *hint = index == 0 ? pvg_json_string(self->bundle, "hint") : NULL;
	const struct trusted_key *named = trust_find_key(self->trust, hint);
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
static void try_signature(examination *self, size_t index)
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

/* cosign writes a key's own certificate where a keyless one goes. Only the former has a subject.
 * OMS has another member for it. */
static void try_all(examination *self)
{
	const trust *trusted = self->trust;
	bool keyless = pvg_json_true(self->bundle, "keyless") && self->certificates->len > 0;
	bool by_key = !keyless;
	if (keyless && !pvg_json_true(self->bundle, "oms") &&
	    (trusted->keys->len > 0 || trusted->roots))
		by_key = X509_NAME_entry_count(
				 X509_get_subject_name(self->certificates->pdata[0])) > 0;
	self->message.sha256_too |= keyless;

	for (size_t i = 0; by_key && i < pvg_json_count(pvg_json_get(self->bundle, "signatures"));
	     i++)
		try_signature(self, i);
	if (!by_key || (keyless && trusted->identities && pvg_json_count(self->signers) == 0))
		try_keyless(self);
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
static void check_message_digest(examination *self)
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

json_object *examine_bundle(const trust *trusted, json_object *bundle)
{
	json_object *answer = json_object_new_object(), *text = pvg_json_get(bundle, "payload");
	g_autoptr(GBytes) payload = text ? g_bytes_new_static(json_object_get_string(text),
							      json_object_get_string_len(text))
					 : NULL;
	g_autoptr(GPtrArray) certificates = certificates_new();
	examination self = {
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
	else
		try_all(&self);
	check_message_digest(&self);
	return answer;
}
