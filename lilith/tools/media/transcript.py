"""Timed lines of speech."""

from collections.abc import Sequence
from dataclasses import dataclass

from lilith.core.tool import Source
from lilith.tools.media.times import clock


@dataclass(frozen=True)
class Transcript:
    heading: str
    lines: Sequence[tuple[float, str]]  # when each starts, and its words

    @property
    def timed(self) -> str:
        lines = (f"[{clock(int(start))}] {' '.join(words.split())}" for start, words in self.lines)
        return "\n".join(lines)

    @property
    def text(self) -> str:
        return f"{self.heading}\n{self.timed or '[No speech was heard.]'}"

    def source(self, name: str) -> Source:
        """The words come twice, since a quote may run across lines and leave out their times."""
        return Source(name, f"{self.timed}\n\n{' '.join(words for _, words in self.lines)}")
