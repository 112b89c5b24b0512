/* Counts requests by route and status, and prints Prometheus's text format. Labels come from the
 * route table, never from a request, so their number is bounded. */
#include "metrics.h"

#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static const struct {
	const char *label;
	int64_t microseconds;
} buckets[] = {
	{ "0.001", 1000 },  { "0.01", 10000 },	  { "0.1", 100000 },	 { "1", 1000000 },
	{ "10", 10000000 }, { "100", 100000000 }, { "+Inf", INT64_MAX },
};

struct series {
	const struct pvg_route *route;
	unsigned status;
	uint64_t at_most[G_N_ELEMENTS(buckets)];
	uint64_t count, microseconds;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct series *table;
static size_t table_size;
static unsigned in_flight;
static atomic_bool reload_failed;
static _Atomic int64_t certificate_expires; /* 0 without TLS */

void metrics_note_reload(bool succeeded)
{
	reload_failed = !succeeded;
}

void metrics_note_certificate(int64_t expires)
{
	certificate_expires = expires;
}

void metrics_begin(void)
{
	pthread_mutex_lock(&lock);
	in_flight++;
	pthread_mutex_unlock(&lock);
}

static struct series *find_series(const struct pvg_route *route, unsigned status)
{
	for (size_t i = 0; i < table_size; i++)
		if (table[i].route == route && table[i].status == status)
			return &table[i];
	table = g_renew(struct series, table, table_size + 1);
	table[table_size] = (struct series){ route, status };
	return &table[table_size++];
}

void metrics_end(const struct pvg_route *route, unsigned status, int64_t microseconds)
{
	pthread_mutex_lock(&lock);
	struct series *series = find_series(route, status);
	for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++)
		series->at_most[i] += microseconds <= buckets[i].microseconds;
	series->count++;
	series->microseconds += microseconds;
	in_flight--;
	pthread_mutex_unlock(&lock);
}

void metrics_clear(void)
{
	pthread_mutex_lock(&lock);
	g_clear_pointer(&table, g_free);
	table_size = 0;
	pthread_mutex_unlock(&lock);
}

static void describe(GString *out, const char *name, const char *type, const char *help)
{
	g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_gauge(GString *out, const char *name, const char *help, uint64_t value)
{
	describe(out, name, "gauge", help);
	g_string_append_printf(out, "%s %" PRIu64 "\n", name, value);
}

static char *labels_of(const struct series *series)
{
	const struct pvg_route *route = series->route;
	g_autofree char *path = g_strescape(route ? route->path : "", NULL);

	return g_strdup_printf("method=\"%s\",route=\"%s\",status=\"%u\"",
			       route ? route->method : "", path, series->status);
}

static void print_counts(GString *out)
{
	static const char name[] = "provgate_http_requests_total";

	describe(out, name, "counter", "Requests answered.");
	for (size_t i = 0; i < table_size; i++) {
		g_autofree char *labels = labels_of(&table[i]);

		g_string_append_printf(out, "%s{%s} %" PRIu64 "\n", name, labels, table[i].count);
	}
}

static void print_durations(GString *out)
{
	static const char name[] = "provgate_http_request_duration_seconds";

	describe(out, name, "histogram", "Time from a request's headers to its reply's end.");
	for (size_t i = 0; i < table_size; i++) {
		const struct series *series = &table[i];
		g_autofree char *labels = labels_of(series);

		for (size_t b = 0; b < G_N_ELEMENTS(buckets); b++)
			g_string_append_printf(out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name,
					       labels, buckets[b].label, series->at_most[b]);
		g_string_append_printf(out, "%s_sum{%s} %" PRIu64 ".%06" PRIu64 "\n", name, labels,
				       series->microseconds / G_USEC_PER_SEC,
				       series->microseconds % G_USEC_PER_SEC);
		g_string_append_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels,
				       series->count);
	}
}

static void print_memory(GString *out)
{
	g_autofree char *pages = NULL; /* "size resident ..." */

	if (g_file_get_contents("/proc/self/statm", &pages, NULL, NULL))
		print_gauge(out, "process_resident_memory_bytes", "Resident memory.",
			    g_ascii_strtoull(pages + strcspn(pages, " "), NULL, 10) *
				    sysconf(_SC_PAGESIZE));
}

static bool print_metrics(struct pvg_call *call, pvg_error **err)
{
	g_autoptr(GString) out = g_string_new(NULL);

	describe(out, "provgate_build_info", "gauge", "The running version.");
	g_string_append_printf(out, "provgate_build_info{version=\"%s\"} 1\n", pvg_version());
	print_memory(out);
	print_gauge(out, "provgate_config_last_reload_successful",
		    "0 if the last SIGHUP met a fault, and the old configuration holds.",
		    !reload_failed);
	if (certificate_expires)
		print_gauge(out, "provgate_tls_certificate_expiry_timestamp_seconds",
			    "When the server's certificate expires.", certificate_expires);
	pthread_mutex_lock(&lock);
	print_gauge(out, "provgate_http_requests_in_flight", "Requests under way.", in_flight);
	print_counts(out);
	print_durations(out);
	pthread_mutex_unlock(&lock);
	if (!call->out->write(call->out->data, out->str, out->len, err))
		return false;
	struct pvg_call slots = { sizeof slots, call->context, call->input, .out = call->out };
	return pvg_operation_run(&slots, "slot.metrics", err);
}

const struct pvg_operation metrics_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "serve.metrics",
	.summary = "Counters for Prometheus",
	.hidden = true,
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("slot", PVG_TEXT, .hidden = true)),
	.run = print_metrics,
};
