/* All that `status`, `top` and `metrics` show, as far as the client may see it. */
#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/methods/authority.h"

enum {
    BUSIEST_KERNELS = 16
};

static const char *find_problem(const Request *request) {
    const Context *context = request->domain->contexts[request->client->device];
    const Device *device = &request->broker->devices.all[request->client->device];
    if (request->broker->phase != BROKER_SERVING)
        return "the daemon is stopping";
    if (request->domain->suspended)
        return "the domain is suspended";
    if (context && context->chores.draining && context->in_flight)
        return "new work is held back until a running kernel ends, to load a module or unpin "
               "memory";
    if (context && context->state == CONTEXT_SERVING)
        return NULL;
    if (request->broker->links.now < request->domain->account->resumes_at)
        return "the domain is backing off after repeated faults";
    return device->problem.code ? device->problem.message
           : context            ? context_problem(context)
                                : NULL;
}

static void pack_usage(const Usage *usage, Container *map) {
    pack_unsigned(pack_key(map, "launches"), usage->launches);
    pack_unsigned(pack_key(map, "gpu_ns"), usage->gpu_ns);
}

static uint64_t reserved_bytes(const Domain *domain) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < domain->broker->devices.count; i++)
        if (domain->contexts[i])
            list_for_each (Slab, slab, &domain->contexts[i]->heap.slabs, in_context)
                if (slab->allocation && slab->allocation->kind == DEVICE_MEMORY && !slab->borrowed)
                    bytes += slab->allocation->size;
    return bytes;
}

static void pack_worker(const Process *worker, Container *list) {
    Container map = pack_map(pack_item(list));
    pack_unsigned(pack_key(&map, "device"), worker->device->index);
    pack_signed(pack_key(&map, "pid"), worker->child.pid);
    pack_bool(pack_key(&map, "ready"), worker->ready);
}

static void describe_domain(const Domain *domain, Container map) {
    pack_string(pack_key(&map, "name"), domain->name);
    pack_string(pack_key(&map, "account"), domain->account->name);
    pack_bool(pack_key(&map, "suspended"), domain->suspended);
    pack_unsigned(pack_key(&map, "names"), HASH_COUNT(domain->names));
    pack_unsigned(pack_key(&map, "buffers"), domain->buffers);
    pack_unsigned(pack_key(&map, "modules"), domain->modules);
    pack_unsigned(pack_key(&map, "device_bytes"), domain->buffer_bytes[DEVICE_MEMORY]);
    pack_unsigned(pack_key(&map, "host_bytes"), domain->buffer_bytes[HOST_MEMORY]);
    pack_unsigned(pack_key(&map, "reserved_bytes"), reserved_bytes(domain));
    pack_unsigned(pack_key(&map, "queued"), domain->queued);
    pack_unsigned(pack_key(&map, "faults"), domain->faults);
    pack_usage(&domain->usage, &map);
    Container workers = pack_array(pack_key(&map, "workers"));
    for (size_t i = 0; i < domain->broker->devices.count; i++)
        if (domain->contexts[i] && domain->contexts[i]->worker)
            pack_worker(domain->contexts[i]->worker, &workers);
}

static void describe_client(const Client *client, Container map) {
    pack_unsigned(pack_key(&map, "client"), client->id);
    if (client->domain)
        pack_string(pack_key(&map, "domain"), client->domain->name);
    pack_signed(pack_key(&map, "pid"), client->peer.pid);
    pack_unsigned(pack_key(&map, "uid"), client->peer.uid);
    pack_string(pack_key(&map, "command"), client->peer.command);
    pack_bool(pack_key(&map, "gone"), client->gone);
    pack_unsigned(pack_key(&map, "handles"), handles_count(&client->handles));
    pack_unsigned(pack_key(&map, "device_bytes"), client->memory[DEVICE_MEMORY].used);
    pack_unsigned(pack_key(&map, "host_bytes"), client->memory[HOST_MEMORY].used);
    pack_unsigned(pack_key(&map, "queued"), client->queued);
    pack_usage(&client->usage, &map);
}

static void list_faults(const Request *request, const Account *account, Container *list) {
    for (uint64_t i = MAX(account->fault_count, FAULTS_KEPT) - FAULTS_KEPT;
         i < account->fault_count; i++) {
        const Fault *fault = &account->faults[i % FAULTS_KEPT];
        if (!may_manage(request, fault->domain))
            continue;
        Container map = pack_map(pack_item(list));
        pack_signed(pack_key(&map, "time"), fault->time);
        pack_unsigned(pack_key(&map, "age_ns"), request->broker->links.now - fault->noticed_at);
        pack_string(pack_key(&map, "domain"), fault->domain);
        pack_unsigned(pack_key(&map, "device"), fault->device);
        pack_string(pack_key(&map, "message"), fault->message);
    }
}

typedef struct {
    const Kernel *kernel;
    const Image *image;
} Ranked;

static bool is_busier(const Kernel *kernel, const Kernel *other) {
    return !other || kernel->usage.gpu_ns > other->usage.gpu_ns ||
           (kernel->usage.gpu_ns == other->usage.gpu_ns &&
            kernel->usage.launches > other->usage.launches);
}

static void rank_kernels(const Context *context, Ranked ranking[BUSIEST_KERNELS + 1]) {
    list_for_each (Image, image, &context->images, node)
        for (size_t i = 0; i < image->kernel_count; i++) {
            const Kernel *kernel = &image->kernels[i];
            size_t place = BUSIEST_KERNELS;
            for (; kernel->usage.launches && place && is_busier(kernel, ranking[place - 1].kernel);
                 place--)
                ranking[place] = ranking[place - 1];
            ranking[place] = (Ranked){kernel, image};
        }
}

static void list_kernels(const Domain *domain, Container *list) {
    Ranked ranking[BUSIEST_KERNELS + 1] = {0};
    for (size_t i = 0; i < domain->broker->devices.count; i++)
        if (domain->contexts[i])
            rank_kernels(domain->contexts[i], ranking);
    for (const Ranked *ranked = ranking; ranked < ranking + BUSIEST_KERNELS && ranked->kernel;
         ranked++) {
        Container map = pack_map(pack_item(list));
        pack_string(pack_key(&map, "domain"), domain->name);
        pack_unsigned(pack_key(&map, "device"), ranked->image->context->device->index);
        pack_string(pack_key(&map, "sha256"), ranked->image->facts.sha256);
        pack_string(pack_key(&map, "name"), ranked->kernel->name);
        pack_string(pack_key(&map, "symbol"), ranked->kernel->symbol);
        pack_usage(&ranked->kernel->usage, &map);
    }
}

static void describe_daemon(const Broker *broker, Container *reply) {
    pack_string(pack_key(reply, "version"), GANTRY_VERSION);
    pack_string(pack_key(reply, "instance"), broker->instance);
    pack_signed(pack_key(reply, "pid"), getpid());
    pack_unsigned(pack_key(reply, "uptime_ns"), broker->links.now - broker->started_at);
    pack_string(pack_key(reply, "driver"), broker->devices.on_cpu ? "cpu" : "cuda");
    Container spares = pack_array(pack_key(reply, "spares"));
    for (size_t i = 0; i < broker->devices.count; i++)
        if (broker->devices.all[i].spare)
            pack_worker(broker->devices.all[i].spare, &spares);
}

bool method_status(Request *request) {
    const Broker *broker = request->broker;
    const char *problem = find_problem(request);
    Container *reply = request_reply(request);
    pack_bool(pack_key(reply, "serving"), !problem);
    if (problem)
        pack_string(pack_key(reply, "problem"), problem);
    describe_daemon(broker, reply);

    Container list = pack_array(pack_key(reply, "domains"));
    list_for_each (Domain, domain, &broker->domains, node)
        if (may_manage(request, domain->name))
            describe_domain(domain, pack_map(pack_item(&list)));
    list = pack_array(pack_key(reply, "clients"));
    list_for_each (Client, client, &broker->clients, in_broker)
        if (may_see_client(request, client))
            describe_client(client, pack_map(pack_item(&list)));
    list = pack_array(pack_key(reply, "kernels"));
    list_for_each (Domain, domain, &broker->domains, node)
        if (may_manage(request, domain->name))
            list_kernels(domain, &list);
    list = pack_array(pack_key(reply, "faults"));
    list_for_each (Account, account, &broker->accounts, node)
        list_faults(request, account, &list);
    return true;
}
