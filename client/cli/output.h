/*
 * Output files appear whole or not at all. Each is written under another name and renamed at the
 * end; a failure or a signal before then removes it.
 */
#pragma once

#include "client/cli/formats/array.h"

/* By the suffix: .npy, .bin or .raw, or else text. */
Format format_of_path(const char *path);

/* "-" is stdout. That, and anything else that is no regular file, is written directly. */
FILE *output_open(const char *path);

/* Flushes stdout, closes the outputs, and moves them into place if all were written. */
void outputs_commit(void);
/* Safe in a signal handler. */
void outputs_discard(void);

/* Ends the program if a write has failed, without waiting for the commit. */
void outputs_check(void);
