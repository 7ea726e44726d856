/* The entry points: every reduction is the one function below, around one reducer or another. */
#include "ptx/reduce/exact.cuh"
#include "ptx/reduce/move.cuh"

template <class Reducer> DEVICE Reducer start(const ReduceParams &params, const Team &team) {
    if constexpr (std::is_same_v<Reducer, Exact<typename Reducer::Word>>)
        return {params, team};
    else
        return {params.operation};
}

template <class Word> DEVICE Run run_of(const ReduceParams &params, const Span &span) {
    int64_t stride = params.source.stride;
    Run run = {params.source.address + span.first * stride * sizeof(Word), span.count,
               (int64_t)span.spacing * stride};
    /* Read forwards, a reversed run takes whole vectors; only an index could tell. */
    if (run.stride == -1 && !params.operation.has_indices)
        return {run.address - (run.count - 1) * sizeof(Word), run.count, 1};
    return run;
}

template <class Reducer> DEVICE void reduce(const ReduceParams &params) {
    Team team(params.teams);
    Job job = take_job(params, team);
    if (job.parts == 0)
        return;
    Span span = span_of(params, team, job.segment);
    Reducer reducer = start<Reducer>(params, team);
    uint32_t neighbours = min(team.threads, WARP_THREADS) >> params.teams.width_log2;
    walk(reducer, run_of<typename Reducer::Word>(params, span),
         {team.lane, params.teams.lanes, job.part, job.parts, neighbours});

    Outcome outcome;
    if (!conclude(reducer, params, team, job, &outcome) || !span.wanted)
        return;
    store_result(params, job.segment,
                 span.count == 0 ? params.operation.empty_result : outcome.bits);
    if (params.operation.has_indices)
        ((uint64_t *)params.indices)[job.segment] =
            outcome.index == NO_INDEX ? NO_INDEX : span.first_index + outcome.index;
}

#define KERNEL extern "C" __global__ __launch_bounds__(BUILTIN_MAX_BLOCK, 1) void

#define REDUCTION(name, ...)                                   \
    KERNEL name(const __grid_constant__ ReduceParams params) { \
        reduce<__VA_ARGS__>(params);                           \
    }

#define FAMILY(name, Reducer)               \
    REDUCTION(name##_8, Reducer<uint8_t>)   \
    REDUCTION(name##_16, Reducer<uint16_t>) \
    REDUCTION(name##_32, Reducer<uint32_t>) \
    REDUCTION(name##_64, Reducer<uint64_t>)

REDUCTION(gantry_sum_f16, RealSum<uint16_t, GANTRY_F16>)
REDUCTION(gantry_sum_bf16, RealSum<uint16_t, GANTRY_BF16>)
REDUCTION(gantry_sum_f32, RealSum<uint32_t, GANTRY_F32>)
REDUCTION(gantry_sum_f64, RealSum<uint64_t, GANTRY_F64>)
FAMILY(gantry_sum_int, IntegerSum)
FAMILY(gantry_extreme, Extreme)
FAMILY(gantry_general, General)
FAMILY(gantry_exact, Exact)

KERNEL gantry_nothing() {
}

KERNEL gantry_copy(const CopyParams params) {
    with_word(params.element_size, [&](auto word) { copy<decltype(word)>(params); });
}

KERNEL gantry_fill(const FillParams params) {
    with_word(params.element_size, [&](auto word) { fill<decltype(word)>(params); });
}
