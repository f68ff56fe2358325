"""The lines of a journal. docs/formats.md describes them; a change here needs a new FORMAT.

A field that is None is not written, so each field that can be None has that as its default.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from lilith.core.errors import Cause
from lilith.core.evidence import Citation, Finding
from lilith.core.messages import ToolCall
from lilith.core.model import ToolSpec
from lilith.core.usage import Charge

FORMAT = 3

Status = Literal[
    "answered",
    "unverified",
    "failed",
    "limit",
    "awaiting_approval",
    "interrupted",
    "running",  # no journal ends so: it is said of one that a process is still writing
]
FINISHED = ("answered", "unverified", "limit")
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
    """A finished act whose outcome could differ next time."""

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
        """One that the answer gave no number gets that of its place."""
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
