"""The job that a solver is given, the plain solver, and asking a model for a second opinion."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import anyio
from pydantic import TypeAdapter

from lilith.cells.columns import Column, parse_column
from lilith.core.approval import Approver
from lilith.core.budget import Role
from lilith.core.errors import HaltError
from lilith.core.journal import Journal
from lilith.core.loop import Loop
from lilith.core.messages import Message
from lilith.core.model import Model
from lilith.core.model_calls import consult
from lilith.core.records import Outcome
from lilith.core.scope import Scope
from lilith.core.tool_dispatch import ToolStep
from lilith.core.workspace import Workspace
from lilith.settings import Options

if TYPE_CHECKING:
    from lilith.short_answers.shape import Shape

PERMANENT_CAUSES = ("refused", "overflow")  # after any other halt, a resume may well succeed


class Spawn(Protocol):
    """Makes a further loop, with an empty history and a kernel and a browser of its own."""

    def __call__(
        self, scope: Scope, workspace: Workspace, role: Role, model_name: str | None = None
    ) -> AbstractAsyncContextManager[Loop]: ...


@dataclass(frozen=True)
class Job:
    """One question, with the loop that works on it and all else that a strategy may need."""

    question: str
    loop: Loop  # it has been given the question
    options: Options
    spawn: Spawn
    cheap_model: Callable[[], Model]
    strong_model: Callable[[], Model]
    file_text: Callable[[Workspace, str], Awaitable[str]]
    fetched: Callable[[str], bytes]  # what a web address gave, or nothing if that is not held
    earlier: Sequence[Journal] = ()  # the runs that this one continues
    openings: Mapping[str, ToolStep] = field(default_factory=dict)  # of the attachments, by path
    approver: Approver | None = None
    output: TypeAdapter[Any] | None = None
    pitfalls: str = ""  # from memory, for the planner
    expected_shape: "Shape | None" = None

    @property
    def columns(self) -> list[Column]:
        """Return the columns that it asks for, if it is a row of a table."""
        return [parse_column(text) for text in self.options.columns]


Solver = Callable[[Job], Awaitable[Outcome]]


async def react(job: Job) -> Outcome:
    """Run the loop until it answers. This is the default strategy."""
    return await job.loop.run()


class NoOpinionError(Exception):
    """Raised when a reviewing model was not asked, or did not reply in time.

    The message completes a sentence that starts with the reviewer's name: "The critic ...".
    """


async def second_opinion(scope: Scope, job: Job, model: Model, system: str, brief: Message) -> str:
    """Ask a model to review an answer, and return its reply, which is empty if it refused.

    Raises a NoOpinionError if the run's budget or time does not allow it.
    """
    if limit := job.loop.budget.shared_spent(scope):
        raise NoOpinionError(f"was not asked, as the run had reached {limit}")
    try:
        with anyio.move_on_after(job.loop.budget.seconds_left(scope)):
            return await consult(scope, model, system, brief)
    except HaltError as halt:
        if halt.cause not in PERMANENT_CAUSES:
            raise  # an outage is no verdict: a resume asks again
        return ""
    raise NoOpinionError("gave no verdict within the run's time cap")
