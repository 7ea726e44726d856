#include "daemon/worker/compile.h"

#include <sys/mman.h>

#include "protocol/memfd.h"

void jit_options_init(JitOptions *options) {
    *options = (JitOptions){
        .names = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES},
        .values = {options->log, (void *)(sizeof options->log - 1)},
    };
}

bool jit_check(CUresult result, const JitOptions *options, const char *doing, Job *job) {
    if (driver_check(result, doing, &job->error))
        return true;
    if (job->error.code != GANTRY_E_FAULT && job->error.code != GANTRY_E_OUT_OF_MEMORY)
        job->error.code = GANTRY_E_BAD_MODULE;
    bytes_append(&job->answer, options->log, strlen(options->log));
    return false;
}

static bool link_image(Job *job, void *ptx, size_t size) {
    const char *doing = "compiling PTX";
    JitOptions options;
    jit_options_init(&options);
    CUlinkState state;
    if (!driver_check(cu.LinkCreate(LENGTH(options.names), options.names, options.values, &state),
                      doing, &job->error))
        return false;

    void *linked;
    size_t linked_size;
    if (jit_check(cu.LinkAddData(state, CU_JIT_INPUT_PTX, ptx, size, "module", 0, NULL, NULL),
                  &options, doing, job) &&
        jit_check(cu.LinkComplete(state, &linked, &linked_size), &options, doing, job))
        job->answer_descriptor = memfd_from("gantry-compiled", linked, linked_size, &job->error);
    cu.LinkDestroy(state);
    if (job->answer_descriptor < 0)
        return false;
    bytes_append(&job->answer, &linked_size, sizeof linked_size);
    return true;
}

bool compile_ptx(Worker *worker, Job *job) {
    (void)worker;
    size_t size = ((const ImageChore *)job->chore)->image_size + 1;
    void *ptx = memfd_map(job->descriptors[0], size, &job->error);
    if (!ptx)
        return false;
    bool linked = link_image(job, ptx, size);
    munmap(ptx, size);
    return linked;
}
