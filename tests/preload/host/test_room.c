// The room that a cgroup leaves, read from copies of the kernel's files.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "host/room.h"

static char root[64];

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int make_machine(void **unused) {
    (void)unused;
    snprintf(root, sizeof root, "/tmp/gpuleak-room-XXXXXX");
    assert_non_null(mkdtemp(root));
    put("proc/meminfo", "MemTotal: 64 kB\nMemFree: 1 kB\nMemAvailable:   32 kB\n");
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_machine(void **unused) {
    (void)unused;
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void expect(int64_t bytes, int64_t limit) {
    assert_int_equal(room_left(root).bytes, bytes);
    assert_int_equal(room_left(root).limit, limit);
}

static void the_tightest_ancestor_counts_and_the_page_cache_does_not(void **unused) {
    (void)unused;
    put("proc/self/cgroup", "0::/slurm/job/step\n");
    put("sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
    expect(32 << 10, 0);
    put("sys/fs/cgroup/slurm/memory.max", "30000\n");
    put("sys/fs/cgroup/slurm/job/memory.max", "9000\n");
    put("sys/fs/cgroup/slurm/job/memory.stat", "anon 2000\nfile 6000\nshmem 500\nanon_thp 7\n");
    expect(6500, 9000);
    put("sys/fs/cgroup/slurm/memory.stat", "anon 29000\n");
    expect(1000, 30000);
}

static void a_container_has_its_group_at_the_top_of_the_first_version(void **unused) {
    (void)unused;
    put("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n0::/\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    expect(32 << 10, 0);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n");
    put("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 3000\ntotal_rss_huge 9\n");
    expect(5000, 8000);
}

int main(void) {
#define ON_MACHINE(test) cmocka_unit_test_setup_teardown(test, make_machine, remove_machine)
    const struct CMUnitTest tests[] = {
        ON_MACHINE(the_tightest_ancestor_counts_and_the_page_cache_does_not),
        ON_MACHINE(a_container_has_its_group_at_the_top_of_the_first_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
