/* The progress bar on a terminal. */
#include <pthread.h>

#include "cli.h"

#define QUIET_MICROSECONDS 400000
#define FRAME_MICROSECONDS 100000
#define BAR_WIDTH 30

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t next_frame;
static bool drawn;

static void erase(void)
{
	if (drawn)
		fputs("\r\033[K", stderr);
	drawn = false;
}

static void draw(uint64_t done, uint64_t total)
{
	const int filled = (int)((double)done / (double)total * BAR_WIDTH);
	g_autofree char *done_text = g_format_size(done);
	g_autofree char *total_text = g_format_size(total);
	fprintf(stderr, "\rhashing [%-*.*s] %s of %s\033[K", BAR_WIDTH, filled,
		"##############################", done_text, total_text);
	drawn = true;
}

void cli_progress(void *data, uint64_t done, uint64_t total)
{
	const int64_t now = g_get_monotonic_time();
	pthread_mutex_lock(&lock);
	if (done >= total) {
		erase();
		next_frame = 0;
	} else if (!next_frame) {
		next_frame = now + QUIET_MICROSECONDS;
	} else if (now >= next_frame) {
		draw(done, total);
		next_frame = now + FRAME_MICROSECONDS;
	}
	pthread_mutex_unlock(&lock);
}

void cli_progress_clear(void)
{
	pthread_mutex_lock(&lock);
	erase();
	pthread_mutex_unlock(&lock);
}
