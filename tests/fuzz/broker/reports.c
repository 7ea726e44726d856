#include "tests/fuzz/broker/reports.h"

#include <glob.h>
#include <stdio.h>

#include "protocol/base.h"

#define PREFIX REPORTS_DIR "/worker-of-%d"

void reports_redirect(void) {
    /* Symbols take so long that the report would be cut off. asan_symbolize adds them later. */
    char options[PATH_MAX];
    snprintf(options, sizeof options,
             "log_path='" PREFIX "':symbolize=0:print_stacktrace=1:allocator_may_return_null=1",
             getpid());
    setenv("ASAN_OPTIONS", options, true);
    setenv("UBSAN_OPTIONS", options, true);
}

void reports_check(void) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, PREFIX ".*", getpid());
    CLEANUP(globfree) glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    FILE *report = fopen(found.gl_pathv[0], "re");
    for (int letter; (letter = getc(report)) != EOF;)
        putchar(letter);
    fflush(stdout);
    abort();
}
