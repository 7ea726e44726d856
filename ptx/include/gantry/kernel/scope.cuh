/*
 * Scopes: the sets of threads, blocks or clusters that can share a loop. Each has
 *     index(axis), count(axis)   the caller's member along one axis, and how many there are
 *     rank(), size()             the same with all members in a line, neighbouring threads adjacent
 */
#ifndef GANTRY_KERNEL_SCOPE_CUH
#define GANTRY_KERNEL_SCOPE_CUH

#include "base.cuh"

namespace gantry {

enum class axis {
    x,
    y,
    z
};

namespace detail {

enum class unit {
    thread_in_block,
    block_in_grid,
    block_in_cluster,
    cluster_in_grid
};

struct place {
    dim3 index, count;
};

/* Without clusters, each block is a cluster of its own. */
GANTRY_DEVICE place place_of(unit member) {
    if (member == unit::thread_in_block)
        return {threadIdx, blockDim};
#if GANTRY_HAS_CLUSTERS
    if (member == unit::block_in_cluster)
        return {__clusterRelativeBlockIdx(), __clusterDim()};
    if (member == unit::cluster_in_grid)
        return {__clusterIdx(), __clusterGridDimInClusters()};
#else
    if (member == unit::block_in_cluster)
        return {dim3(0, 0, 0), dim3(1, 1, 1)};
#endif
    return {blockIdx, gridDim};
}

GANTRY_DEVICE unsigned along(dim3 dim, axis a) {
    return a == axis::x ? dim.x : a == axis::y ? dim.y : dim.z;
}

/* `Word` is wide enough to number all the members. */
template <unit MEMBER, class Word> struct simple_scope {
    static GANTRY_DEVICE long long index(axis a) {
        return along(place_of(MEMBER).index, a);
    }
    static GANTRY_DEVICE long long count(axis a) {
        return along(place_of(MEMBER).count, a);
    }
    static GANTRY_DEVICE long long rank() {
        place at = place_of(MEMBER);
        return (Word)(at.index.z * at.count.y + at.index.y) * at.count.x + at.index.x;
    }
    static GANTRY_DEVICE long long size() {
        dim3 all = place_of(MEMBER).count;
        return (Word)(all.z * all.y) * all.x;
    }
};

template <class Outer, class Inner> struct nested_scope {
    static GANTRY_DEVICE long long index(axis a) {
        return Outer::index(a) * Inner::count(a) + Inner::index(a);
    }
    static GANTRY_DEVICE long long count(axis a) {
        return Outer::count(a) * Inner::count(a);
    }
    static GANTRY_DEVICE long long rank() {
        return Outer::rank() * Inner::size() + Inner::rank();
    }
    static GANTRY_DEVICE long long size() {
        return Outer::size() * Inner::size();
    }
};

} // namespace detail

/* The threads of the caller's block. */
struct threads : detail::simple_scope<detail::unit::thread_in_block, unsigned> {};
/* The blocks of the grid. */
struct blocks : detail::simple_scope<detail::unit::block_in_grid, detail::u64> {};
/* The clusters of the grid. */
struct clusters : detail::simple_scope<detail::unit::cluster_in_grid, detail::u64> {};
/* The blocks, and the threads, of the caller's cluster. */
struct cluster_blocks : detail::simple_scope<detail::unit::block_in_cluster, unsigned> {};
struct cluster_threads : detail::nested_scope<cluster_blocks, threads> {};
/* All the threads of the launch. */
struct grid : detail::nested_scope<blocks, threads> {};

} // namespace gantry

#endif
