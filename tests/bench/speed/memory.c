/* A gigabyte in and out, and small allocations. */
#include <malloc.h>

#include "tests/bench/speed/bench.h"

enum {
    ROUND_TRIPS = 7,
    ALLOCATIONS = 20000,
};

typedef struct {
    Samples *pinned, *pageable, *allocation;
} Timings;

static void fill(uint64_t *words) {
    uint64_t seed = 1;
    for (size_t i = 0; i < GIB / sizeof *words; i++)
        words[i] = random_next(&seed);
}

/* Ordinary memory with its pages in place. */
static void *touched(void) {
    void *memory = malloc(GIB);
    if (!memory)
        err(EXIT_FAILURE, "cannot allocate");
    explicit_bzero(memory, GIB);
    return memory;
}

static void compare(const void *in, const void *out) {
    if (memcmp(in, out, GIB) != 0)
        errx(EXIT_FAILURE, "the data came back changed");
}

static void time_direct_copies(Samples *samples, CUdeviceptr device, void *in, void *out) {
    fill(in);
    CU(cuMemsetD8(device, 0, GIB));
    SAMPLE(samples, ROUND_TRIPS, {
        CU(cuMemcpyHtoD(device, in, GIB));
        CU(cuMemcpyDtoH(out, device, GIB));
    });
    compare(in, out);
}

static void time_direct(Timings timings, Samples *alone) {
    Direct direct = direct_open();
    CUdeviceptr device, small;
    void *in, *out;
    CU(cuMemAlloc(&device, GIB));
    CU(cuMemAllocHost(&in, GIB));
    CU(cuMemAllocHost(&out, GIB));
    time_direct_copies(timings.pinned, device, in, out);
    time_direct_copies(timings.pageable, device, touched(), touched());

    /* The driver keeps a chunk only while something else in it is in use, as the counter is. */
    SAMPLE(timings.allocation, ALLOCATIONS, CU(cuMemAlloc(&small, 4 * KIB) ?: cuMemFree(small)));
    CU(cuMemFree(direct.counter));
    SAMPLE(alone, ALLOCATIONS / 10, CU(cuMemAlloc(&small, 4 * KIB) ?: cuMemFree(small)));
}

#define BYTES(count) \
    GANTRY_OPTIONS(gantry_buffer_options, .dtype = GANTRY_U8, .shape = GANTRY_SHAPE(count))
#define WHOLE(handle) gantry_whole(gantry_by_handle(handle))

static void time_served(const Served *served, Timings timings) {
    gantry_connection *gpu = served->gpu;
    gantry_handle device, source, destination, small;
    void *in, *out;
    OK(served, gantry_alloc(gpu, BYTES(GIB), &device));
    OK(served, gantry_alloc_host(gpu, BYTES(GIB), &in, &source));
    OK(served, gantry_alloc_host(gpu, BYTES(GIB), &out, &destination));
    fill(in);
    SAMPLE(timings.pinned, ROUND_TRIPS, {
        OK(served, gantry_copy(gpu, WHOLE(device), WHOLE(source), NULL));
        OK(served, gantry_copy(gpu, WHOLE(destination), WHOLE(device), NULL));
    });
    compare(in, out);

    OK(served, gantry_fill(gpu, WHOLE(device), gantry_int(0), NULL));
    fill(in = touched());
    out = touched();
    SAMPLE(timings.pageable, ROUND_TRIPS, {
        OK(served, gantry_write(gpu, WHOLE(device), in, GIB, NULL));
        OK(served, gantry_read(gpu, WHOLE(device), out, GIB, NULL));
    });
    compare(in, out);
    free(in);
    free(out);

    SAMPLE(timings.allocation, ALLOCATIONS,
           OK(served, gantry_alloc(gpu, BYTES(4 * KIB), &small) ?: gantry_release(gpu, small)));
}

void measure_memory(const Daemon *daemon) {
    Timings direct = {samples_new(), samples_new(), samples_new()};
    Timings gantry = {samples_new(), samples_new(), samples_new()};
    Samples *alone = samples_new();
    pid_t child;
    IN_CHILD (child)
        time_direct(direct, alone);
    await_child(child);
    Served served = served_open(daemon, NULL);
    time_served(&served, gantry);
    gantry_disconnect(served.gpu);

    report((Measure){"1 GiB in and out, host buffer", "pinned copies", .min_speed_ratio = 0.95},
           gantry.pinned, direct.pinned);
    report((Measure){"1 GiB in and out, ordinary memory", "pageable copies", .min_speed_ratio = 1},
           gantry.pageable, direct.pageable);
    report(
        (Measure){"allocate and free 4 KiB", "cuMemAlloc, nothing else live", .min_speed_ratio = 1},
        gantry.allocation, alone);
    report(
        (Measure){"allocate and free 4 KiB", "cuMemAlloc beside a live one", .min_speed_ratio = 1},
        gantry.allocation, direct.allocation);
}
