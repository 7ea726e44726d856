/*
 * The driver replays a graph of one kernel in about half the time that it takes to launch that
 * kernel, even with new arguments. So launches ride such graphs, called shuttles here.
 *
 * A shuttle is lent to one kernel in one slot. A launch that finds none is a *miss*, and every so
 * many misses one gets the next shuttle in turn, so a kernel that keeps coming soon has its own. A
 * graph cannot run beside itself, so it goes to another slot only once its last ride has ended.
 *
 * Building a graph can wait for every running kernel. *Plain* shuttles are therefore built at the
 * start. *Special* ones are for launches with attributes, such as a cluster. The driver cannot
 * change those in a graph that it has built, so a special shuttle is built anew each time that it
 * is lent, at the next moment when the device is idle.
 */
#pragma once

#include "daemon/worker/slots.h"

enum {
    /* A shuttle takes 112 KiB of an H200's memory. */
    PLAIN_SHUTTLES = 128,
    SPECIAL_SHUTTLES = 16,
    REMEMBERED_PARAMETER_BYTES = 512,
};

typedef struct {
    CUfunction kernel; /* NULL unless it is lent */
    size_t slot;
    uint64_t last_ride; /* the sequence of that work; 0 if it has had none */
    LaunchShape shape;  /* of its last ride; the attributes are those of every ride */
    bool needs_building;
    CUgraph graph; /* kept, because an update names its node */
    CUgraphNode node;
    CUgraphExec executable;
    /* A launch that is just like the last needs no update. */
    bool remembers;
    char parameters[REMEMBERED_PARAMETER_BYTES];
} Shuttle;

/* Shuttles that are lent in turn. */
typedef struct {
    Shuttle *all;
    size_t count;
    size_t misses, misses_a_change;
} Fleet;

/* All zeros has no shuttles. */
typedef struct {
    CUDA_KERNEL_NODE_PARAMS parked; /* what a plain one holds when it has no kernel */
    Fleet plain, special;
    Shuttle empty; /* for warming up */
    bool any_needs_building;
    Shuttle all[PLAIN_SHUTTLES + SPECIAL_SHUTTLES];
} Shuttles;

/* `nothing` is a kernel without parameters that stays loaded. */
bool shuttles_init(Shuttles *shuttles, CUfunction nothing, Error *error);

/*
 * Makes the launch by a shuttle, for the work that the slot is submitting. False if it must go by
 * itself, which also gives the better error if the launch is at fault.
 */
bool shuttles_ride(Shuttles *shuttles, const Slots *slots, size_t slot, const LaunchShape *shape,
                   const CUDA_KERNEL_NODE_PARAMS *launch, Text parameters);

/* Launches nothing, by a shuttle. */
void shuttles_warm_up(Shuttles *shuttles, CUstream stream);

/* Builds the special ones that have been lent since. The device must be idle. */
void shuttles_build(Shuttles *shuttles);

/* Lets go of every kernel, so that its module can be unloaded. The device must be idle. */
bool shuttles_park(Shuttles *shuttles, Error *error);
