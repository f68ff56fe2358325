"""Confinement on Linux: no capabilities, Landlock for files, and seccomp for the rest."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from landlock import FSAccess, Ruleset, SyscallError, landlock_abi_version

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
    from lilith.sandbox.guest import referee, syscalls

    _drop_capabilities()
    files = _file_rules(workspace, readable, hidden, listable)
    calls = syscalls.rules(referee.CALLS, landlock_abi_version())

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
