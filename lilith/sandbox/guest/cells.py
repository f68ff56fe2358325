"""The kernel: it runs cells one after another, as a notebook does."""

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

from lilith.sandbox.guest import hooks
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES, MAX_MESSAGE_BYTES

# MERGED host: The kernel's end of the channel, and the `tools` object that cells call through it.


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


# MERGED cells: The kernel: it runs cells one after another, as a notebook does.

MAX_FRAMES = 6
MAX_MESSAGE_CHARS = 2000
FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def main() -> None:
    host, output = Host(), os.dup(2)
    namespace = _prepare(host)
    opened = hooks.watch_reads(os.getcwd())
    stream = _plain_stream(output)
    host.send(type="ready")
    for number in itertools.count(1):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        cell = host.cells.get()
        sys.stdout = sys.stderr = stream = _plain_stream(output) if stream.closed else stream
        failure = _attempt(cell["code"], f"<cell {number}>", namespace)
        with suppress(OSError, ValueError):
            stream.flush()
        if os.getpid() != host.pid:  # a fork that ran on to the end of the cell
            os._exit(0)
        os.write(output, cell["marker"].encode())
        missing = [name for name in cell["expected"] if not find_spec(name)]
        read = sorted(opened.copy())
        host.send(type="done", marker=cell["marker"], failure=failure, opened=read, missing=missing)
        if not failure:  # a failure cites nothing, but what it read may be in variables
            opened.clear()


def _prepare(host: Host) -> dict[str, Any]:
    for variable in ("HOME", "TMPDIR"):
        os.makedirs(os.path.expandvars(f"${variable}"), exist_ok=True)
    sys.argv[:] = [""]
    sys.path.append(os.getcwd())  # last, so that an attachment cannot shadow a library
    warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"
    warnings.filterwarnings("ignore", "SOCKS support")  # from importing trafilatura
    hooks.watch_imports()
    tools = Tools(host)
    sys.modules["tools"] = cast(types.ModuleType, tools)
    # A real module, so that multiprocessing can find the functions that cells define.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(tools=tools, ToolError=tools.ToolError, display=_display)
    return vars(module)


def _plain_stream(fd: int) -> io.TextIOWrapper:
    """Unbuffered, so that what a cell prints just before a crash is not lost."""
    raw = io.FileIO(fd, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def _display(*values: object) -> None:
    for value in values:
        sys.stdout.write(f"{value!r}\n")


def _attempt(code: str, name: str, namespace: dict[str, Any]) -> str:
    """The traceback, if the cell fails."""
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            _run(code, name, namespace)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            hooks.save_figures()
    except BaseException as error:
        clean_exit = isinstance(error, SystemExit) and not error.code
        return "" if clean_exit else _explain(error)
    return ""


def _run(code: str, name: str, namespace: dict[str, Any]) -> None:
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = ast.parse(code, name)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or code.rstrip().endswith(";"):
        _evaluate(compile(tree, name, "exec", FLAGS), namespace)
        return
    tree.body.pop()
    _evaluate(compile(tree, name, "exec", FLAGS), namespace)
    value = _evaluate(compile(ast.Expression(last.value), name, "eval", FLAGS), namespace)
    if value is not None:
        namespace["_"] = value
        _display(value)


def _evaluate(code: types.CodeType, namespace: dict[str, Any]) -> object:
    value = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        import asyncio

        return asyncio.run(value)
    return value


def _explain(error: BaseException) -> str:
    """The cells' own frames and the message: a library's insides are long and seldom help."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[:6] == "<cell "]
    lines = [
        f"{frame.filename}, line {frame.lineno}: {(frame.line or '')[:200]}"
        for frame in frames[-MAX_FRAMES:]
    ]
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
