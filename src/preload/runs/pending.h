// What is found due in a hook and done later, at the agent's next safe point: a search in mid-run,
// and the early warning. Without an agent there is no search, and the warning is given at once.
#pragma once

#include <stdbool.h>

// `ask` must have the agent call back at a safe point, and not wait for that.
void pending_defer_to_agent(void (*ask)(void));

// Whether there is an agent, and no search is waiting for it.
bool pending_can_add_search(void);
void pending_add_search(void);
bool pending_has_search(void);
void pending_clear_search(void);

// The same for host memory. Adding returns whether there is an agent.
bool pending_add_host_search(void);
bool pending_has_host_search(void);
void pending_clear_host_search(void);

// The search at the peak is for now or never, so this asks the agent at once. It is not worth
// loading the agent for, and so asks only one that has tried to take such a search before.
void pending_ask_for_peak_search(void);
bool pending_take_peak_search(void);

void pending_add_warning(void);

// After adding any. Neither of these is for under the boundary lock.
void pending_pass_on(void);

// Has the command print the early warning, if that is pending and the judge agrees.
void pending_give_warning(void);
