#include "client/cli/input.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/formats/npy.h"
#include "client/cli/output.h"
#include "client/cli/report.h"

enum {
    FIRST_READ = 64 << 10,
    WORTH_MAPPING = 1 << 20,
};

static const char *name_of(const char *path) {
    return equal(path, "-") ? "standard input" : path;
}

static bool map_file(int descriptor, Input *input) {
    struct stat status;
    if (fstat(descriptor, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size < WORTH_MAPPING || lseek(descriptor, 0, SEEK_CUR) != 0)
        return false;
    size_t size = (size_t)status.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return false;
    madvise(bytes, size, MADV_SEQUENTIAL);
    *input = (Input){.bytes = bytes, .size = size, .mapped = true};
    return true;
}

static bool read_to_end(int descriptor, Input *input) {
    for (size_t capacity = 0;;) {
        if (input->size == capacity) {
            capacity = MAX(2 * capacity, FIRST_READ);
            input->bytes = allocated(realloc(input->bytes, capacity));
        }
        ssize_t got = read(descriptor, input->bytes + input->size, capacity - input->size);
        if (got <= 0)
            return got == 0;
        input->size += (size_t)got;
    }
}

Input input_read(const char *path) {
    static bool stdin_is_spent;
    bool is_stdin = equal(path, "-");
    if (is_stdin && stdin_is_spent)
        fail_usage("standard input can be read only once");
    stdin_is_spent |= is_stdin;

    Input input = {0};
    int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || (!map_file(descriptor, &input) && !read_to_end(descriptor, &input)))
        fail("cannot read %s: %m", name_of(path));
    if (!is_stdin)
        close(descriptor);
    return input;
}

Input input_read_array(const char *path, const ReadOptions *given) {
    Input input = input_read(path);
    ReadOptions options = *given;
    if (options.format == FORMAT_TEXT)
        options.format = format_of_path(path);
    if (options.format == FORMAT_TEXT && npy_has_magic(input.bytes, input.size))
        options.format = FORMAT_NPY;
    input.format = options.format;
    Problem problem;
    if (!array_read(input.bytes, input.size, &options, &input.array, &problem))
        fail("%s: %s", name_of(path), problem.message);
    return input;
}

void input_deinit(Input *input) {
    array_deinit(&input->array);
    if (input->mapped)
        munmap(input->bytes, input->size);
    else
        free(input->bytes);
}

gantry_handle input_put(gantry_connection *gpu, const Input *input,
                        const gantry_buffer_options *given) {
    gantry_buffer_options options = given ? *given : *GANTRY_OPTIONS(gantry_buffer_options);
    options.dtype = input->array.dtype;
    options.shape = input->array.shape;
    gantry_handle buffer;
    check(gpu, gantry_put(gpu, &options, input->array.data, input->array.size, &buffer));
    return buffer;
}
