"""Running one question in this process, within what the batch may still spend."""

import asyncio
import math
import secrets
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from lilith.core.budget import CallEstimate, Reserve, prompt_tokens
from lilith.core.errors import LilithError
from lilith.core.model import Model, Reply, Request
from lilith.core.model_calls import Send, gated
from lilith.core.records import Event, Outcome, Progress, Record, Step
from lilith.core.usage import Usage
from lilith.providers import prices
from lilith.providers.registry import Models
from lilith.run.configuration import with_implied_options
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import Settings

LONG_REPLY_TOKENS = 4_000
LONGEST_REPLY_TOKENS = 32_000  # where the user has set no limit


class StoppedError(LilithError):
    """Raised to stop a batch in which no further task could succeed."""


@dataclass
class Spending:
    """Counts what a batch has spent, and holds back calls that might pass its cost cap."""

    cap: float = math.inf
    usd: float = 0.0
    unpriced: str | None = None  # a model whose calls `usd` leaves out
    _reserve: Reserve = field(default_factory=Reserve, init=False)
    _queue: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @property
    def has_cap(self) -> bool:
        return self.cap < math.inf

    @property
    def is_capped(self) -> bool:
        """Return whether the cap has been spent."""
        return self.usd >= self.cap

    async def admit(self, key: str, call: CallEstimate) -> bool:
        """Set aside what a call may cost and return True, or return False if the cap is spent.

        Calls wait in turn while those under way might spend the cap, so only the last can pass it.
        """
        async with self._queue:
            while not self.is_capped:
                if not self._reserve.might_spend(self.cap - self.usd):
                    self._reserve.hold(key, call)
                    return True
                await self._reserve.next_release()
            return False

    def release(self, key: str, paid_usd: float | None = None) -> None:
        """Free what was set aside for a call. Its cost must be in `usd` before the next await."""
        self._reserve.release(key, paid_usd)


async def attempt(run: Run, question: Question, spending: Spending) -> Outcome:
    """Start a question's run, or resume it if its journal exists, and return its outcome.

    At the batch's cost cap, the run stops before its next call.
    Neither `run` nor `question` has the gold answer, so that reaches no model, file or worker.
    """

    def listen(news: Record | Progress) -> None:
        if not isinstance(news, Step | Event) or not news.charge:
            return
        if news.charge.cost_usd is None:
            spending.unpriced = news.charge.model
        else:
            spending.usd += news.charge.cost_usd

    async def within_cap(model: Model, request: Request, send: Send) -> Reply:
        key = secrets.token_hex(8)
        paid_usd = None
        try:
            if not await spending.admit(key, _priced(model, request, run.settings)):
                if asyncio.current_task() is not running:  # a vote or a team's member
                    running.cancel()
                raise asyncio.CancelledError
            reply = await send()
            paid_usd = reply.cost_usd or 0.0
            return reply
        finally:
            spending.release(key, paid_usd)

    run = replace(run, listeners=[*run.listeners, listen])
    journal = question.journal
    assert journal, "a batch says where each journal goes"
    with gated(journal, within_cap) if spending.has_cap else nullcontext():
        work = run.resume(journal) if journal.exists() else run.start(question)
        running = asyncio.create_task(work)
    try:
        result = await running
    except asyncio.CancelledError:
        caller = asyncio.current_task()
        if caller and caller.cancelling():
            raise
        return Outcome("interrupted", error="The batch reached its cost cap.")
    return Outcome(result.status, result.answer, result.reply, result.error, result._cause)


def _priced(model: Model, request: Request, settings: Settings) -> CallEstimate:
    """Return the call with its list prices, as if none of its prompt were cached."""
    prompt = prompt_tokens(request)
    longest = settings.options.max_tokens or LONGEST_REPLY_TOKENS

    def cost(reply_tokens: int) -> float | None:
        usage = Usage(input_tokens=prompt, output_tokens=reply_tokens)
        return prices.cost_of(model.name, usage, settings)

    likely = cost(min(LONG_REPLY_TOKENS, longest))
    most = cost(longest)
    if likely is None or most is None:
        return CallEstimate(model.name, prompt)
    return CallEstimate(model.name, prompt, likely, most)


def model_name(run: Run) -> str:
    """Return the name of the model that the run will use.

    Raises a UsageError for a missing key, and for options that cannot go together.
    """
    settings = with_implied_options(run.settings, run.agent)
    if isinstance(run.agent.model, Model):
        return run.agent.model.name
    return Models(settings).main().name
