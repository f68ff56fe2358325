"""Searching all of a run's files at once."""

import unicodedata
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.core.workspace import Workspace
from lilith.tools.indexes import LONGEST_SECONDS, shortfall, with_indexes
from lilith.tools.loading import split_path
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    from lilith.index.database import Database
    from lilith.index.shelf import Report

HIT_CHARS = 1500  # by default, a result has as many hits as fit at this size
MIN_HITS, MAX_HITS = 3, 50


@tool(read_only=True, timeout=LONGEST_SECONDS)
async def search_files(ctx: Ctx, query: str, limit: int = 0, path: str = ".") -> Output:
    """Find the best passages in all the user's documents. Name the subject, source and year.

    Args:
        path: Only this folder or file.
    """
    from lilith.index.ranking import rank
    from lilith.index.terms import words
    from lilith.tools import findings
    from lilith.tools.filtered_search import rank_filtered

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
        output = await in_thread(partial(findings.output, ranking, report, ctx.workspace, room))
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
