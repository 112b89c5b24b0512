/* How many CPUs this process may use. */
#include <sched.h>
#include <string.h>

#include "host.h"

/* The CPUs' worth of time that the cgroup at @directory grants, or 0 for no limit. */
static uint32_t cgroup_quota(const char *directory)
{
	g_autofree char *path = g_build_filename("/sys/fs/cgroup", directory, "cpu.max", NULL);
	g_autofree char *text = NULL;
	if (!g_file_get_contents(path, &text, NULL, NULL))
		return 0;
	char *rest = NULL;
	const uint64_t quota = g_ascii_strtoull(text, &rest, 10);
	const uint64_t period = g_ascii_strtoull(rest, NULL, 10);
	return period ? (uint32_t)MIN((quota + period - 1) / period, UINT32_MAX) : 0;
}

uint32_t pvg_available_cpus(void)
{
	cpu_set_t set;
	uint32_t cpus = sched_getaffinity(0, sizeof set, &set) == 0 ? (uint32_t)CPU_COUNT(&set)
								    : g_get_num_processors();
	g_autofree char *groups = NULL;
	g_file_get_contents("/proc/self/cgroup", &groups, NULL, NULL);
	char *group = groups ? strstr(groups, "0::/") : NULL;
	if (!group)
		return cpus;
	group += strlen("0::");
	for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
		*end = '\0';
		const uint32_t quota = cgroup_quota(group);
		cpus = quota ? MIN(cpus, quota) : cpus;
	}
	return cpus;
}
