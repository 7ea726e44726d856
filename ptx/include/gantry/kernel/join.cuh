/*
 * Joins a value from every thread of a launch: within each warp, within each block, and then, in
 * whichever block finishes last, over the blocks. The order depends only on the launch's shape, so
 * the result is the same from run to run.
 *
 * Threads may come here by different paths, so the barriers are not __syncthreads.
 */
#ifndef GANTRY_KERNEL_JOIN_CUH
#define GANTRY_KERNEL_JOIN_CUH

#include "scope.cuh"

namespace gantry::detail {

constexpr unsigned WARP = 32;

template <class T> GANTRY_DEVICE T shuffle_down(unsigned lanes, T value, unsigned gap) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    for (unsigned &word : words)
        word = __shfl_down_sync(~0U >> (WARP - lanes), word, gap);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Called by a warp's first `lanes`. Lane 0 gets the total. */
template <class Reducer, class T>
GANTRY_DEVICE T join_warp(const Reducer &reducer, unsigned lanes, T own) {
    unsigned lane = threads::rank() % WARP;
#pragma unroll 1
    for (unsigned gap = WARP / 2; gap > 0; gap /= 2) {
        T other = shuffle_down(lanes, own, gap);
        if (lane + gap < lanes)
            own = reducer.combine(own, other);
    }
    return own;
}

/* Thread 0 gets the total. The block must pass a barrier before it calls this again. */
template <class Reducer, class T> GANTRY_DEVICE T join_block(const Reducer &reducer, T own) {
    __shared__ __align__(16) char memory[WARP * sizeof(T)];
    T *of_warp = (T *)memory;
    unsigned thread = threads::rank(), all = threads::size(), warps = (all + WARP - 1) / WARP;
    own = join_warp(reducer, ::min(all - thread / WARP * WARP, WARP), own);
    if (thread % WARP == 0)
        of_warp[thread / WARP] = own;
    __barrier_sync(0);
    return thread < warps ? join_warp(reducer, warps, of_warp[thread]) : own;
}

/* Whether every other block has been here, in which case what their thread 0 wrote is visible. */
GANTRY_DEVICE bool arrives_last(unsigned *arrivals) {
    __shared__ bool is_last;
    if (threads::rank() == 0) {
        unsigned others = blocks::size() - 1;
        __threadfence();
        is_last = atomicInc(arrivals, others) == others;
        if (is_last)
            __threadfence();
    }
    __barrier_sync(0);
    return is_last;
}

/* True in the one thread whose `value` is then the total. */
template <unsigned SLOT, class Reducer, class T>
GANTRY_DEVICE bool join_grid(const Reducer &reducer, const gantry_reducer_arg &arg, T &value) {
    static_assert(sizeof(T) <= SLOT && alignof(T) <= 16, "the daemon gives a block one slot");
    auto of_block = [&](u64 block) -> T & { return *(T *)(arg.scratch + block * SLOT); };
    value = join_block(reducer, value);
    if (threads::rank() == 0)
        of_block(blocks::rank()) = value;
    if (!arrives_last((unsigned *)arg.counter))
        return false;

    value = reducer.identity();
    for (long long block = threads::rank(); block < blocks::size(); block += threads::size())
        value = reducer.combine(value, of_block(block));
    value = join_block(reducer, value);
    __barrier_sync(0);
    return threads::rank() == 0;
}

/* An output has no alignment. */
GANTRY_DEVICE void store_bytes(u64 address, u64 bits, int count) {
    for (int i = 0; i < count; i++)
        ((unsigned char *)address)[i] = (unsigned char)(bits >> 8 * i);
}

} // namespace gantry::detail

#endif
