"""The tools that search all of a run's files: search_files by words, and grep by a pattern.

The index package is imported on first use, because most runs never search their files.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate, islice
from textwrap import indent
from typing import TYPE_CHECKING, TypeVar

import anyio

from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.records import Progress
from lilith.core.tool import Output, ResultFilter, Source, tool
from lilith.core.workspace import Workspace
from lilith.documents import file_types, worker
from lilith.documents.document import UnreadableError, counted
from lilith.documents.file_types import decode
from lilith.documents.structure import page_mark
from lilith.tools.loading import files_under, split_path
from lilith.tools.matching import MatchedLine, check_length, is_binary, matching_lines
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    from lilith.index.database import Database
    from lilith.index.indexing import IndexReport
    from lilith.index.ranking import Ranking


T = TypeVar("T")
READING_SECONDS = 600  # after which a search starts on no more files, and uses those it has read
OCR_SECONDS = 10  # for each search, once all plain text is read
LONGEST_SECONDS = 7200  # a search waits for the files that it has begun
MAX_NAMED_FILES = 5

HIT_CHARS = 1500  # by default, a result has as many hits as fit at this size
MIN_HITS = 3
MAX_HITS = 50

MIN_HIT_CHARS = 250
WEAK = 0.3  # a hit with less than this share of the first one's score is shown briefly

WIDENING = 4  # so many times more passages are tried where the filters leave too few hits

MAX_MATCHES = 200
SEARCH_SECONDS = 10  # for one file
HEAD_BYTES = 8192
ENCODED = ("eml", "mbox", "mht", "mhtml", "rtf")  # plain files that do not hold their words as such
MARKED_UP = ("html", "htm", "xhtml")  # where tags and entities may break up the words sought


@tool(read_only=True, timeout=LONGEST_SECONDS)
async def search_files(ctx: Ctx, query: str, limit: int = 0, path: str = ".") -> Output:
    """Find the best passages in all the user's documents. Name the subject, source and year.

    Args:
        path: Only this folder or file.
    """
    from lilith.index.passages import search_words
    from lilith.index.ranking import rank

    if not search_words(query):
        raise ToolError("The query needs a word or a number. For a symbol, use grep.")
    if limit < 0:
        raise ToolError(f"limit must be from 1 to {MAX_HITS}.")
    room = ctx.services.page_chars
    limit = min(limit or max(room // HIT_CHARS, MIN_HITS), MAX_HITS)
    wanted = await in_thread(partial(_path_filter, ctx.workspace, path))

    async def search(indexes: dict[str, "Database"], report: "IndexReport") -> Output:
        if ctx.filter.is_active:
            ranking = await _rank_filtered(ctx.filter, indexes, query, limit, wanted)
        else:
            ranking = await in_thread(partial(rank, indexes, query, limit, wanted))
        output = await in_thread(partial(_show_hits, ranking, report, ctx.workspace, room))
        labels = coverage_notes(report)
        for hit in ranking.hits:
            labels += [hit.path, *hit.copies]
        return await ctx.filter.exempt_hits(output, labels)

    return await _with_indexes(ctx, wanted, search)


@tool(read_only=True, timeout=LONGEST_SECONDS)
async def grep(ctx: Ctx, pattern: str, path: str = ".", ignore_case: bool = False) -> Output:
    """Find every line that matches a regular expression, in documents too."""
    pattern = _checked_pattern(f"(?i){pattern}" if ignore_case else pattern)
    workspace = ctx.workspace
    _, (readable, left_out) = await in_thread(partial(files_under, workspace, path))
    files = [file for file in readable if file not in left_out]
    documents = await in_thread(lambda: {f for f in files if _is_document(workspace, f)})
    indexed = documents | {file for file in files if file_types.suffix_of(file) in MARKED_UP}

    async def search(indexes: dict[str, "Database"], report: "IndexReport") -> Output:
        found = _Matches(workspace, ctx.filter, pattern, ctx.services.page_chars)
        for file in files:
            try:
                data = b""
                if file not in documents:
                    data = await in_thread(partial(workspace.read, file))
                if not await found.add(file, data) and file in indexed:
                    await found.add(file, await _indexed_text(workspace, indexes, file))
            except (ToolError, UnreadableError) as error:
                report.problems[file] = str(error).rstrip(".")
            except TimeoutError:
                raise ToolError(
                    f"Searching {file} took over {SEARCH_SECONDS:g} s. Use a simpler pattern."
                ) from None
        report.left_out |= left_out
        notes = coverage_notes(report)
        return await ctx.filter.exempt_hits(found.output(notes), [*found.labels, *notes])

    if not indexed:
        from lilith.index.indexing import IndexReport

        return await search({}, IndexReport())
    return await _with_indexes(ctx, indexed.__contains__, search)


async def _with_indexes(
    ctx: Ctx,
    wanted: Callable[[str], bool],
    use: Callable[[dict[str, "Database"], "IndexReport"], Awaitable[T]],
) -> T:
    """Index the wanted files, warn the user of any that were missed, and call `use`."""
    from lilith.index.indexing import IndexedFolder, update_and_use

    workspace = ctx.workspace
    home = ctx.services.settings.home
    shelves = [IndexedFolder(workspace, home, lent) for lent in (None, *workspace.lent.values())]

    async def warn_and_use(indexes: dict[str, "Database"], report: "IndexReport") -> T:
        for line in coverage_notes(report):
            ctx.scope.warn(line)
        return await use(indexes, report)

    return await update_and_use(
        shelves, warn_and_use, partial(_report_progress, ctx), wanted, READING_SECONDS, OCR_SECONDS
    )


def _report_progress(ctx: Ctx, line: str) -> None:
    ctx.scope.recorder.tell(Progress(ctx.scope.key, "status", line))


def coverage_notes(report: "IndexReport") -> list[str]:
    """Return notes that say which files a search did not cover, and why."""
    lines = []
    for path, problem in islice(report.problems.items(), MAX_NAMED_FILES):
        lines.append(f"Not searched in full: {path}: {problem}.")
    more = len(report.problems) - len(lines)
    if more > 0:
        lines.append(f"Nor {counted(more, 'more file')}; `lilith index` names them all.")
    if report.waiting:
        lines.append(f"Not read yet: {counted(report.waiting, 'file')}. The next search reads on.")
    if report.waiting_for_ocr:
        names = lending.first_paths(report.waiting_for_ocr, MAX_NAMED_FILES)
        lines.append(
            f"Not searched yet, as they wait for OCR: scans or pictures in {names}. The next "
            "search reads on, within its path; `lilith index` reads them all."
        )
    return [*lines, *lending.left_out_lines(report.left_out)]


def _path_filter(workspace: Workspace, path: str) -> Callable[[str], bool]:
    """Return a test of whether a file is at or below `path`, or matches it as a glob."""
    if "*" in path:
        return partial(matches_glob, glob=path)
    holder = split_path(workspace, path)[0]
    if not workspace.resolve(holder).is_dir():
        workspace.open(holder).close()  # raises if there is no such file
    name = workspace.canonical(holder)
    return lambda file: name in (".", file) or file.startswith(f"{name}/")


def matches_glob(file: str, glob: str) -> bool:
    """Return whether a path matches a glob, in any letter case. A star may cross folders."""
    # A bracket is part of a name, as in "Accounts [2024]/*.pdf".
    pattern = _comparable(glob).removeprefix("./").replace("[", "[[]").replace("**/", "*")
    return fnmatchcase(_comparable(file), pattern)


def _comparable(path: str) -> str:
    return lending.as_typed(path).casefold()


def _show_hits(
    ranking: "Ranking", report: "IndexReport", workspace: Workspace, room: int
) -> Output:
    """Return the ranked passages as a tool result of about `room` characters."""
    text = _format_hits(ranking, report, room)
    return Output(text, text, _hit_sources(workspace, ranking))


def _format_hits(ranking: "Ranking", report: "IndexReport", room: int) -> str:
    """Return the numbered hits and the closing notes, sharing `room` among the hits."""
    from lilith.index.ranking import excerpt

    notes = coverage_notes(report)
    if ranking.hits:
        absent = f" Not found: {', '.join(ranking.absent)}." if ranking.absent else ""
        summary = (
            f"The best {len(ranking.hits)} of {ranking.matching:,} matching passages.{absent} "
            "For more of one, give read_file its path and its pages or offset."
        )
    else:
        summary = f"No passage has any word of the query. Files searched: {report.files:,}."
    ending = "\n".join(f"[{line}]" for line in (summary, *notes))
    room -= len(ending)
    parts = []
    shown: set[str] = set()
    for number, hit in enumerate(ranking.hits, 1):
        label = f"{number}. {hit.passage.address(hit.path)}\n"
        if hit.copies and hit.path not in shown:
            names = lending.first_paths(list(hit.copies), MAX_NAMED_FILES)
            label += f"[Copies of this file: {' '.join(names.splitlines())}]\n"
        shown.add(hit.path)
        share = max(room // (len(ranking.hits) - number + 1) - len(label), MIN_HIT_CHARS)
        if hit.score < WEAK * ranking.hits[0].score:
            share = MIN_HIT_CHARS
        # Indented, so that a numbered line in a document is not taken for a hit.
        parts.append(label + indent(excerpt(hit.passage, ranking, share), " "))
        room -= len(parts[-1])
    return "\n\n".join([*parts, ending])


def _hit_sources(workspace: Workspace, ranking: "Ranking") -> tuple[Source, ...]:
    """Return a source for each hit, except in files that the model or its code wrote."""
    received = set(filter(workspace.is_received, {hit.path for hit in ranking.hits}))
    sources = []
    for hit in ranking.hits:
        if hit.path in received:
            sources.append(Source(hit.passage.path_from(hit.path), hit.passage.in_context))
    return tuple(sources)


async def _rank_filtered(
    result_filter: ResultFilter,
    indexes: Mapping[str, "Database"],
    query: str,
    limit: int,
    wanted: Callable[[str], bool],
) -> "Ranking":
    """Return the best passages of the files as the user's result filters leave them.

    An index holds unfiltered text, so it only picks the files. Their whole texts are filtered, and
    the hits come from a second search of those, in memory.
    """
    from lilith.index.database import Database
    from lilith.index.ranking import rank

    tried = limit
    with closing(Database(":memory:")) as filtered:
        while True:
            picked = await in_thread(partial(rank, indexes, query, tried, wanted))
            for path in dict.fromkeys(hit.path for hit in picked.hits):
                if not filtered.file(path):
                    text = await in_thread(partial(_stored_text, indexes, path))
                    text = await result_filter.apply(text)
                    await in_thread(partial(_index_text, filtered, path, text))
            ranking = await in_thread(partial(rank, {"": filtered}, query, limit))
            if tried >= picked.matching:
                break
            if len(ranking.hits) == limit:  # files that were not picked match too
                ranking = replace(ranking, matching=picked.matching)
                break
            tried *= WIDENING
    copies = {hit.path: hit.copies for hit in picked.hits}
    hits = [replace(hit, copies=copies[hit.path]) for hit in ranking.hits]
    ranking = replace(ranking, hits=hits)
    # Report no word as absent: the list would let the model test guesses at the removed text.
    return replace(ranking, rarity=dict.fromkeys(ranking.query.keywords, 0.0) | ranking.rarity)


def _stored_text(indexes: Mapping[str, "Database"], path: str) -> str:
    """Return a file's whole text, from the index whose prefix is the longest that fits."""
    prefix = max((prefix for prefix in indexes if path.startswith(prefix)), key=len)
    file = indexes[prefix].file(path.removeprefix(prefix))
    return indexes[prefix].text(file.id) if file else ""


def _index_text(index: "Database", path: str, text: str) -> None:
    from lilith.index import database

    index.put(path, database.prepare_text(text, path))


def _checked_pattern(pattern: str) -> str:
    """Return the pattern, or raise ToolError if it is too long or no regular expression."""
    check_length(pattern)
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(
            f"The pattern is no regular expression: {error}. Put \\ before a literal ( [ * + ?."
        ) from None
    return pattern


def _is_document(workspace: Workspace, path: str) -> bool:
    """Return whether a file must be converted to text before it can be searched."""
    try:
        with workspace.open(path) as file:
            head = file.read(HEAD_BYTES)
    except ToolError:
        return False  # reading it gives the cause
    return file_types.suffix_of(path) in ENCODED or is_binary(head) or file_types.is_mailbox(head)


async def _indexed_text(workspace: Workspace, indexes: dict[str, "Database"], path: str) -> str:
    """Return a file's text as its index holds it, or "" if it is not indexed."""
    lender = workspace.lender(path)
    prefix = f"{lender.name}/" if lender else ""
    index = indexes[prefix]
    file = await in_thread(partial(index.file, path.removeprefix(prefix)))
    if file:
        return await in_thread(partial(index.text, file.id))
    return ""


@dataclass
class _Matches:
    """Collects the matching lines of one grep call, file by file."""

    workspace: Workspace
    filter: ResultFilter
    pattern: str
    room: int
    total: int = 0
    lines: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # the files that have a match
    sources: list[Source] = field(default_factory=list)

    async def add(self, file: str, content: bytes | str) -> bool:
        """Search one file's content, keep its matches, and return whether it has any."""
        if not content:
            return False
        content = await self._filtered(content)
        with anyio.fail_after(SEARCH_SECONDS):
            room = MAX_MATCHES - len(self.lines)
            found, total = await worker.run(matching_lines, content, self.pattern, room)
        self.total += total
        if found:
            self.labels.append(file)
        self.lines += [_format_match(file, line) for line in found]
        received = bool(found) and await in_thread(partial(self.workspace.is_received, file))
        if received:
            self.sources += _match_sources(file, found)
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
        """Return the lines that fit for the model, and all that were kept for code."""
        sizes = accumulate(len(line) + 1 for line in self.lines)
        fitting = max(sum(size <= self.room for size in sizes), 1)
        return Output(
            self._text(self.lines[:fitting], notes), self._text(self.lines, notes), (*self.sources,)
        )

    def _text(self, lines: list[str], notes: list[str]) -> str:
        if self.total > len(lines):
            matching = counted(self.total, "matching line")
            notes = [f"The first {len(lines)} of {matching}. Narrow the search.", *notes]
        return "\n".join([*(lines or ["No line matches."]), *(f"[{note}]" for note in notes)])


def _format_match(file: str, line: MatchedLine) -> str:
    if isinstance(line.where, int):
        return f"{file}:{line.where}: {line.text}"
    return f"{line.where.address(file)}: {line.text}"


def _match_sources(file: str, lines: list[MatchedLine]) -> list[Source]:
    """Return the matching lines as sources that can be cited.

    Each line follows its page's heading, as in the whole text, so that a quote gets its page
    number.
    """
    texts: dict[str, list[str]] = {}
    for text, where in lines:
        if isinstance(where, int):
            texts.setdefault(file, []).append(f"{file}:{where}: {text}")
        else:
            mark = f"{page_mark(where.page)}\n" if where.page else ""
            texts.setdefault(where.path_from(file), []).append(mark + text)
    return [Source(name, "\n".join(found)) for name, found in texts.items()]
