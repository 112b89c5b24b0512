/* The hidden operation `sign.signers`: which of a policy's trusted signers signed a bundle. */
#include "sign.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

PVG_DEFINE_AUTO(X509_STORE_CTX, X509_STORE_CTX_free)

struct trusted_key {
	EVP_PKEY *key;
	char *hint;
	const char *name;
};

typedef struct inquiry {
	GArray *keys;	       /* of struct trusted_key, all distinct */
	X509_STORE *roots;     /* NULL if the policy has none; never the system's */
	json_object *subjects; /* NULL for any */

	json_object *signatures;
	const char *hint; /* of the first signature's key, or NULL */
	GPtrArray *certificates;
	struct ecdsa_message message;
	json_object *signers, *rejected;
} inquiry;

static void clear_key(void *data)
{
	struct trusted_key *trusted = data;
	EVP_PKEY_free(trusted->key);
	g_free(trusted->hint);
}

static void inquiry_clear(inquiry *self)
{
	g_array_unref(self->keys);
	X509_STORE_free(self->roots);
	g_ptr_array_unref(self->certificates);
	/* What libcrypto queued on this thread must not be taken for the next caller's fault. */
	ERR_clear_error();
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(inquiry, inquiry_clear)

static const struct trusted_key *find_key(const inquiry *self, const char *hint)
{
	for (size_t i = 0; hint && i < self->keys->len; i++)
		if (g_str_equal(hint, g_array_index(self->keys, struct trusted_key, i).hint))
			return &g_array_index(self->keys, struct trusted_key, i);
	return NULL;
}

static bool add_key(inquiry *self, const char *name, const uint8_t *der, long length,
		    pvg_error **err)
{
	PVG_AUTO(EVP_PKEY) key = d2i_PUBKEY(NULL, &der, length);
	if (!ecdsa_check_key(key, err))
		return false;
	g_autofree char *hint = ecdsa_key_hint(key);
	if (find_key(self, hint))
		return true;
	struct trusted_key trusted = { .hint = pvg_steal(&hint), .name = name };
	trusted.key = pvg_steal(&key);
	g_array_append_val(self->keys, trusted);
	return true;
}

static bool add_keys(inquiry *self, const char *name, const char *text, pvg_error **err)
{
	PVG_AUTO(BIO) pem = BIO_new_mem_buf(text, -1);
	size_t count = 0;
	uint8_t *der;
	long length;
	for (; PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_PUBLIC, pem, NULL, (void *)"");
	     count++) {
		bool added = add_key(self, name, der, length, err);
		OPENSSL_free(der);
		if (!added)
			return false;
	}
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return pvg_fail(err, PVG_EUSAGE, "holds a damaged public key");
	if (count > 0)
		return true;
	pvg_error_set(err, PVG_EUSAGE, "holds no public key in PEM form (BEGIN PUBLIC KEY)");
	return pvg_hint(err, "give a certificate as a root, not as a key");
}

static bool add_roots(inquiry *self, const char *name, const char *text, pvg_error **err)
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

static bool read_files(inquiry *self, json_object *files,
		       bool (*add)(inquiry *, const char *, const char *, pvg_error **),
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

/* A signer is a key. Certificates of one subject are also one signer, who renewed a key. */
static void count_signer(inquiry *self, const char *hint, const char *member, const char *name)
{
	for (size_t i = 0; i < pvg_json_count(self->signers); i++) {
		json_object *known = pvg_json_at(self->signers, i);
		if (pvg_json_is(known, "key", hint) ||
		    (g_str_equal(member, "subject") && pvg_json_is(known, member, name)))
			return;
	}
	json_object *signer = pvg_json_append(self->signers, json_object_new_object());
	pvg_json_set_string(signer, "key", hint);
	pvg_json_set_string(signer, member, name);
}

static PVG_PRINTF(2, 3) void reject(inquiry *self, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *why = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	pvg_json_append(self->rejected, json_object_new_string(why));
}

/* Why @leaf does not lead to a root today, or NULL. */
static const char *path_fault(const inquiry *self, X509 *leaf)
{
	STACK_OF(X509) *others = sk_X509_new_null();
	for (size_t i = 0; i < self->certificates->len; i++)
		sk_X509_push(others, (X509 *)self->certificates->pdata[i]);
	PVG_AUTO(X509_STORE_CTX) path = X509_STORE_CTX_new();
	const char *fault = "libcrypto failed";
	if (path && X509_STORE_CTX_init(path, self->roots, leaf, others) == 1)
		fault = X509_verify_cert(path) == 1
				? NULL
				: X509_verify_cert_error_string(X509_STORE_CTX_get_error(path));
	sk_X509_free(others);
	return fault;
}

static bool allows_subject(const inquiry *self, const char *subject)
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
		reject(self, "the certificate of \"%s\" %s", subject, fault);
	} else if (broken) {
		reject(self, "the certificate of \"%s\" has no valid path to a trusted root: %s",
		       subject, broken);
	} else if (!allows_subject(self, subject)) {
		reject(self, "\"%s\" is not one of the policy's `subjects`", subject);
	} else {
		g_autofree char *hint = ecdsa_key_hint(X509_get0_pubkey(leaf));
		count_signer(self, hint, "subject", subject);
		return true;
	}
	return false;
}

static bool try_keys(inquiry *self, json_object *signature)
{
	/* A bundle has room for one hint, so it says nothing where several have signed. */
	const char *hint = pvg_json_count(self->signatures) == 1 ? self->hint : NULL;
	for (size_t i = 0; i < self->keys->len; i++) {
		const struct trusted_key *trusted =
			&g_array_index(self->keys, struct trusted_key, i);
		if ((!hint || g_str_equal(hint, trusted->hint)) &&
		    ecdsa_verify(trusted->key, &self->message, signature)) {
			count_signer(self, trusted->hint, "name", trusted->name);
			return true;
		}
	}
	return false;
}

static void reject_unknown(inquiry *self, size_t index)
{
	const char *hint = index == 0 ? self->hint : NULL;
	const struct trusted_key *named = find_key(self, hint);
	if (named)
		reject(self,
		       "names the key %s, but the signature is bad: the statement or the signature "
		       "was changed",
		       named->name);
	else if (hint)
		reject(self, "names the key %.64s, which is not trusted", hint);
	else
		reject(self, "signature %zu is bad, or its key is not trusted", index + 1);
}

/* A signature counts for one signer at most. */
static void try_signature(inquiry *self, size_t index)
{
	json_object *signature = pvg_json_at(self->signatures, index);
	bool certified = false;
	for (size_t i = 0; self->roots && i < self->certificates->len; i++) {
		X509 *leaf = self->certificates->pdata[i];
		if (!ecdsa_verify(X509_get0_pubkey(leaf), &self->message, signature))
			continue;
		if (try_certificate(self, leaf))
			return;
		certified = true;
	}
	if (!try_keys(self, signature) && !certified)
		reject_unknown(self, index);
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	const char *text = pvg_json_string(call->input, "trust");
	json_object *payload = pvg_json_get(call->input, "payload");
	g_autoptr(GBytes) bytes = g_bytes_new_static(json_object_get_string(payload),
						     json_object_get_string_len(payload));
	PVG_AUTO(json_object) trust = NULL;
	if (!pvg_json_parse(&trust, text, strlen(text), 0, err))
		return false;

	PVG_AUTO(json_object) output = json_object_new_object();
	g_auto(inquiry) self = {
		.keys = g_array_new(false, false, sizeof(struct trusted_key)),
		.subjects = pvg_json_get(trust, "subjects"),
		.signatures = pvg_json_get(call->input, "signatures"),
		.hint = pvg_json_string(call->input, "hint"),
		.certificates = certificates_new(),
		.message = { bytes },
		.signers = pvg_json_set(output, "signers", json_object_new_array()),
		.rejected = pvg_json_set(output, "rejected", json_object_new_array()),
	};
	g_array_set_clear_func(self.keys, clear_key);
	if (!read_files(&self, pvg_json_get(trust, "keys"), add_keys, err) ||
	    !read_files(&self, pvg_json_get(trust, "roots"), add_roots, err))
		return false;
	pvg_json_set_u64(output, "distinct_keys", self.keys->len);

	if (!certificates_add_encoded(self.certificates, pvg_json_get(call->input, "certificates"),
				      err))
		return false;
	for (size_t i = 0; i < pvg_json_count(self.signatures); i++)
		try_signature(&self, i);
	call->output = pvg_steal(&output);
	return true;
}

const struct pvg_operation signers_operation = {
	.size = sizeof signers_operation,
	.name = "sign.signers",
	.summary = "find the trusted signers of a bundle, for signature.signer",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("trust", PVG_TEXT, .required = true,
			      .help = "the options of signature.signer, as JSON text"),
		/* The members of an oms_envelope. Without them, it only reads the trust. */
		PVG_PARAMETER("payload", PVG_TEXT, .help = "the statement"),
		PVG_PARAMETER("signatures", PVG_VALUE, .help = "the envelope's signatures"),
		PVG_PARAMETER("certificates", PVG_VALUE, .help = "the bundle's certificates"),
		PVG_PARAMETER("hint", PVG_TEXT, .help = "the bundle's name for the first key")),
	.run = run,
};
