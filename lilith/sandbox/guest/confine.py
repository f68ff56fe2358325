"""Confining the kernel on Linux: no capabilities, Landlock for files, and seccomp for the rest."""

import ctypes
import errno
import os
import re
import socket
import struct
import termios
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import pyseccomp as seccomp
from landlock import FSAccess, Ruleset, landlock_abi_version
from pyseccomp import EQ, MASKED_EQ, Arg

from lilith.sandbox.guest import limits

T = TypeVar("T")
CAPABILITY_VERSION = 0x20080522
READ = FSAccess.READ_FILE | FSAccess.EXECUTE

# The system calls that confined code may make. Any other, however new, seems not to exist.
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

# Calls that are harmless or not by their target, so seccomp hands them to the supervisor.
# Landlock does not cover a file's mode, owner and times, nor, before Linux 6.12, signals.
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
FILE_CALLS = {
    "chmod": "path mode",
    "fchmod": "fd mode",
    "fchmodat": "fd path mode",
    "chown": "path",
    "lchown": "link",
    "fchown": "fd",
    "fchownat": "fd path owner group flags",
    "utimensat": "fd path times flags",
}
SUPERVISED_CALLS = (*SIGNALS, *FILE_CALLS)
CONTINUE = 1
AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
PATH_MAX = 4096
TIMES_BYTES = struct.calcsize("4l")

libc = ctypes.CDLL(None, use_errno=True)


def confined(
    spawn: Callable[[], T],
    workspace: str,
    readable: list[str],
    hidden: list[str],
    listable: list[str],
) -> T:
    """Call `spawn` under restrictions that its process inherits. The caller stays free of them."""
    _drop_capabilities()
    files = _file_rules(workspace, readable, hidden, listable)
    calls = _syscall_rules(SUPERVISED_CALLS, landlock_abi_version())

    def restrict_and_spawn() -> T:
        files.apply()
        calls.load()
        return spawn()

    # Both restrictions bind one thread, and this one has ended before any cell runs.
    with ThreadPoolExecutor(1) as thread:
        process = thread.submit(restrict_and_spawn).result()
    threading.Thread(target=_supervise_calls, args=(calls, workspace), daemon=True).start()
    return process


def _drop_capabilities() -> None:
    """Drop all capabilities. As no new privileges are allowed, not even root regains them."""
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0)
    nothing = (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None).capset(header, nothing):
        raise RuntimeError("capabilities cannot be dropped")


def _file_rules(
    workspace: str, readable: list[str], hidden: list[str], listable: list[str]
) -> Ruleset:
    """Return Landlock rules to write in the workspace and read `readable`, except `hidden`."""
    rules = Ruleset()
    rules.allow(workspace, rules=FSAccess.all() & ~(FSAccess.MAKE_CHAR | FSAccess.MAKE_BLOCK))
    rules.allow(os.devnull, rules=FSAccess.READ_FILE | FSAccess.WRITE_FILE)
    rules.allow(*listable, rules=FSAccess.READ_DIR)
    hidden_paths = set(map(Path, hidden))
    hidden_parents: set[Path] = set()
    for path in hidden_paths:
        hidden_parents.update(path.parents)
    for path in _paths_without(readable, hidden_paths, hidden_parents):
        with suppress(PermissionError, FileNotFoundError):
            rules.allow(path, rules=READ | FSAccess.READ_DIR if path.is_dir() else READ)
    return rules


def _paths_without(
    roots: list[str], hidden_paths: set[Path], hidden_parents: set[Path]
) -> Iterator[Path]:
    """Yield the files and whole folders that make up `roots` without `hidden_paths`.

    Landlock can only allow, so a folder that holds a hidden path is allowed entry by entry.
    """
    waiting = list(map(Path, roots))
    while waiting:
        path = waiting.pop()
        if path in hidden_paths or os.path.islink(path):
            continue
        if path in hidden_parents:
            with suppress(PermissionError, FileNotFoundError):
                waiting += path.iterdir()
        else:
            yield path


def _syscall_rules(supervised: Iterable[str], landlock_version: int) -> seccomp.SyscallFilter:
    """Return the seccomp filter. The `supervised` calls wait for `_supervise_calls` to decide."""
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
    for name in supervised:
        add(seccomp.NOTIFY, name)
    return calls


def _allowed_in_part() -> Iterator[tuple[str, *tuple[Arg, ...]]]:
    """Yield each system call that is allowed only with certain arguments, and those conditions."""
    yield "clone", Arg(0, MASKED_EQ, NAMESPACE_FLAGS, 0)
    # One of a pair of datagram sockets could send to any address.
    stream = Arg(1, MASKED_EQ, SOCKET_TYPE_MASK, socket.SOCK_STREAM)
    yield "socketpair", Arg(0, EQ, socket.AF_UNIX), stream
    yield "setpriority", Arg(0, EQ, os.PRIO_PROCESS), Arg(1, EQ, 0)
    for name in ON_ITSELF:
        yield name, Arg(0, EQ, 0)
    for name in IOCTLS:
        yield "ioctl", Arg(1, EQ, getattr(termios, name))
    for command in FCNTLS:
        yield "fcntl", Arg(1, EQ, command)
    # Under an older Landlock, opening a file to read it with O_TRUNC would empty it.
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, Arg(flags, MASKED_EQ, os.O_TRUNC, 0)
        yield name, Arg(flags, MASKED_EQ, os.O_ACCMODE, os.O_WRONLY)
        yield name, Arg(flags, MASKED_EQ, os.O_ACCMODE, os.O_RDWR)


def _supervise_calls(calls: seccomp.SyscallFilter, workspace: str) -> None:
    """Answer the system calls that seccomp hands over, for as long as this process lives."""
    while True:
        with suppress(OSError):  # the caller was interrupted or killed meanwhile
            call = calls.receive_notify()
            calls.respond_notify(_decide(call, workspace))


def _decide(call: seccomp.Notification, workspace: str) -> seccomp.NotificationResponse:
    """Let a signal through or make a change to a file, if allowed, and return the call's result."""
    name = seccomp.resolve_syscall(seccomp.Arch.NATIVE, call.syscall).decode()
    try:
        if name in SIGNALS:
            _check_signal(ctypes.c_int(call.syscall_args[0]).value)
            return seccomp.NotificationResponse(id=call.id, val=0, error=0, flags=CONTINUE)
        _change_file(call.pid, FILE_CALLS[name].split(), call.syscall_args, workspace)
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or errno.EFAULT
        return seccomp.NotificationResponse(id=call.id, val=0, error=-number, flags=0)
    return seccomp.NotificationResponse(id=call.id, val=0, error=0, flags=0)


def _check_signal(target: int) -> None:
    """Raise OSError unless a signal's target is inside the sandbox.

    A target of 0 is the caller's own group, and a negative one is the group with that id.
    """
    if target == 0 or limits.is_descendant(abs(target)):
        return
    if target < -1:
        for pid in limits.descendants():
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == -target:
                    return
    raise OSError(errno.EPERM if os.path.exists(f"/proc/{abs(target)}") else errno.ESRCH, "")


def _change_file(pid: int, names: list[str], values: Sequence[int], workspace: str) -> None:
    """Change a workspace file's mode or times for the caller. Raise OSError for any other file.

    The change is made here, on an open file, because the caller could swap a path once it was
    checked. A change of owner succeeds and does nothing, so that archives unpack.
    """
    given = dict(zip(names, values, strict=False))
    file = _open_target(pid, given)
    try:
        handle = f"/proc/self/fd/{file}"
        if not f"{os.readlink(handle)}/".startswith(f"{workspace}/"):
            raise OSError(errno.EPERM, "")
        if "mode" in given:
            os.chmod(handle, given["mode"] & 0o777)
        if "times" in given:
            times = _read_memory(pid, given["times"], TIMES_BYTES) if given["times"] else None
            if libc.utimensat(AT_FDCWD, handle.encode(), times and times.ljust(TIMES_BYTES), 0):
                raise OSError(ctypes.get_errno(), "")
    finally:
        os.close(file)


def _open_target(pid: int, given: dict[str, int]) -> int:
    """Open the file that a system call's arguments name, as the calling process would find it."""
    fd = ctypes.c_int(given.get("fd", AT_FDCWD)).value
    start = f"/proc/{pid}/cwd" if fd == AT_FDCWD else f"/proc/{pid}/fd/{fd}"
    address = given.get("path") or given.get("link")
    path = os.fsdecode(_read_memory(pid, address, PATH_MAX).partition(b"\0")[0]) if address else ""
    if own := re.fullmatch(r"/proc/self(/fd/\d+)", path):  # how the C library spells lchmod
        return os.open(f"/proc/{pid}{own[1]}", os.O_PATH)
    if not path:
        return os.open(start, os.O_PATH)
    no_follow = "link" in given or given.get("flags", 0) & AT_SYMLINK_NOFOLLOW
    return os.open(os.path.join(start, path), os.O_PATH | (os.O_NOFOLLOW if no_follow else 0))


def _read_memory(pid: int, address: int, size: int) -> bytes:
    """Return up to `size` bytes at an address in another process."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
