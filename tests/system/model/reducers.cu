/* Kernels for reducers.c. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <gantry/kernel.cuh>

using namespace gantry;
using i64 = long long;

template <class T, class Reducer> __device__ void fold(view<const T> values, const Reducer &out) {
    accumulator total(out);
    loop<striding<grid>>(values.size(), [&](i64 i) { total.add(values[i], i); });
}

#define FOLD(name, T)                                                              \
    extern "C" __global__ void fold_##name(view<const T> values, reducer<T> out) { \
        fold(values, out);                                                         \
    }
FOLD(i8, signed char)
FOLD(i16, short)
FOLD(i32, int)
FOLD(i64, long)
FOLD(u8, unsigned char)
FOLD(u16, unsigned short)
FOLD(u32, unsigned)
FOLD(u64, unsigned long long)
FOLD(f16, __half)
FOLD(bf16, __nv_bfloat16)
FOLD(f32, float)
FOLD(f64, double)

/* Threads beyond the values leave at once. Two of the reducers are of one type. */
extern "C" __global__ void several(view<const int> values, i64 first_index,
                                   reducer<int, GANTRY_SUM> sum, reducer<int, GANTRY_SUM> count,
                                   reducer<int, GANTRY_ARGMAX> peak,
                                   reducer<float, GANTRY_MIN> least_half) {
    accumulator of_sum(sum), of_count(count);
    accumulator of_peak(peak);
    accumulator of_least(least_half);
    i64 i = grid::rank();
    if (i >= values.size())
        return;
    of_sum.add(values[i]);
    of_count.add(1);
    of_peak.add(values[i], first_index + i);
    of_least.add(values[i] / 2.0f);
}

/* 6 bytes: neither whole words nor a whole slot. */
struct Span {
    struct type {
        short low, high, count;
    };
    static __device__ type identity() {
        return {32767, -32768, 0};
    }
    static __device__ type combine(type a, type b) {
        return {(short)min(a.low, b.low), (short)max(a.high, b.high), (short)(a.count + b.count)};
    }
};

struct Moments {
    struct alignas(16) type {
        double of_power[4];
    };
    static __device__ type identity() {
        return {};
    }
    static __device__ type combine(type a, const type &b) {
        for (int i = 0; i < 4; i++)
            a.of_power[i] += b.of_power[i];
        return a;
    }
};

extern "C" __global__ void describe(view<const short> values, custom_reducer<Span> span,
                                    custom_reducer<Moments> moments) {
    accumulator of_span(span);
    accumulator of_moments(moments);
    loop<striding<grid>>(values.size(), [&](i64 i) {
        double x = values[i];
        of_span.add(Span::type{values[i], values[i], 1});
        of_moments.add(Moments::type{{1, x, x * x, x * x * x}});
    });
}

/* Only the first `users` blocks use the reducer, which is a mistake unless that is none or all. */
extern "C" __global__ void count_threads(int users, reducer<int, GANTRY_SUM> out) {
    if (blocks::rank() < users)
        accumulator(out).add(1);
}
