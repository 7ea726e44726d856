/*
 * The exact sum. Nothing is rounded until the end, so no order, tuning or device shows in the bits.
 *
 * A thread keeps its sum in two doubles for as long as they hold it exactly, which on ordinary
 * data is nearly always. It finds out by adding twice, rounding up and rounding down: if the two
 * agree, nothing was lost. What the doubles cannot hold goes to the team's ExactSum, a fixed-point
 * number in shared memory that is wide enough for anything.
 */
#pragma once

#include "ptx/reduce/join.cuh"

enum : uint32_t {
    SEEN_NAN = 1,
    SEEN_PLUS_INFINITY = 2,
    SEEN_MINUS_INFINITY = 4,
    SEEN_PLUS_ZERO = 8,
};

constexpr uint32_t EXACT_SUM_WORDS = sizeof(ExactSum) / sizeof(uint32_t);

/* By 32 bits at a time, because shared memory has no native atomic addition of 64. */
DEVICE void add_with_carry(uint32_t *word, uint32_t low, uint64_t high) {
    auto step = [&] {
        if (low != 0)
            high += atomicAdd(word, low) > ~low;
        word++;
        low = (uint32_t)high;
        high >>= 32;
    };
    /* A double covers three words. A loop that its threads leave one by one would split a warp. */
    step();
    step();
    step();
#pragma unroll 1
    while (low != 0)
        step();
}

__device__ __noinline__ void deposit(uint32_t team_index, double value) {
    ExactSum *sum = (ExactSum *)block_memory + team_index;
    uint64_t bits = bits_of(value);
    uint64_t magnitude = bits & ~TOP_BIT;
    if (magnitude >= F64_INFINITY || bits == 0) {
        uint32_t seen = bits == 0                  ? SEEN_PLUS_ZERO
                        : magnitude > F64_INFINITY ? SEEN_NAN
                        : bits & TOP_BIT           ? SEEN_MINUS_INFINITY
                                                   : SEEN_PLUS_INFINITY;
        atomicOr(&sum->seen, seen);
        magnitude = 0;
    }
    uint32_t position = max((uint32_t)(magnitude >> 52), 1U) - 1;
    uint64_t significand = magnitude - ((uint64_t)position << 52);
    add_with_carry(&sum->magnitude[bits >> 63][position / 32],
                   (uint32_t)significand << position % 32, significand >> (32 - position % 32));
}

/* Adds the values to *sum if that is exact and finite; if not, leaves it. */
template <int N> DEVICE bool add_exactly(double *sum, const double (&values)[N]) {
    double up = *sum;
    double down = *sum;
    UNROLLED
    for (int j = 0; j < N; j++) {
        up = __dadd_ru(up, values[j]);
        down = __dadd_rd(down, values[j]);
    }
    if (up - down != 0)
        return false;
    *sum = up; /* of the two, the one whose zero has the sign that rounding to nearest gives */
    return true;
}

/* Each lane takes its share of the words of its team's sum. */
template <class Visit> DEVICE void each_word(const Teams &teams, const Team &team, Visit visit) {
    uint32_t *words = (uint32_t *)((ExactSum *)block_memory + team.index);
#pragma unroll 1
    for (uint32_t i = team.lane; i < EXACT_SUM_WORDS; i += teams.lanes)
        visit(words[i], i);
}

template <class Word_> struct Exact {
    using Word = Word_;
    static constexpr int DEPTH = UNPACKED_DEPTH<Word>;

    const Operation &operation;
    uint32_t team_index;
    double high = -0.0;
    double low = 0;

    DEVICE Exact(const ReduceParams &params, const Team &team)
        : operation(params.operation), team_index(team.index) {
        each_word(params.teams, team, [](uint32_t &word, uint32_t) { word = 0; });
        __syncthreads();
    }

    /* Knuth's TwoSum gives what each addition to `high` lost, for `low` to take. */
    template <int N> DEVICE bool add_with_errors(const double (&values)[N]) {
        double sum = high;
        double errors[N];
        UNROLLED
        for (int j = 0; j < N; j++) {
            double before = sum;
            sum = __dadd_rn(before, values[j]);
            double added = sum - before;
            errors[j] = (before - (sum - added)) + (values[j] - added);
        }
        if (!add_exactly(&low, errors))
            return false;
        high = sum;
        return true;
    }

    DEVICE void flush() {
        if (bits_of(high) != TOP_BIT)
            deposit(team_index, high);
        if (low != 0)
            deposit(team_index, low);
        high = -0.0;
        low = 0;
    }

    template <int N> DEVICE void add(const Packet<Word, N> &packet, uint64_t, uint32_t) {
        double values[N];
        widen(operation, packet, values);
        if ((sizeof(Word) < 8 && add_exactly(&high, values)) || add_with_errors(values))
            return;
        flush();
        UNROLLED
        for (int j = 0; j < N; j++)
            deposit(team_index, values[j]);
    }

    /* Thirty-two threads that deposit at once take turns; joined first, they seldom have to. */
    DEVICE void join_warp(const Team &team) {
        uint32_t threads = min(team.threads, WARP_THREADS);
        uint32_t place = threadIdx.x & (threads - 1);
#pragma unroll 1
        for (uint32_t gap = threads / 2; gap >= team.width; gap /= 2) {
            /* A `low` of zero becomes -0, which changes no sum's sign. */
            double other[] = {__shfl_down_sync(WHOLE_WARP, high, gap),
                              __shfl_down_sync(WHOLE_WARP, low == 0 ? -0.0 : low, gap)};
            if (place < gap && !add_with_errors(other)) {
                deposit(team_index, other[0]);
                deposit(team_index, other[1]);
            }
        }
        if (place < team.width)
            flush();
    }
};

/* Rounds to nearest-even. Destroys the sum. */
__device__ __noinline__ uint64_t round_sum(uint32_t team_index, bool to_f64) {
    ExactSum *sum = (ExactSum *)block_memory + team_index;
    uint32_t fraction_bits = to_f64 ? 52 : 23;
    uint32_t smallest_position = to_f64 ? 0 : 1074 - 149;
    uint64_t infinity = to_f64 ? F64_INFINITY : F32_INFINITY;
    uint64_t minus = to_f64 ? TOP_BIT : TOP_BIT >> 32;

    uint32_t special = sum->seen & ~SEEN_PLUS_ZERO;
    if (special != 0)
        return special == SEEN_PLUS_INFINITY    ? infinity
               : special == SEEN_MINUS_INFINITY ? infinity | minus
                                                : canonical_nan(infinity);

    /* Only the words from `bottom` to `top` differ between the positive and negative terms. */
    int bottom = EXACT_WORDS;
    int top = -1;
    uint32_t any = sum->seen;
#pragma unroll 17
    for (int i = 0; i < EXACT_WORDS; i++) {
        any |= sum->magnitude[0][i];
        if (sum->magnitude[0][i] != sum->magnitude[1][i]) {
            bottom = min(bottom, i);
            top = i;
        }
    }
    if (top < 0)
        return any ? 0 : minus;

    bool negative = sum->magnitude[1][top] > sum->magnitude[0][top];
    uint32_t *words = sum->magnitude[negative];
    int64_t borrow = 0;
    for (int i = bottom; i <= top; i++) {
        int64_t difference = borrow + words[i] - sum->magnitude[!negative][i];
        words[i] = (uint32_t)difference;
        borrow = difference >> 32;
    }
    while (words[top] == 0)
        top--;
    auto word = [&](int i) { return i >= bottom && i <= top ? words[i] : 0; };
    /* The 64 bits from `position` up. */
    auto bits_from = [&](int position) {
        int i = position >> 5;
        return (uint64_t)__funnelshift_r(word(i + 1), word(i + 2), position) << 32 |
               __funnelshift_r(word(i), word(i + 1), position);
    };

    int highest_one = 32 * top + 31 - __clz(words[top]);
    int lowest_one = 32 * bottom + __ffs(words[bottom]) - 1;
    int last_kept = max(highest_one - (int)fraction_bits, (int)smallest_position);
    uint64_t with_half = bits_from(last_kept - 1);
    uint64_t significand = with_half >> 1;
    if (with_half & 1 && (significand & 1 || lowest_one < last_kept - 1))
        significand++;
    /* The leading one, and any carry out of the rounding, land in the exponent's field. */
    uint64_t bits = ((uint64_t)(last_kept - smallest_position) << fraction_bits) + significand;
    return min(bits, infinity) | (negative ? minus : 0);
}

/* True in the block that ends up with the totals. Integer addition commutes, so atomics will do. */
DEVICE bool join_exact_parts(const ReduceParams &params, const Team &team, const Job &job) {
    ExactSum *total = (ExactSum *)params.scratch.partials + job.meeting * team.width + team.column;
    uint32_t *total_words = (uint32_t *)total;
    each_word(params.teams, team, [&](uint32_t word, uint32_t i) {
        if (total_words + i != &total->seen)
            add_with_carry(total_words + i, word, 0);
        else if (word != 0)
            atomicOr(&total->seen, word);
    });
    if (!arrives_last(params, job, job.parts))
        return false;
    each_word(params.teams, team,
              [&](uint32_t &word, uint32_t i) { word = atomicExch(total_words + i, 0); });
    __syncthreads();
    return true;
}

template <class Word>
DEVICE bool conclude(Exact<Word> &r, const ReduceParams &params, const Team &team, const Job &job,
                     Outcome *outcome) {
    r.join_warp(team);
    if (team.lane == 0 && job.part == 0)
        deposit(team.index, double_of(params.operation.initial));
    __syncthreads();
    if ((job.parts > 1 && !join_exact_parts(params, team, job)) || team.lane != 0)
        return false;
    *outcome = {round_sum(team.index, params.operation.result_dtype == GANTRY_F64)};
    return true;
}
