/* The driver's JIT. Linking PTX ahead of its load keeps the compiler out of the launches' way. */
#pragma once

#include "daemon/worker/chores.h"
#include "daemon/worker/driver.h"

enum {
    JIT_LOG_SIZE = 16 << 10
};

typedef struct {
    CUjit_option names[2];
    void *values[2];
    char log[JIT_LOG_SIZE];
} JitOptions;

void jit_options_init(JitOptions *options);

/* Like driver_check, but blames the image, and leaves the JIT's log as the job's answer. */
bool jit_check(CUresult result, const JitOptions *options, const char *doing, Job *job);

ChoreFunction compile_ptx;
