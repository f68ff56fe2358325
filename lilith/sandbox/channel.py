"""The host's end of one sandbox process. It holds nothing of an event loop's or a thread's."""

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
from lilith.sandbox.guest.hooks import MAX_OPENED
from lilith.sandbox.guest.limits import MAX_MESSAGE_BYTES

# MERGED protocol: What the kernel sends: lines of JSON, none of which is trusted.


def _finite(value: JsonValue) -> JsonValue:
    json.dumps(value, allow_nan=False)  # the journal has no spelling for NaN or infinity
    return value


Name = Annotated[str, Field(max_length=200)]
Argument = Annotated[JsonValue, AfterValidator(_finite)]


class ProtocolError(Exception):
    """The kernel sent something that is no message."""


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")


class Ready(_Message):
    type: Literal["ready"]


class Call(_Message):
    type: Literal["call"]
    id: int
    name: Name
    args: list[Argument]
    kwargs: dict[str, Argument]


class Done(_Message):
    type: Literal["done"]
    marker: Name  # of the cell that is done
    failure: Annotated[str, Field(max_length=10_000)]
    opened: Annotated[list[str], Field(max_length=2 * MAX_OPENED)]
    missing: Annotated[list[Name], Field(max_length=100)]


Message = Ready | Call | Done
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


class Parser:
    def __init__(self) -> None:
        self._line = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """The messages that `data` completes."""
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


# MERGED link: The host's end of one sandbox process. It holds nothing of an event loop's or a thread's.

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
