/* Copying and filling views. The planner has checked their bounds, and that they do not overlap. */
#pragma once

#include "ptx/reduce/walk.cuh"

/* Calls act with a value of the unsigned type that has this size. */
template <class Act> DEVICE void with_word(uint32_t size, Act act) {
    if (size == 1)
        act(uint8_t{});
    else if (size == 2)
        act(uint16_t{});
    else if (size == 4)
        act(uint32_t{});
    else
        act(uint64_t{});
}

template <class Word> DEVICE void copy(const CopyParams &params) {
    const Word *from = (const Word *)params.from.address;
    Word *to = (Word *)params.to.address;
    share_out<PACKET_DEPTH>(
        params.to.count, {threadIdx.x, blockDim.x, blockIdx.x, gridDim.x},
        [&](int64_t i) { return from[i * params.from.stride]; },
        [&](Word element, int64_t i) { to[i * params.to.stride] = element; });
}

/* Whole packets where the view is contiguous and aligned, single elements at its ends. */
template <class Word> DEVICE void fill(const FillParams &params) {
    constexpr int64_t N = PACKET_BYTES / sizeof(Word);
    const gantry_view_arg &view = params.to;
    Word *to = (Word *)view.address;
    int64_t head = min((long long)(-view.address % PACKET_BYTES / sizeof(Word)), view.count);
    int64_t packets = view.stride == 1 ? (view.count - head) / N : 0;
    int64_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    int64_t threads = gridDim.x * blockDim.x;
#pragma unroll 1
    for (int64_t i = thread; i < packets; i += threads)
        ((ulonglong2 *)(to + head))[i] = {params.pattern, params.pattern};
#pragma unroll 1
    for (int64_t i = thread; i < view.count - packets * N; i += threads)
        to[(i < head ? i : i + packets * N) * view.stride] = (Word)params.pattern;
}
