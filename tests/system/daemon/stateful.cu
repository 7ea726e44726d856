/* Kernels with variables and output. */
#include <cassert>
#include <cstdio>

__device__ int counter = 7;
__device__ int table[4] = {1, 2, 3, 4};
__constant__ float scale = 0.5f;

extern "C" __global__ void bump(float *out) {
    *out = scale * ++counter + table[3];
}

extern "C" __global__ void greet(int number) {
    printf("hello %d\n", number);
}

extern "C" __global__ void insist(int *value) {
    assert(*value == 12345);
}
