#include "client/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/report.h"

typedef struct Output {
    FILE *file;
    const char *path;     /* as it was given */
    char *target, *draft; /* NULL for what is written directly */
    struct Output *next;
} Output;

/* Newest first. A signal handler walks it. */
static Output *_Atomic outputs;

Format format_of_path(const char *path) {
    const char *suffix = strrchr(path, '.') ?: "";
    if (strcasecmp(suffix, ".npy") == 0)
        return FORMAT_NPY;
    bool raw = strcasecmp(suffix, ".bin") == 0 || strcasecmp(suffix, ".raw") == 0;
    return raw ? FORMAT_RAW : FORMAT_TEXT;
}

void outputs_discard(void) {
    for (Output *output = outputs; output; output = output->next)
        if (output->draft)
            unlink(output->draft);
}

static void discard_and_die(int signal_number) {
    outputs_discard();
    raise(signal_number);
}

static void catch_signals(void) {
    const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ};
    struct sigaction action = {.sa_handler = discard_and_die, .sa_flags = (int)SA_RESETHAND}, old;
    for (size_t i = 0; i < LENGTH(fatal); i++)
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
}

static mode_t default_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

/* Beside the file that a link points to, and with the mode of the file that it will replace. */
static FILE *open_draft(Output *output, const struct stat *existing) {
    if (existing && access(output->path, W_OK) < 0)
        return NULL;
    output->target = existing ? realpath(output->path, NULL) : strdup(output->path);
    if (!output->target)
        return NULL;
    int folder_length = (int)(basename(output->target) - output->target);
    char *draft;
    if (asprintf(&draft, "%.*s.gantry-XXXXXX", folder_length, output->target) < 0)
        return NULL;
    catch_signals();
    output->draft = draft;
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    fchmod(descriptor, existing ? existing->st_mode & ACCESSPERMS : default_mode());
    return fdopen(descriptor, "w");
}

/* As for /dev/stdout: renaming a file over it would cut off what others write there. */
static bool is_stdout(const struct stat *status) {
    struct stat out;
    return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == status->st_dev &&
           out.st_ino == status->st_ino;
}

FILE *output_open(const char *path) {
    if (equal(path, "-"))
        return stdout;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && is_stdout(&status))
        return stdout;
    if (!exists && (errno != ENOENT || !*path))
        fail("cannot write %s: %m", path);

    Output *output = allocated(calloc(1, sizeof *output));
    *output = (Output){.path = path, .next = outputs};
    outputs = output;
    output->file = exists && !S_ISREG(status.st_mode) ? fopen(path, "we")
                                                      : open_draft(output, exists ? &status : NULL);
    if (!output->file)
        fail("cannot write %s: %m", path);
    return output->file;
}

void outputs_check(void) {
    for (Output *output = outputs; output; output = output->next)
        if (fflush(output->file) || ferror(output->file))
            fail("cannot write %s: %m", output->path);
    if (fflush(stdout) || ferror(stdout))
        fail("cannot write to standard output: %m");
}

void outputs_commit(void) {
    outputs_check();
    for (Output *output = outputs; output; output = output->next)
        if (fclose(output->file))
            fail("cannot write %s: %m", output->path);
    for (Output *output; (output = outputs);) {
        if (output->draft && rename(output->draft, output->target) < 0)
            fail("cannot write %s: %m", output->path);
        outputs = output->next;
        free(output->target);
        free(output->draft);
        free(output);
    }
}
