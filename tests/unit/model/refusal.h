#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base.h"
#include "protocol/error.h"

static Error error;

#define assert_planned(call)                        \
    do {                                            \
        if (!(call))                                \
            fail_msg("refused: %s", error.message); \
    } while (0)

#define assert_refusal(call, expected, words)                                   \
    do {                                                                        \
        if (call)                                                               \
            fail_msg("not refused with \"%s\"", words);                         \
        if (error.code != GANTRY_E_##expected || !strstr(error.message, words)) \
            fail_msg("%s: %s", code_name(error.code), error.message);           \
    } while (0)
