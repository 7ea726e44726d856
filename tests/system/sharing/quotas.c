/* Each quota of Alice's, a byte or a request on either side of its boundary. */
#include "tests/system/sharing/support.h"

static gantry_code alloc_host(gantry_connection *client, uint64_t size, gantry_handle *handle) {
    return gantry_alloc_host(client, BUFFER(.dtype = GANTRY_U8, .shape = GANTRY_SHAPE(size)),
                             &(void *){0}, handle ?: &(gantry_handle){0});
}

static gantry_code enqueue(gantry_connection *client, gantry_ticket *ticket) {
    return gantry_launch(client, ONE_THREAD("empty"),
                         WORK(.ticket = ticket ?: &(gantry_ticket){0}));
}

static void assert_queue_is_full(gantry_connection *client, const char *words) {
    gantry_ticket ticket;
    assert_ok_on(client, enqueue(client, &ticket));
    assert_refused_on(client, gantry_finish(client, ticket), OVER_QUOTA, words);
}

static void device_memory_counts_the_context_and_buffers(void **state) {
    gantry_connection *client = enter(&alice, NULL);
    gantry_handle buffer;
    set_quota(ALICE, "device_memory", CONTEXT_BYTES + 4 * MIB - 1);
    assert_refused_on(client, alloc_bytes(client, 4 * MIB, NULL), OVER_QUOTA,
                      "device_memory quota");
    set_quota(ALICE, "device_memory", CONTEXT_BYTES + 4 * MIB);
    assert_refused_on(client, alloc_bytes(client, 4 * MIB + 1, NULL), OVER_QUOTA, "device_memory");
    assert_ok_on(client, alloc_bytes(client, 4 * MIB, &buffer));
    assert_int_equal(account_number(client, "used.device_memory"), CONTEXT_BYTES + 4 * MIB);

    gantry_connection *second = enter(&alice, NULL);
    assert_refused_on(second, alloc_bytes(second, 1, NULL), OVER_QUOTA, ALICE " past its");
    assert_ok(alloc_bytes(gpu, 6 * MIB, NULL));
    assert_ok_on(client, gantry_release(client, buffer));
    assert_ok_on(client, alloc_bytes(client, 4 * MIB, NULL));
}

static void device_memory_counts_modules(void **state) {
    gantry_connection *client = enter(&alice, NULL);
    size_t size;
    char *image = read_file(built(STATEFUL), &size);
    assert_ok_on(client, alloc_bytes(client, 1, NULL));
    int64_t without = account_number(client, "used.device_memory");
    gantry_handle module;
    assert_ok_on(client, gantry_load(client, NULL, image, size, &module));
    int64_t with = account_number(client, "used.device_memory");
    assert_true(with > without);
    assert_ok_on(client, gantry_release(client, module));

    set_quota(ALICE, "device_memory", (uint64_t)with - 1);
    assert_refused_on(client, gantry_load(client, NULL, image, size, &module), OVER_QUOTA,
                      "device_memory");
    set_quota(ALICE, "device_memory", (uint64_t)with);
    assert_ok_on(client, gantry_load(client, NULL, image, size, &module));
    free(image);

    /* A graph keeps the module, and so its charge. */
    gantry_launch_options greet = *ONE_THREAD("greet", I32(1));
    greet.module = gantry_by_handle(module);
    const gantry_step step = {GANTRY_STEP_LAUNCH, .launch = &greet};
    assert_ok_on(client,
                 gantry_graph(client,
                              GANTRY_OPTIONS(gantry_graph_options, .steps = &step, .step_count = 1),
                              &(gantry_handle){0}));
    assert_ok_on(client, gantry_release(client, module));
    assert_int_equal(account_number(client, "used.device_memory"), with);
}

static void host_memory_counts_host_buffers_and_staging(void **state) {
    gantry_connection *client = enter(&alice, NULL);
    gantry_view out = new_ints(client, NULL, 1);
    gantry_handle buffer;
    set_quota(ALICE, "host_memory", MIB - 1);
    assert_refused_on(client, alloc_host(client, MIB, NULL), OVER_QUOTA, "host_memory quota");
    set_quota(ALICE, "host_memory", MIB);
    assert_ok_on(client, alloc_host(client, MIB, &buffer));
    assert_refused_on(client, alloc_host(client, 1, NULL), OVER_QUOTA, "host_memory");
    assert_refused_on(client, gantry_read(client, out, &(int){0}, sizeof(int), NULL), OVER_QUOTA,
                      "host_memory");
    assert_ok_on(client, gantry_release(client, buffer));
    assert_int_equal(read_int(client, out), 0);
}

static void writes_wait_for_the_staging_of_earlier_ones(void **state) {
    static const char data[60000];
    gantry_ticket tickets[40];
    gantry_handle buffer;
    set_quota(ALICE, "host_memory", MIB);
    gantry_connection *client = enter_with_kernels(&alice, NULL);
    assert_ok_on(client, alloc_bytes(client, sizeof data, &buffer));
    assert_ok_on(client,
                 gantry_launch(client, ONE_THREAD("spin", U64(100 * MILLISECONDS)), FORGET));
    for (size_t i = 0; i < 40; i++)
        assert_ok_on(client, gantry_write(client, HELD(buffer), data, sizeof data,
                                          WORK(.ticket = &tickets[i])));
    for (size_t i = 0; i < 40; i++)
        assert_ok_on(client, gantry_finish(client, tickets[i]));
}

static void a_transfer_may_be_larger_than_host_memory(void **state) {
    set_quota(ALICE, "host_memory", MIB);
    gantry_connection *client = enter(&alice, NULL);
    assert_pattern(client, put_pattern(client, NULL, 1, 5 * MIB), 1, 5 * MIB);
}

/* `allocate` makes buffers that count as at least `step` bytes. */
static void check_client_quota(const char *quota, uint64_t step,
                               gantry_code (*allocate)(gantry_connection *, uint64_t,
                                                       gantry_handle *)) {
    gantry_connection *client = enter(&alice, NULL), *second = enter(&alice, NULL);
    gantry_handle buffer;
    set_quota(ALICE, quota, 3 * step - 1);
    assert_ok_on(client, allocate(client, 2 * step, &buffer));
    assert_refused_on(client, allocate(client, 1, NULL), OVER_QUOTA, quota);
    set_quota(ALICE, quota, 3 * step);
    assert_refused_on(client, allocate(client, step + 1, NULL), OVER_QUOTA, quota);
    assert_ok_on(client, allocate(client, step, NULL));
    assert_ok_on(second, allocate(second, 2 * step, NULL));
    assert_ok_on(client, gantry_release(client, buffer));
    assert_ok_on(client, allocate(client, 2 * step, NULL));
}

static void client_device_memory_is_each_clients_own(void **state) {
    check_client_quota("client_device_memory", 256, alloc_bytes);
}

static void client_host_memory_is_each_clients_own(void **state) {
    check_client_quota("client_host_memory", (uint64_t)getpagesize(), alloc_host);
}

static void client_queued_refuses_the_request_past_it(void **state) {
    gantry_connection *client = enter_with_kernels(&alice, NULL), *second = enter(&alice, NULL);
    set_quota(ALICE, "client_queued", 3);
    Gate gate = gate_close(client, NULL);
    gantry_ticket last;
    assert_ok_on(client, enqueue(client, NULL));
    assert_ok_on(client, enqueue(client, &last));
    assert_queue_is_full(client, "3 requests unanswered, its client_queued quota");
    assert_ok_on(second, gantry_launch(second, ONE_THREAD("empty"), NULL));
    gate_open(client, gate);
    assert_ok_on(client, gantry_finish(client, last));
}

static void queued_counts_all_of_an_accounts_clients(void **state) {
    gantry_connection *first = enter_with_kernels(&alice, NULL), *second = enter(&alice, NULL);
    gantry_connection *third = enter(&alice, NULL);
    set_quota(ALICE, "queued", 3);
    Gate gates[] = {gate_close(first, NULL), gate_close(second, NULL)};
    gantry_ticket last;
    assert_ok_on(second, enqueue(second, &last));
    assert_queue_is_full(second, ALICE " has 3 requests unanswered, its queued quota");
    assert_queue_is_full(first, "queued quota");
    assert_int_equal(account_number(third, "used.queued"), 3);
    assert_ok_on(third, gantry_launch(third, ONE_THREAD("empty"), NULL));
    gate_open(first, gates[0]);
    gate_open(second, gates[1]);
    assert_ok_on(second, gantry_finish(second, last));
}

static void forgotten_work_waits_at_a_full_queue(void **state) {
    gantry_connection *client = enter_with_kernels(&alice, NULL), *watcher = enter(&alice, NULL);
    gantry_view count = new_ints(client, NULL, 1);
    set_quota(ALICE, "client_queued", 4);
    Gate gate = gate_close(client, NULL);
    for (int i = 0; i < 50; i++)
        assert_ok_on(client,
                     gantry_launch(client, ONE_THREAD("add", gantry_pointer(count), I32(1), I32(1)),
                                   FORGET));
    eventually(domain_number(watcher, "queued") >= 4);
    assert_int_equal(domain_number(watcher, "queued"), 4);
    gate_open(client, gate);
    assert_ok_on(client, gantry_sync(client, NULL));
    assert_int_equal(read_int(client, count), 50);
}

static void max_priority_is_a_ceiling(void **state) {
    gantry_connection *client = enter(&alice, NULL);
    gantry_handle stream;
    set_quota(ALICE, "max_priority", 2);
    gantry_stream_options options = GANTRY_INIT(gantry_stream_options, .priority = 2);
    assert_ok_on(client, gantry_stream(client, &options, &stream));
    options.priority = 3;
    assert_refused_on(client, gantry_stream(client, &options, &stream), OVER_QUOTA,
                      "max_priority of 2");
    assert_ok(gantry_stream(gpu, &options, &stream));
}

static void the_domains_timeout_overrules_a_longer_one(void **state) {
    gantry_connection *client = enter_with_kernels(&alice, NULL);
    assert_ok(gantry_limit(gpu, ALICE, &(gantry_quota){"timeout", "50ms"}, 1));
    assert_refused_on(client,
                      gantry_launch(client, ONE_THREAD("spin", U64(10000ULL * MILLISECONDS)),
                                    WORK(.timeout_ns = 20000ULL * MILLISECONDS)),
                      TIMEOUT, "0.05 s, its domain's timeout quota");
}

static void a_users_domains_draw_on_one_quota(void **state) {
    reload(OPEN_TO_ALL "linger = 0\n");
    gantry_connection *first = enter(&alice, NULL), *second = enter(&alice, "dev");
    assert_ok_on(first, alloc_bytes(first, 2 * MIB, NULL));
    eventually(account_number(second, "used.device_memory") == CONTEXT_BYTES + 2 * MIB);
    set_quota(ALICE ".dev", "device_memory", 2 * CONTEXT_BYTES + 2 * MIB - 1);
    assert_refused_on(second, alloc_bytes(second, 1, NULL), OVER_QUOTA, "no room for a context");
    set_quota(ALICE, "device_memory", 2 * CONTEXT_BYTES + 4 * MIB);
    assert_ok_on(second, alloc_bytes(second, 1, NULL));
    assert_refused_on(first, alloc_bytes(first, 1, NULL), OVER_QUOTA, "device_memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sharing_test(device_memory_counts_the_context_and_buffers),
        sharing_test(device_memory_counts_modules),
        sharing_test(host_memory_counts_host_buffers_and_staging),
        sharing_test(writes_wait_for_the_staging_of_earlier_ones),
        sharing_test(a_transfer_may_be_larger_than_host_memory),
        sharing_test(client_device_memory_is_each_clients_own),
        sharing_test(client_host_memory_is_each_clients_own),
        sharing_test(client_queued_refuses_the_request_past_it),
        sharing_test(queued_counts_all_of_an_accounts_clients),
        sharing_test(forgotten_work_waits_at_a_full_queue),
        sharing_test(max_priority_is_a_ceiling),
        sharing_test(the_domains_timeout_overrules_a_longer_one),
        sharing_test(a_users_domains_draw_on_one_quota),
    };
    return run_system_tests("sharing quotas", tests, NULL);
}
