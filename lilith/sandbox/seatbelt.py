"""Confinement on macOS, as a profile for `sandbox-exec`."""

from collections.abc import Sequence

PROGRAM = "/usr/bin/sandbox-exec"
BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name "kern.version" "kern.hostname"))
; The locks and pools of multiprocessing.
(allow ipc-posix-sem)
(allow sysctl-read (sysctl-name "kern.sysv.semmns"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (literal "/dev/null"))
"""
READ = "file-read-data file-map-executable"


def wrapper(workspace: str, readable: Sequence[str], hidden: Sequence[str]) -> list[str]:
    """The command to put before the kernel's. Paths go as parameters, so none needs quoting."""
    rules = [(path, f"allow {READ}") for path in readable]
    rules += [(path, f"deny {READ}") for path in hidden]
    rules.sort(key=lambda rule: len(rule[0]))  # the last match wins, so the deepest goes last
    rules.append((workspace, f"allow {READ} file-read* file-write*"))
    lines = [f'({action} (subpath (param "P{n}")))' for n, (_, action) in enumerate(rules)]
    parameters = [f"-DP{n}={path}" for n, (path, _) in enumerate(rules)]
    return [PROGRAM, "-p", BASE + "\n".join(lines), *parameters]
