/* The shape of a reduction's launches. It depends on the request and the device, and nothing else.
 */
#pragma once

#include "daemon/broker/plan/reduce.h"

bool reduce_check_tuning(const ReduceTuning *tuning, const ReduceDevice *device, Error *error);

/*
 * Completes launches[0], which has its kernel, source, operation and at least one segment; long
 * segments may take launches[1] too. Addresses in scratch are left as offsets, within
 * *scratch_bytes. Returns the number of launches.
 */
size_t reduce_tune(const ReduceTuning *tuning, const ReduceDevice *device, BuiltinLaunch *launches,
                   uint64_t *scratch_bytes);
