/* The driver's graphs, made by capturing steps, by the numbers that the broker gave them. */
#pragma once

#include "daemon/worker/command.h"
#include "daemon/worker/driver.h"

typedef struct Worker Worker;
typedef struct CapturedGraph CapturedGraph;

typedef struct {
    CapturedGraph *table;
    CUstream capturing;
} Graphs;

/* Makes the graph, or changes it for later launches. If that fails, its launches say why. */
void graphs_define(Worker *worker, const GraphRecord *command);
void graphs_drop(Graphs *graphs, const GraphRecord *command);

bool graphs_launch(Graphs *graphs, const GraphRecord *step, CUstream stream, Error *error);
