/* The same kernels with and without <gantry/kernel.cuh>. */
#include <gantry/kernel.cuh>

using gantry::view;
using striding = gantry::striding<gantry::grid>;

extern "C" __global__ void prepare(long long n, float *x, float *y) {
    gantry::loop<striding>(n, [&](long long i) {
        x[i] = i % 1021 / 1024.0f;
        y[i] = i % 509 / 512.0f;
    });
}

extern "C" __global__ void saxpy_by_hand(long long n, float a, const float *x, float *y) {
    long long threads = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads)
        y[i] = a * x[i] + y[i];
}

extern "C" __global__ void saxpy_striding(long long n, float a, const float *x, float *y) {
    gantry::loop<striding>(n, [&](long long i) { y[i] = a * x[i] + y[i]; });
}

extern "C" __global__ void saxpy_partition(gantry::hierarchy h, float a, view<const float> x,
                                           view<float> y) {
    for (long long i : h.partition(x.size()))
        y[i] = a * x[i] + y[i];
}

extern "C" __global__ void saxpy_direct_by_hand(long long n, float a, const float *x, float *y) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = a * x[i] + y[i];
}

extern "C" __global__ void saxpy_direct(long long n, float a, const float *x, float *y) {
    gantry::loop<gantry::direct<gantry::grid, gantry::axis::x>>(
        n, [&](long long i) { y[i] = a * x[i] + y[i]; });
}

__device__ float warp_sum(float value) {
    for (int gap = 16; gap > 0; gap /= 2)
        value += __shfl_down_sync(~0U, value, gap);
    return value;
}

/* The quickest usual way. Unlike a reducer, its rounding changes from run to run. */
__device__ void add_block(float sum, float *out) {
    __shared__ float of_warp[32];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32)
        return;
    sum = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0);
    if (threadIdx.x == 0)
        atomicAdd(out, sum);
}

extern "C" __global__ void dot_by_hand(long long n, const float *x, const float *y, float *out) {
    float sum = 0;
    long long threads = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads)
        sum += x[i] * y[i];
    add_block(sum, out);
}

/* Laid out like a view argument. */
struct Strided {
    const float *data;
    long long count, stride;
};

extern "C" __global__ void dot_strided_by_hand(Strided x, Strided y, float *out) {
    float sum = 0;
    long long threads = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < x.count; i += threads)
        sum += x.data[i * x.stride] * y.data[i * y.stride];
    add_block(sum, out);
}

extern "C" __global__ void dot_striding(long long n, const float *x, const float *y,
                                        gantry::reducer<float, GANTRY_SUM> out) {
    gantry::accumulator sum(out);
    gantry::loop<striding>(n, [&](long long i) { sum.add(x[i] * y[i]); });
}

extern "C" __global__ void dot_views(view<const float> x, view<const float> y,
                                     gantry::reducer<float, GANTRY_SUM> out) {
    gantry::accumulator sum(out);
    gantry::loop<striding>(x.size(), [&](long long i) { sum.add(x[i] * y[i]); });
}

extern "C" __global__ void dot_partition(gantry::hierarchy h, view<const float> x,
                                         view<const float> y,
                                         gantry::reducer<float, GANTRY_SUM> out) {
    gantry::accumulator sum(out);
    for (long long i : h.partition(x.size()))
        sum.add(x[i] * y[i]);
}
