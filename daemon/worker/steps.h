/* Turns steps into driver calls on a stream. None of them waits for the device. */
#pragma once

#include "daemon/worker/command.h"
#include "daemon/worker/driver.h"

typedef struct Worker Worker;

/* Stops at the first step that fails. While a graph is being captured, `slot` is SLOT_COUNT. */
bool steps_run(Worker *worker, Text steps, size_t slot, CUstream stream, Error *error);
