"""Calling a model as a step, so that no call misses the journal or the ledger."""

import re
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from lilith.core.errors import ModelError
from lilith.core.messages import Message, Text, Thinking
from lilith.core.model import Model, Reply, Request, WebPage
from lilith.core.records import Progress
from lilith.core.scope import Scope
from lilith.core.usage import Charge

SEARCHER = (
    "Search the web once for the user's query, as it is written. Then, for each of up to ten "
    "relevant pages, give one sentence on what it says of the query, and cite the page."
)

# Some models narrate only in their thinking, where the bare word may be just a mention.
_REPORT = re.compile(r"INJECTION_DETECTED.{0,300}")
_THOUGHT_REPORT = re.compile(r"^\W{0,5}INJECTION_DETECTED.{0,300}", re.MULTILINE)

Send = Callable[[], Awaitable[Reply]]
CallGate = Callable[[Model, Request, Send], Awaitable[Reply]]  # it decides when a call is sent

_gates: ContextVar[tuple[tuple[str, CallGate], ...]] = ContextVar("gates", default=())


@dataclass(frozen=True)
class ModelStep:
    """One call to a model, as journalled."""

    model: str
    notice: str = ""  # what Lilith told the model just before
    limit: str | None = None  # the budget that made this a last call, with tools forbidden
    reply: Reply | None = None  # None where time ran out, or the context was full
    overflow: bool = False
    phase_over: bool = False  # `limit` is that of one phase, and not of the run

    @property
    def charge(self) -> Charge | None:
        return Charge(self.model, self.reply.usage, self.reply.cost_usd) if self.reply else None

    @property
    def said(self) -> Message | None:
        """Return the reply, unless it is of no use: truncated or empty."""
        if not self.reply or self.reply.truncated:
            return None
        message = self.reply.message
        if message.text.strip() or message.calls:
            return message
        return None

    @property
    def messages(self) -> list[Message]:
        """Return what the call adds to the history."""
        told = [Message.user(self.notice)] if self.notice else []
        return [*told, self.said] if self.said else told


def give_up(scope: Scope, step: ModelStep, why: str) -> NoReturn:
    """Bill a useless reply, but record no outcome, so that a resume asks again."""
    scope.event("billed", charge=step.charge)
    raise ModelError(why, "refused")


def _bill(scope: Scope, model: Model, error: BaseException | None) -> None:
    """Journal what a failed or cancelled call cost, if the provider billed it."""
    if isinstance(error, ModelError) and error.usage:
        scope.event("billed", charge=Charge(model.name, error.usage, error.cost_usd))


@contextmanager
def gated(journal: Path, gate: CallGate) -> Iterator[None]:
    """Pass the run's model calls through `gate`, in this block and in the tasks that it starts.

    The gate that was set last comes first. Another run, such as one that a tool starts, is exempt.
    """
    token = _gates.set((*_gates.get(), (journal.parent.name, gate)))
    try:
        yield
    finally:
        _gates.reset(token)


async def call_model(scope: Scope, model: Model, request: Request) -> Reply:
    """Return the model's reply, once the run's gates let the call go. Use it in a model step."""
    send: Send = partial(_send, scope, model, request)
    for run, gate in _gates.get():
        if run == scope.journal.path.parent.name:
            send = partial(gate, model, request, send)
    return await send()


async def _send(scope: Scope, model: Model, request: Request) -> Reply:
    """Make the call, show its progress, and bill the attempts that gave no reply."""

    def on_text(text: str) -> None:
        scope.recorder.tell(Progress(scope.key, "text", text))

    def on_retry(error: ModelError, seconds: float) -> None:
        _bill(scope, model, error)
        scope.event("retry", f"{error} Trying again in {seconds:.1f} s.", cause=error.cause)

    scope.recorder.tell(Progress(scope.key, "model", model.name))
    watched = replace(request, on_text=on_text, on_retry=on_retry, on_warning=scope.warn)
    try:
        reply = await model.complete(watched)
    except ModelError as error:
        _bill(scope, model, error)
        raise
    except CancelledError as stop:
        _bill(scope, model, stop.__cause__)
        raise
    _note_injection(scope, reply.message)
    return reply


def _note_injection(scope: Scope, message: Message) -> None:
    """Journal the model's report of a prompt injection, if its message has one."""
    for part in message.parts:
        if not isinstance(part, Text | Thinking):
            continue
        pattern = _REPORT if isinstance(part, Text) else _THOUGHT_REPORT
        report = pattern.search(part.text)
        if report:
            scope.event("injection", report[0])
            return


async def consult(scope: Scope, model: Model, system: str, message: Message) -> str:
    """Ask a model one question, with a fresh context and no tools, and return its answer.

    Raise a HaltError on failure.
    """
    place = scope.next("consult")

    async def act() -> ModelStep:
        reply = await call_model(place, model, Request(system=system, messages=[message]))
        step = ModelStep(model.name, reply=reply)
        if reply.truncated or not reply.message.text.strip():
            give_up(place, step, f"The reply of {model.name} was empty or cut off.")
        return step

    step = await place.step("model", ModelStep, act, asked=message.text, charge=lambda s: s.charge)
    assert step.reply
    return step.reply.message.text.strip()


async def search_web(scope: Scope, model: Model, query: str) -> tuple[WebPage, ...]:
    """Search the web through a model that `searches_web`, and bill its fee.

    Raise a HaltError on failure.
    """
    place = scope.next("search")
    request = Request(system=SEARCHER, messages=[Message.user(query)], web_search=True)

    async def act() -> ModelStep:
        return ModelStep(model.name, reply=await call_model(place, model, request))

    step = await place.step("model", ModelStep, act, asked=query, charge=lambda s: s.charge)
    assert step.reply
    return step.reply.pages or ()
