"""Listing and writing the workspace's files."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.tools import editor
from lilith.tools.listing import count, listing, with_left_out
from lilith.tools.matching import check_length
from lilith.tools.services import Ctx


@tool(read_only=True)
def ls(ctx: Ctx, path: str = ".") -> str:
    """List a workspace folder."""
    return listing(ctx.workspace, path)


@tool(read_only=True)
def glob_files(ctx: Ctx, pattern: str) -> str:
    """Find workspace files by a pattern such as *.csv or data/**/*.txt."""
    check_length(pattern)
    ctx.workspace.resolve(pattern)
    parts = [part for part in pattern.casefold().split("/") if part not in ("", ".")]
    parts = parts if "/" in pattern else ["**", *parts]

    def fits(path: str) -> bool:
        return _fits(path.casefold().split("/"), parts)

    files, left_out = ctx.workspace.contents()
    found = list(filter(fits, files)) or ["No file matches."]
    return with_left_out(found, {path: why for path, why in left_out.items() if fits(path)})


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


@tool
def write_file(ctx: Ctx, path: str, content: str) -> str:
    """Write or replace a text file."""
    data = editor.encoded(content, "utf-8")
    ctx.workspace.write(path, data)
    return f"Wrote {path} ({count(len(data), 'byte')})."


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
        text = await ctx.filter.apply(await in_thread(lambda: editor.text_of(ctx.workspace, path)))
        lines = view_range or [1, -1]
        output = await in_thread(lambda: editor.view(ctx.workspace, path, text, lines))
        ctx.filter.exempt(output.text, text)
        return output
    return await in_thread(lambda: _edit(ctx, command, path, old_str, new_str, line))


def _edit(
    ctx: Ctx, command: str, path: str, old_str: str, new_str: str | None, line: int | None
) -> str:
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
