/*
 * Joins the partials of all the threads that shared a segment: across the warp, the block, the
 * cluster and then the grid. Each step has a fixed order, whichever block happens to carry it out,
 * so results are the same from run to run. After a step, lane 0 of each team holds its total.
 */
#pragma once

#include "ptx/reduce/job.cuh"
#include "ptx/reduce/reducers.cuh"

/* A Partial for each team in each warp, or an ExactSum for each team. */
extern __shared__ uint64_t block_memory[];

constexpr uint32_t WHOLE_WARP = 0xffffffff;

template <class Reducer> DEVICE Partial join_warp(const Reducer &r, const Team &team, Partial own) {
#pragma unroll 1
    for (uint32_t gap = min(team.threads, WARP_THREADS) / 2; gap >= team.width; gap /= 2) {
        Partial other = {__shfl_down_sync(WHOLE_WARP, own.value, gap)};
        if (Reducer::HAS_INDEX && r.operation.has_indices)
            other.index = __shfl_down_sync(WHOLE_WARP, own.index, gap);
        own = r.combine(own, other);
    }
    return own;
}

/* Joins load(i) for the i below count that are this thread's, among the first `threads`. */
template <class Reducer, class Load>
DEVICE Partial join_each(const Reducer &r, uint32_t count, uint32_t threads, Load load) {
    Partial total = {r.operation.identity, NO_INDEX};
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < count; i += threads)
        total = r.combine(total, load(i));
    return total;
}

template <class Reducer>
DEVICE Partial join_block(const Reducer &r, const Team &team, Partial own) {
    own = join_warp(r, team, own);
    if (team.threads <= WARP_THREADS)
        return own;
    Partial *slots = (Partial *)block_memory;
    if (threadIdx.x % WARP_THREADS < team.width)
        slots[threadIdx.x / WARP_THREADS * team.width + team.column] = own;
    __syncthreads();
    if (threadIdx.x < WARP_THREADS) {
        uint32_t count = blockDim.x / WARP_THREADS * team.width;
        own = join_warp(r, team,
                        join_each(r, count, WARP_THREADS, [&](uint32_t i) { return slots[i]; }));
    }
    __syncthreads();
    return own;
}

/* Into the cluster's first block, through distributed shared memory. */
template <class Reducer>
DEVICE Partial join_cluster(const Reducer &r, const Team &team, const Teams &teams, Partial own) {
#if __CUDA_ARCH__ >= 900
    Partial *slots = (Partial *)block_memory;
    if (team.lane == 0)
        slots[team.column] = own;
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    if (__clusterRelativeBlockRank() == 0 && threadIdx.x < WARP_THREADS) {
        auto load = [&](uint32_t i) {
            return *(Partial *)__cluster_map_shared_rank(slots + team.column,
                                                         i >> teams.width_log2);
        };
        own = join_warp(r, team, join_each(r, teams.cluster * team.width, WARP_THREADS, load));
    }
    /* No block may leave until its slots have been read. Nothing is published, so no fence. */
    __cluster_barrier_arrive_relaxed();
    __cluster_barrier_wait();
#else
    __trap();
#endif
    return own;
}

/* True in the block that ends up with the totals. */
template <class Reducer>
DEVICE bool join_parts(const Reducer &r, const ReduceParams &params, const Team &team,
                       const Job &job, Partial *own) {
    uint32_t cluster = params.teams.cluster;
    if (cluster > 1)
        *own = join_cluster(r, team, params.teams, *own);
    if (job.part % cluster != 0)
        return false;
    uint32_t clusters = job.parts / cluster;
    if (clusters == 1)
        return true;

    volatile Partial *slots =
        (Partial *)params.scratch.partials + (blockIdx.x - job.part) * team.width;
    auto put = [&](uint32_t i, Partial partial) {
        slots[i].value = partial.value;
        if (Reducer::HAS_INDEX)
            slots[i].index = partial.index;
    };
    auto take = [&](uint32_t i) {
        Partial partial = {slots[i].value, Reducer::HAS_INDEX ? slots[i].index : 0};
        put(i, {});
        return partial;
    };
    if (team.lane == 0)
        put(job.part / cluster * team.width + team.column, *own);
    if (!arrives_last(params, job, clusters))
        return false;
    *own = join_block(r, team, join_each(r, clusters * team.width, blockDim.x, take));
    return true;
}

/* True in the one thread that has the segment's outcome. */
template <class Reducer>
DEVICE bool conclude(const Reducer &r, const ReduceParams &params, const Team &team, const Job &job,
                     Outcome *outcome) {
    Partial total = join_block(r, team, r.partial());
    if ((job.parts > 1 && !join_parts(r, params, team, job, &total)) || team.lane != 0)
        return false;
    *outcome = r.result(r.combine(total, {params.operation.initial, NO_INDEX}));
    return true;
}
