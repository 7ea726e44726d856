/*
 * For authors of kernels that Gantry launches: the hierarchy, view, reducer and tensor-map
 * arguments, and loops. C++17 under nvcc or NVRTC, with no other headers. docs/kernels.md is the
 * guide. Include this file, not its parts; what is in gantry::detail may change.
 *
 *     extern "C" __global__ void dot(gantry::view<const float> x, gantry::view<const float> y,
 *                                    gantry::reducer<float, GANTRY_SUM> result) {
 *         gantry::accumulator total(result);
 *         gantry::loop<gantry::striding<gantry::grid>>(x.size(), [&](long long i) {
 *             total.add(x[i] * y[i]);
 *         });
 *     }
 */
#ifndef GANTRY_KERNEL_CUH
#define GANTRY_KERNEL_CUH

#include "kernel/hierarchy.cuh"
#include "kernel/loop.cuh"
#include "kernel/reducer.cuh"
#include "kernel/view.cuh"

#endif
