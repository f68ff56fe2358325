"""Running an action as a step: taken from the journal if it is there, else run and recorded.

`Scope.step` makes that choice, so most code is the same in a new run, a resume and a replay.
Code that must not repeat something outside a step, such as asking guards or taking the user's
messages, checks `Scope.is_recorded`, `Scope.recorded`, `Recorder.live` or the journal itself.
"""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from lilith.core.errors import DivergenceError, HaltError
from lilith.core.journal import Journal, JournalWriter
from lilith.core.records import End, Event, EventKind, Listener, Outcome, Progress, Record, Step
from lilith.core.usage import Charge

T = TypeVar("T")


_canonical = json.JSONEncoder(sort_keys=True).encode


def digest(value: object) -> str:
    """Return a short hash of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:16]


class Recorder:
    """A run's journal and its listeners, shared by all of the run's scopes."""

    def __init__(self, journal: Journal, listeners: Sequence[Listener] = ()) -> None:
        self.journal = journal
        self._listeners = listeners
        self.earlier = {(event.key, event.kind): event for event in journal.events}
        self.warned = {event.text for event in journal.events if event.kind == "warning"}

    @property
    def writer(self) -> JournalWriter:
        assert isinstance(self.journal, JournalWriter), "only a live step may write"
        return self.journal

    @property
    def live(self) -> bool:
        """Return whether new steps may run, as in a new or resumed run but not in a replay."""
        return isinstance(self.journal, JournalWriter)

    def tell(self, news: Record | Progress) -> None:
        """Pass a record or a sign of progress to every listener."""
        for listener in self._listeners:
            listener(news)

    def write(self, record: Record) -> Record:
        """Append a record to the journal, tell the listeners, and return it as stored."""
        stored = self.writer.append(record)
        self.tell(stored)
        return stored

    def begin(self) -> None:
        """Show the header to the listeners, and journal a resume if this is one."""
        self.tell(self.journal.header)
        if self.live and len(self.journal.records) > 1:
            self.write(Event(key="", kind="resume", time=time.time()))

    def finish(self, outcome: Outcome) -> Outcome:
        """Record how the run ended or, in a replay, check that it ended so before."""
        if self.live:
            self.write(End(time=time.time(), outcome=outcome))
        before = self.journal.outcome or outcome
        if not self.live and (before.status, before.answer) != (outcome.status, outcome.answer):
            raise DivergenceError(
                f"The replay diverged at its end: it is {outcome.status} with {outcome.answer!r}, "
                f"and the journal says {before.status} with {before.answer!r}."
            )
        return before


class Scope:
    """A place in a run. Tasks that run together each get their own before they are spawned."""

    def __init__(self, recorder: Recorder, key: str = "") -> None:
        self.recorder = recorder
        self.journal = recorder.journal
        self.key = key
        self._counts: Counter[str] = Counter()

    def child(self, name: str) -> "Scope":
        """Return the scope with this name inside the present one."""
        return Scope(self.recorder, f"{self.key}/{name}" if self.key else name)

    def next(self, name: str) -> "Scope":
        """Return the next numbered child (name.1, name.2, ...). Use it only in sequential code."""
        self._counts[name] += 1
        return self.child(f"{name}.{self._counts[name]}")

    async def step(
        self,
        kind: str,
        shape: type[T],
        action: Callable[[], Awaitable[T]],
        *,
        asked: object = None,
        charge: Callable[[T], Charge | None] = lambda value: None,
    ) -> T:
        """Return the journal's value for this place, or else run `action` and record its value.

        A replay raises a DivergenceError if `asked` differs from what was recorded.
        """
        fingerprint = digest(asked)
        if recorded := self._match(kind, fingerprint):
            return self.journal.value(recorded, shape)
        started = time.time()
        try:
            value = await action()
        except HaltError as halt:
            self.event("halt", str(halt), cause=halt.cause)
            raise
        step = Step(
            key=self.key,
            kind=kind,
            digest=fingerprint,
            started=started,
            time=time.time(),
            charge=charge(value),
            value=self.recorder.writer.encode(value, shape),
        )
        if self.recorder.write(step) is step:
            return value
        return self.journal.value(self.journal.steps[self.key], shape)  # without the key it held

    async def record(self, kind: str, value: T, *, asked: object = None) -> T:
        """Journal a value as a step, or return the one that is already recorded here.

        This is for what Lilith decided or worded, which a later release might do differently.
        `asked` is what the value answers, and is journalled as a digest.
        A replay raises DivergenceError if it differs from what was recorded.
        """

        async def given() -> T:
            return value

        return await self.step(kind, type(value), given, asked=asked)

    @property
    def is_recorded(self) -> bool:
        return self.key in self.journal.steps

    def recorded(self, shape: type[T]) -> T | None:
        """Return this place's outcome, if it already has one."""
        step = self.journal.steps.get(self.key)
        return self.journal.value(step, shape) if step else None

    def _match(self, kind: str, asked: str) -> Step | None:
        """Return the recorded step, or None if it is to run now. Raise if neither is possible."""
        step = self.journal.steps.get(self.key)
        live = self.recorder.live
        if step and step.kind == kind and (live or step.digest == asked):
            return step
        if step:
            raise DivergenceError(
                f"The run diverged from its journal at {self.key}: this {kind} step was asked "
                "something other than what the journal recorded."
            )
        if live:
            return None
        if halt := self.recorder.earlier.get((self.key, "halt")):
            raise HaltError(halt.text, halt.cause or "refused")
        raise DivergenceError(
            f"The replay diverged at {self.key}: the journal has no such step. "
            "If the run was cut off, `lilith resume` finishes it."
        )

    def begin_once(self) -> bool:
        """Journal the start of an action with effects. Return False if it was started before."""
        if (self.key, "begin") in self.recorder.earlier:
            return False
        self.event("begin")
        return True

    def event(self, kind: EventKind, text: str = "", **fields: Any) -> None:
        """Note something from inside a step's action. `fields` are those of an Event."""
        self.recorder.write(Event(key=self.key, kind=kind, time=time.time(), text=text, **fields))

    def warn(self, text: str) -> None:
        """Journal a warning for the user, unless the run has already given the same one."""
        if self.recorder.live and text not in self.recorder.warned:
            self.recorder.warned.add(text)
            self.event("warning", text)
