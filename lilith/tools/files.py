"""The tools that list, write and edit the workspace's files.

An edit leaves every byte outside it as it was, including the encoding and the line ends.
"""

import codecs
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from typing import Literal

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source, tool
from lilith.core.workspace import Workspace
from lilith.documents.document import counted
from lilith.documents.file_types import decode, encoding_of
from lilith.tools.loading import list_folder, with_left_out
from lilith.tools.matching import LINE_END, check_length, is_binary, split_lines
from lilith.tools.services import Ctx

MAX_EDIT_BYTES = 20 << 20
CONTEXT_LINES = 2
MAX_SHOWN_CHARS = 1500
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@tool(read_only=True)
def ls(ctx: Ctx, path: str = ".") -> str:
    """List a workspace folder."""
    return list_folder(ctx.workspace, path)


@tool(read_only=True)
def glob_files(ctx: Ctx, pattern: str) -> str:
    """Find workspace files by a pattern such as *.csv or data/**/*.txt."""
    check_length(pattern)
    ctx.workspace.resolve(pattern)
    parts = [part for part in pattern.casefold().split("/") if part not in ("", ".")]
    if "/" not in pattern:
        parts = ["**", *parts]

    def fits(path: str) -> bool:
        return _fits(path.casefold().split("/"), parts)

    files, left_out = ctx.workspace.contents()
    found = list(filter(fits, files)) or ["No file matches."]
    return with_left_out(found, {path: why for path, why in left_out.items() if fits(path)})


@tool
def write_file(ctx: Ctx, path: str, content: str) -> str:
    """Write or replace a text file."""
    data = _encode(content, "utf-8")
    ctx.workspace.write(path, data)
    return f"Wrote {path} ({counted(len(data), 'byte')})."


@tool
async def str_replace_editor(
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
        text = await ctx.filter.apply(await in_thread(lambda: _read_text(ctx.workspace, path)))
        lines = view_range or [1, -1]
        output = await in_thread(lambda: _view_lines(ctx.workspace, path, text, lines))
        ctx.filter.exempt(output.text, text)
        return output
    return await in_thread(lambda: _edit(ctx, command, path, old_str, new_str, line))


@dataclass(frozen=True)
class _TextFile:
    """A decoded text file, with what is needed to write it back in the same form."""

    text: str  # with its own line ends
    encoding: str
    mark: bytes  # the byte order mark, if any

    @property
    def line_end(self) -> str:
        """Return the file's most common line end."""
        commonest = Counter(LINE_END.findall(self.text)).most_common(1)
        return str(commonest[0][0]) if commonest else "\n"

    def start_of(self, line: int) -> int | None:
        """Return the offset after the first `line` line ends, or None if there are fewer."""
        if line == 0:
            return 0
        if not 0 < line <= len(self.text):
            return None
        end = next(islice(LINE_END.finditer(self.text), line - 1, None), None)
        return end.end() if end else None

    def offset(self, plain: str, place: int) -> int:
        """Convert an offset in `plain`, this text with uniform line ends, to one in this text."""
        column = place - (plain.rfind("\n", 0, place) + 1)
        return (self.start_of(plain.count("\n", 0, place)) or 0) + column


def _read_text(workspace: Workspace, path: str) -> str:
    """Return the text of a plain file, or raise a ToolError."""
    return decode(_read(workspace, path))


def _view_lines(workspace: Workspace, path: str, text: str, view_range: list[int]) -> Output:
    """Return some lines of a file's text, with their numbers."""
    lines = split_lines(text)
    if not lines:
        return Output(f"{path} is empty.")
    first, last = view_range if len(view_range) == 2 else (0, 0)
    if not 1 <= first <= len(lines) or (last < first and last != -1):
        raise ToolError(
            f"view_range must be [first, last], from 1 to {len(lines)}; last may be -1."
        )
    if last == -1:
        last = len(lines)
    sources = (Source(path, text),) if workspace.is_received(path) else ()
    return Output(_numbered(lines, first, last), sources=sources)


def _replace_once(workspace: Workspace, path: str, old: str, new: str) -> str:
    """Replace the one occurrence of `old`, or raise ToolError if there is not exactly one."""
    if not old:
        raise ToolError("str_replace needs old_str: the text to replace.")
    file = _load(workspace, path)
    plain = LINE_END.sub("\n", file.text)
    old = LINE_END.sub("\n", old)
    start = plain.find(old)
    if start < 0:
        raise ToolError(f"old_str is not in {path}. Copy it exactly, spaces included.")
    again = plain.find(old, start + 1)
    if again >= 0:
        first, second = (plain.count("\n", 0, place) + 1 for place in (start, again))
        raise ToolError(
            f"old_str is in {path} more than once, first at lines {first} and {second}. "
            "Add some of the text around it."
        )
    span = file.offset(plain, start), file.offset(plain, start + len(old))
    return _splice(workspace, path, file, span, new)


def _insert_lines(workspace: Workspace, path: str, line: int, new: str) -> str:
    """Insert text as whole lines after line number `line`, or at the end of a shorter file."""
    file = _load(workspace, path)
    place = file.start_of(line)
    if place is None:
        place = len(file.text)
    if place and file.text[place - 1] not in "\r\n":  # after a last line that has no end
        new = f"\n{new}"
    elif not new.endswith(("\r", "\n")):
        new = f"{new}\n"
    return _splice(workspace, path, file, (place, place), new)


def _encode(text: str, encoding: str) -> bytes:
    """Encode a text, or raise a ToolError that names the character that cannot be encoded."""
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{text[error.start]!r} cannot be written in the file's encoding, {encoding}. "
            "Nothing was changed."
        ) from None


def _splice(
    workspace: Workspace, path: str, file: _TextFile, span: tuple[int, int], new: str
) -> str:
    """Write the file with `new` in place of `span`, and return the lines around the edit."""
    before = file.text[: span[0]]
    new = LINE_END.sub(file.line_end, new)
    text = before + new + file.text[span[1] :]
    workspace.write(path, file.mark + _encode(text, file.encoding))
    first = len(LINE_END.findall(before)) + 1
    last = first + len(LINE_END.findall(new))
    shown = _numbered(split_lines(text), max(first - CONTEXT_LINES, 1), last + CONTEXT_LINES)
    return f"Edited {path}:\n{shown[:MAX_SHOWN_CHARS]}"


def _numbered(lines: list[str], first: int, last: int) -> str:
    return "\n".join(f"{n}\t{line}" for n, line in enumerate(lines[first - 1 : last], first))


def _read(workspace: Workspace, path: str) -> bytes:
    """Return a file's bytes, or raise ToolError if it is binary or too large to edit."""
    with workspace.open(path) as file:
        data = file.read(MAX_EDIT_BYTES + 1)
    if is_binary(data):
        raise ToolError(f"{path} is not plain text. Use read_file or run_python.")
    if len(data) > MAX_EDIT_BYTES:
        raise ToolError(f"{path} is over the limit of {MAX_EDIT_BYTES >> 20} MB. Use run_python.")
    return data


def _load(workspace: Workspace, path: str) -> _TextFile:
    """Decode a file, or raise ToolError if encoding it again would change its bytes."""
    data = _read(workspace, path)
    mark = next((mark for mark in BYTE_ORDER_MARKS if data.startswith(mark)), b"")
    if mark:
        encoding = BYTE_ORDER_MARKS[mark]
    elif data.isascii():
        encoding = "utf-8"
    else:
        encoding = encoding_of(data)
    body = data.removeprefix(mark)
    text = body.decode(encoding, errors="replace")
    if text.encode(encoding, errors="replace") != body:
        raise ToolError(
            f"{path} is not clean {encoding}, so an edit would damage it. Use run_python."
        )
    return _TextFile(text, encoding, mark)


def _fits(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Return whether a path's segments match a glob's, in which ** stands for any number."""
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


def _edit(
    ctx: Ctx, command: str, path: str, old_str: str, new_str: str | None, line: int | None
) -> str:
    """Run one of the editor's commands that change a file."""
    if new_str is None:
        raise ToolError(f'{command} needs new_str, which may be "".')
    if command == "create":
        ctx.workspace.write(path, _encode(new_str, "utf-8"), replace=False)
        return f"Created {path}."
    if command == "str_replace":
        return _replace_once(ctx.workspace, path, old_str, new_str)
    if line is None or line < 0:
        raise ToolError("insert_at_line needs line: the one to insert after, or 0 for the start.")
    return _insert_lines(ctx.workspace, path, line, new_str)
