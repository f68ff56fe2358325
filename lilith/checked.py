"""`Checked`, the result of checking a text against its sources."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lilith.core.concurrency import block_on
from lilith.core.records import Finding
from lilith.report.crops import SourceFile, draw_figures
from lilith.report.output_file import NO_INPUTS, Inputs


@dataclass(frozen=True)
class Checked:
    """A text, with a finding for each of its figures and quotations."""

    text: str = field(repr=False)  # in which each finding's `start` counts
    name: str
    audit: tuple[Finding, ...]
    original: Path | None = None  # the file that the text was read from
    warnings: tuple[str, ...] = ()  # such as the sources that could not be read
    cost_usd: float | None = 0.0  # of a strict check's judge; None where a price is unknown
    journal: str | None = None  # the path of that judge's journal
    _sources: Inputs = field(default=NO_INPUTS, repr=False)
    # The files from which crops can be drawn, by source.
    _files: Mapping[str, SourceFile] = field(default_factory=dict, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the JSON object that `--json` prints."""
        return {
            "name": self.name,
            "text": self.text,
            "audit": [asdict(finding) for finding in self.audit],
            "warnings": list(self.warnings),
            "cost_usd": self.cost_usd,
            "journal": self.journal,
        }

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the text with its findings, and return where it went.

        It replaces only an empty file or an unchanged earlier result, and else raises a UsageError.
        With `force` it replaces any file but the checked one and its sources.
        """
        from lilith.report.checked_text import write_checked

        return write_checked(
            self.text,
            self.name,
            self.audit,
            self.original,
            Path(path),
            force=force,
            inputs=self._sources,
            draw_crops=lambda: block_on(draw_figures(self.audit, self._files)),
        )
