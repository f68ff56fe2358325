"""Lilith's end of the channel to a sandbox process: its messages, its output and its pipes.

The kernel sends lines of JSON, none of which is trusted.
"""

import json
import os
import signal
import subprocess
import tempfile
from collections import deque
from contextlib import ExitStack, suppress
from typing import Annotated, Literal

import anyio
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
)

from lilith.sandbox.backends import Launch
from lilith.sandbox.guest.limits import MAX_MESSAGE_BYTES, MAX_OPENED

CHUNK_BYTES = 1 << 16
# How much of the start and of the end of a cell's output is kept.
HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
STOP_SECONDS = 10


def _finite(value: JsonValue) -> JsonValue:
    """Return the value. Raise ValueError if it holds NaN or infinity."""
    json.dumps(value, allow_nan=False)  # the journal has no spelling for NaN or infinity
    return value


Name = Annotated[str, Field(max_length=200)]
Argument = Annotated[JsonValue, AfterValidator(_finite)]


class ProtocolError(Exception):
    """The kernel sent something that is not a valid message."""


class _StrictMessage(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")


class KernelReady(_StrictMessage):
    """The kernel has started, and waits for a cell."""

    type: Literal["ready"]


class KernelCall(_StrictMessage):
    """A cell asks for a tool to be called."""

    type: Literal["call"]
    id: int
    name: Name
    args: list[Argument]
    kwargs: dict[str, Argument]


class CellDone(_StrictMessage):
    """A cell has ended, with or without a failure."""

    type: Literal["done"]
    marker: Name  # of the cell that is done
    failure: Annotated[str, Field(max_length=10_000)]
    opened: Annotated[list[str], Field(max_length=2 * MAX_OPENED)]
    missing: Annotated[list[Name], Field(max_length=100)]
    pictures: Annotated[int, Field(ge=0)] = 0  # how many it showed


KernelMessage = KernelReady | KernelCall | CellDone
_MESSAGE: TypeAdapter[KernelMessage] = TypeAdapter(
    Annotated[KernelMessage, Field(discriminator="type")]
)


class MessageParser:
    """Splits a stream of bytes into validated messages."""

    def __init__(self) -> None:
        self._line = bytearray()

    def feed(self, data: bytes) -> list[KernelMessage]:
        """Return the messages that `data` completes. Raise ProtocolError for a bad or long one."""
        messages = []
        *ended, rest = data.split(b"\n")
        for part in ended:
            self._extend(part)
            try:
                messages.append(_MESSAGE.validate_json(self._line))
            except ValidationError:
                raise ProtocolError("a malformed message") from None
            self._line.clear()
        self._extend(rest)
        return messages

    def _extend(self, part: bytes) -> None:
        if len(self._line) + len(part) > MAX_MESSAGE_BYTES:
            raise ProtocolError(f"a message of over {MAX_MESSAGE_BYTES >> 20} MB")
        self._line += part


class CellOutput:
    """The start and the end of what a cell prints, however much that is."""

    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        """Add output, dropping the middle once there is more than the start and end can hold."""
        self.size += len(data)
        self._kept += data
        del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def __str__(self) -> str:
        lost = self.size - len(self._kept)
        gap = f"\n[{lost:,} bytes of output were dropped.]\n".encode() if lost else b""
        return (self._kept[:HEAD_BYTES] + gap + self._kept[HEAD_BYTES:]).decode(errors="replace")


class KernelChannel:
    """Starts one sandbox process and talks to it. It is tied to no event loop or thread."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.process = _spawn(launch)
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self._pipes = self.process.stdin, self.process.stdout, self.process.stderr
        self._requests, self._messages, self._output = (pipe.fileno() for pipe in self._pipes)
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        self._parser = MessageParser()
        self._parsed = deque[KernelMessage]()
        self._unsent = bytearray()
        self._unread = b""

    def post(self, **message: object) -> None:
        """Queue a message for the next `flush`."""
        self._unsent += json.dumps(message).encode() + b"\n"

    async def flush(self) -> None:
        """Send what was posted. One caller at a time."""
        with suppress(BrokenPipeError):  # `receive` reports the end
            while self._unsent:
                try:
                    del self._unsent[: os.write(self._requests, self._unsent)]
                except BlockingIOError:
                    await anyio.wait_writable(self._requests)

    async def receive(self) -> KernelMessage | None:
        """Return the kernel's next message, or None once it has ended."""
        while not self._parsed:
            data = await _read(self._messages)
            if not data:
                return None
            self._parsed.extend(self._parser.feed(data))
        return self._parsed.popleft()

    async def collect(self, printed: CellOutput, marker: bytes) -> None:
        """Gather output up to `marker`, or to its end."""
        try:
            while marker not in self._unread:
                data = await _read(self._output)
                if not data:
                    break
                # The last bytes are held back, since they may be the start of the marker.
                printed.add(self._unread[: -len(marker)])
                self._unread = self._unread[-len(marker) :] + data
        finally:
            before, _, self._unread = self._unread.partition(marker)
            printed.add(before)

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the running cell."""
        self.process.send_signal(signal.SIGINT)

    def close(self) -> None:
        """Stop the sandbox, and wait until the supervisor has ended every process in it."""
        self.process.terminate()
        for pipe in self._pipes:
            pipe.close()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _spawn(launch: Launch) -> subprocess.Popen[bytes]:
    """Start the sandbox process, passing any extra options in a temporary file."""
    with ExitStack() as stack:
        descriptors = []
        if launch.extra_options:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.write(launch.extra_options)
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
    """Wait for data on a non-blocking pipe and return it, or b"" at its end."""
    while True:
        await anyio.wait_readable(fd)
        with suppress(BlockingIOError):
            return os.read(fd, CHUNK_BYTES)
