/* Writes the layers of a signature, in the one form that model_signing's command accepts. */
#include "sign.h"

#include <string.h>

#include <provgate/io.h>

#define MAX_HINTED 512 /* files */

/* Trees leave these out. They are ignored even if absent, since they may come later. */
static const char *const always_ignored[] = { ".cache/huggingface", ".git",
					      ".gitattributes",	    ".github",
					      ".gitignore",	    SIGNATURE_FILE,
					      PVG_LOCK_FILE,	    NULL };

/* model_signing sorts part by part, which is to put `/` below every other byte. */
static int compare_by_parts(const void *left, const void *right)
{
	const uint8_t *a = (const uint8_t *)(*(const pvg_file *const *)left)->source_path;
	const uint8_t *b = (const uint8_t *)(*(const pvg_file *const *)right)->source_path;
	while (*a && *a == *b)
		a++, b++;
	return (*a == '/' ? 1 : 2 * *a) - (*b == '/' ? 1 : 2 * *b);
}

static json_object *serialization_of(pvg_target *target)
{
	json_object *ignored = json_object_new_array();
	for (const char *const *path = always_ignored; *path; path++)
		pvg_json_append(ignored, json_object_new_string(*path));

	size_t count;
	const pvg_file *const *listing = pvg_target_listing(&count, target);
	bool links = pvg_target_is_link(target);
	for (size_t i = 0; i < count; i++) {
		const char *path = listing[i]->source_path;
		if (!listing[i]->left_out && !listing[i]->excluded)
			links |= listing[i]->link;
		else if (!g_strv_contains(always_ignored, path) && g_utf8_validate(path, -1, NULL))
			pvg_json_append(ignored, json_object_new_string(path));
	}

	json_object *serialization = json_object_new_object();
	pvg_json_set_string(serialization, "method", "files");
	pvg_json_set_string(serialization, "hash_type", "sha256");
	pvg_json_set_bool(serialization, "allow_symlinks", links);
	pvg_json_set(serialization, "ignore_paths", ignored);
	return serialization;
}

/* Many files fill the engine's lanes by themselves, and all their hints would not fit. */
static json_object *hints_of(pvg_target *target)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, target);
	json_object *hints = json_object_new_object();
	uint64_t total = 0;
	for (size_t i = 0; i < count; i++)
		total += files[i]->size;
	for (size_t i = 0; i < count; i++)
		if (pvg_file_hints(files[i]) && files[i]->size >= total / MAX_HINTED)
			pvg_json_set(hints, PVG_DIGEST_TEXT(pvg_file_digest(files[i])),
				     pvg_hints_to_json(pvg_file_hints(files[i])));
	return hints;
}

static void put_string(GString *out, const char *text)
{
	if (!pvg_json_write_string(PVG_STRING_SINK(out), text, strlen(text), NULL))
		g_assert_not_reached();
}

/* Prints @value after @before, and puts it. */
static void put_value(GString *out, const char *before, json_object *value)
{
	g_autofree char *text = pvg_json_print(NULL, value, 0);
	g_string_append(g_string_append(out, before), text);
	json_object_put(value);
}

/* Prints the list, which is too long to build first, and returns its root digest. */
static pvg_digest put_resources(GString *out, pvg_target *target)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, target);
	g_autofree const pvg_file **sorted = g_memdup2(files, count * sizeof *files);
	qsort(sorted, count, sizeof *sorted, compare_by_parts);

	PVG_AUTO(pvg_hash) root = pvg_sha256_new(pvg_target_context(target));
	g_string_append(out, "[");
	for (size_t i = 0; i < count; i++) {
		const pvg_digest *digest = pvg_file_digest(sorted[i]);
		g_string_append(out, i > 0 ? ",{\"name\":" : "{\"name\":");
		put_string(out,
			   pvg_target_is_file(target) ? OMS_SINGLE_FILE : sorted[i]->source_path);
		g_string_append(out, ",\"algorithm\":\"sha256\",\"digest\":\"");
		g_string_append(g_string_append(out, PVG_DIGEST_HEX(digest)), "\"}");
		pvg_hash_update(root, digest->bytes, sizeof digest->bytes);
	}
	g_string_append(out, "]");
	return pvg_sha256_finish(root);
}

char *compose_subject_name(const pvg_target *target)
{
	g_autofree char *whole = g_canonicalize_filename(pvg_target_name(target), NULL);
	g_autofree char *name = g_path_get_basename(whole);
	return g_utf8_make_valid(name, -1);
}

GBytes *compose_statement(pvg_target *target, json_object *base_model)
{
	GString *out = g_string_new("{\"_type\":\"" STATEMENT_TYPE "\","
				    "\"predicateType\":\"" OMS_PREDICATE_TYPE "\"");
	put_value(out, ",\"predicate\":{\"serialization\":", serialization_of(target));
	put_value(out, ",\"" OMS_HINTS "\":", hints_of(target));
	if (base_model)
		put_value(out, ",\"" OMS_BASE_MODEL "\":", json_object_get(base_model));
	pvg_digest root = put_resources(g_string_append(out, ",\"resources\":"), target);

	g_autofree char *name = compose_subject_name(target);
	put_string(g_string_append(out, "},\"subject\":[{\"name\":"), name);
	g_string_append_printf(out, ",\"digest\":{\"sha256\":\"%s\"}}]}", PVG_DIGEST_HEX(&root));
	return g_string_free_to_bytes(out);
}

static void set_base64(json_object *object, const char *key, const void *bytes, size_t length)
{
	g_autofree char *text = g_base64_encode(bytes, length);
	pvg_json_set_string(object, key, text);
}

static gboolean same_certificate(const void *a, const void *b)
{
	return X509_cmp(a, b) == 0;
}

/* The signer's chain, then the certificates in @earlier but for older ones of the same key. */
static json_object *merge_chains(const signer *self, GPtrArray *earlier)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new();
	g_ptr_array_extend(all, self->chain, NULL, NULL);
	for (size_t i = 0; i < earlier->len; i++)
		if (EVP_PKEY_eq(X509_get0_pubkey(earlier->pdata[i]), self->key) != 1 &&
		    !g_ptr_array_find_with_equal_func(all, earlier->pdata[i], same_certificate,
						      NULL))
			g_ptr_array_add(all, earlier->pdata[i]);

	json_object *certificates = json_object_new_array();
	for (size_t i = 0; i < all->len; i++) {
		uint8_t *der = NULL;
		int length = i2d_X509(all->pdata[i], &der);
		set_base64(pvg_json_append(certificates, json_object_new_object()), "rawBytes", der,
			   MAX(length, 0));
		OPENSSL_free(der);
	}
	return certificates;
}

static json_object *material_of(const signer *self, GPtrArray *earlier)
{
	json_object *material = json_object_new_object();
	if (self->chain->len > 0 || earlier->len > 0) {
		pvg_json_set(
			pvg_json_set(material, "x509CertificateChain", json_object_new_object()),
			"certificates", merge_chains(self, earlier));
	} else {
		g_autofree char *hint = key_id(self->key);
		pvg_json_set_string(pvg_json_set(material, "publicKey", json_object_new_object()),
				    "hint", hint);
	}
	pvg_json_set(material, "tlogEntries", json_object_new_array());
	return material;
}

json_object *compose_others(const signer *self, const sigstore_bundle *bundle)
{
	struct ecdsa_message message = { bundle->payload };
	json_object *signatures = pvg_json_get(bundle->parts, "signatures");
	json_object *others = json_object_new_array();
	for (size_t i = 0; i < pvg_json_count(signatures); i++) {
		g_autoptr(GBytes) der = base64_member(pvg_json_at(signatures, i), "sig");
		if (!ecdsa_verify(self->key, &message, der))
			pvg_json_append(others, json_object_get(pvg_json_at(signatures, i)));
	}
	return others;
}

static bool sign_payload(json_object **out, const signer *self, GBytes *payload, pvg_error **err)
{
	struct ecdsa_message message = { payload };
	g_autoptr(GBytes) der = NULL;
	if (!(self->command ? external_sign(&der, self, &message, err)
			    : ecdsa_sign(&der, self->key, &message, err)))
		return false;
	*out = json_object_new_object();
	set_base64(*out, "sig", g_bytes_get_data(der, NULL), g_bytes_get_size(der));
	pvg_json_set_string(*out, "keyid", "");
	return true;
}

static bool print_bundle(GBytes **out, json_object *bundle, pvg_error **err)
{
	size_t length;
	g_autofree char *text = pvg_json_print(&length, bundle, 0);
	if (length >= MAX_SIGNATURE_SIZE)
		return pvg_fail(err, PVG_EINVALID,
				"the signature would be larger than the limit of %d MiB",
				(int)(MAX_SIGNATURE_SIZE >> 20));
	if (!bundle_check(bundle, err))
		return pvg_prefix(err, "the signature would be past a limit: ");
	text[length] = '\n';
	*out = g_bytes_new_take(pvg_steal(&text), length + 1);
	return true;
}

bool compose_bundle(GBytes **out, const signer *self, GBytes *payload,
		    const sigstore_bundle *earlier, pvg_error **err)
{
	g_autoptr(GPtrArray) certificates = certificates_new();
	json_object *own = NULL;
	if (earlier && !certificates_add_encoded(certificates,
						 pvg_json_get(earlier->parts, "certificates"), err))
		return pvg_locate(err, SIGNATURE_FILE, 0);
	if (!sign_payload(&own, self, payload, err))
		return false;

	/* model_signing checks the first signature alone, against the hint or the first
	 * certificate. That is the new one, unless a bare key joins a bundle of certificates. */
	bool first = self->chain->len > 0 || certificates->len == 0;
	PVG_AUTO(json_object) others = earlier ? compose_others(self, earlier) : NULL;
	json_object *signatures = json_object_new_array();
	if (first)
		pvg_json_append(signatures, own);
	for (size_t i = 0; i < pvg_json_count(others); i++)
		pvg_json_append(signatures, json_object_get(pvg_json_at(others, i)));
	if (!first)
		pvg_json_append(signatures, own);

	PVG_AUTO(json_object) bundle = json_object_new_object();
	pvg_json_set_string(bundle, "mediaType", BUNDLE_MEDIA_TYPE);
	pvg_json_set(bundle, "verificationMaterial", material_of(self, certificates));
	json_object *envelope = pvg_json_set(bundle, "dsseEnvelope", json_object_new_object());
	set_base64(envelope, "payload", g_bytes_get_data(payload, NULL), g_bytes_get_size(payload));
	pvg_json_set_string(envelope, "payloadType", PAYLOAD_TYPE);
	pvg_json_set(envelope, "signatures", signatures);
	return print_bundle(out, bundle, err);
}
