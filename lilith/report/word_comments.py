"""Adding a comment to the user's own Word file on each finding that is in doubt.

A finding has its place in the text that the Word reader made, which also holds list numbers,
headers, notes on formatting and more. To learn where that text came from, a copy of the file is
read in which each stretch of text begins with a private character of its own.
"""

import io
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import docx
from docx.document import Document
from docx.oxml.ns import qn

from lilith.core.records import Finding
from lilith.documents.office.blocks import superscript
from lilith.documents.office.docx import read_docx
from lilith.documents.zip_package import Package
from lilith.report.html_tree import fit_for_xml
from lilith.report.templating import line
from lilith.report.word_package import Xml, refusing_bad_word_file, xml

AUTHOR = "Lilith"
CONTEXT_CHARS = 40  # on each side of a finding that has no comment of its own

_VERDICTS = {"failed": "✗ Failed", "untraced": "† Not traced"}
_PRIVATE = (range(0xF0000, 0xFFFFE), range(0x100000, 0x10FFFE))
_TAG = re.compile("[\U000f0000-\U0010fffd]")
# Text that the reader copies as it is. It escapes bars in a cell, and looks for a first bracket.
_STRETCH = re.compile(r"[^\s|\[](?:[^|\n]*[^\s|])?")
# Word allows no comment in a text box.
_TEXTS = ".//w:r/w:t[not(ancestor::w:txbxContent or ancestor::w:ruby)]"


@dataclass(frozen=True)
class _Point:
    """A place between two characters of a Word file."""

    element: Xml  # a `w:t`
    offset: int


@dataclass(frozen=True)
class _Stretch:
    """Some text that stands alike in a Word file and in what the reader made of it."""

    text: str
    point: _Point  # where it starts in the file

    def at(self, offset: int) -> _Point:
        """Return the place at an offset in this text, or its nearer end if that lies outside."""
        return _Point(self.point.element, self.point.offset + min(max(offset, 0), len(self.text)))


def open_document(path: Path) -> Document:
    """Open a Word file, or raise a UsageError if no comments can be added to it."""
    with refusing_bad_word_file(f"Cannot add comments to {path}"):
        data = path.read_bytes()
        Package(data)  # refuses a file that would unpack past the limits
        return docx.Document(io.BytesIO(data))


def with_comments(original: Path, text: str, audit: Sequence[Finding]) -> bytes:
    """Return a Word file with a comment on each doubt. `text` is what was read from that file.

    Doubts outside the body, as in a footnote, share one comment on the first paragraph.
    """
    document = open_document(original)
    places = _Places(document, text)
    comments = []
    unplaced = []
    doubts = (finding for finding in audit if finding.verdict != "ok")
    for finding in sorted(doubts, key=lambda finding: finding.start or 0):
        if ends := places.of(finding):
            comments.append((*ends, _remark(finding)))
        else:
            unplaced.append(_remark(finding) + _context(finding, text))

    if unplaced:
        opening = "These could not be marked where they stand:"
        _comment_on_first_paragraph(document, "\n".join([opening, *unplaced]))
    marks: dict[_Point, list[Xml]] = defaultdict(list)
    # The reader repeats formatted words in a note, so one figure may have been found twice.
    for start, end, remark in dict.fromkeys(comments):
        opening_mark, *closing_marks = _new_comment(document, remark)
        marks[start].append(opening_mark)
        marks[end] += closing_marks
    # From the right, so that a split leaves the remaining offsets true.
    for point in sorted(marks, key=lambda point: -point.offset):
        _insert(point, marks[point])
    return _saved(document)


class _Places:
    """Finds the characters of a Word file's body from which a finding was read."""

    def __init__(self, document: Document, text: str) -> None:

        tagged, by_tag = _tagged_reading(document)
        reading = tagged.translate({ord(tag): found.text[0] for tag, found in by_tag.items()})
        self._reading = reading
        self._starts: list[int] = []
        self._stretches: list[_Stretch] = []
        for tag in _TAG.finditer(tagged):
            stretch = by_tag.get(tag[0])
            if stretch and reading.startswith(stretch.text, tag.start()):
                self._starts.append(tag.start())
                self._stretches.append(stretch)

        # The two texts are matched by line, since `text` may have more, such as a picture's words.
        in_reading = dict(_lines(reading))
        lines = list(_lines(text))
        self._line_starts = [start for _, start in lines]
        self._lines_in_reading = [in_reading.get(key) for key, _ in lines]

    def of(self, finding: Finding) -> tuple[_Point, _Point] | None:
        """Return where a finding starts and ends, or None if the body does not show it."""
        start = self._start_in_reading(finding)
        if start is None:
            return None
        end = start + len(finding.text)
        first = bisect_right(self._starts, start) - 1
        if first < 0 or self._starts[first] + len(self._stretches[first].text) <= start:
            first += 1
        last = bisect_left(self._starts, end) - 1
        if last < first:
            return None
        return (
            self._stretches[first].at(start - self._starts[first]),
            self._stretches[last].at(end - self._starts[last]),
        )

    def _start_in_reading(self, finding: Finding) -> int | None:
        if finding.start is None or not finding.text:
            return None
        number = bisect_right(self._line_starts, finding.start) - 1
        line_start = self._lines_in_reading[number]
        if line_start is None:
            return None
        start = line_start + finding.start - self._line_starts[number]
        return start if self._reading.startswith(finding.text, start) else None


def _tagged_reading(document: Document) -> tuple[str, dict[str, _Stretch]]:
    """Read a document with a tag in place of each stretch's first character.

    Return that text, and the stretch for each tag. The document is left as it was.
    """
    written = {element: element.text or "" for element in document.element.body.xpath(_TEXTS)}
    taken = set(_TAG.findall("".join(written.values())))
    free_tags = (tag for tag in map(chr, chain(*_PRIVATE)) if tag not in taken)
    by_tag = {}
    for element, text in written.items():
        if superscript(text) == text:  # an ordinal's ending, which a tag would hide from the reader
            continue
        characters = list(text)
        for found, tag in zip(_STRETCH.finditer(text), free_tags, strict=False):
            by_tag[tag] = _Stretch(found[0], _Point(element, found.start()))
            characters[found.start()] = tag
        element.text = "".join(characters)
    tagged = _saved(document)
    for element, text in written.items():
        element.text = text
    return read_docx(Package(tagged)).text, by_tag


def _lines(text: str) -> Iterator[tuple[tuple[str, int], int]]:
    """Yield each line with how often it has occurred so far, and where it starts."""
    seen: Counter[str] = Counter()
    start = 0
    for words in text.split("\n"):
        seen[words] += 1
        yield (words, seen[words]), start
        start += len(words) + 1


def _remark(finding: Finding) -> str:
    """Return what a comment says of a finding: its verdict, the reason and the source."""
    remark = f"{_VERDICTS[finding.verdict]}: {line(finding.text, 200)}. {finding.why}".strip()
    if not finding.source:
        return remark
    page = f", page {finding.page}" if finding.page else ""
    return f"{remark} Source: {finding.source}{page}."


def _context(finding: Finding, text: str) -> str:
    """Return the words around a finding, by which a reader can search for it, or ""."""
    if finding.start is None:
        return ""
    end = finding.start + len(finding.text)
    before = text[max(0, finding.start - CONTEXT_CHARS) : finding.start]
    after = text[end : end + CONTEXT_CHARS]
    # Half a number reads as another, so a word that may have been cut is left out.
    if "\n" not in before and len(before) == CONTEXT_CHARS:
        before = before.partition(" ")[2]
    if "\n" not in after and len(after) == CONTEXT_CHARS:
        after = after.rpartition(" ")[0]
    words = before.rpartition("\n")[2] + finding.text + after.partition("\n")[0]
    return f" It stands in: “{line(words, 300)}”"


def _new_comment(document: Document, remark: str) -> list[Xml]:
    """Add a comment, and return its marks for the body: the start, the end and the reference."""
    number = document.comments.add_comment(fit_for_xml(remark), AUTHOR, AUTHOR[0]).comment_id
    return [
        xml("commentRangeStart", id=number),
        xml("commentRangeEnd", id=number),
        xml("r", xml("commentReference", id=number)),
    ]


def _comment_on_first_paragraph(document: Document, remark: str) -> None:
    """Put a comment on the first paragraph that has text, or else on the very first."""
    body = document.element.body
    found = body.xpath(f"({_TEXTS})[1]/ancestor::w:p[1]") or body.xpath("w:p")
    paragraph = found[0] if found else body.add_p()
    start, *closing = _new_comment(document, remark)
    paragraph.insert(len(paragraph.findall(qn("w:pPr"))), start)
    paragraph.extend(closing)


def _insert(point: _Point, marks: list[Xml]) -> None:
    """Put marks at a place. They stand between runs, so its run is split into two of one look."""
    element = point.element
    run = element.getparent()
    settings = run.findall(qn("w:rPr"))
    if point.offset == 0 and run.index(element) == len(settings):
        for mark in marks:
            run.addprevious(mark)
        return

    following = list(element.itersiblings())
    if rest := element.text[point.offset :]:
        following.insert(0, xml("t"))
        _set_text(following[0], rest)
        _set_text(element, element.text[: point.offset])
    if point.offset == 0:
        run.remove(element)
    if following:
        second = run.makeelement(run.tag, run.attrib)
        second.extend([*map(deepcopy, settings), *following])
        run.addnext(second)
    for mark in reversed(marks):
        run.addnext(mark)


def _set_text(element: Xml, text: str) -> None:
    element.text = text
    element.set(qn("xml:space"), "preserve")  # or Word drops the spaces at its ends


def _saved(document: Document) -> bytes:
    written = io.BytesIO()
    document.save(written)
    return written.getvalue()
