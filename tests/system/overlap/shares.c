/* Shares of the multiprocessors: where kernels run, what follows from that, and what is refused. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/system/client/shell.h"
#include "tests/system/overlap/support.h"

#define EIGHT "multiprocessors = 8\n"
#define A_HAS_EIGHT DOMAIN("a", OVERLAPS EIGHT) DOMAIN("b", OVERLAPS) DOMAIN("apart", "")

enum {
    MAX_MULTIPROCESSORS = 512,
    BLOCKS = 1024,
};

/* A flag for each multiprocessor. */
typedef struct {
    uint8_t flags[MAX_MULTIPROCESSORS];
} Set;

static int64_t count(const Set *set) {
    int64_t sum = 0;
    for (size_t i = 0; i < MAX_MULTIPROCESSORS; i++)
        sum += set->flags[i];
    return sum;
}

static void assert_disjoint(const Set *one, const Set *other) {
    for (size_t i = 0; i < MAX_MULTIPROCESSORS; i++)
        assert_false(one->flags[i] && other->flags[i]);
}

/*
 * Under NVIDIA's MPS, each share numbers its multiprocessors from 0. There, two are disjoint if
 * both can be full at once.
 */
static volatile int *fill(gantry_connection *client, int blocks) {
    void *words;
    gantry_handle buffer;
    const gantry_buffer_options *two = BUFFER(.dtype = GANTRY_I32, .shape = GANTRY_SHAPE(2));
    assert_ok_on(client, gantry_alloc_host(client, two, &words, &buffer));
    gantry_launch_options occupy = *ONE_THREAD("occupy", gantry_pointer(HELD(buffer)));
    occupy.module = gantry_by_name("o");
    occupy.grid.extents[0] = (uint64_t)blocks;
    occupy.shared = served->max_shared;
    assert_ok_on(client, gantry_launch(client, &occupy, FORGET));
    volatile int *gate = words;
    eventually(gate[0] == blocks);
    return gate;
}

static void assert_apart(gantry_connection *a, const Set *of_a, gantry_connection *b,
                         const Set *of_b) {
    if (has_stand_in) {
        assert_disjoint(of_a, of_b);
        return;
    }
    volatile int *first = fill(a, (int)count(of_a)), *second = fill(b, (int)count(of_b));
    assert_int_equal(first[0], count(of_a));
    first[1] = second[1] = 1;
    assert_ok_on(a, gantry_sync(a, NULL));
    assert_ok_on(b, gantry_sync(b, NULL));
}

static gantry_connection *enter_to_locate(const char *domain) {
    gantry_connection *client = enter_with_kernels(NULL, domain);
    load_as(client, "o", "tests/kernels/overlap.ptx");
    const gantry_buffer_options *flags =
        BUFFER(.name = "seen", .dtype = GANTRY_U8, .shape = GANTRY_SHAPE(MAX_MULTIPROCESSORS));
    assert_ok_on(client, gantry_alloc(client, flags, NULL));
    return client;
}

#define LOCATE(...)                                                                          \
    GANTRY_OPTIONS(gantry_launch_options, .module = gantry_by_name("o"), .kernel = "locate", \
                   .args = (gantry_arg[]){gantry_pointer(NAMED("seen"))}, .arg_count = 1,    \
                   __VA_ARGS__)
#define EVERYWHERE \
    LOCATE(.grid = GANTRY_SHAPE(served->on_cpu ? 32 : BLOCKS), .block = GANTRY_SHAPE(1))

/* Where the client's kernels have run since it last asked. */
static Set take_seen(gantry_connection *client) {
    Set set;
    assert_ok_on(client, gantry_read(client, NAMED("seen"), &set, sizeof set, NULL));
    assert_ok_on(client, gantry_fill(client, NAMED("seen"), gantry_int(0), NULL));
    return set;
}

static Set locate(gantry_connection *client) {
    assert_ok_on(client, gantry_launch(client, EVERYWHERE, NULL));
    return take_seen(client);
}

static int64_t device_number(gantry_connection *client, const char *key) {
    const gantry_node *devices;
    assert_ok_on(client, gantry_devices(client, &devices));
    return number_at(node_at(devices, "devices.0"), key);
}

static int64_t total(void) {
    return device_number(gpu, "total_multiprocessors");
}

static Set assert_runs_on(gantry_connection *client, const char *share, int64_t multiprocessors) {
    Set set = locate(client);
    assert_int_equal(count(&set), multiprocessors);
    assert_string_equal(domain_text(client, "share"), share);
    assert_int_equal(domain_number(client, "multiprocessors"), multiprocessors);
    assert_int_equal(device_number(client, "multiprocessors"), multiprocessors);
    return set;
}

static gantry_code set_share(const char *domain, int64_t multiprocessors) {
    char text[32];
    snprintf(text, sizeof text, "%lld", (long long)multiprocessors);
    return gantry_limit(gpu, domain, &(gantry_quota){"multiprocessors", text}, 1);
}

static void a_share_is_kept_from_the_others_who_overlap(void **state) {
    start_daemon(A_HAS_EIGHT DOMAIN("capped", EIGHT));
    gantry_connection *b = enter_to_locate("b"), *a = enter_to_locate("a");
    Set rest = assert_runs_on(b, "rest", total() - 8), reserved = assert_runs_on(a, "reserved", 8);
    assert_apart(a, &reserved, b, &rest);
    assert_runs_on(enter_to_locate("apart"), "none", total());
    assert_runs_on(enter_to_locate("capped"), "cap", 8);
}

static void without_mps_a_share_is_a_cap(void **state) {
    set_variable("PATH", "/nowhere");
    start_daemon(A_HAS_EIGHT);
    assert_runs_on(enter_to_locate("a"), "cap", 8);
}

static void shares_are_rounded_up_for_each_model(void **state) {
    need_stand_in();
    static const struct {
        const char *model;
        int64_t one, five;
    } rows[] = {{"sm_75", 2, 6}, {"sm_86", 4, 8}, {"sm_90", 8, 8}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        overlap_end(state);
        set_variable("GANTRY_TEST_MODEL", rows[i].model);
        start_daemon(DOMAIN("a", OVERLAPS "multiprocessors = 1\n")
                         DOMAIN("b", OVERLAPS "multiprocessors = 5\n"));
        Set a = assert_runs_on(enter_to_locate("a"), "reserved", rows[i].one);
        Set b = assert_runs_on(enter_to_locate("b"), "reserved", rows[i].five);
        assert_disjoint(&a, &b);
    }
}

/* Six groups of two, and four multiprocessors left over. */
static void start_with_an_uneven_split(void) {
    need_stand_in();
    set_variable("GANTRY_TEST_MODEL", "sm_75");
    set_variable("STAND_IN_GROUPS", "6");
    start_daemon(DOMAIN("a", OVERLAPS "multiprocessors = 2\n") DOMAIN("b", OVERLAPS));
}

static void the_rest_has_what_is_in_no_group(void **state) {
    start_with_an_uneven_split();
    assert_runs_on(enter_to_locate("b"), "rest", 14);
    assert_ok(set_share("a", 14));
    gantry_connection *a = enter(NULL, "a");
    assert_refused_on(a, alloc_bytes(a, 1, NULL), DRIVER, "splits this device into 6 of 2");
    assert_ok(set_share("a", 4));
    eventually(alloc_bytes(a, 1, NULL) == GANTRY_OK);
    assert_runs_on(enter_to_locate("a"), "reserved", 4);
}

static void a_rest_that_the_driver_cannot_make_takes_turns(void **state) {
    set_variable("STAND_IN_BROKEN", "combining");
    start_with_an_uneven_split();
    gantry_connection *b = enter_to_locate("b");
    Set set = locate(b);
    assert_int_equal(count(&set), total());
    assert_string_equal(domain_text(b, "mode"), "turns");
    assert_string_equal(domain_text(b, "share"), "none");
    assert_non_null(strstr(domain_text(b, "obstacle"), "needs a driver newer"));
}

static void a_new_share_does_not_move_the_others(void **state) {
    need_stand_in();
    set_variable("GANTRY_TEST_MODEL", "sm_75");
    start_daemon(DOMAIN("a", OVERLAPS) DOMAIN("b", OVERLAPS "multiprocessors = 2\n"));
    gantry_connection *b = enter_to_locate("b");
    pid_t worker = serve_in_mode(b, "overlap");
    assert_ok(set_share("a", 4));
    assert_int_equal(serve_in_mode(b, "overlap"), worker);
    Set old = locate(b), new = assert_runs_on(enter_to_locate("a"), "reserved", 4);
    assert_disjoint(&old, &new);
}

static void the_rest_does_without_that_if_the_driver_says_so(void **state) {
    set_variable("STAND_IN_BROKEN", "mixing");
    start_with_an_uneven_split();
    assert_runs_on(enter_to_locate("b"), "rest", 10);
}

static void graphs_and_repeated_launches_keep_to_it(void **state) {
    start_daemon(A_HAS_EIGHT);
    gantry_connection *a = enter_to_locate("a");
    Set share = locate(a);
    /* So many that a worker would have made a graph of its own for them. */
    for (int i = 0; i < 40; i++)
        assert_ok_on(a, gantry_launch(a, EVERYWHERE, NULL));
    Set seen = take_seen(a);
    assert_memory_equal(&seen, &share, sizeof share);

    gantry_handle graph;
    const gantry_step step = {GANTRY_STEP_LAUNCH, .launch = EVERYWHERE};
    assert_ok_on(
        a, gantry_graph(a, GANTRY_OPTIONS(gantry_graph_options, .steps = &step, .step_count = 1),
                        &graph));
    assert_ok_on(a, gantry_replay(a, graph, NULL, 0, NULL));
    seen = take_seen(a);
    assert_memory_equal(&seen, &share, sizeof share);

    assert_ok(gantry_limit(gpu, "a", &(gantry_quota){"multiprocessors", "none"}, 1));
    assert_ok_on(a, gantry_replay(a, graph, NULL, 0, NULL));
    seen = take_seen(a);
    assert_int_equal(count(&seen), total());
}

static int64_t planned(gantry_connection *client, const gantry_launch_options *launch,
                       const char *path) {
    assert_ok_on(client, gantry_launch(client, launch, WORK(.flags = GANTRY_DRY_RUN)));
    return number_at(gantry_last_result(client)->reply, path);
}

static void occupancy_specs_and_cooperative_launches_follow_it(void **state) {
    start_daemon(DOMAIN("a", OVERLAPS));
    gantry_connection *a = enter_to_locate("a");
    const gantry_launch_options *one = LOCATE(.grid = GANTRY_SHAPE(1), .block = GANTRY_SHAPE(1024));
    const gantry_launch_options *spec = LOCATE(.spec = "con(block) con(thread=1024)");
    int64_t each = planned(a, one, "blocks_per_multiprocessor");
    assert_int_equal(planned(a, one, "resident_blocks"), each * total());
    assert_int_equal(planned(a, spec, "grid.0"), each * total());

    gantry_launch_options together = *one;
    together.flags = GANTRY_COOPERATIVE;
    together.grid = (gantry_shape)GANTRY_SHAPE((uint64_t)each * 8 + 1);
    assert_ok_on(a, gantry_launch(a, &together, NULL));

    assert_ok(set_share("a", 8));
    assert_refused_on(a, gantry_launch(a, &together, NULL), INVALID,
                      "a share of 8 multiprocessors");
    assert_int_equal(planned(a, one, "resident_blocks"), each * 8);
    assert_int_equal(planned(a, spec, "grid.0"), each * 8);
    together.grid = (gantry_shape)GANTRY_SHAPE((uint64_t)each * 8);
    assert_ok_on(a, gantry_launch(a, &together, NULL));
}

#define CLUSTER(blocks) \
    LOCATE(.grid = GANTRY_SHAPE(blocks), .cluster = GANTRY_SHAPE(blocks), .block = GANTRY_SHAPE(1))

static void a_cluster_too_large_for_it_is_refused(void **state) {
    start_daemon(DOMAIN("a", OVERLAPS));
    need_cluster(16);
    gantry_connection *a = enter_to_locate("a");
    assert_ok_on(a, gantry_launch(a, CLUSTER(16), NULL));
    assert_ok(set_share("a", 8));
    assert_refused_on(a, gantry_launch(a, CLUSTER(16), NULL), INVALID, "over the limit of 8");
    assert_non_null(strstr(gantry_last_error(a)->message, "a share of 8 multiprocessors"));
    assert_ok_on(a, gantry_launch(a, CLUSTER(8), NULL));
    assert_int_equal(device_number(a, "max_cluster"), 8);
}

#define SUM(...) \
    GANTRY_OPTIONS(gantry_reduce_options, .from = NAMED("x"), .ops = {GANTRY_SUM}, __VA_ARGS__)

static void reductions_follow_it(void **state) {
    start_daemon(DOMAIN("a", OVERLAPS));
    need_cluster(16);
    gantry_connection *a = enter(NULL, "a");
    assert_ok_on(a, gantry_fill(a, new_ints(a, "x", 100000), gantry_int(3), NULL));
    assert_ok_on(a, gantry_reduce(a, SUM(.tune_grid = 16, .tune_cluster = 16), NULL));
    assert_ok(set_share("a", 8));
    assert_refused_on(a, gantry_reduce(a, SUM(.tune_grid = 16, .tune_cluster = 16), NULL), INVALID,
                      "over the limit of 8");
    assert_ok_on(a, gantry_reduce(a, SUM(.tune_grid = 16, .tune_cluster = 8), NULL));
    assert_int_equal(gantry_last_result(a)->columns[0]->value.i, 300000);
}

static void shares_that_do_not_fit_are_refused(void **state) {
    start_daemon(A_HAS_EIGHT);
    need_capability(90);
    char words[128];
    int64_t groups = total() / 8;
    snprintf(words, sizeof words, "is more than the %lld of device 0", (long long)total());
    assert_refused(set_share("apart", total() + 1), LIMIT, words);
    snprintf(words, sizeof words, "the shares come to %lld multiprocessors", groups * 8LL + 8);
    assert_refused(set_share("b", groups * 8), LIMIT, words);
    assert_refused(set_share("a", groups * 8), LIMIT, "less 8 for the overlapping accounts");
    assert_refused(set_share("a", 0), INVALID, "cannot be 0");

    reload(DOMAIN("a", OVERLAPS EIGHT) DOMAIN("b", OVERLAPS "multiprocessors = %lld\n"),
           groups * 8LL);
    assert_int_equal(count_in_log("keeping the config as it was: the shares come to"), 1);
    assert_runs_on(enter_to_locate("b"), "rest", total() - 8);
}

static void a_share_for_everyone_goes_to_the_first_who_come(void **state) {
    need_stand_in();
    start_daemon("[daemon]\nallow = *\nidle = 50ms\nlinger = 0\n[default]\n" OVERLAPS EIGHT);
    assert_int_equal(chmod(served->folder, 0711), 0);
    gantry_connection *first = enter(&alice, NULL), *second = enter(&bob, NULL);
    gantry_connection *third = enter(&carol, NULL);
    assert_ok_on(first, alloc_bytes(first, 1, NULL));
    assert_ok_on(second, alloc_bytes(second, 1, NULL));
    assert_refused_on(third, alloc_bytes(third, 1, NULL), LIMIT, "the shares come to 24");
    leave(first);
    eventually(alloc_bytes(third, 1, NULL) == GANTRY_OK);
    assert_string_equal(domain_text(third, "share"), "reserved");

    reload("[daemon]\nallow = *\n[default]\n" OVERLAPS EIGHT DOMAIN("a", OVERLAPS EIGHT));
    assert_int_equal(count_in_log(CAROL " has no share"), 1);
    assert_string_equal(domain_text(second, "share"), "reserved");
    assert_runs_on(enter_to_locate("a"), "reserved", 8);
}

static void a_change_waits_for_running_work_and_loses_none(void **state) {
    start_daemon(DOMAIN("a", OVERLAPS) DOMAIN("b", OVERLAPS));
    gantry_connection *a = enter_to_locate("a"), *b = enter_to_locate("b");
    put_pattern(b, "x", 1, 3 * MIB);
    Gate gate = gate_close(b, NULL);
    assert_ok(set_share("a", 8));
    assert_ok_on(b, gantry_launch(b, EVERYWHERE, FORGET));
    Set reserved = assert_runs_on(a, "reserved", 8);
    gate_open(b, gate);

    Set rest = take_seen(b);
    assert_int_equal(count(&rest), total() - 8);
    assert_apart(a, &reserved, b, &rest);
    assert_pattern(b, NAMED("x"), 1, 3 * MIB);
    assert_int_equal(domain_number(a, "faults") + domain_number(b, "faults"), 0);
}

/* The module's counter begins at 7, and the kernel writes half its next value, plus 4. */
static int bump(gantry_connection *client) {
    gantry_view out = new_ints(client, NULL, 1);
    gantry_launch_options launch = *ONE_THREAD("bump", gantry_pointer(out));
    launch.module = gantry_by_name("s");
    assert_ok_on(client, gantry_launch(client, &launch, NULL));
    float value;
    assert_ok_on(client, gantry_read(client, out, &value, sizeof value, NULL));
    return (int)(2 * (value - 4));
}

static void variables_are_lost_only_for_a_share_and_not_in_silence(void **state) {
    start_daemon(DOMAIN("a", ""));
    gantry_connection *a = enter_with_kernels(NULL, "a");
    load_as(a, "s", STATEFUL);
    assert_int_equal(bump(a), 8);
    assert_ok(gantry_limit(gpu, "a", &(gantry_quota){"overlap", "yes"}, 1));
    assert_int_equal(bump(a), 9);
    assert_non_null(strstr(domain_text(a, "obstacle"), "variables"));

    assert_ok(set_share("a", 8));
    assert_int_equal(bump(a), 8);
    serve_in_mode(a, "overlap");
    assert_true(status_has(a, "faults", "domain", "a"));
}

static void status_top_and_metrics_show_mode_and_share(void **state) {
    start_daemon(A_HAS_EIGHT);
    serve_in_mode(enter_with_kernels(NULL, "a"), "overlap");
    gantry_disconnect(gpu);
    set_variable("PATH", getenv("PATH"));
    assert_int_equal(shell_enter(state), 0);
    assert_prints("gantry status | grep -A2 ^overlap: | tail -1 | tr -s ' '",
                  "a overlap reserved 8 -\n");
    assert_prints("gantry top -i 1ms | grep ^domain | cut -f 2,13,14", "a\toverlap\treserved:8\n");
    assert_prints("gantry metrics | grep ^gantry_domain_multiprocessors",
                  "gantry_domain_multiprocessors{domain=\"a\",account=\"a\",mode=\"overlap\","
                  "share=\"reserved\"} 8\n");
    assert_prints("gantry limit a | tail -2 | cut -f 1,2", "overlap\tyes\nmultiprocessors\t8\n");
    leave_all();
    assert_int_equal(shell_leave(state), 0);
    gpu = daemon_connect(served, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        overlap_test(a_share_is_kept_from_the_others_who_overlap),
        overlap_test(without_mps_a_share_is_a_cap),
        overlap_test(shares_are_rounded_up_for_each_model),
        overlap_test(the_rest_has_what_is_in_no_group),
        overlap_test(the_rest_does_without_that_if_the_driver_says_so),
        overlap_test(a_rest_that_the_driver_cannot_make_takes_turns),
        overlap_test(a_new_share_does_not_move_the_others),
        overlap_test(graphs_and_repeated_launches_keep_to_it),
        overlap_test(occupancy_specs_and_cooperative_launches_follow_it),
        overlap_test(a_cluster_too_large_for_it_is_refused),
        overlap_test(reductions_follow_it),
        overlap_test(shares_that_do_not_fit_are_refused),
        overlap_test(a_share_for_everyone_goes_to_the_first_who_come),
        overlap_test(a_change_waits_for_running_work_and_loses_none),
        overlap_test(variables_are_lost_only_for_a_share_and_not_in_silence),
        overlap_test(status_top_and_metrics_show_mode_and_share),
    };
    return run_overlap_tests("overlap-shares", tests);
}
