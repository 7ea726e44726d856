#include "daemon/broker/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "protocol/base.h"
#include "protocol/text.h"

void log_event(int level, const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line, strlen(line));

    if (getenv("JOURNAL_STREAM"))
        fprintf(stderr, "<%d>%s\n", level, line);
    else
        fprintf(stderr, "gantryd: %s%s\n", level == LOG_WARNING ? "warning: " : "", line);
}
