#include "protocol/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

int memfd_new(const char *label, size_t size, Error *error) {
    CLEANUP(close_descriptor) int memfd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memfd >= 0 && ftruncate(memfd, (off_t)size) == 0 &&
        fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return take_descriptor(&memfd);
    error_set(error, GANTRY_E_OUT_OF_MEMORY, "cannot make %zu bytes of shared memory: %m", size);
    return -1;
}

int memfd_from(const char *label, const void *data, size_t size, Error *error) {
    CLEANUP(close_descriptor) int memfd = memfd_new(label, size + 1, error);
    for (size_t done = 0; memfd >= 0 && done < size;) {
        ssize_t written = pwrite(memfd, (const char *)data + done, size - done, (off_t)done);
        if (written < 0) {
            error_set(error, GANTRY_E_OUT_OF_MEMORY, "cannot fill shared memory: %m");
            return -1;
        }
        done += (size_t)written;
    }
    return take_descriptor(&memfd);
}

bool memfd_check(int descriptor, size_t size, Error *error) {
    /* Seals first: asking a file of another kind for its size could block. */
    int seals = fcntl(descriptor, F_GET_SEALS);
    if (seals < 0)
        return refuse(error, INVALID, "the descriptor is not a memfd");
    if (!(seals & F_SEAL_SHRINK))
        return refuse(error, INVALID, "the memfd can still shrink; seal it with F_SEAL_SHRINK");

    /* A later seal against writing would keep the next worker from mapping it. */
    fcntl(descriptor, F_ADD_SEALS, F_SEAL_SEAL);
    seals = fcntl(descriptor, F_GET_SEALS);
    if (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE) ||
        (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDWR)
        return refuse(error, INVALID, "the memfd is not writable");

    struct stat status;
    if (fstat(descriptor, &status) < 0)
        return refuse(error, INVALID, "cannot read the memfd's size: %m");
    if ((size_t)status.st_size < size)
        return refuse(error, INVALID, "the memfd has %jd bytes, and %zu are needed",
                      (intmax_t)status.st_size, size);
    return true;
}

void *memfd_map(int descriptor, size_t size, Error *error) {
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapping != MAP_FAILED)
        return mapping;
    error_set(error, GANTRY_E_OUT_OF_MEMORY, "cannot map %zu bytes of shared memory: %m", size);
    return NULL;
}
