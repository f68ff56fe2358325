"""The documents of a table: a folder's files, each with its digest and size from the index."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError, UsageError
from lilith.core.workspace import Workspace
from lilith.index.database import Database
from lilith.index.indexing import IndexedFolder, IndexReport, update_and_use
from lilith.report.output_file import is_own_output
from lilith.tools.file_search import matches_glob

MAX_DOCUMENTS = 10_000
NO_DOCUMENTS = (lending.KEY, lending.CLOSED)  # what is left out for these reasons gets no row


@dataclass(frozen=True, slots=True)
class Document:
    """A file that gets a row."""

    name: str  # as under `docs`
    path: Path
    digest: str = ""  # the SHA-256 of its content
    chars: int = 0  # of its text
    problem: str | None = None  # why it cannot be read


async def find_documents(
    folder: Path,
    pattern: str | None,
    home: Path,
    scratch: Path,
    show: Callable[[str], None],
    warnings: list[str],
) -> list[Document]:
    """Return the files of a folder that match a glob, by name. `show` gets a progress bar.

    They are read through the folder's index, so an unchanged file is not parsed again.
    Raises a UsageError if there are none, or too many.
    """
    workspace = Workspace(scratch / "workspace")
    workspace.root.mkdir()
    workspace.lend([folder], private=[home])
    (lent,) = workspace.lent.values()
    indexed = IndexedFolder(workspace, home, lent)
    try:
        survey = await in_thread(indexed.survey)
        paths = await in_thread(partial(_chosen, survey, lent, pattern))
        if not paths or len(paths) > MAX_DOCUMENTS:
            raise UsageError(_wrong_count(len(paths), folder, pattern))
        skipped = {path: why for path, why in survey.left_out.items() if why in NO_DOCUMENTS}
        warnings += lending.left_out_lines(skipped)
        wanted = {indexed.prefix + path for path in paths}

        async def describe(indexes: dict[str, Database], report: IndexReport) -> list[Document]:
            one = partial(_document, lent, indexes[indexed.prefix], report)
            return await in_thread(lambda: [one(path) for path in paths])

        return await update_and_use([indexed], describe, show, wanted.__contains__, ocr_seconds=0)
    except ToolError as error:
        raise UsageError(str(error)) from error


def _chosen(survey: lending.Survey, folder: lending.LentFolder, pattern: str | None) -> list[str]:
    """Return the paths that get a row. A file that Lilith wrote is no source, and gets none."""
    unreadable = (path for path, why in survey.left_out.items() if why not in NO_DOCUMENTS)
    paths = sorted({*survey.files, *unreadable}, key=lambda path: (path.casefold(), path))
    if pattern:
        paths = [path for path in paths if _matches(path, folder.name, pattern)]
    return [p for p in paths if p in survey.left_out or not is_own_output(folder.root / p)]


def _matches(path: str, folder: str, pattern: str) -> bool:
    """Return whether a glob names a file, by its own name or by its path."""
    spellings = path, f"{folder}/{path}", path.rpartition("/")[2]
    return any(matches_glob(spelling, pattern) for spelling in spellings)


def _wrong_count(count: int, folder: Path, pattern: str | None) -> str:
    if count:
        return f"{folder} has over {MAX_DOCUMENTS:,} documents. Choose some with --files."
    if pattern:
        return f"No document in {folder} matches {pattern!r}. Check --files."
    return f"{folder} has no documents."


def _document(
    folder: lending.LentFolder, index: Database, report: IndexReport, path: str
) -> Document:
    name = f"{folder.name}/{path}"
    place = folder.root / path
    with suppress(ToolError):  # it finds a name that is stored in another spelling
        place = folder.resolve(name)
    if name in report.left_out:
        return Document(name, place, problem=f"It is {report.left_out[name]}.")
    file = index.file(path)
    chars = len(index.text(file.id)) if file else 0
    if file and chars:
        return Document(name, place, file.digest, chars)
    cause = report.problems.get(name, "it has no text")
    return Document(name, place, problem=f"It cannot be read: {cause}.")
