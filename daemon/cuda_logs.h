/* The Driver API's headers, with the log callback that toolkits before 12.9 do not declare. */
#pragma once

#include <cudaTypedefs.h>

#if CUDA_VERSION < 12090
typedef enum {
    CU_LOG_LEVEL_ERROR
} CUlogLevel;
typedef void *CUlogsCallbackHandle;
typedef void (*CUlogsCallback)(void *data, CUlogLevel level, char *message, size_t length);
typedef CUresult (*PFN_cuLogsRegisterCallback_v12090)(CUlogsCallback callback, void *data,
                                                      CUlogsCallbackHandle *handle);
#endif
