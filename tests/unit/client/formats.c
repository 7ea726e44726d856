/* The readers and writers of text, raw and .npy files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "client/cli/formats/writer.h"

typedef struct {
    char data[400];
    size_t size;
} File;

static File write_array(const Array *array, Format format) {
    File file = {0};
    Writer writer = {.out = fmemopen(file.data, sizeof file.data, "w"),
                     .format = format,
                     .dtype = array->dtype,
                     .shape = array->shape};
    writer_begin(&writer);
    /* In parts that end inside rows. */
    for (size_t at = 0; at < array->size; at += gantry_dtype_size(array->dtype))
        writer_add(&writer, array->data + at, 1);
    writer_end(&writer);
    file.size = (size_t)ftell(writer.out);
    fclose(writer.out);
    return file;
}

/* The array as JSON, or the problem. A copy of the exact size lets ASan see a read beyond it. */
static File outcome(const char *bytes, size_t size, ReadOptions options) {
    char *copy = malloc(size ?: 1);
    Array array;
    Problem problem;
    File file = {0};
    if (array_read(memcpy(copy, bytes, size), size, &options, &array, &problem))
        file = write_array(&array, FORMAT_JSON);
    else
        snprintf(file.data, sizeof file.data, "%s", problem.message);
    array_deinit(&array);
    free(copy);
    return file;
}

static void assert_holds(File file, const char *words) {
    if (!strstr(file.data, words))
        fail_msg("expected %s, got %s", words, file.data);
}

#define assert_text(text, words, ...) \
    assert_holds(outcome(text, sizeof(text) - 1, (ReadOptions){__VA_ARGS__}), words)

#define TWO_BY_TWO "\"shape\": [2, 2], \"values\": [1, 2, 3, 4]}"

static void text_is_read_as_loadtxt_reads_it(void **state) {
    assert_text("1 2\n3 4\n", "{\"dtype\": \"f64\", " TWO_BY_TWO, 0);
    assert_text("1 2\r\n3 4", TWO_BY_TWO, 0);
    assert_text("1 2\r3 4\r", TWO_BY_TWO, 0);
    assert_text("\xef\xbb\xbf# x y\n\n\t1 \t 2 # first\n  \n3 4 \n\n", TWO_BY_TWO, 0);
    assert_text("x,y\n1, 2\n 3 ,4\n", TWO_BY_TWO, .delimiter = ',', .skip_rows = 1);
    assert_text("a;2;1\nb;4;3\n", TWO_BY_TWO, .delimiter = ';', .columns = {{-1, -1}, {1, 1}},
                .column_ranges = 2);
    assert_text("\"1\",2,\n,,\n3,\"4\",\n", TWO_BY_TWO, .delimiter = ',');
    assert_text("\"a, #b\",1,2\nc,3,4", TWO_BY_TWO, .delimiter = ',', .columns = {{1, 2}},
                .column_ranges = 1);
    assert_text("1 2 3\n", "\"shape\": [3]", 0);
    assert_text("1\n2\n3\n", "\"shape\": [3]", 0);
    assert_text("# nothing\n", "\"shape\": [0], \"values\": []", 0);
    assert_text("NaN -inf 1e3", "[\"nan\", \"-inf\", 1000]", .dtype = GANTRY_F16);
    assert_text("18446744073709551615", "[18446744073709551615]", .dtype = GANTRY_U64);
}

static void bad_text_is_refused_with_its_line(void **state) {
    assert_text("1\r\n\r\nthree\r\n", "line 3: 'three' is not a number", 0);
    assert_text("1\n#N/A\n3\n", "line 2: #N/A", 0);
    assert_text("1,\n3,4\n", "line 1: column 1 is empty", .delimiter = ',');
    assert_text("1,2\n3,\n", "line 2: column 1 is empty", .delimiter = ',');
    assert_text("x y\n1 2\n", "--skip-rows", 0);
    assert_text("1,2\n", "--delimiter", 0);
    assert_text("1,5;2\n", "decimal sign", .delimiter = ';');
    assert_text("1 2\n3\n", "line 2 has 1 columns, but line 1 has 2", 0);
    assert_text("1\t\t3\n", "line 1: column 1 is empty", .delimiter = '\t');
    assert_text("1 2\n", "no column 2", .columns = {{0, 2}}, .column_ranges = 1);
    assert_text("1 2\n", "no column -3", .columns = {{-3, -3}}, .column_ranges = 1);
    assert_text("255\n256\n", "line 2: '256' is out of range for u8", .dtype = GANTRY_U8);
    assert_text("1.5", "not a whole number", .dtype = GANTRY_I32);
    assert_text("\xff\xfe"
                "1\0\n\0",
                "UTF-16", 0);
}

static void raw_bytes_are_whole_elements(void **state) {
    assert_text("\1\0\2\0", "\"u8\", \"shape\": [4]", .format = FORMAT_RAW);
    assert_text("\1\0\2\0", "[1, 2]", .format = FORMAT_RAW, .dtype = GANTRY_I16);
    assert_text("\1\0\2", "3 bytes", .format = FORMAT_RAW, .dtype = GANTRY_I16);
}

static File npy(char version, const char *dict, const char *data, size_t size) {
    File file = {.data = "\x93NUMPY"};
    file.data[6] = version;
    file.data[8] = (char)strlen(dict);
    char *end = stpcpy(file.data + (version == 1 ? 10 : 12), dict);
    file.size = (size_t)((char *)mempcpy(end, data, size) - file.data);
    return file;
}

static File read_npy(File file, gantry_dtype dtype) {
    return outcome(file.data, file.size, (ReadOptions){.format = FORMAT_NPY, .dtype = dtype});
}

#define DICT(descr, order, shape) \
    "{'descr': '" descr "', 'fortran_order': " order ", 'shape': (" shape "), }\n"
#define assert_npy(version, dict, data, dtype, words) \
    assert_holds(read_npy(npy(version, dict, data, sizeof(data) - 1), dtype), words)

static void npy_of_any_order_is_read(void **state) {
    assert_npy(1, DICT("|u1", "False", "2, 2"), "\1\2\3\4", 0, TWO_BY_TWO);
    assert_npy(2, DICT("<i2", "False", "2L, 2L"), "\1\0\2\0\3\0\4\0", GANTRY_I16, TWO_BY_TWO);
    assert_npy(3, DICT(">i2", "True", "2, 2"), "\0\1\0\3\0\2\0\4", 0, TWO_BY_TWO);
    assert_npy(1, DICT("|i1", "True", "2, 3, 2"), "\0\6\2\10\4\12\1\7\3\11\5\13", 0,
               "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]");
    assert_npy(1, DICT(">f4", "False", ""), "\x40\x20\0\0", 0, "\"shape\": [], \"values\": [2.5]");
    assert_npy(1, DICT("<f8", "True", "0, 3"), "", 0, "\"shape\": [0, 3]");
    assert_npy(1, DICT("|b1", "False", "2,"), "\1\0", 0, "\"u8\"");
    assert_npy(1, DICT("<V2", "False", "1,"), "\x80\x3f", GANTRY_BF16, "[1]");
    assert_npy(1, "{\"shape\":(1,),\"fortran_order\":False,\"descr\":\"u1\"}", "\7", 0, "[7]");
}

static void bad_npy_is_refused_with_the_cause(void **state) {
    assert_npy(1, DICT("<f4", "False", "1,"), "1234", GANTRY_F64, "holds f32, not f64");
    assert_npy(1, DICT("<c8", "False", "1,"), "12345678", 0, "'<c8'");
    assert_npy(1, DICT("<V2", "False", "1,"), "12", 0, "bf16");
    assert_npy(1, "{'descr': [('x', '<f4')]}", "", 0, "records");
    assert_npy(1, DICT("|u1", "False", "3,"), "12", 0, "cut short");
    assert_npy(1, DICT("|u1", "False", "1,"), "12", 0, "more than one array");
    assert_npy(1, DICT("|u1", "False", "4294967296, 4294967296"), "", 0, "cut short");
    assert_npy(1, DICT("|u1", "False", "1,1,1,1,1,1,1,1,1"), "1", 0, "9 dimensions");
    assert_npy(1, DICT("|u1", "False", "-1,"), "", 0, "damaged");
    assert_npy(1, "{'descr': '|u1', 'shape': ()}", "1", 0, "damaged");
    assert_npy(4, DICT("|u1", "False", ""), "1", 0, "version 4");
    assert_text("1 2 3", "NUMPY", .format = FORMAT_NPY);

    File whole = npy(2, DICT(">u2", "True", "1, 2"), "1234", 4);
    while (whole.size-- > 0)
        assert_null(strstr(read_npy(whole, 0).data, "values"));
}

static void what_is_written_is_read_back(void **state) {
    const uint16_t values[] = {1, 2, 3, 4, 5, 6};
    Array array = {GANTRY_U16, GANTRY_SHAPE(1, 2, 3), (const char *)values, sizeof values, NULL};
    assert_string_equal(write_array(&array, FORMAT_TEXT).data, "1 2 3\n4 5 6\n");
    assert_memory_equal(write_array(&array, FORMAT_RAW).data, values, sizeof values);

    File file = write_array(&array, FORMAT_NPY);
    assert_int_equal(file.size, 128 + sizeof values);
    assert_string_equal(read_npy(file, 0).data, write_array(&array, FORMAT_JSON).data);
    array.shape = (gantry_shape)GANTRY_SHAPE(6);
    file = write_array(&array, FORMAT_NPY);
    const char start[] =
        "\x93NUMPY\1\0v\0{'descr': '<u2', 'fortran_order': False, 'shape': (6,), } ";
    assert_memory_equal(file.data, start, sizeof start - 1);
    assert_int_equal(file.data[127], '\n');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_read_as_loadtxt_reads_it),
        cmocka_unit_test(bad_text_is_refused_with_its_line),
        cmocka_unit_test(raw_bytes_are_whole_elements),
        cmocka_unit_test(npy_of_any_order_is_read),
        cmocka_unit_test(bad_npy_is_refused_with_the_cause),
        cmocka_unit_test(what_is_written_is_read_back),
    };
    return cmocka_run_group_tests_name("client formats", tests, NULL, NULL);
}
