/* The one place that says where downloads, compiled shaders and the self-check's verdicts are kept. */
#include <sprig/sprig.h>

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static bool below(char *path, size_t capacity, const char *folder, const char *rest)
{
    const char *home = "";
    char scratch[4096];
    struct passwd record, *user = NULL;
    if (folder[0] == '~' && (!folder[1] || folder[1] == '/')) {
        folder++;
        home = getenv("HOME");
        if (!home || *home != '/') (void)getpwuid_r(getuid(), &record, scratch, sizeof scratch, &user);
        if (user) home = user->pw_dir;
        if (!home || *home != '/') return false;
    }
    return (size_t)snprintf(path, capacity, "%s%s%s", home, folder, rest) < capacity;
}

bool sprig_cache_folder(char *path, size_t capacity)
{
    const char *own = getenv("SPRIG_CACHE"), *shared = getenv("XDG_CACHE_HOME");
    if (own && *own) return below(path, capacity, own, "");
    /* The XDG specification says to ignore a relative path. */
    bool usable = shared && (*shared == '/' || !strncmp(shared, "~/", 2));
    return below(path, capacity, usable ? shared : "~/.cache", "/sprig");
}
