/* Views in reads, writes, fills and copies, against the same moves in an array here. */
#include "tests/system/reduce/trial.h"

static uint64_t *element_of(const Sample *sample, const gantry_view *view, int64_t i) {
    return &sample->elements[view->offset.i + i * view->stride.i];
}

static Sample draw_stored(gantry_dtype dtype) {
    Sample sample = sample_draw(dtype, 1 + draw_size(BY_DRIVER(5000, 300000)), ANY_BITS);
    sample_store(&sample);
    return sample;
}

static void expect_read(gantry_view view, gantry_dtype dtype, const uint64_t *elements,
                        uint64_t count) {
    size_t size = count * gantry_dtype_size(dtype);
    void *expected = packed(dtype, elements, count);
    void *data = malloc(size + 1);
    assert_ok(gantry_read(gpu, view, data, size, NULL));
    assert_memory_equal(data, expected, size);
    free(data);
    free(expected);
}

/* The whole buffer, so that a write beside the view would show. */
static void expect_buffer_and_deinit(Sample *sample) {
    expect_read(sample->view, sample->dtype, sample->elements, sample->count);
    sample_deinit(sample);
}

static void any_view_is_read(void **state) {
    seed = 1;
    for (int round = 0; round < 100; round++) {
        Sample sample = draw_stored(draw_dtype());
        gantry_view view = draw_view(&sample, true);
        Sample seen = sample_draw(sample.dtype, view.count.u, ANY_BITS);
        for (int64_t i = 0; i < view.count.i; i++)
            seen.elements[i] = *element_of(&sample, &view, i);
        expect_read(view, seen.dtype, seen.elements, seen.count);
        sample_deinit(&seen);
        sample_deinit(&sample);
    }
}

static void any_view_is_written(void **state) {
    seed = 2;
    for (int round = 0; round < 100; round++) {
        Sample sample = draw_stored(draw_dtype());
        gantry_view view = draw_view(&sample, false);
        Sample fresh = sample_draw(sample.dtype, view.count.u, ANY_BITS);
        for (int64_t i = 0; i < view.count.i; i++)
            *element_of(&sample, &view, i) = fresh.elements[i];
        if (one_in(2))
            view.count = (gantry_number){0};
        void *data = packed(fresh.dtype, fresh.elements, fresh.count);
        assert_ok(
            gantry_write(gpu, view, data, fresh.count * gantry_dtype_size(fresh.dtype), NULL));
        free(data);
        sample_deinit(&fresh);
        expect_buffer_and_deinit(&sample);
    }
}

static void any_view_is_filled(void **state) {
    seed = 3;
    for (int round = 0; round < 100; round++) {
        Sample sample = draw_stored(draw_dtype());
        gantry_view view = draw_view(&sample, false);
        Sample value = sample_draw(sample.dtype, 1, one_in(4) ? FLAT : TAME);
        for (int64_t i = 0; i < view.count.i; i++)
            *element_of(&sample, &view, i) = *value.elements;
        assert_ok(gantry_fill(gpu, view, gantry_decode(value.dtype, value.elements), NULL));
        sample_deinit(&value);
        expect_buffer_and_deinit(&sample);
    }
}

static void any_view_is_copied_to_any_other(void **state) {
    seed = 4;
    for (int round = 0; round < 100; round++) {
        Sample source = draw_stored(draw_dtype());
        Sample target = draw_stored(source.dtype);
        gantry_view from = draw_view(&source, true), to = draw_view(&target, false);
        from.count.i = to.count.i = MIN(from.count.i, to.count.i);
        for (int64_t i = 0; i < to.count.i; i++)
            *element_of(&target, &to, i) = *element_of(&source, &from, i);
        assert_ok(gantry_copy(gpu, to, from, NULL));
        sample_deinit(&source);
        expect_buffer_and_deinit(&target);
    }
}

static void defaults_take_all_that_fits(void **state) {
    gantry_view view = vector_of(GANTRY_U8, 7, (uint8_t[]){0, 1, 2, 3, 4, 5, 6});
    view.stride = gantry_int(-3);
    expect_read(view, GANTRY_U8, (uint64_t[]){6, 3, 0}, 3);
    view.offset = gantry_int(4);
    expect_read(view, GANTRY_U8, (uint64_t[]){4, 1}, 2);
    view = (gantry_view){view.object, .dtype = GANTRY_U16, .stride = gantry_int(-1)};
    expect_read(view, GANTRY_U16, (uint64_t[]){0x504, 0x302, 0x100}, 3);
}

static void a_copy_may_interleave_but_not_overlap(void **state) {
    gantry_view whole = vector_of(GANTRY_I32, 6, (int32_t[]){1, 2, 3, 4, 5, 6});
    gantry_ref buffer = whole.object;
    assert_refused(
        gantry_copy(gpu, gantry_slice(buffer, 2, 3, 1), gantry_slice(buffer, 0, 3, 1), NULL),
        INVALID, "overlap");
    assert_refused(gantry_copy(gpu, vector_of(GANTRY_F32, 6, NULL), whole, NULL), INVALID,
                   "does not convert");
    assert_ok(
        gantry_copy(gpu, gantry_slice(buffer, 5, 3, -2), gantry_slice(buffer, 0, 3, 2), NULL));
    expect_read(whole, GANTRY_I32, (uint64_t[]){1, 5, 3, 3, 5, 1}, 6);
}

static void stride_0_needs_a_count_and_is_no_destination(void **state) {
    gantry_view whole = vector_of(GANTRY_U8, 4, NULL);
    gantry_view still = gantry_slice(vector_of(GANTRY_U8, 4, NULL).object, 0, 4, 0);
    assert_refused(gantry_write(gpu, still, "abcd", 4, NULL), INVALID, "stride 0");
    assert_refused(gantry_fill(gpu, still, gantry_int(1), NULL), INVALID, "stride 0");
    assert_refused(gantry_copy(gpu, still, whole, NULL), INVALID, "stride 0");
    whole.stride = gantry_int(0);
    assert_reduce_refused(INVALID, "give a count", .from = whole, .ops = {GANTRY_SUM});
}

static void both_ends_are_checked_without_overflow(void **state) {
    static const int64_t rows[][3] = {
        {0, 11, 1},         {9, 2, 1},         {10, 1, 1},
        {-1, 1, 1},         {0, -1, 1},        {0, 2, -1},
        {8, 4, -3},         {INT64_MAX, 1, 1}, {1, 2, INT64_MAX},
        {1, 3, INT64_MIN},  {0, 5, 1LL << 62}, {0, (1LL << 62) + 1, 4},
        {1LL << 61, 1, -1}, {0, INT64_MAX, 1}, {0, 2, (1LL << 61) + 1},
    };
    gantry_ref ten = vector_of(GANTRY_I64, 10, NULL).object;
    for (size_t i = 0; i < LENGTH(rows); i++) {
        gantry_view view = gantry_slice(ten, rows[i][0], rows[i][1], rows[i][2]);
        assert_refused(gantry_fill(gpu, view, gantry_int(1), NULL), INVALID, "");
        assert_reduce_refused(INVALID, "", .from = view, .ops = {GANTRY_SUM});
    }
    assert_ok(gantry_fill(gpu, gantry_slice(ten, 9, 1, INT64_MIN), gantry_int(5), NULL));
    assert_int_equal(reduced(REQUEST(.from = gantry_whole(ten), .ops = {GANTRY_SUM}))->value.i, 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(any_view_is_read),
        system_test(any_view_is_written),
        system_test(any_view_is_filled),
        system_test(any_view_is_copied_to_any_other),
        system_test(defaults_take_all_that_fits),
        system_test(a_copy_may_interleave_but_not_overlap),
        system_test(stride_0_needs_a_count_and_is_no_destination),
        system_test(both_ends_are_checked_without_overflow),
    };
    return run_system_tests("views", tests, NULL);
}
