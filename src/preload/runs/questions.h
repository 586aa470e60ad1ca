// Answers `gpuleak why`, through the mailbox of records/mailbox.h. A question is heard by the
// listener or, in a process of one thread, by its next large allocation or checkpoint. The journal
// is brought up to date at once, and the agent, if there is one, then names the holders.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Hears a question, if one is waiting. Cheap, and waits for no other thread.
void questions_look(void);

// The same, having opened the mailbox and started the listener if their time has come.
void questions_attend(void);

// `ask` must have the agent call back at a safe point, and not wait for that.
void questions_defer_to_agent(void (*ask)(void));

// Whether the agent has one to answer.
bool questions_are_waiting(void);

// The agent brackets its search with these. `problem` is empty if the holders were named.
uint64_t questions_begin_answer(void);
void questions_end_answer(uint64_t question, const char *problem);

// In the child, before its state is forgotten.
void questions_after_fork(void);
