/* Shorthand for launching test kernels and looking at what they did. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/system/harness.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define ARGS(...) \
    .args = (gantry_arg[]){__VA_ARGS__}, .arg_count = COUNT_OF(((gantry_arg[]){__VA_ARGS__}))
#define GRID(...) .grid = GANTRY_SHAPE(__VA_ARGS__)
#define BLOCK(...) .block = GANTRY_SHAPE(__VA_ARGS__)
#define CLUSTER(...) .cluster = GANTRY_SHAPE(__VA_ARGS__)

#define I32(value) gantry_scalar(GANTRY_I32, gantry_int(value))
#define I64(value) gantry_scalar(GANTRY_I64, gantry_int(value))
#define AT(view) gantry_pointer(view)
#define VIEW(of) ((gantry_arg){.kind = GANTRY_ARG_VIEW, .view = (of)})
#define HIERARCHY ((gantry_arg){.kind = GANTRY_ARG_HIERARCHY})
#define REDUCER(...)                          \
    ((gantry_arg){.kind = GANTRY_ARG_REDUCER, \
                  .reducer = GANTRY_OPTIONS(gantry_reducer, __VA_ARGS__)})

/* Both take a kernel of the module that `use` loaded last, and members of gantry_launch_options. */
#define LAUNCH(name, ...) \
    launch_with(0, GANTRY_OPTIONS(gantry_launch_options, .kernel = name, __VA_ARGS__))
#define DRY_RUN(name, ...) \
    launch_with(GANTRY_DRY_RUN, GANTRY_OPTIONS(gantry_launch_options, .kernel = name, __VA_ARGS__))

void use(const char *built_module);
void use_image(const void *image, size_t size);
gantry_code launch_with(uint32_t flags, gantry_launch_options *options);

/* A number in the latest reply. */
int64_t replied(const char *path);
/* A result of the latest launch or reduce. */
const gantry_column *column(size_t index);
int64_t device_fact(const char *path);

/* Reads `size` bytes and releases the buffer. They last until the next call. */
const void *take(gantry_view buffer, size_t size);
