"""What the kernel and its child processes may use."""

import resource
import sys
from contextlib import suppress

MAX_MEMORY_BYTES = 4 << 30
MAX_FILE_BYTES = 1 << 30
MAX_PROCESSES = 128
MAX_THREADS = 1024
MAX_MESSAGE_BYTES = 4 << 20


def impose() -> None:
    """These bind each process alone. The warden watches the sums."""
    limits = {
        resource.RLIMIT_DATA: MAX_MEMORY_BYTES,
        resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    if sys.platform == "linux":
        # This limit counts every thread of the user, so it starts from the number that exist.
        with open("/proc/loadavg") as load:
            limits[resource.RLIMIT_NPROC] = int(load.read().split()[3].split("/")[1]) + MAX_THREADS
    for kind, limit in limits.items():
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(kind, (limit, limit))
