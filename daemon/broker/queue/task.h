/*
 * One thing for a device to do, fully resolved: the steps that its worker runs, the memory that
 * they need, and how to read what they leave there. Work has one task, and a graph many.
 */
#pragma once

#include "daemon/broker/catalog/buffer.h"
#include "daemon/broker/catalog/instance.h"
#include "daemon/broker/device/workspace.h"
#include "daemon/broker/plan/reduce.h"

typedef enum {
    TASK_PLAIN,
    TASK_LAUNCH,
    TASK_REDUCE,
    TASK_READ,
    TASK_WRITE_VARIABLE,
} TaskKind;

/* A buffer that the steps reach. Its block outlasts the work; the buffer itself may not. */
typedef struct {
    Block *block;
    Buffer *buffer;
    uint32_t step, argument;
    bool written;
} Use;

/* A result. It has no operator if it is of a kernel author's own type. */
typedef struct {
    ReduceResult layout; /* offsets are in the output */
    uint64_t bytes;
} Column;

typedef struct {
    Context *context;
    WorkspacePool *pool;
    TaskKind kind;
    Bytes steps;
    bool copies;   /* some of the steps are not kernels */
    Bytes uses;    /* of Use */
    Bytes columns; /* of Column */
    Bytes fixed;   /* of uint32_t: the arguments that a replay cannot change */
    Block *staging;
    Workspace *workspace;

    Instance *instance;
    Kernel *kernel;
    size_t parameters_at; /* in the steps; 0 if nothing is launched */
    uint32_t argument;    /* the one being planned */

    View view;     /* what is read or reduced; or of a variable, where its address is an offset */
    Shape shape;   /* of a reduction's columns */
    bool in_place; /* the columns go to a buffer */
    const Variable *variable;

    /* A run of a buffer that the steps overwrite, and so clear of suspicion. */
    Block *rewritten;
    uint64_t rewritten_address, rewritten_size;
} Task;

/* The task must be zeroed or released. */
static inline void task_begin(Task *task, Context *context, WorkspacePool *pool) {
    task->context = context;
    task->pool = pool;
}

/* Lets go of what it holds, but keeps the storage of its queues for its next use. */
void task_release(Task *task);
void task_deinit(Task *task);

/* Whether memory ran out while it was built. */
bool task_is_broken(const Task *task);

/* Where kernels run, staging begins with a word in which they can complain; then comes the output.
 */
static inline size_t task_status_bytes(const Task *task) {
    return task->kind == TASK_LAUNCH || task->kind == TASK_REDUCE ? 16 : 0;
}

bool task_stage(Task *task, uint64_t output_bytes, Setback *setback);

static inline uint64_t task_status_address(const Task *task) {
    return task->staging ? task->staging->address : 0;
}

static inline uint64_t task_output_address(const Task *task) {
    return task->staging->address + task_status_bytes(task);
}

static inline char *task_output(const Task *task) {
    return (char *)block_data(task->staging) + task_status_bytes(task);
}

/* A CopyStep or a VariableStep. */
void task_add_transfer(Task *task, RecordType type, void *step, size_t size);
void task_add_builtin(Task *task, const BuiltinLaunch *launch);
void task_add_zeroing(Task *task, uint64_t address, uint64_t size);
bool task_add_copy(Task *task, const View *to, const View *from, Error *error);

/* Call it once the steps have run. False if they complained. */
bool task_conclude(Task *task, Error *error);

void task_pack(const Task *task, Container *reply);
