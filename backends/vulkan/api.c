#include "api.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

const char *api_result_text(VkResult result)
{
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST: return "the device was lost";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no Vulkan driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not start";
    case VK_ERROR_LAYER_NOT_PRESENT: return "a layer that was asked for is not installed";
    case VK_ERROR_TOO_MANY_OBJECTS: return "the driver has too many objects";
    default: return "the driver gave an unexpected error";
    }
}

typedef struct library_search {
    unsigned skip;
    char path[PATH_MAX];
} library_search;

static int find_library(struct dl_phdr_info *library, size_t size, void *user)
{
    (void)size;
    library_search *search = user;
    if (search->skip-- > 0) return 0;
    (void)snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

/* The loader unloads its drivers with the instance, and Mesa's lose what they had allocated each time. */
static void keep_drivers_loaded(void)
{
    library_search search;
    for (unsigned i = 1; search.skip = i, dl_iterate_phdr(find_library, &search); i++) {
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (library && !dlsym(library, "vk_icdGetInstanceProcAddr")) dlclose(library);
    }
}

sprig_status api_open_instance(vulkan_api *vk, VkInstance *out, sprig_error *err)
{
    /* Never closed: drivers leave threads and exit handlers behind. */
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!loader) return sprig_fail(err, SPRIG_UNAVAILABLE, "there is no Vulkan loader (%s)", dlerror());
    PFN_vkGetInstanceProcAddr find = (PFN_vkGetInstanceProcAddr)dlsym(loader, "vkGetInstanceProcAddr");
    PFN_vkCreateInstance create = find ? (PFN_vkCreateInstance)find(NULL, "vkCreateInstance") : NULL;
    if (!create || !find(NULL, "vkEnumerateInstanceVersion"))
        return sprig_fail(err, SPRIG_UNAVAILABLE, "the Vulkan loader is too old");

    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pApplicationName = "sprig",
                                     .pEngineName = "sprig",
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance = VK_NULL_HANDLE;
    VkResult result = create(&info, NULL, &instance);
    if (result != VK_SUCCESS) return sprig_fail(err, SPRIG_UNAVAILABLE, "%s", api_result_text(result));
    *out = instance;
    keep_drivers_loaded();

    bool complete = true;
#define LOAD(name) complete &= (vk->name = (PFN_vk##name)find(instance, "vk" #name)) != NULL;
    INSTANCE_CALLS(LOAD)
#undef LOAD
    return complete ? SPRIG_OK : sprig_fail(err, SPRIG_UNAVAILABLE, "the Vulkan loader is too old");
}

sprig_status api_load_device(vulkan_api *vk, VkDevice device, sprig_error *err)
{
    const char *missing = NULL;
#define LOAD(name)                                                                                                     \
    vk->name = (PFN_vk##name)vk->GetDeviceProcAddr(device, "vk" #name);                                                \
    missing = vk->name ? missing : "vk" #name;
    DEVICE_CALLS(LOAD)
#undef LOAD
    return missing ? sprig_fail(err, SPRIG_UNAVAILABLE, "the driver lacks %s", missing) : SPRIG_OK;
}
