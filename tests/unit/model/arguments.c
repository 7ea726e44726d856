/* The planners of tensor maps and reducers. */
#include "daemon/broker/plan/reducer.h"
#include "daemon/broker/plan/tensor_map.h"
#include "tests/unit/model/refusal.h"

#define DIMS(...) \
    { (const uint64_t[]){__VA_ARGS__}, LENGTH(((const uint64_t[]){__VA_ARGS__})) }
#define FLOATS(count) .from = {4096, count, 1, GANTRY_F32}
#define MAP(...) tensor_map_plan(&(TensorMapRequest){__VA_ARGS__}, &hopper, &map, &error)
#define MAP_8X64(...) MAP(FLOATS(512), .shape = DIMS(8, 64), __VA_ARGS__)

static const DeviceFacts hopper = {.major = 9, .max_shared = 232448};
static TensorMap map;

static void a_map_is_innermost_first_and_in_bytes(void **state) {
    assert_planned(MAP(FLOATS(3 * 5 * 8), .shape = DIMS(3, 5, 8), .box = DIMS(1, 2, 4),
                       .steps = DIMS(3, 2, 1)));
    assert_int_equal(map.rank, 3);
    assert_memory_equal(map.extents, ((uint64_t[]){8, 5, 3}), 24);
    assert_memory_equal(map.strides, ((uint64_t[]){4, 32, 160}), 24);
    assert_memory_equal(map.box, ((uint32_t[]){4, 2, 1}), 12);
    assert_memory_equal(map.steps, ((uint32_t[]){1, 2, 3}), 12);
}

static void a_map_stays_inside_its_view(void **state) {
    assert_planned(MAP(FLOATS(27), .shape = DIMS(3, 3), .strides = DIMS(12, 1), .box = DIMS(4, 4)));
    assert_refusal(MAP(FLOATS(26), .shape = DIMS(3, 3), .strides = DIMS(12, 1), .box = DIMS(4, 4)),
                   INVALID, "runs past the 26 elements");
    assert_refusal(MAP(FLOATS(512), .shape = DIMS((1 << 28) + 1, 4), .box = DIMS(1, 4),
                       .strides = DIMS(UINT64_C(1) << 36, 1)),
                   INVALID, "runs past");
}

static void a_map_follows_the_engines_rules(void **state) {
    assert_refusal(MAP_8X64(.box = DIMS(4)), INVALID, "shape has 2 dimensions and its box 1");
    assert_refusal(MAP_8X64(.box = DIMS(257, 4)), INVALID, "box[0] is 257; use from 1 to 256");
    assert_refusal(MAP_8X64(.box = DIMS(4, 6)), INVALID, "24 bytes; use a multiple of 16");
    assert_refusal(MAP_8X64(.box = DIMS(256, 256)), INVALID, "262144 bytes");
    assert_refusal(MAP_8X64(.box = DIMS(4, 32), .swizzle = 64), INVALID, "over its swizzle of 64");
    assert_refusal(MAP_8X64(.box = DIMS(4, 4), .swizzle = 16), INVALID, "use 0, 32, 64 or 128");
    assert_refusal(MAP_8X64(.box = DIMS(4, 4), .l2_promotion = 32), INVALID, "64, 128 or 256");
    assert_refusal(MAP_8X64(.box = DIMS(4, 4), .steps = DIMS(9, 1)), INVALID, "steps[0] is 9");
    assert_refusal(MAP_8X64(.box = DIMS(4, 4), .strides = DIMS(1, 8)), INVALID, "contiguous");
    assert_refusal(MAP_8X64(.nan_fill = true), INVALID, "no box");
    assert_refusal(MAP(FLOATS(15), .shape = DIMS(3, 5), .box = DIMS(1, 4)), INVALID,
                   "strides[0] is 5 elements, or 20 bytes");
    assert_refusal(MAP(FLOATS(4), .shape = DIMS(1, 1, 1, 1, 1, 4)), INVALID, "not 6");
    assert_refusal(MAP(.from = {4100, 8, 1, GANTRY_F32}), INVALID, "multiple of 4 elements");
    assert_refusal(MAP(.from = {4096, 8, 2, GANTRY_F32}), INVALID, "stride 1, not 2");
    assert_refusal(MAP(.from = {4096, 8, 1, GANTRY_U8}, .nan_fill = true), INVALID, "not u8");
    assert_refusal(
        tensor_map_plan(&(TensorMapRequest){0}, &(DeviceFacts){.major = 8}, &map, &error),
        UNSUPPORTED, "this device has 8.0");
}

#define REDUCER(blocks, ...) reducer_plan(&(ReducerRequest){__VA_ARGS__}, blocks, &plan, &error)

static void a_reducer_is_one_kind_and_of_bounded_size(void **state) {
    static const char data[GANTRY_REDUCER_MAX_BYTES + 1];
    ReducerPlan plan;
    assert_planned(REDUCER(3, .data = {data, 17}));
    assert_int_equal(plan.argument_bytes, sizeof(gantry_reducer_arg) + 24);
    assert_int_equal(plan.scratch_bytes, 80);
    assert_refusal(REDUCER(1, .op = GANTRY_SUM), INVALID, "an op and a dtype");
    assert_refusal(REDUCER(1, .op = GANTRY_SUM, .data = {data, 4}), INVALID, "leave out op");
    assert_refusal(REDUCER(1, .data = {data, 0}), INVALID, "1 to 1024");
    assert_refusal(REDUCER(1, .data = {data, sizeof data}), INVALID, "1025 bytes");
    assert_refusal(REDUCER(1, .op = GANTRY_ARGMIN, .dtype = GANTRY_I8, .init_dtype = GANTRY_I64),
                   INVALID, "argmin takes none");
    assert_refusal(REDUCER(UINT64_C(1) << 60, .op = GANTRY_SUM, .dtype = GANTRY_I8), INVALID,
                   "limit of 4294967295");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_innermost_first_and_in_bytes),
        cmocka_unit_test(a_map_stays_inside_its_view),
        cmocka_unit_test(a_map_follows_the_engines_rules),
        cmocka_unit_test(a_reducer_is_one_kind_and_of_bounded_size),
    };
    return cmocka_run_group_tests_name("argument planners", tests, NULL, NULL);
}
