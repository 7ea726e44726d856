#include "client/cli/formats/npy.h"

#include <ctype.h>
#include <inttypes.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    VERSION_END = MAGIC_SIZE + 2,
    HEADER_ALIGNMENT = 64,
};

/* The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
typedef struct {
    char descr[32];
    bool fortran_order;
    gantry_shape shape;
} Header;

typedef struct {
    const char *at, *end;
} Cursor;

static void skip_spaces(Cursor *cursor) {
    while (cursor->at < cursor->end && isspace((unsigned char)*cursor->at))
        cursor->at++;
}

static bool take(Cursor *cursor, const char *word) {
    skip_spaces(cursor);
    size_t length = strlen(word);
    if ((size_t)(cursor->end - cursor->at) < length || memcmp(cursor->at, word, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

static bool take_string(Cursor *cursor, char *string, size_t capacity) {
    if (!take(cursor, "'") && !take(cursor, "\""))
        return false;
    const char *close = memchr(cursor->at, cursor->at[-1], (size_t)(cursor->end - cursor->at));
    if (!close)
        return false;
    size_t length = MIN((size_t)(close - cursor->at), capacity - 1);
    *(char *)mempcpy(string, cursor->at, length) = '\0';
    cursor->at = close + 1;
    return true;
}

static bool take_extent(Cursor *cursor, uint64_t *extent) {
    skip_spaces(cursor);
    const char *start = cursor->at;
    for (*extent = 0; cursor->at < cursor->end && isdigit((unsigned char)*cursor->at); cursor->at++)
        if (__builtin_mul_overflow(*extent, 10, extent) ||
            __builtin_add_overflow(*extent, *cursor->at - '0', extent))
            return false;
    bool found = cursor->at > start;
    take(cursor, "L"); /* from Python 2 */
    return found;
}

/* The rank may come out larger than a gantry_shape holds. */
static bool take_shape(Cursor *cursor, gantry_shape *shape) {
    if (!take(cursor, "("))
        return false;
    for (shape->rank = 0; !take(cursor, ")"); shape->rank++) {
        if (!take_extent(cursor, &shape->extents[shape->rank % LENGTH(shape->extents)]))
            return false;
        take(cursor, ",");
    }
    return true;
}

static bool read_header(Cursor cursor, Header *header, Problem *problem) {
    bool has_descr = false, has_order = false, has_shape = false, sound = take(&cursor, "{");
    while (sound && !take(&cursor, "}")) {
        char key[16] = "";
        sound = take_string(&cursor, key, sizeof key) && take(&cursor, ":");
        if (sound && equal(key, "descr")) {
            if (take(&cursor, "["))
                return complain(problem, "it holds records; save each field as an array");
            sound = has_descr = take_string(&cursor, header->descr, sizeof header->descr);
        } else if (sound && equal(key, "fortran_order")) {
            header->fortran_order = take(&cursor, "True");
            sound = has_order = header->fortran_order || take(&cursor, "False");
        } else {
            sound = has_shape = sound && equal(key, "shape") && take_shape(&cursor, &header->shape);
        }
        take(&cursor, ",");
    }
    if (!sound || !has_descr || !has_order || !has_shape)
        return complain(problem, "its .npy header is damaged");
    return header->shape.rank <= LENGTH(header->shape.extents) ||
           complain(problem, "it has %zu dimensions, and a buffer at most %zu", header->shape.rank,
                    LENGTH(header->shape.extents));
}

typedef struct {
    char text[4];
} TypeCode;

static TypeCode type_code(gantry_dtype dtype) {
    static const char letters[] = {
        [GANTRY_SIGNED] = 'i', [GANTRY_UNSIGNED] = 'u', [GANTRY_FLOATING] = 'f'};
    return (TypeCode){{dtype == GANTRY_BF16 ? 'V' : letters[gantry_dtype_kind(dtype)],
                       (char)('0' + gantry_dtype_size(dtype))}};
}

static bool read_dtype(const char *descr, gantry_dtype expected, gantry_dtype *dtype,
                       Problem *problem) {
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    if (equal(code, "b1"))
        code = "u1";
    for (*dtype = 1; !equal(code, type_code(*dtype).text); ++*dtype)
        if (!gantry_dtype_size(*dtype + 1))
            return complain(problem, "its NumPy type '%s' is none of" DTYPE_NAMES, descr);
    if (*dtype == GANTRY_BF16 && expected != GANTRY_BF16)
        return complain(problem, "its elements are two opaque bytes; if they are bf16, say so");
    return !expected || expected == *dtype ||
           complain(problem, "it holds %s, not %s; a dtype does not convert, so leave it out",
                    gantry_dtype_name(*dtype), gantry_dtype_name(expected));
}

/* Copies the elements into row-major order and little-endian form. */
static void rearrange(const Array *array, const char *from, bool fortran_order, bool big_endian) {
    const gantry_shape *shape = &array->shape;
    size_t element = gantry_dtype_size(array->dtype), reverse = big_endian ? element - 1 : 0;
    uint64_t strides[LENGTH(shape->extents)], position[LENGTH(shape->extents)] = {0};
    for (size_t i = 0, stride = element; i < shape->rank; i++) {
        size_t axis = fortran_order ? i : shape->rank - 1 - i;
        strides[axis] = stride;
        stride *= shape->extents[axis];
    }
    for (size_t to = 0, at = 0; to < array->size; to += element) {
        for (size_t byte = 0; byte < element; byte++)
            array->storage[to + byte] = from[at + (byte ^ reverse)];
        for (size_t axis = shape->rank; axis-- > 0;) {
            at += strides[axis];
            if (++position[axis] < shape->extents[axis])
                break;
            at -= position[axis] * strides[axis];
            position[axis] = 0;
        }
    }
}

bool npy_has_magic(const char *bytes, size_t size) {
    return size >= MAGIC_SIZE && memcmp(bytes, MAGIC, MAGIC_SIZE) == 0;
}

static bool find_header(const char *bytes, size_t size, Cursor *header, Problem *problem) {
    if (!npy_has_magic(bytes, size))
        return complain(problem, "it does not begin as a .npy file does, with \\x93NUMPY");
    unsigned version = size > MAGIC_SIZE ? (unsigned char)bytes[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return complain(problem, "it has .npy version %u; 1 to 3 can be read", version);
    size_t start = VERSION_END + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t)), length = 0;
    if (size >= start)
        memcpy(&length, bytes + VERSION_END, start - VERSION_END);
    if (size < start + length)
        return complain(problem, "it is cut short, inside its header");
    *header = (Cursor){bytes + start, bytes + start + length};
    return true;
}

bool npy_read(const char *bytes, size_t size, gantry_dtype expected, Array *array,
              Problem *problem) {
    Cursor text;
    Header header = {0};
    if (!find_header(bytes, size, &text, problem) || !read_header(text, &header, problem) ||
        !read_dtype(header.descr, expected, &array->dtype, problem))
        return false;
    array->shape = header.shape;
    array->data = text.end;
    array->size = (size_t)(bytes + size - text.end);
    size_t element = gantry_dtype_size(array->dtype);
    uint64_t count = shape_count(&array->shape);
    if (array->size / element != count || array->size % element)
        return complain(
            problem, "it %s: its header promises %" PRIu64 " of %s, and %zu bytes follow",
            array->size / element < count ? "is cut short" : "holds more than one array", count,
            gantry_dtype_name(array->dtype), array->size);

    bool big_endian = *header.descr == '>';
    if (count == 0 || (!big_endian && !header.fortran_order))
        return true;
    if (!(array->storage = malloc(array->size)))
        return complain(problem, "out of memory for its %zu bytes", array->size);
    rearrange(array, array->data, header.fortran_order, big_endian);
    array->data = array->storage;
    return true;
}

void npy_write_header(FILE *out, gantry_dtype dtype, const gantry_shape *shape) {
    char dict[320];
    int length = snprintf(dict, sizeof dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                          gantry_dtype_size(dtype) == 1 ? '|' : '<', type_code(dtype).text);
    for (size_t i = 0; i < shape->rank; i++)
        length += snprintf(dict + length, sizeof dict - (size_t)length, "%s%" PRIu64, i ? ", " : "",
                           shape->extents[i]);
    length += snprintf(dict + length, sizeof dict - (size_t)length, "%s), }",
                       shape->rank == 1 ? "," : "");

    int start = VERSION_END + sizeof(uint16_t);
    int padded = roundup(start + length + 1, HEADER_ALIGNMENT) - start;
    fprintf(out, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded % 256, padded / 256, padded - 1, dict);
}
