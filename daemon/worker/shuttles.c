#include "daemon/worker/shuttles.h"

#include "daemon/worker/kernels.h"

enum {
    /* Changing a shuttle's kernel costs what ten rides save, and building one far more. */
    MISSES_A_PLAIN_CHANGE = 64,
    MISSES_A_SPECIAL_CHANGE = 256,
};

#define for_each_shuttle(shuttle, fleet) \
    for (Shuttle *shuttle = (fleet)->all; shuttle != (fleet)->all + (fleet)->count; shuttle++)

/* Building */

static void drop_graph(Shuttle *shuttle) {
    if (shuttle->graph)
        cu.GraphDestroy(shuttle->graph);
    shuttle->graph = NULL;
}

static void drop_executable(Shuttle *shuttle) {
    if (shuttle->executable)
        cu.GraphExecDestroy(shuttle->executable);
    shuttle->executable = NULL;
}

/* Gives it a new graph, of this launch and its own attributes. That waits for no kernel. */
static CUresult describe(Shuttle *shuttle, const CUDA_KERNEL_NODE_PARAMS *launch) {
    drop_graph(shuttle);
    CUresult result = cu.GraphCreate(&shuttle->graph, 0);
    if (result == CUDA_SUCCESS)
        result = cu.GraphAddKernelNode(&shuttle->node, shuttle->graph, NULL, 0, launch);

    CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES];
    unsigned count = kernel_list_attributes(&shuttle->shape, attributes);
    for (const CUlaunchAttribute *each = attributes; each < attributes + count; each++)
        if (result == CUDA_SUCCESS)
            result = cu.GraphKernelNodeSetAttribute(shuttle->node, each->id, &each->value);
    return result;
}

static CUresult build(Shuttle *shuttle) {
    drop_executable(shuttle);
    shuttle->needs_building = false;
    return cu.GraphInstantiateWithFlags(&shuttle->executable, shuttle->graph, 0);
}

/* Takes it back if the driver has refused, as it does for a kernel that launches kernels. */
static bool keep_if_accepted(Shuttle *shuttle, CUresult result) {
    if (result == CUDA_SUCCESS)
        return true;
    driver_forget_log();
    shuttle->kernel = NULL;
    return false;
}

bool shuttles_init(Shuttles *shuttles, CUfunction nothing, Error *error) {
    shuttles->parked = (CUDA_KERNEL_NODE_PARAMS){nothing, 1, 1, 1, 1, 1, 1, .extra = NULL};
    shuttles->plain =
        (Fleet){shuttles->all, PLAIN_SHUTTLES, .misses_a_change = MISSES_A_PLAIN_CHANGE};
    shuttles->special = (Fleet){shuttles->all + PLAIN_SHUTTLES, SPECIAL_SHUTTLES,
                                .misses_a_change = MISSES_A_SPECIAL_CHANGE};
    CUresult result = describe(&shuttles->empty, &shuttles->parked) ?: build(&shuttles->empty);
    for_each_shuttle (shuttle, &shuttles->plain)
        if (result == CUDA_SUCCESS)
            result = describe(shuttle, &shuttles->parked) ?: build(shuttle);
    return driver_check(result, "making graphs for launches", error);
}

void shuttles_warm_up(Shuttles *shuttles, CUstream stream) {
    Shuttle *empty = &shuttles->empty;
    if (empty->executable)
        keep_if_accepted(empty, cu.GraphLaunch(empty->executable, stream));
}

void shuttles_build(Shuttles *shuttles) {
    if (!shuttles->any_needs_building)
        return;
    shuttles->any_needs_building = false;
    for_each_shuttle (shuttle, &shuttles->special)
        if (shuttle->needs_building)
            keep_if_accepted(shuttle, build(shuttle));
}

bool shuttles_park(Shuttles *shuttles, Error *error) {
    for_each_shuttle (shuttle, &shuttles->special) {
        drop_executable(shuttle);
        drop_graph(shuttle);
        *shuttle = (Shuttle){0};
    }
    for_each_shuttle (shuttle, &shuttles->plain) {
        if (!shuttle->last_ride)
            continue;
        shuttle->kernel = NULL;
        shuttle->last_ride = 0;
        CUresult result =
            cu.GraphExecKernelNodeSetParams(shuttle->executable, shuttle->node, &shuttles->parked);
        if (!driver_check(result, "letting go of a kernel", error))
            return false;
    }
    return true;
}

/* Lending */

static bool is_same(Dim3 a, Dim3 b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

static bool have_same_attributes(const LaunchShape *a, const LaunchShape *b) {
    if (!is_same(a->cluster, b->cluster))
        return false;
    return a->policy == b->policy && a->cooperative == b->cooperative;
}

static bool is_plain(const LaunchShape *shape) {
    return have_same_attributes(shape, &(LaunchShape){0});
}

/* NULL if the launch cannot ride. */
static Fleet *choose_fleet(Shuttles *shuttles, const LaunchShape *shape) {
    /* Drivers have been reported to update the graphs of clusters in several dimensions wrongly. */
    if (!shuttles->parked.func || shape->cluster.y > 1 || shape->cluster.z > 1)
        return NULL;
    return is_plain(shape) ? &shuttles->plain : &shuttles->special;
}

static Shuttle *find(Fleet *fleet, size_t slot, CUfunction kernel, const LaunchShape *shape) {
    for_each_shuttle (shuttle, fleet) {
        bool is_lent_here = shuttle->kernel == kernel && shuttle->slot == slot;
        if (is_lent_here && have_same_attributes(&shuttle->shape, shape))
            return shuttle;
    }
    return NULL;
}

/* Counts a miss, and returns the shuttle that it earns, if any. */
static Shuttle *miss(Fleet *fleet, const Slots *slots, size_t slot) {
    Shuttle *next = &fleet->all[fleet->misses / fleet->misses_a_change % fleet->count];
    fleet->misses++;
    if (fleet->misses % fleet->misses_a_change != 0)
        return NULL;
    bool is_running = slots->all[next->slot].ended < next->last_ride;
    return is_running && next->slot != slot ? NULL : next;
}

static void lend(Shuttles *shuttles, Shuttle *shuttle, size_t slot, const LaunchShape *shape,
                 const CUDA_KERNEL_NODE_PARAMS *launch) {
    shuttle->kernel = launch->func;
    shuttle->slot = slot;
    shuttle->shape = *shape;
    shuttle->remembers = false;
    if (is_plain(shape))
        return;
    /* Its next ride is on a new graph, which waits for none of the old one's. */
    shuttle->last_ride = 0;
    shuttle->needs_building = keep_if_accepted(shuttle, describe(shuttle, launch));
    shuttles->any_needs_building = true;
}

/* Riding */

static bool is_like_last(const Shuttle *shuttle, const LaunchShape *shape, Text parameters) {
    const LaunchShape *last = &shuttle->shape;
    if (!shuttle->remembers || last->shared != shape->shared)
        return false;
    if (!is_same(last->grid, shape->grid) || !is_same(last->block, shape->block))
        return false;
    return !memcmp(shuttle->parameters, parameters.data, parameters.length);
}

static CUresult update(Shuttle *shuttle, const LaunchShape *shape,
                       const CUDA_KERNEL_NODE_PARAMS *launch, Text parameters) {
    if (is_like_last(shuttle, shape, parameters))
        return CUDA_SUCCESS;
    shuttle->shape = *shape;
    shuttle->remembers = parameters.length <= sizeof shuttle->parameters;
    if (shuttle->remembers)
        memcpy(shuttle->parameters, parameters.data, parameters.length);
    return cu.GraphExecKernelNodeSetParams(shuttle->executable, shuttle->node, launch);
}

bool shuttles_ride(Shuttles *shuttles, const Slots *slots, size_t slot, const LaunchShape *shape,
                   const CUDA_KERNEL_NODE_PARAMS *launch, Text parameters) {
    Fleet *fleet = choose_fleet(shuttles, shape);
    if (!fleet)
        return false;
    Shuttle *shuttle = find(fleet, slot, launch->func, shape);
    if (!shuttle) {
        shuttle = miss(fleet, slots, slot);
        if (!shuttle)
            return false;
        lend(shuttles, shuttle, slot, shape, launch);
    }
    if (!shuttle->kernel || shuttle->needs_building)
        return false;

    const Slot *rider = &slots->all[slot];
    shuttle->last_ride = rider->submitted + 1;
    CUresult result = update(shuttle, shape, launch, parameters);
    return keep_if_accepted(shuttle, result ?: cu.GraphLaunch(shuttle->executable, rider->stream));
}
