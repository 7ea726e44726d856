/*
 * The driver replays a graph of one kernel in about half the time that it takes to launch that
 * kernel, even with new arguments. So plain launches ride such graphs, called shuttles here.
 *
 * Making a graph can wait for every running kernel, so all are made at the start, and handed to the
 * kernels that keep coming. A graph cannot run beside itself, so each slot has its own.
 */
#pragma once

#include "daemon/worker/driver.h"

enum {
    /* The broker lends the lowest slots first. A shuttle takes 112 KiB of an H200's memory. */
    SHUTTLED_SLOTS = 16,
    SHUTTLES_A_SLOT = 8,
};

typedef struct {
    CUfunction kernels[SHUTTLES_A_SLOT];
    CUgraphExec executables[SHUTTLES_A_SLOT];
    size_t misses;
} Fleet;

typedef struct {
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS parked;
    Fleet fleets[SHUTTLED_SLOTS];
} Shuttles;

/* `nothing` is a kernel without parameters that stays loaded. */
bool shuttles_init(Shuttles *shuttles, CUfunction nothing, Error *error);

/* A graph that makes this launch in that slot, or NULL if the launch must go by itself. */
CUgraphExec shuttles_board(Shuttles *shuttles, size_t slot, const CUlaunchConfig *config,
                           CUfunction kernel, void **extra);

/* Lets go of every kernel, so that its module can be unloaded. */
bool shuttles_park(Shuttles *shuttles, Error *error);
