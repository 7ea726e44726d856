/* A small module that takes every kind of argument, and has every kind of variable. */
#include <gantry/kernel.cuh>
#include <stdio.h>

__device__ int total;
__constant__ int factors[4] = {1, 2, 3, 4};

extern "C" __global__ void scale(int *values, int count, float by) {
    if (threadIdx.x < count)
        values[threadIdx.x] *= by * factors[threadIdx.x % 4];
}

extern "C" __global__ void ranks(gantry::hierarchy h, gantry::view<int> out) {
    if (h.rank() < out.size())
        out[h.rank()] = h.rank();
    h.sync(gantry::level::block);
}

struct Pair {
    int *at;
    short value;
};

template <int Step> __global__ void say(Pair pair) {
    total += Step;
    printf("%d\n", pair.at ? *pair.at : pair.value);
}
template __global__ void say<1>(Pair);
template __global__ void say<2>(Pair);

/* These two only have the parameters: the broker does the same whatever a kernel does with them. */
struct Reducer {
    gantry_reducer_arg head;
    long long initial;
};

extern "C" __global__ void fold(Reducer) {
}

extern "C" __global__ void tile(const __grid_constant__ gantry::tensor_map) {
}

extern "C" __global__ void stall(bool crash) {
    if (crash)
        __trap();
    for (;;)
        __nanosleep(1000);
}
