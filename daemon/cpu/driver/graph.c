/* Graphs by stream capture. A replay queues copies of the operations, so it outlives an update. */
#include "daemon/cpu/driver/stream.h"

struct CUgraphExec_st {
    Operations operations;
};

static CUresult begin_capture(CUstream stream, UNUSED CUstreamCaptureMode mode) {
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = malloc(sizeof *stream->capture);
    if (!stream->capture)
        return CUDA_ERROR_OUT_OF_MEMORY;
    STAILQ_INIT(&stream->capture->operations);
    return CUDA_SUCCESS;
}

static CUresult end_capture(CUstream stream, CUgraph *graph) {
    *graph = stream->capture;
    stream->capture = NULL;
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

static CUresult destroy_graph(CUgraph graph) {
    operations_clear(&graph->operations);
    free(graph);
    return CUDA_SUCCESS;
}

static CUresult update(CUgraphExec executable, CUgraph graph,
                       CUgraphExecUpdateResultInfo *outcome) {
    Operations copies = STAILQ_HEAD_INITIALIZER(copies);
    const Operation *operation;
    *outcome = (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR};
    STAILQ_FOREACH(operation, &graph->operations, queued) {
        if (!operations_add(&copies, operation, operation->parameters)) {
            operations_clear(&copies);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    operations_clear(&executable->operations);
    STAILQ_CONCAT(&executable->operations, &copies);
    outcome->result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
    return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *made, CUgraph graph, UNUSED unsigned long long flags) {
    CUgraphExec executable = malloc(sizeof *executable);
    if (!executable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    STAILQ_INIT(&executable->operations);
    CUresult result = update(executable, graph, &(CUgraphExecUpdateResultInfo){0});
    if (result == CUDA_SUCCESS)
        *made = executable;
    else
        free(executable);
    return result;
}

static CUresult destroy_executable(CUgraphExec executable) {
    operations_clear(&executable->operations);
    free(executable);
    return CUDA_SUCCESS;
}

static CUresult replay(CUgraphExec executable, CUstream stream) {
    const Operation *operation;
    STAILQ_FOREACH(operation, &executable->operations, queued) {
        CUresult result = stream_submit(stream, operation, operation->parameters);
        if (result != CUDA_SUCCESS)
            return result;
    }
    return context_fault;
}

const Entry graph_entries[] = {
    ENTRY(StreamBeginCapture, 10010, begin_capture),
    ENTRY(StreamEndCapture, 10000, end_capture),
    ENTRY(GraphDestroy, 10000, destroy_graph),
    ENTRY(GraphInstantiateWithFlags, 11040, instantiate),
    ENTRY(GraphExecUpdate, 12000, update),
    ENTRY(GraphExecDestroy, 10000, destroy_executable),
    ENTRY(GraphLaunch, 10000, replay),
    {0},
};
