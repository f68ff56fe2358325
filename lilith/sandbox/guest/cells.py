"""The kernel: it runs cells one after another, as a notebook does, and lets them call tools."""

import ast
import inspect
import io
import itertools
import json
import linecache
import os
import signal
import sys
import threading
import traceback
import types
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any, cast

from lilith.sandbox.guest import hooks, pictures
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES, MAX_MESSAGE_BYTES

MAX_FRAMES = 6
MAX_MESSAGE_CHARS = 2000
COMPILE_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class ToolError(Exception):
    """A tool call failed. Cells catch it by this name."""


class HostConnection:
    """The kernel's end of the channel to Lilith.

    It takes over standard input and output, so that no cell reads or prints into the channel.
    """

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.cells: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._waiting: dict[int, SimpleQueue[dict[str, Any]]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        """Queue cells and deliver tools' replies. End the process when the channel closes."""
        try:
            for message in map(json.loads, self._incoming):
                if "code" in message:
                    self.cells.put(message)
                elif waiting := self._waiting.pop(message["id"], None):
                    waiting.put(message)
        finally:
            os._exit(1)

    def send(self, **message: object) -> None:
        """Send one line of JSON. Raise ToolError if it is too large."""
        text = json.dumps(message, ensure_ascii=False, allow_nan=False, default=_as_json)
        line = text.encode(errors="replace")
        if len(line) > MAX_MESSAGE_BYTES:
            raise ToolError(f"The arguments are over the limit of {MAX_MESSAGE_BYTES >> 20} MB.")
        with self._lock:
            self._outgoing.write(line + b"\n")
            self._outgoing.flush()

    def call(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> str:
        """Ask Lilith to call a tool, and wait for its text. Raise ToolError if it fails."""
        if os.getpid() != self.pid:
            raise ToolError("A child process cannot call tools. Use threads.")
        number = next(self._numbers)
        waiting = self._waiting[number] = SimpleQueue()
        self.send(type="call", id=number, name=name, args=args, kwargs=kwargs)
        reply = waiting.get()
        if "error" in reply:
            raise ToolError(reply["error"])
        return str(reply["text"])


class ToolProxy:
    """`tools.NAME(...)` calls a read-only tool and returns its whole text."""

    ToolError = ToolError

    def __init__(self, host: HostConnection) -> None:
        self._host = host

    def __getattr__(self, name: str) -> Callable[..., str]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self._host.call(name, args, kwargs)


def main() -> None:
    """Run each cell that arrives, and report its failure, what it read and what it showed."""
    host = HostConnection()
    output = os.dup(2)
    namespace = _prepare_namespace(host)
    opened = hooks.watch_reads(os.getcwd())
    stream = _unbuffered_stream(output)
    host.send(type="ready")
    for number in itertools.count(1):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        cell = host.cells.get()
        if stream.closed:
            stream = _unbuffered_stream(output)
        sys.stdout = sys.stderr = stream
        pictures.count = 0
        failure = _attempt(cell["code"], f"<cell {number}>", namespace)
        with suppress(OSError, ValueError):
            stream.flush()
        if os.getpid() != host.pid:  # a fork that ran on to the end of the cell
            os._exit(0)
        os.write(output, cell["marker"].encode())
        missing = [name for name in cell["expected"] if not find_spec(name)]
        read = sorted(opened.copy())
        host.send(
            type="done",
            marker=cell["marker"],
            failure=failure,
            opened=read,
            missing=missing,
            pictures=pictures.count,
        )
        if not failure:  # a failure cites nothing, but what it read may be in variables
            opened.clear()


def _as_json(value: Any) -> object:
    """Convert a path or an array to a value that JSON can hold. Raise TypeError for others."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # numbers and arrays of numpy and pandas
        return value.tolist()
    raise TypeError(f"A tool takes text, numbers, lists and dicts, not {type(value).__name__}.")


def _prepare_namespace(host: HostConnection) -> dict[str, Any]:
    """Set the interpreter up for cells, and return the global variables that they share."""
    for variable in ("HOME", "TMPDIR"):
        os.makedirs(os.path.expandvars(f"${variable}"), exist_ok=True)
    sys.argv[:] = [""]
    sys.path.append(os.getcwd())  # last, so that an attachment cannot shadow a library
    warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"
    warnings.filterwarnings("ignore", "SOCKS support")  # from importing trafilatura
    hooks.watch_imports()
    tools = ToolProxy(host)
    sys.modules["tools"] = cast(types.ModuleType, tools)
    # A real module, so that multiprocessing can find the functions that cells define.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(tools=tools, ToolError=tools.ToolError, display=_display)
    return vars(module)


def _unbuffered_stream(fd: int) -> io.TextIOWrapper:
    """Return a text stream that writes at once, so that a crash loses no output."""
    raw = io.FileIO(fd, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def _display(*values: object) -> None:
    """Show each value that is a picture, and print the others."""
    for value in values:
        if pictures.is_picture(value):
            pictures.show(value)
        else:
            sys.stdout.write(f"{value!r}\n")


def _attempt(code: str, name: str, namespace: dict[str, Any]) -> str:
    """Run a cell, which may be interrupted. Return its traceback, or "" if it succeeds."""
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            _run(code, name, namespace)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            hooks.save_figures()
    except BaseException as error:
        clean_exit = isinstance(error, SystemExit) and not error.code
        return "" if clean_exit else _describe_failure(error)
    return ""


def _run(code: str, name: str, namespace: dict[str, Any]) -> None:
    """Run a cell, and print the value of its last expression unless a semicolon ends it."""
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = ast.parse(code, name)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or code.rstrip().endswith(";"):
        _evaluate(compile(tree, name, "exec", COMPILE_FLAGS), namespace)
        return
    tree.body.pop()
    _evaluate(compile(tree, name, "exec", COMPILE_FLAGS), namespace)
    value = _evaluate(compile(ast.Expression(last.value), name, "eval", COMPILE_FLAGS), namespace)
    if value is not None:
        namespace["_"] = value
        _display(value)


def _evaluate(code: types.CodeType, namespace: dict[str, Any]) -> object:
    """Run compiled code and return its value, in an event loop if it uses top-level `await`."""
    value = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        import asyncio

        return asyncio.run(value)
    return value


def _describe_failure(error: BaseException) -> str:
    """Return a short traceback, with a hint for common mistakes.

    Only the cells' own frames are kept: those of libraries are long and seldom help.
    """
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if frame.filename.startswith("<cell ")]
    lines = []
    for frame in frames[-MAX_FRAMES:]:
        lines.append(f"{frame.filename}, line {frame.lineno}: {(frame.line or '')[:200]}")
    message = "".join(traceback.format_exception_only(error)).rstrip()
    lines.append(message.removeprefix("lilith.sandbox.guest.cells.")[:MAX_MESSAGE_CHARS])
    if isinstance(error, MemoryError):
        lines.append(f"The memory limit is {MAX_MEMORY_BYTES >> 30} GB.")
    elif isinstance(error, ModuleNotFoundError):
        lines.append("Nothing can be installed from here: use the packages that are listed.")
    elif isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
        lines.append("This is plain Python: it has no % or ! commands.")
    elif type(error).__name__ in ("URLError", "ConnectionError", "ConnectError", "gaierror"):
        lines.append("Code has no network: use tools.fetch_url(url) or tools.download(url).")
    return "\n".join(lines)
