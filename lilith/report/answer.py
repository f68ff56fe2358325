"""An answer with its charts, sources and audit, as one piece of HTML for any page."""

import base64
import mimetypes
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from markupsafe import Markup, escape

from lilith.audit.statements import markers_in
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.core.messages import Image
from lilith.core.records import Citation, Finding, Outcome, audit_summary
from lilith.report.markdown import Prose, as_target, markdown
from lilith.report.plain_text import origin_of, recognition_of
from lilith.report.templating import line, render

MAX_IMAGE_BYTES = 10 << 20  # in one report, all together
# An SVG picture runs no script and loads nothing when it is shown by an img element.
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")

AddressOf = Callable[[str], str | None]
"""Gives the address of a file that the run made, or None."""

PageOf = Callable[[Citation | Finding], str | None]
"""Gives the address of the whole page on which a quote or a figure stands, or None."""

# While the Markdown is parsed, a character of this private plane follows each finding.
_FIRST_TAG = 0xF0000
_MAX_TAGS = 0xFFF0
_TAG = re.compile("([\U000f0000-\U000fffff])")


class Pictures:
    """Turns images into data URLs, until a report's allowance of bytes is used up."""

    def __init__(self) -> None:
        self._room = MAX_IMAGE_BYTES

    def address(self, image: Image) -> str | None:
        """Return an image's data URL, or None if its type is unknown or it does not fit."""
        if image.media_type not in MEDIA_TYPES or not 0 < len(image.data) <= self._room:
            return None
        self._room -= len(image.data)
        return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"

    def of_file(self, journal: Journal, path: str) -> str | None:
        """Return the data URL of an image that the run made, or None."""
        image = made_picture(journal, path)
        return self.address(image) if image else None


def made_picture(journal: Journal, path: str) -> Image | None:
    """Read an image that the run made, as the run left it, or return None."""
    media_type = mimetypes.guess_type(path)[0]
    if media_type in MEDIA_TYPES:
        with suppress(ToolError, OSError):
            return Image(journal.made.read(path), media_type)
    return None


@dataclass(frozen=True)
class AuditNote:
    """An entry below the answer, shared by findings with the same verdict, reason and passage."""

    anchor: str
    findings: list[Finding]

    @property
    def texts(self) -> list[str]:
        """Return the findings' texts, each once."""
        return list(dict.fromkeys(finding.text for finding in self.findings))

    @property
    def origin(self) -> str:
        return origin_of(self.findings[0])


class AnswerView(Prose):
    """What the templates show of an answer: its HTML body, charts, citations and audit notes.

    With `portable`, figures are not links, since a document for print or mail cannot use them.
    """

    def __init__(
        self,
        journal: Journal,
        picture: AddressOf | None = None,
        file: AddressOf | None = None,
        page: PageOf | None = None,
        *,
        portable: bool = False,
    ) -> None:
        self._page = page
        self.journal = journal
        self.portable = portable
        self.outcome = journal.outcome or Outcome("interrupted")
        self.citations = self.outcome.numbered_citations()
        self.summary = audit_summary(self.outcome.audit)
        self._picture = picture or embedded(journal, Pictures())
        self._file = file
        self._placed: set[str] = set()
        self.body = self._body()

        # The run's pictures that the answer does not show itself, by path and address.
        self.charts: list[tuple[str, str]] = []
        for path in self.outcome.files:
            if path in self._placed:
                continue
            if address := self._picture(path):
                self.charts.append((path, address))

    @property
    def doubts(self) -> list[AuditNote]:
        """Return the notes on failed and untraced findings, the failed ones first."""
        notes = (note for note in self._notes.values() if note.findings[0].verdict != "ok")
        return sorted(notes, key=lambda note: note.findings[0].verdict != "failed")

    @property
    def shows_a_failure(self) -> bool:
        """Return whether a citation or a finding is listed as failed.

        If so, an unverified run's error need not be shown as well.
        """
        failed = any(finding.verdict == "failed" for finding in self.outcome.audit)
        return failed or any(citation.verdict == "failed" for citation in self.citations)

    def notes_on(self, number: int | None) -> list[AuditNote]:
        """Return the notes on traced figures that have a label, code or a passage of their own.

        `number` is the source's number, or None for figures with no cited source.
        """
        return [
            note
            for note in self._notes.values()
            if (note.findings[0].verdict, note.findings[0].citation) == ("ok", number)
        ]

    def recognition(self, citation: Citation) -> str:
        return recognition_of(citation)

    def new_passage(self, note: AuditNote) -> str:
        """Return a note's passage, or "" if its citation shows that already."""
        finding = note.findings[0]
        return "" if _is_in_citation(finding, self.citations) else finding.passage

    def new_code(self, note: AuditNote) -> str:
        """Return the code behind a note, or "" if an earlier note of its list shows it."""
        finding = note.findings[0]
        for other in self.notes_on(finding.citation):
            if other.findings[0].code == finding.code:
                return finding.code if other is note else ""
        return ""

    def anchor(self, name: str, number: int | None) -> str:
        """Return an element id that holds the run's id, since answers may share a page."""
        return f"{name}-{number}-{self.journal.header.run_id[:6]}"

    def picture(self, path: str) -> str | None:
        self._placed.add(path)
        if path in self.outcome.files:
            return self._picture(path)
        return None

    def file(self, path: str) -> str | None:
        if self._file and path in self.outcome.files:
            return self._file(path)
        return None

    def is_live(self, url: str) -> bool:
        return url in self._traced_addresses

    @cached_property
    def _traced_addresses(self) -> set[str]:
        return {
            as_target(finding.text)
            for finding in self.outcome.audit
            if finding.kind == "link" and finding.verdict == "ok"
        }

    def after_link(self, target: str) -> str:
        for finding in self.outcome.audit:
            is_doubtful_link = finding.kind == "link" and finding.verdict != "ok"
            if is_doubtful_link and unquote(finding.text) == unquote(target):
                return "†"
        return ""

    def bare(self, text: str) -> str:
        return _TAG.sub("", text)

    def text(self, text: str, in_link: bool) -> Markup:
        if in_link:
            return escape(self.bare(text))
        *pieces, rest = _TAG.split(text)
        marked = (
            self._marked(before, self.outcome.audit[ord(tag) - _FIRST_TAG])
            for before, tag in zip(pieces[::2], pieces[1::2], strict=True)
        )
        return Markup().join([*marked, *self._with_markers(rest)])

    def _body(self) -> Markup:
        if self.journal.header.options.get("short_answer"):
            return escape(self.outcome.answer)
        return markdown(self._tagged(_TAG.sub("\ufffd", self.outcome.answer)), self)

    def _tagged(self, answer: str) -> str:
        """Put a private character, which encodes its index, after each finding to be marked."""
        tags = []
        for index, finding in enumerate(self.outcome.audit[:_MAX_TAGS]):
            if finding.start is None or not answer.startswith(finding.text, finding.start):
                continue
            is_failed_quotation = finding.kind == "quotation" and finding.verdict == "failed"
            if finding.kind == "figure" or is_failed_quotation:
                tags.append((finding.start + len(finding.text), chr(_FIRST_TAG + index)))
        pieces = []
        start = 0
        for end, tag in sorted(tags):
            pieces += [answer[start:end], tag]
            start = end
        return "".join(pieces) + answer[start:]

    def _marked(self, before: str, finding: Finding) -> Markup:
        """Render text that ends in a finding, with the finding linked to its note.

        Emphasis may have split off the finding's first words. Then only its last word is linked.
        """
        own = finding.text if before.endswith(finding.text) else before.rpartition(" ")[2]
        lead = Markup().join(self._with_markers(before.removesuffix(own)))
        dagger = "" if finding.verdict == "ok" else "†"
        if self.portable:
            return lead + own + dagger
        told = line(f"{finding.why} {finding.label} {finding.passage}", 500)
        link = Markup('<a class="finding {}" href="#{}" title="{}">{}</a>')
        return lead + link.format(finding.verdict, self._target(finding), told, own + dagger)

    def _with_markers(self, text: str) -> Iterator[str]:
        """Yield the text in pieces, with each marker such as [1] linked to its source."""
        known = {citation.number or 0 for citation in self.citations}
        end = 0
        for marker in markers_in(text, known):
            yield text[end : marker.start]
            end = marker.end
            written = text[marker.start : end]
            if not known.issuperset(marker.numbers):
                yield written
            elif re.search("[a-z]", written.partition("†")[0]):  # it names a page as well
                yield self._marker(marker.numbers[0], written)
            else:
                yield from (self._marker(number, f"[{number}]") for number in marker.numbers)
        yield text[end:]

    def _marker(self, number: int, text: str) -> Markup:
        link = Markup('<a class="marker" href="#{}">{}</a>')
        return link.format(self.anchor("source", number), text)

    def _target(self, finding: Finding) -> str:
        """Return the anchor that a finding links to: its note, or else its source."""
        note = self._notes.get(_note_key(finding))
        if note:
            return note.anchor
        return self.anchor("source", finding.citation)

    @cached_property
    def _notes(self) -> dict[tuple[object, ...], AuditNote]:
        """Group the findings that need a note by what the note would say."""
        notes: dict[tuple[object, ...], AuditNote] = {}
        for finding in self.outcome.audit:
            if finding.verdict != "ok" or _needs_a_note(finding, self.citations):
                fresh = AuditNote(self.anchor("note", len(notes) + 1), [])
                notes.setdefault(_note_key(finding), fresh).findings.append(finding)
        return notes


def answer_html(
    journal: Journal,
    picture: AddressOf | None = None,
    file: AddressOf | None = None,
    page: PageOf | None = None,
) -> Markup:
    """Return a run's answer as an HTML fragment, with its own scoped style and no script.

    Pictures are embedded, unless `picture` gives their addresses. With `file`, the answer's links
    to the files that the run made can be followed. With `page`, a crop opens its whole page.
    """
    return Markup(render("fragment.html", answer=AnswerView(journal, picture, file, page)))


def embedded(journal: Journal, pictures: Pictures) -> AddressOf:
    """Return a function that gives the data URL of an image that the run made."""
    return lambda path: pictures.of_file(journal, path)


def _note_key(finding: Finding) -> tuple[object, ...]:
    """Return the fields in which findings must agree to share a note."""
    place = finding.citation, finding.passage, origin_of(finding), finding.code
    return finding.kind, finding.verdict, finding.why, *place


def _needs_a_note(finding: Finding, citations: list[Citation]) -> bool:
    """Return whether a figure or quotation has more to show than its citation's passages."""
    if finding.kind not in ("figure", "quotation"):
        return False
    return bool(finding.label or finding.code) or not _is_in_citation(finding, citations)


def _is_in_citation(finding: Finding, citations: list[Citation]) -> bool:
    """Return whether a finding's passage is part of a passage of its citation."""
    passages = [citation.passage for citation in citations if citation.number == finding.citation]
    return any(finding.passage in passage for passage in passages)
