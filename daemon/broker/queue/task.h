/*
 * What a device has to do for one request, fully resolved: the steps that its worker runs, the
 * memory that they need, and how to read what they leave there. A piece of work has one task, and
 * a graph has one for each of its steps.
 */
#pragma once

#include "daemon/broker/catalog/loan.h"
#include "daemon/broker/catalog/program.h"
#include "daemon/broker/memory/workspace.h"
#include "daemon/broker/plan/reduce.h"
#include "daemon/broker/plan/testing.h"

/* It says what the task's staging holds. */
typedef enum {
    TASK_PLAIN,
    TASK_LAUNCH,
    TASK_REDUCE,
    TASK_COMPARE,
    TASK_READ,
    TASK_WRITE_VARIABLE,
} TaskKind;

/* Memory that the steps reach. The block outlasts the work; the object only if a graph holds it. */
typedef struct {
    Block *block;
    Object *object; /* a buffer or a loan */
    uint32_t step, argument;
    uint16_t change; /* of the replay that is being planned, from 1 */
    bool written;
} Use;

/* A result. It has no operator if it is of a kernel author's own type. */
typedef struct {
    ReduceResult layout; /* offsets are in the output */
    uint64_t bytes;
} Column;

typedef struct Fan Fan;
typedef struct Task Task;

/*
 * Readies a task from what the earlier stages of its fan have staged, once they have all ended
 * well. If it refuses, the request fails.
 */
typedef bool Gather(Task *task, const Fan *fan, Error *error);

struct Task {
    /* These four keep their storage from one use of the task to the next. */
    Bytes steps;
    Bytes uses;    /* of Use */
    Bytes columns; /* of Column */
    Bytes fixed;   /* of uint32_t: the arguments that a replay cannot change */

    Heap *heap;
    const Device *device;
    WorkspacePool *pool;
    TaskKind kind;
    bool copies;       /* some of the steps are not kernels */
    bool prints;       /* its kernels may call printf */
    uint32_t launches; /* of users' kernels */
    Block *staging;
    Workspace *workspace;
    Gather *gather; /* may be NULL */

    Program *program;
    Kernel *kernel;
    size_t parameters_at; /* in the steps, if it launches anything */
    uint32_t argument;    /* the one being planned */

    View view;     /* what is read or reduced; or of a variable, where its address is an offset */
    Shape shape;   /* of a reduction's columns */
    bool in_place; /* the columns go to a buffer */
    const Variable *variable;
    Comparison comparison;

    /* A run of a buffer that the steps overwrite, and so clear of suspicion. */
    Block *rewritten;
    uint64_t rewritten_address, rewritten_size;
};

/* The task must be zeroed or released. */
static inline void task_begin(Task *task, Heap *heap, WorkspacePool *pool) {
    task->heap = heap;
    task->device = heap->device;
    task->pool = pool;
}

/* Lets go of what it holds, but keeps the storage of its queues for its next use. */
void task_release(Task *task);
void task_deinit(Task *task);

/* Refuses it if memory ran out while it was built. */
bool task_check_whole(const Task *task, Error *error);

/* What its queues take of the daemon's memory. */
static inline uint64_t task_footprint(const Task *task) {
    return task->steps.capacity + task->uses.capacity + task->columns.capacity +
           task->fixed.capacity;
}

/* Where kernels run, staging begins with a word in which they can complain. The output follows. */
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

/* What follows a LaunchStep. */
typedef struct {
    const void *parameters;
    const bool *is_address; /* for each of their bytes: whether an address begins there */
    Text tensor_maps;
} LaunchTail;

/* Returns where in the steps its parameters lie. */
size_t task_add_launch(Task *task, LaunchStep *step, LaunchTail tail);
void task_add_builtin(Task *task, const BuiltinLaunch *launch);
/* The same launch of the task's own kernel, which takes an expression's operands too. */
void task_add_fused(Task *task, const BuiltinLaunch *launch, const Operands *operands);
void task_add_zeroing(Task *task, uint64_t address, uint64_t size);
bool task_add_copy(Task *task, const View *to, const View *from, Error *error);

/* Call it once the steps have run. False if they complained. */
bool task_conclude(Task *task, Error *error);

/* Whether its reply has any keys. */
bool task_has_results(const Task *task);

/* The bytes of data and results in its reply, and at most those of all of it. */
uint64_t task_data_bytes(const Task *task);
uint64_t task_reply_bytes(const Task *task);

void task_pack(const Task *task, Container *reply);
