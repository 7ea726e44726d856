/* Kernels that mark what they visit, for loops.c. */
#include <gantry/kernel.cuh>

using namespace gantry;
using u64 = unsigned long long;
using i64 = long long;
constexpr axis X = axis::x, Y = axis::y, Z = axis::z;

/* The low half of a mark counts the visits, and the high half adds up who made them. */
struct Cells {
    u64 *marks;
    i64 a, b, c;

    __device__ __noinline__ void operator()(i64 i, i64 j = 0, i64 k = 0) const {
        u64 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        u64 z = blockIdx.z * blockDim.z + threadIdx.z;
        atomicAdd(&marks[(i * b + j) * c + k], 1 + ((x + 101 * y + 10007 * z) << 32));
    }
};

template <class Policy, int RANK> __device__ void over(Cells cells) {
    if constexpr (RANK == 1)
        loop<Policy>(cells.a, cells);
    else if constexpr (RANK == 2)
        loop<Policy>(cells.a, cells.b, cells);
    else
        loop<Policy>(cells.a, cells.b, cells.c, cells);
}

/* `order` has a digit for each range: 1 to 3 for x to z, or 4 throughout for a flattened loop. */
template <axis... AXES> __device__ constexpr int order_of() {
    int order = 0;
    ((order = order * 10 + (int)AXES + 1), ...);
    return order;
}

template <template <class, axis...> class Mode, class Scope> struct Cover {
    template <axis... AXES> static __device__ void along(Cells cells, int order) {
        if (order == order_of<AXES...>())
            over<Mode<Scope, AXES...>, sizeof...(AXES)>(cells);
    }
    template <axis A, axis B, axis C> static __device__ void starting(Cells cells, int order) {
        along<A>(cells, order);
        along<A, B>(cells, order);
        along<A, C>(cells, order);
        along<A, B, C>(cells, order);
        along<A, C, B>(cells, order);
    }
    static __device__ void any(Cells cells, int order) {
        starting<X, Y, Z>(cells, order);
        starting<Y, X, Z>(cells, order);
        starting<Z, X, Y>(cells, order);
        if (order == 4)
            over<Mode<Scope>, 1>(cells);
        if (order == 44)
            over<Mode<Scope>, 2>(cells);
        if (order == 444)
            over<Mode<Scope>, 3>(cells);
    }
};

/* Stands for any scope, which saves compiling each policy six times over. */
__shared__ int chosen_scope;

template <class Ask> __device__ __noinline__ i64 ask_chosen(Ask ask) {
    return chosen_scope == 0   ? ask(threads())
           : chosen_scope == 1 ? ask(blocks())
           : chosen_scope == 2 ? ask(clusters())
           : chosen_scope == 3 ? ask(cluster_blocks())
           : chosen_scope == 4 ? ask(cluster_threads())
                               : ask(grid());
}

struct Chosen {
    static __device__ i64 index(axis a) {
        return ask_chosen([=](auto scope) { return scope.index(a); });
    }
    static __device__ i64 count(axis a) {
        return ask_chosen([=](auto scope) { return scope.count(a); });
    }
    static __device__ i64 rank() {
        return ask_chosen([](auto scope) { return scope.rank(); });
    }
    static __device__ i64 size() {
        return ask_chosen([](auto scope) { return scope.size(); });
    }
};

extern "C" __global__ void cover(Cells cells, int order, int strides, int scope) {
    chosen_scope = scope;
    __syncthreads();
    if (strides)
        Cover<striding, Chosen>::any(cells, order);
    else
        Cover<direct, Chosen>::any(cells, order);
}

template <axis A, axis B, axis C> __device__ void nest(Cells cells, int order, bool tiled) {
    if (order != order_of<A, B, C>())
        return;
    if (tiled) {
        auto of_block = [&](range a, range b, range c) {
            loop<striding<threads, C, A, B>>(a, b, c, cells);
        };
        auto of_cluster = [&](range a, range b, range c) {
            loop<striding<cluster_blocks>>(tiles(a, 3), tiles(b, 2), tiles(c, 2), of_block);
        };
        loop<striding<clusters, A, B, C>>(tiles(cells.a, 7), tiles(cells.b, 5), tiles(cells.c, 3),
                                          of_cluster);
    } else {
        loop<striding<grid, A>>(cells.a, [&](i64 i) {
            loop<striding<grid, B, C>>(cells.b, cells.c, [&](i64 j, i64 k) { cells(i, j, k); });
        });
    }
}

extern "C" __global__ void nested(Cells cells, int order, int tiled, int) {
    nest<X, Y, Z>(cells, order, tiled);
    nest<X, Z, Y>(cells, order, tiled);
    nest<Y, X, Z>(cells, order, tiled);
    nest<Y, Z, X>(cells, order, tiled);
    nest<Z, X, Y>(cells, order, tiled);
    nest<Z, Y, X>(cells, order, tiled);
}

/* Lists a range by position, whole and then in tiles. Each list starts with its length. */
extern "C" __global__ void list(i64 start, i64 stop, i64 step, u64 *whole, u64 *tiled) {
    range items(start, stop, step);
    loop<striding<grid>>(items, [&](i64 item, i64 position) {
        atomicAdd(whole, 1);
        whole[1 + position] = item;
    });
    loop<striding<blocks>>(tiles(items, 3), [&](range tile, i64 number) {
        loop<direct<threads>>(tile, [&](auto item, auto position) {
            atomicAdd(tiled, 1);
            tiled[1 + 3 * number + position] = item;
        });
    });
}

/* Of a range too long to walk: its size, and the last item of its last tile. */
extern "C" __global__ void measure(i64 start, i64 stop, i64 step, i64 *out) {
    range items(start, stop, step);
    tiles cut(items, 1000);
    range last = cut[cut.size() - 1];
    out[0] = items.size();
    out[1] = last[last.size() - 1];
}

extern "C" __global__ void gather(view<const int> from, int *by_subscript, int *by_iterator) {
    loop<striding<grid>>(from.size(), [&](i64 i) { by_subscript[i] = from[i]; });
    if (grid::rank() == 0)
        for (int value : from)
            *by_iterator++ = value;
}

/* `far` was made from a pointer of its own, 5 steps on from `at`. */
template <class Iterator> __device__ void try_out(Iterator at, Iterator far, i64 *out) {
    Iterator first = at;
    *out++ = at[3];
    *out++ = *(at + 2);
    *out++ = *(1 + at);
    *out++ = *(far - 1);
    *out++ = far[-2];
    *out++ = *at++;
    *out++ = *++at;
    *out++ = *(at += 4);
    *out++ = *at--;
    *out++ = *(--at).operator->();
    *out++ = *(at -= 3);
    *out++ = far - at;
    *out++ = first - far;
    for (Iterator other = far - 1; other <= far + 1; ++other) {
        Iterator same = first + 5;
        *out++ = (same < other) | (same <= other) << 1 | (same == other) << 2 |
                 (same != other) << 3 | (same >= other) << 4 | (same > other) << 5;
    }
}

extern "C" __global__ void iterate(const int *middle, i64 stride, int fixed, i64 *out) {
    const int *far = middle + 5 * stride;
    if (!fixed)
        try_out(strided(middle, stride), strided(far, stride), out);
    else if (stride == 3)
        try_out(strided<const int, 3>(middle), strided<const int, 3>(far), out);
    else if (stride == -2)
        try_out(strided<const int, -2>(middle), strided<const int, -2>(far), out);
}
