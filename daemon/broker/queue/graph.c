#include "daemon/broker/queue/graph.h"

#include <inttypes.h>

enum {
    BYTES_AN_OBJECT = 512
};

/* Building */

static bool is_built(const Graph *graph) {
    return graph->defined_in == graph->seat->generation;
}

/* Builds it, or updates what has been built. */
static void define(Graph *graph, const Script *script) {
    if (is_built(graph) && graph->defined_script == script->id)
        return;
    graph->defined_in = graph->seat->generation;
    graph->defined_script = script->id;
    Bytes *out = worker_commands(graph->seat->worker);
    size_t start = RECORD_BEGIN(out, COMMAND_DEFINE_GRAPH, &(GraphRecord){.graph = graph->id});
    bytes_append(out, bytes_data(&script->steps), bytes_length(&script->steps));
    record_end(out, start);
}

static void on_idle(Waiter *builder, Failure *failure) {
    (void)failure;
    Graph *graph = CONTAINER_OF(builder, Graph, builder);
    /* The work may have ended because the worker did. */
    if (graph->seat->worker)
        define(graph, graph->latest);
}

static void build_when_idle(Graph *graph) {
    list_append(&graph->seat->chores.idle, &graph->builder.node);
}

/* Drafts */

static uint64_t blank_footprint(const Graph *graph) {
    return sizeof *graph + graph->step_count * sizeof(GraphStep);
}

static bool make_steps(Graph *graph, size_t count, Error *error) {
    if (!object_grow(&graph->object, count * sizeof(GraphStep), error))
        return false;
    graph->steps = allocate((count + 1) * sizeof(GraphStep), error);
    if (!graph->steps)
        return false;
    graph->step_count = count;
    return true;
}

Graph *graph_new(Catalog *catalog, Heap *heap, size_t step_count, Error *error) {
    Graph *graph = object_new(catalog, &graph_class, heap->device, error);
    if (!graph)
        return NULL;
    graph->heap = heap;
    graph->seat = heap->seat;
    graph->id = seat_new_id(heap->seat);
    graph->builder.wake = on_idle;
    list_init(&graph->waiters);
    if (!make_steps(graph, step_count, error)) {
        object_unref(graph);
        return NULL;
    }
    return graph;
}

Task *graph_next_task(Graph *graph) {
    Task *task = &graph->steps[graph->planned].task;
    task_release(task);
    task_begin(task, graph->heap, &graph->pool);
    return task;
}

bool graph_keep_task(Graph *graph, Error *error) {
    const Task *task = &graph->steps[graph->planned].task;
    if (!task_check_whole(task, error))
        return false;
    graph->planned++;
    return object_grow(&graph->object, task_footprint(task), error);
}

void graph_restart(Graph *graph) {
    for (size_t i = 0; i < graph->step_count; i++)
        task_deinit(&graph->steps[i].task);
    graph->planned = 0;
    charge_resize(&graph->object.charge, blank_footprint(graph));
}

static void graph_deinit(Object *object) {
    Graph *graph = (Graph *)object;
    Seat *seat = graph->seat;
    list_remove(&graph->builder.node);
    if (is_built(graph)) {
        RECORD_APPEND(worker_commands(seat->worker), COMMAND_DROP_GRAPH,
                      &(GraphRecord){.graph = graph->id});
        seat_touch(seat);
    }
    graph_restart(graph);
    free(graph->steps);
    workspace_pool_deinit(&graph->pool);
    script_unref(&graph->latest);
    Account *account = seat->tenant->account;
    account->objects -= graph->weight;
}

const ObjectClass graph_class = {"graph", sizeof(Graph), .deinit = graph_deinit};

/* Finishing */

/* The script takes over the task's steps and uses. The task keeps what its results need. */
static void add_to_script(Graph *graph, uint32_t index) {
    GraphStep *step = &graph->steps[index];
    Task *task = &step->task;
    step->steps_at = bytes_length(&graph->latest->steps);
    script_add_steps(graph->latest, &task->steps);
    bytes_for_each (Use, use, &task->uses) {
        use->step = index;
        script_add_use(graph->latest, use);
    }
    bytes_deinit(&task->steps);
    bytes_deinit(&task->uses);
}

static void add_to_totals(Graph *graph, GraphStep *step) {
    const Task *task = &step->task;
    const Kernel *kernel = task->kernel;
    /* The uses of a step that is no launch count as its argument 0. */
    step->first_argument = graph->argument_count;
    graph->argument_count += kernel ? kernel->facts->parameter_count : 1;
    graph->launches += task->launches;
    graph->prints |= task->prints;
    graph->staged |= task->staging != NULL;
    graph->rewrites |= task->rewritten != NULL;
    graph->data_bytes += task_data_bytes(task);
    graph->reply_bytes += task_reply_bytes(task);
}

/* Each graph also takes memory in the worker and the driver, which only max_objects bounds. */
static bool weigh(Graph *graph, const Tenant *tenant, Error *error) {
    Account *account = tenant->account;
    const Script *script = graph->latest;
    uint64_t limit = tenant->config->max_objects;
    uint64_t bytes = graph->step_count * sizeof(GraphStep) + bytes_length(&script->steps) +
                     bytes_length(&script->uses);
    uint64_t weight = bytes / BYTES_AN_OBJECT;
    if (!fits_within(account->objects, weight, limit))
        return refuse(error, LIMIT,
                      "this graph counts as %" PRIu64 " objects, which takes %s past the "
                      "max_objects limit of %" PRIu64 "; release some",
                      weight, account->name, limit);
    graph->weight = weight;
    account->objects += weight;
    return true;
}

bool graph_finish(Graph *graph, Error *error) {
    Tenant *tenant = graph->seat->tenant;
    graph->latest = script_new(graph->seat, error);
    if (!graph->latest)
        return false;
    uint64_t footprint = blank_footprint(graph);
    for (uint32_t i = 0; i < graph->step_count; i++) {
        add_to_script(graph, i);
        add_to_totals(graph, &graph->steps[i]);
        footprint += task_footprint(&graph->steps[i].task);
    }
    charge_resize(&graph->object.charge, footprint);
    if (!script_finish(graph->latest, tenant, error))
        return false;
    return weigh(graph, tenant, error);
}

/* Replays */

bool graph_ready(Graph *graph, const void *stream, Setback *setback) {
    /* Replays share their scratch, and must not overwrite results that have yet to be read. */
    bool may_follow = !graph->staged && graph->replaying_on == stream;
    if (graph->in_flight && !may_follow)
        return wait_for(setback, &graph->waiters);
    if (is_built(graph))
        return true;
    for (size_t i = 0; i < graph->step_count; i++) {
        Program *program = graph->steps[i].task.program;
        if (program && !program_ready(program, setback))
            return false;
    }
    Chores *chores = &graph->seat->chores;
    if (!chores->has_work || graph->step_count <= MAX_UNROLLED_STEPS)
        return true;
    build_when_idle(graph);
    return chores_wait_for_idle(chores, setback);
}

bool graph_begin_replay(Graph *graph, const Script *script, const void *stream, bool is_alone) {
    graph->in_flight++;
    graph->replaying_on = stream;
    for (size_t i = 0; i < graph->step_count; i++) {
        const Task *task = &graph->steps[i].task;
        if (task->kernel)
            task->kernel->usage.launches += task->launches;
    }

    if (is_built(graph) || is_alone)
        define(graph, script);
    else
        build_when_idle(graph);
    return is_built(graph);
}

void graph_end_replay(Graph *graph) {
    graph->in_flight--;
    if (graph->in_flight == 0)
        waiters_wake(&graph->waiters, NULL);
}

bool graph_conclude(Graph *graph, Error *error) {
    if (!graph->staged && !graph->rewrites)
        return true;
    /* Every task is concluded, to clear its status for the next replay. The first complaint counts.
     */
    bool is_good = true;
    for (size_t i = 0; i < graph->step_count; i++) {
        Error complaint;
        if (task_conclude(&graph->steps[i].task, &complaint) || !is_good)
            continue;
        *error = complaint;
        error_prefix(error, "step %zu: ", i);
        is_good = false;
    }
    return is_good;
}

void graph_pack(const Graph *graph, Container *reply) {
    Container steps = pack_array(pack_key(reply, "steps"));
    for (size_t i = 0; i < graph->step_count; i++) {
        const Task *task = &graph->steps[i].task;
        Bytes *out = pack_item(&steps);
        if (task_has_results(task)) {
            Container step = pack_map(out);
            task_pack(task, &step);
        } else {
            pack_empty_map(out);
        }
    }
}
