/* A refusal as an ordinary value: a code for programs and a message for people. */
#pragma once

#include <gantry/codes.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    ERROR_MESSAGE_SIZE = 1024
};

typedef struct {
    gantry_code code;
    gantry_ran ran;
    char message[ERROR_MESSAGE_SIZE];
} Error;

void error_set(Error *error, gantry_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds to the message. One that does not fit ends in "...". */
void error_append(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts context in front of the message. */
void error_prefix(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the error and is false, for `return refuse(error, INVALID, "...")`. */
#define refuse(error, code, ...) (error_set(error, GANTRY_E_##code, __VA_ARGS__), false)
#define refuse_no_memory(error) refuse(error, OUT_OF_MEMORY, "out of host memory")

const char *code_name(gantry_code code);
gantry_code code_from_name(const char *name, size_t length);
const char *ran_name(gantry_ran ran);
