/*
 * The daemon's own kernels: their names and their parameters. Plain C, shared by the planner that
 * fills the parameters in, the worker that looks the kernels up, and the kernels themselves.
 * A kernel takes at most one struct, by value, and is launched in one dimension.
 */
#pragma once

#include "protocol/include/gantry/options.h"
#include "ptx/reduce/states.h"

#include "ptx/reduce/testing.h"

/* A family has a kernel for elements of 8, 16, 32 and 64 bits, in that order. */
#define BUILTIN_FAMILY(X, CONSTANT, name) \
    X(CONSTANT##_8, name##_8)             \
    X(CONSTANT##_16, name##_16)           \
    X(CONSTANT##_32, name##_32)           \
    X(CONSTANT##_64, name##_64)

/* X(CONSTANT, the kernel's extern "C" name) */
#define BUILTIN_KERNELS(X)                         \
    X(NOTHING, gantry_nothing)                     \
    X(MARK, gantry_mark)                           \
    X(COPY, gantry_copy)                           \
    X(FILL, gantry_fill)                           \
    X(RANDOM, gantry_random)                       \
    X(COMPARE, gantry_compare)                     \
    X(MERGE, gantry_merge)                         \
    X(SUM_F16, gantry_sum_f16)                     \
    X(SUM_BF16, gantry_sum_bf16)                   \
    X(SUM_F32, gantry_sum_f32)                     \
    X(SUM_F64, gantry_sum_f64)                     \
    BUILTIN_FAMILY(X, SUM_INTEGER, gantry_sum_int) \
    BUILTIN_FAMILY(X, EXTREME, gantry_extreme)     \
    BUILTIN_FAMILY(X, GENERAL, gantry_general)     \
    BUILTIN_FAMILY(X, MOMENTS, gantry_moments)     \
    BUILTIN_FAMILY(X, EXACT, gantry_exact)

#define BUILTIN_ENUMERATOR(constant, name) BUILTIN_##constant,

typedef enum {
    BUILTIN_KERNELS(BUILTIN_ENUMERATOR) BUILTIN_COUNT
} Builtin;

enum {
    WARP_THREADS = 32,
    BUILTIN_MAX_BLOCK = 1024,
    /* A thread reads PACKET_DEPTH packets of PACKET_BYTES before it waits for the first. */
    PACKET_BYTES = 16,
    PACKET_DEPTH = 4,
};

typedef struct {
    uint64_t word, value;
} MarkParams;

typedef struct {
    gantry_view_arg to;
    gantry_view_arg from;
    uint32_t element_size;
} CopyParams;

typedef struct {
    gantry_view_arg to;
    uint64_t pattern; /* the element, repeated to fill eight bytes */
    uint32_t element_size;
} FillParams;

/* How two values become one. Reals are doubles; min, max and their arg forms seek the top key. */
typedef enum {
    COMBINE_ADD,
    COMBINE_MULTIPLY,
    COMBINE_AND,
    COMBINE_OR,
    COMBINE_XOR,
    COMBINE_ADD_REALS,
    COMBINE_MULTIPLY_REALS,
    COMBINE_TOP_KEY,
    COMBINE_MOMENTS,
    COMBINE_CUSTOM /* by the client's own expression */
} Combine;

/*
 * Turns a value, held in the high bits of a word, into an unsigned key that is greater for the
 * better value:  key = (bits ^ (top bit set ? negative_flip : 0) ^ flip) + rotation.
 * The flips leave NaNs at both ends of the range; the rotation carries them all to the top, where
 * they win, or to the bottom, where they are skipped.
 */
typedef struct {
    uint64_t negative_flip;
    uint64_t flip;
    uint64_t rotation;
    uint64_t ceiling;  /* keys are clamped to this, so that winning NaNs tie */
    uint64_t infinity; /* its bits; 0 for integers */
} KeyOrder;

typedef struct {
    /* As `identity`, this is what `combine` works on: a 64-bit integer, a double or a key. */
    uint64_t initial; /* the identity, if none was asked for */
    gantry_dtype result_dtype;
    uint8_t result_size;
    bool is_signed; /* the elements are signed integers */
    /* Whole blocks read a contiguous view, just as it is, for one result; and not in clusters. */
    bool is_plain;
    bool is_real; /* the result is floating-point */
    gantry_dtype dtype;
    gantry_map map;
    Combine combine;
    bool skip_nan;
    bool allows_empty;
    bool has_indices;
    bool is_partial; /* the results are the states of states.h */
    bool divides;    /* an exact sum by its count, for a mean */
    uint64_t ddof;
    uint64_t identity;
    uint64_t empty_result; /* in the result's dtype */
    KeyOrder order;
} Operation;

typedef enum {
    CUT_BY_AXIS,    /* the view is an array [count / inner][length][inner], reduced over length */
    CUT_BY_OFFSETS, /* segment i is offsets[i] to offsets[i + 1]; long ones are queued */
    CUT_FROM_QUEUE  /* the long segments that the launch before this one queued */
} Cut;

typedef struct {
    Cut cut;
    uint32_t queue_capacity;
    uint64_t count;
    uint64_t length; /* with offsets, the mean */
    uint64_t inner;
    gantry_view_arg offsets;
    uint64_t long_length; /* from which a segment is queued */
} Segments;

/* Room in shared memory that makes a long exact sum fast on terms of any size; see exact.cuh. */
typedef enum {
    SPILL_NONE,
    SPILL_BINS, /* EXACT_BINS doubles for each thread */
    SPILL_LANES /* the magnitudes of an ExactSum for each lane of a warp */
} Spill;

/*
 * A team is the `lanes` threads of a block that read one segment. The threads of 2^width_log2
 * teams alternate, so that a warp reads neighbouring columns together. Either lanes times width is
 * a power of two that fits a warp, or it is the whole block; only then can `parts` blocks share
 * each segment, in clusters of `cluster`.
 */
typedef struct {
    uint32_t count; /* in a block */
    uint32_t lanes;
    uint32_t width_log2;
    uint32_t parts;
    uint32_t cluster;
    Spill spill;
} Teams;

/* One block's share of a long segment. No parts: an empty place in the queue. */
typedef struct {
    uint64_t segment;
    uint32_t part;
    uint32_t parts;
} QueuedPart;

enum {
    /* What a team hands to the next step of a join, unless it is a Moments. */
    PARTIAL_BYTES = 16,
    EXACT_BINS = 16,
    /* count, mean, var and std, which follow one another among the operators. */
    STATISTICS = GANTRY_STD - GANTRY_COUNT + 1
};

/* Addresses in scratch memory, which is all zeros before a reduction and again after it. */
typedef struct {
    uint64_t queue_length;
    uint64_t queue;
    uint64_t arrivals; /* a uint32_t for each group of blocks that share segments */
    uint64_t partials; /* a slot for each team, or an ExactSum for each shared segment */
} Scratch;

/* The status word is 0, or segment * SEGMENT_FAULT_END + fault for one segment that is wrong. */
typedef enum {
    SEGMENT_OK,
    SEGMENT_START_OUTSIDE,
    SEGMENT_END_OUTSIDE,
    SEGMENT_BACKWARDS,
    SEGMENT_EMPTY,
    SEGMENT_FILTERED_OUT,
    SEGMENT_FAULT_END
} SegmentFault;

ANYWHERE SegmentFault segment_fault(uint64_t start, uint64_t end, uint64_t count) {
    return start > count ? SEGMENT_START_OUTSIDE
           : end > count ? SEGMENT_END_OUTSIDE
           : end < start ? SEGMENT_BACKWARDS
                         : SEGMENT_OK;
}

/*
 * The source may be only a *portion* of a larger view, which the segments are cut from. Each
 * segment that has elements in the portion then gets a state, for those alone; see merge.h.
 */
typedef struct {
    uint64_t whole_count; /* 0 if the source is the whole view */
    uint64_t first;       /* where it begins in that */
    uint64_t first_segment;
} Portion;

/* How many of the `count` elements `first`, `first + spacing` and so on lie before `position`. */
ANYWHERE uint64_t elements_before(uint64_t position, uint64_t first, uint64_t count,
                                  uint64_t spacing) {
    uint64_t before = position > first ? (position - first - 1) / spacing + 1 : 0;
    return before < count ? before : count;
}

/* Element `index` of a column whose elements have `size` bytes. */
ANYWHERE void store_bits(uint64_t column, uint64_t index, uint64_t bits, uint32_t size) {
    if (size == 8)
        ((uint64_t *)column)[index] = bits;
    else if (size == 4)
        ((uint32_t *)column)[index] = (uint32_t)bits;
    else if (size == 2)
        ((uint16_t *)column)[index] = (uint16_t)bits;
    else
        ((uint8_t *)column)[index] = (uint8_t)bits;
}

/* All that a plain sum in one block needs comes first, in one line of the constant cache. */
typedef struct {
    gantry_view_arg source;
    uint64_t values;
    Operation operation;
    Segments segments;
    Teams teams;
    uint64_t indices;
    uint64_t status;
    Scratch scratch;
    /* One pass of moments fills up to four columns, in place of `values`: a bit for each. */
    uint32_t wanted_statistics;
    uint64_t statistics[STATISTICS];
    Portion portion;
} ReduceParams;

/* Launch it with a pointer to `params`, of which the kernel takes the first `params_size` bytes. */
typedef struct {
    Builtin kernel;
    uint32_t grid;
    uint32_t block;
    uint32_t cluster;      /* 1: an ordinary launch */
    uint32_t shared_bytes; /* dynamic; never more than 48 KiB */
    uint32_t params_size;
    union {
        CopyParams copy;
        FillParams fill;
        RandomParams random;
        CompareParams compare;
        ReduceParams reduce;
    } params;
} BuiltinLaunch;
