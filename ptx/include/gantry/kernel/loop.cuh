/*
 * loop<Policy>(ranges..., body) shares the cells of one to three ranges among the members of a
 * scope. A range is a `range`, `tiles` or a count. The body takes an item of each range and then,
 * if it has parameters for them, the position of each.
 *
 *     loop<striding<blocks, axis::y, axis::x>>(tiles(height, 32), tiles(width, 32),
 *                                              [&](range rows, range columns) { ... });
 *
 * A policy names a scope and, for each range, the axis that it lies along. Members that differ only
 * along another axis get the same cells, which is what lets loops nest. A policy without axes is
 * flattened: the cells, last range fastest, are dealt to all the scope's members in rank order.
 */
#ifndef GANTRY_KERNEL_LOOP_CUH
#define GANTRY_KERNEL_LOOP_CUH

#include "range.cuh"
#include "scope.cuh"

namespace gantry {
namespace detail {

/*
 * Each function calls `visit` with the positions of the caller's cells, given the ranges' sizes.
 * No lambda in this file is generic: NVRTC takes those for host code unless told otherwise.
 */
template <bool STRIDES, class Scope, axis... AXES> struct policy {
    template <class Visit, class... Sizes>
    static GANTRY_DEVICE void cover(Visit visit, Sizes... each) {
        const long long sizes[] = {each...};
        if constexpr (sizeof...(AXES) == 0) {
            walk(Scope::rank(), Scope::size(), (each * ...),
                 [&](long long cell) { unflatten<sizeof...(Sizes)>(visit, sizes, cell); });
        } else {
            static_assert(sizeof...(AXES) == sizeof...(Sizes), "name an axis for each range");
            static_assert(((1 << (int)AXES) + ...) == ((1 << (int)AXES) | ...),
                          "name each axis at most once");
            nest<AXES...>(visit, sizes);
        }
    }

  private:
    /* Signed, because the compiler unrolls only a loop that cannot wrap. */
    template <class Visit>
    static GANTRY_DEVICE void walk(long long member, long long members, long long size,
                                   Visit visit) {
        if constexpr (STRIDES) {
            for (long long at = member; at < size; at += members)
                visit(at);
        } else if (member < size) {
            visit(member);
        }
    }

    template <axis NEXT, axis... INNER, class Visit, class... Outer>
    static GANTRY_DEVICE void nest(Visit visit, const long long *sizes, Outer... outer) {
        walk(Scope::index(NEXT), Scope::count(NEXT), *sizes, [&](long long at) {
            if constexpr (sizeof...(INNER) == 0)
                visit(outer..., at);
            else
                nest<INNER...>(visit, sizes + 1, outer..., at);
        });
    }

    template <int RANK, class Visit, class... Inner>
    static GANTRY_DEVICE void unflatten(Visit visit, const long long *sizes, u64 cell,
                                        Inner... inner) {
        if constexpr (RANK == 1)
            visit(cell, inner...);
        else
            unflatten<RANK - 1>(visit, sizes, cell / sizes[RANK - 1], cell % sizes[RANK - 1],
                                inner...);
    }
};

GANTRY_DEVICE range as_range(range items) {
    return items;
}
GANTRY_DEVICE tiles as_range(tiles items) {
    return items;
}

/* Whether a body can be called with these; asked as decltype(takes(0, body, items...)). */
template <bool ANSWER> struct answer { static constexpr bool value = ANSWER; };
template <class Body, class... Items>
__device__ auto takes(int, Body &body, Items... items)
    -> decltype((void)body(items...), answer<true>());
template <class Body, class... Items> __device__ answer<false> takes(long, Body &, Items...);

template <class Range> using position_in = choose<true, long long, Range>;

template <class Policy, class Body, class... Ranges>
GANTRY_DEVICE void run(Body &body, Ranges... ranges) {
    constexpr bool ITEMS_SUFFICE = decltype(takes(0, body, ranges[0]...))::value;
    auto visit = [&](position_in<Ranges>... at) {
        if constexpr (ITEMS_SUFFICE)
            body(ranges[at]...);
        else
            body(ranges[at]..., at...);
    };
    Policy::cover(visit, ranges.size()...);
}

} // namespace detail

/* Each member takes the one cell at its own index, if there is one. Cells beyond are left out. */
template <class Scope, axis... AXES> struct direct : detail::policy<false, Scope, AXES...> {};

/* The members take turns until every cell has been taken. */
template <class Scope, axis... AXES> struct striding : detail::policy<true, Scope, AXES...> {};

template <class Policy, class A, class Body> GANTRY_DEVICE void loop(A a, Body body) {
    detail::run<Policy>(body, detail::as_range(a));
}

template <class Policy, class A, class B, class Body> GANTRY_DEVICE void loop(A a, B b, Body body) {
    detail::run<Policy>(body, detail::as_range(a), detail::as_range(b));
}

template <class Policy, class A, class B, class C, class Body>
GANTRY_DEVICE void loop(A a, B b, C c, Body body) {
    detail::run<Policy>(body, detail::as_range(a), detail::as_range(b), detail::as_range(c));
}

} // namespace gantry

#endif
