/*
 * Transposes a matrix through tiles in shared memory, so that both its reads and its writes run
 * along rows. Any grid and any block of one or two dimensions will do.
 *
 *     seq 15 > matrix.txt
 *     gantry launch transpose.ptx transpose --grid 2,2 --block 32,8 \
 *         in:matrix.txt:f32 out:-:f32:5x3 i64:3 i64:5
 */
#include <gantry/kernel.cuh>

using gantry::axis, gantry::loop, gantry::range, gantry::tiles;
using by_blocks = gantry::striding<gantry::blocks, axis::y, axis::x>;
using by_threads = gantry::striding<gantry::threads, axis::y, axis::x>;

constexpr int TILE = 32;

extern "C" __global__ void transpose(const float *in, float *out, long long height,
                                     long long width) {
    /* The spare column puts a column's elements in different banks. */
    __shared__ float tile[TILE][TILE + 1];

    loop<by_blocks>(tiles(height, TILE), tiles(width, TILE), [&](range rows, range columns) {
        loop<by_threads>(rows, columns, [&](long long row, long long column, int r, int c) {
            tile[r][c] = in[row * width + column];
        });
        __syncthreads();
        loop<by_threads>(columns, rows, [&](long long column, long long row, int c, int r) {
            out[column * height + row] = tile[r][c];
        });
        __syncthreads();
    });
}
