/* Groups of options that several commands have. Each says what its parser's input is. */
#pragma once

#include <argp.h>

#include "client/cli/formats/array.h"

/* Keys of long options start here; argp keeps those of different groups apart. */
enum {
    FIRST_KEY = 0x100
};

#define OPTION(name, key, value, help) \
    { name, key, value, 0, help, 0 }

#define READ_HEADING "Reading a file:"
#define VIEW_HEADING "A part of the elements:"

extern const struct argp dtype_argp;  /* gantry_dtype */
extern const struct argp read_argp;   /* ReadOptions, but for its dtype */
extern const struct argp view_argp;   /* gantry_view: offset, count and stride */
extern const struct argp work_argp;   /* gantry_work: timeout, time and dry run */
extern const struct argp output_argp; /* const char *: the path */

char parse_delimiter(const char *text);
