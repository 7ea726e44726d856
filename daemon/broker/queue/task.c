#include "daemon/broker/queue/task.h"

#include "daemon/broker/base/reply.h"
#include "daemon/broker/plan/launch.h"
#include "daemon/broker/plan/move.h"

void task_release(Task *task) {
    if (task->staging)
        block_return(task->staging);
    workspace_unref(&task->workspace);
    if (task->kind == TASK_WRITE_VARIABLE && task->program)
        task->program->unfinished_writes--;
    program_unref(&task->program);
    bytes_truncate(&task->steps, 0);
    bytes_truncate(&task->uses, 0);
    bytes_truncate(&task->columns, 0);
    bytes_truncate(&task->fixed, 0);
    memset(&task->heap, 0, sizeof *task - offsetof(Task, heap));
}

void task_deinit(Task *task) {
    task_release(task);
    bytes_deinit(&task->steps);
    bytes_deinit(&task->uses);
    bytes_deinit(&task->columns);
    bytes_deinit(&task->fixed);
}

bool task_check_whole(const Task *task, Error *error) {
    if (task->steps.failed | task->uses.failed | task->columns.failed | task->fixed.failed)
        return refuse_no_memory(error);
    return true;
}

bool task_stage(Task *task, uint64_t output_bytes, Setback *setback) {
    size_t status_bytes = task_status_bytes(task);
    task->staging = heap_take(task->heap, POOL_STAGING, status_bytes + output_bytes, setback);
    if (!task->staging)
        return false;
    memset(block_data(task->staging), 0, status_bytes);
    return true;
}

/* Steps */

void task_add_transfer(Task *task, RecordType type, void *step, size_t size) {
    task->copies = true;
    record_end(&task->steps, record_begin(&task->steps, type, step, size));
}

size_t task_add_launch(Task *task, LaunchStep *step, LaunchTail tail) {
    Bytes *out = &task->steps;
    size_t start = RECORD_BEGIN(out, STEP_LAUNCH, step);
    bytes_append(out, tail.parameters, step->parameter_bytes);
    record_pad(out, start);
    if (task->device->facts.moves_host_memory) {
        bytes_append(out, tail.is_address, step->parameter_bytes);
        record_pad(out, start);
    }
    bytes_append(out, tail.tensor_maps.data, tail.tensor_maps.length);
    record_end(out, start);
    return start + sizeof *step;
}

/* Those that may be in host memory; scratch never is. */
static void flag_addresses(Builtin kernel, bool *is_address) {
    switch (kernel) {
    case BUILTIN_COPY:
        is_address[offsetof(CopyParams, to.address)] = true;
        is_address[offsetof(CopyParams, from.address)] = true;
        break;
    case BUILTIN_FILL:
        is_address[offsetof(FillParams, to.address)] = true;
        break;
    case BUILTIN_RANDOM:
        is_address[offsetof(RandomParams, to.address)] = true;
        break;
    case BUILTIN_COMPARE:
        is_address[offsetof(CompareParams, a.view.address)] = true;
        is_address[offsetof(CompareParams, b.view.address)] = true;
        is_address[offsetof(CompareParams, results)] = true;
        break;
    default:
        is_address[offsetof(ReduceParams, source.address)] = true;
        is_address[offsetof(ReduceParams, segments.offsets.address)] = true;
        is_address[offsetof(ReduceParams, values)] = true;
        is_address[offsetof(ReduceParams, indices)] = true;
        is_address[offsetof(ReduceParams, status)] = true;
        for (size_t k = 0; k < STATISTICS; k++)
            is_address[offsetof(ReduceParams, statistics[k])] = true;
    }
}

static LaunchStep step_of(const BuiltinLaunch *launch) {
    return (LaunchStep){
        .module = BUILTIN_MODULE,
        .kernel = launch->kernel,
        .parameter_bytes = launch->params_size,
        .shape = {.grid = {launch->grid, 1, 1},
                  .block = {launch->block, 1, 1},
                  .cluster = launch->cluster > 1 ? (Dim3){launch->cluster, 1, 1} : (Dim3){0},
                  .shared = launch->shared_bytes},
    };
}

void task_add_builtin(Task *task, const BuiltinLaunch *launch) {
    LaunchStep step = step_of(launch);
    bool is_address[sizeof launch->params] = {0};
    flag_addresses(launch->kernel, is_address);
    task_add_launch(task, &step, (LaunchTail){&launch->params, is_address, {0}});
}

void task_add_fused(Task *task, const BuiltinLaunch *launch, const Operands *operands) {
    FusedParams params = {launch->params.reduce, *operands};
    LaunchStep step = step_of(launch);
    step.module = task->program->id;
    step.kernel = task->kernel->index;
    step.parameter_bytes = sizeof params;
    task->launches++;
    bool is_address[sizeof params] = {0};
    flag_addresses(launch->kernel, is_address);
    /* A scalar has no count, and its bits are no address. */
    for (size_t k = 0; k < MAX_OPERANDS; k++)
        is_address[offsetof(FusedParams, operands.items[k].address)] = operands->items[k].count > 0;
    task_add_launch(task, &step, (LaunchTail){&params, is_address, {0}});
}

void task_add_zeroing(Task *task, uint64_t address, uint64_t size) {
    if (size)
        task_add_transfer(task, STEP_ZERO, &(CopyStep){.to = address, .size = size},
                          sizeof(CopyStep));
}

bool task_add_copy(Task *task, const View *to, const View *from, Error *error) {
    BuiltinLaunch launch;
    if (!move_plan_copy(to, from, &launch, error))
        return false;
    if (to->count == 0)
        return true;

    /* The driver would block the worker for a copy from host to host, so a kernel does that. */
    bool is_dense = to->stride == 1 && from->stride == 1;
    bool on_host = to->address >= HOST_ARENA && from->address >= HOST_ARENA;
    CopyStep step = {
        .to = to->address, .from = from->address, .size = to->count * dtype_size(to->dtype)};
    if (is_dense && !on_host)
        task_add_transfer(task, STEP_COPY, &step, sizeof step);
    else
        task_add_builtin(task, &launch);
    return true;
}

/* After the steps have run */

static Text staged_view(const Task *task) {
    size_t size = task->view.count * dtype_size(task->view.dtype);
    return (Text){size ? task_output(task) : NULL, size};
}

static bool check_status(Task *task, Error *error) {
    uint64_t *word = block_data(task->staging);
    uint64_t status = *word;
    if (status == 0)
        return true;
    /* A graph runs its tasks again. */
    *word = 0;
    if (task->kind == TASK_REDUCE)
        return reduce_check_status(status, task->view.count, error);
    return launch_check_status(status, error);
}

bool task_conclude(Task *task, Error *error) {
    Object *overwritten = task->rewritten ? task->rewritten->owner : NULL;
    if (overwritten)
        buffer_note_rewrite(storage_of(overwritten).buffer, task->rewritten_address,
                            task->rewritten_size);
    if (!task->staging)
        return true;
    if (task->kind == TASK_WRITE_VARIABLE)
        values_write(&task->program->values, task->heap->tenant, task->variable, task->view.address,
                     staged_view(task));
    return task_status_bytes(task) ? check_status(task, error) : true;
}

/* The reply */

static uint64_t indices_bytes(const Column *column) {
    const ReduceResult *layout = &column->layout;
    return layout->has_indices ? column->bytes / dtype_size(layout->dtype) * sizeof(int64_t) : 0;
}

uint64_t task_data_bytes(const Task *task) {
    if (task->kind == TASK_READ)
        return task->view.count * dtype_size(task->view.dtype);
    if (task->in_place)
        return 0;
    uint64_t bytes = 0;
    bytes_for_each (const Column, column, &task->columns)
        bytes += column->bytes + indices_bytes(column);
    return bytes;
}

bool task_has_results(const Task *task) {
    if (task->kind == TASK_READ || task->kind == TASK_COMPARE || task->kind == TASK_REDUCE)
        return true;
    return bytes_length(&task->columns) > 0;
}

uint64_t task_reply_bytes(const Task *task) {
    /* Generous for the keys and the numbers of a map. */
    enum {
        EMPTY_MAP = 4,
        SMALL_MAP = 128
    };
    if (task->kind == TASK_COMPARE)
        return 2 * (uint64_t)SMALL_MAP;
    if (!task_has_results(task))
        return EMPTY_MAP;
    size_t maps = 1 + bytes_length(&task->columns) / sizeof(Column);
    return maps * SMALL_MAP + task_data_bytes(task);
}

static uint64_t element_at(const char *place, gantry_dtype dtype) {
    uint64_t bits = 0;
    memcpy(&bits, place, dtype_size(dtype));
    return bits;
}

static void pack_values(const Task *task, const Column *column, Container *map) {
    const ReduceResult *layout = &column->layout;
    const char *values = task_output(task) + layout->values_offset;
    const char *indices = task_output(task) + layout->indices_offset;
    pack_binary(pack_key(map, "data"), values, column->bytes);
    if (layout->has_indices)
        pack_binary(pack_key(map, "indices"), indices, indices_bytes(column));

    /* A single result is also given as a number. */
    if (!layout->op || layout->state_size || task->shape.rank)
        return;
    pack_element(pack_key(map, "value"), layout->dtype, element_at(values, layout->dtype));
    if (layout->has_indices)
        pack_element(pack_key(map, "index"), GANTRY_I64, element_at(indices, GANTRY_I64));
}

static void pack_column(const Task *task, const Column *column, Container map) {
    const ReduceResult *layout = &column->layout;
    if (layout->op) {
        pack_string(pack_key(&map, "op"), op_name(layout->op));
        pack_string(pack_key(&map, "dtype"), dtype_name(layout->dtype));
    }
    if (!task->in_place) {
        pack_values(task, column, &map);
        return;
    }
    pack_unsigned(pack_key(&map, "offset"), layout->values_offset);
    if (layout->has_indices)
        pack_unsigned(pack_key(&map, "indices_offset"), layout->indices_offset);
}

void task_pack(const Task *task, Container *reply) {
    if (task->kind == TASK_READ) {
        Text data = staged_view(task);
        pack_string(pack_key(reply, "dtype"), dtype_name(task->view.dtype));
        pack_unsigned(pack_key(reply, "count"), task->view.count);
        pack_binary(pack_key(reply, "data"), data.data, data.length);
    }
    if (task->kind == TASK_COMPARE)
        comparison_pack(&task->comparison, (const void *)task_output(task), reply);
    if (task->kind == TASK_REDUCE)
        pack_shape(pack_key(reply, "shape"), &task->shape);
    if (bytes_length(&task->columns)) {
        Container results = pack_array(pack_key(reply, "results"));
        bytes_for_each (const Column, column, &task->columns)
            pack_column(task, column, pack_map(pack_item(&results)));
    }
}
