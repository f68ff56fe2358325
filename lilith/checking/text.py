"""`lilith.check`: holding anyone's text against attached files and lent folders."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lilith.audit.evidence import Evidence, Reading
from lilith.audit.memo import check_text
from lilith.audit.periods import periods_in
from lilith.checked import Checked
from lilith.checking.claims import OpenClaim, open_claims, with_judged_claims
from lilith.checking.sources import FolderSearch, Memo, source_readings, without_properties
from lilith.core import lending
from lilith.core.concurrency import block_on, in_thread
from lilith.core.errors import ToolError, UsageError
from lilith.core.file_versions import holding_file
from lilith.core.files import expanded
from lilith.core.model import Model
from lilith.core.records import Finding
from lilith.core.workspace import Workspace
from lilith.documents import formats
from lilith.documents.document import Document
from lilith.documents.evidence_crops import MAX_PAGES, by_page, read_figures
from lilith.index.database import Database
from lilith.index.indexing import IndexedFolder, IndexReport, update_and_use
from lilith.index.ranking import open_corpus
from lilith.providers.registry import Models
from lilith.report.crops import SourceFile
from lilith.report.output_file import Inputs
from lilith.run import question
from lilith.run.question import Files, PathLike
from lilith.settings import Settings, load_settings
from lilith.tools.file_search import coverage_notes
from lilith.tools.loading import load, naming_unreadable
from lilith.tools.reading import parse_document

MAX_TEXT_CHARS = 2_000_000
UNNAMED = "text"


def check(
    text_or_path: PathLike,
    *,
    docs: PathLike | Iterable[PathLike] | None = None,
    files: Files = None,
    strict: bool = False,
    model: str | Model | None = None,
    max_cost: float | None = None,
) -> Checked:
    """Check the figures and quotations of a text against documents, with no key and no model.

    A `str` is the text, and a `Path` a file of any format that Lilith reads.
    `docs` are folders to search, and `files` are sources to look through whole, as for `ask`.
    With `strict`, the cheap tier of `model` also judges each remaining claim, up to `max_cost`.
    Raises a UsageError if there is no source, or the text cannot be read.
    """
    own_model = model if isinstance(model, Model) else None
    settings = load_settings(docs=docs, model=None if own_model else model, max_cost=max_cost)
    judge = Models(settings, own_model).tier("cheap") if strict else None
    return block_on(check_against(text_or_path, settings, files, judge=judge))


async def check_against(
    text_or_path: PathLike,
    settings: Settings,
    files: Files = None,
    show: Callable[[str], None] = lambda line: None,
    judge: Model | None = None,
) -> Checked:
    """Check a text against the settings' folders and these files.

    `show` gets a progress bar. `judge` is the model of a strict check.
    """
    folders = lending.check_folders(settings.options.docs)
    attachments = await in_thread(partial(question.gather, files))
    if not folders and not attachments:
        raise UsageError(
            "There is nothing to check against. Lend a folder with --docs, or attach a file "
            "with -f (`docs=` and `files=` in Python)."
        )
    original = None
    warnings: list[str] = []
    if isinstance(text_or_path, str):
        name, memo = UNNAMED, Memo(_checked_text(text_or_path, "text"))
    elif isinstance(text_or_path, os.PathLike):
        original = expanded(text_or_path).absolute()
        name = lending.printable(original.name)
        memo = await _read_memo(original, name, warnings)
    else:
        raise UsageError(f"Give a text or a Path to check, not {type(text_or_path).__name__}.")
    with tempfile.TemporaryDirectory(prefix="lilith-") as scratch:
        workspace = Workspace(Path(scratch, "workspace"))
        workspace.root.mkdir()
        workspace.lend(folders, private=[settings.home])
        paths = await in_thread(partial(question.store_attachments, attachments, workspace))
        readings = await _read_attachments(workspace, paths, memo, warnings)
        names = [reading.name for reading in readings]
        evidence = Evidence("", readings, documents=names)
        examine = partial(_examine, memo, evidence, workspace, judge is not None, warnings)
        lent = [IndexedFolder(workspace, settings.home, each) for each in workspace.lent.values()]
        audit, claims = await update_and_use(lent, examine, show)
        contents = {path: content for path, (_, content) in zip(paths, attachments, strict=True)}
        shown = await in_thread(partial(_files_to_crop, audit, workspace, contents))
    attached = [content for _, content in attachments if isinstance(content, Path)]
    sources = Inputs((*folders, *attached))
    checked = Checked(
        memo.text, name, audit, original, tuple(warnings), _sources=sources, _files=shown
    )
    return await with_judged_claims(checked, claims, judge, settings) if judge else checked


def _files_to_crop(
    audit: Sequence[Finding], workspace: Workspace, attached: Mapping[str, Path | bytes]
) -> dict[str, SourceFile]:
    """Return the files whose pages show the figures, by source. This blocks.

    Each is given by its original, since the workspace is gone by the time that crops are drawn.
    """
    pages = list(by_page((each.source, each) for each in read_figures(audit)))
    files = {}
    for name in {name for name, _ in pages[:MAX_PAGES]}:
        with suppress(ToolError, OSError):
            path = holding_file(workspace, name)
            content = attached.get(path) or workspace.resolve(path)
            files[name] = SourceFile(path, content, workspace.digest(path))
    return files


def _checked_text(text: str, what: str) -> str:
    """Return the text, or raise a UsageError if it is empty or too long."""
    if len(text) > MAX_TEXT_CHARS:
        raise UsageError(f"The {what} has over {MAX_TEXT_CHARS:,} characters. Check it in parts.")
    return question.checked_text(text, what)


async def _read_memo(path: Path, name: str, warnings: list[str]) -> Memo:
    """Read the file that is to be checked, or raise a UsageError."""
    if not os.path.isfile(path):
        why = "it is no ordinary file" if os.path.exists(path) else "there is no such file"
        raise UsageError(f"Cannot check {path}: {why}.")
    try:
        with naming_unreadable(name):
            formats.require_size(path.stat().st_size)
        data = await in_thread(path.read_bytes)
        text = ""
        if data.strip():
            text = _text_of(await parse_document(data, name), name, warnings)
    except OSError as error:
        raise UsageError(f"Cannot check {path}: {error.strerror}.") from error
    except ToolError as error:
        raise UsageError(str(error)) from error
    return Memo(_checked_text(without_properties(text), f"text of {name}"), data)


def _text_of(document: Document, name: str, warnings: list[str]) -> str:
    """Return a document's text, and warn of the parts that its reader had to leave out."""
    warnings += [f"Not read in full: {name}: {gap}." for gap in document.gaps]
    return document.text


async def _read_attachments(
    workspace: Workspace, paths: Sequence[str], memo: Memo, warnings: list[str]
) -> list[Reading]:
    """Return the readings of the attached files, and warn of each that is not used.

    Raises a UsageError if none can be read and no folder is lent.
    """
    readings: list[Reading] = []
    errors: list[str] = []
    for path in paths:
        try:
            text = _text_of(await parse_document(await load(workspace, path), path), path, warnings)
        except ToolError as error:
            errors.append(str(error))
            continue
        found = await in_thread(partial(source_readings, workspace, path, text, memo))
        for name, reading in found.items():
            if reading:
                readings.append(reading)
            else:
                warnings.append(f"{name} is no source: it is the checked text, or Lilith wrote it.")
    if len(errors) == len(paths) and not workspace.lent:
        raise UsageError(errors[0])
    warnings += errors
    return readings


def _is_sound_year(finding: Finding) -> bool:
    """Return whether a finding is a year that only dates a figure, and so is not worth a tick."""
    return finding.verdict == "ok" and finding.text.isdecimal() and bool(periods_in(finding.text))


async def _examine(
    memo: Memo,
    evidence: Evidence,
    workspace: Workspace,
    is_strict: bool,
    warnings: list[str],
    indexes: dict[str, Database],
    report: IndexReport,
) -> tuple[tuple[Finding, ...], list[OpenClaim]]:
    """Return the text's findings and, for a strict check, the claims that are left to judge."""
    if indexes and not report.files and not evidence.readings:
        raise UsageError(f"There is no file to check against in {', '.join(indexes)}.")

    def examine() -> tuple[tuple[Finding, ...], list[OpenClaim]]:
        with open_corpus(indexes) as corpus:
            folders = FolderSearch(workspace, indexes, corpus, memo)
            whole = replace(evidence, documents=[*evidence.documents, *folders.documents])
            found = check_text(memo.text, whole, folders.search)
            audit = tuple(finding for finding in found if not _is_sound_year(finding))
            if not is_strict:
                return audit, []
            return audit, open_claims(memo.text, audit, whole.readings, folders.search)

    warnings += coverage_notes(report)
    return await in_thread(examine)
