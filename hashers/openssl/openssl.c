/* The hasher for sites that are bound to OpenSSL. It goes through EVP alone, so the site's
 * providers and FIPS settings apply. */
#include <openssl/evp.h>
#include <provgate/hasher.h>
#include <provgate/plugin.h>
#include <stdlib.h>
#include <string.h>

static const struct {
	const char *name, *openssl_name;
} algorithms[] = {
	{ "sha256", "SHA2-256" },
	{ "sha512", "SHA2-512" },
	{ "blake2b", "BLAKE2B-512" },
};

static EVP_MD *fetch(const char *algorithm)
{
	for (size_t i = 0; i < sizeof algorithms / sizeof algorithms[0]; i++)
		if (strcmp(algorithms[i].name, algorithm) == 0)
			return EVP_MD_fetch(NULL, algorithms[i].openssl_name, NULL);
	return NULL;
}

static void *open_hash(const char *algorithm)
{
	EVP_MD *method = fetch(algorithm);
	EVP_MD_CTX *hash = method ? EVP_MD_CTX_new() : NULL;

	if (hash && !EVP_DigestInit_ex2(hash, method, NULL))
		EVP_MD_CTX_free(pvg_steal(&hash));
	EVP_MD_free(method);
	return hash;
}

static void update_hash(void *hash, const void *bytes, size_t length)
{
	/* Going on would give the digest of other bytes. */
	if (!EVP_DigestUpdate(hash, bytes, length))
		abort();
}

static size_t finish_hash(uint8_t out[PVG_HASH_MAX], void *hash)
{
	unsigned length;

	return EVP_DigestFinal_ex(hash, out, &length) ? length : 0;
}

static void close_hash(void *hash)
{
	EVP_MD_CTX_free(hash);
}

static const struct pvg_hasher hasher = {
	.size = sizeof hasher,
	.open = open_hash,
	.update = update_hash,
	.finish = finish_hash,
	.close = close_hash,
};

PVG_PLUGIN(.description = "SHA-256, SHA-512 and BLAKE2b by OpenSSL", .hasher = &hasher);
