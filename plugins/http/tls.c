/* Reads a certificate and its key, and finds their faults before a client does. */
#include "tls.h"

#include "adapter/directory/settings.h"
#include <glib.h>
#include <gnutls/x509.h>
#include <string.h>

enum { MAX_PEM_BYTES = 1 << 20 };

static void certificate_clear(void *data)
{
	certificate *self = data;

	if (self->credentials)
		gnutls_certificate_free_credentials(self->credentials);
	g_free(self->chain);
	g_free(self->key);
}

void certificate_release(certificate *self)
{
	if (self)
		g_atomic_rc_box_release_full(self, certificate_clear);
}

static bool blame(const pvg_context *context, const char *key, pvg_error **err)
{
	g_autofree char *path = server_path(context, key);

	pvg_error_recode(err, PVG_EUSAGE);
	pvg_error_locate(err, path, 0);
	return pvg_config_blame(context, SERVER_SECTION, key, err);
}

static bool read_pem(char **out, const pvg_context *context, const char *key, pvg_error **err)
{
	g_autofree char *path = server_path(context, key);
	PVG_AUTO(pvg_view) file = NULL;

	if (!pvg_view_open(&file, path, MAX_PEM_BYTES, err))
		return false;
	return pvg_text_decode(out, file->bytes, file->length, err);
}

static gnutls_datum_t datum_of(char *text)
{
	return (gnutls_datum_t){ (unsigned char *)text, (unsigned)strlen(text) };
}

static bool check_chain(certificate *self, pvg_error **err)
{
	const gnutls_datum_t chain = datum_of(self->chain);
	gnutls_x509_crt_t *list;
	unsigned count;
	const int result =
		gnutls_x509_crt_list_import2(&list, &count, &chain, GNUTLS_X509_FMT_PEM, 0);

	if (result < 0)
		return pvg_fail(err, PVG_EUSAGE, "is not a certificate in PEM: %s",
				gnutls_strerror(result));
	self->expires = gnutls_x509_crt_get_expiration_time(list[0]);
	for (unsigned i = 0; i < count; i++)
		gnutls_x509_crt_deinit(list[i]);
	gnutls_free(list);
	if (self->expires < time(NULL))
		return pvg_fail(err, PVG_EUSAGE, "the certificate has expired");
	return true;
}

static bool make_credentials(certificate *self, pvg_error **err)
{
	const gnutls_datum_t chain = datum_of(self->chain), key = datum_of(self->key);
	int result = gnutls_certificate_allocate_credentials(&self->credentials);

	if (result >= 0)
		result = gnutls_certificate_set_x509_key_mem(self->credentials, &chain, &key,
							     GNUTLS_X509_FMT_PEM);
	if (result == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
		return pvg_fail(err, PVG_EUSAGE,
				"is not the key of the first certificate in `tls_certificate`");
	if (result < 0)
		return pvg_fail(err, PVG_EUSAGE, "is not an unencrypted private key in PEM: %s",
				gnutls_strerror(result));
	return true;
}

bool certificate_load(certificate **out, const pvg_context *context, pvg_error **err)
{
	const bool has_chain = server_text(context, "tls_certificate");
	const bool has_key = server_text(context, "tls_key");

	if (!has_chain && !has_key)
		return true;
	if (!has_chain || !has_key) {
		pvg_error_set(err, PVG_EUSAGE, "TLS needs both `tls_certificate` and `tls_key`");
		return pvg_config_blame(context, SERVER_SECTION,
					has_key ? "tls_key" : "tls_certificate", err);
	}
	PVG_AUTO(certificate) self = g_atomic_rc_box_new0(certificate);
	if (!read_pem(&self->chain, context, "tls_certificate", err) || !check_chain(self, err))
		return blame(context, "tls_certificate", err);
	if (!read_pem(&self->key, context, "tls_key", err) || !make_credentials(self, err))
		return blame(context, "tls_key", err);
	*out = pvg_steal(&self);
	return true;
}

gnutls_session_t tls_session(struct MHD_Connection *connection)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

	return info ? info->tls_session : NULL;
}

certificate *certificate_attach(certificate *self, struct MHD_Connection *connection)
{
	gnutls_credentials_set(tls_session(connection), GNUTLS_CRD_CERTIFICATE, self->credentials);
	return g_atomic_rc_box_acquire(self);
}
