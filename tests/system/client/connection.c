/* A connection: its carriers, its options, how long its answers last, and how it ends. */
#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/system/client/support.h"

static void assert_works(void) {
    const int32_t values[] = {1, 2, 3};
    assert_ok(gantry_reduce(gpu,
                            GANTRY_OPTIONS(gantry_reduce_options, .ops = {GANTRY_SUM},
                                           .from = vector_of(GANTRY_I32, 3, values)),
                            NULL));
    assert_int_equal(gantry_last_result(gpu)->columns[0]->value.i, 6);
}

static void the_ring_is_used_where_it_can_be(void **state) {
    assert_true(gantry_connection_info(gpu)->ring);
    assert_works();
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .spin_ns = gantry_int(100000)));
    assert_works();
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .flags = GANTRY_NO_RING));
    assert_false(gantry_connection_info(gpu)->ring);
    assert_works();
    reconnect_forwarded();
    assert_false(gantry_connection_info(gpu)->ring);
    assert_works();
}

static void a_failed_connection_keeps_its_reason(void **state) {
    char long_path[200] = "";
    memset(long_path, 'x', sizeof long_path - 1);
    const struct {
        gantry_connect_options options;
        gantry_code code;
        const char *words;
    } cases[] = {
        {GANTRY_INIT(gantry_connect_options, .socket = served->folder), GANTRY_E_NO_DAEMON,
         "gantryd"},
        {GANTRY_INIT(gantry_connect_options, .socket = long_path), GANTRY_E_INVALID, "199 bytes"},
        {GANTRY_INIT(gantry_connect_options, .socket = served->socket, .device = gantry_int(99)),
         GANTRY_E_NOT_FOUND, "99"},
        {GANTRY_INIT(gantry_connect_options, .socket = served->socket, .spin_ns = gantry_int(-1)),
         GANTRY_E_INVALID, "spin_ns"},
        {GANTRY_INIT(gantry_connect_options, .socket = served->socket,
                     .spin_ns = gantry_int(1000000001)),
         GANTRY_E_INVALID, "a second"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gantry_connection *failed;
        gantry_code code = gantry_connect(&cases[i].options, &failed);
        harness_expect(failed, code, cases[i].code, cases[i].words, __FILE__, __LINE__);
        assert_refused_on(failed, gantry_sync(failed, NULL), DISCONNECTED, cases[i].words);
        gantry_disconnect(failed);
    }
}

static void options_of_other_ages_are_understood(void **state) {
    gantry_ticket ticket = 0;
    gantry_work older = {.size = offsetof(gantry_work, ticket), .ticket = &ticket};
    assert_ok(gantry_sync(gpu, &older));
    assert_int_equal(ticket, 0);

    struct {
        gantry_work work;
        uint64_t later;
    } newer = {.work.size = sizeof newer};
    assert_ok(gantry_sync(gpu, &newer.work));
    newer.later = 1;
    assert_refused(gantry_sync(gpu, &newer.work), UNSUPPORTED, "newer than libgantry");
    assert_refused(gantry_sync(gpu, GANTRY_OPTIONS(gantry_work, .flags = 1 << 30)), UNSUPPORTED,
                   "0x40000000");
    assert_refused(gantry_sync(gpu, &(gantry_work){0}), INVALID, "GANTRY_INIT");
}

static void what_cannot_be_sent_costs_only_its_call(void **state) {
    gantry_arg arg = {.kind = 99};
    gantry_launch_options launch = one_thread(load_built(gpu, CLIENT_KERNELS), "say", &arg);
    assert_refused(gantry_launch(gpu, &launch, NULL), UNSUPPORTED, "args[0]");
    arg = gantry_scalar(99, gantry_int(1));
    assert_refused(gantry_launch(gpu, &launch, FORGET), INVALID, "dtype is 99");
    arg = (gantry_arg){.kind = GANTRY_ARG_STRUCT, .members = &arg, .count = 1};
    assert_refused(gantry_launch(gpu, &launch, NULL), LIMIT, "nest");
    arg = gantry_scalar(GANTRY_I32, gantry_int(1));
    launch.grid.rank = 9;
    assert_refused(gantry_launch(gpu, &launch, NULL), INVALID, "grid has rank 9");
    assert_refused(gantry_clear(gpu, (gantry_ref){1, "x"}), INVALID, "both");
    assert_refused(
        gantry_attach(gpu, GANTRY_OPTIONS(gantry_buffer_options, .dtype = GANTRY_U8), -1, NULL),
        INVALID, "memfd");

    /* Each of these would make the daemon end the connection. */
    static gantry_arg many[20000];
    launch = one_thread(launch.module.handle, "say", many);
    launch.arg_count = sizeof many / sizeof *many;
    assert_refused(gantry_launch(gpu, &launch, NULL), LIMIT, "max_items");
    static char image[3 << 20];
    assert_refused(gantry_load(gpu, NULL, image, sizeof image, NULL), LIMIT, "max_frame");
    assert_ok(gantry_sync(gpu, NULL));
}

static void answers_last_as_long_as_the_header_says(void **state) {
    const gantry_node *devices;
    assert_ok(gantry_devices(gpu, &devices));
    gantry_buffer_options named = GANTRY_INIT(gantry_buffer_options, .name = "kept",
                                              .dtype = GANTRY_U8, .shape = GANTRY_SHAPE(2, 3));
    assert_ok(gantry_alloc(gpu, &named, NULL));
    const gantry_result *made = gantry_last_result(gpu);
    assert_int_equal(made->shape.extents[1], 3);
    assert_ok(gantry_remove(gpu, string_at(made->reply, "name")));
    assert_works();
    assert_int_equal(number_at(devices, "devices.0.index"), 0);
    assert_int_equal(number_at(gantry_connection_info(gpu)->hello, "protocol"), 1);

    assert_refused(gantry_remove(gpu, "kept"), NOT_FOUND, "kept");
    assert_string_equal(string_at(gantry_last_error(gpu)->details, "code"), "not_found");
    assert_null(gantry_last_result(gpu)->reply);
    assert_ok(gantry_sync(gpu, NULL));
    assert_string_equal(gantry_last_error(gpu)->message, "");
    assert_null(gantry_last_error(gpu)->details);
}

static void a_handle_that_nobody_takes_is_released(void **state) {
    assert_ok(gantry_alloc(gpu, GANTRY_OPTIONS(gantry_buffer_options, .dtype = GANTRY_U8), NULL));
    assert_ok(gantry_event(gpu, NULL));
    assert_int_equal(client_number("handles"), 0);
}

static void buffers_are_shared_and_exported(void **state) {
    gantry_buffer_options x = GANTRY_INIT(gantry_buffer_options, .flags = GANTRY_SHAREABLE,
                                          .name = "x", .dtype = GANTRY_U8);
    assert_ok(gantry_put(gpu, &x, "\7", 1, NULL));
    gantry_ref own = gantry_by_name("x");
    gantry_connection *dev =
        daemon_connect(served, GANTRY_OPTIONS(gantry_connect_options, .domain = "dev"));
    assert_ok(gantry_share(gpu, own, "dev", 0));
    const gantry_node *list;
    assert_ok(gantry_list_domain(gpu, "dev", &list));
    gantry_view lent = gantry_whole(gantry_by_name(string_at(list, "objects.0.name")));
    assert_refused_on(dev, gantry_fill(dev, lent, gantry_int(8), NULL), DENIED, "");
    assert_ok(gantry_revoke(gpu, own, "dev"));
    assert_ok(gantry_share(gpu, own, "dev", GANTRY_WRITABLE));
    assert_ok_on(dev, gantry_fill(dev, lent, gantry_int(8), NULL));
    gantry_disconnect(dev);

    int descriptor;
    assert_ok(gantry_export(gpu, own, &descriptor));
    assert_true(number_at(gantry_last_result(gpu)->reply, "allocation_bytes") > 0);
    assert_int_equal(close(descriptor), 0);
    reconnect_forwarded();
    assert_refused(gantry_export(gpu, own, &descriptor), UNSUPPORTED, "forwarded");
}

static void domains_are_limited_and_suspended(void **state) {
    assert_ok(gantry_limit(gpu, NULL, &(gantry_quota){"host_memory", "3M"}, 1));
    assert_int_equal(number_at(gantry_last_result(gpu)->reply, "limits.host_memory"), 3 << 20);
    /* There is no room for a bounce buffer now, which must not matter. */
    static char large[5 << 20];
    vector_of(GANTRY_U8, sizeof large, large);
    assert_int_equal(domain_number("host_bytes"), 0);
    assert_ok(gantry_limit(gpu, NULL, &(gantry_quota){"host_memory", NULL}, 1));
    assert_null(node_at(gantry_last_result(gpu)->reply, "limits.host_memory"));

    assert_ok(gantry_suspend(gpu, NULL));
    assert_true(domain_number("suspended"));
    assert_ok(gantry_resume(gpu, NULL));
    assert_false(domain_number("suspended"));
}

static void collect(void *context, const char *text, size_t length, uint64_t dropped) {
    strncat(context, text, length);
}

static void output_arrives_before_the_launch_returns(void **state) {
    char printed[64] = "";
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .context = printed, .on_output = collect));
    gantry_arg value = gantry_scalar(GANTRY_I32, gantry_int(42));
    gantry_launch_options say = one_thread(load_built(gpu, CLIENT_KERNELS), "say", &value);
    assert_ok(gantry_launch(gpu, &say, NULL));
    assert_string_equal(printed, "\033[31m42\n");
}

static void a_child_cannot_use_or_harm_the_connection(void **state) {
    gantry_ticket ticket;
    assert_ok(gantry_descriptor(gpu, &(int){0}));
    assert_ok(gantry_sync(gpu, TICKET(ticket)));
    pid_t child = fork();
    if (child == 0) {
        bool refused = gantry_sync(gpu, NULL) == GANTRY_E_DISCONNECTED &&
                       strstr(gantry_last_error(gpu)->message, "fork") &&
                       gantry_finish(gpu, ticket) == GANTRY_E_DISCONNECTED;
        reconnect(NULL);
        _exit(!refused || gantry_sync(gpu, NULL));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(gantry_finish(gpu, ticket));
    assert_works();
}

static void a_child_does_not_keep_the_connection_alive(void **state) {
    vector_of(GANTRY_U8, 1, NULL);
    int leash[2];
    assert_int_equal(pipe(leash), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(close(leash[1]) || read(leash[0], &(char){0}, 1));
    reconnect(NULL);
    eventually(domain_number("buffers") == 0);
    close(leash[0]);
    close(leash[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void a_client_that_is_turned_away_is_told_why(void **state) {
    gantry_connection *clients[8];
    gantry_code code = GANTRY_OK;
    size_t count = 0;
    while (!code && count < sizeof clients / sizeof(void *))
        code = gantry_connect(GANTRY_OPTIONS(gantry_connect_options, .socket = served->socket),
                              &clients[count++]);
    assert_refused_on(clients[count - 1], code, LIMIT, "max_clients");
    while (count)
        gantry_disconnect(clients[--count]);
    eventually(gantry_status(gpu, NULL) == GANTRY_OK &&
               gantry_node_length(node_at(gantry_last_result(gpu)->reply, "clients")) == 1);
}

static void a_lost_daemon_is_an_error_and_no_signal(void **state) {
    signal(SIGPIPE, SIG_DFL);
    for (uint32_t flags = 0; flags <= GANTRY_NO_RING; flags++) {
        gantry_connection *cut =
            daemon_connect(served, GANTRY_OPTIONS(gantry_connect_options, .flags = flags));
        assert_ok(gantry_kill(gpu, number_at(gantry_connection_info(cut)->hello, "client")));
        /* It writes until it notices, and never waits for a reply. */
        eventually(gantry_sync(cut, FORGET) != GANTRY_OK || (flags == 0 && gantry_sync(cut, NULL)));
        assert_refused_on(cut, gantry_sync(cut, NULL), DISCONNECTED, "daemon");
        assert_int_equal(gantry_last_error(cut)->ran, GANTRY_RAN_NO);
        gantry_disconnect(cut);
    }
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    assert_int_equal(folder ? closedir(folder) : -1, 0);
    return count;
}

static bool maps_hold(const char *label) {
    char *maps = read_file("/proc/self/maps", NULL);
    bool found = strstr(maps, label);
    free(maps);
    return found;
}

static void nothing_is_left_behind(void **state) {
    int before = count_descriptors();
    const gantry_buffer_options *page =
        GANTRY_OPTIONS(gantry_buffer_options, .dtype = GANTRY_U8, .shape = GANTRY_SHAPE(4096));
    gantry_handle host;
    assert_ok(gantry_alloc_host(gpu, page, &(void *){0}, &host));
    assert_true(maps_hold("gantry-host"));
    assert_ok(gantry_release(gpu, host));
    assert_false(maps_hold("gantry-host"));

    assert_ok(gantry_alloc_host(gpu, page, &(void *){0}, &host));
    assert_ok(gantry_descriptor(gpu, &(int){0}));
    assert_ok(gantry_sync(gpu, TICKET((gantry_ticket){0})));
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .flags = GANTRY_NO_RING));
    assert_int_equal(count_descriptors(), before);
    assert_false(maps_hold("memfd:gantry"));
    assert_false(maps_hold("libcuda") || maps_hold("libnvrtc"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(the_ring_is_used_where_it_can_be),
        system_test(a_failed_connection_keeps_its_reason),
        system_test(options_of_other_ages_are_understood),
        system_test(what_cannot_be_sent_costs_only_its_call),
        system_test(answers_last_as_long_as_the_header_says),
        system_test(a_handle_that_nobody_takes_is_released),
        system_test(buffers_are_shared_and_exported),
        system_test(domains_are_limited_and_suspended),
        system_test(output_arrives_before_the_launch_returns),
        system_test(a_child_cannot_use_or_harm_the_connection),
        system_test(a_child_does_not_keep_the_connection_alive),
        system_test(a_client_that_is_turned_away_is_told_why),
        system_test(a_lost_daemon_is_an_error_and_no_signal),
        system_test(nothing_is_left_behind),
    };
    return run_system_tests("client connection", tests,
                            "[limits]\nmax_clients = 8\nmax_items = 10000\nmax_frame = 2M\n"
                            "max_data = 1M\nmax_module = 1M\n");
}
