/* PTX is compiled as a whole, and nothing is left for a first use to load. */
#include "tests/system/daemon/support.h"

typedef struct {
    int64_t registers, local;
} Cost;

static Cost cost_of(const char *file) {
    const gantry_node *module;
    assert_ok(gantry_show(gpu, gantry_by_handle(load_built(gpu, file)), &module));
    return (Cost){number_at(module, "kernels.0.registers"), number_at(module, "kernels.0.local")};
}

/* The toolkit's compiler and the driver's may differ a little, but not as relocatable code does. */
static void ptx_costs_what_its_cubin_does(void **state) {
    if (served->on_cpu || served->capability != 90)
        skip_because("it compares with a cubin for an H100");
    Cost cubin = cost_of("tests/kernels/hungry.cubin");
    const char *const files[] = {"tests/kernels/hungry.ptx", "tests/kernels/hungry.fatbin"};
    for (size_t i = 0; i < 2; i++) {
        Cost cost = cost_of(files[i]);
        assert_in_range(cost.registers, 1, cubin.registers + 8);
        assert_in_range(cost.local, 0, cubin.local + 32);
    }
}

static void move_and_reduce(gantry_connection *client, size_t size) {
    gantry_view from = put_pattern(client, NULL, 1, size), to = put_pattern(client, NULL, 2, size);
    assert_ok_on(client, gantry_fill(client, to, gantry_int(0), NULL));
    assert_ok_on(client, gantry_fill(client, to, gantry_int(7), NULL));
    assert_ok_on(client, gantry_copy(client, to, from, NULL));
    assert_pattern(client, to, 1, size);
    assert_ok_on(client,
                 gantry_reduce(client,
                               GANTRY_OPTIONS(gantry_reduce_options, .from = to,
                                              .ops = {GANTRY_SUM, GANTRY_ARGMAX, GANTRY_XOR}),
                               NULL));
    to.offset = gantry_int(1);
    to.count = from.count = gantry_uint(size - 1);
    assert_ok_on(client, gantry_copy(client, to, from, NULL));
}

/* The driver loads code lazily, its own included, and a load waits for every running kernel. */
static void no_first_use_waits_for_a_running_kernel(void **state) {
    gantry_connection *client = join("fresh");
    load_as(client, "stateful", STATEFUL);
    gantry_handle other;
    assert_ok_on(client, gantry_stream(client, NULL, &other));
    Gate gate = gate_close(client, WORK(.stream = other));

    const size_t sizes[] = {3, 4096, 70001, served->on_cpu ? 5 : 3 * MIB + 1};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        move_and_reduce(client, sizes[i]);
    gantry_launch_options *bump = ONE_THREAD("bump", gantry_pointer(new_ints(client, NULL, 1)));
    bump->module = gantry_by_name("stateful");
    assert_ok_on(client, gantry_launch(client, bump, NULL));
    gantry_view counter = {.object.name = "stateful", .variable = "counter", .dtype = GANTRY_I32};
    assert_int_equal(read_int(client, counter), 8);

    assert_int_equal(gantry_wait(client, gate.ticket, 0), 0);
    gate_open(client, gate);
    gantry_disconnect(client);
}

static gantry_handle new_long_graph(gantry_connection *client) {
    gantry_step steps[257];
    const gantry_launch_options *empty = ONE_THREAD("empty");
    for (size_t i = 0; i < 257; i++)
        steps[i] = (gantry_step){GANTRY_STEP_LAUNCH, .launch = empty};
    gantry_handle graph;
    const gantry_graph_options *options =
        GANTRY_OPTIONS(gantry_graph_options, .steps = steps, .step_count = 257);
    assert_ok_on(client, gantry_graph(client, options, &graph));
    return graph;
}

static void no_work_is_held_back_for_a_replay_that_was_cancelled(void **state) {
    gantry_connection *busy = join("fickle"), *client = join("fickle");
    gantry_handle graph = new_long_graph(client);
    Gate gate = gate_close(busy, NULL);
    gantry_ticket replay;
    assert_ok_on(client, gantry_replay(client, graph, NULL, 0, WORK(.ticket = &replay)));
    assert_int_equal(domain_number(client, "queued"), 2);
    assert_ok_on(client, gantry_cancel(client, 0, replay, NULL));
    assert_refused_on(client, gantry_finish(client, replay), CANCELLED, "");
    usleep(1200000); /* past drain_wait */
    assert_ok_on(client, gantry_launch(client, ONE_THREAD("empty"), NULL));
    assert_int_equal(gantry_wait(busy, gate.ticket, 0), 0);
    gate_open(busy, gate);
    gantry_disconnect(client);
    gantry_disconnect(busy);
}

static void a_long_graph_is_built_although_its_domain_is_never_idle(void **state) {
    gantry_connection *busy = join("restless"), *client = join("restless");
    gantry_handle graph = new_long_graph(client);
    /* Each kernel is sent before the one ahead of it has ended. */
    gantry_ticket replay, ahead, next;
    const gantry_launch_options *spin = ONE_THREAD("spin", U64(100 * (uint64_t)MILLISECONDS));
    assert_ok_on(busy, gantry_launch(busy, spin, WORK(.ticket = &ahead)));
    assert_ok_on(client, gantry_replay(client, graph, NULL, 0, WORK(.ticket = &replay)));
    for (int round = 0; round < 100 && !gantry_wait(client, replay, 0); round++, ahead = next) {
        assert_ok_on(busy, gantry_launch(busy, spin, WORK(.ticket = &next)));
        assert_ok_on(busy, gantry_finish(busy, ahead));
    }
    assert_true(gantry_wait(client, replay, 0));
    assert_ok_on(client, gantry_finish(client, replay));
    assert_ok_on(busy, gantry_finish(busy, ahead));
    gantry_disconnect(client);
    gantry_disconnect(busy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(ptx_costs_what_its_cubin_does),
        system_test(no_first_use_waits_for_a_running_kernel),
        system_test(no_work_is_held_back_for_a_replay_that_was_cancelled),
        system_test(a_long_graph_is_built_although_its_domain_is_never_idle),
    };
    return run_system_tests("loading", tests, NULL);
}
