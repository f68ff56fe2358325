"""System calls that are harmless or not by their target, which seccomp leaves to the warden.

Landlock does not cover a file's mode, owner and times, nor, before Linux 6.12, signals.
"""

import ctypes
import errno
import os
import re
import struct
from collections.abc import Sequence
from contextlib import suppress

import pyseccomp as seccomp

from lilith.sandbox.guest import family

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
CALLS = (*SIGNALS, *FILE_CALLS)
CONTINUE = 1
AT_FDCWD, AT_SYMLINK_NOFOLLOW = -100, 0x100
PATH_MAX = 4096
TIMES_BYTES = struct.calcsize("4l")

libc = ctypes.CDLL(None, use_errno=True)


def serve(calls: seccomp.SyscallFilter, workspace: str) -> None:
    while True:
        with suppress(OSError):  # the caller was interrupted or killed meanwhile
            call = calls.receive_notify()
            calls.respond_notify(_decide(call, workspace))


def _decide(call: seccomp.Notification, workspace: str) -> seccomp.NotificationResponse:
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
    """0 is the caller's own group, and a negative number the group that this process began."""
    if target == 0 or family.includes(abs(target)):
        return
    if target < -1:
        for pid in family.members():
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == -target:
                    return
    raise OSError(errno.EPERM if os.path.exists(f"/proc/{abs(target)}") else errno.ESRCH, "")


def _change_file(pid: int, names: list[str], values: Sequence[int], workspace: str) -> None:
    """Make the change here, on an open file: the caller could swap a path once it was checked.

    A change of owner succeeds and does nothing, so that archives unpack.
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
            times = _peek(pid, given["times"], TIMES_BYTES) if given["times"] else None
            if libc.utimensat(AT_FDCWD, handle.encode(), times and times.ljust(TIMES_BYTES), 0):
                raise OSError(ctypes.get_errno(), "")
    finally:
        os.close(file)


def _open_target(pid: int, given: dict[str, int]) -> int:
    fd = ctypes.c_int(given.get("fd", AT_FDCWD)).value
    start = f"/proc/{pid}/cwd" if fd == AT_FDCWD else f"/proc/{pid}/fd/{fd}"
    address = given.get("path") or given.get("link")
    path = os.fsdecode(_peek(pid, address, PATH_MAX).partition(b"\0")[0]) if address else ""
    if own := re.fullmatch(r"/proc/self(/fd/\d+)", path):  # how the C library spells lchmod
        return os.open(f"/proc/{pid}{own[1]}", os.O_PATH)
    if not path:
        return os.open(start, os.O_PATH)
    stay = "link" in given or given.get("flags", 0) & AT_SYMLINK_NOFOLLOW
    return os.open(os.path.join(start, path), os.O_PATH | (os.O_NOFOLLOW if stay else 0))


def _peek(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
