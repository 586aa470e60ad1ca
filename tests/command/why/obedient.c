// A native program on the stand-in driver. It does what each byte of its stdin says, and then
// prints what it can see of itself: its pid, threads, descriptors and the signals it has had.
#include <cuda.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t signals;
static pthread_mutex_t held_by_main = PTHREAD_MUTEX_INITIALIZER;
static pthread_t second;

static void count_signal(int number) {
    (void)number;
    signals++;
}

static int count_entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

static void *wait_for_main(void *unused) {
    pthread_mutex_lock(&held_by_main);
    pthread_mutex_unlock(&held_by_main);
    return unused;
}

// Until the kernel no longer counts it beside this thread and the listener.
static void join_second(void) {
    pthread_mutex_unlock(&held_by_main);
    pthread_join(second, NULL);
    while (count_entries("/proc/self/task") > 2)
        sched_yield();
}

static void check(int failure) {
    if (failure)
        abort();
}

static void serve(int requests, size_t lost) {
    for (CUdeviceptr address = 0; requests > 0; requests--) {
        check(cuMemAlloc(&address, 2 << 20) || cuMemFree(address));
        if (lost)
            check((int)cuMemAlloc(&address, lost)); // loses
    }
}

static void work_until_input(void) {
    int flags = fcntl(STDIN_FILENO, F_GETFL);
    fcntl(STDIN_FILENO, F_SETFL, flags | O_NONBLOCK);
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) < 0; usleep(1000))
        serve(1, 0);
    fcntl(STDIN_FILENO, F_SETFL, flags);
}

static void obey(char order) {
    pid_t child = 0;
    switch (order) {
    case 'l':
        serve(100, 1 << 20);
        break;
    case 'w':
        work_until_input();
        break;
    case 't':
        pthread_mutex_lock(&held_by_main);
        check(pthread_create(&second, NULL, wait_for_main, NULL));
        break;
    case 'j':
        join_second();
        break;
    case 'u': // With no time for the listener to notice.
    case 'n':
        join_second();
        check(order == 'u' ? unshare(CLONE_THREAD) : setns(-1, 0) != -1 || errno != EBADF);
        break;
    case 'o':
        check(unshare(CLONE_THREAD) != -1 || errno != EINVAL);
        break;
    case 'f':
        if ((child = fork()) == 0)
            _exit(0);
        waitpid(child, NULL, 0);
        break;
    case 'c': // The child carries on in its place.
        if ((child = fork()) != 0)
            _exit(waitpid(child, NULL, 0) != child);
        break;
    case 'h':
        prctl(PR_SET_DUMPABLE, 0);
        break;
    case 'x':
        execlp("cat", "cat", NULL);
        break;
    case 'e':
        pthread_exit(NULL);
    default:
        break;
    }
}

int main(void) {
    // Without SA_RESTART, so that any signal would also end the read below.
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGCHLD && number != SIGABRT && number != SIGSEGV && number != SIGCONT)
            sigaction(number, &(struct sigaction){.sa_handler = count_signal}, NULL);
    CUcontext context = NULL;
    CUdeviceptr address = 0;
    check(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    check((int)cuMemAlloc(&address, 64 << 20)); // sets up
    char order = 0;
    ssize_t count = 0;
    while ((count = read(STDIN_FILENO, &order, 1)) > 0) {
        obey(order);
        printf("%d %d %d %d\n", (int)getpid(), count_entries("/proc/self/task"),
               count_entries("/proc/self/fd"), (int)signals);
        fflush(stdout);
    }
    return count < 0;
}
