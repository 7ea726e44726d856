/* Streams, and the operations that they queue and that graphs keep. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "daemon/cpu/driver/driver.h"
#include "daemon/cpu/machine/memory.h"

typedef struct Operation Operation;

struct Operation {
    void (*run)(Operation *operation);
    STAILQ_ENTRY(Operation) queued;
    uint64_t to, from, value;
    size_t size;
    CUevent event;
    CUmodule module; /* only a launch has one, and `size` bytes of parameters */
    Launch launch;
    _Alignas(16) uint8_t parameters[];
};

typedef STAILQ_HEAD(Operations, Operation) Operations;

struct CUstream_st {
    Operations queue; /* the first is running */
    pthread_cond_t woken;
    bool has_thread;
    CUgraph capture; /* where operations go instead, unless it is NULL */
};

/* A graph is a sequence, since it is captured from one stream or has one node. */
struct CUgraph_st {
    Operations operations;
};

/* Appends a copy. False for want of memory. */
bool operations_add(Operations *operations, const Operation *operation, const void *parameters);
void operations_clear(Operations *operations);

/* Checks a launch, and makes the operation that would run it. */
CUresult launch_prepare(const CUlaunchConfig *config, CUfunction kernel, void **arguments,
                        void **extra, Operation *operation, const void **parameters);

/* Queues a copy. */
CUresult stream_submit(CUstream stream, const Operation *operation, const void *parameters);
