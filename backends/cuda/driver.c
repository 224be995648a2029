#include "driver.h"

#include <dlfcn.h>
#include <string.h>

#define DRIVER_SYMBOL(name, symbol, parameters) {#symbol, offsetof(driver, name)},

sprig_status driver_load(driver *out, sprig_error *err)
{
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {DRIVER_CALLS(DRIVER_SYMBOL)};
    void *library = flavour.open_library();
    if (!library) return sprig_fail(err, SPRIG_UNAVAILABLE, "no NVIDIA driver was found (%s)", dlerror());
    for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return sprig_fail(err, SPRIG_UNAVAILABLE, "the NVIDIA driver is too old: it lacks %s", symbols[i].name);
        memcpy((char *)out + symbols[i].offset, &function, sizeof function);
    }
    CUresult result = out->init(0);
    if (result == DRIVER_NO_DEVICE) return sprig_fail(err, SPRIG_UNAVAILABLE, "the NVIDIA driver finds no card");
    if (result)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "the NVIDIA driver cannot start: %s", driver_explain(out, result));
    return SPRIG_OK;
}

const char *driver_explain(const driver *cu, CUresult result)
{
    const char *text = NULL;
    return cu->error_text(result, &text) == 0 && text ? text : "an unknown error";
}
