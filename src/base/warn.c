#include "base/warn.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

// A program whose stderr has no reader must not die of a line that it did not write.
static void write_without_sigpipe(const char *line, size_t length) {
    sigset_t pipe_signal;
    sigset_t before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe_signal, &before);
    if (write(STDERR_FILENO, line, length) < 0 && errno == EPIPE && !sigismember(&before, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static bool muted;

void warn_mute(bool mute) {
    muted = mute;
}

void warn_user(const char *format, ...) {
    if (muted)
        return;
    int saved_errno = errno;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char line[1200] = "gpuleak: ";
    size_t length = strlen(line);
    length += strlen(text_printable(line + length, sizeof line - length - 1, message));
    // CI runners obey "##[" anywhere in a line of the log.
    for (char *command = line; (command = strstr(command, "##["));)
        command[1] = '\\';
    line[length++] = '\n';
    write_without_sigpipe(line, length);
    errno = saved_errno;
}
