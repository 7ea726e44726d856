static __device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void empty() {
}

/* Counts its launches, so that a benchmark can check that they all ran. */
extern "C" __global__ void work(unsigned long long *launches, unsigned long long duration) {
    if (duration)
        for (unsigned long long start = nanoseconds(); nanoseconds() - start < duration;)
            continue;
    if (blockIdx.x == 0 && threadIdx.x == 0)
        atomicAdd(launches, 1);
}

#define COUNTER(name)                                                       \
    extern "C" __global__ void count_##name(unsigned long long *launches) { \
        atomicAdd(launches, 1);                                             \
    }
#define FOUR(prefix) COUNTER(prefix##0) COUNTER(prefix##1) COUNTER(prefix##2) COUNTER(prefix##3)
#define SIXTEEN(prefix) FOUR(prefix##0) FOUR(prefix##1) FOUR(prefix##2) FOUR(prefix##3)

/* count_000 to count_333 */
SIXTEEN(0)
SIXTEEN(1)
SIXTEEN(2)
SIXTEEN(3)

extern "C" __global__ void stray() {
    *(volatile int *)8 = 0;
}
