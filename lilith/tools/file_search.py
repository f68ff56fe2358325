"""Searching all of a run's files at once."""

import unicodedata
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from textwrap import indent
from typing import TypeVar

from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.records import Progress
from lilith.core.tool import Output, ResultFilter, Source, tool
from lilith.core.workspace import Workspace
from lilith.index import database
from lilith.index.database import Database
from lilith.index.indexing import Report
from lilith.index.ranking import Ranking, excerpt, rank
from lilith.tools.loading import count, split_path
from lilith.tools.services import Ctx

# MERGED indexes: The indexes of a run's files. Their code is imported on first use, as most runs need none.

T = TypeVar("T")
READING_SECONDS = 600  # after which a search begins no other file, and makes do
LONGEST_SECONDS = 7200  # a search waits for the files that it has begun, and scans are slow
MAX_NAMED_FILES = 5


async def with_indexes(
    ctx: Ctx,
    wanted: Callable[[str], bool],
    use: Callable[[dict[str, "Database"], "Report"], Awaitable[T]],
) -> T:
    """Bring the wanted files into their indexes, and use those. The user is told of problems."""
    from lilith.index.indexing import Shelf, consult

    workspace, home = ctx.workspace, ctx.services.settings.home
    shelves = [Shelf(workspace, home, lent) for lent in (None, *workspace.lent.values())]

    async def warn_and_use(indexes: dict[str, "Database"], report: "Report") -> T:
        for line in shortfall(report):
            ctx.scope.warn(line)
        return await use(indexes, report)

    return await consult(shelves, warn_and_use, partial(_show, ctx), wanted, READING_SECONDS)


def _show(ctx: Ctx, line: str) -> None:
    ctx.scope.recorder.tell(Progress(ctx.scope.key, "status", line))


def shortfall(report: "Report") -> list[str]:
    """What a search did not cover."""
    named = islice(report.problems.items(), MAX_NAMED_FILES)
    lines = [f"Not searched in full: {path}: {problem}." for path, problem in named]
    if (more := len(report.problems) - len(lines)) > 0:
        lines.append(f"Nor {count(more, 'more file')}; `lilith index` names them all.")
    if report.waiting:
        lines.append(f"Not read yet: {count(report.waiting, 'file')}. The next search reads on.")
    return [*lines, *lending.summary(report.left_out)]


# MERGED searching: Searching all of a run's files at once.

HIT_CHARS = 1500  # by default, a result has as many hits as fit at this size
MIN_HITS, MAX_HITS = 3, 50


@tool(read_only=True, timeout=LONGEST_SECONDS)
async def search_files(ctx: Ctx, query: str, limit: int = 0, path: str = ".") -> Output:
    """Find the best passages in all the user's documents. Name the subject, source and year.

    Args:
        path: Only this folder or file.
    """
    from lilith.index.passages import words
    from lilith.index.ranking import rank

    if not words(query):
        raise ToolError("The query needs a word or a number. For a symbol, use grep.")
    if limit < 0:
        raise ToolError(f"limit must be from 1 to {MAX_HITS}.")
    room = ctx.services.page_chars
    limit = min(limit or max(room // HIT_CHARS, MIN_HITS), MAX_HITS)
    wanted = await in_thread(partial(_narrowed, ctx.workspace, path))

    async def search(indexes: dict[str, "Database"], report: "Report") -> Output:
        if ctx.filter.is_active:
            ranking = await rank_filtered(ctx.filter, indexes, query, limit, wanted)
        else:
            ranking = await in_thread(partial(rank, indexes, query, limit, wanted))
        output = await in_thread(partial(show_hits, ranking, report, ctx.workspace, room))
        labels = [*(hit.path for hit in ranking.hits), *shortfall(report)]
        return await ctx.filter.exempt_hits(output, labels)

    return await with_indexes(ctx, wanted, search)


def _narrowed(workspace: Workspace, path: str) -> Callable[[str], bool]:
    """Whether a file is at or below a path, or fits it as a pattern such as *.pdf."""
    if "*" in path:
        # A bracket is part of a name, as in "Accounts [2024]/*.pdf".
        pattern = _comparable(path).removeprefix("./").replace("[", "[[]").replace("**/", "*")
        return lambda file: fnmatchcase(_comparable(file), pattern)
    holder = split_path(workspace, path)[0]
    if not workspace.resolve(holder).is_dir():
        workspace.open(holder).close()  # raises if there is no such file
    name = workspace.canonical(holder)
    return lambda file: name in (".", file) or file.startswith(f"{name}/")


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


# MERGED findings: What the model sees of a search of its files.

MIN_HIT_CHARS = 250
WEAK = 0.3  # a hit with less than this share of the first one's score is shown briefly


def show_hits(ranking: Ranking, report: Report, workspace: Workspace, room: int) -> Output:
    text = _shown(ranking, report, room)
    return Output(text, text, _sources(workspace, ranking))


def _shown(ranking: Ranking, report: Report, room: int) -> str:
    notes = shortfall(report)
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
    for number, hit in enumerate(ranking.hits, 1):
        label = f"{number}. {hit.passage.address(hit.path)}\n"
        share = max(room // (len(ranking.hits) - number + 1) - len(label), MIN_HIT_CHARS)
        if hit.score < WEAK * ranking.hits[0].score:
            share = MIN_HIT_CHARS
        # Indented, so that a numbered line in a document is not taken for a hit.
        parts.append(label + indent(excerpt(hit.passage, ranking, share), " "))
        room -= len(parts[-1])
    return "\n\n".join([*parts, ending])


def _sources(workspace: Workspace, ranking: Ranking) -> tuple[Source, ...]:
    """Text that the model or its code wrote is no source."""
    received = set(filter(workspace.is_received, {hit.path for hit in ranking.hits}))
    hits = (hit for hit in ranking.hits if hit.path in received)
    return tuple(Source(hit.passage.path_from(hit.path), hit.passage.in_context) for hit in hits)


# MERGED filtered_search: Searching files as the user's result filters leave them.
#
# An index holds its files' own text, cut into passages. So it only picks the files: their whole
# texts are filtered, and the hits come from a second search of those, in memory.

WIDENING = 4  # so many times more passages are tried where the filters leave too few hits


async def rank_filtered(
    result_filter: ResultFilter,
    indexes: Mapping[str, Database],
    query: str,
    limit: int,
    wanted: Callable[[str], bool],
) -> Ranking:
    """Return the best passages of the filtered texts."""
    tried = limit
    with closing(Database(":memory:")) as filtered:
        while True:
            picked = await in_thread(partial(rank, indexes, query, tried, wanted))
            for path in dict.fromkeys(hit.path for hit in picked.hits):
                if not filtered.file(path):
                    text = await in_thread(partial(_stored_text, indexes, path))
                    text = await result_filter.apply(text)
                    await in_thread(partial(_put, filtered, path, text))
            ranking = await in_thread(partial(rank, {"": filtered}, query, limit))
            if tried >= picked.matching:
                break
            if len(ranking.hits) == limit:  # files that were not picked match too
                ranking = replace(ranking, matching=picked.matching)
                break
            tried *= WIDENING
    # No word is called absent: that one is not would confirm a guess at what was removed.
    return replace(ranking, rarity=dict.fromkeys(ranking.query.keywords, 0.0) | ranking.rarity)


def _stored_text(indexes: Mapping[str, Database], path: str) -> str:
    """Return a file's whole text, from the index whose prefix is the longest that fits."""
    prefix = max((prefix for prefix in indexes if path.startswith(prefix)), key=len)
    file = indexes[prefix].file(path.removeprefix(prefix))
    return indexes[prefix].text(file.id) if file else ""


def _put(index: Database, path: str, text: str) -> None:
    index.put(path, database.of_text(text, path))
