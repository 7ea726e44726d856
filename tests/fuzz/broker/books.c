#include "tests/fuzz/broker/books.h"

#include <dirent.h>

#include "daemon/broker/client.h"
#include "daemon/broker/device/context.h"

enum {
    /* Its socket and its pipe. */
    DESCRIPTORS_A_WORKER = 2
};

static uint64_t count_descriptors(void) {
    uint64_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void add_account(Books *books, const Account *account) {
    books->objects += account->objects;
    books->queued += account->queued;
    books->unanswered += account->unanswered;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        books->charged[kind] += account->memory[kind].used;
}

static void add_domain(Books *books, const Domain *domain) {
    books->buffers += domain->buffers;
    books->modules += domain->modules;
    books->grants += domain->grants;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        books->buffer_bytes[kind] += domain->buffer_bytes[kind];
    if (!domain->contexts[0])
        return;
    list_for_each (Slab, slab, &domain->contexts[0]->heap.slabs, in_context) {
        books->slabs++;
        books->blocks += slab->taken;
    }
}

Books books_of(const Broker *broker) {
    Books books = {
        .committed = broker->devices.all[0].memory.used,
        .descriptors = count_descriptors() - DESCRIPTORS_A_WORKER * broker->devices.processes,
    };
    list_for_each (Client, client, &broker->clients, in_broker)
        books.clients++;
    list_for_each (Account, account, &broker->accounts, node)
        add_account(&books, account);
    list_for_each (Domain, domain, &broker->domains, node)
        add_domain(&books, domain);
    return books;
}
