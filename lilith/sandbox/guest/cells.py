"""The kernel: it runs cells one after another, as a notebook does."""

import ast
import inspect
import io
import itertools
import linecache
import os
import signal
import sys
import traceback
import types
import warnings
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, cast

from lilith.sandbox.guest import hooks
from lilith.sandbox.guest.host import Host, Tools
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES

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
    lines.append(message.removeprefix("lilith.sandbox.guest.host.")[:MAX_MESSAGE_CHARS])
    if isinstance(error, MemoryError):
        lines.append(f"The memory limit is {MAX_MEMORY_BYTES >> 30} GB.")
    elif isinstance(error, ModuleNotFoundError):
        lines.append("Nothing can be installed from here: use the packages that are listed.")
    elif isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
        lines.append("This is plain Python: it has no % or ! commands.")
    elif type(error).__name__ in ("URLError", "ConnectionError", "ConnectError", "gaierror"):
        lines.append("Code has no network: use tools.fetch_url(url) or tools.download(url).")
    return "\n".join(lines)
