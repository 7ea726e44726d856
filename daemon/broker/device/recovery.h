/* What the death of a worker costs: the work that was in it, and nothing else. */
#pragma once

#include "daemon/broker/types.h"
#include "protocol/error.h"

/* Leaves the context dormant, for whatever needs it next to start again. */
void context_recover(Context *context, const Error *death);
