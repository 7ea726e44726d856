/* Random requests of every kind, against the reference. */
#include <math.h>

#include "tests/system/reduce/reference.h"
#include "tests/system/reduce/trial.h"

static const gantry_dtype dtypes[] = {GANTRY_DTYPES(GANTRY_ENUMERATOR)};
static const gantry_op ops[] = {GANTRY_OPS(GANTRY_ENUMERATOR)};

static bool is_real(const gantry_reduce_options *request, gantry_op op, gantry_dtype dtype) {
    return gantry_dtype_kind(reference_dtype(request, op, dtype)) == GANTRY_FLOATING;
}

static bool has_index(gantry_op op) {
    return op == GANTRY_ARGMIN || op == GANTRY_ARGMAX;
}

static bool is_allowed(const gantry_reduce_options *request, gantry_op op, gantry_dtype dtype) {
    bool is_bitwise = op == GANTRY_AND || op == GANTRY_OR || op == GANTRY_XOR;
    bool is_unordered = op == GANTRY_PROD && request->determinism == GANTRY_GPU_TO_GPU;
    return !is_real(request, op, dtype) || !(is_bitwise || is_unordered);
}

static bool allows_empty(const gantry_reduce_options *request) {
    for (const gantry_op *op = request->ops; *op != GANTRY_NO_OP; op++)
        if (has_index(*op) || *op == GANTRY_MIN || *op == GANTRY_MAX)
            return request->init.type != GANTRY_NIL;
    return true;
}

static gantry_number draw_init(const gantry_reduce_options *request, gantry_dtype dtype) {
    gantry_kind kind = gantry_dtype_kind(reference_dtype(request, request->ops[0], dtype));
    if (kind == GANTRY_FLOATING && one_in(2))
        return gantry_float(DRAW_FROM(double, -0.0, -1.5, 0.25, INFINITY, -INFINITY));
    return gantry_int((int64_t)draw_below(128) - (kind == GANTRY_UNSIGNED ? 0 : 64));
}

static gantry_reduce_options draw_request(gantry_dtype dtype) {
    gantry_reduce_options request = REQUEST(.flags = one_in(3) ? GANTRY_SKIP_NAN : 0);
    request.map = DRAW_FROM(gantry_map, GANTRY_NO_MAP, GANTRY_NO_MAP, GANTRY_ABS, GANTRY_SQUARE);
    request.determinism =
        DRAW_FROM(gantry_determinism, GANTRY_RUN_TO_RUN, GANTRY_NOT_GUARANTEED, GANTRY_GPU_TO_GPU);
    if (one_in(5))
        request.acc =
            dtype >= GANTRY_U8 && dtype <= GANTRY_U32 && one_in(2) ? GANTRY_I64 : GANTRY_F64;

    size_t count = DRAW_FROM(size_t, 1, 1, 2, 3);
    for (size_t i = 0; i < count; i++)
        do
            request.ops[i] = one_in(4) ? GANTRY_SUM : ops[draw_below(LENGTH(ops))];
        while (!is_allowed(&request, request.ops[i], dtype));
    if (request.map == GANTRY_NO_MAP && request.ops[0] != GANTRY_SUM &&
        request.ops[0] != GANTRY_PROD)
        request.acc = GANTRY_NO_DTYPE;
    if (count == 1 && !has_index(request.ops[0]) && one_in(2))
        request.init = draw_init(&request, dtype);
    if (one_in(2))
        draw_tuning(&request);
    return request;
}

/* Whether a rounded sum or product overflows on the way depends on its order, so none may. */
static Flavour draw_flavour(const gantry_reduce_options *request, gantry_dtype dtype) {
    bool has_integers = gantry_dtype_kind(dtype) != GANTRY_FLOATING;
    Flavour flavour = DRAW_FROM(Flavour, ANY_BITS, EDGES, TAME, NEEDLES, FLAT, FINITE);
    for (const gantry_op *op = request->ops; *op != GANTRY_NO_OP; op++) {
        if (!is_real(request, *op, dtype) || request->determinism == GANTRY_GPU_TO_GPU)
            continue;
        if (*op == GANTRY_PROD && has_integers)
            return NEEDLES;
        if ((*op == GANTRY_PROD || *op == GANTRY_SUM) && !has_integers)
            return DRAW_FROM(Flavour, TAME, TAME, NEEDLES, FLAT);
    }
    return flavour;
}

static Sample draw_sample(const gantry_reduce_options *request, gantry_dtype dtype,
                          uint64_t count) {
    return sample_draw(dtype, count, draw_flavour(request, dtype));
}

static uint64_t draw_count(void) {
    return 1 + draw_size(BY_DRIVER(10000, 200000));
}

static void every_operator_on_every_dtype(void **state) {
    seed = 1;
    for (size_t i = 0; i < LENGTH(dtypes); i++)
        for (size_t j = 0; j < LENGTH(ops); j++) {
            gantry_reduce_options request = REQUEST(.ops = {ops[j]});
            if (!is_allowed(&request, ops[j], dtypes[i]))
                continue;
            Sample sample = draw_sample(&request, dtypes[i], 3000 + draw_below(100));
            sample_store(&sample);
            trial(&sample, request, NULL);
            sample_deinit(&sample);
        }
}

static void any_request_over_any_view(void **state) {
    seed = 2;
    for (int round = 0; round < BY_DRIVER(500, 1500); round++) {
        gantry_dtype dtype = draw_dtype();
        gantry_reduce_options request = draw_request(dtype);
        Sample sample = draw_sample(&request, dtype, draw_count());
        sample_store(&sample);
        request.from = draw_view(&sample, true);
        /* One factor, many times over, overflows. */
        if (request.from.stride.i == 0)
            request.from.count = gantry_uint(1 + draw_below(7));
        if (allows_empty(&request) && one_in(20))
            request.from.count = gantry_int(0);
        trial(&sample, request, NULL);
        sample_deinit(&sample);
    }
}

static void any_request_by_offsets(void **state) {
    seed = 3;
    for (int round = 0; round < BY_DRIVER(150, 600); round++) {
        gantry_dtype dtype = draw_dtype();
        gantry_reduce_options request = draw_request(dtype);
        Sample sample = draw_sample(&request, dtype, draw_count());
        sample_store(&sample);
        request.from = draw_view(&sample, false);
        uint64_t count = request.from.count.u;
        uint64_t shortest = !allows_empty(&request);
        uint64_t segments = draw_size(MIN(shortest ? count : 2 * count, BY_DRIVER(300, 3000)));
        Sample offsets = draw_offsets(count, segments, shortest);
        trial(&sample, request, &offsets);
        sample_deinit(&offsets);
        sample_deinit(&sample);
    }
}

static void any_request_along_an_axis(void **state) {
    seed = 4;
    for (int round = 0; round < BY_DRIVER(150, 600); round++) {
        gantry_dtype dtype = draw_dtype();
        gantry_reduce_options request = draw_request(dtype);
        gantry_shape shape = {.rank = 1 + draw_below(4)};
        size_t axis = draw_below(shape.rank);
        uint64_t results = 1;
        for (size_t i = 0; i < shape.rank; i++)
            if (i != axis)
                results *= shape.extents[i] = 1 + draw_size(BY_DRIVER(200, 2000) / results);
        shape.extents[axis] =
            !allows_empty(&request) + draw_size(BY_DRIVER(10000, 200000) / results);

        Sample sample = draw_sample(&request, dtype, results * shape.extents[axis]);
        sample.shape = shape;
        sample_store(&sample);
        request.axis = gantry_int((int64_t)axis - (one_in(2) ? (int64_t)shape.rank : 0));
        if (sample.count > 0 && one_in(4))
            request.from = gantry_slice(sample.view.object, (int64_t)sample.count - 1,
                                        (int64_t)sample.count, -1);
        trial(&sample, request, NULL);
        sample_deinit(&sample);
    }
}

/* The planner sizes its teams for the mean, so these go to a second launch, in several parts. */
static void long_segments_among_short_ones(void **state) {
    seed = 5;
    for (int round = 0; round < BY_DRIVER(16, 100); round++) {
        gantry_dtype dtype = draw_dtype();
        gantry_reduce_options request = draw_request(dtype);
        uint64_t scale = 8 / gantry_dtype_size(dtype);
        Sample sample = draw_sample(&request, dtype, 4000 * scale);
        Sample offsets = sample_draw(GANTRY_I64, 600, ANY_BITS);
        offsets.elements[0] = 0;
        for (uint64_t i = 1; i < offsets.count; i++)
            offsets.elements[i] = offsets.elements[i - 1] + (i % 290 == 1 ? 1100 * scale : 1);
        sample_store(&sample);
        sample_store(&offsets);
        trial(&sample, request, &offsets);
        sample_deinit(&offsets);
        sample_deinit(&sample);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(every_operator_on_every_dtype),  system_test(any_request_over_any_view),
        system_test(any_request_by_offsets),         system_test(any_request_along_an_axis),
        system_test(long_segments_among_short_ones),
    };
    return run_system_tests("reduce properties", tests, NULL);
}
