/*
 * The barriers of a block and of a cluster. As on a GPU, a block's barrier counts whole warps: a
 * warp has arrived once all of its threads that have not exited have.
 */
#include "daemon/cpu/instructions/execute.h"

enum {
    WAITS,
    ONLY_ARRIVES,
    COUNTS,
    NEEDS_ALL,
    NEEDS_ANY
};

static bool has_arrived(const Warp *warp, unsigned barrier) {
    return warp->arrived[barrier] && !(warp->live & ~warp->arrived[barrier]);
}

static bool is_complete(const Block *block, unsigned barrier) {
    uint32_t wanted = block->barrier_threads[barrier], arrived = 0;
    /* Warps mostly arrive in order, so the last is the likeliest to be missing. */
    for (uint32_t i = block->warp_count; i-- > 0;) {
        if (has_arrived(&block->warps[i], barrier))
            arrived += WARP_SIZE;
        else if (!wanted && block->warps[i].live)
            return false;
    }
    return arrived >= wanted;
}

static Lanes released_from(const Warp *warp, unsigned barrier) {
    return has_arrived(warp, barrier) ? warp->held[barrier] : 0;
}

/* Gives the threads of a bar.red their result. Each one's predicate is its offer. */
static void reduce_predicates(Block *block, unsigned barrier) {
    uint32_t ayes = 0, voters = 0;
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        for_each_lane(lane, released_from(warp, barrier)) {
            ayes += warp->offers[lane] & 1;
            voters++;
        }
    }
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        for_each_lane(lane, released_from(warp, barrier)) {
            const Instruction *in = awaited_instruction(warp, lane);
            if (in->outputs)
                *cell_of(warp, lane, in->operands[0]) = in->variant == COUNTS      ? ayes
                                                        : in->variant == NEEDS_ALL ? ayes == voters
                                                                                   : ayes > 0;
        }
    }
}

static void open_if_complete(Block *block, unsigned barrier) {
    uint32_t bit = 1U << barrier;
    if (!is_complete(block, barrier))
        return;
    if (block->reducing_barriers & bit)
        reduce_predicates(block, barrier);
    block->busy_barriers &= ~bit;
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        if (has_arrived(warp, barrier)) {
            warp->waiting &= ~warp->held[barrier];
            warp->held[barrier] = warp->arrived[barrier] = 0;
        }
        block->busy_barriers |= warp->arrived[barrier] ? bit : 0;
    }
    block->reducing_barriers &= block->busy_barriers;
}

/* The inputs are the barrier, perhaps a count of threads and, for a reduction, a predicate. */
static void arrive(Warp *warp, const Instruction *in, Lanes lanes) {
    Block *block = warp->block;
    unsigned leader = first_lane(lanes);
    bool reduces = in->outputs, has_count = in->count > (reduces ? 3 : 1);
    uint32_t barrier = (uint32_t)ROW(in->outputs)[leader];
    uint32_t threads = has_count ? (uint32_t)ROW(in->outputs + 1)[leader] : 0;
    if (barrier >= BARRIERS || threads % WARP_SIZE)
        fault(warp, in, leader, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "barrier %u for %u threads; there are %d barriers, for whole warps", barrier, threads,
              BARRIERS);

    block->barrier_threads[barrier] = threads;
    block->busy_barriers |= 1U << barrier;
    block->reducing_barriers |= (uint32_t)reduces << barrier;
    warp->arrived[barrier] |= lanes;
    for_each_lane(lane, reduces ? lanes : 0) {
        warp->offers[lane] = ROW(in->count - 1)[lane];
    }
    if (in->variant != ONLY_ARRIVES) {
        warp->held[barrier] |= lanes;
        warp_hold(warp, lanes);
    }
    open_if_complete(block, barrier);
}

static void arrive_at_cluster(Warp *warp, UNUSED const Instruction *in, Lanes lanes) {
    Cluster *cluster = warp->block->cluster;
    cluster->awaited_threads -= lane_count(lanes & ~warp->cluster_arrived);
    warp->cluster_arrived |= lanes;
    if (cluster->awaited_threads > 0)
        return;
    cluster->awaited_threads = cluster->live_threads;
    for (Warp *each = cluster->warps; each < cluster->warps + cluster->warp_count; each++) {
        each->waiting &= ~each->cluster_held;
        each->cluster_held = each->cluster_arrived = 0;
    }
}

/* A thread that is no longer marked as arrived has seen the barrier open. */
static void wait_for_cluster(Warp *warp, UNUSED const Instruction *in, Lanes lanes) {
    warp->cluster_held |= lanes & warp->cluster_arrived;
    warp_hold(warp, lanes & warp->cluster_arrived);
}

void barriers_leave(Warp *warp, Lanes exited) {
    for (unsigned barrier = 0; warp->block->busy_barriers >> barrier; barrier++)
        if (warp->block->busy_barriers >> barrier & 1)
            open_if_complete(warp->block, barrier);
    arrive_at_cluster(warp, NULL, exited);
}

const Opcode barrier_opcodes[] = {
    {"barrier.cluster.arrive", "", UNTYPED, ORDERED | HINTED, arrive_at_cluster},
    {"barrier.cluster.wait", "", UNTYPED, ORDERED | HINTED, wait_for_cluster},
    {"bar.sync", "u?u", UNTYPED, HINTED, arrive, WAITS},
    {"bar.arrive", "uu", UNTYPED, HINTED, arrive, ONLY_ARRIVES},
    {"bar.red.popc", "duu?u", UNSIGNED, HINTED, arrive, COUNTS},
    {"bar.red.and", "duu?u", PREDICATE, HINTED, arrive, NEEDS_ALL},
    {"bar.red.or", "duu?u", PREDICATE, HINTED, arrive, NEEDS_ANY},
    {"barrier.sync", "u?u", UNTYPED, HINTED, arrive, WAITS},
    {"barrier.arrive", "uu", UNTYPED, HINTED, arrive, ONLY_ARRIVES},
    {"barrier.red.popc", "duu?u", UNSIGNED, HINTED, arrive, COUNTS},
    {"barrier.red.and", "duu?u", PREDICATE, HINTED, arrive, NEEDS_ALL},
    {"barrier.red.or", "duu?u", PREDICATE, HINTED, arrive, NEEDS_ANY},
    {0},
};
