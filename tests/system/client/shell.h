/*
 * Runs the CLI as its users do, from a shell. A script starts in an empty folder of its test's own,
 * with `gantry` on the PATH, the private daemon in $GANTRY_SOCKET, the test kernels in $KERNELS and
 * the examples in $EXAMPLES. It stops at its first failing command.
 */
#pragma once

#include "tests/system/harness.h"

typedef struct {
    int status;
    char *out, *err;
} Outcome;

/* At a terminal, both streams come in `out`. It lasts until the next script. */
const Outcome *shell_run(const char *script, bool at_terminal);

void shell_expect(const char *script, int status, const char *out, const char *err_words,
                  const char *file, int line);

/* Succeeds, with exactly that on stdout and nothing on stderr. */
#define assert_prints(script, out) shell_expect(script, 0, out, NULL, __FILE__, __LINE__)
#define assert_runs(script) assert_prints(script, "")
/* Has that status, nothing on stdout, and those words on stderr. */
#define assert_exits(status, script, words) \
    shell_expect(script, status, "", words, __FILE__, __LINE__)

int shell_enter(void **state);
int shell_leave(void **state);
#define shell_test(test) cmocka_unit_test_setup_teardown(test, shell_enter, shell_leave)
