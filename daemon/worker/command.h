/*
 * What the broker and a worker say to each other over their channel. Both come from one build, so
 * these are plain structs: each begins with a Record, and may be followed by a tail of more data.
 *
 * Commands go to the worker. A chore is a command that gets an Answer; work is a command made of
 * steps, whose end shows in a Progress report. The broker has checked everything that it sends.
 */
#pragma once

#include <gantry/codes.h>
#include <gantry/options.h>
#include <limits.h>

#include "protocol/bytes.h"
#include "ptx/reduce/builtins.h"

/* What a worker is started with, besides `gantry-worker LIBRARY COMPILER DEVICE SPIN_NS SHARE`. */
enum {
    WORKER_SOCKET = 3,
    WORKER_RING,
    WORKER_MARKERS,
    WORKER_DOORBELL, /* see worker_wire_doorbell */
    WORKER_PROGRAM,
    WORKER_LIBRARY,
    WORKER_COMPILER,
    WORKER_DESCRIPTORS,
};

/* Some of a device's multiprocessors, which are split into equal groups. All zeros is all. */
typedef struct {
    uint32_t group_size;
    uint32_t first, count; /* no count: from the first on, and those that are in no group */
} DeviceShare;

#define SHARE_FORMAT "%u,%u,%u"

enum {
    MAX_GROUPS = 64
};

/* Addresses that no allocator uses, a sanitizer's included. Every worker reserves both ranges. */
#ifdef __SANITIZE_THREAD__
/* ThreadSanitizer lets a program map only a few ranges, and the lowest is the largest that is free.
 */
#define ARENA_SIZE (UINT64_C(1) << 37)
#define DEVICE_ARENA UINT64_C(0x1000000000)
#else
#define ARENA_SIZE (UINT64_C(1) << 42)
#define DEVICE_ARENA UINT64_C(0x200000000000)
#endif
#define HOST_ARENA (DEVICE_ARENA + ARENA_SIZE)

enum {
    /* A slot is a driver stream, lent to one of the broker's streams while that has work. */
    SLOT_COUNT = 128,
    /* The most unfinished work in a slot. */
    SLOT_WINDOW = 64,
    MAX_PRIORITY = 5,
    MAX_PARAMETER_BYTES = 32764,
    /* Its kernels are numbered by Builtin; any other module's, in the order of their symbols. */
    BUILTIN_MODULE = 0,
};

typedef enum {
    CHORE_CREATE,    /* RangeChore; answers with the new memory's descriptor */
    CHORE_IMPORT,    /* RangeChore and that descriptor */
    CHORE_UNMAP,     /* RangeChore */
    CHORE_FILL,      /* RangeChore */
    CHORE_PIN,       /* RangeChore and a memfd */
    CHORE_UNPIN,     /* RangeChore */
    CHORE_COMPILE,   /* ImageChore and a memfd; the module is then there to load or unload */
    CHORE_LOAD,      /* ImageChore and a memfd; answers with KernelFacts and VariableFacts */
    CHORE_UNLOAD,    /* ImageChore */
    CHORE_OCCUPANCY, /* OccupancyChore; answers with an Occupancy */
    CHORE_END,

    COMMAND_WORK,
    COMMAND_DEFINE_GRAPH, /* GraphRecord and steps */
    COMMAND_DROP_GRAPH,   /* GraphRecord */

    STEP_LAUNCH,
    STEP_COPY,
    STEP_ZERO, /* CopyStep without `from` */
    STEP_READ_VARIABLE,
    STEP_WRITE_VARIABLE,
    STEP_WAIT,
    STEP_GRAPH, /* GraphRecord */

    REPORT_READY,
    REPORT_ANSWER,
    REPORT_PROGRESS, /* WorkReport: this and all earlier work in the slot has ended */
    REPORT_TIME,     /* WorkReport, ahead of its progress */
    REPORT_FAILURE,  /* WorkReport and a message, ahead of its progress */
    REPORT_FATAL,    /* LastWords and a message */

    PART_KERNEL,
    PART_VARIABLE,
} RecordType;

enum {
    RECORD_ALIGNMENT = 8
};

typedef struct {
    uint32_t size; /* with the tail, without the padding to RECORD_ALIGNMENT */
    uint32_t type;
} Record;

typedef struct {
    uint32_t x, y, z;
} Dim3;

/* Chores */

typedef struct {
    Record record;
    uint64_t ticket;
    uint32_t descriptors;
} ChoreHeader;

typedef struct {
    ChoreHeader chore;
    uint64_t address, size;
    uint64_t from; /* what to fill it with; 0 for zeros */
    bool read_only;
} RangeChore;

/*
 * A load's tail is a VariableFacts for each variable to look for. A second descriptor, if any, is
 * the module's values: what was written to its variables, to be written again. A load compiles
 * the module if that has not been done, and one that fails leaves nothing to unload.
 */
typedef struct {
    ChoreHeader chore;
    uint64_t module;
    uint64_t image_size, values_size;
    bool asserts; /* its kernels may fail an assertion */
} ImageChore;

typedef struct {
    ChoreHeader chore;
    uint64_t module;
    uint32_t kernel;
    uint32_t threads, shared; /* no threads: the worker suggests a number */
    Dim3 cluster;             /* zeros for none */
    uint32_t multiprocessors; /* the worker's, by which the broker files the answer */
} OccupancyChore;

typedef struct {
    uint32_t threads;
    uint32_t blocks_per_multiprocessor;
    uint32_t resident_blocks;
    uint32_t max_cluster;
} Occupancy;

/* The tail is what was asked for; or the message, a NUL and the compiler's log. */
typedef struct {
    Record record;
    uint64_t ticket;
    uint32_t code;
    uint32_t descriptors;
} Answer;

typedef struct {
    Record record;
    uint32_t code;
    uint32_t is_assertion; /* the one fault that MPS keeps to the client that had it */
} LastWords;

typedef struct {
    uint32_t offset, size;
} ParameterFacts;

/* The tail is its ParameterFacts, then its symbol and its demangled name and types, each with a
 * NUL. */
typedef struct {
    Record record;
    uint32_t parameter_count;
    uint32_t max_threads, max_shared, max_cluster;
    uint32_t registers, static_shared, local;
    uint32_t needs_cluster;
    uint32_t constant, ptx_target, binary_target;
    Dim3 cluster; /* zeros unless compiled in */
} KernelFacts;

/* The tail is its symbol, with a NUL; in an answer, its demangled name follows likewise. */
typedef struct {
    Record record;
    uint64_t size; /* 0 if the module has no such variable */
    /* If `written`: the values have its bytes here, and then as many flags for the ones that count.
     */
    uint64_t offset;
    uint32_t written;
    uint64_t address; /* in an answer */
} VariableFacts;

/* Work */

enum {
    /* The slot has a new tenant: forget that an earlier one failed. */
    WORK_FRESH = 1 << 0,
    /* Report its end at once. Other work's may wait for some of the work behind it. */
    WORK_AWAITED = 1 << 1,
    /* The same for the work ahead of it, whose end starts this one's clock. */
    WORK_LIMITED = 1 << 2,
    /* If it fails, skip the slot's later work. */
    WORK_SPOILS = 1 << 3,
    WORK_TIMED = 1 << 4,
    WORK_PRINTS = 1 << 5,
};

/* The tail is its steps. A slot's work is numbered from 1, through all its tenants. */
typedef struct {
    Record record;
    uint64_t sequence;
    uint16_t slot;
    uint16_t priority;
    uint32_t flags;
} WorkCommand;

/*
 * The device writes here the sequence of a slot's work once that has ended. The worker reports it,
 * and a broker that is awake sees it first. Any failure of that work is in the ring by then.
 */
typedef struct {
    _Alignas(64) _Atomic uint64_t ended;
    uint64_t unread; /* for a worker to warm up on */
} Marker;

#define MARKERS_SIZE (SLOT_COUNT * sizeof(Marker))

typedef struct {
    Record record;
    uint64_t sequence;
    uint32_t slot;
    uint32_t code;
    uint64_t nanoseconds;
} WorkReport;

typedef struct {
    Dim3 grid, block;
    Dim3 cluster; /* zeros for none */
    uint32_t shared;
    gantry_cluster_policy policy;
    bool cooperative;
} LaunchShape;

/*
 * The tail is the parameters, padded to RECORD_ALIGNMENT, and then its TensorMaps. On a device that
 * moves host memory there is, between the two and padded likewise, a bool for each byte of the
 * parameters: whether an address begins there.
 */
typedef struct {
    Record record;
    uint64_t module;
    uint32_t kernel;
    uint32_t parameter_bytes;
    LaunchShape shape;
} LaunchStep;

enum {
    TENSOR_MAP_SIZE = 128,
    TENSOR_MAX_RANK = 5,
};

/* Only the driver can encode one. Dimensions are innermost first, and strides in bytes. */
typedef struct {
    uint64_t address;
    uint64_t extents[TENSOR_MAX_RANK], strides[TENSOR_MAX_RANK];
    uint32_t box[TENSOR_MAX_RANK], steps[TENSOR_MAX_RANK];
    uint32_t parameter_offset;
    uint32_t rank;
    gantry_dtype dtype;
    uint32_t swizzle, l2_promotion;
    bool nan_fill;
} TensorMap;

/* At least one end is device memory: the driver would block for a copy from host to host. */
typedef struct {
    Record record;
    uint64_t to, from, size;
} CopyStep;

/* A variable moves when its module is loaded again, so only the worker knows its address. */
typedef struct {
    Record record;
    uint64_t module, variable, offset;
    uint64_t staging, size;
} VariableStep;

typedef struct {
    Record record;
    uint64_t slot, sequence;
} WaitStep;

typedef struct {
    Record record;
    uint64_t graph;
} GraphRecord;

/* Start-up */

enum {
    DEVICE_ATTRIBUTES = 176,
    MULTIPROCESSORS_ATTRIBUTE = 16,
};

typedef struct {
    char name[128];
    uint8_t uuid[16];
    uint64_t memory, granule;
    uint64_t peers; /* a bit for each other device of the driver's whose memory it can reach */
    uint32_t major, minor;
    uint32_t multiprocessors, threads_per_multiprocessor;
    uint32_t max_threads, max_shared;
    Dim3 max_block, max_grid;
    uint32_t clusters, cooperative;
    uint32_t builtin_max_cluster;
    bool is_exclusive; /* only one process at a time can have a context on it */
    bool is_under_mps;
    bool is_share;          /* these are the facts of a part of it */
    bool moves_host_memory; /* kernels reach pinned memory at another address, as under WSL */
    /* By CUdevice_attribute, for clients. What the driver does not know is 0. */
    int32_t attributes[DEVICE_ATTRIBUTES];
} DeviceFacts;

/* The paths of the driver's library and of its PTX compiler; the second may be empty. */
typedef struct {
    char library[PATH_MAX], compiler[PATH_MAX];
} DriverFiles;

typedef struct {
    Record record;
    uint32_t device_count, driver_version;
    DeviceFacts device;
    DriverFiles files;
} Ready;

/* Records in a queue */

/* Appends a record whose tail is whatever is appended until record_end. */
static inline size_t record_begin(Bytes *out, RecordType type, void *head, size_t size) {
    size_t start = bytes_length(out);
    ((Record *)head)->type = type;
    bytes_append(out, head, size);
    return start;
}

static inline void record_pad(Bytes *out, size_t start) {
    static const char zeros[RECORD_ALIGNMENT];
    bytes_append(out, zeros, (start - bytes_length(out)) % RECORD_ALIGNMENT);
}

static inline void record_end(Bytes *out, size_t start) {
    uint32_t size = (uint32_t)(bytes_length(out) - start);
    if (!out->failed)
        memcpy(bytes_data(out) + start, &size, sizeof size);
    record_pad(out, start);
}

#define RECORD_BEGIN(out, type, head) record_begin(out, type, head, sizeof *(head))
#define RECORD_APPEND(out, type, head) record_end(out, RECORD_BEGIN(out, type, head))

/* What follows a record's struct, which it must be large enough to hold. */
#define RECORD_TAIL(head) \
    ((Text){(const char *)((head) + 1), ((const Record *)(head))->size - sizeof *(head)})

static inline size_t record_stride(const Record *record) {
    return round_up(MAX(record->size, sizeof *record), RECORD_ALIGNMENT);
}

/* Takes the first record off `records`, or returns NULL if there is no whole one. */
static inline const Record *record_next(Text *records) {
    const Record *record = (const void *)records->data;
    if (!record || records->length < sizeof *record || records->length < record_stride(record))
        return NULL;
    records->data += record_stride(record);
    records->length -= record_stride(record);
    return record;
}
