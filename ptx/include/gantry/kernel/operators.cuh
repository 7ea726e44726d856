/* The built-in operators, over elements widened to long long, unsigned long long or a float. */
#ifndef GANTRY_KERNEL_OPERATORS_CUH
#define GANTRY_KERNEL_OPERATORS_CUH

#include "base.cuh"

/* Of <cuda_fp16.h> and <cuda_bf16.h>, which only the kernels that use them need. */
struct __half;
struct __nv_bfloat16;

namespace gantry::detail {

/* Results leave as bits, in the low bytes. Every NaN leaves as the positive quiet one. */
GANTRY_DEVICE u64 result_bits(long long value) {
    return value;
}
GANTRY_DEVICE u64 result_bits(u64 value) {
    return value;
}
GANTRY_DEVICE u64 result_bits(float value) {
    return value != value ? 0x7fc00000 : __float_as_uint(value);
}
GANTRY_DEVICE u64 result_bits(double value) {
    return value != value ? 0x7ff8ULL << 48 : __double_as_longlong(value);
}

/* A kernel adds a `Given`, which is held as a `Wide`. narrow() gives the bits of the dtype. */
template <gantry_dtype DTYPE, int SIZE, class Given, class Wide> struct element_traits {
    static constexpr gantry_dtype dtype = DTYPE;
    static constexpr int size = SIZE;
    static constexpr bool is_real = DTYPE >= GANTRY_F16;
    using given = Given;
    using wide = Wide;

    static GANTRY_DEVICE u64 narrow(Wide value) {
        u64 bits = result_bits(value);
        if constexpr (DTYPE == GANTRY_F16) {
            unsigned short half;
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
            bits = value != value ? 0x7e00 : half;
        } else if constexpr (DTYPE == GANTRY_BF16) {
            bits = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        }
        return bits;
    }
};

template <class T, bool SIGNED = (T(-1) < T(1))>
using integer_traits =
    element_traits<gantry_dtype((SIGNED ? GANTRY_I8 : GANTRY_U8) + (sizeof(T) > 1) +
                                (sizeof(T) > 2) + (sizeof(T) > 4)),
                   sizeof(T), T, choose<SIGNED, long long, u64>>;

template <class T> struct element : integer_traits<T> {
    static_assert(sizeof(T) <= 8 && T(1) / T(2) == T(0), "for this type, use a custom_reducer");
};
template <> struct element<__half> : element_traits<GANTRY_F16, 2, float, float> {};
template <> struct element<__nv_bfloat16> : element_traits<GANTRY_BF16, 2, float, float> {};
template <> struct element<float> : element_traits<GANTRY_F32, 4, float, float> {};
template <> struct element<double> : element_traits<GANTRY_F64, 8, double, double> {};

/* The highest standing wins a search. NaN beats every number, and -0 is below +0. */
template <class Integer> GANTRY_DEVICE Integer standing(Integer value, bool seeks_least) {
    return seeks_least ? ~value : value;
}
template <class Integer, class Real> GANTRY_DEVICE Integer real_standing(Real value, bool least) {
    constexpr Integer HIGHEST = Integer(~0ULL >> (65 - 8 * sizeof(Integer)));
    Integer bits = bit_cast<Integer>(value);
    return value != value ? HIGHEST : standing(bits < 0 ? bits ^ HIGHEST : bits, least);
}
GANTRY_DEVICE int standing(float value, bool seeks_least) {
    return real_standing<int>(value, seeks_least);
}
GANTRY_DEVICE long long standing(double value, bool seeks_least) {
    return real_standing<long long>(value, seeks_least);
}

/* For sum, prod, and, or and xor. Integers wrap. */
template <bool IS_REAL, class Wide> GANTRY_DEVICE Wide arithmetic(gantry_op op, Wide a, Wide b) {
    if constexpr (IS_REAL) {
        return op == GANTRY_SUM ? a + b : a * b;
    } else {
        u64 left = a, right = b;
        return op == GANTRY_SUM    ? left + right
               : op == GANTRY_PROD ? left * right
               : op == GANTRY_AND  ? left & right
               : op == GANTRY_OR   ? left | right
                                   : left ^ right;
    }
}

} // namespace gantry::detail

#endif
