/* The driver's compiled shaders, kept between runs. Drivers trust this data, and some crash on a damaged copy, so
 * the file has a header of its own and is replaced only by renaming. */
#include "device.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { MOST_CACHE_BYTES = 64 << 20 };

typedef struct file_header {
    char magic[8];
    uint8_t cache_uuid[VK_UUID_SIZE];
    uint32_t driver_version, bytes, checksum;
} file_header;

void pipeline_cache_locate(sprig_device *device, const sprig_host *host, const char *folder)
{
    char cache[PATH_MAX];
    if (folder && strcasecmp(folder, "none") == 0) return;
    if (!folder || strcasecmp(folder, "auto") == 0) {
        if (!host->cache_folder(cache, sizeof cache)) return;
        folder = cache;
    }
    bool in_home = strncmp(folder, "~/", 2) == 0;
    const char *home = in_home ? getenv("HOME") : "";
    if (!home) return;
    char *path = device->pipelines.path;
    const VkPhysicalDeviceProperties *p = &device->adapter.properties;
    int length = snprintf(path, PATH_MAX, "%s%s/vulkan-%04x-%04x-%u.pipelines", home, folder + in_home, p->vendorID,
                          p->deviceID, (unsigned)device->adapter.properties_12.driverID);
    if (length < 0 || length >= PATH_MAX) path[0] = '\0';
}

static file_header header_for(const sprig_device *device, const uint8_t *data, uint32_t bytes)
{
    const VkPhysicalDeviceProperties *p = &device->adapter.properties;
    file_header header = {"sprigvk", {0}, p->driverVersion, bytes, (uint32_t)crc32(0, data, bytes)};
    memcpy(header.cache_uuid, p->pipelineCacheUUID, VK_UUID_SIZE);
    return header;
}

/* The file's data if this driver wrote it and it is whole, or else NULL. */
static uint8_t *read_file(const sprig_device *device, file_header *header)
{
    int file = open(device->pipelines.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return NULL;
    bool sound = read(file, header, sizeof *header) == sizeof *header && header->bytes <= MOST_CACHE_BYTES;
    uint8_t *data = sound ? malloc(header->bytes + 1) : NULL;
    sound = data && read(file, data, header->bytes + 1) == (ssize_t)header->bytes;
    close(file);
    if (sound) {
        file_header expected = header_for(device, data, header->bytes);
        if (memcmp(header, &expected, sizeof expected) == 0) return data;
    }
    free(data);
    return NULL;
}

void pipeline_cache_open(sprig_device *device)
{
    pipeline_store *store = &device->pipelines;
    if (!store->path[0]) return;
    file_header header;
    uint8_t *data = read_file(device, &header);
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = data ? header.bytes : 0,
                                      .pInitialData = data};
    if (device->vk.CreatePipelineCache(device->handle, &info, NULL, &store->cache) != VK_SUCCESS)
        store->cache = VK_NULL_HANDLE;
    store->saved_checksum = data ? header.checksum : 0;
    free(data);
}

static bool write_file(const char *path, const file_header *header, const uint8_t *data)
{
    char name[PATH_MAX + 8];
    (void)snprintf(name, sizeof name, "%s.XXXXXX", path);
    for (char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(name, 0777);
        *slash = '/';
    }
    int file = mkostemp(name, O_CLOEXEC);
    if (file < 0) return false;
    bool written = write(file, header, sizeof *header) == sizeof *header &&
                   write(file, data, header->bytes) == (ssize_t)header->bytes;
    written = close(file) == 0 && written && rename(name, path) == 0;
    if (!written) (void)unlink(name);
    return written;
}

void pipeline_cache_save(sprig_device *device)
{
    pipeline_store *store = &device->pipelines;
    size_t bytes = 0;
    if (!store->cache || device->vk.GetPipelineCacheData(device->handle, store->cache, &bytes, NULL) != VK_SUCCESS)
        return;
    if (bytes > MOST_CACHE_BYTES) { /* Old builds' shaders have piled up: start again. */
        (void)unlink(store->path);
        return;
    }
    uint8_t *data = calloc(1, bytes + 1);
    if (data && device->vk.GetPipelineCacheData(device->handle, store->cache, &bytes, data) == VK_SUCCESS) {
        file_header header = header_for(device, data, (uint32_t)bytes);
        if (header.checksum != store->saved_checksum && !write_file(store->path, &header, data))
            device->host->log(device->host, SPRIG_LOG_DEBUG, "cannot write %s", store->path);
        store->saved_checksum = header.checksum;
    }
    free(data);
}
