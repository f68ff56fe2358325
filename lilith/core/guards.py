"""Guards: functions that decide whether a tool call may run. A guard returns None to allow it.

The built-in ones stop repeated calls, pause a failing tool and hold the call budget.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Literal

from lilith.core.messages import ToolCall
from lilith.core.model import Effect
from lilith.core.urls import url_key
from lilith.core.words import FILLER_WORDS

_NEGATION = re.compile(r"no[nt]?|t|never|without|except|excluding|nor|anti")
_WORD = r"[\w\u0300-\u1dff]+"  # with the accents and vowel signs that \w leaves out
# A search is not split by `split_words`, since its phrases, operators and symbols count too.
_TERM = re.compile(rf'"[^"]+"|\w+:\S+|(?<!\S)-{_WORD}|{_WORD}(?:[.,]\d+)*|[^\w\s?!.,;:\'’-]')
# The most that a search scores which leaves out a real word. It is under the default threshold.
BROADER = 0.8


FAILURES_BEFORE_REST = 3
REST_TURNS = 3

CallOutcome = Literal[
    "pending",  # admitted in this turn
    "ok",
    "error",  # the call was at fault
    "failure",  # the tool was at fault
    "reused",
    "denied",
]


@dataclass(frozen=True)
class Deny:
    """Refuse the call. The model reads the reason, so say what to do instead."""

    reason: str


@dataclass(frozen=True)
class Reuse:
    """Answer with this text, which points to an earlier result, and run nothing."""

    text: str


@dataclass(frozen=True)
class PastCall:
    """An earlier tool call, with its turn and how it ended."""

    call: ToolCall
    turn: int
    fate: CallOutcome

    @property
    def ran(self) -> bool:
        return self.fate not in ("reused", "denied")


@dataclass
class CallLog:
    """An agent's calls for the present question, those admitted in this turn included."""

    effects: Mapping[str, Effect] = field(default_factory=dict)
    calls: list[PastCall] = field(default_factory=list)
    turn: int = 0
    visible_from: int = 0  # results before this place were compacted away

    @property
    def used(self) -> int:
        """Return how many calls count against the budget."""
        return self.used_before(self.turn + 1)

    def used_before(self, turn: int) -> int:
        """Return how many calls of the turns before this one count against the budget."""
        earlier = (past for past in self.calls if past.turn < turn)
        return sum(past.ran and not self.is_free(past.call) for past in earlier)

    def is_free(self, call: ToolCall) -> bool:
        """Return whether a call costs no budget, because it only changes the agent's notes."""
        return self.effects.get(call.name) == "notes"

    def reusable(self, name: str) -> Iterator[ToolCall]:
        """Yield this tool's reads that the model can still see and no write has outdated."""
        if self.effects.get(name) != "read":
            return
        for past in reversed(self.calls[self.visible_from :]):
            if past.ran and self.effects.get(past.call.name) == "write":
                return
            sound = past.fate in ("ok", "pending") and past.call.malformed is None
            if past.call.name == name and sound:
                yield past.call


Verdict = Deny | Reuse | None
Guard = Callable[[ToolCall, CallLog], Verdict | Awaitable[Verdict]]


def dedup(call: ToolCall, log: CallLog) -> Reuse | None:
    """Point to the earlier result if the same read was made with the same arguments."""
    if any(earlier.arguments == call.arguments for earlier in log.reusable(call.name)):
        return Reuse(f"You already made this very call to {call.name}. Use its result above.")
    return None


def same_url(call: ToolCall, log: CallLog) -> Reuse | None:
    """Point to the earlier result if the same page was read under another spelling."""
    for url in _variants(call, log, "url"):
        if url_key(url) == url_key(call.arguments["url"]):
            return Reuse(f"You already read this address, as {url}. Use that result above.")
    return None


def near_duplicates(thresholds: Mapping[str, float]) -> Guard:
    """Return a guard that stops a search whose `query_overlap` reaches its tool's threshold."""

    def near_duplicates(call: ToolCall, log: CallLog) -> Reuse | None:
        if call.name not in thresholds:
            return None
        for query in _variants(call, log, "query"):
            if query_overlap(query, call.arguments["query"]) >= thresholds[call.name]:
                return Reuse(
                    f"This is nearly your earlier search {query!r}. Use its results above, "
                    "open one of them, or search from another angle."
                )
        return None

    return near_duplicates


def cooldown(call: ToolCall, log: CallLog) -> Deny | None:
    """Deny a tool for a few turns after it has failed several times in a row."""
    tries = [p for p in log.calls if p.call.name == call.name and p.fate in ("ok", "failure")]
    last = tries[-FAILURES_BEFORE_REST:]
    if sum(past.fate == "failure" for past in last) < FAILURES_BEFORE_REST:
        return None
    left = last[-1].turn + REST_TURNS - log.turn + 1
    if left <= 0:
        return None
    return Deny(
        f"{call.name} failed {FAILURES_BEFORE_REST} times in a row and rests for {left} more "
        "turn(s). Use another tool or source meanwhile."
    )


def call_budget(most: int) -> Guard:
    """Return a guard that denies calls once `most` have been spent."""

    def call_budget(call: ToolCall, log: CallLog) -> Deny | None:
        if log.is_free(call) or log.used < most:
            return None
        return Deny(f"Not run: all {most} tool calls are spent.")

    return call_budget


def query_overlap(earlier: str, later: str) -> float:
    """Return how nearly a search repeats an earlier one, from 0 to 1.

    It is 1 where they differ only in case, punctuation and filler words. It is 0 where a word is
    new or has moved, or where a name, number, operator or negation is dropped. Dropping other words
    gives the share that is left, times BROADER.
    """
    old = _TERM.findall(earlier)
    new = _TERM.findall(later)
    for shorter, longer in ((new, old), (old, new)):
        extra = _left_out(longer, shorter)
        if extra is not None and all(map(_is_filler, extra)):
            return 1.0
    old = list(filterfalse(_is_filler, old))
    new = list(filterfalse(_is_filler, new))
    dropped = _left_out(old, new)
    if not dropped or not all(map(_is_ordinary, dropped)):
        return 0.0
    return BROADER * len(new) / len(old)


def _left_out(whole: list[str], part: list[str]) -> list[str] | None:
    """Return the terms to remove from `whole` to get `part`, or None if no removal gives it."""
    waiting = [term.casefold() for term in reversed(part)]
    extra = []
    for term in whole:
        if waiting and waiting[-1] == term.casefold():
            waiting.pop()
        else:
            extra.append(term)
    return None if waiting else extra


def _is_filler(term: str) -> bool:
    names_something = term.isupper() or term == "The"  # as in "vitamin A" and "The Office"
    return term.casefold() in FILLER_WORDS and not names_something


def _is_ordinary(term: str) -> bool:
    """Return whether a term is a plain word: no name, number, operator or negation."""
    return term.isalpha() and term.islower() and not _NEGATION.fullmatch(term)


def _variants(call: ToolCall, log: CallLog, name: str) -> Iterator[str]:
    """Yield the values of one text argument in earlier reads that differ in nothing else."""
    if isinstance(call.arguments.get(name), str):
        for earlier in log.reusable(call.name):
            value = earlier.arguments.get(name)
            if isinstance(value, str) and earlier.arguments == {**call.arguments, name: value}:
                yield value
