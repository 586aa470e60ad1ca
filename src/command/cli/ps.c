#include "cli/ps.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/unwatched.h"
#include "watch/asking.h"
#include "watch/occupants.h"
#include "watch/secrets.h"

static void print_text(const char *label, const char *text) {
    char printable[4096];
    printf("  %-8s %s\n", label, text_printable(printable, sizeof printable, text));
}

static void print_user(pid_t pid) {
    uid_t owner = procfs_user(pid);
    if (owner == NO_USER)
        return;
    const struct passwd *user = getpwuid(owner);
    if (user)
        print_text("user", user->pw_name);
    else
        printf("  %-8s %u\n", "user", (unsigned)owner);
}

static void print_origin(pid_t pid) {
    static const char *const sources[][2] = {
        {"WANDB_RUN_ID", "wandb run"},
        {"WANDB_SWEEP_ID", "wandb sweep"},
        {"MLFLOW_RUN_ID", "MLflow run"},
        {"SLURM_JOB_ID", "Slurm job"},
        {"RANK", "rank"},
        {"GPULEAK_SWEEP", "gpuleak sweep"},
    };
    char *known = NULL;
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        SCOPED char *value = procfs_variable(pid, sources[i][0]);
        if (value && *value) {
            char *longer = memory_format("%s%s%s %.100s", known ? known : "", known ? ", " : "",
                                         sources[i][1], value);
            free(known);
            known = longer;
        }
    }
    if (known)
        print_text("from", known);
    free(known);
}

static void print_memory(const nvml_view *view, pid_t pid, bool is_dead) {
    ARRAY_EACH (entry, view->entries) {
        if (entry->pid != pid)
            continue;
        printf("  %-8s %s on GPU %d", "memory",
               entry->bytes ? size_format(entry->bytes).text : "an unknown amount", entry->device);
        if (is_dead)
            printf(", listed under dead pid %d", (int)pid);
        putchar('\n');
    }
}

static void print_occupant(const occupancy *seen, const occupant *one) {
    pid_t pid = one->who.pid;
    printf("\npid %d%s\n", (int)pid, one->parent_is_dead ? "  ORPHAN" : "");
    SCOPED char *command = secrets_safe_command(pid);
    print_text("command", command);
    print_user(pid);
    if (one->parent_is_dead)
        printf("  %-8s dead; adopted by pid %d\n", "parent", (int)one->status.parent);
    else
        printf("  %-8s pid %d\n", "parent", (int)one->status.parent);
    print_origin(pid);
    print_memory(&seen->view, pid, false);
    if (one->keeps)
        print_memory(&seen->view, one->keeps, true);
    mailbox *box = asking_open(pid);
    if (box || unwatched_can_ask(pid))
        printf("  %-8s gpuleak why %d\n", "ask it", (int)pid);
    if (box)
        asking_close(box);
    if (one->parent_is_dead)
        printf("  %-8s kill -KILL %d\n", "end it", (int)pid);
}

static void print_devices(const nvml_view *view) {
    ARRAY_EACH (device, view->devices)
        if (device->total)
            printf("GPU %d: %s of %s in use\n", (int)(device - view->devices.items),
                   size_format(device->used).text, size_format(device->total).text);
}

static void print_unclaimed(const occupancy *seen) {
    ARRAY_EACH (entry, seen->view.entries) {
        bool claimed = false;
        ARRAY_EACH (one, seen->occupants)
            claimed |= one->who.pid == entry->pid || one->keeps == entry->pid;
        if (!claimed)
            printf("\n%s on GPU %d is listed under pid %d, which is dead or outside this "
                   "container.\nA surviving fork of it, or a process that is hidden from you, "
                   "keeps it.\n",
                   size_format(entry->bytes).text, entry->device, (int)entry->pid);
    }
}

static void print_limits(const occupancy *seen) {
    if (seen->forbidden)
        printf("\nNo permission to see the open files of %zu process%s, so holders among them "
               "may be missing.%s\n",
               seen->forbidden, seen->forbidden == 1 ? "" : "es",
               geteuid() ? " Run `gpuleak ps` as root to see them." : "");
    if (seen->has_hidden)
        puts("\nNo permission to list other users' processes (/proc has hidepid). Run `gpuleak ps` "
             "as root to see them.");
    if (seen->view.problem)
        printf("\n%s, so amounts of memory are missing.\n", seen->view.problem);
}

int ps_main(char **words) {
    if (arguments_is_help(words[0])) {
        puts("Usage: gpuleak ps\n\n"
             "List the processes that have a GPU open, those whose parent is dead, the run that\n"
             "each came from, and the memory that is listed under dead pids. Changes nothing.");
        return EXIT_SUCCESS;
    }
    if (words[0])
        arguments_refuse("ps takes no arguments. To watch a program named ps, put -- before it");
    occupancy seen = occupants_find();
    print_devices(&seen.view);
    size_t count = seen.occupants.count;
    printf("%zu process%s%s a GPU open.\n", count, count == 1 ? "" : "es",
           count == 1 ? " has" : " have");
    ARRAY_EACH (one, seen.occupants)
        print_occupant(&seen, one);
    print_unclaimed(&seen);
    print_limits(&seen);
    occupants_free(&seen);
    return EXIT_SUCCESS;
}
