#include "client/cli/formats/text.h"

#include <ctype.h>
#include <inttypes.h>

#include "client/cli/formats/number.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    /* Room for any double written out in full. */
    MAX_TOKEN = 1200,
    QUOTED_TOKEN = 40,
};

typedef struct {
    const char *start, *end;
} Span;

typedef struct {
    const ReadOptions *options;
    Array *array;
    Problem *problem;
    size_t capacity; /* of the array's storage */
    Span *fields;    /* of the current line */
    size_t field_count, field_capacity;
    size_t line, rows;
    size_t first_line, first_fields; /* of the first row */
    bool ends_in_delimiter;          /* the first row does, so all must */
} Reader;

static Span trimmed(Span span) {
    while (span.start < span.end && isspace((unsigned char)*span.start))
        span.start++;
    while (span.start < span.end && isspace((unsigned char)span.end[-1]))
        span.end--;
    return span;
}

/* Lines end in LF, CRLF or CR. */
static Span take_line(Span *rest) {
    Span line = {rest->start, rest->start};
    while (line.end < rest->end && *line.end != '\n' && *line.end != '\r')
        line.end++;
    bool crlf = rest->end - line.end >= 2 && line.end[0] == '\r' && line.end[1] == '\n';
    rest->start = line.end + (line.end < rest->end) + crlf;
    return line;
}

static bool is_empty(Span span) {
    return span.start == span.end;
}

static Span unquoted(Span span) {
    bool quoted = span.end - span.start >= 2 && *span.start == '"' && span.end[-1] == '"';
    return quoted ? trimmed((Span){span.start + 1, span.end - 1}) : span;
}

static bool add_field(Reader *reader, Span field) {
    if (reader->field_count == reader->field_capacity) {
        reader->field_capacity = MAX(2 * reader->field_capacity, 16U);
        Span *fields = reallocarray(reader->fields, reader->field_capacity, sizeof *fields);
        if (!fields)
            return complain(reader->problem, "out of memory at line %zu", reader->line);
        reader->fields = fields;
    }
    reader->fields[reader->field_count++] = unquoted(trimmed(field));
    return true;
}

/* A spreadsheet's failed formula looks like a comment, and would silently take its row along. */
static bool check_comment(const Reader *reader, Span comment) {
    static const char *const failures[] = {"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                           "#NUM!",   "#REF!", "#VALUE!"};
    for (size_t i = 0; i < LENGTH(failures); i++)
        if ((size_t)(comment.end - comment.start) >= strlen(failures[i]) &&
            memcmp(comment.start, failures[i], strlen(failures[i])) == 0)
            return complain(reader->problem,
                            "line %zu: %s is a spreadsheet's error; write a number or nan",
                            reader->line, failures[i]);
    return true;
}

static bool split(Reader *reader, Span line) {
    char delimiter = reader->options->delimiter;
    bool quoted = false;
    reader->field_count = 0;
    for (const char *start = line.start, *at = start;; at++) {
        bool last = at == line.end || (*at == '#' && !quoted);
        quoted ^= !last && *at == '"';
        if (!last && (quoted || (delimiter ? *at != delimiter : !isspace((unsigned char)*at))))
            continue;
        if ((delimiter || at > start) && !add_field(reader, (Span){start, at}))
            return false;
        if (last)
            return check_comment(reader, (Span){at, line.end});
        start = at + 1;
    }
}

static bool row_is_blank(const Reader *reader) {
    for (size_t i = 0; i < reader->field_count; i++)
        if (!is_empty(reader->fields[i]))
            return false;
    return true;
}

static const char *advice(const Reader *reader, const char *token) {
    if (strpbrk(token, ",;|\t"))
        return "; check --delimiter, and that numbers have '.' as their decimal sign and no "
               "separators inside";
    return reader->rows || strpbrk(token, "0123456789")
               ? "; write it plainly or as nan, or leave its column out with --columns"
               : "; pass over a header with --skip-rows, or over labels with --columns";
}

static bool complain_of_gap(const Reader *reader, size_t line, size_t column) {
    return complain(reader->problem,
                    "line %zu: column %zu is empty; write nan for a missing value, or choose "
                    "others with --columns",
                    line, column);
}

static bool add_value(Reader *reader, size_t column) {
    Array *array = reader->array;
    size_t element = gantry_dtype_size(array->dtype);
    if (array->size + element > reader->capacity) {
        reader->capacity = MAX(2 * reader->capacity, 4096U);
        char *storage = realloc(array->storage, reader->capacity);
        if (!storage)
            return complain(reader->problem, "out of memory at line %zu", reader->line);
        array->data = array->storage = storage;
    }

    Span field = reader->fields[column];
    size_t length = (size_t)(field.end - field.start);
    if (length == 0)
        return complain_of_gap(reader, reader->line, column);
    char token[MAX_TOKEN + 1];
    *(char *)mempcpy(token, field.start, MIN(length, MAX_TOKEN)) = '\0';
    NumberStatus status = length > MAX_TOKEN
                              ? NUMBER_MALFORMED
                              : number_parse(token, array->dtype, array->storage + array->size);
    if (status != NUMBER_OK)
        return complain(reader->problem, "line %zu: '%.*s%s' %s %s%s", reader->line, QUOTED_TOKEN,
                        token, length > QUOTED_TOKEN ? "..." : "", number_complaint(status),
                        gantry_dtype_name(array->dtype),
                        status == NUMBER_MALFORMED ? advice(reader, token) : "");
    array->size += element;
    return true;
}

static bool add_columns(Reader *reader, ColumnRange range) {
    int64_t count = (int64_t)reader->field_count;
    if (range.first < -count || range.last >= count)
        return complain(reader->problem,
                        "line %zu has %" PRId64 " columns, so no column %" PRId64
                        "; they count from 0",
                        reader->line, count, range.last);
    for (int64_t column = range.first; column <= range.last; column++)
        if (!add_value(reader, (size_t)(column < 0 ? column + count : column)))
            return false;
    return true;
}

static bool add_all_columns(Reader *reader) {
    size_t last = reader->field_count - 1;
    bool ends_in_delimiter = is_empty(reader->fields[last]);
    if (reader->rows == 0)
        reader->ends_in_delimiter = ends_in_delimiter;
    if (reader->ends_in_delimiter && !ends_in_delimiter)
        return complain_of_gap(reader, reader->first_line, reader->first_fields - 1);
    return add_columns(reader, (ColumnRange){0, (int64_t)(last - reader->ends_in_delimiter)});
}

static bool add_row(Reader *reader) {
    const ReadOptions *options = reader->options;
    for (size_t i = 0; i < options->column_ranges; i++)
        if (!add_columns(reader, options->columns[i]))
            return false;
    if (!options->column_ranges && !add_all_columns(reader))
        return false;
    if (reader->rows++ == 0) {
        reader->first_line = reader->line;
        reader->first_fields = reader->field_count;
    }
    /* Even with --columns: a label with a separator in it shifts the columns after it. */
    return reader->field_count == reader->first_fields ||
           complain(reader->problem, "line %zu has %zu columns, but line %zu has %zu", reader->line,
                    reader->field_count, reader->first_line, reader->first_fields);
}

static bool read_rows(Reader *reader, Span rest) {
    while (rest.start < rest.end) {
        Span line = take_line(&rest);
        if (++reader->line > reader->options->skip_rows &&
            !(split(reader, line) && (row_is_blank(reader) || add_row(reader))))
            return false;
    }
    return true;
}

bool text_read(const char *bytes, size_t size, const ReadOptions *options, Array *array,
               Problem *problem) {
    if (memchr(bytes, '\0', size))
        return complain(problem, "it holds NUL bytes, so it is binary or UTF-16, not plain text; "
                                 "save it as UTF-8 or .npy, or read raw bytes with --raw");
    size_t mark = strlen(BYTE_ORDER_MARK);
    bool marked = size >= mark && memcmp(bytes, BYTE_ORDER_MARK, mark) == 0;
    array->dtype = options->dtype ?: GANTRY_F64;
    Reader reader = {.options = options, .array = array, .problem = problem};
    bool read = read_rows(&reader, (Span){bytes + (marked ? mark : 0), bytes + size});
    free(reader.fields);

    size_t count = array->size / gantry_dtype_size(array->dtype), rows = reader.rows;
    array->shape = rows > 1 && count > rows ? (gantry_shape)GANTRY_SHAPE(rows, count / rows)
                                            : (gantry_shape)GANTRY_SHAPE(count);
    return read;
}
