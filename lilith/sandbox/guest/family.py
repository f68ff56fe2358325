"""The warden's descendants: finding, measuring and ending them."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES, MAX_PROCESSES

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


def take_charge() -> None:
    """Keep as descendants the processes that fork twice, and let none of them trace this one."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)


def members() -> list[int]:
    found = _children(os.getpid())
    for pid in found:
        found.extend(_children(pid))
    return found


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as children:
                found.extend(map(int, children.read().split()))
    return found


def includes(pid: int) -> bool:
    """Whether a process or thread is a descendant."""
    while pid > 1:
        if (pid := _number(pid, "status", b"PPid:") or 0) == os.getpid():
            return True
    return False


def excess() -> str | None:
    """The limit that the family as a whole has passed."""
    pids = members()
    if len(pids) > MAX_PROCESSES:
        return f"it had over {MAX_PROCESSES} processes"
    resident = {pid: _number(pid, "status", b"VmRSS:") or 0 for pid in pids}
    limit = MAX_MEMORY_BYTES >> 10
    # The proportional size counts a page that forks share once, but is slow to read.
    shares = (_number(pid, "smaps_rollup", b"Pss:") or resident[pid] for pid in pids)
    if sum(resident.values()) > limit and sum(shares) > limit:
        return f"it used over {MAX_MEMORY_BYTES >> 30} GB of memory"
    return None


def _number(pid: int, file: str, label: bytes) -> int | None:
    with suppress(OSError), open(f"/proc/{pid}/{file}", "rb") as lines:
        return next((int(line.split()[1]) for line in lines if line.startswith(label)), None)
    return None


def end(leader: int) -> None:
    """Kill whole groups, which no fork can outrun, until no child is left."""
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for pid in members():
                with suppress(OSError):
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
