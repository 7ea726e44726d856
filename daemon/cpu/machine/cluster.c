/* The memory of one resident cluster. A launch without clusters has one block in each. */
#include "daemon/cpu/machine/memory.h"

/* Shared memory starts as rubbish on a GPU, so zeros here would hide mistakes. */
enum {
    RUBBISH = 0xa5
};

static bool block_init(Block *block, Grid *grid) {
    const Launch *launch = &grid->launch;
    block->shared = malloc(shared_end(launch));
    if (!block->shared)
        return false;
    memset(block->shared, RUBBISH, shared_end(launch));
    for (uint32_t i = 0; i < block->warp_count; i++) {
        Warp *warp = &block->warps[i];
        warp->grid = grid;
        warp->block = block;
        warp->constants = launch->program->constants.items;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            warp->threads[lane] = dim_point(launch->block, i * WARP_SIZE + lane);
        if (!warp_reserve(warp, (Frame){0}, program_main(launch->program)))
            return false;
    }
    return true;
}

Cluster *cluster_new(Grid *grid) {
    uint32_t blocks = (uint32_t)dim_volume(grid->launch.cluster);
    uint32_t warps = (uint32_t)howmany(dim_volume(grid->launch.block), WARP_SIZE);
    Cluster *cluster = calloc(1, sizeof *cluster + blocks * sizeof(Block));
    if (!cluster)
        return NULL;
    cluster->warps = calloc(blocks * warps, sizeof(Warp));
    if (!cluster->warps) {
        free(cluster);
        return NULL;
    }
    cluster->block_count = blocks;
    cluster->warp_count = blocks * warps;
    for (uint32_t rank = 0; rank < blocks; rank++) {
        cluster->blocks[rank] =
            (Block){cluster, cluster->warps + rank * warps, warps, .rank = rank};
        if (!block_init(&cluster->blocks[rank], grid)) {
            cluster_free(cluster);
            return NULL;
        }
    }
    return cluster;
}

void cluster_free(Cluster *cluster) {
    for (uint32_t i = 0; i < cluster->warp_count; i++) {
        free(cluster->warps[i].stack);
        free(cluster->warps[i].local);
    }
    for (uint32_t i = 0; i < cluster->block_count; i++)
        free(cluster->blocks[i].shared);
    free(cluster->warps);
    free(cluster);
}

static void block_start(Block *block, const Launch *launch) {
    Dim within = dim_point(launch->cluster, block->rank);
    for (size_t i = 0; i < LENGTH(within.axis); i++)
        block->index.axis[i] =
            block->cluster->index.axis[i] * launch->cluster.axis[i] + within.axis[i];
    block->live_threads = (uint32_t)dim_volume(launch->block);
    block->busy_barriers = block->reducing_barriers = 0;
    for (uint32_t i = 0; i < block->warp_count; i++) {
        Warp *warp = &block->warps[i];
        warp->live = (Lanes)low_mask(block->live_threads - i * WARP_SIZE);
        warp->futile_polls = 0;
        memset(warp->polls, 0, sizeof warp->polls);
        memset(warp->frames, 0, sizeof warp->frames);
        memset(warp->arrived, 0, sizeof warp->arrived);
        warp_park(warp, ALL_LANES, program_main(launch->program)->entry);
    }
}

void cluster_start(Cluster *cluster, const Launch *launch, uint64_t number) {
    cluster->index = dim_point(dim_quotient(launch->grid, launch->cluster), number);
    cluster->live_threads = cluster->block_count * (uint32_t)dim_volume(launch->block);
    cluster->awaited_threads = cluster->live_threads;
    for (uint32_t i = 0; i < cluster->block_count; i++)
        block_start(&cluster->blocks[i], launch);
}
