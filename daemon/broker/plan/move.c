#include "daemon/broker/plan/move.h"

#include <inttypes.h>

enum {
    MOVE_BLOCK = 256,
    /* Enough to fill any device several times; the kernels stride over what is left. */
    MOVE_MAX_GRID = 8192,
};

static void shape_launch(BuiltinLaunch *launch, Builtin kernel, uint64_t count, size_t size) {
    uint64_t blocks = divide_up(count, MOVE_BLOCK * PACKET_DEPTH);
    launch->kernel = kernel;
    launch->grid = (uint32_t)MAX(MIN(blocks, MOVE_MAX_GRID), 1);
    launch->block = MOVE_BLOCK;
    launch->cluster = 1;
    launch->shared_bytes = 0;
    launch->params_size = (uint32_t)size;
}

bool move_plan_copy(const View *to, const View *from, BuiltinLaunch *launch, Error *error) {
    if (to->dtype != from->dtype)
        return refuse(error, INVALID,
                      "cannot copy %s to %s: a copy does not convert; view both as one dtype",
                      dtype_name(from->dtype), dtype_name(to->dtype));
    if (to->count != from->count)
        return refuse(error, INVALID,
                      "cannot copy %" PRIu64 " elements to a view of %" PRIu64
                      "; give both one count",
                      from->count, to->count);
    if (views_overlap(to, from))
        return refuse(error, INVALID,
                      "the source and the destination overlap; copy by way of another buffer");
    shape_launch(launch, BUILTIN_COPY, to->count, sizeof(CopyParams));
    launch->params.copy =
        (CopyParams){view_argument(to), view_argument(from), (uint32_t)dtype_size(to->dtype)};
    return true;
}

void move_plan_fill(const View *to, uint64_t element, BuiltinLaunch *launch) {
    size_t size = dtype_size(to->dtype);
    uint64_t mask = UINT64_MAX >> (64 - 8 * size);
    /* Order does not matter to a fill, and only a rising view is filled by whole packets. */
    View rising = *to;
    if (to->stride < 0) {
        rising.address = view_slice(to, to->count - 1, 1).address;
        rising.stride = -to->stride;
    }
    shape_launch(launch, BUILTIN_FILL, to->count, sizeof(FillParams));
    launch->params.fill = (FillParams){view_argument(&rising),
                                       (element & mask) * (UINT64_MAX / mask), (uint32_t)size};
}
