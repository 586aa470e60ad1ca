#include "runs/pending.h"

#include <stdatomic.h>

#include "support/command.h"
#include "support/per_process.h"

static PER_PROCESS atomic_bool search_due;
static PER_PROCESS atomic_bool host_search_due;
static PER_PROCESS atomic_bool peak_search_due;
static PER_PROCESS atomic_bool warning_due;
static atomic_bool agent_takes_peaks;
static _Atomic(void (*)(void)) ask_agent;

void pending_defer_to_agent(void (*ask)(void)) {
    ask_agent = ask;
}

bool pending_can_add_search(void) {
    return ask_agent && !search_due;
}

void pending_add_search(void) {
    search_due = true;
}

bool pending_has_search(void) {
    return search_due;
}

void pending_clear_search(void) {
    search_due = false;
}

bool pending_add_host_search(void) {
    bool has_agent = ask_agent != NULL;
    host_search_due = has_agent;
    return has_agent;
}

bool pending_has_host_search(void) {
    return host_search_due;
}

void pending_clear_host_search(void) {
    host_search_due = false;
}

void pending_ask_for_peak_search(void) {
    void (*ask)(void) = ask_agent;
    peak_search_due = true;
    if (ask && agent_takes_peaks)
        ask();
}

bool pending_take_peak_search(void) {
    agent_takes_peaks = true;
    return atomic_exchange(&peak_search_due, false);
}

void pending_add_warning(void) {
    warning_due = true;
}

void pending_pass_on(void) {
    void (*ask)(void) = ask_agent;
    if (ask && (search_due || host_search_due || warning_due))
        ask();
    else
        pending_give_warning();
}

void pending_give_warning(void) {
    if (atomic_exchange(&warning_due, false))
        command_run(SERVICE_WARN);
}
