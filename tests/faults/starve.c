/* A preloaded library that fails the first allocation at each site, a site being the last STARVE_DEPTH calls on the
 * stack.
 *
 * With STARVE_FORKS=FOLDER the failure happens in a forked copy of the program, which runs to its end, and leaves
 * N.out, N.err, N.site and N.status there. That needs a program of one thread.
 * With STARVE_LOG=FILE it happens in the program itself while that file exists, and adds the site to it. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <sprig/base.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OWN_FRAMES = 2, MOST_FRAMES = 16, DESCRIPTORS = 32, SLOTS = 1 << 16 };

static const char *folder, *log_path;
static int depth;
static _Thread_local bool is_busy __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void start(void)
{
    void *frame;
    backtrace(&frame, 1); /* The first call loads a library. */
    const char *given = getenv("STARVE_DEPTH");
    depth = given ? (int)strtol(given, NULL, 10) % (MOST_FRAMES - OWN_FRAMES) : 1;
    folder = getenv("STARVE_FORKS");
    log_path = getenv("STARVE_LOG");
}

static bool is_new(void *const *frames, int count)
{
    static _Atomic uint64_t seen[SLOTS];
    uint64_t hash = 1;
    for (int i = 0; i < count; i++)
        hash = (hash ^ (uintptr_t)frames[i] ^ hash >> 29) * 0x9e3779b97f4a7c15ULL;
    for (size_t slot = hash >> 48;; slot = (slot + 1) % SLOTS) {
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&seen[slot], &held, hash)) return true;
        if (held == hash) return false;
    }
}

static int create(int number, const char *suffix)
{
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%d.%s", folder, number, suffix);
    return open(path, O_WRONLY | O_CREAT, 0600);
}

/* True in the copy. The two share their places in open files, so those are put back. */
static bool fail_in_copy(void *const *frames, int count)
{
    static int number;
    off_t places[DESCRIPTORS];
    for (int i = 0; i < DESCRIPTORS; i++)
        places[i] = lseek(i, 0, SEEK_CUR);
    number++;
    pid_t copy = fork();
    if (copy == 0) {
        dup2(create(number, "out"), STDOUT_FILENO);
        dup2(create(number, "err"), STDERR_FILENO);
        folder = NULL;
        return true;
    }
    int status = 0;
    if (copy < 0 || waitpid(copy, &status, 0) != copy) abort();
    for (int i = 0; i < DESCRIPTORS; i++)
        if (places[i] >= 0) lseek(i, places[i], SEEK_SET);
    int site = create(number, "site"), result = create(number, "status");
    backtrace_symbols_fd(frames, count, site);
    dprintf(result, "%d", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
    close(site);
    close(result);
    return false;
}

/* The program ends when Jansson runs out of memory, so those sites are left to the forks. ASan ends it too, if its own
 * allocation for a new thread fails. */
static bool fail_here(void *const *frames, int count)
{
    int log = open(log_path, O_WRONLY | O_APPEND);
    if (log < 0) return false;
    bool fails = is_new(frames, count);
    for (int i = 0; i < count && fails; i++) {
        Dl_info place;
        if (!dladdr(frames[i], &place)) continue;
        fails = !strstr(place.dli_fname, "libjansson") &&
                !(place.dli_sname && !strcmp(place.dli_sname, "pthread_getattr_np"));
    }
    if (fails) backtrace_symbols_fd(frames, count, log);
    close(log);
    return fails;
}

__attribute__((noinline)) static bool fails(void)
{
    if (is_busy || !(folder || log_path)) return false;
    is_busy = true;
    int before = errno;
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, OWN_FRAMES + depth);
    bool failed = folder ? is_new(frames, count) && fail_in_copy(frames, count) : fail_here(frames, count);
    errno = failed ? ENOMEM : before;
    is_busy = false;
    return failed;
}

#define STARVE(type, name, failure, parameters, ...)                                                                   \
    SPRIG_API type name parameters                                                                                     \
    {                                                                                                                  \
        static __typeof__(name) *real;                                                                                 \
        if (!real) real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                                 \
        return fails() ? (failure) : real(__VA_ARGS__);                                                                \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
STARVE(void *, malloc, NULL, (size_t size), size)
STARVE(void *, calloc, NULL, (size_t count, size_t size), count, size)
STARVE(void *, realloc, NULL, (void *old, size_t size), old, size)
STARVE(void *, aligned_alloc, NULL, (size_t alignment, size_t size), alignment, size)
STARVE(void *, mmap64, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off64_t offset), at, size,
       access, flags, file, offset)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
