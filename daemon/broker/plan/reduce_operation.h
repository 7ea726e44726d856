/* What one operator of a request computes: its result's dtype, its kernel and its constants. */
#pragma once

#include "daemon/broker/plan/reduce.h"

static inline bool op_has_index(gantry_op op) {
    return op == GANTRY_ARGMIN || op == GANTRY_ARGMAX;
}

/* Whether the operator works on widened elements, and so gives a result of the dtype `acc`. */
static inline bool op_widens(gantry_op op, ReduceMap map) {
    return op == GANTRY_SUM || op == GANTRY_PROD || map != REDUCE_MAP_NONE;
}

bool reduce_choose_operation(const ReduceRequest *request, gantry_op op, Operation *operation,
                             Builtin *kernel, Error *error);
