/*
 * The limits that bind a launch however its shape was written. A refusal gives the amount, the
 * limit and the way out; the caller puts the dimension or level at fault in front of it.
 */
#pragma once

#include "daemon/broker/plan/launch.h"

enum {
    PORTABLE_CLUSTER = 8
};

typedef struct {
    const LaunchRequest *request;
    const DeviceFacts *device;
    const KernelFacts *kernel;
    const LaunchTarget *target;
    LaunchPlan *plan;
    Error *error;
    Occupancy occupancy; /* the latest answer */
} Planner;

static inline uint64_t dim3_volume(Dim3 dim) {
    return (uint64_t)dim.x * dim.y * dim.z;
}

/* Asks about the plan's shape as far as it is known. Its error takes no prefix. */
bool planner_ask_occupancy(Planner *planner);

bool planner_check_threads(const Planner *planner, uint64_t threads);
bool planner_check_shared(const Planner *planner, uint64_t bytes);
bool planner_check_cluster(const Planner *planner, uint64_t blocks);

/* These two judge the plan's shape by its occupancy. */
bool planner_check_cluster_fits(const Planner *planner);
bool planner_check_resident(const Planner *planner);

/* Sets the plan's shape, blocks and hierarchy from the request's spec. */
bool planner_follow_spec(Planner *planner);
