/* What the targets share. Each asserts what its code promises, and so needs assertions on. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    const char *data;
    size_t size;
} Input;

/* Takes a number below `count` from the front of the input. Seeds write it as '0' + the number. */
static inline unsigned choose(Input *input, unsigned count) {
    if (input->size == 0)
        return 0;
    input->size--;
    return (uint8_t)(*input->data++ - '0') % count;
}

#define CHOOSE_AMONG(input, ...) \
    ((const uint64_t[]){__VA_ARGS__})[choose(input, LENGTH(((uint64_t[]){__VA_ARGS__})))]
