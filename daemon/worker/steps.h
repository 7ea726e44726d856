/* Turns steps into driver calls on a stream. None of them waits for the device. */
#pragma once

#include "daemon/worker/command.h"
#include "daemon/worker/driver.h"

typedef struct Worker Worker;

/* Stops at the first step that fails. */
bool steps_run(Worker *worker, Text steps, CUstream stream, Error *error);
