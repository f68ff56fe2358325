"""The sources of a checked text: which documents count, and the search of the lent ones."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from lilith.audit.evidence import Reading, readings_of
from lilith.audit.memo import Place
from lilith.audit.quotes import Searchable
from lilith.core import seals
from lilith.core.errors import ToolError
from lilith.core.words import split_words
from lilith.core.workspace import Workspace
from lilith.documents.structure import NOTICE, PAGE_MARK
from lilith.index.database import Database
from lilith.index.passages import search_words
from lilith.index.ranking import Corpus, PassageHit

PLACES = 6  # that one search gives
SPARE_HITS = 6  # for those in an archive's members that are no sources
MAX_COPY_GROWTH = 4  # times the length of a text, which its copy in another format may have

_PROPERTIES = re.compile(r"^\[File properties: .*\n*", re.MULTILINE)


@dataclass(frozen=True)
class Memo:
    """The text that is checked. `data` is the file that it came from, if any."""

    text: str
    data: bytes = b""

    @cached_property
    def digest(self) -> str:
        """Return the SHA-256 of the file, or of the text where there is no file."""
        return hashlib.sha256(self.data or self.text.encode()).hexdigest()

    @cached_property
    def _words(self) -> list[str]:
        return _own_words(self.text)

    def is_copied_in(self, text: str) -> bool:
        """Return whether another text has just this one's words, in whatever format."""
        if len(without_properties(text)) > MAX_COPY_GROWTH * len(self.text):
            return False
        return _own_words(text) == self._words


def without_properties(text: str) -> str:
    """Return a document's text without the line in which a reader gives its author and dates."""
    return _PROPERTIES.sub("", text)


def _own_words(text: str) -> list[str]:
    """Return a text's words, without its markup and without what a reader has added."""
    written = NOTICE.sub("", PAGE_MARK.sub("", without_properties(text)))
    return split_words(Searchable(written).text.casefold())


def is_briefing(workspace: Workspace, name: str, text: str) -> bool:
    """Return whether Lilith wrote a document. This blocks."""
    if seals.is_own_text(text):
        return True
    # A member of an archive cannot be opened, and is known by its text alone.
    with suppress(ToolError), workspace.open(name) as file:
        return seals.is_own_file(file)
    return False


def source_readings(
    workspace: Workspace, name: str, text: str, memo: Memo
) -> dict[str, Reading | None]:
    """Return the readings of a file by their names. This blocks.

    A name has None where it is a copy of the memo or a briefing, since neither is evidence.
    """
    readings: dict[str, Reading | None] = {}
    for reading in readings_of(name, text):
        raw = reading.text.raw
        is_source = not memo.is_copied_in(raw) and not is_briefing(workspace, reading.name, raw)
        readings[reading.name] = reading if is_source else None
    return readings


class FolderSearch:
    """Searches the lent folders through their indexes. Its methods block."""

    def __init__(
        self, workspace: Workspace, indexes: Mapping[str, Database], corpus: Corpus, memo: Memo
    ) -> None:
        self._workspace = workspace
        self._corpus = corpus
        self._memo = memo
        self._files: dict[str, tuple[Database, int]] = {}  # those that may be sources, by path
        for prefix, index in indexes.items():
            for file in index.files():
                if file.digest != memo.digest:
                    self._files[prefix + file.path] = (index, file.id)
        self._readings: dict[str, dict[str, Reading | None]] = {}
        self._found: dict[str, list[Place]] = {}

    @property
    def documents(self) -> list[str]:
        """Return the paths of the files that are searched."""
        return list(self._files)

    def search(self, words: str) -> list[Place]:
        """Return the passages that match the words best, each with its whole document."""
        if words not in self._found:
            self._found[words] = self._search(words) if self._files and search_words(words) else []
        return self._found[words]

    def _search(self, words: str) -> list[Place]:
        """Rank the passages, and do so again whenever a file turns out to be no source."""
        while True:
            searched = len(self._files)
            hits = self._corpus.rank(words, PLACES + SPARE_HITS, self._files.__contains__).hits
            places: list[Place] = []
            for hit in hits:
                if len(places) < PLACES and (place := self._place(hit)):
                    places.append(place)
            if len(self._files) == searched:
                return places

    def _place(self, hit: PassageHit) -> Place | None:
        """Return a hit as a place in its document, or None if that is no source."""
        readings = self._readings_of(hit.path)
        passage = hit.passage
        # A mail is one reading with its attachments, where an archive has one for each member.
        reading = readings.get(passage.path_from(hit.path), readings.get(hit.path))
        if not reading:
            return None
        return Place(reading, passage.text[max(passage.member_start - passage.start, 0) :])

    def _readings_of(self, path: str) -> dict[str, Reading | None]:
        """Return a file's readings, made on first use. Stop searching a file that has no source."""
        if path not in self._readings:
            index, file = self._files[path]
            readings = source_readings(self._workspace, path, index.text(file), self._memo)
            self._readings[path] = readings
            if not any(readings.values()):
                del self._files[path]
        return self._readings[path]
