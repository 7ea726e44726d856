/*
 * A libcuda.so.1 that is the CPU device with the ways of other machines' drivers, as NVIDIA
 * documents them. The environment says which:
 *
 *   PRETEND_VERSION=12040  the CUDA version that it reports
 *   PRETEND_WSL=1          the device reaches pinned memory at another address than the host does
 *   PRETEND_EXCLUSIVE=1    only one process at a time has a context on a device
 *   PRETEND_FULL=1         no device has room for another context
 *   PRETEND_ZERO=N         attribute number N is 0
 *
 * Like NVIDIA's, it opens its compiler by name when it first needs it. To build a graph it waits
 * for every stream, which NVIDIA's does now and then.
 */
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static PFN_cuGetProcAddress_v12000 find_in_cpu_device;

static void *entry(const char *name, int version) {
    void *function;
    find_in_cpu_device(name, &function, version, 0, NULL);
    return function;
}

#define CPU_DEVICE(name, version) ((PFN_cu##name##_v##version)entry("cu" #name, version))

static int setting(const char *name) {
    return (int)strtol(getenv(name) ?: "0", NULL, 10);
}

static CUresult get_version(int *version) {
    *version = setting("PRETEND_VERSION");
    return *version ? CUDA_SUCCESS : CPU_DEVICE(DriverGetVersion, 2020)(version);
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    CUresult result = CPU_DEVICE(DeviceGetAttribute, 2000)(value, attribute, device);
    if (attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)
        *value = !setting("PRETEND_WSL");
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE && setting("PRETEND_EXCLUSIVE"))
        *value = CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    if ((int)attribute == setting("PRETEND_ZERO"))
        *value = 0;
    return result;
}

/* The lock is a file in the daemon's folder, held until the process ends. */
static CUresult retain_context(CUcontext *context, CUdevice device) {
    char lock[32];
    snprintf(lock, sizeof lock, "device-%d", device);
    if (setting("PRETEND_EXCLUSIVE") && flock(open(lock, O_CREAT, 0600), LOCK_EX | LOCK_NB) < 0)
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    if (setting("PRETEND_FULL"))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CPU_DEVICE(DevicePrimaryCtxRetain, 7000)(context, device);
}

static CUresult load_library(CUlibrary *library, const void *image, CUjit_option *options,
                             void **values, unsigned count, CUlibraryOption *own_options,
                             void **own_values, unsigned own_count) {
    if (!dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW))
        return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    return CPU_DEVICE(LibraryLoadData, 12000)(library, image, options, values, count, own_options,
                                              own_values, own_count);
}

/* A worker makes all its streams, and builds all its graphs, on one thread. */
static CUstream streams[1024];
static size_t stream_count;

static CUresult create_stream(CUstream *stream, unsigned flags, int priority) {
    CUresult result = CPU_DEVICE(StreamCreateWithPriority, 5050)(stream, flags, priority);
    if (result == CUDA_SUCCESS)
        streams[stream_count++] = *stream;
    return result;
}

static CUresult build_graph(CUgraphExec *built, CUgraph graph, unsigned long long flags) {
    for (size_t i = 0; i < stream_count; i++)
        CPU_DEVICE(StreamSynchronize, 2000)(streams[i]);
    return CPU_DEVICE(GraphInstantiateWithFlags, 11040)(built, graph, flags);
}

/* Under WSL the device gets a second mapping of pinned memory, and may use only that. */

typedef struct Pinned {
    struct Pinned *next;
    char *host, *device;
    size_t size;
} Pinned;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Pinned *all_pinned;

static CUresult pin(void *host, size_t size, unsigned flags) {
    char *device = mremap(host, 0, size, MREMAP_MAYMOVE);
    Pinned *pinned = device == MAP_FAILED ? NULL : malloc(sizeof *pinned);
    if (!pinned)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    *pinned = (Pinned){all_pinned, host, device, size};
    all_pinned = pinned;
    pthread_mutex_unlock(&lock);
    return CPU_DEVICE(MemHostRegister, 6050)(device, size, flags);
}

/* The link that leads to the range around `host`, or else the last, which is NULL. */
static Pinned **find_pinned(const char *host) {
    Pinned **link = &all_pinned;
    while (*link && (host < (*link)->host || host >= (*link)->host + (*link)->size))
        link = &(*link)->next;
    return link;
}

static CUresult unpin(void *host) {
    pthread_mutex_lock(&lock);
    Pinned **link = find_pinned(host), *pinned = *link;
    if (pinned)
        *link = pinned->next;
    pthread_mutex_unlock(&lock);
    if (!pinned)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = CPU_DEVICE(MemHostUnregister, 4000)(pinned->device);
    munmap(pinned->device, pinned->size);
    free(pinned);
    return result;
}

static CUresult get_device_pointer(CUdeviceptr *device, void *host, unsigned flags) {
    pthread_mutex_lock(&lock);
    const Pinned *pinned = *find_pinned(host);
    if (pinned)
        *device = (CUdeviceptr)(pinned->device + ((char *)host - pinned->host));
    pthread_mutex_unlock(&lock);
    return pinned ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void insist_on_device_pointer(CUdeviceptr word) {
    if (get_device_pointer(&word, (void *)word, 0) == CUDA_SUCCESS)
        abort();
}

static CUresult write_word(CUstream stream, CUdeviceptr word, cuuint64_t value, unsigned flags) {
    insist_on_device_pointer(word);
    return CPU_DEVICE(StreamWriteValue64, 11070)(stream, word, value, flags);
}

static CUresult wait_for_word(CUstream stream, CUdeviceptr word, cuuint64_t value, unsigned flags) {
    insist_on_device_pointer(word);
    return CPU_DEVICE(StreamWaitValue64, 11070)(stream, word, value, flags);
}

__attribute__((visibility("default"))) CUresult
cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                    CUdriverProcAddressQueryResult *symbolStatus) {
    static const struct {
        const char *name;
        void *function;
        bool only_under_wsl;
    } own[] = {
        {"cuDriverGetVersion", get_version, false},
        {"cuDeviceGetAttribute", get_attribute, false},
        {"cuDevicePrimaryCtxRetain", retain_context, false},
        {"cuLibraryLoadData", load_library, false},
        {"cuStreamCreateWithPriority", create_stream, false},
        {"cuGraphInstantiateWithFlags", build_graph, false},
        {"cuMemHostRegister", pin, true},
        {"cuMemHostUnregister", unpin, true},
        {"cuMemHostGetDevicePointer", get_device_pointer, true},
        {"cuStreamWriteValue64", write_word, true},
        {"cuStreamWaitValue64", wait_for_word, true},
    };
    if (!find_in_cpu_device)
        find_in_cpu_device = dlsym(dlopen(getenv("PRETEND_LIBRARY"), RTLD_NOW), __func__);
    CUresult result = find_in_cpu_device(symbol, pfn, cudaVersion, flags, symbolStatus);
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (!strcmp(symbol, own[i].name) && (!own[i].only_under_wsl || setting("PRETEND_WSL")))
            *pfn = own[i].function;
    return result;
}
