"""Guards decide, before a call runs, whether it may: None allows it."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Literal

from lilith.core.messages import ToolCall
from lilith.core.model import Effect
from lilith.core.urls import url_key

normal_url = url_key

# MERGED similarity: When two addresses or two searches are the same in all but spelling.

# Words whose presence changes no search. Those of direction, tense and negation are not among them.
_FILLER = frozenset({"a", "an", "the", "of", "s", "what", "is", "are", "do", "does", "in", "at"})
_NEGATION = re.compile(r"no[nt]?|t|never|without|except|excluding|nor|anti")
_WORD = r"[\w\u0300-\u1dff]+"  # with the accents and vowel signs that \w leaves out
_TERM = re.compile(rf'"[^"]+"|\w+:\S+|(?<!\S)-{_WORD}|{_WORD}(?:[.,]\d+)*|[^\w\s?!.,;:\'’-]')
# The most that a search scores which leaves out a telling word. It is under the default threshold.
BROADER = 0.8


def query_overlap(earlier: str, later: str) -> float:
    """How nearly a search repeats an earlier one, from 0 to 1.

    It is 1 where they differ only in case, punctuation and filler words. It is 0 where a word is
    new or has moved, or where a name, number, operator or negation is dropped. Dropping other words
    gives the share that is left, times BROADER.
    """
    old, new = _TERM.findall(earlier), _TERM.findall(later)
    for shorter, longer in ((new, old), (old, new)):
        if (extra := _left_out(longer, shorter)) is not None and all(map(_is_filler, extra)):
            return 1.0
    old, new = (list(filterfalse(_is_filler, terms)) for terms in (old, new))
    dropped = _left_out(old, new)
    if not dropped or not all(map(_is_ordinary, dropped)):
        return 0.0
    return BROADER * len(new) / len(old)


def _left_out(whole: list[str], part: list[str]) -> list[str] | None:
    """The terms by whose removal `whole` becomes `part`, if there are such."""
    waiting, extra = [term.casefold() for term in reversed(part)], []
    for term in whole:
        if waiting and waiting[-1] == term.casefold():
            waiting.pop()
        else:
            extra.append(term)
    return None if waiting else extra


def _is_filler(term: str) -> bool:
    names_something = term.isupper() or term == "The"  # as in "vitamin A" and "The Office"
    return term.casefold() in _FILLER and not names_something


def _is_ordinary(term: str) -> bool:
    return term.isalpha() and term.islower() and not _NEGATION.fullmatch(term)


# MERGED guards: Guards decide, before a call runs, whether it may: None allows it.

FAILURES_BEFORE_REST = 3
REST_TURNS = 3

Fate = Literal[
    "pending",  # admitted in this turn
    "ok",
    "error",  # the call was at fault
    "failure",  # the tool was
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
    call: ToolCall
    turn: int
    fate: Fate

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
        """How many calls count against the budget."""
        return self.used_before(self.turn + 1)

    def used_before(self, turn: int) -> int:
        earlier = (past for past in self.calls if past.turn < turn)
        return sum(past.ran and not self.is_free(past.call) for past in earlier)

    def is_free(self, call: ToolCall) -> bool:
        """A tool that only changes the agent's notes costs none of the budget."""
        return self.effects.get(call.name) == "notes"

    def reusable(self, name: str) -> Iterator[ToolCall]:
        """Reads by this tool whose results the model can see, and no write has outdated."""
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
    if any(earlier.arguments == call.arguments for earlier in log.reusable(call.name)):
        return Reuse(f"You already made this very call to {call.name}. Use its result above.")
    return None


def _variants(call: ToolCall, log: CallLog, name: str) -> Iterator[str]:
    """The value of one text argument, in earlier reads that differ in nothing else."""
    if isinstance(call.arguments.get(name), str):
        for earlier in log.reusable(call.name):
            value = earlier.arguments.get(name)
            if isinstance(value, str) and earlier.arguments == {**call.arguments, name: value}:
                yield value


def same_url(call: ToolCall, log: CallLog) -> Reuse | None:
    for url in _variants(call, log, "url"):
        if url_key(url) == url_key(call.arguments["url"]):
            return Reuse(f"You already read this address, as {url}. Use that result above.")
    return None


def near_duplicates(thresholds: Mapping[str, float]) -> Guard:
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
    tries = [p for p in log.calls if p.call.name == call.name and p.fate in ("ok", "failure")]
    last = tries[-FAILURES_BEFORE_REST:]
    if sum(past.fate == "failure" for past in last) < FAILURES_BEFORE_REST:
        return None
    if (left := last[-1].turn + REST_TURNS - log.turn + 1) <= 0:
        return None
    return Deny(
        f"{call.name} failed {FAILURES_BEFORE_REST} times in a row and rests for {left} more "
        "turn(s). Use another tool or source meanwhile."
    )


def call_budget(most: int) -> Guard:
    def call_budget(call: ToolCall, log: CallLog) -> Deny | None:
        if log.is_free(call) or log.used < most:
            return None
        return Deny(f"Not run: all {most} tool calls are spent.")

    return call_budget
