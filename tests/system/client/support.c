#include "tests/system/client/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

gantry_launch_options one_thread(gantry_handle module, const char *kernel, const gantry_arg *arg) {
    return (gantry_launch_options)GANTRY_INIT(
        gantry_launch_options, .module = gantry_by_handle(module), .kernel = kernel,
        .grid = GANTRY_SHAPE(1), .block = GANTRY_SHAPE(1), .args = arg, .arg_count = arg != NULL);
}

volatile int *close_gate(gantry_handle stream) {
    gantry_handle module = load_built(gpu, CLIENT_KERNELS), flag;
    void *open;
    assert_ok(gantry_alloc_host(gpu, GANTRY_OPTIONS(gantry_buffer_options, .dtype = GANTRY_I32),
                                &open, &flag));
    gantry_arg arg = gantry_pointer(gantry_whole(gantry_by_handle(flag)));
    gantry_launch_options gate = one_thread(module, "gate", &arg);
    assert_ok(gantry_launch(gpu, &gate,
                            GANTRY_OPTIONS(gantry_work, .flags = GANTRY_FORGET, .stream = stream)));
    return open;
}

void reconnect(const gantry_connect_options *options) {
    gantry_disconnect(gpu);
    gpu = daemon_connect(served, options);
}

/* Each direction has a process of its own, so that neither can hold up the other. */
static _Noreturn void forward(int listener) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", served->socket);
    int ends[] = {accept(listener, NULL, NULL), socket(AF_UNIX, SOCK_STREAM, 0)};
    if (connect(ends[1], (struct sockaddr *)&address, sizeof address) < 0)
        _exit(EXIT_FAILURE);
    bool back = fork() == 0;
    static char bytes[1 << 16];
    ssize_t length;
    while ((length = read(ends[back], bytes, sizeof bytes)) > 0 &&
           send(ends[!back], bytes, (size_t)length, MSG_NOSIGNAL) == length)
        continue;
    shutdown(ends[!back], SHUT_RDWR);
    _exit(EXIT_SUCCESS);
}

void reconnect_forwarded(void) {
    gantry_disconnect(gpu);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/forwarded", served->folder);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    if (fork() == 0)
        forward(listener);
    close(listener);
    gantry_code code =
        gantry_connect(GANTRY_OPTIONS(gantry_connect_options, .socket = address.sun_path), &gpu);
    unlink(address.sun_path);
    assert_ok(code);
}

static const gantry_node *status_list(const char *name) {
    const gantry_node *status;
    assert_ok(gantry_status(gpu, &status));
    return node_at(status, name);
}

int64_t domain_number(const char *key) {
    const gantry_node *domains = status_list("domains"), *domain;
    const char *own = string_at(gantry_connection_info(gpu)->hello, "domain");
    for (size_t i = 0; (domain = gantry_node_at(domains, i)); i++)
        if (strcmp(string_at(domain, "name"), own) == 0)
            break;
    return number_at(domain, key);
}

int64_t client_number(const char *key) {
    const gantry_node *clients = status_list("clients"), *client;
    int64_t own = number_at(gantry_connection_info(gpu)->hello, "client");
    for (size_t i = 0; (client = gantry_node_at(clients, i)); i++)
        if (number_at(client, "client") == own)
            break;
    return number_at(client, key);
}
