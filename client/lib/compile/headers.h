/*
 * Finds the headers that a source may include, which NVRTC does not report. It errs on the side of
 * too many: it follows every #include, even under #if 0 or in a comment, into every folder that has
 * such a file.
 */
#pragma once

#include "protocol/bytes.h"

/*
 * Appends the path and text of each to `key`. `folders` ends with NULL. False if they cannot all be
 * known, as when a macro names one.
 */
bool headers_append(Bytes *key, Text source, const char *path, const char *const *folders);

/* Appends a whole regular file. */
bool append_file(Bytes *bytes, const char *path);
