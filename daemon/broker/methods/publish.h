/* The last step of a request that makes something. */
#pragma once

#include "daemon/broker/request.h"

/* Gives the client a handle, and the object its name if `name` is not NULL; then replies. */
bool publish(Request *request, void *object, Value name, bool replace);
