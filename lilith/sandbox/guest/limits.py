"""The sandbox's resource limits, and finding, measuring and killing the processes under them."""

import ctypes
import os
import resource
import signal
import sys
from contextlib import suppress

MAX_MEMORY_BYTES = 4 << 30
MAX_FILE_BYTES = 1 << 30
MAX_PROCESSES = 128
MAX_THREADS = 1024
MAX_MESSAGE_BYTES = 4 << 20
MAX_OPENED = 200  # files that one cell can report as read
MAX_PICTURES = 4  # that one cell can show to the model
PICTURE_PATH = ".lilith/shown/{}"  # in the workspace, numbered from 0 in each cell

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36


def set_process_limits() -> None:
    """Set the limits that bind each process alone. `exceeded_limit` checks the sums."""
    limits = {
        resource.RLIMIT_DATA: MAX_MEMORY_BYTES,
        resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    if sys.platform == "linux":
        # This limit counts every thread of the user, so it starts from the number that exist.
        with open("/proc/loadavg") as load:
            existing = int(load.read().split()[3].split("/")[1])
            limits[resource.RLIMIT_NPROC] = existing + MAX_THREADS
    for kind, limit in limits.items():
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(kind, (limit, limit))


def adopt_orphans() -> None:
    """Keep as descendants the processes that fork twice, and let none of them trace this one."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)


def descendants() -> list[int]:
    """Return the ids of all processes below this one. Without Linux's /proc, there are none."""
    found = _children(os.getpid())
    for pid in found:
        found.extend(_children(pid))
    return found


def is_descendant(pid: int) -> bool:
    """Return whether a process or thread is below this process."""
    while pid > 1:
        pid = _proc_number(pid, "status", b"PPid:")
        if pid == os.getpid():
            return True
    return False


def exceeded_limit() -> str | None:
    """Return a description of the limit that the descendants together have passed, or None."""
    pids = descendants()
    if len(pids) > MAX_PROCESSES:
        return f"it had over {MAX_PROCESSES} processes"
    resident = {pid: _proc_number(pid, "status", b"VmRSS:") for pid in pids}
    limit = MAX_MEMORY_BYTES >> 10
    # The proportional size counts a page that forks share once, but is slow to read.
    shares = (_proc_number(pid, "smaps_rollup", b"Pss:") or resident[pid] for pid in pids)
    if sum(resident.values()) > limit and sum(shares) > limit:
        return f"it used over {MAX_MEMORY_BYTES >> 30} GB of memory"
    return None


def kill_descendants(leader: int) -> None:
    """Kill the group of `leader`, then every descendant's group, until no child is left.

    Whole groups are killed, so that a process cannot escape by forking.
    """
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for pid in descendants():
                with suppress(OSError):
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _children(pid: int) -> list[int]:
    """Return the ids of the processes that any thread of `pid` has started."""
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as children:
                found.extend(map(int, children.read().split()))
    return found


def _proc_number(pid: int, file: str, label: bytes) -> int:
    """Return the number after `label` in a process's file under /proc, or 0 if there is none."""
    with suppress(OSError), open(f"/proc/{pid}/{file}", "rb") as lines:
        for line in lines:
            if line.startswith(label):
                return int(line.split()[1])
    return 0
