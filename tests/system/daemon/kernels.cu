/* Kernels without variables or output, for the tests of the daemon itself. */

static __device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void empty() {
}

extern "C" __global__ void add(int *values, int count, int amount) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        values[i] += amount;
}

/* Order matters to it, so it shows in which order launches ran. */
extern "C" __global__ void append_digit(long long *number, int digit) {
    *number = *number * 10 + digit;
}

/* Says that it has begun, and runs until it is let go or for twenty seconds. */
extern "C" __global__ void hold(volatile int *gate) {
    gate[0] = 1;
    __threadfence_system();
    for (unsigned long long start = nanoseconds(); !gate[1] && nanoseconds() - start < 20e9;)
        __nanosleep(20000);
}

extern "C" __global__ void spin(unsigned long long duration) {
    for (unsigned long long start = nanoseconds(); nanoseconds() - start < duration;)
        __nanosleep(1000);
}

extern "C" __global__ void store(int *place, int value) {
    *place = value;
}

extern "C" __global__ void stray(int *passed) {
    *(volatile int *)8 = *passed;
}

extern "C" __global__ void trap(int *) {
    __trap();
}

extern "C" __global__ void follow(int *out, int *const *pointer) {
    *out = **pointer;
}

extern "C" __global__ void narrow(int *out, short value) {
    *out = value;
}

extern "C" __global__ void mixed(double *out, signed char a, float b, unsigned short c, double d) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

struct Inner {
    short a;
    double b;
};

struct Outer {
    char first;
    Inner inner;
    double *out;
    int last;
};

extern "C" __global__ void unpack(Outer outer) {
    outer.out[0] = outer.first, outer.out[1] = outer.inner.a;
    outer.out[2] = outer.inner.b, outer.out[3] = outer.last;
}

struct Large {
    int values[8000];
};

extern "C" __global__ void last_of(int *out, const __grid_constant__ Large large) {
    *out = large.values[7999];
}

template <typename T> __global__ void kernel(T *out) {
    *out = sizeof(T);
}
template __global__ void kernel(float *);

namespace outer {
template <int N> __global__ void constant(int *out) {
    *out = N;
}
template __global__ void constant<1>(int *);
template __global__ void constant<2>(int *);
} // namespace outer
