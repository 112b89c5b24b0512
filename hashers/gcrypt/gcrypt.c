/* The portable hasher, on libgcrypt. */
#include <gcrypt.h>
#include <provgate/hasher.h>
#include <provgate/plugin.h>
#include <pthread.h>
#include <string.h>

static const struct {
	const char *name;
	int id;
} algorithms[] = {
	{ "sha256", GCRY_MD_SHA256 },
	{ "sha512", GCRY_MD_SHA512 },
	{ "blake2b", GCRY_MD_BLAKE2B_512 },
};

/* A program that embeds provgate may have set the library up already, and its choices stand. */
static void initialise(void)
{
	gcry_check_version(NULL);
	if (!gcry_control(GCRYCTL_INITIALIZATION_FINISHED_P)) {
		gcry_control(GCRYCTL_DISABLE_SECMEM, 0);
		gcry_control(GCRYCTL_INITIALIZATION_FINISHED, 0);
	}
}

static void *open_hash(const char *algorithm)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	gcry_md_hd_t hash;

	pthread_once(&once, initialise);
	for (size_t i = 0; i < sizeof algorithms / sizeof algorithms[0]; i++)
		if (strcmp(algorithms[i].name, algorithm) == 0)
			return gcry_md_open(&hash, algorithms[i].id, 0) == 0 ? hash : NULL;
	return NULL;
}

static void update_hash(void *hash, const void *bytes, size_t length)
{
	gcry_md_write(hash, bytes, length);
}

static size_t finish_hash(uint8_t out[PVG_HASH_MAX], void *hash)
{
	size_t length = gcry_md_get_algo_dlen(gcry_md_get_algo(hash));

	memcpy(out, gcry_md_read(hash, 0), length);
	return length;
}

static void close_hash(void *hash)
{
	gcry_md_close(hash);
}

static const struct pvg_hasher hasher = {
	.size = sizeof hasher,
	.open = open_hash,
	.update = update_hash,
	.finish = finish_hash,
	.close = close_hash,
};

PVG_PLUGIN(.description = "SHA-256, SHA-512 and BLAKE2b by libgcrypt", .hasher = &hasher);
