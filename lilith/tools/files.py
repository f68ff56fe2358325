"""Listing, searching and writing the workspace's files."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source, tool
from lilith.core.workspace import Workspace
from lilith.documents import worker
from lilith.documents.document import UnreadableError
from lilith.tools import editor
from lilith.tools.matching import is_binary, matching_lines
from lilith.tools.services import Ctx

MAX_MATCHES = 200
MAX_PATTERN_CHARS = 2000
SEARCH_SECONDS = 10  # for one file
MAX_NAMED_FILES = 10


@tool(read_only=True)
def ls(ctx: Ctx, path: str = ".") -> str:
    """List a workspace folder."""
    folder, found = _under(ctx.workspace, path)
    names = {file.removeprefix(folder): stat for file, stat in found.items()}
    inner = Counter(name.partition("/")[0] for name in names if "/" in name)
    lines = [f"{folder}{name}/ ({_count(files, 'file')})" for name, files in inner.items()]
    lines += [
        f"{folder}{name} ({_count(stat.st_size, 'byte')})"
        for name, stat in names.items()
        if "/" not in name
    ]
    return "\n".join(lines) or "There are no files."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _under(workspace: Workspace, path: str) -> tuple[str, dict[str, os.stat_result]]:
    """The files at or below `path`, and the folder's name with which all of theirs begin."""
    real = workspace.resolve(path)
    name = real.relative_to(workspace.root).as_posix()
    if os.path.isdir(real):
        folder = "" if name == "." else f"{name}/"
        return folder, workspace.stats(folder)
    with workspace.open(path) as file:
        return name.removesuffix(real.name), {name: os.fstat(file.fileno())}


@tool(read_only=True)
def glob_files(ctx: Ctx, pattern: str) -> str:
    """Find workspace files by a pattern such as *.csv or data/**/*.txt."""
    _check_length(pattern)
    ctx.workspace.resolve(pattern)
    parts = [part for part in pattern.casefold().split("/") if part not in ("", ".")]
    parts = parts if "/" in pattern else ["**", *parts]
    found = [path for path in ctx.workspace.files() if _fits(path.casefold().split("/"), parts)]
    return "\n".join(found) or "No file matches."


def _fits(names: Sequence[str], parts: Sequence[str]) -> bool:
    reached = {0}  # how many names the parts so far can stand for
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and _same(names[n], part)}
        if not reached:
            return False
    return len(names) in reached


def _same(name: str, part: str) -> bool:
    return name == part or fnmatchcase(name, part)  # a name may hold brackets itself


@tool(read_only=True)
async def grep(ctx: Ctx, pattern: str, path: str = ".", ignore_case: bool = False) -> Output:
    """Search the lines of workspace text files with a regular expression."""
    pattern = _checked(f"(?i){pattern}" if ignore_case else pattern)
    lines: list[str] = []
    sources, skipped, total = [], [], 0
    for file in (await in_thread(partial(_under, ctx.workspace, path)))[1]:
        if not (result := await _search(ctx.workspace, file, pattern, MAX_MATCHES - len(lines))):
            skipped.append(file)
            continue
        found, total = result[0], total + result[1]
        block = [f"{file}:{number}: {line}" for number, line in found]
        lines += block
        received = bool(found) and await in_thread(partial(ctx.workspace.is_received, file))
        if received:
            sources.append(Source(file, "\n".join(block)))
    if total > MAX_MATCHES:
        lines.append(f"[The first {MAX_MATCHES} of {total:,} matching lines. Narrow the search.]")
    lines = lines or ["No line matches."]
    if skipped:
        lines.append(
            f"[Skipped {_count(len(skipped), 'file')}, not plain text or too large: "
            f"{', '.join(skipped[:MAX_NAMED_FILES])}. Use read_file with query.]"
        )
    return Output("\n".join(lines), sources=tuple(sources))


def _check_length(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is over the limit of {MAX_PATTERN_CHARS} characters.")


def _checked(pattern: str) -> str:
    _check_length(pattern)
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(
            f"The pattern is no regular expression: {error}. Put \\ before a literal ( [ * + ?."
        ) from None
    return pattern


async def _search(
    workspace: Workspace, file: str, pattern: str, room: int
) -> tuple[list[tuple[int, str]], int] | None:
    """None for a file that cannot be searched."""
    try:
        data = await in_thread(partial(workspace.read, file))
        with anyio.fail_after(SEARCH_SECONDS):
            return (
                None if is_binary(data) else await worker.run(matching_lines, data, pattern, room)
            )
    except (ToolError, UnreadableError):
        return None
    except TimeoutError:
        raise ToolError(
            f"Searching {file} took over {SEARCH_SECONDS:g} s. Use a simpler pattern."
        ) from None


@tool
def write_file(ctx: Ctx, path: str, content: str) -> str:
    """Write a text file in the workspace, replacing any of that name."""
    data = editor.encoded(content, "utf-8")
    ctx.workspace.write(path, data)
    return f"Wrote {path} ({_count(len(data), 'byte')})."


@tool
def str_replace_editor(
    ctx: Ctx,
    command: Literal["view", "create", "str_replace", "insert_at_line"],
    path: str,
    old_str: str = "",
    new_str: str | None = None,
    line: int | None = None,
    view_range: list[int] | None = None,
) -> Output | str:
    """View or edit a text file. new_str is the text to create, put for old_str (which must \
match once), or insert after line (0 prepends)."""
    if command == "view":
        return editor.view(ctx.workspace, path, view_range or [1, -1])
    if new_str is None:
        raise ToolError(f'{command} needs new_str, which may be "".')
    if command == "create":
        ctx.workspace.write(path, editor.encoded(new_str, "utf-8"), replace=False)
        return f"Created {path}."
    if command == "str_replace":
        return editor.replace(ctx.workspace, path, old_str, new_str)
    if line is None or line < 0:
        raise ToolError("insert_at_line needs line: the one to insert after, or 0 for the start.")
    return editor.insert(ctx.workspace, path, line, new_str)
