/* Kernels for the tests and the benchmark of overlap. */

static __device__ void pass(unsigned long long duration) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < duration);
}

/* Each block flags its multiprocessor, and stays long enough for the next to go elsewhere. */
extern "C" __global__ void locate(unsigned char *seen) {
    unsigned multiprocessor;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    seen[multiprocessor] = 1;
    pass(20000);
}

/* gate[0] counts the blocks that are running. Each stays until gate[1] is set, or for ten seconds.
 */
extern "C" __global__ void occupy(int *gate) {
    atomicAdd(gate, 1);
    for (int i = 0; i < 100000 && !((volatile int *)gate)[1]; i++)
        pass(100000);
    atomicSub(gate, 1);
}

/* Counts its launches, so that a benchmark can check that they all ran. */
extern "C" __global__ void work(unsigned long long *launches, unsigned long long duration) {
    pass(duration);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        atomicAdd(launches, 1);
}

extern "C" __global__ void follow(unsigned long long *out, const unsigned long long *address) {
    *out = *address;
}
