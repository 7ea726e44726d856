/*
 * NVRTC has none of the C library's headers, yet most CUDA source includes a few. These stand in
 * for them: it has their device functions built in, and the toolkit's libcu++ has their types and
 * limits.
 */
#pragma once

#include "client/lib/compile/nvrtc.h"

/* nvrtcCreateProgram, with those headers. */
int create_standard_program(const Nvrtc *nvrtc, NvrtcProgram **program, const char *source,
                            const char *path);
