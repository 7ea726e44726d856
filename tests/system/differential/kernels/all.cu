/* One module, since each run of nvcc costs seconds. */
#include <assert.h>
#include <cooperative_groups.h>
#include <stdio.h>

#include "tests/system/differential/kernels/common.h"

namespace cg = cooperative_groups;

constexpr uint32_t WHOLE_WARP = 0xffffffff;

__device__ inline uint32_t item() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* Gives up, so that a mistake cannot hang a GPU. */
template <class Condition> __device__ void spin_until(Condition holds) {
    for (uint32_t tries = 0; !holds(); tries++)
        if (tries == 1 << 22)
            __trap();
}

#include "tests/system/differential/kernels/algorithms.cuh"
#include "tests/system/differential/kernels/cooperation.cuh"
#include "tests/system/differential/kernels/language.cuh"
