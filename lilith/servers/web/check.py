"""Checking a visitor's text against a chat's files and the lent folders. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from markupsafe import Markup

from lilith.checking.listing import summary_line
from lilith.checking.text import check_against
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.journal import Journal, redact
from lilith.core.records import Finding
from lilith.core.workspace import copy_out
from lilith.report.checked_text import marked_html
from lilith.report.crops import draw_figures
from lilith.servers.web.views import render
from lilith.settings import Settings


async def check_html(
    text: str, uploads: Sequence[Path], latest: Path | None, settings: Settings
) -> str:
    """Check the text, or without one the first upload, and return the result as HTML.

    The sources are the other uploads, the lent folders, and the files that were attached in the
    chat whose last journal is `latest`. Raises a UsageError if the text or all sources are missing.
    """
    sources = list(uploads)
    is_typed = bool(text.strip())
    if not is_typed and not sources:
        raise UsageError("Type or attach the text to check first.")
    memo = text if is_typed else sources.pop(0)
    secrets = settings.secrets
    with TemporaryDirectory(prefix="lilith-") as folder:
        if latest:
            sources += await in_thread(partial(_copy_attached, latest, Path(folder)))
        if not sources and not settings.options.docs:
            raise UsageError(
                "There is nothing to check against. Attach the sources too. "
                "With nothing typed, the first file is the one that is checked."
            )
        checked = await check_against(memo, settings, sources)
        audit = [_without_keys(finding, secrets) for finding in checked.audit]
        crops = await draw_figures(audit, checked._files, secrets)
    marked = await in_thread(
        partial(marked_html, "fragment.html", checked.text, checked.name, audit, crops)
    )
    return render(
        "checked.html",
        name="your text" if is_typed else checked.name,
        summary=summary_line(checked),
        warnings=checked.warnings,
        marked=Markup(marked),
    )


def _copy_attached(latest: Path, folder: Path) -> list[Path]:
    """Copy a chat's attached files into a folder, but for those that a run has changed."""
    workspace = Journal.read(latest).workspace
    attached = [path for path in workspace.stats() if workspace.origin(path) == "attached"]
    return copy_out(workspace, attached, folder)


def _without_keys(finding: Finding, secrets: Sequence[str]) -> Finding:
    """Return a finding without any of the server's keys that its source holds."""
    return replace(
        finding,
        why=redact(finding.why, secrets),
        passage=redact(finding.passage, secrets),
        label=redact(finding.label, secrets),
        terms=tuple(_without_keys(term, secrets) for term in finding.terms),
    )
