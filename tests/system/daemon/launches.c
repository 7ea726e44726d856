/* However kernels and shapes follow each other, each launch runs as it was asked for. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/system/daemon/support.h"

#define VARIETY TEST_KERNELS("variety")

enum {
    SIGNERS = 13,
    STREAMS = 20,
    ROWS = 1000,
    /* A kernel that is launched this often in a row gets a graph; with attributes, this often. */
    HABIT = 70,
    LONG_HABIT = 300,
    /* More of each than a worker keeps graphs for. */
    ADDERS = 300,
    CLUSTER_HABITS = 20,
};

typedef struct {
    uint32_t kernel, tag, grid, block, shared, cluster;
} Row;

enum {
    ROW_WORDS = sizeof(Row) / sizeof(uint32_t)
};

static Row random_row(uint64_t *seed) {
    Row row = {.kernel = random_next(seed) % SIGNERS, .tag = (uint32_t)random_next(seed)};
    row.cluster = random_next(seed) % 8 || served->max_cluster == 1 ? 1 : 2;
    row.grid = row.cluster * (1 + random_next(seed) % 3);
    row.block = 1 + random_next(seed) % 40;
    row.shared = random_next(seed) % 3 * (served->max_shared / 2);
    return row;
}

/* `kernel` is NULL for the row's own. */
static void launch_row(gantry_view table, size_t index, Row row, const char *kernel,
                       const gantry_work *work) {
    static uint32_t words[1 << (SIGNERS - 1)];
    char name[16];
    snprintf(name, sizeof name, "sign_%u", row.kernel);
    words[(1 << row.kernel) - 1] = row.tag;
    table.offset = gantry_uint(index * ROW_WORDS);
    gantry_arg args[] = {gantry_pointer(table),
                         {GANTRY_ARG_BYTES, .count = sizeof *words << row.kernel, .bytes = words}};
    assert_ok(
        gantry_launch(gpu,
                      GANTRY_OPTIONS(gantry_launch_options, .module = gantry_by_name("variety"),
                                     .kernel = kernel ?: name, .grid = GANTRY_SHAPE(row.grid),
                                     .block = GANTRY_SHAPE(row.block),
                                     .cluster = {row.cluster > 1, {row.cluster}},
                                     .cluster_policy = row.cluster == 4 ? GANTRY_SPREAD : 0,
                                     .shared = row.shared, .args = args, .arg_count = 2),
                      work));
}

static void expect_rows(gantry_view table, const Row *wanted, size_t count) {
    static Row got[ROWS];
    assert_ok(gantry_read(gpu, table, got, count * sizeof *got, NULL));
    assert_memory_equal(got, wanted, count * sizeof *got);
}

/* They wait for the gate, so that all are on the device at once. */
static void open_streams_behind_the_gate(gantry_handle *streams) {
    gantry_handle event;
    assert_ok(gantry_event(gpu, &event));
    assert_ok(gantry_record(gpu, event, FORGET));
    for (size_t i = 0; i < STREAMS; i++) {
        assert_ok(gantry_stream(gpu, NULL, &streams[i]));
        assert_ok(
            gantry_wait_event(gpu, event, WORK(.flags = GANTRY_FORGET, .stream = streams[i])));
    }
}

static void queued_launches_keep_their_own_kernels_and_shapes(void **state) {
    static Row rows[ROWS];
    gantry_handle streams[STREAMS];
    gantry_view table = vector_of(GANTRY_U32, (uint64_t)ROWS * ROW_WORDS, NULL);
    load_as(gpu, "k", KERNELS);
    load_as(gpu, "variety", VARIETY);
    Gate gate = gate_close(gpu, NULL);
    open_streams_behind_the_gate(streams);
    uint64_t seed = 1;
    for (size_t i = 0; i < ROWS; i++)
        launch_row(table, i, rows[i] = random_row(&seed), NULL,
                   WORK(.flags = GANTRY_FORGET, .stream = streams[i % STREAMS]));
    assert_int_equal(domain_number(gpu, "queued"), 2 + STREAMS + ROWS);
    gate_open(gpu, gate);
    for (size_t i = 0; i < STREAMS; i++)
        assert_ok(gantry_sync(gpu, WORK(.stream = streams[i])));
    expect_rows(table, rows, ROWS);
}

static void no_launch_waits_for_another_streams_kernel(void **state) {
    static Row rows[ROWS];
    gantry_handle other;
    gantry_view table = vector_of(GANTRY_U32, (uint64_t)ROWS * ROW_WORDS, NULL);
    load_as(gpu, "k", KERNELS);
    load_as(gpu, "variety", VARIETY);
    assert_ok(gantry_stream(gpu, NULL, &other));
    Gate gate = gate_close(gpu, WORK(.stream = other));
    uint64_t seed = 2;
    for (size_t i = 0; i < ROWS; i++)
        launch_row(table, i, rows[i] = random_row(&seed), NULL, NULL);
    expect_rows(table, rows, ROWS);
    assert_int_equal(gantry_wait(gpu, gate.ticket, 0), 0);
    gate_open(gpu, gate);
}

/*
 * Most are awaited, since a worker builds the graph for a cluster while the device is idle. The
 * last are queued, so that the graph is updated while it has launches to come.
 */
static void check_cluster_habit(Row row, const char *kernel, uint64_t *seed) {
    static Row rows[LONG_HABIT];
    gantry_view table = vector_of(GANTRY_U32, (uint64_t)LONG_HABIT * ROW_WORDS, NULL);
    Gate gate = {0};
    for (size_t i = 0; i < LONG_HABIT; i++) {
        row.tag = (uint32_t)random_next(seed);
        row.grid = row.cluster * (1 + random_next(seed) % 2);
        row.block = 1 + random_next(seed) % 8;
        row.shared = random_next(seed) % 3 * 1024;
        if (i == LONG_HABIT - HABIT)
            gate = gate_close(gpu, NULL);
        launch_row(table, i, rows[i] = row, kernel, gate.words ? FORGET : NULL);
    }
    gate_open(gpu, gate);
    expect_rows(table, rows, LONG_HABIT);
}

static void habits_keep_their_own_clusters(void **state) {
    need_cluster(4);
    const uint32_t clusters[] = {2, 3, 4, served->max_cluster};
    load_as(gpu, "k", KERNELS);
    load_as(gpu, "variety", VARIETY);
    uint64_t seed = 4;
    for (uint32_t i = 0; i < CLUSTER_HABITS; i++)
        check_cluster_habit((Row){.kernel = i / 4, .cluster = clusters[i % 4]}, NULL, &seed);
    check_cluster_habit((Row){.cluster = 2}, "paired", &seed);
}

static void a_cooperative_habit_still_meets(void **state) {
    static Row rows[2 * LONG_HABIT];
    gantry_view table = vector_of(GANTRY_U32, (uint64_t)2 * LONG_HABIT * ROW_WORDS, NULL);
    load_as(gpu, "variety", VARIETY);
    for (uint32_t i = 0; i < 2 * LONG_HABIT; i++) {
        uint32_t cluster = MIN(1 + i / LONG_HABIT, served->max_cluster);
        Row row = rows[i] = (Row){0, 1001 * i, cluster * (1 + i % 3), 1 + i % 40, 0, cluster};
        gantry_view place = table;
        place.offset = gantry_uint((uint64_t)i * ROW_WORDS);
        gantry_arg args[] = {gantry_pointer(place), gantry_scalar(GANTRY_U8, gantry_uint(i % 256)),
                             gantry_scalar(GANTRY_U32, gantry_uint(row.tag - i % 256))};
        gantry_launch_options launch =
            GANTRY_INIT(gantry_launch_options, .module = gantry_by_name("variety"),
                        .kernel = "meet", .grid = GANTRY_SHAPE(row.grid),
                        .block = GANTRY_SHAPE(row.block), .cluster = {cluster > 1, {cluster}},
                        .flags = GANTRY_COOPERATIVE, .args = args, .arg_count = 3);
        assert_ok(gantry_launch(gpu, &launch, NULL));
    }
    expect_rows(table, rows, (size_t)2 * LONG_HABIT);
}

/* Kernel `add_N` adds N to a total. Its second parameter is only there to vary in size. */
static size_t padding_of(int adder) {
    return 1 + (size_t)adder % 7 * 100;
}

static void load_adders(void) {
    char *ptx;
    size_t length;
    FILE *out = open_memstream(&ptx, &length);
    fputs(".version 7.0\n.target sm_75\n.address_size 64\n", out);
    for (int i = 0; i < ADDERS; i++)
        fprintf(out,
                ".visible .entry add_%d(.param .u64 total, .param .b8 padding[%zu]) {\n"
                ".reg .u64 at;\nld.param.u64 at, [total];\nred.add.u32 [at], %d;\nret;\n}\n",
                i, padding_of(i), i);
    fclose(out);
    assert_ok(gantry_load(gpu, GANTRY_OPTIONS(gantry_module_options, .name = "adders"), ptx, length,
                          NULL));
    free(ptx);
}

static void queue_adder(int adder, gantry_view total) {
    static const char padding[1024];
    char name[16];
    snprintf(name, sizeof name, "add_%d", adder);
    gantry_arg args[] = {gantry_pointer(total),
                         {GANTRY_ARG_BYTES, .count = padding_of(adder), .bytes = padding}};
    gantry_launch_options launch = GANTRY_INIT(
        gantry_launch_options, .module = gantry_by_name("adders"), .kernel = name,
        .grid = GANTRY_SHAPE(1), .block = GANTRY_SHAPE(1), .args = args, .arg_count = 2);
    assert_ok(gantry_launch(gpu, &launch, FORGET));
}

/* On a GPU a graph cannot run beside itself, so the gate's must not be lent to an adder. */
static void graphs_change_hands_beside_another_streams_habit(void **state) {
    gantry_handle other;
    gantry_view total = new_ints(gpu, NULL, 1);
    load_as(gpu, "k", KERNELS);
    load_adders();
    assert_ok(gantry_stream(gpu, NULL, &other));
    for (int again = 0; again < HABIT; again++)
        gate_open(gpu, gate_close(gpu, WORK(.stream = other)));
    Gate gate = gate_close(gpu, WORK(.stream = other));
    for (int i = 0; i < ADDERS * HABIT; i++)
        queue_adder(i % ADDERS, total);
    assert_int_equal(read_int(gpu, total), HABIT * ADDERS * (ADDERS - 1) / 2);
    assert_int_equal(gantry_wait(gpu, gate.ticket, 0), 0);
    gate_open(gpu, gate);
}

static void a_launch_that_is_almost_like_the_last_is_its_own(void **state) {
    gantry_view table = vector_of(GANTRY_U32, ROW_WORDS, NULL);
    load_as(gpu, "variety", VARIETY);
    /* A worker remembers the parameters of the first, and those of the last are too large. */
    for (uint32_t kernel = 0; kernel < SIGNERS; kernel += 6) {
        Row row = {kernel, 1, 1, 1, 0, 1};
        uint32_t *fields[] = {&row.tag, &row.grid, &row.block, &row.shared};
        for (size_t i = 0; i < HABIT + 16; i++) {
            if (i >= HABIT && i % 2)
                ++*fields[i / 2 % 4];
            launch_row(table, 0, row, NULL, NULL);
            expect_rows(table, &row, 1);
            assert_ok(gantry_fill(gpu, table, gantry_int(0), NULL));
        }
    }
}

static void a_deep_stack_may_follow_shallow_ones(void **state) {
    const Row rows[] = {{0, 11, 1, 1, 0, 1}, {0, 2222, 2, 33, 0, 1}, {0, 33, 1, 1, 0, 1}};
    gantry_view table = vector_of(GANTRY_U32, (uint64_t)3 * ROW_WORDS, NULL);
    load_as(gpu, "variety", VARIETY);
    for (size_t i = 0; i < 3; i++)
        for (int again = 0; again < HABIT; again++)
            launch_row(table, i, rows[i], i == 1 ? "deep" : NULL, FORGET);
    expect_rows(table, rows, 3);
}

static void a_module_that_is_loaded_again_runs_its_own_kernels(void **state) {
    uint64_t seed = 3;
    for (int round = 0; round < 4; round++) {
        Row rows[SIGNERS];
        gantry_view table = vector_of(GANTRY_U32, (uint64_t)SIGNERS * ROW_WORDS, NULL);
        load_as(gpu, "variety", VARIETY);
        for (size_t i = 0; i < SIGNERS; i++) {
            rows[i] = random_row(&seed);
            for (int again = 0; again < HABIT; again++)
                launch_row(table, i, rows[i], NULL, FORGET);
        }
        expect_rows(table, rows, SIGNERS);
        gantry_view signatures = {
            .object.name = "variety", .variable = "signatures", .dtype = GANTRY_I32};
        assert_int_equal(read_int(gpu, signatures), SIGNERS * HABIT);
        assert_ok(gantry_remove(gpu, "variety"));
        usleep(50 * 1000); /* for the unload, so that the next kernels may get the same addresses */
    }
}

static void count_lines(void *lines, const char *text, size_t length, uint64_t dropped) {
    for (size_t i = 0; i < length; i++)
        *(int *)lines += text[i] == '\n';
}

static void a_kernel_that_is_a_habit_still_prints_before_its_reply(void **state) {
    int lines = 0;
    gantry_connection *listener =
        daemon_connect(served, GANTRY_OPTIONS(gantry_connect_options, .on_output = count_lines,
                                              .context = &lines));
    load_as(listener, "k", STATEFUL);
    for (int count = 1; count <= HABIT; count++) {
        assert_ok_on(listener, gantry_launch(listener, ONE_THREAD("greet", I32(count)), NULL));
        assert_int_equal(lines, count);
    }
    gantry_disconnect(listener);
}

static void a_kernel_that_is_a_habit_can_still_be_blamed(void **state) {
    gantry_view place = new_ints(gpu, NULL, 1);
    load_as(gpu, "k", KERNELS);
    for (int value = 1; value <= HABIT; value++)
        assert_ok(gantry_launch(gpu, ONE_THREAD("store", gantry_pointer(place), I32(value)), NULL));
    assert_refused(gantry_launch(gpu, ONE_THREAD("store", U64(8), I32(0)), NULL), FAULT, "store");
    assert_int_equal(read_int(gpu, place), HABIT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(queued_launches_keep_their_own_kernels_and_shapes),
        system_test(no_launch_waits_for_another_streams_kernel),
        system_test(habits_keep_their_own_clusters),
        system_test(a_cooperative_habit_still_meets),
        system_test(graphs_change_hands_beside_another_streams_habit),
        system_test(a_launch_that_is_almost_like_the_last_is_its_own),
        system_test(a_deep_stack_may_follow_shallow_ones),
        system_test(a_module_that_is_loaded_again_runs_its_own_kernels),
        system_test(a_kernel_that_is_a_habit_still_prints_before_its_reply),
        system_test(a_kernel_that_is_a_habit_can_still_be_blamed),
    };
    return run_system_tests("launches", tests, "[default]\nclient_queued = 2000\n");
}
