#include "machine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

/* The rest of the first line that starts with `start`, or NULL. */
static char *find_line(const char *path, const char *start, char line[LINE_BYTES])
{
    FILE *file = fopen(path, "re");
    char *rest = NULL;
    while (file && !rest && fgets(line, LINE_BYTES, file)) {
        line[strcspn(line, "\n")] = 0;
        if (!strncmp(line, start, strlen(start))) rest = line + strlen(start);
    }
    if (file) (void)fclose(file);
    return rest;
}

/* The number after `start`, over a second number if one follows it; 0 if there is none, as for "max" or -1. */
static double read_amount(const char *path, const char *start)
{
    char line[LINE_BYTES], *rest = find_line(path, start, line);
    if (!rest) return 0;
    long long amount = strtoll(rest, &rest, 10), period = strtoll(rest, NULL, 10);
    return amount <= 0 ? 0 : (double)amount / (double)(period > 0 ? period : 1);
}

static double tighter(double limit, double other)
{
    return other > 0 && (limit <= 0 || other < limit) ? other : limit;
}

/* The tightest value of `name` in this process's control group and those above it; 0 if there is none. */
static double group_limit(const char *name)
{
    char line[LINE_BYTES], root[] = "", path[2 * LINE_BYTES], *group = find_line("/proc/self/cgroup", "0::", line);
    double limit = 0;
    for (group = group ? group : root;;) {
        (void)snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);
        limit = tighter(limit, read_amount(path, ""));
        char *slash = strrchr(group, '/');
        if (!slash) return limit;
        *slash = 0;
    }
}

static uint32_t count_cores(const cpu_set_t *allowed)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, allowed)) continue;
        char path[128], line[LINE_BYTES];
        (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        const char *siblings = find_line(path, "", line);
        CPU_SET(siblings ? strtoul(siblings, NULL, 10) % CPU_SETSIZE : (size_t)cpu, &cores);
    }
    return (uint32_t)CPU_COUNT(&cores);
}

uint32_t machine_threads(void)
{
    cpu_set_t allowed;
    double threads = (double)sysconf(_SC_NPROCESSORS_ONLN);
    /* A core's second thread adds only contention, once there are enough threads to keep memory busy. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        threads = CPU_COUNT(&allowed) <= 4 ? (uint32_t)CPU_COUNT(&allowed) : count_cores(&allowed);
    threads = tighter(threads, group_limit("cpu.max"));
    double period = read_amount("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "");
    if (period > 0) threads = tighter(threads, read_amount("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "") / period);
    return threads < 1 ? 1 : (uint32_t)(threads + 0.5);
}

void machine_memory(uint64_t *free_bytes, uint64_t *total_bytes)
{
    double page = (double)sysconf(_SC_PAGESIZE), total = page * (double)sysconf(_SC_PHYS_PAGES);
    double limit = tighter(group_limit("memory.max"), read_amount("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""));
    total = tighter(total, limit);
    double left = tighter(total - 1024 * read_amount("/proc/self/status", "VmRSS:"),
                          1024 * read_amount("/proc/meminfo", "MemAvailable:"));
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
        left = tighter(left, (double)address_space.rlim_cur - 1024 * read_amount("/proc/self/status", "VmSize:"));
    *total_bytes = (uint64_t)total;
    *free_bytes = left > 0 ? (uint64_t)left : 0;
}

void machine_cpu_name(char *name, size_t size)
{
    char line[LINE_BYTES];
    const char *rest = find_line("/proc/cpuinfo", "model name", line);
    (void)snprintf(name, size, "%s", rest ? rest + strspn(rest, " \t:") : "CPU");
}
