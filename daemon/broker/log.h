/* One line an event, on stderr. Under systemd it begins with the level that journald reads. */
#pragma once

#include <syslog.h>

void log_event(int level, const char *format, ...) __attribute__((format(printf, 2, 3)));
