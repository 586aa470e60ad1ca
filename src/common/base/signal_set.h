#pragma once

#include <signal.h>

static inline sigset_t signal_set_of(int number) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    return one;
}
