#include <inttypes.h>

#include "daemon/broker/methods/arguments.h"
#include "daemon/broker/methods/publish.h"
#include "daemon/broker/methods/resolve.h"

static void unref_graph(Graph **graph) {
    object_unref(*graph);
}

static bool check_count(Value list, const char *what, Error *error) {
    return field_length(list) <= MAX_GRAPH_STEPS ||
           refuse(error, LIMIT, "%zu %s are over the limit of %d", field_length(list), what,
                  MAX_GRAPH_STEPS);
}

bool method_graph(Request *request) {
    Value steps = request->fields.steps;
    Context *context = resolve_context(request, request->fields.device);
    if (!context || !check_count(steps, "steps", request->error))
        return false;
    /* Not a draft: each attempt plans it afresh, so all its names resolve at one moment. */
    CLEANUP(unref_graph) Graph *graph = graph_new(context, field_length(steps), request->error);
    if (!graph)
        return false;
    for (size_t i = 0; i < graph->step_count; i++)
        if (!request_plan_step(request, field_item(steps, i), &graph->steps[i].task)) {
            error_prefix(request->error, "step %zu: ", i);
            return false;
        }
    return graph_record(graph, request->error) && publish(request, graph, NULL, false);
}

static const GraphStep *find_launch(const Graph *graph, uint64_t index, uint64_t argument,
                                    Error *error) {
    const Task *task = index < graph->step_count ? &graph->steps[index].task : NULL;
    if (!task || task->kind != TASK_LAUNCH) {
        error_set(error, GANTRY_E_INVALID, "the graph has no launch at step %" PRIu64, index);
        return NULL;
    }
    if (argument >= task->kernel->facts->parameter_count) {
        error_set(error, GANTRY_E_INVALID, "%s has no parameter %" PRIu64 "; they count from 0",
                  task->kernel->name, argument);
        return NULL;
    }
    bytes_for_each (const uint32_t, fixed, &task->fixed)
        if (*fixed == argument) {
            error_set(error, GANTRY_E_INVALID,
                      "parameter %" PRIu64 " of %s is a reducer, hierarchy or tensor map, which a "
                      "replay cannot set",
                      argument, task->kernel->name);
            return NULL;
        }
    return &graph->steps[index];
}

static bool apply_change(Request *request, Work *work, Value change) {
    static const FieldRule form[] =
        FORM(NEEDS(step, UNSIGNED), NEEDS(arg, UNSIGNED), TAKES(value, ANY));
    Fields fields;
    if (!fields_decode(change, form, "a change", &fields, request->error))
        return false;
    const GraphStep *step =
        find_launch(work->graph, fields.step->via.u64, fields.arg->via.u64, request->error);
    if (!step)
        return false;

    uint32_t index = (uint32_t)fields.arg->via.u64;
    Bytes *uses = &work->task.uses;
    Arguments arguments;
    arguments_init(&arguments, request, &work->task, step->task.kernel, NULL);
    if (!arguments_set(&arguments, index, fields.value) ||
        !(!uses->failed || refuse_no_memory(request->error)) ||
        !recording_set_uses(work->recording, (uint32_t)fields.step->via.u64, index, uses,
                            request->error))
        return false;
    bytes_truncate(uses, 0);

    ParameterFacts parameter = step->task.kernel->parameters[index];
    if (step->task.parameters_at)
        memcpy(bytes_data(&work->recording->steps) + step->steps_at + step->task.parameters_at +
                   parameter.offset,
               arguments.parameters + parameter.offset, parameter.size);
    return true;
}

static bool choose_recording(Request *request, Work *work) {
    Value changes = request->fields.set;
    Graph *graph = work->graph;
    if (!check_count(changes, "changes", request->error))
        return false;
    work->recording = field_length(changes) ? recording_copy(graph, graph->latest, request->error)
                                            : recording_ref(graph->latest);
    for (size_t i = 0; work->recording && i < field_length(changes); i++)
        if (!apply_change(request, work, field_item(changes, i))) {
            error_prefix(request->error, "change %zu: ", i);
            return false;
        }
    return work->recording;
}

bool method_replay(Request *request, Work *work) {
    Graph *graph = resolve_object(request, request->fields.graph, &graph_class);
    if (!graph || !check_device(&work->task, graph->context, "the graph", request->error))
        return false;
    work->kind = KIND_REPLAY;
    work->graph = object_ref(graph);
    work->flags = graph->prints ? WORK_PRINTS : 0;
    if (!choose_recording(request, work))
        return false;
    bytes_for_each (const Use, use, &work->recording->uses)
        if (!use->buffer->block)
            return refuse(request->error, DENIED,
                          "step %" PRIu32 " uses %s, which is no longer shared with this domain",
                          use->step, buffer_label(use->buffer));

    RECORD_APPEND(&work->task.steps, STEP_GRAPH, &(GraphRecord){.graph = graph->id});
    if (task_is_broken(&work->task))
        return refuse_no_memory(request->error);
    recording_unref(&graph->latest);
    graph->latest = recording_ref(work->recording);
    return true;
}
