"""The kernel's parent. It runs no model-written code, so it can always end what that code starts.

Standard input and output are the kernel's channel, and standard error is what cells print.
"""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from typing import NotRequired, TypedDict

from lilith.sandbox.guest import family, limits

WATCH_MILLISECONDS = 100
MATH_THREADS = 4  # each takes buffers that count as memory


class Paths(TypedDict):
    readable: list[str]
    hidden: list[str]  # even under a readable folder
    listable: list[str]  # even where a hidden path lies inside


class Orders(TypedDict):
    workspace: str
    scratch: str
    python_path: NotRequired[list[str]]
    landlock: NotRequired[Paths]
    wrapper: NotRequired[list[str]]


def main(given: str, handout: str = "") -> None:
    """Start the kernel and watch it. `handout` is the descriptor of a file with more orders."""
    orders: Orders = json.loads(given)
    if handout:
        with open(int(handout), "rb") as file:
            orders.update(json.load(file))
    family.take_charge()
    limits.impose()
    wakeups = _catch(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD)
    try:
        kernel = _start(orders)
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
    try:
        cause = _watch(kernel.pid, wakeups)
    finally:
        family.end(kernel.pid)
    with suppress(OSError):
        os.write(2, f"\n[The interpreter ended: {cause}.]\n".encode())
    os._exit(0)


def _catch(*numbers: int) -> int:
    """A pipe from which these signals can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def _start(orders: Orders) -> subprocess.Popen[bytes]:
    boot = os.path.join(os.path.dirname(__file__), "boot.py")
    command = [*orders.get("wrapper", []), sys.executable, "-P", boot, "cells"]

    def spawn() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command, cwd=orders["workspace"], env=_environment(orders), start_new_session=True
        )

    if "landlock" not in orders:
        return spawn()
    from lilith.sandbox.guest.confine import confined

    return confined(spawn, orders["workspace"], **orders["landlock"])


def _environment(orders: Orders) -> dict[str, str]:
    threads = str(min(os.cpu_count() or 1, MATH_THREADS))
    return {
        "PATH": f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin:/bin",
        "HOME": f"{orders['scratch']}/home",
        "TMPDIR": f"{orders['scratch']}/tmp",
        "PWD": orders["workspace"],
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "COLUMNS": "250",  # pandas leaves out the columns that do not fit
        "PYTHONPATH": ":".join(orders.get("python_path", [])),
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "MPLBACKEND": "Agg",
        "OMP_NUM_THREADS": threads,
    }


def _watch(kernel: int, wakeups: int) -> str:
    """Pass interrupts on until the kernel has to end, and say why it does."""
    parent, poller = os.getppid(), select.poll()
    poller.register(0, select.POLLHUP)  # the pipe closes however Lilith ends
    poller.register(wakeups, select.POLLIN)
    while True:
        ready = dict(poller.poll(WATCH_MILLISECONDS))
        caught = os.read(wakeups, 4096) if wakeups in ready else b""
        dismissed = signal.SIGTERM in caught or signal.SIGHUP in caught
        if dismissed or 0 in ready or os.getppid() != parent:
            return "it was stopped"
        if signal.SIGINT in caught:
            with suppress(OSError):
                os.killpg(kernel, signal.SIGINT)
        if cause := family.excess() or _reap(kernel):
            return cause


def _reap(kernel: int) -> str | None:
    """Collect ended orphans, and say how the kernel ended if it is among them."""
    for _ in range(limits.MAX_PROCESSES):
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == kernel:
            code = os.waitstatus_to_exitcode(status)
            return (
                f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
            )
        if not pid:
            break
    return None
