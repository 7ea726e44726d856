/* The rules of docs/reduce.md, each by an example whose answer is written out. */
#include <math.h>

#include "tests/system/reduce/trial.h"

static gantry_view stored(Sample sample) {
    sample_store(&sample);
    free(sample.elements);
    return sample.view;
}

#define VECTOR(dtype, ...) stored(SAMPLE_OF(GANTRY_##dtype, __VA_ARGS__))
#define REDUCED(op, ...) reduced(REQUEST(.ops = {GANTRY_##op}, .from = __VA_ARGS__))
#define assert_real_equal(column, expected) assert_true((column)->value.f == (expected))

static uint64_t bits_in(const gantry_column *column) {
    return element_at(column->dtype, column->data, 0);
}

static void integers_widen_to_64_bits_and_wrap(void **state) {
    assert_int_equal(REDUCED(SUM, VECTOR(I8, -128, -128, 127))->value.i, -129);
    assert_int_equal(REDUCED(PROD, VECTOR(U8, 255, 255, 255))->value.u, 16581375);
    gantry_view large = vector_of(GANTRY_I64, 2, (int64_t[]){INT64_MAX, 2});
    assert_int_equal(REDUCED(SUM, large)->value.i, INT64_MIN + 1);
    assert_int_equal(REDUCED(PROD, large)->value.i, -2);
    assert_real_equal(REDUCED(SUM, large, .acc = GANTRY_F64), 0x1p63);
}

static void halves_widen_to_f32_or_further(void **state) {
    gantry_view halves = VECTOR(F16, 65504, 65504, 0x1p-24);
    assert_real_equal(REDUCED(SUM, halves), 131008);
    assert_real_equal(REDUCED(SUM, halves, .acc = GANTRY_F64), 131008 + 0x1p-24);
    assert_int_equal(REDUCED(PROD, VECTOR(BF16, 2))->dtype, GANTRY_F32);
    assert_int_equal(REDUCED(MAX, halves)->dtype, GANTRY_F16);
    assert_reduce_refused(INVALID, "use f32 or f64", .from = halves, .ops = {GANTRY_SUM},
                          .acc = GANTRY_F16);
    assert_reduce_refused(INVALID, "not to max", .from = halves, .ops = {GANTRY_MAX},
                          .acc = GANTRY_F64);
}

static void bitwise_operators_refuse_floats(void **state) {
    gantry_view floats = VECTOR(F32, 1, -1);
    for (gantry_op op = GANTRY_AND; op <= GANTRY_XOR; op++)
        assert_reduce_refused(INVALID, "takes integers", .from = floats, .ops = {op});
    floats.dtype = GANTRY_U32;
    assert_int_equal(REDUCED(XOR, floats)->value.u, 0x80000000);
}

static void maps_apply_after_widening(void **state) {
    gantry_view bytes = VECTOR(I8, -128, 100);
    assert_int_equal(REDUCED(MAX, bytes, .map = GANTRY_ABS)->value.i, 128);
    assert_int_equal(REDUCED(SUM, bytes, .map = GANTRY_SQUARE)->value.i, 26384);
    assert_real_equal(REDUCED(SUM, VECTOR(F16, -1000), .map = GANTRY_SQUARE), 1e6);
}

static void init_applies_once_and_unmapped(void **state) {
    gantry_view twos = vector_of(GANTRY_I32, 5000, NULL);
    assert_ok(gantry_fill(gpu, twos, gantry_int(-2), NULL));
    assert_int_equal(REDUCED(SUM, twos, .map = GANTRY_SQUARE, .init = gantry_int(-7),
                             .tune_block = 32, .tune_grid = 5)
                         ->value.i,
                     19993);
    assert_int_equal(REDUCED(MIN, twos, .map = GANTRY_ABS, .init = gantry_int(-7))->value.i, -7);
}

static void init_must_suit_the_request(void **state) {
    gantry_view bytes = VECTOR(U8, 1), floats = VECTOR(F16, 1);
    gantry_number one = gantry_int(1);
    assert_reduce_refused(INVALID, "single operator", .from = bytes, .init = one,
                          .ops = {GANTRY_MIN, GANTRY_MAX});
    assert_reduce_refused(INVALID, "no init", .from = bytes, .ops = {GANTRY_ARGMIN}, .init = one);
    assert_reduce_refused(INVALID, "0 to 255", .from = bytes, .ops = {GANTRY_MIN},
                          .init = gantry_int(256));
    assert_reduce_refused(INVALID, "1.5", .from = bytes, .ops = {GANTRY_SUM},
                          .init = gantry_float(1.5));
    assert_reduce_refused(INVALID, "too large", .from = floats, .ops = {GANTRY_MAX},
                          .init = gantry_float(1e6));
    assert_reduce_refused(INVALID, "NaN", .from = floats, .ops = {GANTRY_SUM},
                          .init = gantry_float(NAN), .flags = GANTRY_SKIP_NAN);
}

static void nan_propagates_as_the_canonical_one(void **state) {
    gantry_view odd_nans = vector_of(GANTRY_F32, 3, (uint32_t[]){0, 0xffa12345, 0x7fffffff});
    for (gantry_op op = GANTRY_SUM; op <= GANTRY_ARGMAX; op++)
        assert_int_equal(bits_in(reduced(REQUEST(.from = odd_nans, .ops = {op}))), 0x7fc00000);
    assert_int_equal(REDUCED(ARGMIN, odd_nans)->index, 1);
    assert_int_equal(REDUCED(ARGMAX, VECTOR(F64, NAN, INFINITY))->index, 0);
    assert_int_equal(REDUCED(ARGMAX, VECTOR(F64, INFINITY, NAN))->index, 1);
    assert_int_equal(bits_in(REDUCED(MAX, VECTOR(F16, 1), .init = gantry_float(-NAN))), 0x7e00);
}

static void nan_is_skipped_on_request(void **state) {
    gantry_view some = VECTOR(F32, NAN, 3, -NAN, -2), all = VECTOR(F32, NAN, -NAN);
    assert_real_equal(REDUCED(SUM, some, .flags = GANTRY_SKIP_NAN), 1);
    assert_real_equal(REDUCED(PROD, some, .flags = GANTRY_SKIP_NAN), -6);
    assert_int_equal(REDUCED(ARGMIN, some, .flags = GANTRY_SKIP_NAN)->index, 3);
    assert_int_equal(bits_in(REDUCED(SUM, all, .flags = GANTRY_SKIP_NAN)), 0);
    assert_int_equal(bits_in(REDUCED(MAX, all, .flags = GANTRY_SKIP_NAN)), 0x7fc00000);
    assert_int_equal(REDUCED(ARGMAX, all, .flags = GANTRY_SKIP_NAN)->index, -1);
}

static void ties_go_to_the_lowest_index_of_the_view(void **state) {
    assert_int_equal(REDUCED(ARGMAX, VECTOR(F32, -INFINITY))->index, 0);
    assert_int_equal(REDUCED(ARGMAX, VECTOR(U32, 0, 0, 0))->index, 0);
    gantry_ref peaks = VECTOR(I16, 9, 1, 9, 1, 9, 1, 1, 1).object;
    assert_int_equal(REDUCED(ARGMAX, gantry_slice(peaks, 1, 7, 1))->index, 1);
    assert_int_equal(REDUCED(ARGMAX, gantry_slice(peaks, 7, 8, -1))->index, 3);
}

static void extremes_reach_the_ends_of_the_order(void **state) {
    gantry_view infinities = vector_of(GANTRY_F32, 10, NULL);
    assert_ok(gantry_fill(gpu, infinities, gantry_float(INFINITY), NULL));
    assert_real_equal(REDUCED(MIN, infinities), INFINITY);
    assert_int_equal(bits_in(REDUCED(MIN, VECTOR(F32, 0, -0.0))), 0x80000000);
    assert_int_equal(REDUCED(ARGMAX, VECTOR(F32, -0.0, 0))->index, 1);
}

static void empty_input_gives_the_identity_or_init(void **state) {
    gantry_view none = vector_of(GANTRY_I16, 0, NULL), no_floats = vector_of(GANTRY_F32, 0, NULL);
    assert_int_equal(REDUCED(SUM, none)->value.i, 0);
    assert_int_equal(REDUCED(PROD, none)->value.i, 1);
    assert_int_equal(REDUCED(AND, none)->value.i, -1);
    assert_int_equal(REDUCED(MIN, none, .init = gantry_int(-5))->value.i, -5);
    assert_int_equal(bits_in(REDUCED(SUM, no_floats)), 0);
    for (gantry_op op = GANTRY_MIN; op <= GANTRY_ARGMAX; op++)
        assert_reduce_refused(INVALID, "empty", .from = none, .ops = {op});
}

static void a_view_may_start_anywhere_or_stand_still(void **state) {
    gantry_ref halves =
        VECTOR(F16, NAN, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, NAN).object;
    assert_real_equal(REDUCED(SUM, gantry_slice(halves, 1, 15, 1)), 120);
    assert_real_equal(REDUCED(SUM, gantry_slice(halves, 15, 1000, 0)), 15000);
}

static void offsets_are_checked(void **state) {
    gantry_view six = VECTOR(I32, 1, 2, 3, 4, 5, 6);
    const struct {
        gantry_view offsets;
        const char *words;
    } rows[] = {
        {VECTOR(I64, -1, 3), "offsets[0] must be from 0 to 6"},
        {VECTOR(I64, 0, 3, 7), "offsets[2] must be from 0 to 6"},
        {VECTOR(I64, 0, 4, 2, 6), "segment 1 ends before it starts"},
        {VECTOR(I64, 0, 6, 6), "segment 1 is empty"},
        {VECTOR(I32, 0, 6), "i64, not i32"},
        {vector_of(GANTRY_I64, 0, NULL), "no offsets"},
    };
    for (size_t i = 0; i < LENGTH(rows); i++)
        assert_reduce_refused(INVALID, rows[i].words, .from = six, .ops = {GANTRY_MAX},
                              .segments = rows[i].offsets);

    gantry_view backwards = gantry_slice(VECTOR(I64, 6, 99, 2, 99, 2, 99, 1).object, 6, 4, -2);
    assert_memory_equal(REDUCED(SUM, six, .segments = backwards)->data, ((int64_t[]){2, 0, 18}),
                        3 * sizeof(int64_t));
}

/* They would queue more long segments than there is room for. */
static void overlapping_offsets_spoil_no_later_request(void **state) {
    seed = 1;
    Sample sample = sample_draw(GANTRY_I64, 2000, ANY_BITS);
    Sample offsets = sample_draw(GANTRY_I64, 400, ANY_BITS);
    for (uint64_t i = 0; i < offsets.count; i++)
        offsets.elements[i] = i % 2 * sample.count;
    sample_store(&sample);
    assert_reduce_refused(INVALID, "must not decrease", .from = sample.view, .ops = {GANTRY_SUM},
                          .segments = stored(offsets));
    offsets = draw_offsets(sample.count, 400, 0);
    trial(&sample, REQUEST(.ops = {GANTRY_SUM}), &offsets);
    trial(&sample, REQUEST(.ops = {GANTRY_SUM}, .tune_block = 32, .tune_grid = 7), NULL);
    sample_deinit(&offsets);
    sample_deinit(&sample);
}

static void an_axis_is_checked(void **state) {
    Sample sample = SAMPLE_OF(GANTRY_I32, 1, 9, 3, 7, 2, 8);
    sample.shape = (gantry_shape)GANTRY_SHAPE(2, 3);
    gantry_view matrix = stored(sample);
    assert_memory_equal(REDUCED(ARGMAX, matrix, .axis = gantry_int(0))->indices,
                        ((int64_t[]){1, 0, 1}), 3 * sizeof(int64_t));
    assert_reduce_refused(INVALID, "axis -3", .from = matrix, .ops = {GANTRY_SUM},
                          .axis = gantry_int(-3));
    assert_reduce_refused(INVALID, "whole buffer", .from = gantry_slice(matrix.object, 0, 4, 1),
                          .ops = {GANTRY_SUM}, .axis = gantry_int(0));
    assert_reduce_refused(INVALID, "not both", .from = matrix, .ops = {GANTRY_SUM},
                          .axis = gantry_int(0), .segments = VECTOR(I64, 0, 6));
}

static void counts_and_indices_pass_32_bits(void **state) {
    if (served->on_cpu)
        skip_because("the CPU device would take minutes to interpret 2^32 elements");
    const int64_t count = (INT64_C(1) << 32) + 5;
    gantry_view bytes = vector_of(GANTRY_U8, (uint64_t)count, NULL);
    assert_ok(gantry_fill(gpu, bytes, gantry_int(3), NULL));
    assert_ok(gantry_fill(gpu, gantry_slice(bytes.object, count - 1, 1, 1), gantry_int(4), NULL));
    assert_ok(gantry_fill(gpu, gantry_slice(bytes.object, 1, 1, 1), gantry_int(2), NULL));

    assert_int_equal(REDUCED(ARGMAX, bytes)->index, 4294967300);
    assert_int_equal(REDUCED(ARGMAX, bytes, .map = GANTRY_SQUARE)->index, 4294967300);
    assert_int_equal(REDUCED(ARGMIN, gantry_slice(bytes.object, count - 1, count, -1))->index,
                     4294967299);
    assert_int_equal(REDUCED(SUM, bytes)->value.u, 3 * count);
    assert_real_equal(REDUCED(SUM, bytes, .acc = GANTRY_F64, .determinism = GANTRY_GPU_TO_GPU),
                      3.0 * (double)count);
    gantry_view offsets = vector_of(GANTRY_I64, 3, (int64_t[]){0, count - 2, count});
    assert_memory_equal(REDUCED(SUM, bytes, .segments = offsets)->data,
                        ((int64_t[]){3 * count - 7, 7}), 2 * sizeof(int64_t));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(integers_widen_to_64_bits_and_wrap),
        system_test(halves_widen_to_f32_or_further),
        system_test(bitwise_operators_refuse_floats),
        system_test(maps_apply_after_widening),
        system_test(init_applies_once_and_unmapped),
        system_test(init_must_suit_the_request),
        system_test(nan_propagates_as_the_canonical_one),
        system_test(nan_is_skipped_on_request),
        system_test(ties_go_to_the_lowest_index_of_the_view),
        system_test(extremes_reach_the_ends_of_the_order),
        system_test(empty_input_gives_the_identity_or_init),
        system_test(a_view_may_start_anywhere_or_stand_still),
        system_test(offsets_are_checked),
        system_test(overlapping_offsets_spoil_no_later_request),
        system_test(an_axis_is_checked),
        system_test(counts_and_indices_pass_32_bits),
    };
    return run_system_tests("reduce rules", tests, NULL);
}
