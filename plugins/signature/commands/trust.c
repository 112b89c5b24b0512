/* The hidden operation `sign.signers`: which of a policy's trusted signers signed each bundle. */
#include "trust.h"
#include "sign.h"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <string.h>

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

const struct trusted_key *trust_find_key(const trust *self, const char *hint)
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
		if (!ecdsa_check_key(keys->pdata[i], err))
			return false;
		g_autofree char *id = key_id(keys->pdata[i]);
		if (trust_find_key(self, id))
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

static bool run(struct pvg_call *call, pvg_error **err)
{
	/* Else libcrypto frees all its tables at exit, which takes as long as a signature. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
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
		pvg_json_append(answers, examine_bundle(&trusted, pvg_json_at(bundles, i)));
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
