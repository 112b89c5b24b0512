/* One request to an inference server, with its failures as errors. */
#include "internal.h"

#define MAX_QUOTED_CHARACTERS 400

bool http_send(http_reply **out, const struct http_request *request, pvg_error **err)
{
	const struct http_settings settings = {
		.ca_file = request->ca_file ? request->ca_file : g_getenv("SSL_CERT_FILE"),
		.direct = true,
	};
	PVG_AUTO(http_client) client = http_client_new(&settings);
	PVG_AUTO(http_reply) reply = NULL;
	if (http_transfer(&reply, client, request, NULL) != HTTP_ANSWERED)
		return pvg_fail(err, PVG_EIO, "%s: %s", request->url, reply->failure);
	*out = pvg_steal(&reply);
	return true;
}

bool http_check_status(const http_reply *reply, const struct http_request *request, pvg_error **err)
{
	if (reply->status / 100 == 2)
		return true;
	if (reply->status / 100 == 3)
		return pvg_fail(err, PVG_EIO, "%s answered HTTP %d; redirects are not followed",
				request->url, reply->status);
	if (request->token || !reply->length)
		return pvg_fail(err, PVG_EIO, "%s answered HTTP %d", request->url, reply->status);
	g_autofree char *quote =
		g_utf8_make_valid(reply->body, MIN(reply->length, 4 * MAX_QUOTED_CHARACTERS));
	if (g_utf8_strlen(quote, -1) > MAX_QUOTED_CHARACTERS)
		*g_utf8_offset_to_pointer(quote, MAX_QUOTED_CHARACTERS) = '\0';
	return pvg_fail(err, PVG_EIO, "%s answered HTTP %d: %s", request->url, reply->status,
			g_strchomp(quote));
}
