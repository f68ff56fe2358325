"""The kernel's end of the channel, and the `tools` object that cells call through it."""

import itertools
import json
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from lilith.sandbox.guest.limits import MAX_MESSAGE_BYTES


class ToolError(Exception):
    """A tool could not serve a call."""


class Host:
    """Takes over standard input and output, so that no cell reads or prints into the channel."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.cells: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._waiting: dict[int, SimpleQueue[dict[str, Any]]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            for message in map(json.loads, self._incoming):
                if "code" in message:
                    self.cells.put(message)
                elif waiting := self._waiting.pop(message["id"], None):
                    waiting.put(message)
        finally:
            os._exit(1)

    def send(self, **message: object) -> None:
        text = json.dumps(message, ensure_ascii=False, allow_nan=False, default=_plain)
        line = text.encode(errors="replace")
        if len(line) > MAX_MESSAGE_BYTES:
            raise ToolError(f"The arguments are over the limit of {MAX_MESSAGE_BYTES >> 20} MB.")
        with self._lock:
            self._outgoing.write(line + b"\n")
            self._outgoing.flush()

    def call(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> str:
        if os.getpid() != self.pid:
            raise ToolError("A child process cannot call tools. Use threads.")
        number = next(self._numbers)
        waiting = self._waiting[number] = SimpleQueue()
        self.send(type="call", id=number, name=name, args=args, kwargs=kwargs)
        reply = waiting.get()
        if "error" in reply:
            raise ToolError(reply["error"])
        return str(reply["text"])


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # numbers and arrays of numpy and pandas
        return value.tolist()
    raise TypeError(f"A tool takes text, numbers, lists and dicts, not {type(value).__name__}.")


class Tools:
    """`tools.NAME(...)` calls a read-only tool and returns its whole text."""

    ToolError = ToolError

    def __init__(self, host: Host) -> None:
        self._host = host

    def __getattr__(self, name: str) -> Callable[..., str]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self._host.call(name, args, kwargs)
