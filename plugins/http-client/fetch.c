/* Following redirects, and trying again: which failures, how often and for how long. */
#include "internal.h"

#include <inttypes.h>
#include <string.h>

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 5000
/* Each stall costs a whole timeout, so few are allowed. */
#define MAX_STALLS 2
/* A server that throttles is waited for, up to this many timeouts in all. */
#define MAX_WAITED_TIMEOUTS 4
#define MAX_RETRIES_AT_ONCE 3
#define MAX_REDIRECTS 10
/* Once one request has given up, the thousand that may be queued behind it should not each wait. */
#define OUTAGE_US G_USEC_PER_SEC

bool http_may_pass(int status)
{
	return status == 408 || status == 429 || (status / 100 == 5 && status != 501);
}

void http_back_off(uint32_t failures)
{
	int32_t longest = MIN(FIRST_PAUSE_MS << MIN(failures - 1, 16), LONGEST_PAUSE_MS);
	/* The jitter keeps a fleet from returning all at once. */
	g_usleep(1000UL * g_random_int_range(longest / 2, longest + 1));
}

static enum http_outcome authorize_and_send(http_reply **out, http_client *client,
					    const struct http_request *request)
{
	const struct http_service *service = request->service;
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	char *failure =
		service && service->authorize ? service->authorize(service->data, headers) : NULL;
	if (!failure)
		return http_transfer(out, client, request, headers);
	*out = http_reply_new(request->url, failure);
	return HTTP_HOPELESS;
}

static bool is_redirect(const http_reply *reply)
{
	const int status = reply->status;
	return ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
	       http_header(reply, "location");
}

/* Why the redirect from @from to @to, which may be NULL, is not to be followed; or NULL. */
static const char *redirect_fault(const char *from, const char *to, uint32_t count)
{
	if (!to)
		return "the server redirects to something that is no http or https URL";
	if (!g_ascii_strncasecmp(from, "https:", 6) && !g_str_has_prefix(to, "https:"))
		return "the server redirects from HTTPS to plain HTTP";
	return count == MAX_REDIRECTS ? "the server redirects without end" : NULL;
}

/* One attempt. *@service becomes NULL if the reply is not from the request's own origin. */
static enum http_outcome attempt(http_reply **out, const struct http_service **service,
				 http_client *client, const struct http_request *request)
{
	struct http_request hop = *request;
	g_autofree char *url = NULL;
	for (uint32_t count = 0;; count++) {
		*service = hop.service;
		const enum http_outcome outcome = authorize_and_send(out, client, &hop);
		if (request->redirects == HTTP_STAY || !is_redirect(*out))
			return outcome;

		g_free(url);
		url = http_resolve((*out)->url, http_header(*out, "location"));
		const char *fault = redirect_fault((*out)->url, url, count);
		if (fault) {
			(*out)->failure = g_strdup(fault);
			return HTTP_HOPELESS;
		}
		if (!http_same_origin(url, request->url)) {
			if (request->redirects == HTTP_FOLLOW_IN_ORIGIN)
				return outcome;
			hop.token = NULL;
			hop.service = NULL;
		}
		hop.url = url;
		http_reply_free(*out);
	}
}

static enum http_verdict judge(const struct http_service *service, const http_reply *reply)
{
	if (service && service->judge)
		return service->judge(service->data, reply);
	return http_may_pass(reply->status) ? HTTP_RETRY : HTTP_FINAL;
}

/* The seconds that a server asks for: `RateLimit: "api";r=0;t=55`, else `Retry-After: 55`. */
static uint64_t asked_pause(const http_reply *reply)
{
	const char *limit = reply->status == 429 ? http_header(reply, "ratelimit") : NULL;
	const char *reset = limit ? strstr(limit, ";t=") : NULL;
	const char *text = reset ? reset + strlen(";t=") : http_header(reply, "retry-after");
	return text && g_ascii_isdigit(*text) ? MIN(g_ascii_strtoull(text, NULL, 10), UINT32_MAX)
					      : 0;
}

static void give_up(http_reply *reply, http_client *client, const struct http_service *service,
		    uint32_t attempts)
{
	g_autofree char *cause = pvg_steal(&reply->failure);
	if (!cause && service && service->describe)
		cause = service->describe(service->data, reply);
	if (!cause)
		cause = g_strdup_printf("HTTP status %d", reply->status);
	const uint64_t pause = asked_pause(reply);
	g_autofree char *wait = g_strdup_printf("; it asks to wait %" PRIu64 " s", pause);
	reply->failure = g_strdup_printf("%s%s (gave up after attempt %u)", cause,
					 pause ? wait : "", attempts);
	reply->gave_up = true;

	pthread_mutex_lock(&client->lock);
	g_free(client->outage);
	client->outage = g_strdup(reply->failure);
	client->outage_ends = g_get_monotonic_time() + OUTAGE_US;
	pthread_mutex_unlock(&client->lock);
}

static char *present_outage(http_client *client)
{
	pthread_mutex_lock(&client->lock);
	char *why = g_get_monotonic_time() < client->outage_ends ? g_strdup(client->outage) : NULL;
	pthread_mutex_unlock(&client->lock);
	return why;
}

http_reply *http_fetch(http_client *client, const struct http_request *request)
{
	const struct http_settings *settings = &client->settings;
	uint32_t failures = 0, stalls = 0, retries_at_once = 0;
	uint64_t waited = 0;
	for (bool sent = false;;) {
		PVG_AUTO(http_reply) reply = NULL;
		char *outage = request->once ? NULL : present_outage(client);
		if (outage) {
			reply = http_reply_new(request->url, outage);
			reply->sent = sent;
			reply->gave_up = true;
			return pvg_steal(&reply);
		}

		const struct http_service *service;
		const enum http_outcome outcome = attempt(&reply, &service, client, request);
		sent = reply->sent |= sent;
		const enum http_verdict verdict =
			outcome == HTTP_ANSWERED ? judge(service, reply) : HTTP_RETRY;
		if (outcome == HTTP_HOPELESS || verdict == HTTP_FINAL)
			return pvg_steal(&reply);
		if (verdict == HTTP_RETRY_AT_ONCE) {
			if (retries_at_once++ == MAX_RETRIES_AT_ONCE)
				return pvg_steal(&reply);
			continue;
		}

		const uint64_t pause = asked_pause(reply);
		waited += pause;
		stalls += outcome == HTTP_STALLED;
		if (++failures >= settings->attempts || stalls == MAX_STALLS || request->once ||
		    waited > MAX_WAITED_TIMEOUTS * settings->timeout) {
			give_up(reply, client, service, failures);
			return pvg_steal(&reply);
		}
		g_usleep(pause * G_USEC_PER_SEC);
		http_back_off(failures);
	}
}

bool http_holds_range(uint64_t *size, const http_reply *reply, const struct http_request *request)
{
	const char *range = http_header(reply, "content-range");
	*size = reply->received;
	if (reply->status == 200 && request->offset == 0 && !range)
		return true;

	const uint64_t end = request->offset + reply->received;
	g_autofree char *start =
		g_strdup_printf("bytes %" PRIu64 "-%" PRIu64 "/", request->offset, end - 1);
	if (!range || !g_str_has_prefix(range, start) ||
	    !g_ascii_string_to_unsigned(range + strlen(start), 10, end, INT64_MAX, size, NULL))
		return false;
	return reply->received == request->length || end == *size;
}

bool http_read_setting(uint32_t *out, const char *text, const char *what, uint32_t max,
		       pvg_error **err)
{
	guint64 value = *out;
	if (text && *text && !g_ascii_string_to_unsigned(text, 10, 1, max, &value, NULL))
		return pvg_fail(err, PVG_EUSAGE, "%s must be a whole number from 1 to %u", what,
				max);
	*out = value;
	return true;
}
