// The asker's side of records/mailbox.h.
#pragma once

#include "records/mailbox.h"
#include "util/memory.h"

// Another user's is never found. NULL if the process has none.
mailbox *asking_open(pid_t pid);
void asking_close(mailbox *box);

typedef enum {
    REPLY_ANSWERED,
    REPLY_UNHEARD,    // It is stopped, or has nothing that could hear.
    REPLY_UNFINISHED, // Its journal is up to date, but no search for holders has ended.
    REPLY_ENDED,
} reply;

typedef struct {
    mailbox *box;
    uint64_t question;
    reply outcome;
} inquiry;
typedef ARRAY(inquiry) inquiry_list;

// Asks them all at once, and waits until each has answered or had its time.
void asking_ask(inquiry_list all);
