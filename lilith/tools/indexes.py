"""The indexes of a run's files. Their code is imported on first use, as most runs need none."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from lilith.core import omissions
from lilith.core.records import Progress
from lilith.tools.listing import count
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    from lilith.index.database import Database
    from lilith.index.shelf import Report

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
    from lilith.index.shelf import Shelf, consult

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
    return [*lines, *omissions.summary(report.left_out)]
