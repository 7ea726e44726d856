/* Sends a reduction to the daemon, and holds every result against the reference. */
#pragma once

#include "tests/system/reduce/sample.h"

#define REQUEST(...) ((gantry_reduce_options)GANTRY_INIT(gantry_reduce_options, __VA_ARGS__))

/*
 * `from` is a view of the stored sample with all or none of offset, count and stride; by default,
 * the whole. `offsets`, if not NULL, is a stored sample to take as the segments.
 */
void trial(const Sample *sample, gantry_reduce_options request, const Sample *offsets);

/* Gives the request a block, grid and cluster, each of which may be the default. */
void draw_tuning(gantry_reduce_options *request);

/* Stored offsets of `segments` segments, of uneven lengths from `shortest`, within `count`. */
Sample draw_offsets(uint64_t count, uint64_t segments, uint64_t shortest);

/* The first column of the reply. */
const gantry_column *reduced(gantry_reduce_options request);

#define assert_reduce_refused(code, words, ...) \
    assert_refused(gantry_reduce(gpu, &REQUEST(__VA_ARGS__), NULL), code, words)
