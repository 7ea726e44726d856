#include "tests/system/client/shell.h"

#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static Outcome outcome;

static void forget_outcome(void) {
    free(outcome.out);
    free(outcome.err);
    outcome = (Outcome){0};
}

int shell_enter(void **state) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/shell-XXXXXX", served->folder);
    if (!mkdtemp(folder) || chdir(folder) < 0)
        return -1;
    snprintf(folder + strlen(folder), sizeof folder - strlen(folder), "-cache");
    setenv("XDG_CACHE_HOME", folder, true);
    setenv("GANTRY_SOCKET", served->socket, true);
    unsetenv("GANTRY_DOMAIN");
    setenv("KERNELS", built("tests/kernels/client.ptx"), true);
    setenv("EXAMPLES", built("share/gantry/examples"), true);
    snprintf(folder, sizeof folder, "%s:/usr/bin:/bin", built("bin"));
    setenv("PATH", folder, true);
    return harness_connect(state);
}

int shell_leave(void **state) {
    forget_outcome();
    return harness_check_baseline(state) || chdir("/");
}

static void copy_terminal(int terminal) {
    FILE *copy = fopen("../out", "we");
    char bytes[4096];
    for (ssize_t length; (length = read(terminal, bytes, sizeof bytes)) > 0;)
        fwrite(bytes, 1, (size_t)length, copy);
    fclose(copy);
    close(terminal);
}

static bool redirect(int descriptor, const char *path, int flags) {
    return dup2(open(path, flags | O_CLOEXEC, 0600), descriptor) >= 0;
}

const Outcome *shell_run(const char *script, bool at_terminal) {
    forget_outcome();
    int terminal = -1, status;
    pid_t shell = at_terminal ? forkpty(&terminal, NULL, NULL, NULL) : fork();
    if (shell == 0) {
        if (at_terminal || (redirect(STDIN_FILENO, "/dev/null", O_RDONLY) &&
                            redirect(STDOUT_FILENO, "../out", O_WRONLY | O_CREAT | O_TRUNC) &&
                            redirect(STDERR_FILENO, "../err", O_WRONLY | O_CREAT | O_TRUNC)))
            execl("/bin/sh", "sh", "-ec", script, NULL);
        _exit(127);
    }
    if (at_terminal)
        copy_terminal(terminal);
    assert_int_equal(waitpid(shell, &status, 0), shell);
    outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    outcome.out = read_file("../out", NULL);
    outcome.err = at_terminal ? strdup("") : read_file("../err", NULL);
    return &outcome;
}

void shell_expect(const char *script, int status, const char *out, const char *err_words,
                  const char *file, int line) {
    shell_run(script, false);
    if (outcome.status == status && strcmp(outcome.out, out) == 0 &&
        (err_words ? strstr(outcome.err, err_words) != NULL : !*outcome.err))
        return;
    fprintf(stderr, "$ %s\nexpected status %d, [%s] on stdout and [%s] on stderr;\n", script,
            status, out, err_words ?: "");
    fprintf(stderr, "got status %d, [%s] and [%s]\n", outcome.status, outcome.out, outcome.err);
    _fail(file, line);
}
