/*
 * One Jacobi sweep for Laplace's equation on a plate whose edges are held fixed. The residual, the
 * largest change of any cell, comes back with the launch: swap the plates and sweep again until it
 * is small.
 *
 *     seq 64 > edge.txt; yes 0 | head -4032 >> edge.txt
 *     gantry put a edge.txt --dtype f32
 *     gantry put b edge.txt --dtype f32
 *     gantry launch jacobi.ptx jacobi --grid 2,8 --block 32,8 @a @b i64:64 i64:64 reduce:max:f32:0
 */
#include <gantry/kernel.cuh>

using gantry::axis, gantry::range;
using by_cells = gantry::striding<gantry::grid, axis::y, axis::x>;

extern "C" __global__ void jacobi(const float *now, float *next, long long height, long long width,
                                  gantry::reducer<float, GANTRY_MAX> residual) {
    gantry::accumulator change(residual);
    range rows(1, height - 1), columns(1, width - 1);
    gantry::loop<by_cells>(rows, columns, [&](long long row, long long column) {
        long long i = row * width + column;
        float mean = (now[i - width] + now[i - 1] + now[i + 1] + now[i + width]) / 4;
        change.add(fabsf(mean - now[i]));
        next[i] = mean;
    });
}
