"""The lines of a journal. docs/formats.md describes them; a change here needs a new FORMAT.

A field that is None is not written, so each field that can be None has that as its default.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from lilith.core.errors import Cause
from lilith.core.messages import ToolCall
from lilith.core.model import ToolSpec
from lilith.core.usage import Charge

Grade = Literal["ok", "untraced", "failed"]
Kind = Literal["figure", "quotation", "link", "marker", "claim"]
Fault = Literal["unread", "missing", "slight", "scattered", "changed", "seen"]

FORMAT = 3
FINISHED = ("answered", "unverified", "limit")


@dataclass(frozen=True)
class Citation:
    """A quote, whether it stands in its source as the run read it, and where."""

    source: str
    quote: str
    verified: bool
    passage: str = ""  # the whole sentences or rows around a verified quote
    number: int | None = None  # by which the answer refers to it
    page: int | None = None  # the first is 1
    place: str = ""  # such as `page 3`, `sheet "Sales", cells B4:D4` or `at 12:05`
    link: str = ""  # opens a web source at the quote
    read_on: str = ""  # the day when a web source was read
    fault: Fault | None = None
    why: str = ""  # the fault in words
    recognised_by: str = ""  # "OCR" or "speech", where a machine made the text and may have erred

    @property
    def verdict(self) -> Literal["ok", "untraced", "failed"]:
        """Return how the citation stands. What was seen in a picture has no tick, and no cross."""
        if self.verified:
            return "ok"
        return "untraced" if self.fault == "seen" else "failed"


@dataclass(frozen=True)
class Finding:
    """What the audit made of one figure, quotation, link, marker or claim."""

    kind: Kind
    text: str
    verdict: Grade
    why: str = ""
    start: int | None = None  # where `text` stands in the answer
    citation: int | None = None  # the number of the source in which it was found
    passage: str = ""  # the sentence, row or line of output in which it was found
    source: str = ""  # the file or address that gives the figure, or that contradicts it
    page: int | None = None  # of that source; the first is 1
    label: str = ""  # what the source calls the value, such as "Net income · 2023"
    code: str = ""  # the cell that printed the figure
    files: tuple[str, ...] = ()  # which that cell read
    value: str = ""  # the figure as the source writes it, which `passage` holds
    terms: tuple["Finding", ...] = ()  # the figures that it was worked out from, with no `start`


@dataclass(frozen=True)
class Mark:
    """A highlighted box on a page. Its edges are fractions of the page's width and height."""

    kind: Literal["quote", "value", "contradiction"]
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, kw_only=True)
class Crop:
    """A kept picture of the part of a page that shows some evidence, and where it was cut from."""

    evidence: tuple[str, ...]  # the `evidence_key` of each citation and finding that it marks
    blob: str  # a PNG or a JPEG
    file: str  # by its path in the workspace, or its web address
    member: str = ""  # the document's path inside that file, if it is an archive
    digest: str  # the file's SHA-256
    page: int
    turn: float = 0  # the degrees by which the page was turned anticlockwise
    marks: tuple[Mark, ...]


def evidence_key(evidence: Citation | Finding) -> str:
    """Return the name by which a crop knows a citation or a finding. Journals store it."""
    parts: list[object] = [evidence.source, evidence.page, evidence.passage]
    if isinstance(evidence, Citation):
        parts.append(evidence.quote)
    else:
        parts += [evidence.value, evidence.label, evidence.verdict == "failed"]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def audit_summary(findings: Sequence[Finding]) -> str:
    """Sum up an audit in one line, such as "9 figures traced, 1 not". No findings give no text."""
    passed = Counter(finding.kind for finding in findings if finding.verdict == "ok")
    others = Counter(finding.kind for finding in findings if finding.verdict != "ok")
    outcomes: dict[Kind, str] = {
        "figure": "traced",
        "quotation": "found",
        "link": "traced",
        "claim": "supported",
    }
    parts = []
    for kind, outcome in outcomes.items():
        if passed[kind]:
            rest = f", {others[kind]} not" if others[kind] else ""
            parts.append(f"{_counted(passed[kind], kind)} {outcome}{rest}")
        elif others[kind]:
            parts.append(f"{_counted(others[kind], kind)} not {outcome}")
    if others["marker"]:
        parts.append(f"{_counted(others['marker'], 'marker')} with no source")
    return "; ".join(parts)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


Status = Literal[
    "answered",
    "unverified",
    "failed",
    "limit",
    "awaiting_approval",
    "interrupted",
    "running",  # no journal ends so: it is said of one that a process is still writing
]
EventKind = Literal[
    "begin",
    "retry",
    "billed",
    "halt",
    "warning",
    "injection",
    "resume",
    "waiting",
    "steer",
    "extend",
    "web",
]


@dataclass(frozen=True, kw_only=True)
class Header:
    """A journal's first line: the question, and all that is needed to resume or replay the run."""

    type: Literal["header"] = "header"
    format: int = FORMAT
    run_id: str
    time: float
    date: str  # the day that the model is told it is
    question: str
    files: tuple[str, ...] = ()  # attachments, by their paths in the workspace
    piped: str | None = None  # the attachment that holds standard input
    public_files: bool = False  # the attachments are published, and so are no private text
    options: dict[str, Any]
    system: str
    tools: tuple[ToolSpec, ...]
    workspace: str = "workspace"  # relative to the journal's folder
    parent: str | None = None  # the journal that this run continues, relative likewise
    thread: str | None = None
    given: tuple[str, ...] = ()  # the arguments that held code, which a resume needs again
    context_window: int | None = None  # the model's, by which results were sized
    sees_images: bool = False


@dataclass(frozen=True, kw_only=True)
class Step:
    """The recorded result of an action that could differ next time, such as a model call."""

    type: Literal["step"] = "step"
    key: str  # its place in the run, such as vote.2/turn.3/tool.1
    kind: str
    digest: str  # of what was asked
    started: float
    time: float
    charge: Charge | None = None
    value: Any


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened on the way to a step's outcome."""

    type: Literal["event"] = "event"
    key: str
    kind: EventKind
    time: float
    text: str = ""
    cause: Cause | None = None
    charge: Charge | None = None
    call: ToolCall | None = None  # the one that is `waiting` for approval
    limits: dict[str, Any] | None = None  # the options that `extend` raised
    withdrawn: tuple[str, ...] | None = None  # the steps that the old limits had caused


@dataclass(frozen=True)
class Outcome:
    """How a run or one of its agents ended, with its answer and the evidence for it."""

    status: Status
    answer: str = ""
    reply: str = ""  # the model's last words, from which the answer was taken
    error: str | None = None
    cause: Cause | None = None
    citations: tuple[Citation, ...] = ()
    audit: tuple[Finding, ...] = ()
    agent: str = ""  # the place of the agent that gave the answer
    files: tuple[str, ...] = ()  # what the run made, by their paths in the workspace

    def numbered_citations(self) -> list[Citation]:
        """Return the citations, numbering by position any that the answer gave no number."""
        return [replace(c, number=c.number or n) for n, c in enumerate(self.citations, 1)]


@dataclass(frozen=True, kw_only=True)
class End:
    """How the run stood when it stopped. A resumed run appends more lines, and another of these."""

    type: Literal["end"] = "end"
    time: float
    outcome: Outcome


Record = Annotated[Header | Step | Event | End, Field(discriminator="type")]


@dataclass(frozen=True)
class Progress:
    """For display only, never journalled: a model call or tool starts, text arrives, a status."""

    key: str
    kind: Literal["model", "text", "tool", "status"]
    text: str = ""
    call: ToolCall | None = field(default=None, kw_only=True)


Listener = Callable[[Record | Progress], None]
