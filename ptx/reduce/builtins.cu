/* The built-in kernels: every reduction is the one function below, around some reducer. */
#include "ptx/reduce/compare.cuh"
#include "ptx/reduce/exact.cuh"
#include "ptx/reduce/merge.h"
#include "ptx/reduce/moments.cuh"
#include "ptx/reduce/move.cuh"
#include "ptx/reduce/random.cuh"

template <class Word> DEVICE Run run_of(const ReduceParams &params, const Span &span) {
    int64_t stride = params.source.stride;
    Run run = {params.source.address + span.first * stride * sizeof(Word), span.count,
               (int64_t)span.spacing * stride};
    /* Read forwards, a reversed run takes whole vectors; only an index could tell. */
    if (run.stride == -1 && !params.operation.has_indices)
        return {run.address - (run.count - 1) * sizeof(Word), run.count, 1};
    return run;
}

template <class Reducer>
DEVICE void reduce_as(const ReduceParams &params, const Operation &operation) {
    reduce<Reducer>(params, operation, [&](Reducer &reducer, const Span &span, const Place &place) {
        walk(reducer, run_of<typename Reducer::Word>(params, span), place);
    });
}

template <class Reducer> DEVICE void reduce_view(const ReduceParams &params) {
    reduce_as<Reducer>(params, params.operation);
}

/*
 * The plain case, with all that it implies spelt out in constants, so that the compiler gives it a
 * short and straight copy of the code. A small sum spends much of its time fetching instructions,
 * and a large exact one has none to spare.
 */
template <class Reducer>
DEVICE void reduce_plainly(ReduceParams params, gantry_dtype dtype, Spill spill) {
    __builtin_assume(params.source.count > 0 && blockDim.x >= WARP_THREADS);
    params.source.stride = 1;
    params.segments = {CUT_BY_AXIS, 0, 1, (uint64_t)params.source.count, 1};
    params.teams = {1, blockDim.x, 0, gridDim.x, 1, spill};
    params.portion = {};
    params.operation.dtype = dtype;
    params.operation.map = GANTRY_NO_MAP;
    params.operation.is_plain = true;
    params.operation.skip_nan = false;
    params.operation.allows_empty = true;
    params.operation.has_indices = false;
    params.operation.is_partial = false;
    reduce_view<Reducer>(params);
}

template <class Reducer> DEVICE void sum_integers(const ReduceParams &params) {
    if (params.operation.is_plain)
        reduce_plainly<Reducer>(params, params.operation.dtype, SPILL_NONE);
    else
        reduce_view<Reducer>(params);
}

template <class Reducer> DEVICE void sum_reals(const ReduceParams &params) {
    Operation unmapped = params.operation;
    unmapped.map = GANTRY_NO_MAP;
    if (params.operation.is_plain)
        reduce_plainly<Reducer>(params, params.operation.dtype, SPILL_NONE);
    else if (params.operation.map == GANTRY_NO_MAP)
        reduce_as<Reducer>(params, unmapped);
    else
        reduce_view<Reducer>(params);
}

template <class Word, gantry_dtype DTYPE, Spill SPILL>
DEVICE void sum_exactly(const ReduceParams &params) {
    if (params.operation.is_plain && params.operation.dtype == DTYPE && params.teams.spill == SPILL)
        reduce_plainly<Exact<Word>>(params, DTYPE, SPILL);
    else
        reduce_view<Exact<Word>>(params);
}

#define REDUCTION(name, ...)                                   \
    KERNEL name(const __grid_constant__ ReduceParams params) { \
        __VA_ARGS__(params);                                   \
    }

#define FAMILY(name, body, Reducer)               \
    REDUCTION(name##_8, body<Reducer<uint8_t>>)   \
    REDUCTION(name##_16, body<Reducer<uint16_t>>) \
    REDUCTION(name##_32, body<Reducer<uint32_t>>) \
    REDUCTION(name##_64, body<Reducer<uint64_t>>)

REDUCTION(gantry_sum_f16, sum_reals<RealSum<uint16_t, GANTRY_F16>>)
REDUCTION(gantry_sum_bf16, sum_reals<RealSum<uint16_t, GANTRY_BF16>>)
REDUCTION(gantry_sum_f32, sum_reals<RealSum<uint32_t, GANTRY_F32>>)
REDUCTION(gantry_sum_f64, sum_reals<RealSum<uint64_t, GANTRY_F64>>)
FAMILY(gantry_sum_int, sum_integers, IntegerSum)
FAMILY(gantry_extreme, reduce_view, Extreme)
FAMILY(gantry_general, reduce_view, General)
FAMILY(gantry_moments, reduce_view, MomentSums)
REDUCTION(gantry_exact_8, reduce_view<Exact<uint8_t>>)
REDUCTION(gantry_exact_16, reduce_view<Exact<uint16_t>>)
REDUCTION(gantry_exact_32, sum_exactly<uint32_t, GANTRY_F32, SPILL_BINS>)
REDUCTION(gantry_exact_64, sum_exactly<uint64_t, GANTRY_F64, SPILL_LANES>)

KERNEL gantry_nothing() {
}

/* Whoever sees the word must see all that the stream has written before. */
KERNEL gantry_mark(const MarkParams params) {
    __threadfence_system();
    *(volatile uint64_t *)params.word = params.value;
}

KERNEL gantry_copy(const CopyParams params) {
    with_word(params.element_size, [&](auto word) { copy<decltype(word)>(params); });
}

KERNEL gantry_fill(const FillParams params) {
    with_word(params.element_size, [&](auto word) { fill<decltype(word)>(params); });
}

KERNEL gantry_random(const RandomParams params) {
    fill_at_random(params);
}

KERNEL gantry_merge(const __grid_constant__ MergeParams params) {
    for_each_result(params, [&](uint64_t result) { merge_result(&params, result); });
}

KERNEL gantry_compare(const __grid_constant__ CompareParams params) {
    compare(params);
}
