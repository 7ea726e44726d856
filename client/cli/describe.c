#include "client/cli/describe.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/report.h"

typedef struct {
    const char *name;
    uint64_t size;
} Unit;

/* `units` go from the largest down to one of size 1. */
static Phrase in_units(uint64_t value, const Unit *unit) {
    while (unit->size > 1 && value < unit->size)
        unit++;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.4g %s", (double)value / (double)unit->size,
             unit->name);
    return phrase;
}

Phrase size_text(uint64_t bytes) {
    static const Unit units[] = {{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}};
    return in_units(bytes, units);
}

Phrase duration_text(uint64_t ns) {
    static const Unit units[] = {{"d", 86400000000000},
                                 {"h", 3600000000000},
                                 {"min", 60000000000},
                                 {"s", 1000000000},
                                 {"ms", 1000000},
                                 {"us", 1000},
                                 {"ns", 1}};
    return in_units(ns, units);
}

Phrase shape_text(const gantry_shape *shape) {
    Phrase phrase = {"scalar"};
    for (size_t i = 0, at = 0; i < shape->rank; i++)
        at += (size_t)snprintf(phrase.text + at, sizeof phrase.text - at, "%s%" PRIu64,
                               i ? "x" : "", shape->extents[i]);
    return phrase;
}

uint64_t unsigned_at(const gantry_node *map, const char *key) {
    return gantry_node_number(gantry_node_get(map, key)).u;
}

const char *string_at(const gantry_node *map, const char *key) {
    return gantry_node_string(gantry_node_get(map, key));
}

static void show_plain(FILE *out, const gantry_node *value, const char *separator) {
    gantry_number number = gantry_node_number(value);
    switch (gantry_node_type(value)) {
    case GANTRY_STRING:
        fputs(gantry_node_string(value), out);
        break;
    case GANTRY_BOOL:
        fputs(number.i ? "yes" : "no", out);
        break;
    case GANTRY_FLOAT:
        fprintf(out, "%.4g", number.f);
        break;
    case GANTRY_ARRAY:
        for (size_t i = 0; i < gantry_node_length(value); i++) {
            fputs(i ? separator : "", out);
            show_plain(out, gantry_node_at(value, i), separator);
        }
        break;
    case GANTRY_INT:
        fprintf(out, "%" PRId64, number.i);
        break;
    case GANTRY_UINT:
        fprintf(out, "%" PRIu64, number.u);
        break;
    default:
        break;
    }
}

static void show_parameter(FILE *out, const gantry_node *parameter) {
    const char *kind = string_at(parameter, "kind");
    uint64_t size = unsigned_at(parameter, "size");
    if (equal(kind, "integer") || equal(kind, "float"))
        fprintf(out, "%c%" PRIu64, *kind, 8 * size);
    else
        fprintf(out, "%" PRIu64 "B", size);
}

static void show_value(FILE *out, const gantry_node *value, Show show) {
    uint64_t number = gantry_node_number(value).u;
    char date[32] = "";
    struct tm fields;
    const gantry_node *item;
    switch (show) {
    case SHOW_SIZE:
        fputs(size_text(number).text, out);
        break;
    case SHOW_ADDRESS:
        fprintf(out, "%#" PRIx64, number);
        break;
    case SHOW_DURATION:
        fputs(duration_text(number).text, out);
        break;
    case SHOW_DATE:
        if (localtime_r(&(time_t){(time_t)number}, &fields))
            strftime(date, sizeof date, "%F %T", &fields);
        fputs(date, out);
        break;
    case SHOW_PARAMETERS:
    case SHOW_WORKERS:
        for (size_t i = 0; (item = gantry_node_at(value, i)); i++) {
            fputs(i ? "," : "", out);
            if (show == SHOW_PARAMETERS)
                show_parameter(out, item);
            else
                fprintf(out, "%" PRIu64, unsigned_at(item, "pid"));
        }
        break;
    default:
        show_plain(out, value, show == SHOW_VERSION ? "." : "x");
    }
}

/* Printable and never empty; the caller frees it. */
static char *cell_new(const gantry_node *map, Column column, size_t *width) {
    char *text;
    size_t length;
    FILE *out = allocated(open_memstream(&text, &length));
    const gantry_node *value = gantry_node_get(map, column.key);
    if (column.show == SHOW_MARK)
        fputs(gantry_node_number(value).i ? column.key : "", out);
    else if (value)
        show_value(out, value, column.show);
    if (ftell(out) == 0)
        fputc('-', out);
    if (fclose(out))
        fail("out of memory");
    *width = make_printable(text);
    return text;
}

static void end_cell(const Column *column, size_t padding) {
    if (column[1].key)
        printf("%*s", (int)padding + 2, "");
    else
        putchar('\n');
}

static void print_table(const gantry_node *rows, const Column *columns) {
    size_t widths[16], count = gantry_node_length(rows), width;
    for (size_t c = 0; count && columns[c].key; c++) {
        widths[c] = strlen(columns[c].key);
        for (size_t r = 0; r < count; r++) {
            free(cell_new(gantry_node_at(rows, r), columns[c], &width));
            widths[c] = MAX(widths[c], width);
        }
        for (const char *letter = columns[c].key; *letter; letter++)
            putchar(toupper(*letter));
        end_cell(&columns[c], widths[c] - strlen(columns[c].key));
    }
    for (size_t r = 0; r < count; r++)
        for (size_t c = 0; columns[c].key; c++) {
            CLEANUP(free_string) char *cell = cell_new(gantry_node_at(rows, r), columns[c], &width);
            fputs(cell, stdout);
            end_cell(&columns[c], widths[c] - width);
        }
}

void print_section(const gantry_node *map, const char *key, const Column *columns) {
    if (gantry_node_length(gantry_node_get(map, key)))
        printf("\n%s:\n", key);
    print_table(gantry_node_get(map, key), columns);
}

void print_listing(const gantry_node *rows, const Column *columns) {
    if (isatty(STDOUT_FILENO)) {
        print_table(rows, columns);
        return;
    }
    for (size_t r = 0, width; r < gantry_node_length(rows); r++)
        for (const Column *column = columns; column->key; column++) {
            Column exact = {column->key, column->show == SHOW_SIZE ? SHOW_PLAIN : column->show};
            CLEANUP(free_string) char *cell = cell_new(gantry_node_at(rows, r), exact, &width);
            printf("%s%c", cell, column[1].key ? '\t' : '\n');
        }
}

void print_record(const gantry_node *map, const Column *columns) {
    size_t key_width = 0, width;
    for (const Column *column = columns; column->key; column++)
        if (gantry_node_get(map, column->key))
            key_width = MAX(key_width, strlen(column->key));
    for (const Column *column = columns; column->key; column++)
        if (gantry_node_get(map, column->key)) {
            CLEANUP(free_string) char *cell = cell_new(map, *column, &width);
            /* The value has its own unit. */
            size_t length =
                strlen(column->key) - (column->show == SHOW_DURATION ? strlen("_ns") : 0);
            printf("%-*.*s  %s\n", (int)key_width, (int)length, column->key, cell);
        }
}

static json_t *json_from(const gantry_node *node) {
    gantry_number number = gantry_node_number(node);
    json_t *container;
    switch (gantry_node_type(node)) {
    case GANTRY_BOOL:
        return json_boolean(number.i);
    case GANTRY_INT:
        return json_integer(number.i);
    case GANTRY_UINT:
        return json_real((double)number.u);
    case GANTRY_FLOAT:
        return json_real(number.f) ?: json_null();
    case GANTRY_STRING:
        return json_stringn(gantry_node_string(node), gantry_node_length(node)) ?: json_null();
    case GANTRY_ARRAY:
        container = allocated(json_array());
        for (size_t i = 0; i < gantry_node_length(node); i++)
            if (json_array_append_new(container, json_from(gantry_node_at(node, i))))
                fail("out of memory");
        return container;
    case GANTRY_MAP:
        container = allocated(json_object());
        for (size_t i = 0; i < gantry_node_length(node); i++)
            if (json_object_set_new(container, gantry_node_key(node, i),
                                    json_from(gantry_node_at(node, i))))
                fail("out of memory");
        json_object_del(container, "handle");
        return container;
    default:
        return json_null();
    }
}

void print_json(const gantry_node *node) {
    json_t *json = allocated(json_from(node));
    json_dumpf(json, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(json);
    putchar('\n');
}

void print_made(const gantry_connection *gpu, bool json) {
    const gantry_result *made = gantry_last_result(gpu);
    const gantry_node *object = made->reply;
    size_t kernels = gantry_node_length(gantry_node_get(object, "kernels"));
    if (json)
        print_json(object);
    else if (isatty(STDOUT_FILENO) && equal(string_at(object, "kind"), "module"))
        printf("%s: %zu kernel%s\n", string_at(object, "name"), kernels, kernels == 1 ? "" : "s");
    else if (isatty(STDOUT_FILENO))
        printf("%s: %s %s, %s\n", string_at(object, "name"), string_at(object, "dtype"),
               shape_text(&made->shape).text, size_text(unsigned_at(object, "bytes")).text);
}
