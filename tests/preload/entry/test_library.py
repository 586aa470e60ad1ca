"""libgpuleak.so lands in every process, so it needs little and exports little."""

import re
import subprocess

import pytest

from support.paths import LIBRARY, ROOT, built

# What the library may call. A name that is added here runs in every process of a job, perhaps
# inside an allocation, a signal handler or a fork's child: think about that first. Left out on
# purpose are stdio's streams, which are the program's; fork and system; and all that
# keeps hidden state, such as strtok, rand, localtime and setlocale.
MAY_IMPORT = {
    "text and bytes": """
        bcmp bsearch memchr memcmp memcpy memmem memmove memrchr memset qsort snprintf sprintf
        stpcpy strcasecmp strchr strchrnul strcmp strcpy strcspn strerror strlen strncasecmp
        strncmp strncpy strnlen strpbrk strrchr strsep strspn strstr strtok_r strtol strtoll strtoul
        strtoull vsnprintf __errno_location
    """,
    "memory": "aligned_alloc asprintf calloc free malloc mmap munmap realloc strdup strndup",
    "files": "access close fcntl fstat ftruncate getcwd mkdir open read realpath stat write",
    "this process": """
        clock_gettime environ __environ getenv gethostname getpgrp getpid getppid getrlimit
        getrusage getsid prctl program_invocation_short_name __progname syscall sysconf unsetenv
    """,
    "threads": """
        pthread_key_create pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_trylock
        pthread_mutex_unlock pthread_once pthread_self pthread_setspecific sched_yield usleep
    """,
    "signals": """
        sigaction sigaddset sigdelset sigemptyset sigfillset sigisemptyset sigismember sigprocmask
        sigtimedwait
    """,
    "the loader": "dl_iterate_phdr dladdr dlerror dlopen dlvsym",
    "starting the command": "clone execve waitpid",
    "being asked": "pthread_create pthread_join shmat shmctl shmdt shmget",
    "handlers": "__cxa_atexit __register_atfork on_exit",
    "added by the compiler": "__stack_chk_fail __tls_get_addr",
}

# What ends the process, and the only files that may call it.
MAY_END = {
    "exit": {"preload/entry/exit.c"},  # From an exit handler, to change the status.
    "_exit": {"preload/entry/exit.c", "preload/support/command.c"},  # The hook, and a child.
    "_Exit": {"preload/entry/exit.c"},
    "abort": {"preload/hooks/real.c"},  # The allocator that was hooked is missing.
}


def ask(*command):
    return subprocess.check_output([*command, built(LIBRARY)], text=True)


def test_it_links_only_the_c_library():
    needed = set(re.findall(r"NEEDED +(\S+)", ask("objdump", "-p")))
    assert "libc.so.6" in needed
    assert needed <= {"libc.so.6", "libdl.so.2", "libpthread.so.0", "ld-linux-x86-64.so.2"}


def test_it_exports_only_hooks_and_the_api():
    exports = {line.split()[-1] for line in ask("nm", "-D", "--defined-only").splitlines()}
    table = (ROOT / "src/preload/hooks/driver_table.h").read_text().replace("_v2", "")
    listed = re.findall(r"cu[A-Z]\w+", table)
    driver = {name for name in exports if re.sub("_v2$|_ptsz$", "", name) in listed}
    pytorch = {name for name in exports if name.startswith(("_ZN2at", "_ZN3c10", "_ZN5torch"))}
    others = {name for name in exports if name.startswith(("_ZN3rmm", "_ZN3tsl", "_ZN10tens"))}
    assert {"cuMemAlloc_v2", "cuMemAllocAsync_ptsz", "cuGetProcAddress_v2"} <= driver
    assert len(pytorch) == 15
    assert exports - driver - pytorch - others == {
        "gpuleak_run_begin",
        "gpuleak_run_end",
        "dlsym",
        "dlclose",
        "_exit",
        "_Exit",
        "unshare",
        "setns",
        "__asan_default_options",
    }


def plain_name(symbol):
    """Without its version, and whatever glibc's headers renamed it to."""
    name = symbol.partition("@")[0]
    renamed = re.fullmatch(r"__(\w+)_(?:chk|2)|__isoc\d\d_(\w+)", name)
    name = renamed[renamed.lastindex] if renamed else name
    return {"__xstat": "stat", "__fxstat": "fstat"}.get(name, name)


def test_it_imports_only_what_is_allowed():
    imports = set(map(plain_name, re.findall(r" U (\S+)", ask("nm", "-D"))))
    if any(re.match("__(a|t|ub)san_", name) for name in imports):
        pytest.skip("a sanitized build also calls its runtime")
    assert "write" in imports
    allowed = {*" ".join(MAY_IMPORT.values()).split(), *MAY_END}
    if "-DNDEBUG" not in built("compile_commands.json").read_text():
        allowed.add("__assert_fail")
    assert imports - allowed == set()


@pytest.mark.parametrize("function", MAY_END)
def test_few_files_can_end_the_process(function):
    source = ROOT / "src"
    callers = {
        str(path.relative_to(source))
        for room in ("common", "preload", "python")
        for path in (source / room).rglob("*.[ch]")
        if re.search(rf"\b{function}\(", re.sub(r'"(\\.|[^"\n])*"|//.*', "", path.read_text()))
    }
    assert callers and callers <= MAY_END[function]
