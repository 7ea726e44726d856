/* Puts the daemon's descriptions on stdout, as tables or as JSON. */
#pragma once

#include "client/cli/base.h"

typedef struct {
    char text[200];
} Phrase;

Phrase size_text(uint64_t bytes);             /* 1.5 MiB */
Phrase duration_text(uint64_t ns);            /* 12.3 us */
Phrase shape_text(const gantry_shape *shape); /* 64x64 */

uint64_t unsigned_at(const gantry_node *map, const char *key);
const char *string_at(const gantry_node *map, const char *key);

/* How a column shows its value. A value that is absent is "-". */
typedef enum {
    SHOW_PLAIN, /* text, a number, yes or no, or extents */
    SHOW_MARK,  /* the key itself, if it is true */
    SHOW_SIZE,
    SHOW_ADDRESS,
    SHOW_DURATION,
    SHOW_DATE,
    SHOW_VERSION,    /* 9.0 */
    SHOW_PARAMETERS, /* of a kernel */
    SHOW_WORKERS,    /* of a domain */
} Show;

/* Lists of columns end with a zeroed one. */
typedef struct {
    const char *key;
    Show show;
} Column;

/* The array map[key] as a table under that title, with a row for each map. Nothing if it is empty.
 */
void print_section(const gantry_node *map, const char *key, const Column *columns);
/* A table at a terminal. In a pipe: no headings, and tabs between exact values. */
void print_listing(const gantry_node *rows, const Column *columns);
/* A line for each of the keys that the map has. */
void print_record(const gantry_node *map, const Column *columns);

/* One line. Handles are left out: they end with this process. */
void print_json(const gantry_node *node);

/* The buffer or module just made: as JSON, as a line for someone at a terminal, or not at all. */
void print_made(const gantry_connection *gpu, bool json);
