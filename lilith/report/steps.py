"""What each kind of step shows in a report."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from lilith.core.dispatch import ToolStep
from lilith.core.history import SUMMARY_INTRO, Compacted
from lilith.core.journal import Journal
from lilith.core.messages import Image, Message, Thinking, ToolCall, undelimit
from lilith.core.model_calls import ModelStep
from lilith.core.records import Event, Record, Step
from lilith.report.templating import line

# MERGED outline: A journal's flat lines as the tree that their keys describe.

AGENTS = ("vote", "member")
_OUTLINE_KINDS = {"consult": "model", "call": "tool"}
_STEPS_WITH_STEPS = ("tool", "check", "compaction")


@dataclass(eq=False)
class Place:
    """The run, an agent within it, or a step. A step that never finished has no `step`."""

    key: str
    started: float = inf
    ended: float = -inf
    step: Step | None = None
    events: list[Event] = field(default_factory=list)
    children: list["Place"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def kind(self) -> str:
        stem = self.name.partition(".")[0]
        return self.step.kind if self.step else _OUTLINE_KINDS.get(stem, stem)

    @property
    def unfinished(self) -> bool:
        """Some places, such as agents, only group others and never have a step."""
        return not self.step and (self.kind in _STEPS_WITH_STEPS or not self.children)

    @property
    def is_agent(self) -> bool:
        """An attempt, a team's member, or an agent that was called as a tool."""
        was_asked = self.kind == "tool" and any(child.kind == "note" for child in self.children)
        return was_asked or (self.kind in AGENTS and bool(self.children))

    def below(self, depth: int = 0) -> Iterator[tuple[int, "Place"]]:
        """Every place under this one with its depth, each before its own children."""
        for child in self.children:
            yield depth, child
            yield from child.below(depth + 1)


def outline(records: Iterable[Record]) -> Place:
    """The run's place, with children in the order in which they started."""
    places = {"": Place("")}
    for record in records:
        key = record.key if isinstance(record, Step | Event) else ""
        started = record.started if isinstance(record, Step) else record.time
        place = places[""]
        for name in _lineage(key):
            if name not in places:
                places[name] = Place(name)
                place.children.append(places[name])
            place = places[name]
            place.started, place.ended = min(place.started, started), max(place.ended, record.time)
        if isinstance(record, Step):
            place.step = record
        elif isinstance(record, Event):
            place.events.append(record)
    for place in places.values():
        place.children.sort(key=lambda child: child.started)
    return places[""]


def is_from_code(key: str) -> bool:
    """Whether sandboxed code made the call. It may make hundreds."""
    return "/call." in key


def _lineage(key: str) -> list[str]:
    """The run, then each place down to `key`. A turn only numbers its steps, and is no place."""
    names = key.split("/") if key else []
    ends = [end for end, name in enumerate(names, 1) if not name.startswith(("turn.", "after"))]
    return ["", *("/".join(names[:end]) for end in ends)]


# MERGED steps: What each kind of step shows in a report.

_STEERING = re.compile(r"turn\.\d+/(?:after/)?note\.\d+$")
_FLAGS = {"denied": "denied", "reused": "reused", "error": "error", "failure": "failed"}


@dataclass(frozen=True)
class Shown:
    title: str
    gist: str = ""  # a few words beside the title
    texts: Sequence[tuple[str, str]] = ()  # labelled, for when the step is unfolded
    flag: str = ""  # a word for what went wrong
    images: Sequence[Image] = ()
    is_question: bool = False


def show(journal: Journal, place: Place) -> Shown:
    if place.step:
        return _KINDS.get(place.kind, _unknown)(journal, place.step)
    if not place.unfinished:
        return Shown(group_name(place))
    halts = [event.text for event in place.events if event.kind == "halt"]
    waits = any(event.cause == "approval" for event in place.events)
    flag = "waiting" if waits else "failed" if halts else "unfinished"
    return Shown(place.kind.capitalize(), halts[-1] if halts else "", flag=flag)


def group_name(place: Place) -> str:
    return place.name.replace("vote.", "Attempt ").replace("member.", "Sub-agent ").capitalize()


def plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _model(journal: Journal, step: Step) -> Shown:
    done = journal.value(step, ModelStep)
    told = ("Told first", done.notice)
    if not done.reply:
        return Shown("Model", "The context was full." if done.overflow else "Time ran out.", [told])
    message = done.reply.message
    thinking = "\n\n".join(part.text for part in message.parts if isinstance(part, Thinking))
    calls = ", ".join(call.name for call in message.calls)
    texts = [told, ("Thinking", thinking), ("Reply", message.text), ("Calls", calls)]
    texts += [  # any other call shows its arguments in its own step
        (f"{call.name}, which has no result", plain(call.arguments))
        for number, call in enumerate(message.calls, 1)
        if f"{step.key.removesuffix('model')}tool.{number}" not in journal.steps
    ]
    flag = "cut off" if done.reply.truncated else "last call" if done.limit else ""
    return Shown("Model", message.text.strip() or (calls and f"Calls {calls}"), texts, flag)


def _tool(journal: Journal, step: Step) -> Shown:
    done = journal.value(step, ToolStep)
    texts = [
        *_arguments(done.call),
        (f"Result, from the guard {done.guard}" if done.guard else "Result", result_text(done)),
        ("Withheld", "\n".join(done.withheld)),
    ]
    flag = _FLAGS.get(done.fate, "")
    return Shown(done.call.name, brief(done.call.arguments), texts, flag, done.result.images)


def result_text(done: ToolStep) -> str:
    return undelimit(done.result.text)


def brief(arguments: dict[str, object]) -> str:
    """A call's arguments on one line."""
    lists = (value if isinstance(value, list) else [value] for value in arguments.values())
    return line(", ".join("; ".join(map(plain, items)) for items in lists))


def _arguments(call: ToolCall) -> list[tuple[str, str]]:
    if call.malformed is not None:
        return [("Malformed arguments", call.malformed)]
    return [(name, plain(value)) for name, value in call.arguments.items()]


def _note(journal: Journal, step: Step) -> Shown:
    message = journal.value(step, Message)
    images = [part for part in message.parts if isinstance(part, Image)]
    shown = Shown("Instruction", texts=[("Text", message.text)], images=images)
    _, opened, rest = message.text.partition("<user_question>\n")
    if opened:
        words = rest.partition("\n</user_question>")[0]
        if _STEERING.search(step.key):
            return replace(shown, title="Steering", gist=words)
        return replace(shown, title="Question", gist=words, is_question=True)
    return replace(shown, gist=message.text.removeprefix("[Lilith] "))


def _check(journal: Journal, step: Step) -> Shown:
    complaints = step.value["complaints"]
    texts = [(f"The {name} check", why) for name, why in complaints.items()]
    flag = "sent back" if step.value["retry"] else "failed" if complaints else ""
    gist = " ".join(complaints.values()) or "Passed"
    return Shown("Checks", gist, [("Answer", step.value["answer"]), *texts], flag)


def _compaction(journal: Journal, step: Step) -> Shown:
    done = journal.value(step, Compacted)
    notes = [m.text for m in done.messages if m.text.startswith(SUMMARY_INTRO)]
    gist = "Earlier turns were summarised." if done.summarised else "Earlier results were cut."
    return Shown("Compaction", gist, [("Summary", text) for text in notes])


def _plan(journal: Journal, step: Step) -> Shown:
    steps = step.value["steps"]
    numbered = "\n".join(f"{number}. {text}" for number, text in enumerate(steps, 1))
    return Shown("Plan", "; ".join(steps), [("Steps", numbered)])


def _approval(journal: Journal, step: Step) -> Shown:
    approved, reason = step.value["approved"], step.value["reason"]
    gist = "Approved" if approved else reason
    return Shown("Approval", gist, [("Reason", reason)], "" if approved else "rejected")


def _tally(journal: Journal, step: Step) -> Shown:
    counts = [f"{len(b['attempts'])} × {b['answer']}" for b in step.value["ballots"]]
    texts = [("Votes", "\n".join(counts)), ("Reason", step.value.get("reason", ""))]
    return Shown("Tally", ", ".join(counts), texts)


def _attachments(journal: Journal, step: Step) -> Shown:
    return Shown("Attachments", "Read for the first message.")


def _unknown(journal: Journal, step: Step) -> Shown:
    fields = step.value if isinstance(step.value, dict) else {"value": step.value}
    texts = [(name.capitalize(), plain(value)) for name, value in fields.items() if value]
    return Shown(
        step.kind.capitalize(), max((text for _, text in texts), key=len, default=""), texts
    )


_KINDS: dict[str, Callable[[Journal, Step], Shown]] = {
    "model": _model,
    "tool": _tool,
    "note": _note,
    "attachments": _attachments,
    "check": _check,
    "compaction": _compaction,
    "plan": _plan,
    "approval": _approval,
    "tally": _tally,
}
