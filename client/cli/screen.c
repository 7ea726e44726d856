#include "client/cli/screen.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

Room screen_begin_frame(void) {
    /* A frame that goes out line by line flickers. */
    static char frame[64 << 10];
    static bool is_buffered;
    if (!is_buffered)
        is_buffered = setvbuf(stdout, frame, _IOFBF, sizeof frame) == 0;
    fputs("\033[H\033[J", stdout);

    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    /* The cursor rests on the last line, or the first would scroll away. */
    return size.ws_row && size.ws_col ? (Room){size.ws_row - 1U, size.ws_col} : UNBOUNDED;
}

static struct timespec timespec_of(uint64_t ns) {
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

void sleep_for(uint64_t ns) {
    struct timespec time = timespec_of(ns);
    nanosleep(&time, NULL);
}

/* 0 if the time runs out or one of the blocked `signals` comes first. */
static char read_key(uint64_t ns, const sigset_t *signals) {
    struct pollfd sources[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = signalfd(-1, signals, SFD_CLOEXEC), .events = POLLIN}};
    struct timespec time = timespec_of(ns);
    char key = 0;
    if (ppoll(sources, LENGTH(sources), &time, NULL) > 0 && sources[0].revents &&
        read(STDIN_FILENO, &key, 1) != 1)
        key = 'q';
    close(sources[1].fd);
    return key;
}

bool screen_await_quit(uint64_t ns) {
    struct termios usual;
    if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &usual) < 0) {
        sleep_for(ns);
        return false;
    }
    /* A signal takes effect only once the terminal is as it was. */
    static const int held[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(held); i++)
        sigaddset(&signals, held[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);

    struct termios keys = usual;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    char key = read_key(ns, &signals);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return key == 'q';
}
