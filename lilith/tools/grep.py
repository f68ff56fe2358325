"""Finding lines by a pattern, in plain files and in the text of documents."""

import re
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, ResultFilter, Source, tool
from lilith.core.workspace import Workspace
from lilith.documents import file_types, worker
from lilith.documents.document import UnreadableError
from lilith.documents.file_types import decode
from lilith.tools.file_search import LONGEST_SECONDS, shortfall, with_indexes
from lilith.tools.loading import count, under
from lilith.tools.matching import Line, check_length, is_binary, matching_lines
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    from lilith.index.database import Database
    from lilith.index.indexing import Report

MAX_MATCHES = 200
SEARCH_SECONDS = 10  # for one file
HEAD_BYTES = 8192
ENCODED = ("eml", "mbox", "mht", "mhtml", "rtf")  # plain files that do not hold their words as such
MARKED_UP = ("html", "htm", "xhtml")  # where tags and entities may break up the words sought


@tool(read_only=True, timeout=LONGEST_SECONDS)
async def grep(ctx: Ctx, pattern: str, path: str = ".", ignore_case: bool = False) -> Output:
    """Find every line that matches a regular expression, in documents too."""
    pattern = _checked(f"(?i){pattern}" if ignore_case else pattern)
    workspace = ctx.workspace
    _, (readable, left_out) = await in_thread(partial(under, workspace, path))
    files = [file for file in readable if file not in left_out]
    documents = await in_thread(lambda: {f for f in files if _is_document(workspace, f)})
    indexed = documents | {file for file in files if file_types.suffix_of(file) in MARKED_UP}

    async def search(indexes: dict[str, "Database"], report: "Report") -> Output:
        found = _Matches(workspace, ctx.filter, pattern, ctx.services.page_chars)
        for file in files:
            try:
                data = b"" if file in documents else await in_thread(partial(workspace.read, file))
                if not await found.add(file, data) and file in indexed:
                    await found.add(file, await _text(workspace, indexes, file))
            except (ToolError, UnreadableError) as error:
                report.problems[file] = str(error).rstrip(".")
            except TimeoutError:
                raise ToolError(
                    f"Searching {file} took over {SEARCH_SECONDS:g} s. Use a simpler pattern."
                ) from None
        report.left_out |= left_out
        notes = shortfall(report)
        return await ctx.filter.exempt_hits(found.output(notes), [*found.labels, *notes])

    if not indexed:
        from lilith.index.indexing import Report

        return await search({}, Report())
    return await with_indexes(ctx, indexed.__contains__, search)


def _checked(pattern: str) -> str:
    check_length(pattern)
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(
            f"The pattern is no regular expression: {error}. Put \\ before a literal ( [ * + ?."
        ) from None
    return pattern


def _is_document(workspace: Workspace, path: str) -> bool:
    try:
        with workspace.open(path) as file:
            return file_types.suffix_of(path) in ENCODED or is_binary(file.read(HEAD_BYTES))
    except ToolError:
        return False  # reading it gives the cause


async def _text(workspace: Workspace, indexes: dict[str, "Database"], path: str) -> str:
    lender = workspace.lender(path)
    index = indexes[prefix := f"{lender.name}/" if lender else ""]
    file = await in_thread(partial(index.file, path.removeprefix(prefix)))
    return await in_thread(partial(index.text, file.id)) if file else ""


@dataclass
class _Matches:
    workspace: Workspace
    filter: ResultFilter
    pattern: str
    room: int
    total: int = 0
    lines: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # the files that have a match
    sources: list[Source] = field(default_factory=list)

    async def add(self, file: str, content: bytes | str) -> bool:
        """Whether any line matches."""
        if not content:
            return False
        content = await self._filtered(content)
        with anyio.fail_after(SEARCH_SECONDS):
            room = MAX_MATCHES - len(self.lines)
            found, total = await worker.run(matching_lines, content, self.pattern, room)
        self.total += total
        if found:
            self.labels.append(file)
        self.lines += [_shown(file, line) for line in found]
        received = bool(found) and await in_thread(partial(self.workspace.is_received, file))
        if received:
            self.sources += _sources(file, found)
        return total > 0

    async def _filtered(self, content: bytes | str) -> bytes | str:
        """Return a plain file's bytes, or a document's text, as the user's filters leave them."""
        if not self.filter.is_active:
            return content
        if isinstance(content, str):
            return await self.filter.apply(content)
        text = await self.filter.apply(await in_thread(partial(decode, content)))
        return text.encode(errors="replace")

    def output(self, notes: list[str]) -> Output:
        """Code gets every line that was kept, and the model those that fit."""
        sizes = accumulate(len(line) + 1 for line in self.lines)
        fitting = max(sum(size <= self.room for size in sizes), 1)
        return Output(
            self._text(self.lines[:fitting], notes), self._text(self.lines, notes), (*self.sources,)
        )

    def _text(self, lines: list[str], notes: list[str]) -> str:
        if self.total > len(lines):
            matching = count(self.total, "matching line")
            notes = [f"The first {len(lines)} of {matching}. Narrow the search.", *notes]
        return "\n".join([*(lines or ["No line matches."]), *(f"[{note}]" for note in notes)])


def _shown(file: str, line: Line) -> str:
    if isinstance(line.where, int):
        return f"{file}:{line.where}: {line.text}"
    return f"{line.where.address(file)}: {line.text}"


def _sources(file: str, lines: list[Line]) -> list[Source]:
    """A line follows its page's mark, as in the whole text, so that a quote finds its page."""
    texts: dict[str, list[str]] = {}
    for text, where in lines:
        if isinstance(where, int):
            texts.setdefault(file, []).append(f"{file}:{where}: {text}")
        else:
            mark = f"## Page {where.page}\n" if where.page else ""
            texts.setdefault(where.path_from(file), []).append(mark + text)
    return [Source(name, "\n".join(found)) for name, found in texts.items()]
