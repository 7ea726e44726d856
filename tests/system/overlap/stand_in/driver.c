/* libcuda.so.1: the CPU device of $PRETEND_LIBRARY, as a client of the stand-in server. */
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/system/overlap/stand_in/stand_in.h"

static PFN_cuGetProcAddress_v12000 find_in_cpu_device;

static void *entry(const char *name, int version) {
    void *function;
    find_in_cpu_device(name, &function, version, 0, NULL);
    return function;
}

#define CPU_DEVICE(name, version) ((PFN_cu##name##_v##version)entry("cu" #name, version))

static int server = -1;
static _Atomic(CUstream) own_stream;
static atomic_bool has_ended; /* the context has, and the server knows */

static CUresult init(unsigned flags) {
    int control = connect_to("control");
    if (control < 0)
        return CPU_DEVICE(Init, 2000)(flags);
    dprintf(control, "start_server -uid %u", getuid());
    receive(control);
    close(control);
    server = connect_to("server");
    if (server < 0)
        return CUDA_ERROR_MPS_CONNECTION_FAILED;
    /* The server has applied it already, and would have it applied twice. */
    if (getenv("CUDA_VISIBLE_DEVICES"))
        return CUDA_ERROR_INVALID_DEVICE;
    return CPU_DEVICE(Init, 2000)(flags);
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    CUresult result = CPU_DEVICE(DeviceGetAttribute, 2000)(value, attribute, device);
    if (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED)
        *value = server >= 0;
    return result;
}

/* After an assertion or terminate_client, the GPU goes on to the words that were to be written. */
static struct {
    _Atomic uint64_t *_Atomic word;
    _Atomic uint64_t value;
} owed[128];

static CUresult write_word(CUstream stream, CUdeviceptr word, cuuint64_t value, unsigned flags) {
    /* A worker's markers are 64 bytes apart. */
    owed[word / 64 % 128].value = value;
    owed[word / 64 % 128].word = (void *)word;
    return CPU_DEVICE(StreamWriteValue64, 11070)(stream, word, value, flags);
}

static void write_owed_words(void) {
    for (size_t i = 0; i < 128; i++)
        if (owed[i].word)
            *owed[i].word = owed[i].value;
}

static CUresult query_stream(CUstream stream) {
    CUresult result = CPU_DEVICE(StreamQuery, 2000)(stream);
    if (result == CUDA_ERROR_ASSERT)
        write_owed_words();
    return result;
}

/* By a fault of its own, which stops every kernel of the CPU device. */
static void end_context(void) {
    static const char trap[] =
        ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { trap; }\n";
    has_ended = true;
    CUlibrary library;
    CUmodule module;
    CUfunction kernel;
    if (CPU_DEVICE(LibraryLoadData, 12000)(&library, trap, NULL, NULL, 0, NULL, NULL, 0))
        return;
    if (CPU_DEVICE(LibraryGetModule, 12000)(&module, library))
        return;
    if (CPU_DEVICE(ModuleGetFunction, 2000)(&kernel, module, "k"))
        return;
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = own_stream};
    CPU_DEVICE(LaunchKernelEx, 11060)(&config, kernel, NULL, NULL);
    CPU_DEVICE(StreamSynchronize, 2000)(own_stream);
}

static void tell_of_own_fault(void) {
    CUresult result = own_stream ? CPU_DEVICE(StreamQuery, 2000)(own_stream) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY || result == CUDA_ERROR_ASSERT)
        return;
    if (!atomic_exchange(&has_ended, true))
        send(server, "fault", strlen("fault"), MSG_NOSIGNAL);
}

/* A worker asks this before it reports an error, and by then the server must know of a fault. */
static CUresult get_error_name(CUresult code, const char **name) {
    tell_of_own_fault();
    return CPU_DEVICE(GetErrorName, 6000)(code, name);
}

/* Whatever the server says from now on ends the context, and so does the server's own end. */
static void *await_end(void *unused) {
    while (poll(&(struct pollfd){server, POLLIN, 0}, 1, 10) <= 0)
        tell_of_own_fault();
    Packet packet = receive(server);
    if (*packet.text && number_in_packet(&packet, 0) == CUDA_ERROR_MPS_CLIENT_TERMINATED)
        write_owed_words();
    end_context();
    send(server, "ended", strlen("ended"), MSG_NOSIGNAL);
    return unused;
}

static CUresult retain_context(CUcontext *context, CUdevice device) {
    CUresult result = CPU_DEVICE(DevicePrimaryCtxRetain, 7000)(context, device);
    if (result != CUDA_SUCCESS || server < 0)
        return result;
    dprintf(server, "join %d %d %s", getpid(), device,
            getenv("CUDA_DEVICE_MAX_CONNECTIONS") ?: "2");
    Packet answer = receive(server);
    result = *answer.text ? (CUresult)number_in_packet(&answer, 0) : CUDA_ERROR_MPS_RPC_FAILURE;
    if (result != CUDA_SUCCESS)
        return result;

    CUstream stream;
    result = CPU_DEVICE(StreamCreateWithPriority, 5050)(&stream, CU_STREAM_NON_BLOCKING, 0);
    own_stream = stream;
    pthread_t thread;
    return pthread_create(&thread, NULL, await_end, NULL) ? CUDA_ERROR_OUT_OF_MEMORY : result;
}

/* A GPU's multiprocessors are not all where they could make up a group. */
static CUresult split(CUdevResource *groups, unsigned *count, const CUdevResource *whole,
                      CUdevResource *left_over, unsigned flags, unsigned least) {
    const char *most = getenv("STAND_IN_GROUPS");
    if (most)
        *count = (unsigned)strtoul(most, NULL, 10);
    return CPU_DEVICE(DevSmResourceSplitByCount, 12040)(groups, count, whole, left_over, flags,
                                                        least);
}

static CUresult describe(CUdevResourceDesc *description, CUdevResource *parts, unsigned count) {
    if (is_broken("combining") && count > 1)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (is_broken("mixing") && parts[0].sm.smCount != parts[count - 1].sm.smCount)
        return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
    return CPU_DEVICE(DevResourceGenerateDesc, 12040)(description, parts, count);
}

__attribute__((visibility("default"))) CUresult
cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                    CUdriverProcAddressQueryResult *symbolStatus) {
    static const struct {
        const char *name;
        void *function;
    } own[] = {
        {"cuInit", init},
        {"cuDeviceGetAttribute", get_attribute},
        {"cuDevicePrimaryCtxRetain", retain_context},
        {"cuDevSmResourceSplitByCount", split},
        {"cuDevResourceGenerateDesc", describe},
        {"cuStreamWriteValue64", write_word},
        {"cuStreamQuery", query_stream},
        {"cuGetErrorName", get_error_name},
        /* The CPU device's log would give away whose kernel crashed. */
        {"cuLogsRegisterCallback", NULL},
    };
    if (!find_in_cpu_device)
        find_in_cpu_device = dlsym(dlopen(getenv("PRETEND_LIBRARY"), RTLD_NOW), __func__);
    CUresult result = find_in_cpu_device(symbol, pfn, cudaVersion, flags, symbolStatus);
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (!strcmp(symbol, own[i].name))
            *pfn = own[i].function;
    return result;
}
