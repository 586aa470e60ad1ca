#include "runs/questions.h"

#include <errno.h>
#include <stdio.h>
#include <sys/shm.h>

#include "base/clock.h"
#include "journal/writer.h"
#include "processes/listener.h"
#include "runs/books.h"
#include "runs/host_memory.h"
#include "runs/snapshot.h"
#include "support/per_process.h"
#include "support/settings.h"

static PER_PROCESS _Atomic(mailbox *) own_box;
static PER_PROCESS bool tried_to_open; // Under the boundary lock.
static PER_PROCESS _Atomic uint32_t rings_heard;
static _Atomic(void (*)(void)) ask_agent;

// Without one the process cannot be asked, which `gpuleak why` says. The program loses nothing.
static void open_mailbox(void) {
    tried_to_open = true;
    int segment = shmget(IPC_PRIVATE, sizeof(mailbox), 0600);
    if (segment < 0)
        return;
    mailbox *box = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    if ((intptr_t)box == -1)
        return;
    box->owner = identity_of(settings.pid);
    box->first = settings.first.who;
    snprintf(box->journal, sizeof box->journal, "%s" JOURNAL_SUFFIX, journal_stem());
    box->magic = MAILBOX_MAGIC;
    own_box = box;
}

// Under the boundary lock.
static void put_now(const record *entry) {
    if (!state_is_finished() && snapshot_take()) {
        journal_put(entry);
        journal_commit();
    }
}

static void put_answer(uint64_t question, bool searched, const char *problem) {
    put_now(
        RECORD(answer, .time_us = clock_microseconds(), .searched = searched, .problem = problem));
    own_box->answered = question;
}

// A hook waits for no other thread. The asker will ring again.
static bool lock_if(bool may_wait) {
    if (may_wait)
        state_lock();
    return may_wait || state_try_lock();
}

static void journal_question(uint64_t question, bool is_all, bool may_wait) {
    books_take_for_question(may_wait);
    if (!lock_if(may_wait))
        return;
    if (question > own_box->heard) {
        put_now(RECORD(question, .time_us = clock_microseconds()));
        if (is_all)
            put_answer(question, false, NULL);
        own_box->heard = question;
    }
    state_unlock();
}

__attribute__((noinline)) static void hear(bool may_wait) {
    mailbox *box = own_box;
    uint32_t rings = box->rings;
    if (rings == rings_heard)
        return;
    rings_heard = rings;
    uint64_t question = box->asked;
    int saved_errno = errno;
    void (*ask)(void) = ask_agent;
    if (question > box->heard)
        journal_question(question, !ask, may_wait);
    if (ask && questions_are_waiting())
        ask();
    errno = saved_errno;
}

static int64_t hear_on_listener(void) {
    hear(true);
    host_memory_pass_time();
    return books_pass_time();
}

void questions_look(void) {
    const mailbox *box = own_box;
    if (box && !box->has_listener)
        hear(false);
}

void questions_attend(void) {
    if (!own_box && state_try_lock()) {
        if (!tried_to_open && journal_started())
            open_mailbox();
        state_unlock();
    }
    if (own_box)
        listener_start(own_box, hear_on_listener);
    questions_look();
}

void questions_defer_to_agent(void (*ask)(void)) {
    ask_agent = ask;
}

bool questions_are_waiting(void) {
    const mailbox *box = own_box;
    return box && box->heard > box->answered;
}

uint64_t questions_begin_answer(void) {
    uint64_t question = own_box->heard;
    own_box->searching = question;
    return question;
}

void questions_end_answer(uint64_t question, const char *problem) {
    books_take_for_question(true); // Again, to be of the same moment as the holders.
    state_lock();
    if (own_box) // A finalizer may have forked.
        put_answer(question, !*problem, problem);
    state_unlock();
}

void questions_after_fork(void) {
    if (own_box)
        shmdt(own_box);
}
