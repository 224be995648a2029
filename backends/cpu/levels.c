/* Chooses the kernels that this CPU can run. */
#include "device.h"

#include <strings.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_leaf_bit(unsigned leaf, unsigned subleaf, int reg, int bit)
{
    unsigned r[4];
    return __get_cpuid_count(leaf, subleaf, &r[0], &r[1], &r[2], &r[3]) && r[reg] >> bit & 1;
}

static bool has_avx2(void)
{
    bool f16c = has_leaf_bit(1, 0, 2, 29);
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && f16c;
}

static bool has_avxvnni(void)
{
    return has_avx2() && has_leaf_bit(7, 1, 0, 4);
}

static bool has_avx512bw(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}

static bool has_avx512(void)
{
    return has_avx512bw() && __builtin_cpu_supports("avx512vnni");
}

static bool has_avx512zen(void)
{
    return has_avx512() && __builtin_cpu_supports("avx512vbmi");
}

static bool has_amx(void)
{
    return has_avx512() && has_leaf_bit(7, 0, 3, 24) && has_leaf_bit(7, 0, 3, 25);
}

/* Linux lets a process use the unit's registers only once it has asked, as they make its signal frames larger. */
static bool ask_for_amx(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

static bool is_amd(void)
{
    return __builtin_cpu_is("amd");
}

extern const cpu_kernels kernels_amx, kernels_avx512zen, kernels_avx512, kernels_avxvnni, kernels_avx512bw,
    kernels_avx2;
#elif defined(__aarch64__)
#include <sys/auxv.h>

static bool has_neon_dot(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

extern const cpu_kernels kernels_neon;
#endif
extern const cpu_kernels kernels_portable;

/* The fastest first. */
static const struct level {
    const cpu_kernels *kernels;
    bool (*runs_here)(void);
    bool (*suits_here)(void); /* Otherwise it is taken only by name. */
    bool (*ask_system)(void);
} levels[] = {
#ifdef __x86_64__
    {&kernels_amx, has_amx, .ask_system = ask_for_amx},
    {&kernels_avx512zen, has_avx512zen, .suits_here = is_amd},
    {&kernels_avx512, .runs_here = has_avx512},
    {&kernels_avxvnni, .runs_here = has_avxvnni},
    {&kernels_avx512bw, .runs_here = has_avx512bw},
    {&kernels_avx2, .runs_here = has_avx2},
#elif defined(__aarch64__)
    {&kernels_neon, .runs_here = has_neon_dot},
#endif
    {.kernels = &kernels_portable},
};

static sprig_status start_level(const struct level *l, sprig_error *err)
{
    const char *name = l->kernels->level;
    if (l->runs_here && !l->runs_here())
        return sprig_fail(err, SPRIG_UNAVAILABLE, "this CPU cannot run the %s kernels", name);
    if (l->ask_system && !l->ask_system())
        return sprig_fail(err, SPRIG_UNAVAILABLE,
                          "the system does not allow the %s kernels: it is older than Linux 5.16, forbids them, or has "
                          "been given too small a signal stack",
                          name);
    return SPRIG_OK;
}

/* A Zen 5 decodes a few percent faster so. No other core is known to gain. */
bool should_fetch_near(void)
{
#ifdef __x86_64__
    enum { ZEN_5 = 0x1a };
    unsigned signature, unused;
    return is_amd() && __get_cpuid(1, &signature, &unused, &unused, &unused) &&
           (signature >> 8 & 0xf) + (signature >> 20 & 0xff) >= ZEN_5;
#else
    return false;
#endif
}

sprig_status choose_kernels(const char *wanted, const cpu_kernels **out, sprig_error *err)
{
    bool any = !wanted || !strcasecmp(wanted, "auto");
    char names[128] = "auto";
    for (const struct level *l = levels; l < levels + sizeof levels / sizeof *l; l++) {
        *out = l->kernels;
        if (!any && !strcasecmp(wanted, l->kernels->level)) return start_level(l, err);
        if (any && (!l->suits_here || l->suits_here()) && start_level(l, NULL) == SPRIG_OK) return SPRIG_OK;
        size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, ", %s", l->kernels->level);
    }
    return sprig_fail(err, SPRIG_INVALID, "the cpu backend has no kernels called \"%s\"; choose from %s", wanted,
                      names);
}
