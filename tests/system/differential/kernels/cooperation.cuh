/* Kernels whose threads depend on each other. Their results do not depend on who goes first. */

KERNEL(atomics) {
    uint32_t word = in[item()];
    atomicAdd(&out[0], word);
    atomicMin((int32_t *)&out[1], (int32_t)word);
    atomicMax(&out[2], word);
    atomicXor(&out[3], word);
    atomicOr(&out[4], word & word << 9 & 0xf0f0f000);
    atomicInc(&out[5], 99);
    atomicDec(&out[6], 99);
    atomicAdd((float *)&out[7], (float)(word % 100));
    atomicAdd((double *)&out[8], (double)word);
    atomicAdd((unsigned long long *)&out[10], word);
    out[BINS + atomicAdd(&out[12], 1)] = 1;
}

/* Threads of one warp compete too, so the holder must get to run while the others spin. */
KERNEL(spin_lock) {
    volatile uint32_t *total = &out[1];
    spin_until([&] { return atomicCAS(out, 0, 1) == 0; });
    __threadfence();
    *total = *total + in[item()];
    __threadfence();
    atomicExch(out, 0);
}

/* Each thread waits for the next, which may be in its warp, its block or a later block. */
KERNEL(relay) {
    volatile uint32_t *batons = out;
    bool is_last = item() + 1 == gridDim.x * blockDim.x;
    spin_until([&] { return is_last || batons[item() + 1]; });
    batons[item()] = mix(batons[item() + 1], in[item()]) | 1;
}

/* The two sides meet at different instructions. */
KERNEL(divergent_shuffles) {
    uint32_t word = in[item()];
    uint32_t odd = __ballot_sync(WHOLE_WARP, word & 1);
    if (word & 1) {
        asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+r"(word));
        word += __reduce_max_sync(odd, word);
    } else {
        asm volatile("shfl.sync.bfly.b32 %0, %0, 2, 31, -1;" : "+r"(word));
        word ^= __match_any_sync(~odd, word % 4);
    }
    out[item()] = word;
}

/* One warp produces, and another consumes. */
KERNEL(named_barriers) {
    __shared__ uint32_t mailbox[32];
    uint32_t lane = threadIdx.x % 32, digest = 0;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        if (threadIdx.x >= 32) {
            mailbox[lane] = in[round * 32 + lane];
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[lane] = digest = mix(digest, mailbox[31 - lane]);
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

/* The last warps leave without coming to the barriers. */
KERNEL(counting_barriers) {
    if (threadIdx.x >= BLOCK - 64)
        return;
    uint32_t word = in[item()];
    uint32_t count = __syncthreads_count(word & 1), all = __syncthreads_and(word % 300);
    out[item()] = count << 2 | !!all << 1 | !!__syncthreads_or(word % 300 == 1);
}

/* A tile of more than a warp goes through the shared memory that the driver reserves. */
KERNEL(tiles) {
    auto block = cg::this_thread_block();
    auto small = cg::tiled_partition<8>(block);
    auto large = cg::tiled_partition<64>(block);
    out[item()] = large.shfl(small.shfl_down(in[item()], 3), 42) + small.ballot(in[item()] & 1);
}

KERNEL(grid_barrier) {
    uint32_t word = in[item()];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        volatile uint32_t *board = out + round % 2 * ITEMS;
        board[item()] = word;
        cg::this_grid().sync();
        word = mix(word, board[(item() + 1000) % ITEMS]);
    }
    out[2 * ITEMS + item()] = word;
}

KERNEL(cluster_ring, __cluster_dims__(4)) {
    __shared__ uint32_t board[BLOCK];
    auto cluster = cg::this_cluster();
    uint32_t word = in[item()];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        board[threadIdx.x] = word;
        cluster.sync();
        word =
            mix(word, cluster.map_shared_rank(board, (cluster.block_rank() + 1) % 4)[threadIdx.x]);
        cluster.sync();
    }
    out[item()] = word;
}

/* Each block of one large cluster keeps some of the bins. */
KERNEL(cluster_histogram) {
    __shared__ uint32_t bins[BLOCK];
    auto cluster = cg::this_cluster();
    bins[threadIdx.x] = 0;
    cluster.sync();
    uint32_t bin = in[item()] % ITEMS;
    atomicAdd(cluster.map_shared_rank(bins, bin / BLOCK) + bin % BLOCK, 1);
    cluster.sync();
    out[item()] = bins[threadIdx.x];
}

KERNEL(cluster_coordinates) {
    __shared__ uint32_t own;
    auto cluster = cg::this_cluster();
    dim3 inner = cluster.block_index(), outer = cg::this_grid().cluster_index();
    out[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] =
        inner.x | inner.y << 4 | inner.z << 8 | outer.x << 12 | outer.y << 16 | outer.z << 20 |
        cluster.query_shared_rank(&own) << 24 | cluster.num_blocks() << 28;
}

__device__ inline uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

__device__ uint32_t new_mbarrier(uint32_t arrivals) {
    __shared__ uint64_t barrier;
    uint32_t address = shared_address(&barrier);
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;"
                     :
                     : "r"(address), "r"(arrivals)
                     : "memory");
    __syncthreads();
    return address;
}

__device__ void await_mbarrier(uint32_t address) {
    spin_until([&] {
        uint32_t is_over;
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0;\n"
                     "  selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_over)
                     : "r"(address)
                     : "memory");
        return is_over;
    });
}

/* Odd threads copy half of their 16 bytes, and get zeros for the rest. */
KERNEL(asynchronous_copies) {
    __shared__ uint4 staged[BLOCK];
    uint32_t barrier = new_mbarrier(BLOCK), to = shared_address(&staged[threadIdx.x]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\n"
                 "cp.async.mbarrier.arrive.noinc.shared.b64 [%3];"
                 :
                 : "r"(to), "l"(in + 4 * item()), "r"(threadIdx.x % 2 ? 8 : 16), "r"(barrier)
                 : "memory");
    await_mbarrier(barrier);
    ((uint4 *)out)[item()] = staged[BLOCK - 1 - threadIdx.x];
}

/* One thread copies in, and another copies out to the opposite block's place. */
KERNEL(bulk_copies) {
    __shared__ uint4 staged[BLOCK / 4];
    uint32_t barrier = new_mbarrier(1), at = shared_address(staged);
    if (threadIdx.x == BLOCK - 1)
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes\n"
                     "    [%0], [%1], %2, [%3];\n"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                     :
                     : "r"(at), "l"(in + blockIdx.x * BLOCK), "n"(sizeof staged), "r"(barrier)
                     : "memory");
    await_mbarrier(barrier);
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     :
                     : "l"(out + (BLOCKS - 1 - blockIdx.x) * BLOCK), "r"(at), "n"(sizeof staged)
                     : "memory");
}

__device__ uint64_t nanoseconds() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

extern "C" __global__ void rendezvous(volatile uint32_t *flags, int side) {
    flags[side] = 1;
    for (uint64_t deadline = nanoseconds() + 5000000000; !flags[1 - side]; __nanosleep(100))
        if (nanoseconds() > deadline)
            __trap();
}
