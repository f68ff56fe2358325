"""The host's end of one sandbox process. It holds nothing of an event loop's or a thread's."""

import json
import os
import signal
import subprocess
import tempfile
from collections import deque
from contextlib import ExitStack, suppress

import anyio

from lilith.sandbox.backends import Launch
from lilith.sandbox.protocol import Message, Parser

CHUNK_BYTES = 1 << 16
HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
STOP_SECONDS = 10


class Printed:
    """The start and the end of what a cell prints, however much that is."""

    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def __str__(self) -> str:
        lost = self.size - len(self._kept)
        gap = f"\n[{lost:,} bytes of output were dropped.]\n".encode() if lost else b""
        return (self._kept[:HEAD_BYTES] + gap + self._kept[HEAD_BYTES:]).decode(errors="replace")


class Link:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.process = _spawn(launch)
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self._pipes = self.process.stdin, self.process.stdout, self.process.stderr
        self._requests, self._messages, self._output = (pipe.fileno() for pipe in self._pipes)
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        self._parser, self._parsed = Parser(), deque[Message]()
        self._unsent, self._unread = bytearray(), b""

    def post(self, **message: object) -> None:
        self._unsent += json.dumps(message).encode() + b"\n"

    async def flush(self) -> None:
        """Send what was posted. One caller at a time."""
        with suppress(BrokenPipeError):  # `receive` reports the end
            while self._unsent:
                try:
                    del self._unsent[: os.write(self._requests, self._unsent)]
                except BlockingIOError:
                    await anyio.wait_writable(self._requests)

    async def receive(self) -> Message | None:
        """None once the kernel has ended."""
        while not self._parsed:
            if not (data := await _read(self._messages)):
                return None
            self._parsed.extend(self._parser.feed(data))
        return self._parsed.popleft()

    async def collect(self, printed: Printed, marker: bytes) -> None:
        """Gather output up to `marker`, or to its end."""
        try:
            while marker not in self._unread and (data := await _read(self._output)):
                printed.add(self._unread[: -len(marker)])
                self._unread = self._unread[-len(marker) :] + data
        finally:
            before, _, self._unread = self._unread.partition(marker)
            printed.add(before)

    def interrupt(self) -> None:
        self.process.send_signal(signal.SIGINT)

    def close(self) -> None:
        """Returns when the warden has ended every process."""
        self.process.terminate()
        for pipe in self._pipes:
            pipe.close()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _spawn(launch: Launch) -> subprocess.Popen[bytes]:
    with ExitStack() as stack:
        descriptors = []
        if launch.handout:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.write(launch.handout)
            file.seek(0)
            descriptors.append(file.fileno())
        return subprocess.Popen(
            [*launch.command, *map(str, descriptors)],
            env=launch.environment,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=descriptors,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for Lilith to handle
        )


async def _read(fd: int) -> bytes:
    while True:
        await anyio.wait_readable(fd)
        with suppress(BlockingIOError):
            return os.read(fd, CHUNK_BYTES)
