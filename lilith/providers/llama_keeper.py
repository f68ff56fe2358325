"""A script that runs its arguments as a command for as long as its standard input is open.

The system closes that pipe however Lilith ends, so the server cannot outlive even `kill -9`.
The pipe's first line holds variables for the server, which keeps keys off its command line.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading

GRACE_SECONDS = 2
PR_SET_PDEATHSIG = 1


def main() -> None:
    for name, value in json.loads(sys.stdin.readline()).items():
        os.putenv(name, value)
    tie = _die_with_keeper if sys.platform == "linux" else None
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, preexec_fn=tie)
    signal.signal(signal.SIGTERM, lambda *_: server.kill())
    threading.Thread(target=_stop_with_parent, args=(server,), daemon=True).start()
    server.wait()


def _die_with_keeper() -> None:
    """Have Linux kill the server if this script is killed."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _stop_with_parent(server: "subprocess.Popen[bytes]") -> None:
    """Wait until standard input closes, then stop the server, by force if need be."""
    os.read(0, 1)
    server.terminate()
    try:
        server.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()


if __name__ == "__main__":
    main()
