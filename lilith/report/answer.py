"""An answer with its charts, sources and audit, as one piece of HTML for any page."""

import base64
import mimetypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote

from markupsafe import Markup, escape

from lilith.audit.source_lines import split_sources
from lilith.audit.statements import markers_in
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.core.messages import Image
from lilith.core.records import Citation, Finding, Outcome, audit_summary
from lilith.report.crops import crop_of
from lilith.report.evidence import EvidenceList
from lilith.report.exhibits import Crop, Evidence, find_figure, table_of
from lilith.report.markdown import Prose, as_target, markdown
from lilith.report.plain_text import recognition_of
from lilith.report.templating import line, render
from lilith.report.unaudited import made_note, typed_note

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
_SIGNS = {"ok": "", "untraced": "†", "failed": "✗"}
_YEAR = re.compile(r"(?:19|20)\d\d")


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


class MarkedText(Prose):
    """What the templates show of an audited text: its HTML body, citations and evidence.

    It needs no journal. No link is live, and no picture is shown but the crops from `image_of`.
    `pictures` is the allowance for crops, which the answers of one report may share.
    `suffix` ends each element id, since several texts may share a page.
    With `portable`, the HTML has only plain elements, from which Word and Markdown are written.
    With `is_short`, the marks go on the reasoning that led to a short answer.
    """

    is_answer = False  # and not somebody else's text
    charts: Sequence[tuple[str, str]] = ()
    typed_note = ""

    def __init__(
        self,
        outcome: Outcome,
        suffix: str,
        *,
        portable: bool = False,
        is_short: bool = False,
        image_of: Callable[[Evidence], Image | None] = lambda evidence: None,
        page: PageOf | None = None,
        pictures: Pictures | None = None,
    ) -> None:
        self._image_of = image_of
        self._page = page
        self._pictures = pictures or Pictures()
        self._crops: dict[bytes, Crop | None] = {}
        self.portable = portable
        self.outcome = outcome
        self.citations = outcome.numbered_citations()
        self.summary = audit_summary(outcome.audit)
        self._suffix = suffix
        self._failed_sources = {c.number for c in self.citations if c.verdict == "failed"}

        text = _TAG.sub("\ufffd", _reasoning(outcome) if is_short else outcome.answer)
        ends = _ends(text, outcome.audit, search=is_short)
        ends = {index: end for index, end in ends.items() if self._is_marked(outcome.audit[index])}
        self.evidence = EvidenceList(self.citations, suffix, self._crop)
        self._links = {
            index: self.evidence.add(finding, is_placed=index in ends)
            for index, finding in enumerate(outcome.audit)
            if _needs_a_note(finding)
        }
        self.evidence.finish()
        prose = markdown(_tagged(text, ends), self)
        self.body = escape(outcome.answer) if is_short else prose
        self.reasoning = prose if is_short else Markup()

    @property
    def verdicts(self) -> set[str]:
        """Return the verdicts that occur among the findings and the citations."""
        judged: list[Evidence] = [*self.outcome.audit, *self.citations]
        return {evidence.verdict for evidence in judged}

    @property
    def shows_a_failure(self) -> bool:
        """Return whether a citation or a finding is listed as failed.

        If so, an unverified run's error need not be shown as well.
        """
        return "failed" in self.verdicts

    def recognition(self, citation: Citation) -> str:
        return recognition_of(citation)

    def anchor(self, name: str, number: int | None) -> str:
        """Return an element id that no other text on the page has."""
        return f"{name}-{number}-{self._suffix}"

    def after_link(self, target: str) -> str:
        for finding in self.outcome.audit:
            is_doubtful_link = finding.kind == "link" and finding.verdict != "ok"
            if is_doubtful_link and unquote(finding.text) == unquote(target):
                return _SIGNS[finding.verdict]
        return ""

    def bare(self, text: str) -> str:
        return _TAG.sub("", text)

    def text(self, text: str, in_link: bool) -> Markup:
        *pieces, rest = _TAG.split(text)
        html: list[str] = []
        for before, tag in zip(pieces[::2], pieces[1::2], strict=True):
            index = ord(tag) - _FIRST_TAG
            finding = self.outcome.audit[index]
            # Emphasis may have split off the finding's first words. Then its last word is marked.
            own = finding.text if before.endswith(finding.text) else before.rpartition(" ")[2]
            lead = before.removesuffix(own)
            if in_link:
                html += [lead, self._marked_in_link(finding, own)]
            else:
                html += [*self._with_markers(lead), self._step(index, own + _sign(finding))]
        return Markup().join([*html, *([rest] if in_link else self._with_markers(rest))])

    def after(self, text: str, is_marked: bool) -> Markup:
        html = Markup()
        for tag in _TAG.findall(text):
            index = ord(tag) - _FIRST_TAG
            finding = self.outcome.audit[index]
            if is_marked or finding.verdict == "ok":
                html += self._step(index, "↓")
            else:
                html += Markup(" ({})").format(self._step(index, finding.text + _sign(finding)))
        return html

    def _marked_in_link(self, finding: Finding, words: str) -> str:
        """Mark a finding inside a link, where it cannot be a link itself."""
        if finding.verdict == "ok" or self.portable:
            return words + _sign(finding)
        marked = Markup('<span class="finding {} {}">{}</span>')
        return marked.format(finding.kind, finding.verdict, words + _sign(finding))

    def _step(self, index: int, words: str) -> Markup:
        """Return the link from a finding in the answer to its note."""
        finding = self.outcome.audit[index]
        link = self._links[index]
        if self.portable:
            return Markup('<a id="{}" href="#{}">{}</a>').format(link.start, link.end, words)
        told = line(f"{finding.why} {finding.label or finding.passage}", 500)
        html = Markup('<a class="finding {} {}" id="{}" href="#{}" title="{}">{}</a>')
        return html.format(finding.kind, finding.verdict, link.start, link.end, told, words)

    def _is_marked(self, finding: Finding) -> bool:
        """Return whether a finding is marked in the text. A link is, by `after_link`."""
        if finding.kind == "figure":
            return _needs_a_note(finding)
        return finding.kind != "link" and finding.verdict != "ok"

    def _crop(self, evidence: Evidence) -> Crop | None:
        """Return the crop that shows some evidence, or None. Each picture is embedded once."""
        image = self._image_of(evidence)
        if not image:
            return None
        if image.data not in self._crops:
            address = self._pictures.address(image)
            whole_page = self._page(evidence) if self._page else None
            self._crops[image.data] = Crop(address, whole_page) if address else None
        return self._crops[image.data]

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
        if number in self._failed_sources:
            link = Markup('<a class="marker failed" href="#{}">{}✗</a>')
        else:
            link = Markup('<a class="marker" href="#{}">{}</a>')
        return link.format(self.anchor("source", number), text)


class AnswerView(MarkedText):
    """A run's answer as marked text, with the run's charts, crops, files and traced links."""

    is_answer = True

    def __init__(
        self,
        journal: Journal,
        picture: AddressOf | None = None,
        file: AddressOf | None = None,
        page: PageOf | None = None,
        *,
        portable: bool = False,
        pictures: Pictures | None = None,
    ) -> None:
        self.journal = journal
        pictures = pictures or Pictures()
        self._picture = picture or embedded(journal, pictures)
        self._file = file
        self._placed: set[str] = set()
        super().__init__(
            journal.outcome or Outcome("interrupted"),
            journal.header.run_id[:6],
            portable=portable,
            is_short=bool(journal.header.options.get("short_answer")),
            image_of=lambda evidence: crop_of(journal, evidence),
            page=page,
            pictures=pictures,
        )

        self.typed_note = typed_note(journal) if self.outcome.answer else ""
        self.made_note = made_note(self.outcome.files)

        # The run's pictures that the answer does not show itself, by path and address.
        self.charts: list[tuple[str, str]] = []
        for path in self.outcome.files:
            if path in self._placed:
                continue
            if address := self._picture(path):
                self.charts.append((path, address))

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

    def _is_marked(self, finding: Finding) -> bool:
        """Return whether a finding is a figure that needs a note, or a failed quotation."""
        if finding.kind == "figure":
            return _needs_a_note(finding)
        return finding.kind == "quotation" and finding.verdict == "failed"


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


def _reasoning(outcome: Outcome) -> str:
    """Return the text that was audited for a short answer, or "" if it is only that answer."""
    text = split_sources(outcome.reply)[0]
    last_line = rf"^[*_ ]*FINAL ANSWER\W*{re.escape(outcome.answer)}\W*\Z"
    text = re.sub(last_line, "", text, flags=re.MULTILINE).strip()
    return "" if text == outcome.answer else text


def _ends(text: str, findings: Sequence[Finding], *, search: bool) -> dict[int, int]:
    """Return where each finding ends in the text, by the finding's index.

    A short answer's findings have no place. With `search`, they are looked for in their order.
    """
    if search:
        text = re.sub(r"\[[\d, ]+\]", lambda marker: " " * len(marker[0]), text)
    ends = {}
    position: dict[str, int] = defaultdict(int)
    for index, finding in enumerate(findings[:_MAX_TAGS]):
        start = finding.start
        if search:
            place = find_figure(finding.text, text, position[finding.kind])
            start = place.start() if place else None
        if start is None or not text.startswith(finding.text, start):
            continue
        position[finding.kind] = start + len(finding.text)
        ends[index] = position[finding.kind]
    return ends


def _tagged(text: str, ends: dict[int, int]) -> str:
    """Put a private character, which encodes its index, after each finding to be marked."""
    pieces = []
    start = 0
    for index, end in sorted(ends.items(), key=lambda item: item[1]):
        pieces += [text[start:end], chr(_FIRST_TAG + index)]
        start = end
    return "".join(pieces) + text[start:]


def _sign(finding: Finding) -> str:
    return _SIGNS[finding.verdict]


def _needs_a_note(finding: Finding) -> bool:
    """Return whether a finding is a doubt, or a quotation or figure that is not a mere year."""
    if finding.verdict != "ok":
        return True
    return finding.kind in ("figure", "quotation") and not _is_mere_year(finding)


def _is_mere_year(finding: Finding) -> bool:
    """Return whether a figure looks like a year, and is neither a result nor a cell's value."""
    if not _YEAR.fullmatch(finding.text) or finding.terms or finding.code:
        return False
    return not table_of(finding) or finding.text in (finding.label or finding.text)
