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
from lilith.core.records import Citation, Finding, Outcome, summary
from lilith.report.markdown import Prose, as_target, markdown
from lilith.report.templating import line, render

# MERGED pictures: Images as data addresses, within the room that one report has for them.

MAX_IMAGE_BYTES = 10 << 20  # in one report, all together
# An SVG picture runs no script and loads nothing when it is shown by an img element.
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")


class Pictures:
    def __init__(self) -> None:
        self._room = MAX_IMAGE_BYTES

    def address(self, image: Image) -> str | None:
        if image.media_type not in MEDIA_TYPES or not 0 < len(image.data) <= self._room:
            return None
        self._room -= len(image.data)
        return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"

    def of_file(self, journal: Journal, path: str) -> str | None:
        image = made_picture(journal, path)
        return self.address(image) if image else None


def made_picture(journal: Journal, path: str) -> Image | None:
    """An image that the run made, as the run left it."""
    if (media_type := mimetypes.guess_type(path)[0]) in MEDIA_TYPES:
        with suppress(ToolError, OSError):
            return Image(journal.made.read(path), media_type)
    return None


# MERGED answer: An answer with its charts, sources and audit, as one piece of HTML for any page.

Address = Callable[[str], str | None]
"""Gives the address of a file that the run made, or None."""

# While the Markdown is parsed, a character of this private plane follows each finding.
_FIRST_TAG, _MAX_TAGS = 0xF0000, 0xFFF0
_TAG = re.compile("([\U000f0000-\U000fffff])")


@dataclass(frozen=True)
class Note:
    """An entry below the answer, for all the findings of which the same is said."""

    anchor: str
    findings: list[Finding]

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(finding.text for finding in self.findings))


class AnswerView(Prose):
    """`portable` leaves out the links of figures, which a document for print or mail cannot use."""

    def __init__(
        self,
        journal: Journal,
        picture: Address | None = None,
        file: Address | None = None,
        *,
        portable: bool = False,
    ) -> None:
        self.journal, self.portable = journal, portable
        self.outcome = journal.outcome or Outcome("interrupted")
        self.citations = self.outcome.numbered_citations()
        self.summary = summary(self.outcome.audit)
        self._picture = picture or embedded(journal, Pictures())
        self._file = file
        self._placed: set[str] = set()
        self.body = self._body()
        left = [path for path in self.outcome.files if path not in self._placed]
        # The run's pictures that the answer does not show itself, by path and address.
        self.charts = [(path, address) for path in left if (address := self._picture(path))]

    @property
    def doubts(self) -> list[Note]:
        notes = (note for note in self._notes.values() if note.findings[0].verdict != "ok")
        return sorted(notes, key=lambda note: note.findings[0].verdict != "failed")

    @property
    def shows_a_failure(self) -> bool:
        """Whether the lists below the answer say what an unverified run's error says."""
        failed = any(finding.verdict == "failed" for finding in self.outcome.audit)
        return failed or not all(citation.verified for citation in self.citations)

    def notes_on(self, number: int | None) -> list[Note]:
        """Where traced figures stand, if not in the passage of their source; None for no source."""
        return [
            note
            for note in self._notes.values()
            if (note.findings[0].verdict, note.findings[0].citation) == ("ok", number)
        ]

    def anchor(self, name: str, number: int | None) -> str:
        """Several answers may share a page."""
        return f"{name}-{number}-{self.journal.header.run_id[:6]}"

    def picture(self, path: str) -> str | None:
        self._placed.add(path)
        return self._picture(path) if path in self.outcome.files else None

    def file(self, path: str) -> str | None:
        return self._file(path) if self._file and path in self.outcome.files else None

    def is_live(self, url: str) -> bool:
        return url in self._met_addresses

    @cached_property
    def _met_addresses(self) -> set[str]:
        links = [finding for finding in self.outcome.audit if finding.kind == "link"]
        return {as_target(link.text) for link in links if link.verdict == "ok"}

    def after_link(self, target: str) -> str:
        failed = (f.text for f in self.outcome.audit if f.kind == "link" and f.verdict != "ok")
        return "†" if unquote(target) in map(unquote, failed) else ""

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
        tags = sorted(
            (finding.start + len(finding.text), chr(_FIRST_TAG + at))
            for at, finding in enumerate(self.outcome.audit[:_MAX_TAGS])
            if finding.start is not None and answer.startswith(finding.text, finding.start)
            if finding.kind == "figure"
            or (finding.kind, finding.verdict) == ("quotation", "failed")
        )
        starts = [0, *(end for end, _ in tags)]
        ends = [*tags, (len(answer), "")]
        return "".join(
            answer[start:end] + tag for start, (end, tag) in zip(starts, ends, strict=True)
        )

    def _marked(self, before: str, finding: Finding) -> Markup:
        """Text that ends in a finding. Emphasis may have cut off the finding's first words."""
        own = finding.text if before.endswith(finding.text) else before.rpartition(" ")[2]
        lead = Markup().join(self._with_markers(before.removesuffix(own)))
        dagger = "" if finding.verdict == "ok" else "†"
        if self.portable:
            return lead + own + dagger
        told = line(f"{finding.why} {finding.passage}", 500)
        link = Markup('<a class="finding {}" href="#{}" title="{}">{}</a>')
        return lead + link.format(finding.verdict, self._target(finding), told, own + dagger)

    def _with_markers(self, text: str) -> Iterator[str]:
        known, end = {citation.number or 0 for citation in self.citations}, 0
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
        note = self._notes.get(_said_of(finding))
        return note.anchor if note else self.anchor("source", finding.citation)

    @cached_property
    def _notes(self) -> dict[tuple[object, ...], Note]:
        notes: dict[tuple[object, ...], Note] = {}
        for finding in self.outcome.audit:
            if finding.verdict != "ok" or _needs_a_note(finding, self.citations):
                fresh = Note(self.anchor("note", len(notes) + 1), [])
                notes.setdefault(_said_of(finding), fresh).findings.append(finding)
        return notes


def answer_html(
    journal: Journal, picture: Address | None = None, file: Address | None = None
) -> Markup:
    """It brings its own style, which reaches nothing outside it, and runs no script.

    Pictures are embedded, unless `picture` gives their addresses. With `file`, the answer's links
    to the files that the run made can be followed.
    """
    return Markup(render("fragment.html", answer=AnswerView(journal, picture, file)))


def embedded(journal: Journal, pictures: Pictures) -> Address:
    return lambda path: pictures.of_file(journal, path)


def _said_of(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.verdict, finding.why, finding.citation, finding.passage


def _needs_a_note(finding: Finding, citations: list[Citation]) -> bool:
    if finding.kind not in ("figure", "quotation"):
        return False
    passages = [citation.passage for citation in citations if citation.number == finding.citation]
    return not any(finding.passage in passage for passage in passages)
