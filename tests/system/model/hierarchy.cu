/* Kernels for hierarchy.c and shapes.c. */
#include <gantry/kernel.cuh>

using namespace gantry;
using i64 = long long;

/* Each thread fills a row with width, size, local rank and rank for each level. */
__device__ void fill_row(const hierarchy &h, i64 *rows) {
    i64 *out = rows + 16 * h.rank();
    for (int i = 0; i < GANTRY_LEVEL_COUNT; i++) {
        *out++ = h.width((level)i);
        *out++ = h.size((level)i);
        *out++ = h.local_rank((level)i);
        *out++ = h.rank((level)i);
    }
}

extern "C" __global__ void survey(hierarchy h, i64 *rows) {
    fill_row(h, rows);
}

/* Over a few rounds, each thread reads what the thread at its group's other end has written. */
extern "C" __global__ void exchange(hierarchy h, int which, int *seen) {
    level at = (level)which;
    i64 group = h.size() / (h.size(at) / h.width(at)), own = h.rank() % group;
    view<int> mail = h.scratch<int>(at);
    int total = 0;
    for (int round = 1; round <= 3 && mail.size() >= group; round++) {
        mail[own] = round * h.rank();
        h.sync(at);
        total += mail[group - 1 - own];
        h.sync(at);
    }
    seen[h.rank()] = total;
}

extern "C" __global__ void meet(hierarchy h, int which) {
    h.sync((level)which);
}

/* Fills the kernel's own shared memory and every level's scratch, and counts what is then wrong. */
extern "C" __global__ void crowd(hierarchy h, int own_bytes, unsigned *checked, unsigned *wrong) {
    extern __shared__ unsigned char own[];
    for (int pass = 0; pass < 2; pass++) {
        auto put_or_check = [&](unsigned char &byte, unsigned char tag) {
            if (pass == 0)
                byte = tag;
            else
                atomicAdd(byte == tag ? checked : wrong, 1);
        };
        loop<striding<threads>>(own_bytes, [&](i64 i) { put_or_check(own[i], 255); });
        for (int i = 0; i < GANTRY_LEVEL_COUNT; i++) {
            i64 groups = h.size((level)i) / h.width((level)i), group = h.size() / groups;
            view<unsigned char> mem = h.scratch<unsigned char>((level)i);
            for (i64 at = h.rank() % group; at < mem.size(); at += group)
                put_or_check(mem[at], h.rank() / group * GANTRY_LEVEL_COUNT + i);
            if ((size_t)mem.data() % 16)
                atomicAdd(wrong, 1);
        }
        h.sync(level::device);
    }
}

extern "C" __global__ void share(hierarchy h, i64 start, i64 stop, i64 step, int *owners) {
    for (i64 i : h.partition(range(start, stop, step)))
        atomicAdd(&owners[i], 1 + h.rank());
}

/* The last byte of each kind of shared memory goes through another thread. */
extern "C" __global__ void __launch_bounds__(128) roomy(int dynamic_bytes, int *out) {
    __shared__ volatile char fixed[4096];
    extern __shared__ volatile char dynamic[];
    if (threadIdx.x == blockDim.x - 1) {
        fixed[sizeof fixed - 1] = 3;
        dynamic[dynamic_bytes - 1] = 4;
    }
    __syncthreads();
    if (threadIdx.x == 0)
        *out = fixed[sizeof fixed - 1] * dynamic[dynamic_bytes - 1];
}

#if GANTRY_HAS_CLUSTERS
extern "C" __global__ void __cluster_dims__(2, 3, 1) survey_in_sixes(hierarchy h, i64 *rows) {
    fill_row(h, rows);
}
#endif
