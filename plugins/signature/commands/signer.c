/* Reads the key and the certificates of whoever signs. */
#include "sign.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#define MAX_PEM_SIZE (1 << 20)
#define PASSWORD_VARIABLE "PROVGATE_KEY_PASSWORD"

const struct pvg_parameter key_parameter = {
	"key",
	PVG_TEXT,
	.local = true,
	.metavar = "FILE",
	.help = "the private key (PEM), which $" PASSWORD_VARIABLE
		" decrypts; with --signer, the public key",
};
const struct pvg_parameter signer_parameter = {
	"signer",
	PVG_TEXT,
	.local = true,
	.metavar = "COMMAND",
	.help = "a shell command that reads a digest and writes its signature, for a key in a KMS "
		"or HSM",
};
const struct pvg_parameter certificate_parameter = {
	"certificate",
	PVG_TEXT,
	.local = true,
	.metavar = "FILE",
	.help = "the key's certificate (PEM), for verifiers that trust a root",
};
const struct pvg_parameter chain_parameter = {
	"chain",
	PVG_LIST,
	.local = true,
	.metavar = "FILE",
	.help = "intermediate certificates (PEM)",
};

typedef struct pem_text {
	char *bytes; /* as saved */
	size_t length;
	char *text;
} pem_text;

static void pem_text_clear(pem_text *text)
{
	if (text->bytes)
		OPENSSL_cleanse(text->bytes, text->length);
	if (text->text)
		OPENSSL_cleanse(text->text, strlen(text->text));
	g_free(text->bytes);
	g_free(text->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pem_text, pem_text_clear)

/* It may be a pipe, so that a secret from a vault need not touch the disk. */
static bool read_pem(pem_text *out, const char *path, pvg_error **err)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return pvg_fail(err, errno == ENOENT ? PVG_EUSAGE : PVG_EIO, "cannot open it: %m");
	out->bytes = g_malloc(MAX_PEM_SIZE + 1);
	out->length = fread(out->bytes, 1, MAX_PEM_SIZE + 1, file);
	bool done = !ferror(file) ||
		    pvg_fail(err, errno == EISDIR ? PVG_EUSAGE : PVG_EIO, "cannot read it: %m");
	fclose(file);
	if (!done)
		return false;
	if (out->length > MAX_PEM_SIZE)
		return pvg_fail(err, PVG_EUSAGE, "is larger than the limit of 1 MiB");
	if (pvg_text_decode(&out->text, out->bytes, out->length, NULL))
		return true;
	/* The text around the blocks may be in a code page, as a name from a .pfx often is. */
	out->text = g_strndup(out->bytes, out->length);
	if (strstr(out->text, "-----BEGIN "))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "is not PEM text");
	return pvg_hint(err,
			"convert DER with `openssl pkey` or `openssl x509`, and a .pfx or .p12 "
			"with `openssl pkcs12`");
}

static int give_password(char *buffer, int capacity, int writing, void *asked)
{
	*(bool *)asked = true;
	const char *password = getenv(PASSWORD_VARIABLE);
	size_t length = password ? g_strlcpy(buffer, password, capacity) : SIZE_MAX;
	return length < (size_t)capacity ? (int)length : -1;
}

static bool read_private_key(signer *self, pvg_context *context, const char *path, pvg_error **err)
{
	g_auto(pem_text) text = { 0 };
	if (!read_pem(&text, path, err))
		return false;
	self->key_file = pvg_sha256(context, text.bytes, text.length);
	PVG_AUTO(BIO) pem = BIO_new_mem_buf(text.text, -1);
	bool encrypted = false;
	self->key = PEM_read_bio_PrivateKey(pem, NULL, give_password, &encrypted);
	if (self->key)
		return ecdsa_check_key(self->key, err);
	if (encrypted)
		return pvg_fail(err, PVG_EUSAGE,
				"is encrypted, and $" PASSWORD_VARIABLE
				" does not hold its password");
	pvg_error_set(err, PVG_EUSAGE, "holds no private key in PEM form (BEGIN PRIVATE KEY)");
	if (strstr(text.text, "SIGSTORE PRIVATE KEY"))
		return pvg_hint(err, "only cosign reads its own key files: sign with `cosign "
				     "sign-blob`, and verify with --signature");
	return false;
}

/* The file's public keys or, if it has none, the key of its first certificate. */
static bool read_public_keys(GPtrArray *keys, const char *path, pvg_error **err)
{
	g_auto(pem_text) text = { 0 };
	if (!read_pem(&text, path, err) || !public_keys_add_pem(keys, text.text, err))
		return false;
	if (keys->len > 0)
		return true;
	g_autoptr(GPtrArray) certificates = certificates_new();
	if (!certificates_add_pem(certificates, text.text, NULL)) {
		pvg_error_set(err, PVG_EUSAGE,
			      "holds no public key in PEM form (BEGIN PUBLIC KEY)");
		return pvg_hint(err, "`openssl pkey -in FILE -pubout` prints a key's public half");
	}
	EVP_PKEY *key = X509_get_pubkey(certificates->pdata[0]);
	if (!key)
		return pvg_fail(err, PVG_EUSAGE, "holds a damaged public key");
	g_ptr_array_add(keys, key);
	return true;
}

static bool read_public_key(signer *self, const char *path, pvg_error **err)
{
	g_autoptr(GPtrArray) keys = public_keys_new();
	if (!read_public_keys(keys, path, err))
		return false;
	if (keys->len > 1)
		return pvg_fail(err, PVG_EUSAGE,
				"holds several public keys; give the signer's alone");
	self->key = g_ptr_array_steal_index(keys, 0);
	return ecdsa_check_key(self->key, err);
}

static bool read_certificates(signer *self, const char *path, pvg_error **err)
{
	g_auto(pem_text) text = { 0 };
	if (!read_pem(&text, path, err) || !certificates_add_pem(self->chain, text.text, err))
		return pvg_locate(err, path, 0);
	return true;
}

static bool check_leaf(const signer *self, pvg_error **err)
{
	X509 *leaf = self->chain->pdata[0];
	if (EVP_PKEY_eq(X509_get0_pubkey(leaf), self->key) != 1)
		return pvg_fail(err, PVG_EUSAGE, "is not the certificate of the signing key");
	const char *fault = certificate_fault(leaf);
	if (fault)
		return pvg_fail(err, PVG_EUSAGE, "the certificate %s", fault);
	return true;
}

bool signer_load(signer **out, pvg_context *context, json_object *input, pvg_error **err)
{
	const char *command = pvg_json_string(input, "signer");
	const char *leaf = pvg_json_string(input, "certificate");
	const char *key = pvg_json_string(input, "key");
	json_object *chain = pvg_json_get(input, "chain");
	if (!leaf && pvg_json_count(chain) > 0)
		return pvg_fail(err, PVG_EUSAGE, "--chain needs --certificate");
	if (!key && command)
		key = leaf;
	if (!key)
		return pvg_fail(err, PVG_EUSAGE, "--key is required: the %s key to sign with",
				command ? "public half of the" : "private");

	PVG_AUTO(signer) self = g_new0(signer, 1);
	self->command = command;
	self->chain = certificates_new();
	if (!(command ? read_public_key(self, key, err)
		      : read_private_key(self, context, key, err)))
		return pvg_locate(err, key, 0);
	if (leaf && !(read_certificates(self, leaf, err) && check_leaf(self, err)))
		return pvg_locate(err, leaf, 0);
	for (size_t i = 0; i < pvg_json_count(chain); i++)
		if (!read_certificates(self, json_object_get_string(pvg_json_at(chain, i)), err))
			return false;
	*out = pvg_steal(&self);
	return true;
}

void signer_free(signer *self)
{
	if (!self)
		return;
	EVP_PKEY_free(self->key);
	g_ptr_array_unref(self->chain);
	g_free(self);
	/* What libcrypto queued on this thread must not be taken for the next caller's fault. */
	ERR_clear_error();
}

static bool run_keys(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "file");
	g_autoptr(GPtrArray) keys = public_keys_new();
	bool read = read_public_keys(keys, path, err);
	ERR_clear_error();
	if (!read)
		return pvg_locate(err, path, 0);
	call->output = json_object_new_object();
	json_object *ids = pvg_json_set(call->output, "keys", json_object_new_array());
	for (size_t i = 0; i < keys->len; i++) {
		g_autofree char *id = key_id(keys->pdata[i]);
		pvg_json_append(ids, json_object_new_string(id));
	}
	return true;
}

const struct pvg_operation keys_operation = {
	.size = sizeof keys_operation,
	.name = "sign.keys",
	.summary = "name the public keys of a file, as the fact signature.signers does",
	.hidden = true,
	.parameters =
		PVG_PARAMETERS(PVG_PARAMETER("file", PVG_TEXT, .required = true, .local = true,
					     .help = "public keys, or a certificate (PEM)")),
	.run = run_keys,
};
