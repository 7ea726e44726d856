/*
 * Copies a matrix with Hopper's tensor memory accelerator, a box at a time by way of shared memory.
 * Boxes may hang over the edges: the engine clips them.
 *
 * Both maps are of f32 with a box of 32 by 32, and the grid has a block for each box.
 *
 *     gantry alloc a f32 100x72
 *     gantry alloc b f32 100x72
 *     gantry launch tma_copy.ptx tma_copy --grid 3,4 --block 1 \
 *         tensormap:@a:32x32 tensormap:@b:32x32
 */
#include <gantry/kernel.cuh>

constexpr int BOX = 32;

__device__ unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* The engine counts the bytes that have arrived against those that the barrier expects. */
__device__ void load(unsigned box, unsigned bytes, const gantry::tensor_map &map, int x, int y) {
    __shared__ unsigned long long arrival;
    unsigned barrier = shared_address(&arrival), done = 0;
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" ::"r"(box),
                 "l"(&map), "r"(x), "r"(y), "r"(barrier)
                 : "memory");
    while (!done)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                     "  selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier)
                     : "memory");
}

__device__ void store(unsigned box, const gantry::tensor_map &map, int x, int y) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
                 " [%0, {%1, %2}], [%3];" ::"l"(&map),
                 "r"(x), "r"(y), "r"(box)
                 : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

extern "C" __global__ void tma_copy(const __grid_constant__ gantry::tensor_map from,
                                    const __grid_constant__ gantry::tensor_map to) {
    __shared__ __align__(1024) float box[BOX][BOX]; /* as a swizzled map needs */
    if (gantry::threads::rank() != 0)
        return;
    int x = blockIdx.x * BOX, y = blockIdx.y * BOX;
    load(shared_address(box), sizeof box, from, x, y);
    store(shared_address(box), to, x, y);
}
