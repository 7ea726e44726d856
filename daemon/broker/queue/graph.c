#include "daemon/broker/queue/graph.h"

#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"

enum {
    BYTES_AN_OBJECT = 512
};

/* Recordings */

static bool hold(Recording *recording, Use use, Error *error) {
    bytes_append(&recording->uses, &use, sizeof use);
    if (recording->uses.failed)
        return refuse_no_memory(error);
    object_ref(use.buffer);
    return true;
}

Recording *recording_copy(const Graph *graph, const Recording *original, Error *error) {
    Recording *copy = malloc(sizeof *copy);
    if (copy) {
        *copy = (Recording){.references = 1, .id = broker_new_id(graph->object.domain->broker)};
        bytes_append(&copy->steps, bytes_data(&original->steps), bytes_length(&original->steps));
        bytes_for_each (const Use, use, &original->uses)
            hold(copy, *use, error);
        if (!copy->steps.failed && !copy->uses.failed)
            return copy;
    }
    recording_unref(&copy);
    (void)refuse_no_memory(error);
    return NULL;
}

Recording *recording_ref(Recording *recording) {
    recording->references++;
    return recording;
}

void recording_unref(Recording **reference) {
    Recording *recording = *reference;
    *reference = NULL;
    if (!recording || --recording->references)
        return;
    bytes_for_each (const Use, use, &recording->uses)
        object_unref(use->buffer);
    bytes_deinit(&recording->steps);
    bytes_deinit(&recording->uses);
    free(recording);
}

bool recording_set_uses(Recording *recording, uint32_t step, uint32_t argument, const Bytes *uses,
                        Error *error) {
    size_t old_count = bytes_length(&recording->uses) / sizeof(Use);
    bytes_for_each (const Use, use, uses)
        if (!hold(recording, (Use){use->block, use->buffer, step, argument, use->written}, error))
            return false;

    Use *first = (Use *)bytes_data(&recording->uses);
    size_t kept = 0;
    bytes_for_each (const Use, use, &recording->uses)
        if ((size_t)(use - first) < old_count && use->step == step && use->argument == argument)
            object_unref(use->buffer);
        else
            first[kept++] = *use;
    bytes_truncate(&recording->uses, kept * sizeof(Use));
    return true;
}

/* Graphs */

Graph *graph_new(Context *context, size_t step_count, Error *error) {
    Graph *graph = object_new(context->domain, &graph_class, error);
    if (!graph)
        return NULL;
    graph->context = context;
    graph->id = broker_new_id(context->domain->broker);
    list_init(&graph->waiters);
    if (!(graph->steps = calloc(step_count + 1, sizeof *graph->steps))) {
        object_unref(graph);
        (void)refuse_no_memory(error);
        return NULL;
    }
    graph->step_count = step_count;
    for (size_t i = 0; i < step_count; i++)
        task_begin(&graph->steps[i].task, context, &graph->pool);
    return graph;
}

static void graph_deinit(Object *object) {
    Graph *graph = (Graph *)object;
    Context *context = graph->context;
    if (graph->defined_in == context->generation) {
        RECORD_APPEND(process_commands(context->worker), COMMAND_DROP_GRAPH,
                      &(GraphRecord){.graph = graph->id});
        context_touch(context);
    }
    for (size_t i = 0; i < graph->step_count; i++)
        task_deinit(&graph->steps[i].task);
    free(graph->steps);
    workspace_pool_deinit(&graph->pool);
    recording_unref(&graph->latest);
    object->domain->account->objects -= graph->weight;
}

const ObjectClass graph_class = {"graph", sizeof(Graph), .deinit = graph_deinit};

/* Otherwise a few thousand graphs could take all of the broker's memory. */
static bool weigh(Graph *graph, Error *error) {
    Domain *domain = graph->object.domain;
    uint64_t limit = domain->broker->config.max_objects;
    uint64_t weight = (graph->step_count * sizeof(GraphStep) + bytes_length(&graph->latest->steps) +
                       bytes_length(&graph->latest->uses)) /
                      BYTES_AN_OBJECT;
    if (!meter_has_room(domain->account->objects, weight, limit))
        return refuse(error, LIMIT,
                      "this graph counts as %" PRIu64 " objects, which takes %s past the "
                      "max_objects limit of %" PRIu64 "; release some",
                      weight, domain->account->name, limit);
    domain->account->objects += graph->weight = weight;
    return true;
}

bool graph_record(Graph *graph, Error *error) {
    Recording *recording = graph->latest = recording_copy(graph, &(Recording){0}, error);
    for (uint32_t i = 0; recording && i < graph->step_count; i++) {
        Task *task = &graph->steps[i].task;
        graph->steps[i].steps_at = bytes_length(&recording->steps);
        bytes_append(&recording->steps, bytes_data(&task->steps), bytes_length(&task->steps));
        if (task_is_broken(task) || recording->steps.failed)
            return refuse_no_memory(error);
        bytes_for_each (Use, use, &task->uses) {
            use->step = i;
            if (!hold(recording, *use, error))
                return false;
        }
        bytes_deinit(&task->steps);
        bytes_deinit(&task->uses);
        graph->launch_count += task->kind == TASK_LAUNCH;
        graph->prints |= task->instance && task->instance->image->facts.prints;
        graph->staged |= task->staging != NULL;
    }
    return recording && weigh(graph, error);
}

/* Replays */

bool graph_ready(Graph *graph, const Stream *stream, Setback *setback) {
    /* Replays share their scratch, and must not overwrite results that have yet to be read. */
    if (graph->in_flight && (graph->staged || graph->replaying_on != stream))
        return wait_for(setback, &graph->waiters);
    if (graph->defined_in == graph->context->generation)
        return true;
    for (size_t i = 0; i < graph->step_count; i++) {
        Instance *instance = graph->steps[i].task.instance;
        if (instance && !instance_ready(instance, setback))
            return false;
    }
    return true;
}

void graph_begin_replay(Graph *graph, const Recording *recording, const Stream *stream,
                        Bytes *out) {
    graph->in_flight++;
    graph->replaying_on = stream;
    if (graph->defined_in == graph->context->generation &&
        graph->defined_recording == recording->id)
        return;
    graph->defined_in = graph->context->generation;
    graph->defined_recording = recording->id;
    size_t start = RECORD_BEGIN(out, COMMAND_DEFINE_GRAPH, &(GraphRecord){.graph = graph->id});
    bytes_append(out, bytes_data(&recording->steps), bytes_length(&recording->steps));
    record_end(out, start);
}

void graph_end_replay(Graph *graph) {
    if (--graph->in_flight == 0)
        waiters_wake(&graph->waiters, NULL);
}

bool graph_conclude(Graph *graph, Error *error) {
    bool good = true;
    /* Backwards, so that the complaint which is left is the earliest. */
    for (size_t i = graph->staged ? graph->step_count : 0; i--;)
        if (!task_conclude(&graph->steps[i].task, error)) {
            error_prefix(error, "step %zu: ", i);
            good = false;
        }
    return good;
}

void graph_pack(const Graph *graph, Container *reply) {
    Container steps = pack_array(pack_key(reply, "steps"));
    for (size_t i = 0; i < graph->step_count; i++) {
        Container step = pack_map(pack_item(&steps));
        task_pack(&graph->steps[i].task, &step);
    }
}
