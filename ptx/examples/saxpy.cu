/*
 * y = a * x + y. Plain CUDA: a kernel needs nothing of Gantry's.
 *
 *     seq 1000 > x.txt
 *     gantry put x x.txt --dtype f32
 *     gantry alloc y f32 1000
 *     gantry launch saxpy.ptx saxpy --grid 4 --block 256 i32:1000 f32:2.5 @x @y
 */

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    long long threads = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads)
        y[i] = a * x[i] + y[i];
}
