/* write, read, copy and fill. Data in a message goes by way of staging memory. */
#include <inttypes.h>

#include "daemon/broker/methods/resolve.h"
#include "daemon/broker/plan/move.h"

#define IN_PIECES "go in pieces, or by a host buffer"

static void default_count(Place *place, uint64_t count) {
    if (!place->spec.has_count)
        place->spec.count = (int64_t)count;
    place->spec.has_count = true;
}

static bool cut_destination(Request *request, Task *task, const Place *place, View *view) {
    if (!place_cut(request, task, place, ACCESS_WRITE, view))
        return false;
    if (place->buffer && view->stride == 1) {
        task->rewritten = place->buffer->block;
        task->rewritten_address = view->address;
        task->rewritten_size = view->count * dtype_size(view->dtype);
    }
    return true;
}

/* Stages room for the task's view, and adds the step that moves it in or out. */
static bool add_transfer(Request *request, Task *task, const Place *place, bool writing) {
    const View *view = &task->view;
    uint64_t size = view->count * dtype_size(view->dtype);
    if (size == 0)
        return true;
    if (!task_stage(task, size, &request->setback))
        return false;
    View staged = {task_output_address(task), view->count, 1, view->dtype};
    if (place->buffer)
        return task_add_copy(task, writing ? view : &staged, writing ? &staged : view,
                             request->error);

    task->instance = instance_ref(place->instance);
    task->variable = place->variable;
    VariableStep step = {.module = place->instance->id,
                         .variable =
                             (uint64_t)(place->variable - place->instance->image->variables),
                         .offset = view->address,
                         .staging = staged.address,
                         .size = size};
    task_add_transfer(task, writing ? STEP_WRITE_VARIABLE : STEP_READ_VARIABLE, &step, sizeof step);
    return !writing || instance_open_journal(place->instance, request->error);
}

bool method_write(Request *request, Work *work) {
    Task *task = &work->task;
    Text data = value_text(request->fields.data);
    Place place;
    if (!check_data_size(request, data.length, 1, IN_PIECES) ||
        !place_find(request, task, request->fields.to, &place))
        return false;
    size_t element_size = dtype_size(place.dtype);
    default_count(&place, data.length / element_size);
    if (!cut_destination(request, task, &place, &task->view))
        return false;
    if (task->view.count * element_size != data.length)
        return refuse(request->error, INVALID,
                      "data has %zu bytes, and %" PRIu64 " elements of %s take %" PRIu64,
                      data.length, task->view.count, dtype_name(place.dtype),
                      task->view.count * element_size);

    task->kind = place.buffer ? TASK_PLAIN : TASK_WRITE_VARIABLE;
    if (!add_transfer(request, task, &place, true))
        return false;
    if (data.length)
        memcpy(task_output(task), data.data, data.length);
    return true;
}

bool method_read(Request *request, Work *work) {
    Task *task = &work->task;
    Place place;
    task->kind = TASK_READ;
    return place_find(request, task, request->fields.from, &place) &&
           place_cut(request, task, &place, ACCESS_READ, &task->view) &&
           check_data_size(request, task->view.count, dtype_size(place.dtype), IN_PIECES) &&
           add_transfer(request, task, &place, false);
}

static bool find_destination(Request *request, Task *task, Value value, Place *place) {
    return place_find(request, task, value, place) &&
           (place->buffer || refuse_variable(request->error));
}

bool method_copy(Request *request, const Fields *fields, Task *task) {
    View from, to;
    Place place;
    if (!resolve_view(request, task, fields->from, ACCESS_READ, &from, NULL) ||
        !find_destination(request, task, fields->to, &place))
        return false;
    if (place.dtype == from.dtype)
        default_count(&place, from.count);
    return cut_destination(request, task, &place, &to) &&
           task_add_copy(task, &to, &from, request->error);
}

bool method_fill(Request *request, const Fields *fields, Task *task) {
    Place place;
    View to;
    uint64_t element;
    if (!find_destination(request, task, fields->to, &place) ||
        !cut_destination(request, task, &place, &to) ||
        !field_element(fields->value, to.dtype, &element, request->error))
        return false;
    BuiltinLaunch launch;
    move_plan_fill(&to, element, &launch);
    if (to.count)
        task_add_builtin(task, &launch);
    return true;
}
