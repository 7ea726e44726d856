/* Shares no arithmetic with the product: reals are decoded here, and summed by MPFR. */
#include "tests/system/reduce/reference.h"

#include <float.h>
#include <math.h>
#include <mpfr.h>

enum {
    /* Holds any sum of doubles exactly. */
    SUM_PRECISION = 2200,
    PRODUCT_PRECISION = 128,
};

typedef struct {
    const gantry_reduce_options *request;
    gantry_op op;
    gantry_dtype dtype, result_dtype;
    const uint64_t *elements;
    uint64_t count;
} Question;

static bool is_real(gantry_dtype dtype) {
    return gantry_dtype_kind(dtype) == GANTRY_FLOATING;
}

static unsigned width(gantry_dtype dtype) {
    return 8 * (unsigned)gantry_dtype_size(dtype);
}

static int fraction_bits(gantry_dtype dtype) {
    return dtype == GANTRY_F16 ? 10 : dtype == GANTRY_BF16 ? 7 : dtype == GANTRY_F32 ? 23 : 52;
}

static __int128 integer_of(gantry_dtype dtype, uint64_t bits) {
    __int128 range = (__int128)1 << width(dtype);
    __int128 value = bits & (range - 1);
    return gantry_dtype_kind(dtype) == GANTRY_SIGNED && value >= range / 2 ? value - range : value;
}

static double real_of(gantry_dtype dtype, uint64_t bits) {
    if (!is_real(dtype))
        return (double)integer_of(dtype, bits);
    int point = fraction_bits(dtype);
    int top_exponent = (1 << (width(dtype) - 1 - (unsigned)point)) - 1;
    int exponent = (int)(bits >> point) & top_exponent;
    double fraction = ldexp((double)(bits & ((UINT64_C(1) << point) - 1)), -point);
    double magnitude = exponent == top_exponent ? (fraction == 0 ? INFINITY : NAN)
                       : exponent == 0          ? ldexp(fraction, 1 - top_exponent / 2)
                                                : ldexp(1 + fraction, exponent - top_exponent / 2);
    return bits >> (width(dtype) - 1) ? -magnitude : magnitude;
}

/* The dtype holds the value exactly. */
static uint64_t bits_of(gantry_dtype dtype, double value) {
    static const uint64_t nans[] = {[GANTRY_F16] = 0x7e00,
                                    [GANTRY_BF16] = 0x7fc0,
                                    [GANTRY_F32] = 0x7fc00000,
                                    [GANTRY_F64] = 0x7ff8000000000000};
    if (isnan(value))
        return nans[dtype];
    /* Floats of one sign are in the order of their bits, so each bit can be tried in turn. */
    uint64_t bits = 0;
    for (unsigned place = width(dtype) - 1; place-- > 0;)
        if (real_of(dtype, bits | UINT64_C(1) << place) <= fabs(value))
            bits |= UINT64_C(1) << place;
    return bits | (uint64_t)(signbit(value) != 0) << (width(dtype) - 1);
}

gantry_dtype reference_dtype(const gantry_reduce_options *request, gantry_op op,
                             gantry_dtype dtype) {
    if (op != GANTRY_SUM && op != GANTRY_PROD && request->map == GANTRY_NO_MAP)
        return dtype;
    if (request->acc != GANTRY_NO_DTYPE)
        return request->acc;
    if (is_real(dtype))
        return dtype == GANTRY_F64 ? GANTRY_F64 : GANTRY_F32;
    return gantry_dtype_kind(dtype) == GANTRY_SIGNED ? GANTRY_I64 : GANTRY_U64;
}

/* The terms are the mapped elements and then the initial value, if there is one. */
static uint64_t term_count(const Question *q) {
    return q->count + (q->request->init.type != GANTRY_NIL);
}

static __int128 integer_term(const Question *q, uint64_t i) {
    if (i == q->count)
        return integer_of(q->result_dtype, q->request->init.u);
    __int128 value = integer_of(q->dtype, q->elements[i]);
    uint64_t bits = (uint64_t)value;
    if (q->request->map == GANTRY_SQUARE)
        bits *= bits;
    else if (q->request->map == GANTRY_ABS && value < 0)
        bits = -bits;
    return integer_of(q->result_dtype, bits);
}

static double real_term(const Question *q, uint64_t i) {
    gantry_number init = q->request->init;
    if (i == q->count)
        return init.type == GANTRY_FLOAT ? init.f : (double)init.i;
    double value = real_of(q->dtype, q->elements[i]);
    if (q->request->map == GANTRY_SQUARE)
        return q->result_dtype == GANTRY_F32 ? (float)(value * value) : value * value;
    return q->request->map == GANTRY_ABS ? fabs(value) : value;
}

static bool seeks_least(gantry_op op) {
    return op == GANTRY_MIN || op == GANTRY_ARGMIN;
}

static Expected reduce_integers(const Question *q) {
    Expected expected = {.bits = q->op == GANTRY_PROD ? 1 : q->op == GANTRY_AND ? UINT64_MAX : 0};
    for (uint64_t i = 0; i < term_count(q); i++) {
        __int128 term = integer_term(q, i), best = integer_of(q->result_dtype, expected.bits);
        if (q->op == GANTRY_SUM)
            expected.bits += (uint64_t)term;
        else if (q->op == GANTRY_PROD)
            expected.bits *= (uint64_t)term;
        else if (q->op == GANTRY_AND)
            expected.bits &= (uint64_t)term;
        else if (q->op == GANTRY_OR)
            expected.bits |= (uint64_t)term;
        else if (q->op == GANTRY_XOR)
            expected.bits ^= (uint64_t)term;
        else if (i == 0 || (seeks_least(q->op) ? term < best : term > best))
            expected = (Expected){.bits = (uint64_t)term, .index = (int64_t)i};
    }
    expected.bits &= UINT64_MAX >> (64 - width(q->result_dtype));
    return expected;
}

static bool is_below(double a, double b) {
    return a < b || (a == b && signbit(a) && !signbit(b));
}

static Expected find_real_extreme(const Question *q) {
    double best = NAN;
    int64_t index = -1;
    for (uint64_t i = 0; i < term_count(q) && (index < 0 || !isnan(best)); i++) {
        double term = real_term(q, i);
        if (isnan(term) && q->request->flags & GANTRY_SKIP_NAN)
            continue;
        if (index < 0 || isnan(term) ||
            (seeks_least(q->op) ? is_below(term, best) : is_below(best, term))) {
            best = term;
            index = (int64_t)i;
        }
    }
    return (Expected){.bits = bits_of(q->result_dtype, best), .index = index};
}

static double rounded(const Question *q, mpfr_t value, double nudge) {
    MPFR_DECL_INIT(nudged, SUM_PRECISION);
    mpfr_add_d(nudged, value, nudge, MPFR_RNDN);
    return q->result_dtype == GANTRY_F32 ? mpfr_get_flt(nudged, MPFR_RNDN)
                                         : mpfr_get_d(nudged, MPFR_RNDN);
}

static Expected accumulate_reals(const Question *q) {
    bool is_sum = q->op == GANTRY_SUM;
    mpfr_t total;
    mpfr_init2(total, is_sum ? SUM_PRECISION : PRODUCT_PRECISION);
    mpfr_set_d(total, !is_sum ? 1 : term_count(q) == 0 ? 0 : -0.0, MPFR_RNDN);
    double magnitudes = 0;
    for (uint64_t i = 0; i < term_count(q); i++) {
        double term = real_term(q, i);
        if (isnan(term) && q->request->flags & GANTRY_SKIP_NAN)
            term = is_sum ? 0 : 1;
        (is_sum ? mpfr_add_d : mpfr_mul_d)(total, total, term, MPFR_RNDN);
        magnitudes += fabs(term);
    }

    /* At most seven additions in f32 touch a term; all the others are in f64. */
    double error = (double)term_count(q) * DBL_EPSILON;
    if (is_sum && q->result_dtype == GANTRY_F32)
        error += 4 * FLT_EPSILON;
    error *= is_sum ? magnitudes : fabs(mpfr_get_d(total, MPFR_RNDN));
    Expected expected = {
        .bits = bits_of(q->result_dtype, rounded(q, total, -0.0)),
        .is_rounded =
            q->request->determinism != GANTRY_GPU_TO_GPU && mpfr_number_p(total) && error > 0,
        .lowest = rounded(q, total, -error),
        .highest = rounded(q, total, error),
    };
    mpfr_clear(total);
    return expected;
}

Expected reference_reduce(const gantry_reduce_options *request, gantry_op op, gantry_dtype dtype,
                          const uint64_t *elements, uint64_t count) {
    Question question = {request, op, dtype, reference_dtype(request, op, dtype), elements, count};
    if (!is_real(question.result_dtype))
        return reduce_integers(&question);
    return op == GANTRY_SUM || op == GANTRY_PROD ? accumulate_reals(&question)
                                                 : find_real_extreme(&question);
}

bool reference_allows(const Expected *expected, gantry_dtype result_dtype, uint64_t bits) {
    if (!expected->is_rounded)
        return bits == expected->bits;
    double value = real_of(result_dtype, bits);
    return value >= expected->lowest && value <= expected->highest;
}
