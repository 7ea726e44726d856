#include "client/cli/options.h"

#include "client/cli/parse.h"
#include "client/cli/report.h"

enum {
    KEY_DTYPE = FIRST_KEY,
    KEY_RAW,
    KEY_DELIMITER,
    KEY_SKIP_ROWS,
    KEY_COLUMNS,
    KEY_OFFSET,
    KEY_COUNT,
    KEY_STRIDE,
    KEY_TIMEOUT,
    KEY_TIME,
    KEY_DRY_RUN,
};

static error_t parse_dtype_option(int key, char *text, struct argp_state *state) {
    if (key != KEY_DTYPE)
        return ARGP_ERR_UNKNOWN;
    *(gantry_dtype *)state->input = parse_dtype("--dtype", text);
    return 0;
}

const struct argp dtype_argp = {
    .parser = parse_dtype_option,
    .options =
        (const struct argp_option[]){
            OPTION("dtype", KEY_DTYPE, "T",
                   "The type of text (default f64), raw bytes or a variable. It converts nothing"),
            {0}},
};

char parse_delimiter(const char *text) {
    if (equal(text, "\\t") || equal(text, "tab"))
        return '\t';
    if (strlen(text) != 1 || strchr("0123456789.+-#\r\n", *text))
        fail_usage("--delimiter: '%s' is not one character that can stand between numbers", text);
    return *text == ' ' ? '\0' : *text;
}

static void parse_columns(char *text, ReadOptions *options) {
    options->column_ranges = 0;
    for (char *item; (item = strsep(&text, ","));) {
        if (options->column_ranges == MAX_COLUMN_RANGES)
            fail_usage("--columns: more than %d items; use ranges, as in 0-99", MAX_COLUMN_RANGES);
        char *first = *item == '-' ? item : strsep(&item, "-");
        ColumnRange *range = &options->columns[options->column_ranges++];
        range->first = range->last = parse_integer("--columns", first, INT32_MIN, INT32_MAX);
        if (item && item != first)
            range->last = parse_integer("--columns", item, range->first, INT32_MAX);
    }
}

static error_t parse_read_option(int key, char *text, struct argp_state *state) {
    ReadOptions *options = state->input;
    switch (key) {
    case KEY_RAW:
        options->format = FORMAT_RAW;
        return 0;
    case KEY_DELIMITER:
        options->delimiter = parse_delimiter(text);
        return 0;
    case KEY_SKIP_ROWS:
        options->skip_rows = (uint64_t)parse_integer("--skip-rows", text, 0, INT64_MAX);
        return 0;
    case KEY_COLUMNS:
        parse_columns(text, options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp read_argp = {
    .parser = parse_read_option,
    .options =
        (const struct argp_option[]){
            OPTION("raw", KEY_RAW, NULL, "Read raw bytes, whatever the suffix"),
            OPTION("delimiter", KEY_DELIMITER, "CHAR", "Between columns (default: white space)"),
            OPTION("skip-rows", KEY_SKIP_ROWS, "N", "Pass over the first N lines"),
            OPTION("columns", KEY_COLUMNS, "LIST",
                   "Only these, from 0: 1,3 or 2-5; -1 is the last"),
            {0}},
};

static error_t parse_view_option(int key, char *text, struct argp_state *state) {
    gantry_view *view = state->input;
    switch (key) {
    case KEY_OFFSET:
        view->offset = parse_position("--offset", text);
        return 0;
    case KEY_COUNT:
        view->count = parse_position("--count", text);
        return 0;
    case KEY_STRIDE:
        view->stride = parse_position("--stride", text);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp view_argp = {
    .parser = parse_view_option,
    .options =
        (const struct argp_option[]){
            OPTION("offset", KEY_OFFSET, "N",
                   "The first element (default 0; going back, the last)"),
            OPTION("count", KEY_COUNT, "N", "How many (default: all that fit)"),
            OPTION("stride", KEY_STRIDE, "N", "The step between them (default 1)"),
            {0}},
};

static error_t parse_work_option(int key, char *text, struct argp_state *state) {
    gantry_work *work = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        work->size = sizeof *work;
        return 0;
    case KEY_TIMEOUT:
        work->timeout_ns = parse_duration("--timeout", text);
        return 0;
    case KEY_TIME:
        work->flags |= GANTRY_TIME;
        return 0;
    case KEY_DRY_RUN:
        work->flags |= GANTRY_DRY_RUN;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp work_argp = {
    .parser = parse_work_option,
    .options =
        (const struct argp_option[]){
            OPTION("timeout", KEY_TIMEOUT, "TIME",
                   "Stop it after this long on the device: 2s, 500ms"),
            OPTION("time", KEY_TIME, NULL, "Report the GPU time, on stderr"),
            OPTION("dry-run", KEY_DRY_RUN, NULL, "Check it and print the plan, but run nothing"),
            {0}},
};

static error_t parse_output_option(int key, char *text, struct argp_state *state) {
    if (key != ARGP_KEY_INIT && key != 'o')
        return ARGP_ERR_UNKNOWN;
    *(const char **)state->input = key == 'o' ? text : "-";
    return 0;
}

const struct argp output_argp = {
    .parser = parse_output_option,
    .options =
        (const struct argp_option[]){
            OPTION("output", 'o', "FILE", "Write to FILE: .npy, .bin or .raw, or else text"), {0}},
};
