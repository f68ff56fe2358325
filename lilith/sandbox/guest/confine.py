"""Confinement on Linux: no capabilities, Landlock for files, and seccomp for the rest."""

import ctypes
import errno
import os
import socket
import termios
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import pyseccomp as seccomp
from landlock import FSAccess, Ruleset, SyscallError, landlock_abi_version
from pyseccomp import EQ, MASKED_EQ, Arg

# MERGED confine: Confinement on Linux: no capabilities, Landlock for files, and seccomp for the rest.

T = TypeVar("T")
CAPABILITY_VERSION = 0x20080522
READ = FSAccess.READ_FILE | FSAccess.EXECUTE


def confined(
    spawn: Callable[[], T],
    workspace: str,
    readable: list[str],
    hidden: list[str],
    listable: list[str],
) -> T:
    """Call `spawn` under restrictions that its process inherits. The caller stays free of them."""
    _require_support()
    from lilith.sandbox.guest import referee

    _drop_capabilities()
    files = _file_rules(workspace, readable, hidden, listable)
    calls = syscall_rules(referee.CALLS, landlock_abi_version())

    def restrict_and_spawn() -> T:
        files.apply()
        calls.load()
        return spawn()

    # Both restrictions bind one thread, and this one has ended before any cell runs.
    with ThreadPoolExecutor(1) as thread:
        process = thread.submit(restrict_and_spawn).result()
    threading.Thread(target=referee.serve, args=(calls, workspace), daemon=True).start()
    return process


def _require_support() -> None:
    try:
        landlock_abi_version()
    except (SyscallError, ValueError) as error:
        raise RuntimeError("Landlock is off or missing (it needs Linux 5.13 or later)") from error
    try:
        import pyseccomp  # noqa: F401
    except RuntimeError as error:
        raise RuntimeError(
            "libseccomp is missing (install the system's libseccomp2 or libseccomp package)"
        ) from error
    if not os.path.exists("/proc/thread-self/children"):
        raise RuntimeError("this Linux was built without CONFIG_PROC_CHILDREN")


def _drop_capabilities() -> None:
    """With no new privileges allowed, even root does not get them back from an exec."""
    header, nothing = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None).capset(header, nothing):
        raise RuntimeError("capabilities cannot be dropped")


def _file_rules(
    workspace: str, readable: list[str], hidden: list[str], listable: list[str]
) -> Ruleset:
    rules = Ruleset()
    rules.allow(workspace, rules=FSAccess.all() & ~(FSAccess.MAKE_CHAR | FSAccess.MAKE_BLOCK))
    rules.allow(os.devnull, rules=FSAccess.READ_FILE | FSAccess.WRITE_FILE)
    rules.allow(*listable, rules=FSAccess.READ_DIR)
    secrets = set(map(Path, hidden))
    holders = {folder for secret in secrets for folder in secret.parents}
    for path in _around(readable, secrets, holders):
        with suppress(PermissionError, FileNotFoundError):
            rules.allow(path, rules=READ | FSAccess.READ_DIR if path.is_dir() else READ)
    return rules


def _around(roots: list[str], secrets: set[Path], holders: set[Path]) -> Iterator[Path]:
    """Yield the files and whole folders that make up `roots` without `secrets`.

    Landlock can only allow, so a folder that holds a secret is allowed entry by entry.
    """
    waiting = list(map(Path, roots))
    while waiting:
        path = waiting.pop()
        if path in secrets or os.path.islink(path):
            continue
        if path in holders:
            with suppress(PermissionError, FileNotFoundError):
                waiting += path.iterdir()
        else:
            yield path


# MERGED syscalls: The system calls that confined code may make. Any other, however new, seems not to exist.

ALLOWED = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek creat close
    close_range dup dup2 dup3 pipe pipe2 sendfile splice tee copy_file_range ftruncate flock fsync
    fdatasync sync_file_range fadvise64 readahead
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat rename
    renameat renameat2 link linkat symlink symlinkat mknod mknodat
    brk mmap munmap mremap mprotect madvise msync mincore membarrier get_mempolicy mbind
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
    sendto sendmsg recvfrom recvmsg shutdown getsockname getpeername getsockopt setsockopt
    fork vfork execve execveat exit exit_group wait4 waitid setsid setpgid prctl arch_prctl
    set_tid_address set_robust_list rseq futex sched_yield sched_getaffinity sched_getparam
    sched_getscheduler sched_get_priority_min sched_get_priority_max getcpu getpriority
    getpid getppid gettid getpgrp getpgid getsid getuid geteuid getgid getegid getresuid getresgid
    getgroups setuid setgid setresuid setresgid getrlimit setrlimit getrusage times uname sysinfo
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    pause restart_syscall alarm getitimer setitimer timer_create timer_settime timer_gettime
    timer_getoverrun timer_delete nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday
    time getrandom
"""
# Programs handle these refusals better than a missing call.
REFUSED = {
    errno.EACCES: "socket connect bind listen",
    errno.ENOTSUP: """
        getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
        removexattr lremovexattr fremovexattr fallocate
    """,
}
ON_ITSELF = ("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam")
# Not those that set a file's attributes, or name a process to be signalled.
IOCTLS = ("TCGETS", "TIOCGWINSZ", "FIONREAD", "FIONBIO", "FIOCLEX", "FIONCLEX")
FCNTLS = (*range(8), 36, 37, 38, 1030, 1031, 1032)  # duplicates, flags, locks, pipe sizes
NAMESPACE_FLAGS = 0x7E020000
SOCKET_TYPE_MASK = 0xF
LANDLOCK_WITH_TRUNCATE = 3


def syscall_rules(refereed: Iterable[str], landlock_version: int) -> seccomp.SyscallFilter:
    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    calls.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)

    def add(action: int, name: str, *conditions: Arg) -> None:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:  # this processor has it
            calls.add_rule(action, name, *conditions)

    for name in ALLOWED.split():
        add(seccomp.ALLOW, name)
    for name, *conditions in _allowed_in_part():
        add(seccomp.ALLOW, name, *conditions)
    if landlock_version >= LANDLOCK_WITH_TRUNCATE:
        add(seccomp.ALLOW, "truncate")
    for number, names in REFUSED.items():
        for name in names.split():
            add(seccomp.ERRNO(number), name)
    for name in refereed:
        add(seccomp.NOTIFY, name)
    return calls


def _allowed_in_part() -> Iterator[tuple[str, *tuple[Arg, ...]]]:
    yield "clone", Arg(0, MASKED_EQ, NAMESPACE_FLAGS, 0)
    # One of a pair of datagram sockets could send to any address.
    stream = Arg(1, MASKED_EQ, SOCKET_TYPE_MASK, socket.SOCK_STREAM)
    yield "socketpair", Arg(0, EQ, socket.AF_UNIX), stream
    yield "setpriority", Arg(0, EQ, os.PRIO_PROCESS), Arg(1, EQ, 0)
    yield from ((name, Arg(0, EQ, 0)) for name in ON_ITSELF)
    yield from (("ioctl", Arg(1, EQ, getattr(termios, name))) for name in IOCTLS)
    yield from (("fcntl", Arg(1, EQ, command)) for command in FCNTLS)
    # Under an older Landlock, opening a file to read it with O_TRUNC would empty it.
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, Arg(flags, MASKED_EQ, os.O_TRUNC, 0)
        yield name, Arg(flags, MASKED_EQ, os.O_ACCMODE, os.O_WRONLY)
        yield name, Arg(flags, MASKED_EQ, os.O_ACCMODE, os.O_RDWR)
