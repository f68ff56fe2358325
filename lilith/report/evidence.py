"""Arranging an answer's evidence: a note for each figure, and the links there and back."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

from lilith.core.records import Citation, Finding
from lilith.report.exhibits import Crop, Evidence, Passage, Table, find_figure, table_of
from lilith.report.plain_text import origin_of

CropOf = Callable[[Evidence], Crop | None]
"""Gives the crop that shows some evidence, or None. Equal pictures give the same object."""


@dataclass(frozen=True)
class Link:
    """The two ends of the step from a figure to its note, as element ids."""

    text: str
    start: str | None  # None for a figure that the answer does not show
    end: str
    is_in_answer: bool  # and not in another note, as a sum's term is


@dataclass
class Note:
    """What is known of one value, however often the answer and its sums use it."""

    finding: Finding
    links: list[Link] = field(default_factory=list)
    working: list[str | Link] = field(default_factory=list)  # a sum, with its terms as links
    see: Link | None = None  # from a doubt to what the source has

    @property
    def origin(self) -> str:
        return origin_of(self.finding)

    @property
    def label(self) -> str:
        """Return what the source calls the value, unless that only repeats part of a sentence."""
        label = self.finding.label
        is_excerpt = not table_of(self.finding) and label.strip("… .") in self.finding.passage
        return "" if is_excerpt else label

    @property
    def named(self) -> list[Link]:
        """Return the first link for each way in which the answer writes the value."""
        first: dict[str, Link] = {}
        for link in self.links:
            if link.is_in_answer or not first:
                first.setdefault(link.text, link)
        return list(first.values())

    @property
    def repeats(self) -> list[Link]:
        """Return the other links, which need only a way back."""
        named = set(self.named)
        return [link for link in self.links if link not in named]


@dataclass
class Exhibit:
    """One crop, table or passage, with the notes on the figures that it shows."""

    anchor: str
    first: Evidence
    number: int | None  # of the citation under which it stands
    content: Crop | Table | Passage
    notes: list[Note] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return type(self.content).__name__.lower()


class EvidenceList:
    """Everything below an answer: doubts, exhibits, sums, code and other traced figures."""

    def __init__(self, citations: Sequence[Citation], suffix: str, crop_of: CropOf) -> None:
        self.doubts: list[Note] = []
        self.exhibits: dict[int | None, list[Exhibit]] = defaultdict(list)  # by citation
        self.sums: list[Note] = []
        self.code: dict[tuple[str, str], list[Note]] = defaultdict(list)  # by origin and code
        self.others: list[Note] = []

        self._suffix = suffix
        self._crop_of = crop_of
        self._ids = count(1)
        self._notes: dict[tuple[object, ...], Note] = {}
        self._unexplained: list[Note] = []
        self._of_crop: dict[str, Exhibit] = {}
        self._on_page: dict[tuple[str, int | None], list[Exhibit]] = defaultdict(list)
        self._sources = {cited.number: cited.source for cited in citations}
        self.quoted = {cited: self._exhibit(cited, cited.number) for cited in citations}

    def add(self, finding: Finding, *, is_placed: bool) -> Link:
        """Give one of the answer's findings its note, and return the link between them."""
        return self._link(self._note(finding), finding.text, is_placed, is_in_answer=True)

    def finish(self) -> None:
        """Link sums to their terms, and doubts to their sources, once all findings are added."""
        for note in self._unexplained:  # which grows while terms are sums themselves
            finding = note.finding
            if finding.terms:
                note.working = self._working(finding)
            elif source := self._note_in_source(finding):
                note.see = self._link(source, finding.value or finding.text)
        self.doubts.sort(key=lambda note: note.finding.verdict != "failed")

    def by_source(self) -> dict[str, list[Exhibit]]:
        """Return the exhibits that stand under no citation, by source and in page order."""
        grouped: dict[str, list[Exhibit]] = defaultdict(list)
        for exhibit in self.exhibits[None]:
            grouped[exhibit.first.source].append(exhibit)
        for exhibits in grouped.values():
            exhibits.sort(key=lambda exhibit: exhibit.first.page or 0)
        return grouped

    def _link(
        self, note: Note, text: str, is_placed: bool = True, *, is_in_answer: bool = False
    ) -> Link:
        name = f"{next(self._ids)}-{self._suffix}"
        link = Link(text, f"figure-{name}" if is_placed else None, f"note-{name}", is_in_answer)
        note.links.append(link)
        return link

    def _note(self, finding: Finding) -> Note:
        """Return a finding's note, and file it in its list if it is new."""
        is_in_source = finding.verdict == "ok" and not finding.terms and not finding.code
        if is_in_source and (note := self._note_in_source(finding)):
            return note
        place = (origin_of(finding), finding.passage, finding.value, finding.code, finding.terms)
        key = (finding.kind, finding.verdict, finding.why, *place)
        if key in self._notes:
            return self._notes[key]

        note = self._notes[key] = Note(finding)
        if finding.verdict != "ok":
            self.doubts.append(note)
            self._unexplained.append(note)
        elif finding.terms:
            self.sums.append(note)
            self._unexplained.append(note)
        elif finding.code:
            self.code[note.origin, finding.code].append(note)
        else:
            self.others.append(note)
        return note

    def _note_in_source(self, finding: Finding) -> Note | None:
        """Return the note beside the exhibit that shows a finding, or None if there is none."""
        if finding.code or not (finding.source or finding.citation in self._sources):
            return None
        value = finding.value or finding.text
        key = (finding.source or finding.citation, finding.page, finding.passage, finding.label)
        if note := self._notes.get((*key, value)):
            return note
        number = finding.citation if finding.citation in self._sources else None
        exhibit = self._exhibit(finding, number)
        if not exhibit:
            return None
        note = self._notes[*key, value] = Note(finding)
        exhibit.notes.append(note)
        return note

    def _exhibit(self, evidence: Evidence, number: int | None) -> Exhibit | None:
        """Return the exhibit that shows some evidence, which is an earlier one if that can."""
        if crop := self._crop_of(evidence):
            crop.shown.append(evidence)
            if crop.address not in self._of_crop:
                self._of_crop[crop.address] = self._new_exhibit(evidence, number, crop)
            return self._of_crop[crop.address]
        if not evidence.passage:
            return None

        # A finding of an early journal names only its citation.
        source = evidence.source or self._sources[number]
        nearby = self._on_page[source, evidence.page]
        for exhibit in nearby if evidence.source else self.exhibits[number]:
            if not isinstance(exhibit.content, Crop) and exhibit.content.take(evidence):
                return exhibit
        content = table_of(evidence) or Passage(evidence.passage, [evidence])
        nearby.append(self._new_exhibit(evidence, number, content))
        return nearby[-1]

    def _new_exhibit(
        self, evidence: Evidence, number: int | None, content: Crop | Table | Passage
    ) -> Exhibit:
        exhibit = Exhibit(f"exhibit-{next(self._ids)}-{self._suffix}", evidence, number, content)
        self.exhibits[number].append(exhibit)
        return exhibit

    def _working(self, finding: Finding) -> list[str | Link]:
        """Return a sum, or the words for a change between two cells, with each term as a link."""
        is_sum = not finding.source and finding.verdict == "ok"
        text = finding.passage if is_sum else finding.why
        pieces: list[str | Link] = []
        unwritten: list[str | Link] = []
        position = 0
        for term in finding.terms:
            link = self._link(self._note(term), term.text)
            if place := find_figure(term.text, text, position):
                pieces += [text[position : place.start()], link]
                position = place.end()
            else:
                unwritten += [" · ", link]
        return ["= " if is_sum else "", *pieces, text[position:], *unwritten]
