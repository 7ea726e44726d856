/*
 * Adds to counts[v] how often each v from 0 to bins-1 occurs; other values are passed over.
 *
 * The blocks of a cluster pool their shared memory, so there can be more bins than one block could
 * hold. Each needs 4 * ceil(bins / cluster size) bytes of it.
 *
 *     shuf -r -i 0-63 -n 100000 > values.txt
 *     gantry launch histogram.ptx histogram --grid 32 --block 256 --cluster 16 --shared 16 \
 *         in:values.txt:i32 i32:100000 out:-:u32:64 i32:64
 */

__device__ void sync_cluster() {
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
}

extern "C" __global__ void histogram(const int *values, int n, unsigned *counts, int bins) {
    /* Bin v is slot v / blocks of block v % blocks. */
    extern __shared__ unsigned slots[];
    int blocks = __clusterSizeInBlocks();
    int first_bin = threadIdx.x * blocks + __clusterRelativeBlockRank();
    int bin_step = blockDim.x * blocks;

    for (int bin = first_bin; bin < bins; bin += bin_step)
        slots[bin / blocks] = 0;
    sync_cluster();

    long long threads = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads) {
        int bin = values[i];
        if (bin >= 0 && bin < bins)
            atomicAdd((unsigned *)__cluster_map_shared_rank(&slots[bin / blocks], bin % blocks), 1);
    }
    /* This also keeps each block alive for as long as others use its memory. */
    sync_cluster();

    for (int bin = first_bin; bin < bins; bin += bin_step)
        atomicAdd(&counts[bin], slots[bin / blocks]);
}
