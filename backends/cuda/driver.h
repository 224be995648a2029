/* The part of NVIDIA's driver API that the backend uses. It is loaded at run time, so the plugin loads anywhere. */
#ifndef CUDA_DRIVER_H
#define CUDA_DRIVER_H

#include <sprig/base.h>

/* A test includes cuda.h first, and checks every declaration here against it. */
#ifndef CUDA_VERSION
typedef unsigned CUresult, CUdevice_attribute, CUstreamCaptureMode;
typedef int CUdevice;
typedef char *CUdeviceptr; /* A 64-bit integer to the driver. It is never dereferenced on the host. */
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUuuid_st {
    char bytes[16];
} CUuuid;
typedef unsigned CUfunction_attribute;
typedef struct CUlaunchAttribute_st {
    unsigned id;
    union {
        uint64_t room[8];
        int programmaticStreamSerializationAllowed;
    } value;
} CUlaunchAttribute;
typedef struct CUlaunchConfig_st {
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    CUstream hStream;
    CUlaunchAttribute *attrs;
    unsigned numAttrs;
} CUlaunchConfig;
#endif
/* These hold for both declarations. */
_Static_assert(sizeof(CUlaunchAttribute) == 72 && offsetof(CUlaunchAttribute, value) == 8, "CUlaunchAttribute");
_Static_assert(sizeof(CUlaunchConfig) == 56 && offsetof(CUlaunchConfig, sharedMemBytes) == 24 &&
                   offsetof(CUlaunchConfig, hStream) == 32 && offsetof(CUlaunchConfig, numAttrs) == 48,
               "CUlaunchConfig");

/* clang-format off */
/* Our name, the driver's, and the value. */
#define DRIVER_CONSTANTS(X) \
    X(DRIVER_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1) \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(DRIVER_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100) \
    X(DRIVER_SM_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(DRIVER_L2_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38) \
    X(DRIVER_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(DRIVER_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(DRIVER_PTX_VERSION, CU_FUNC_ATTRIBUTE_PTX_VERSION, 5) \
    X(DRIVER_MAY_OVERLAP, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
    X(DRIVER_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1) \
    X(DRIVER_CAPTURE_THIS_THREAD, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

/* Our name, the library's symbol, and the parameters. */
#define DRIVER_CALLS(X) \
    X(init, cuInit, (unsigned flags)) \
    X(version, cuDriverGetVersion, (int *version)) \
    X(error_text, cuGetErrorString, (CUresult result, const char **text)) \
    X(device_count, cuDeviceGetCount, (int *count)) \
    X(device, cuDeviceGet, (CUdevice *device, int index)) \
    X(device_name, cuDeviceGetName, (char *name, int size, CUdevice device)) \
    X(device_uuid, cuDeviceGetUuid_v2, (CUuuid *uuid, CUdevice device)) \
    X(device_attribute, cuDeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device)) \
    X(context_retain, cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
    X(context_release, cuDevicePrimaryCtxRelease_v2, (CUdevice device)) \
    X(context_use, cuCtxSetCurrent, (CUcontext context)) \
    X(module_load, cuModuleLoadData, (CUmodule *module, const void *image)) \
    X(module_unload, cuModuleUnload, (CUmodule module)) \
    X(module_function, cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name)) \
    X(function_attribute, cuFuncGetAttribute, (int *value, CUfunction_attribute attribute, CUfunction function)) \
    X(memory_left, cuMemGetInfo_v2, (size_t *left, size_t *total)) \
    X(allocate, cuMemAlloc_v2, (CUdeviceptr *address, size_t bytes)) \
    X(release, cuMemFree_v2, (CUdeviceptr address)) \
    X(allocate_pinned, cuMemHostAlloc, (void **address, size_t bytes, unsigned flags)) \
    X(release_pinned, cuMemFreeHost, (void *address)) \
    X(upload, cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream)) \
    X(download, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(copy, cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(fill, cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)) \
    X(stream_create, cuStreamCreate, (CUstream *stream, unsigned flags)) \
    X(stream_destroy, cuStreamDestroy_v2, (CUstream stream)) \
    X(stream_wait, cuStreamSynchronize, (CUstream stream)) \
    X(launch, cuLaunchKernelEx, (const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra)) \
    X(capture_begin, cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode)) \
    X(capture_end, cuStreamEndCapture, (CUstream stream, CUgraph *graph)) \
    X(graph_destroy, cuGraphDestroy, (CUgraph graph)) \
    X(replay_create, cuGraphInstantiateWithFlags, (CUgraphExec *replay, CUgraph graph, unsigned long long flags)) \
    X(replay_upload, cuGraphUpload, (CUgraphExec replay, CUstream stream)) \
    X(replay_launch, cuGraphLaunch, (CUgraphExec replay, CUstream stream)) \
    X(replay_destroy, cuGraphExecDestroy, (CUgraphExec replay)) \
    X(event_create, cuEventCreate, (CUevent *event, unsigned flags)) \
    X(event_destroy, cuEventDestroy_v2, (CUevent event)) \
    X(event_record, cuEventRecord, (CUevent event, CUstream stream)) \
    X(event_milliseconds, cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end))
/* clang-format on */

#define DRIVER_CONSTANT(name, theirs, value) name = (value),
enum { DRIVER_CONSTANTS(DRIVER_CONSTANT) };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration. */
#define DRIVER_FIELD(name, symbol, parameters) CUresult(*name) parameters;
typedef struct driver {
    DRIVER_CALLS(DRIVER_FIELD)
} driver;

/* What tells the plugin from its emulated twin. Each of them links one definition. */
typedef struct cuda_flavour {
    const char *name, *description;
    void *(*open_library)(void); /* As dlopen. */
    const void *kernels;
    int toolkit; /* The version of CUDA that compiled the kernels, as the driver numbers them. */
} cuda_flavour;
extern const cuda_flavour flavour;

/* The library stays loaded, since the driver keeps threads of its own. */
sprig_status driver_load(driver *out, sprig_error *err);
const char *driver_explain(const driver *cu, CUresult result);

#endif
