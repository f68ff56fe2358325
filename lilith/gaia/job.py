"""One go at one question, in this process."""

import asyncio
import math
from dataclasses import dataclass, replace
from pathlib import Path

from lilith.api import entry
from lilith.api.setup import Question, Setup
from lilith.core.errors import LilithError
from lilith.core.records import Event, Outcome, Progress, Record, Step
from lilith.providers.registry import Models


class StoppedError(LilithError):
    """No further task could succeed."""


@dataclass(frozen=True)
class Job:
    """It has no gold answer, so none can reach a model, a workspace or a worker."""

    question: str
    attachment: Path | None
    journal: Path  # resumed if it exists
    setup: Setup


@dataclass
class Purse:
    """What a batch has spent, counted call by call."""

    cap: float = math.inf
    spent: float = 0.0
    unpriced: str | None = None  # a model whose calls `spent` leaves out

    @property
    def is_empty(self) -> bool:
        return self.spent >= self.cap


async def attempt(job: Job, purse: Purse) -> Outcome:
    """How the run ended. With an empty purse it stops before its next call, and can be resumed."""

    def listen(news: Record | Progress) -> None:
        if isinstance(news, Step | Event) and (charge := news.charge):
            purse.spent += charge.cost_usd or 0.0
            purse.unpriced = charge.model if charge.cost_usd is None else purse.unpriced
        elif isinstance(news, Progress) and news.kind == "model" and purse.is_empty:
            if asyncio.current_task() is not run:  # a vote or a team's member
                run.cancel()
            raise asyncio.CancelledError  # at once: by the next await the request may have left

    setup = replace(job.setup, listeners=[*job.setup.listeners, listen])
    question = Question(job.question, job.attachment, journal=job.journal)
    run = asyncio.create_task(
        entry.resume(job.journal, setup) if job.journal.exists() else entry.start(question, setup)
    )
    try:
        result = await run
    except asyncio.CancelledError:
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise
        return Outcome("interrupted", error="The batch reached its cost cap.")
    return Outcome(result.status, result.answer, result.reply, result.error, result._cause)


def model_name(setup: Setup) -> str:
    return Models(setup.settings, main=setup.model).main().name
