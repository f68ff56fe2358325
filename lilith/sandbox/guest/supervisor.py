"""The supervisor: the process that starts the kernel, watches its limits and ends it.

It runs no model-written code, so it can always end what that code starts. Standard input and output
are the kernel's channel, and standard error is what cells print.
"""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from typing import NotRequired, TypedDict

from lilith.sandbox.guest import limits

WATCH_MILLISECONDS = 100
MATH_THREADS = 4  # each takes buffers that count as memory


class LandlockPaths(TypedDict):
    """What code may read outside its workspace, on Linux."""

    readable: list[str]
    hidden: list[str]  # even under a readable folder
    listable: list[str]  # even where a hidden path lies inside


class KernelOptions(TypedDict):
    """How to start the kernel, as a backend passes it in JSON."""

    workspace: str
    scratch: str
    python_path: NotRequired[list[str]]
    landlock: NotRequired[LandlockPaths]
    wrapper: NotRequired[list[str]]


def main(options_json: str, options_fd: str = "") -> None:
    """Start the kernel and watch it. `options_fd` is the descriptor of a file with more options."""
    options: KernelOptions = json.loads(options_json)
    if options_fd:
        with open(int(options_fd), "rb") as file:
            options.update(json.load(file))
    limits.adopt_orphans()
    limits.set_process_limits()
    wakeups = _signal_pipe(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD)
    try:
        kernel = _start(options)
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
    try:
        cause = _watch(kernel.pid, wakeups)
    finally:
        limits.kill_descendants(kernel.pid)
    with suppress(OSError):
        os.write(2, f"\n[The interpreter ended: {cause}.]\n".encode())
    os._exit(0)


def _signal_pipe(*numbers: int) -> int:
    """Catch these signals, and return a pipe from which their numbers can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def _start(options: KernelOptions) -> subprocess.Popen[bytes]:
    """Start the kernel in a session of its own, confined if the options say so."""
    boot = os.path.join(os.path.dirname(__file__), "boot.py")
    command = [*options.get("wrapper", []), sys.executable, "-P", boot, "cells"]

    def spawn() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command, cwd=options["workspace"], env=_environment(options), start_new_session=True
        )

    if "landlock" not in options:
        return spawn()
    _require_support()  # first, because the import fails without libseccomp
    from lilith.sandbox.guest.confine import confined

    return confined(spawn, options["workspace"], **options["landlock"])


def _environment(options: KernelOptions) -> dict[str, str]:
    """Return the kernel's whole environment. No variable of Lilith's is passed on."""
    threads = str(min(os.cpu_count() or 1, MATH_THREADS))
    return {
        "PATH": f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin:/bin",
        "HOME": f"{options['scratch']}/home",
        "TMPDIR": f"{options['scratch']}/tmp",
        "PWD": options["workspace"],
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "COLUMNS": "250",  # pandas leaves out the columns that do not fit
        "PYTHONPATH": ":".join(options.get("python_path", [])),
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "MPLBACKEND": "Agg",
        "OMP_NUM_THREADS": threads,
    }


def _watch(kernel: int, wakeups: int) -> str:
    """Pass interrupts on to the kernel until it has to end, and return the reason."""
    parent = os.getppid()
    poller = select.poll()
    poller.register(0, select.POLLHUP)  # the pipe closes however Lilith ends
    poller.register(wakeups, select.POLLIN)
    while True:
        ready = dict(poller.poll(WATCH_MILLISECONDS))
        caught = os.read(wakeups, 4096) if wakeups in ready else b""
        told_to_stop = signal.SIGTERM in caught or signal.SIGHUP in caught
        if told_to_stop or 0 in ready or os.getppid() != parent:
            return "it was stopped"
        if signal.SIGINT in caught:
            with suppress(OSError):
                os.killpg(kernel, signal.SIGINT)
        if cause := limits.exceeded_limit() or _reap(kernel):
            return cause


def _reap(kernel: int) -> str | None:
    """Collect ended children. Return how the kernel ended if it is among them, or else None."""
    for _ in range(limits.MAX_PROCESSES):
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == kernel:
            code = os.waitstatus_to_exitcode(status)
            if code >= 0:
                return f"exit code {code}"
            return f"signal {-code} ({signal.strsignal(-code)})"
        if not pid:
            break
    return None


def _require_support() -> None:
    """Raise RuntimeError, naming what is missing, if this Linux cannot confine the kernel."""
    from landlock import SyscallError, landlock_abi_version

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
