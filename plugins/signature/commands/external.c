/* `--signer COMMAND`: another program signs the digest, so the private key stays in its KMS
 * or HSM. */
#include "sign.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/ec.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_OUTPUT 4096

PVG_DEFINE_AUTO(ECDSA_SIG, ECDSA_SIG_free)

/* The digest waits in the pipe before the command starts, so a command that never reads it raises
 * no SIGPIPE. */
static bool start(GPid *process, int *output, const char *command,
		  const struct ecdsa_digest *digest, pvg_error **err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return pvg_fail(err, PVG_EIO, "cannot make a pipe: %m");
	PVG_AUTO_FD input = ends[0];
	bool written = pvg_write_all(ends[1], digest->bytes, digest->length, err);
	close(ends[1]);
	if (!written)
		return false;

	g_autofree char *hash = g_strdup_printf("sha%u", 8 * digest->length);
	g_autofree char *hex = hex_encode(digest->bytes, digest->length);
	g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "PROVGATE_HASH", hash, true);
	environment = g_environ_setenv(environment, "PROVGATE_DIGEST", hex, true);
	g_autoptr(GError) error = NULL;
	if (!g_spawn_async_with_pipes_and_fds(NULL, PVG_WORDS("/bin/sh", "-c", command),
					      (const char *const *)environment,
					      G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, input, -1, -1,
					      NULL, NULL, 0, process, NULL, output, NULL, &error))
		return pvg_fail(err, PVG_EIO, "cannot run the signer: %s", error->message);
	return true;
}

static bool run_command(GString *output, const char *command, const struct ecdsa_digest *digest,
			pvg_error **err)
{
	GPid process;
	PVG_AUTO_FD from = -1;
	if (!start(&process, &from, command, digest, err))
		return false;
	const struct pvg_stream stream = pvg_fd_stream(&from);
	char buffer[MAX_OUTPUT];
	size_t got = 1;
	while (got > 0 && output->len <= MAX_OUTPUT &&
	       stream.read(&got, stream.data, buffer, sizeof buffer, NULL))
		g_string_append_len(output, buffer, (gssize)got);
	pvg_close(&from);

	int status = 0;
	while (waitpid(process, &status, 0) < 0 && errno == EINTR)
		continue;
	if (output->len > MAX_OUTPUT)
		return pvg_fail(err, PVG_EIO, "the signer wrote more than a signature");
	/* The command is not repeated in a message, since it may hold a PIN. */
	if (WIFSIGNALED(status))
		return pvg_fail(err, PVG_EIO, "the signer was ended by signal %d",
				WTERMSIG(status));
	if (WEXITSTATUS(status) != 0)
		return pvg_fail(err, PVG_EIO, "the signer failed with exit status %d",
				WEXITSTATUS(status));
	return true;
}

/* PKCS#11 and Azure give the two numbers side by side. */
static GBytes *pair_to_der(GBytes *pair)
{
	size_t half = g_bytes_get_size(pair) / 2;
	const uint8_t *bytes = g_bytes_get_data(pair, NULL);
	PVG_AUTO(ECDSA_SIG) numbers = ECDSA_SIG_new();
	uint8_t *der = NULL;
	int length = 0;
	if (half > 0 && numbers &&
	    ECDSA_SIG_set0(numbers, BN_bin2bn(bytes, half, NULL),
			   BN_bin2bn(bytes + half, half, NULL)))
		length = i2d_ECDSA_SIG(numbers, &der);
	GBytes *result = g_bytes_new(der, MAX(length, 0));
	OPENSSL_free(der);
	return result;
}

/* @bytes as DER, if they are @key's signature in either form; else NULL. */
static GBytes *as_signature(GBytes *bytes, EVP_PKEY *key, struct ecdsa_message *message)
{
	if (ecdsa_verify(key, message, bytes))
		return g_bytes_ref(bytes);
	g_autoptr(GBytes) der = pair_to_der(bytes);
	return ecdsa_verify(key, message, der) ? pvg_steal(&der) : NULL;
}

bool external_sign(GBytes **out, const signer *self, struct ecdsa_message *message, pvg_error **err)
{
	const struct ecdsa_digest *digest = ecdsa_digest_for(message, self->key);
	g_autoptr(GString) output = g_string_new(NULL);
	if (!digest)
		return pvg_fail(err, PVG_EIO, "libcrypto cannot hash the statement");
	if (!run_command(output, self->command, digest, err))
		return false;

	g_autoptr(GBytes) raw = g_bytes_new(output->str, output->len);
	g_autoptr(GBytes) decoded = base64_decode_lines(output->str);
	*out = as_signature(raw, self->key, message);
	if (!*out && decoded)
		*out = as_signature(decoded, self->key, message);
	if (*out)
		return true;
	pvg_error_set(
		err, PVG_EUSAGE,
		"the %zu bytes that the signer wrote are not the public key's signature of the "
		"digest",
		output->len);
	return pvg_hint(err, "it must sign the bytes on its standard input without hashing them "
			     "again, with the private half of --key, and write nothing else");
}
