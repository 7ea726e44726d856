/*
 * The `reduce` argument. A kernel takes a reducer or a custom_reducer, and adds to it through an
 * accumulator. If the launch gave another kind of reducer than the kernel takes, it fails.
 */
#ifndef GANTRY_KERNEL_REDUCER_CUH
#define GANTRY_KERNEL_REDUCER_CUH

#include "join.cuh"
#include "operators.cuh"

namespace gantry {

/*
 * One thread's part of a reduction. Every thread of the launch makes exactly one for each reducer,
 * best at the top of the kernel; the end of its scope joins them all, and is a barrier for the
 * block. Threads may return early, unless the rest of their block has a barrier still to pass.
 */
template <class Reducer> class accumulator {
  public:
    GANTRY_DEVICE explicit accumulator(const Reducer &reducer)
        : reducer_(reducer), own_(reducer.identity()) {
    }
    accumulator(const accumulator &) = delete;
    accumulator &operator=(const accumulator &) = delete;
    GANTRY_DEVICE ~accumulator() {
        reducer_.finish(own_);
    }

    /* add(value), or add(value, index) for argmin and argmax, with an index of 0 or more. */
    template <class... Item> GANTRY_DEVICE void add(const Item &...item) {
        own_ = reducer_.combine(own_, reducer_.lift(item...));
    }

  private:
    const Reducer &reducer_;
    typename Reducer::partial own_;
};

/* A built-in operator over the dtype T. Without OP, the launch chooses the operator. */
template <class T, gantry_op OP = GANTRY_NO_OP> class reducer {
    using element = detail::element<T>;
    using wide = typename element::wide;
    static_assert(!element::is_real || (OP != GANTRY_AND && OP != GANTRY_OR && OP != GANTRY_XOR),
                  "bitwise operators take integers");
    static constexpr bool NEEDS_INDEX = OP == GANTRY_ARGMIN || OP == GANTRY_ARGMAX;
    static constexpr bool KEEPS_INDEX = NEEDS_INDEX || OP == GANTRY_NO_OP;

    /* No index is -1, which as unsigned loses every tie. */
    struct located {
        wide value;
        detail::u64 index = ~0ULL;
    };
    struct unlocated {
        wide value;
        static constexpr detail::u64 index = ~0ULL;
    };

  public:
    GANTRY_DEVICE gantry_op op() const {
        return OP == GANTRY_NO_OP ? (gantry_op)arg_.op : OP;
    }

    /* The rest is for the accumulator. */
    using partial = detail::choose<KEEPS_INDEX, located, unlocated>;

    GANTRY_DEVICE partial lift(typename element::given value) const {
        static_assert(!NEEDS_INDEX, "argmin and argmax need add(value, index)");
        return {(wide)value};
    }
    GANTRY_DEVICE partial lift(typename element::given value, long long index) const {
        partial item = {(wide)value};
        if constexpr (KEEPS_INDEX)
            item.index = index;
        return item;
    }

    /* Where applying the initial value again changes nothing, it serves as the identity. */
    GANTRY_DEVICE partial identity() const {
        if (op() == GANTRY_SUM || op() == GANTRY_XOR)
            return {element::is_real ? (wide)-0.0 : (wide)0};
        return {op() == GANTRY_PROD ? (wide)1 : initial()};
    }

    GANTRY_DEVICE partial combine(partial a, partial b) const {
        bool seeks_least = op() == GANTRY_MIN || op() == GANTRY_ARGMIN;
        if (!seeks_least && op() != GANTRY_MAX && op() != GANTRY_ARGMAX)
            return {detail::arithmetic<element::is_real>(op(), a.value, b.value)};
        auto of_a = detail::standing(a.value, seeks_least);
        auto of_b = detail::standing(b.value, seeks_least);
        return of_b > of_a || (of_b == of_a && b.index < a.index) ? b : a;
    }

    GANTRY_DEVICE void finish(partial own) const {
        if (arg_.dtype != element::dtype || arg_.op != op())
            detail::complain(arg_.status, {GANTRY_CAUSE_REDUCER, 0, OP, element::dtype});
        else if (detail::join_grid<GANTRY_REDUCER_SLOT>(*this, arg_, own))
            store(combine({initial()}, own));
    }

  private:
    GANTRY_DEVICE wide initial() const {
        return detail::bit_cast<wide>(initial_);
    }

    GANTRY_DEVICE void store(partial total) const {
        int index_size = op() == GANTRY_ARGMIN || op() == GANTRY_ARGMAX ? sizeof total.index : 0;
        bool widens = op() == GANTRY_SUM || op() == GANTRY_PROD;
        detail::store_bytes(arg_.output, total.index, index_size);
        detail::store_bytes(arg_.output + index_size,
                            widens ? detail::result_bits(total.value)
                                   : element::narrow(total.value),
                            widens ? sizeof(wide) : element::size);
    }

    gantry_reducer_arg arg_;
    detail::u64 initial_;
};

/*
 * An operator of the author's own, which must be associative and commutative:
 *
 *     struct Op {
 *         using type = ...;  // trivially copyable, of at most 1024 bytes, aligned to at most 16
 *         static __device__ type identity();
 *         static __device__ type combine(type a, type b);
 *     };
 */
template <class Op> class custom_reducer {
  public:
    /* All of this is for the accumulator. */
    using partial = typename Op::type;
    static_assert(sizeof(partial) <= GANTRY_REDUCER_MAX_BYTES, "the type is too large");

    GANTRY_DEVICE partial lift(const partial &value) const {
        return value;
    }
    GANTRY_DEVICE partial identity() const {
        return Op::identity();
    }
    GANTRY_DEVICE partial combine(const partial &a, const partial &b) const {
        return Op::combine(a, b);
    }

    GANTRY_DEVICE void finish(partial own) const {
        if (arg_.bytes != sizeof own) {
            detail::complain(arg_.status, {GANTRY_CAUSE_REDUCER, 0, 0, 0, sizeof own});
        } else if (detail::join_grid<sizeof initial_>(*this, arg_, own)) {
            partial initial = own;
            memcpy(&initial, initial_, sizeof initial);
            own = combine(initial, own);
            memcpy((void *)arg_.output, &own, sizeof own);
        }
    }

  private:
    gantry_reducer_arg arg_;
    detail::u64 initial_[(sizeof(partial) + 7) / 8];
};

} // namespace gantry

#endif
