#include "daemon/worker/graphs.h"

#include <assert.h>
#include <uthash.h>

#include "daemon/worker/steps.h"
#include "daemon/worker/worker.h"

struct CapturedGraph {
    uint64_t id;
    CUgraphExec executable;
    Error error;
    UT_hash_handle hh;
};

static CapturedGraph *find(Graphs *graphs, uint64_t id) {
    CapturedGraph *graph;
    HASH_FIND(hh, graphs->table, &id, sizeof id, graph);
    return graph;
}

static bool capture(Worker *worker, Text steps, CUgraph *captured, Error *error) {
    const char *doing = "capturing a graph";
    CUstream *stream = &worker->graphs.capturing;
    if ((!*stream && !device_new_stream(&worker->device, 0, stream, error)) ||
        !driver_check(cu.StreamBeginCapture(*stream, CU_STREAM_CAPTURE_MODE_RELAXED), doing, error))
        return false;
    bool ran = steps_run(worker, steps, SLOT_COUNT, *stream, error);
    CUresult result = cu.StreamEndCapture(*stream, captured);
    return ran && driver_check(result, doing, error);
}

static bool instantiate(CapturedGraph *graph, CUgraph captured) {
    CUgraphExecUpdateResultInfo outcome;
    if (graph->executable) {
        if (cu.GraphExecUpdate(graph->executable, captured, &outcome) == CUDA_SUCCESS)
            return true;
        /* The driver does not promise to update every kind of node in place. */
        driver_forget_log();
        cu.GraphExecDestroy(graph->executable);
        graph->executable = NULL;
    }
    return driver_check(cu.GraphInstantiateWithFlags(&graph->executable, captured, 0),
                        "instantiating a graph", &graph->error);
}

void graphs_define(Worker *worker, const GraphRecord *command) {
    CapturedGraph *graph = find(&worker->graphs, command->graph);
    if (!graph) {
        graph = calloc(1, sizeof *graph);
        if (!graph)
            worker_die(worker, &(Error){GANTRY_E_OUT_OF_MEMORY, .message = "out of host memory"});
        graph->id = command->graph;
        HASH_ADD(hh, worker->graphs.table, id, sizeof graph->id, graph);
    }
    CUgraph captured = NULL;
    if (capture(worker, RECORD_TAIL(command), &captured, &graph->error) &&
        instantiate(graph, captured))
        graph->error.code = GANTRY_OK;
    if (captured)
        cu.GraphDestroy(captured);
}

void graphs_drop(Graphs *graphs, const GraphRecord *command) {
    CapturedGraph *graph = find(graphs, command->graph);
    assert(graph);
    HASH_DEL(graphs->table, graph);
    if (graph->executable)
        cu.GraphExecDestroy(graph->executable);
    free(graph);
}

bool graphs_launch(Graphs *graphs, const GraphRecord *step, CUstream stream, Error *error) {
    const CapturedGraph *graph = find(graphs, step->graph);
    assert(graph);
    if (graph->error.code) {
        *error = graph->error;
        return false;
    }
    return driver_check(cu.GraphLaunch(graph->executable, stream), "replaying a graph", error);
}
