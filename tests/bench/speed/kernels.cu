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

extern "C" __global__ void stray() {
    *(volatile int *)8 = 0;
}
