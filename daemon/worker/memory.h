/* The chores that put memory at the addresses the broker chose, and take it away again. */
#pragma once

#include "daemon/worker/chores.h"

ChoreFunction memory_create, memory_import, memory_unmap, memory_fill, memory_pin, memory_unpin;
