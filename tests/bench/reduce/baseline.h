/* CUB in this process, on device 0. Any CUDA error ends the program with a message. */
#pragma once

#include <stddef.h>

#include "tests/bench/reduce/workload.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Baseline Baseline;

const char *baseline_version(void);

/* Generates the input and sets aside all the memory, so that no call below allocates any. */
Baseline *baseline_new(const Workload *workload, size_t element_size);
void baseline_free(Baseline *baseline);

/* Queues `count` runs at once, and gives the GPU time of each. */
void baseline_time(Baseline *baseline, uint64_t *nanoseconds, size_t count);

/* Runs, copies back the first `size` bytes of results, laid out as Gantry's are, and waits. */
const void *baseline_answer(Baseline *baseline, size_t size);

#ifdef __cplusplus
}
#endif
