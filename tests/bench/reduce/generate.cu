/* The benchmark's inputs. An element depends only on its recipe and its index. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "tests/bench/reduce/workload.h"

static __device__ uint64_t scramble(uint64_t index) {
    uint64_t bits = index + 1;
    for (int round = 0; round < 4; round++)
        bits = (bits ^ bits >> 29) * 0xd1342543de82ef95;
    return bits ^ bits >> 32;
}

/* The Box-Muller transform. */
static __device__ double normal(uint64_t index) {
    auto uniform = [](uint64_t i) { return (double)((scramble(i) >> 11) + 1) * 0x1p-53; };
    return sqrt(-2 * log(uniform(2 * index))) * cospi(2 * uniform(2 * index + 1));
}

/* The second half mirrors the first with the other sign, but for the two ends. */
static __device__ double spread(const Recipe &recipe, uint64_t index) {
    uint64_t mirror = recipe.count - 1 - index;
    if (index == 0 || mirror == 0)
        return SPREAD_SUM / 2;
    uint64_t bits = scramble(min(index, mirror));
    double magnitude = recipe.dtype == GANTRY_F32
                           ? __uint_as_float((uint32_t)(bits % 0x7f800000))
                           : __longlong_as_double((long long)(bits % (UINT64_C(0x7ff) << 52)));
    return (index < mirror) == (bits >> 63) ? magnitude : -magnitude;
}

static __device__ void store(void *data, const Recipe &recipe, uint64_t i) {
    auto real = [&] { return recipe.data == DATA_SPREAD ? spread(recipe, i) : normal(i); };
    switch (recipe.dtype) {
    case GANTRY_F16:
        ((__half *)data)[i] = __double2half(real());
        break;
    case GANTRY_BF16:
        ((__nv_bfloat16 *)data)[i] = __double2bfloat16(real());
        break;
    case GANTRY_F32:
        ((float *)data)[i] = (float)real();
        break;
    case GANTRY_F64:
        ((double *)data)[i] = real();
        break;
    case GANTRY_I8:
    case GANTRY_U8:
        ((uint8_t *)data)[i] = (uint8_t)scramble(i);
        break;
    case GANTRY_I16:
    case GANTRY_U16:
        ((uint16_t *)data)[i] = (uint16_t)scramble(i);
        break;
    case GANTRY_I32:
    case GANTRY_U32:
        ((uint32_t *)data)[i] = (uint32_t)scramble(i);
        break;
    default:
        ((uint64_t *)data)[i] = recipe.data == DATA_OFFSETS ? i * recipe.step : scramble(i);
    }
}

extern "C" __global__ void generate(void *data, Recipe recipe) {
    uint64_t threads = gridDim.x * blockDim.x;
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < recipe.count; i += threads)
        store(data, recipe, i);
}
